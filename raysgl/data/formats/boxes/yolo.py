"""YOLO, of Ultralytics and Darknet: a text file for each picture, with a line for each box, in shares of its sides."""

import codecs
import math
import re
from collections.abc import Iterator, Mapping

from raysgl.data.annotations import Annotations, Box, Changes, Corners, Size
from raysgl.data.dataset import category_name
from raysgl.data.formats.boxes import yolo_settings
from raysgl.data.formats.boxes.lists import splits_from
from raysgl.data.formats.boxes.tree import Tree, label_file_for
from raysgl.errors import some_of

FORM = "YOLO"


def load(tree: Tree) -> Annotations | None:
    if not (files := tree.label_files(".txt", _holds_boxes)):
        return None
    annotations = Annotations(FORM, [], in_shares=True, files=files, doubts=list(yolo_settings.unreadable_yaml(tree)))
    lines = {picture: _lines(tree.read(file)) for picture, file in files.items()}
    names = _names(tree, lines, annotations)
    has_keypoints = _has_keypoints(tree)
    annotations.classes = list(names.values())
    annotations.boxes |= {picture: [_box(line, names, has_keypoints) for line in own] for picture, own in lines.items()}
    splits = [splits_from(lists, tree) for lists in yolo_settings.split_lists(tree)]
    if any(one != splits[0] for one in splits):
        annotations.doubts.append(
            "The files of settings list different splits, so none is used. --exclude all but one."
        )
    elif splits:
        annotations.splits = splits[0]
    return annotations


def rewritten(annotations: Annotations, tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    yield from yolo_settings.rewritten_settings(tree)
    if not changes.edits:
        return
    lines = {picture: _lines(tree.read(file)) for picture, file in annotations.files.items()}
    numbers = {name: number for number, name in _names(tree, lines, Annotations(FORM, [])).items()}
    lengths = sorted(len(line.split()) for own in lines.values() for line in own)
    usual_length, has_keypoints = lengths[len(lengths) // 2], _has_keypoints(tree)
    for picture, edit in changes.edits.items():
        own = list(lines.get(picture, ()))
        for position, name in edit.relabelled.items():
            own[position] = re.sub(rb"\S+", b"%d" % numbers[name], own[position], count=1)
        own = [line for position, line in enumerate(own) if position not in edit.removed]
        for box in edit.added:
            values = _values(box.corners, edit.size, usual_length, has_keypoints)
            own.append(" ".join([str(numbers[box.category]), *(f"{value:.6f}" for value in values)]).encode())
        file = annotations.files.get(picture) or label_file_for(picture, annotations.files, ".txt")
        yield file, b"".join(line + b"\n" for line in own)


def _lines(data: bytes) -> list[bytes]:
    return [line for line in data.removeprefix(codecs.BOM_UTF8).splitlines() if line.strip()]


def _numbers(line: bytes) -> list[float]:
    """None at all, unless it is a class's number and at least four values."""
    try:
        values = list(map(float, line.split()))
    except ValueError:
        return []
    return values if len(values) >= 5 and all(map(math.isfinite, values)) and values[0].is_integer() else []


def _holds_boxes(data: bytes) -> bool:
    rows = list(map(_numbers, _lines(data)[:100]))
    in_shares = [
        row for row in rows if all(-0.5 <= value <= 1.5 for value in row[1:5]) and any(value % 1 for value in row)
    ]
    return 2 * len(in_shares) >= len(rows) > 0


def _has_keypoints(tree: Tree) -> bool:
    return any("kpt_shape" in settings for settings in yolo_settings.yaml_files(tree).values())


def _names(tree: Tree, lines: Mapping[str, list[bytes]], annotations: Annotations) -> dict[int, str]:
    """From the file that fits the numbers in use best. Without one, a class goes by its number."""
    used = {int(values[0]) for own in lines.values() for values in map(_numbers, own) if values and values[0] >= 0}
    if not (offered := yolo_settings.class_names(tree)):
        return {number: str(number) for number in sorted(used)}
    file = min(offered, key=lambda file: (len(used - offered[file].keys()), len(offered[file])))
    annotations.used.append(file)
    if rivals := [other for other, names in offered.items() if names != offered[file]]:
        annotations.doubts.append(
            f"The classes' names are from {file}. {some_of(rivals)} has others: --exclude chooses."
        )
    names = [category_name(name) for name in offered[file].values()]
    pairs = zip(offered[file], names, strict=True)
    return {number: name if name and names.count(name) == 1 else f"{name} ({number})" for number, name in pairs}


def _box(line: bytes, names: Mapping[int, str], has_keypoints: bool) -> Box:
    """A polygon or a rotated box counts as the box around it."""
    if not (numbers := _numbers(line)):
        return Box("", problem=f"Its line is no box: {line[:60].decode(errors='replace').strip()!r}.")
    number, values = int(numbers[0]), numbers[1:]
    if len(values) >= 6 and not has_keypoints:
        across, down = values[0:-1:2], values[1::2]
        corners = (min(across), min(down), max(across), max(down))
    else:
        x, y, width, height = values[:4]
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Box(names[number], corners) if number in names else Box("", corners, f"No class has the number {number}.")


def _values(corners: Corners, size: Size, usual_length: int, has_keypoints: bool) -> list[float]:
    """In the shape of the dataset's usual line, which its loader expects."""
    left, top, right, bottom = (corner / side for corner, side in zip(corners, size * 2, strict=True))
    if usual_length >= 7 and not has_keypoints:
        return [left, top, right, top, right, bottom, left, bottom]
    unseen_keypoints = [0.0] * (usual_length - 5) if has_keypoints else []
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, *unseen_keypoints]
