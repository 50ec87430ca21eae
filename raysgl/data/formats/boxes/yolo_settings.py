"""What a YOLO dataset says of itself: Ultralytics' YAML file, or Darknet's .names and .data files."""

import json
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from raysgl.data.formats.boxes.tree import Tree
from raysgl.data.splits import plain_split

NAME_FILES = (".names", ".labels", "classes.txt", "labels.txt", "labelmap.txt", "names.txt")
_PATH_SETTING = re.compile(rb"^([ \t]*(train|valid|test|names)[ \t]*=[ \t]*)([^\r\n]*\S)", re.MULTILINE)


def yaml_files(tree: Tree) -> dict[str, dict[str, Any]]:
    """Those that name classes. Every value is text, so that a class `no` keeps its name."""
    found = {}
    for file in tree.loose(".yaml", ".yml"):
        with suppress(yaml.YAMLError, RecursionError):
            settings = yaml.load(tree.text(file), yaml.BaseLoader)
            if isinstance(settings, dict) and isinstance(settings.get("names"), dict | list):
                found[file] = settings
    return found


def unreadable_yaml(tree: Tree) -> Iterator[str]:
    """A sentence for each file that seems to name classes, and cannot be parsed."""
    for file in tree.loose(".yaml", ".yml"):
        text = tree.text(file)
        try:
            yaml.compose(text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            if "names" in text:
                place = f" at line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
                yield f"{file} is not valid YAML{place}, so its names and splits are not read."


def class_names(tree: Tree) -> dict[str, dict[int, str]]:
    """By file, and then by number."""
    found = {}
    for file, settings in yaml_files(tree).items():
        names = settings["names"]
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        found[file] = {int(key): name for key, name in pairs if str(key).isdecimal() and isinstance(name, str)}
    for file in tree.loose(*NAME_FILES):
        found[file] = dict(enumerate(filter(None, map(str.strip, tree.text(file).splitlines()))))
    return {file: names for file, names in found.items() if names}


def split_lists(tree: Tree) -> list[dict[str, str]]:
    """For each file of settings that names lists of pictures: the split of each list."""
    named = [
        (file, [(key, value) for key, value in settings.items() if isinstance(value, str)])
        for file, settings in yaml_files(tree).items()
    ]
    for file in tree.loose(".data"):
        found = _PATH_SETTING.findall(tree.read(file))
        named.append((file, [(key.decode(), value.decode(errors="replace")) for _, key, value in found]))
    files, found_lists = set(tree.loose(".txt")), []
    for file, pairs in named:
        places = {_place_of(value, file, files): plain_split(key) for key, value in pairs if plain_split(key)}
        if lists := {place: split for place, split in places.items() if place}:
            found_lists.append(lists)
    return found_lists


def rewritten_settings(tree: Tree) -> Iterator[tuple[str, bytes]]:
    """With paths that work where the file lies. All other lines keep their bytes."""
    places = {*tree.others, *(folder for path in tree.pictures for folder in _folders_above(path))}
    for file, settings in yaml_files(tree).items():
        yield file, _with_local_paths(file, settings, tree, places)
    for file in tree.loose(".data"):

        def mended(setting: re.Match[bytes], file: str = file) -> bytes:
            place = _place_of(setting[3].decode(errors="replace"), file, places)
            return setting[1] + (place.encode() if place else setting[3])

        yield file, _PATH_SETTING.sub(mended, tree.read(file))


def _with_local_paths(file: str, settings: dict[str, Any], tree: Tree, places: set[str]) -> bytes:
    """Without `path`, Ultralytics starts from the file's own folder."""

    def local(value: Any) -> Any:
        if not isinstance(value, str):
            return [local(one) for one in value if isinstance(one, str)]
        place = _place_of(value, file, places)
        return posixpath.relpath(place, posixpath.dirname(file) or ".") if place else value

    document, lines = yaml.compose(tree.text(file), yaml.BaseLoader), tree.read(file).splitlines(keepends=True)
    assert isinstance(document, yaml.MappingNode)
    for key, node in reversed([] if document.flow_style else document.value):
        if key.value == "path" or (plain_split(key.value) and settings[key.value]):
            last = node.value[-1] if isinstance(node, yaml.SequenceNode) and not node.flow_style else node
            line = f"{key.value}: {json.dumps(local(settings[key.value]), ensure_ascii=False)}\n"
            lines[key.start_mark.line : last.end_mark.line + 1] = [] if key.value == "path" else [line.encode()]
    return b"".join(lines)


def _place_of(written: str, file: str, places: set[str]) -> str:
    """The longest ending of a path that is in DATA, beside this file or at the top. Else ""."""
    parts = [part for part in written.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    candidates = (place for ending in endings for place in (posixpath.join(posixpath.dirname(file), ending), ending))
    return next(filter(places.__contains__, candidates), "")


def _folders_above(path: str) -> Iterator[str]:
    while (path := posixpath.dirname(path)).strip("/"):
        yield path
