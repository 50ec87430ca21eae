"""Finding the file that a table means by an id: a name without its folder, or without its suffix too."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable

from raysgl.data.formats.listing import NOT_IMAGES, Entry
from raysgl.data.splits import split_in


class ImageIndex:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._by_name: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            if not entry.problem and not entry.path.lower().endswith(NOT_IMAGES):
                name = _plain(posixpath.basename(entry.path))
                for key in {name, posixpath.splitext(name)[0]}:
                    self._by_name[key].append(entry)

    def find(self, written: str, category: str, split: str) -> Entry:
        """Among files of one name, the folders that are written decide, then the category's and the split's."""
        *folders, name = _plain(written.strip().replace("\\", "/")).split("/")
        found = self._by_name.get(name, [])
        tests: list[Callable[[list[str]], bool]] = [
            *(_has_at(-depth, folder) for depth, folder in enumerate(reversed(folders), 1)),
            lambda parts: bool(split) and split in map(split_in, parts),
            lambda parts: _plain(category) in parts,
            lambda parts: not any("mask" in part for part in parts),
        ]
        for test in tests:
            if len(found) > 1:
                found = [entry for entry in found if test(_plain(entry.path).split("/")[:-1])] or found
        if len(found) > 1:
            return Entry(written, problem=f"it may be {found[0].path} or {found[1].path}; give --images")
        return found[0] if found else Entry(written, problem="no such file")


def _has_at(place: int, folder: str) -> Callable[[list[str]], bool]:
    return lambda parts: len(parts) >= -place and parts[place] == folder


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
