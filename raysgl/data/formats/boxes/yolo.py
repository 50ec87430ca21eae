"""YOLO, of Ultralytics and Darknet: a text file for each picture, with a line for each box, in shares of its sides."""

import codecs
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

from raysgl.data.annotations import Annotations, Box, Changes, Corners, Outline, Size, around
from raysgl.data.dataset import category_name
from raysgl.data.formats.boxes import yolo_settings
from raysgl.data.formats.boxes.tree import Tree, label_file_for
from raysgl.errors import some_of

FORM = "YOLO"
MANY_BOXES = 8


def load(tree: Tree) -> Annotations | None:
    if not (files := tree.label_files(".txt", _holds_boxes)):
        return None
    annotations = Annotations(FORM, [], in_shares=True, files=files, doubts=list(yolo_settings.doubts_about_yaml(tree)))
    lines = {picture: _lines(tree.read(file)) for picture, file in files.items()}
    names = _names(tree, lines, annotations)
    has_keypoints = _has_keypoints(tree, lines)
    annotations.classes = list(names.values())
    annotations.boxes |= {picture: [_box(line, names, has_keypoints) for line in own] for picture, own in lines.items()}
    for picture, own in lines.items():
        outlines = (_outline(_numbers(line)[1:], has_keypoints) for line in own)
        annotations.outlines |= {(picture, number): outline for number, outline in enumerate(outlines) if outline}
    _note_unnamed_classes(annotations, lines, names)
    splits = yolo_settings.splits_by_settings(tree)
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
    usual_length, has_keypoints = lengths[len(lengths) // 2], _has_keypoints(tree, lines)
    for picture, edit in changes.edits.items():
        own = list(lines.get(picture, ()))
        for position, name in edit.relabelled.items():
            own[position] = re.sub(rb"\S+", b"%d" % numbers[name], own[position], count=1)
        own = [line for position, line in enumerate(own) if position not in edit.removed]
        length = max((len(_numbers(line)) for line in own), default=0) or usual_length
        for box in edit.added:
            values = _values(box.corners, edit.size, length, has_keypoints)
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


def _has_keypoints(tree: Tree, lines: Mapping[str, list[bytes]]) -> bool:
    """Without `kpt_shape`, a visibility of 0, 1 or 2 in every third place shows them."""
    if any("kpt_shape" in settings for settings in yolo_settings.yaml_files(tree).values()):
        return True
    sample = itertools.islice((line for own in lines.values() for line in own), 500)
    rests = [rest for line in sample if (rest := _numbers(line)[5:])]
    return bool(rests) and all(len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2} for rest in rests)


def _outline(values: list[float], has_keypoints: bool) -> Outline:
    """Of a polygon or a rotated box."""
    return list(zip(values[0:-1:2], values[1::2], strict=True)) if len(values) >= 6 and not has_keypoints else []


def _note_unnamed_classes(annotations: Annotations, lines: Mapping[str, list[bytes]], names: Mapping[int, str]) -> None:
    """A number that many boxes have is a class that the list of names lacks, and no slip."""
    numbers = {picture: [int(values[0]) for values in map(_numbers, own) if values] for picture, own in lines.items()}
    counts = Counter(number for own in numbers.values() for number in own if number not in names)
    for picture, own in numbers.items():
        if unnamed := [number for number in own if counts[number] >= MANY_BOXES]:
            annotations.contradictions[picture] = f"they use the class {unnamed[0]}, which the list of names lacks"


def _names(tree: Tree, lines: Mapping[str, list[bytes]], annotations: Annotations) -> dict[int, str]:
    """From the file that fits the numbers in use best. Without one, a class goes by its number."""
    used = {int(values[0]) for own in lines.values() for values in map(_numbers, own) if values and values[0] >= 0}
    if not (offered := yolo_settings.class_names(tree, used)):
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
    if outline := _outline(values, has_keypoints):
        corners = around(outline)
    else:
        x, y, width, height = values[:4]
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return Box(names[number], corners) if number in names else Box("", corners, f"No class has the number {number}.")


def _values(corners: Corners, size: Size, usual_length: int, has_keypoints: bool) -> list[float]:
    """In the shape of its file's other lines, which a loader expects."""
    left, top, right, bottom = (corner / side for corner, side in zip(corners, size * 2, strict=True))
    if usual_length >= 7 and not has_keypoints:
        return [left, top, right, top, right, bottom, left, bottom]
    unseen_keypoints = [0.0] * (usual_length - 5) if has_keypoints else []
    return [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top, *unseen_keypoints]
