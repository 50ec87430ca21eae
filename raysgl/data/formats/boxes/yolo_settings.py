"""What a YOLO dataset says of itself: Ultralytics' YAML file, or Darknet's .names and .data files."""

import io
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import yaml
from ruamel.yaml import YAML

from raysgl.data.formats.boxes.lists import listed_in
from raysgl.data.formats.boxes.tree import Tree
from raysgl.data.formats.listing import Entry
from raysgl.data.splits import SPLITS, plain_split
from raysgl.data.storage.files import absolute, reaching

NAME_FILES = (".names", ".labels", "classes.txt", "labels.txt", "labelmap.txt", "names.txt")
MOST_CLASSES = 100_000
_PATH_SETTING = re.compile(rb"^([ \t]*(train|valid|test|names)[ \t]*=[ \t]*)([^\r\n]*\S)", re.MULTILINE)
Settings = dict[str, Any]


def yaml_files(tree: Tree) -> dict[str, Settings]:
    """Those that name or count classes. Every value is text, so that a class `no` keeps its name."""
    found = {}
    for file in tree.loose(".yaml", ".yml"):
        with suppress(yaml.YAMLError, RecursionError):
            settings = yaml.load(tree.text(file), yaml.BaseLoader)
            if isinstance(settings, dict) and (_names_in(settings) or (_count_in(settings) and _split_paths(settings))):
                found[file] = settings
    return found


