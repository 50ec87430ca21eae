"""The boxes of an object-detection dataset, whatever its form, and what an export changes about them."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

Corners = tuple[float, float, float, float]  # left, top, right, bottom
Size = tuple[int, int]  # width and height
Outline = list[tuple[float, float]]
NO_CORNERS: Corners = (0.0, 0.0, 0.0, 0.0)
NO_BOX = -1  # in place of a box's number: of a picture, and of a box that is only proposed
CORNERS = ["left", "top", "right", "bottom"]


def around(outline: Outline) -> Corners:
    across, down = zip(*outline, strict=True)
    return min(across), min(down), max(across), max(down)


class Box(NamedTuple):
    category: str
    corners: Corners = NO_CORNERS
    problem: str = ""  # why it makes no sense, as a sentence
    is_crowd: bool = False  # it covers many objects, and is not judged


@dataclass
class Annotations:
    """Each mapping is by a picture's path. A box is known by its position among its picture's."""

    form: str
    classes: list[str]
    boxes: dict[str, list[Box]] = field(default_factory=lambda: defaultdict(list))
    in_shares: bool = False  # of the picture's sides. Otherwise corners are in pixels
    sizes: dict[str, Size] = field(default_factory=dict)  # as the annotations state them
    outlines: dict[tuple[str, int], Outline] = field(default_factory=dict)  # of turned boxes, and of polygons
    contradictions: dict[str, str] = field(default_factory=dict)  # why a picture's boxes cannot be judged
    splits: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # that hold the pictures' boxes
    used: list[str] = field(default_factory=list)  # further files that were read, such as the classes' names
    missing: list[str] = field(default_factory=list)  # pictures that are annotated, and are not there
    doubts: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)  # all of DATA's that are no pictures
    companions: list[str] = field(default_factory=list)  # among those: more about the same pictures, in this form
    other_forms: list[str] = field(default_factory=list)  # among those: the same boxes, written another way

    @property
    def count(self) -> int:
        return sum(map(len, self.boxes.values()))

    def fingerprint(self) -> str:
        total = hashlib.sha256(repr((self.form, self.classes)).encode())
        for path in sorted(path for path, own in self.boxes.items() if own):
            total.update(repr((path, self.boxes[path], self.sizes.get(path))).encode())
        return total.hexdigest()


@dataclass
class Edit:
    """What becomes of one picture's boxes. Added corners are in pixels of `size`."""

    size: Size
    removed: set[int] = field(default_factory=set)
    relabelled: dict[int, str] = field(default_factory=dict)
    added: list[Box] = field(default_factory=list)


@dataclass(frozen=True)
class Changes:
    edits: Mapping[str, Edit]  # by a picture's path
    exported: Mapping[str, str]  # for each picture that stays, its path in the export
    folder: str = ""  # where the export will be

    def relocated(self, written: str, picture: str) -> str:
        """An absolute path would still lead to DATA."""
        return f"{self.folder}/{self.exported[picture]}" if os.path.isabs(written) else written
