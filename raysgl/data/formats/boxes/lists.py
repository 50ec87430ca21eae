"""Text files that list pictures, as Darknet's train.txt and Pascal VOC's ImageSets do."""

import posixpath
from collections.abc import Iterator, Mapping

from raysgl.data.annotations import Changes
from raysgl.data.formats.boxes.tree import Tree
from raysgl.data.formats.listing import IMAGE_SUFFIXES


def listed_in(file: str, tree: Tree) -> list[str]:
    return list(filter(None, (_picture_of(line, file, tree) for line in tree.text(file).splitlines())))


def splits_from(lists: Mapping[str, str], tree: Tree) -> dict[str, str]:
    """By picture. `lists` has each file's split."""
    return {picture: split for file, split in lists.items() for picture in listed_in(file, tree)}


def rewritten_lists(tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    """Without the pictures that are gone. A path that leads elsewhere starts at the list; for Darknet, at the top."""
    is_for_darknet = not tree.loose(".yaml", ".yml")
    for file in tree.loose(".txt"):
        lines = tree.read(file).splitlines(keepends=True)
        texts = [line.decode("utf-8-sig", errors="replace").strip() for line in lines]
        pictures = [_picture_of(text, file, tree) for text in texts]
        kept = [
            _mended(line, text, picture, file, is_for_darknet) if picture else line
            for line, text, picture in zip(lines, texts, pictures, strict=True)
            if picture is None or picture in changes.exported
        ]
        if kept != lines:
            yield file, b"".join(kept)


def _picture_of(line: str, file: str, tree: Tree) -> str | None:
    """Only in ImageSets is a bare name a picture's."""
    line = line.strip()
    if line.lower().endswith(IMAGE_SUFFIXES):
        return tree.picture_named(line, file)
    if line and "imagesets" in file.lower():
        return tree.picture_named(line, file) or tree.picture_named(line.split()[0], file)
    return None


def _mended(line: bytes, text: str, picture: str, file: str, is_for_darknet: bool) -> bytes:
    leads_there = picture in (
        posixpath.normpath(posixpath.join(start, text)) for start in ("", posixpath.dirname(file))
    )
    is_path = text.lower().endswith(IMAGE_SUFFIXES) and ("/" in text or "\\" in text)
    if leads_there or not is_path:
        return line
    from_the_list = f"./{posixpath.relpath(picture, posixpath.dirname(file) or '.')}"
    return (picture if is_for_darknet and "/" in file else from_the_list).encode() + line[len(line.rstrip()) :]