def doubts_about_yaml(tree: Tree) -> Iterator[str]:
    for file in tree.loose(".yaml", ".yml"):
        text = tree.text(file)
        try:
            yaml.compose(text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            if "names" in text:
                place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
                yield f"{file} is not valid YAML{place}, so its names and splits are not read."
    for file, settings in yaml_files(tree).items():
        if (names := _names_in(settings)) and _count_in(settings) not in (0, len(names)):
            yield f"{file} has nc: {settings['nc']}, but {len(names)} names. The names are used."


def class_names(tree: Tree, used: set[int]) -> dict[str, dict[int, str]]:
    """By file, and then by number. An empty line counts, as it does for Darknet, unless a box has its number."""
    found = {file: _names_in(settings) for file, settings in yaml_files(tree).items()}
    for file in tree.loose(*NAME_FILES):
        lines = list(map(str.strip, tree.text(file).splitlines()))
        by_line, compact = (
            {number: name for number, name in enumerate(lines) if name},
            dict(enumerate(filter(None, lines))),
        )
        found[file] = by_line if len(used - by_line.keys()) <= len(used - compact.keys()) else compact
    counted = {
        file: {number: str(number) for number in range(_count_in(one))} for file, one in yaml_files(tree).items()
    }
    return {file: names for file, names in (found if any(found.values()) else counted).items() if names}


def splits_by_settings(tree: Tree) -> list[dict[str, str]]:
    """For each file of settings, each picture's split. A split is a folder or a list of pictures, or several."""
    named = {file: _split_paths(settings) for file, settings in yaml_files(tree).items()}
    for file in tree.loose(".data"):
        pairs = [(plain_split(key.decode()), value) for _, key, value in _PATH_SETTING.findall(tree.read(file))]
        named[file] = [(split, value.decode(errors="replace")) for split, value in pairs if split]
    places, found = _places_in(tree), []
    for file, paths in named.items():
        splits: dict[str, str] = {}
        for split, written in sorted(paths, key=lambda pair: list(SPLITS).index(pair[0])):
            place = _place_of(written, file, places)
            is_list = place.lower().endswith(".txt")
            pictures = (
                listed_in(place, tree) if is_list else [one for one in tree.pictures if one.startswith(f"{place}/")]
            )
            splits = dict.fromkeys(pictures, split) | splits
        found += [splits] if splits else []
    return found


def leading_elsewhere(folder: str, files: Sequence[Entry]) -> tuple[str, str] | None:
    """A YAML file in this folder whose splits all lie outside it, and the folder that holds those."""
    tree = Tree([], [entry.path for entry in files], {}, lambda path: f"{folder}/{path}")
    for file, settings in yaml_files(tree).items():
        location, paths = f"{folder}/{file}", [path for _, path in _split_paths(settings)]
        beside = posixpath.dirname(location)
        here = (os.path.join(beside, *parts[start:]) for parts in map(_parts, paths) for start in range(len(parts)))
        there = (absolute(os.path.join(beside, os.path.expanduser(path))) for path in paths)
        if (places := list(filter(os.path.exists, there))) and not any(map(os.path.exists, here)):
            homes = [
                re.split(r"/images(?:/|$)", place)[0] if os.path.isdir(place) else posixpath.dirname(place)
                for place in places
            ]
            return location, absolute(os.path.commonpath(homes))
    return None


def _names_in(settings: Settings) -> dict[int, str]:
    names = settings.get("names")
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
    return {int(key): name for key, name in pairs if str(key).isdecimal() and isinstance(name, str)}


def _count_in(settings: Settings) -> int:
    count = settings.get("nc")
    return min(int(count[:9]), MOST_CLASSES) if isinstance(count, str) and count.isdecimal() else 0


def _split_paths(settings: Settings) -> list[tuple[str, str]]:
    """Each after `path`, as Ultralytics joins them."""
    return [
        (plain_split(key), _after_path(settings, one))
        for key, value in settings.items()
        for one in (value if isinstance(value, list) else [value])
        if plain_split(key) and isinstance(one, str) and one.strip()
    ]


def _after_path(settings: Settings, written: str) -> str:
    start = settings.get("path")
    return posixpath.join(start.strip() if isinstance(start, str) else "", written.strip())


def _places_in(tree: Tree) -> set[str]:
    return {*tree.others, *(folder for path in tree.pictures for folder in _folders_above(path))}


def rewritten_settings(tree: Tree) -> Iterator[tuple[str, bytes]]:
    """With paths that work where the file lies."""
    places = _places_in(tree)
    for file, settings in yaml_files(tree).items():
        yield file, _with_local_paths(file, settings, tree, places)
    for file in tree.loose(".data"):

        def mended(setting: re.Match[bytes], file: str = file) -> bytes:
            place = _place_of(setting[3].decode(errors="replace"), file, places)
            return setting[1] + (place.encode() if place else setting[3])

        yield file, _PATH_SETTING.sub(mended, tree.read(file))


def _with_local_paths(file: str, settings: Settings, tree: Tree, places: set[str]) -> bytes:
    """Without `path`, Ultralytics starts from the file's own folder. A file that needs no change keeps its bytes."""

    def local(written: Any) -> Any:
        if not isinstance(written, str):
            return [local(one) for one in written]
        place = written.strip() and _place_of(_after_path(settings, written), file, places)
        return posixpath.relpath(place, posixpath.dirname(file) or ".") if place else written

    changed = {key: local(value) for key, value in settings.items() if plain_split(key) and local(value) != value}
    if not changed and "path" not in settings:
        return tree.read(file)
    editor, output = YAML(), io.BytesIO()
    editor.preserve_quotes, editor.allow_duplicate_keys, editor.width = True, True, 10**6
    with reaching(f"rewrite {file}"):
        document = editor.load(tree.text(file))
        document.update(changed)
        if "path" in document:
            _delete_keeping_comments(document, "path")
        editor.dump(document, output)
    return output.getvalue()


def _delete_keeping_comments(document: Any, key: str) -> None:
    """The lines that follow a value are stored with it."""
    keys, following = list(document), document.ca.items.get(key, [None] * 4)[2]
    lines = [line.strip().removeprefix("#").strip() for line in following.value.splitlines()[1:]] if following else []
    del document[key]
    if any(lines):
        neighbour = keys[keys.index(key) + 1] if keys[-1] != key else keys[0]
        document.yaml_set_comment_before_after_key(neighbour, before="\n".join(filter(None, lines)))


def _place_of(written: str, file: str, places: set[str]) -> str:
    """The longest ending of a path that is in DATA, beside this file or at the top. Else ""."""
    parts = _parts(written)
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    candidates = (place for ending in endings for place in (posixpath.join(posixpath.dirname(file), ending), ending))
    return next(filter(places.__contains__, candidates), "")


def _parts(written: str) -> list[str]:
    return [part for part in written.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def _folders_above(path: str) -> Iterator[str]:
    while (path := posixpath.dirname(path)).strip("/"):
        yield path
