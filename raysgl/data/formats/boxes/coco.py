"""COCO: JSON files, each with the images, the annotations and the categories of a split."""

import cmath
import json
import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from pycocotools import mask as coco_masks

from raysgl.data.annotations import Annotations, Box, Changes, Corners, Edit, Outline, around
from raysgl.data.dataset import category_name
from raysgl.data.formats.boxes.tree import Tree, split_of_path
from raysgl.errors import RaysglError, describe

FORM = "COCO"
Document = dict[str, Any]


def load(tree: Tree) -> Annotations | None:
    """Of files about the same pictures, those of a split win over one for all, and instances over keypoints."""
    annotations = Annotations(FORM, [])
    for file in sorted(tree.loose(".json"), key=lambda file: (not split_of_path(file), "instances" not in file)):
        if (document := _document(file, tree)) is None:
            continue
        pictures = _pictures(document, file, tree)
        is_known = 2 * sum(picture in annotations.files for picture in pictures.values()) > len(pictures)
        if is_known or not _has_shapes(document):
            annotations.companions.append(file)
        else:
            _enter(document, file, pictures, annotations)
    annotations.classes = list(dict.fromkeys(annotations.classes))
    return annotations if annotations.used else None


def rewritten(annotations: Annotations, tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    """Keypoints, captions and other files about the same pictures follow the decisions too."""
    homes = {
        picture: annotations.files.get(picture) or _nearest_file(picture, annotations) for picture in changes.edits
    }
    for file in [*annotations.used, *annotations.companions]:
        document = _document(file, tree)
        assert document is not None
        editor = _Editor(document, _pictures(document, file, tree))
        if file in annotations.used:
            edits = {picture: changes.edits[picture] for picture, home in homes.items() if home == file}
        else:
            edits = {
                path: editor.following(path, edit, annotations.boxes.get(path, []))
                for path, edit in changes.edits.items()
            }
        for picture, edit in edits.items():
            editor.apply(picture, edit)
        if editor.drop_all_but(changes) or edits:
            yield file, json.dumps(document).encode()


def _document(file: str, tree: Tree) -> Document | None:
    data = tree.read(file)
    if not (b'"annotations"' in data and b'"images"' in data and b'"file_name"' in data):
        return None
    try:
        document = json.loads(data)
        for key in ("images", "annotations", "categories"):
            if not all(isinstance(entry, dict) for entry in document.get(key, [])):
                raise ValueError(f"its {key} are not records")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise RaysglError(f"{file} is no valid COCO file: {describe(error)}. Mend it, or --exclude it.") from error
    return document if "images" in document and "annotations" in document else None


def _has_shapes(document: Document) -> bool:
    entries = document["annotations"]
    return any("bbox" in entry or "segmentation" in entry for entry in entries) or (
        not entries and "categories" in document
    )


def _pictures(document: Document, file: str, tree: Tree) -> dict[str, str]:
    """By each image's id, as text."""
    found = {
        str(image.get("id")): tree.picture_named(str(image.get("file_name")), file) for image in document["images"]
    }
    return {image_id: picture for image_id, picture in found.items() if picture}


def _names(document: Document) -> dict[str, str]:
    categories = document.get("categories", [])
    return {str(one.get("id")): category_name(one.get("name", one.get("id"))).strip() for one in categories}


def _enter(document: Document, file: str, pictures: Mapping[str, str], annotations: Annotations) -> None:
    names, known = _names(document), set(annotations.files)
    annotations.used.append(file)
    for image in document["images"]:
        if (picture := pictures.get(str(image.get("id")))) is None:
            annotations.missing.append(str(image.get("file_name")))
        elif picture not in known:
            annotations.files[picture], annotations.splits[picture] = file, split_of_path(file)
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                annotations.sizes[picture] = int(image["width"]), int(image["height"])
    for entry in document["annotations"]:
        if (picture := pictures.get(str(entry.get("image_id")))) and picture not in known:
            if outline := _turned(entry):
                annotations.outlines[picture, len(annotations.boxes[picture])] = outline
            annotations.boxes[picture].append(_box(entry, names))
    names_by_id = defaultdict(set)
    for image in document["images"]:
        names_by_id[str(image.get("id"))].add(str(image.get("file_name")))
    for image_id, picture in pictures.items():
        if len(names_by_id[image_id]) > 1:
            annotations.contradictions[picture] = f"{file} gives their id to another picture too"
    parents = {
        one.get("supercategory") for one in document.get("categories", []) if isinstance(one.get("supercategory"), str)
    }
    in_use = {str(entry.get("category_id")) for entry in document["annotations"]}
    annotations.classes += [name for number, name in names.items() if number in in_use or name not in parents]


def _box(entry: Document, names: Mapping[str, str]) -> Box:
    name, corners = names.get(number := str(entry.get("category_id")), ""), _corners(entry)
    if corners is None:
        return Box(name, problem="Its bbox is not four numbers.")
    return Box(name, corners, "" if name else f"No category has the id {number}.", bool(entry.get("iscrowd")))


def _corners(entry: Document) -> Corners | None:
    """Without a bbox, those around its mask."""
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if outline := _turned(entry):
            corners = around(outline)
        elif entry.get("bbox") or isinstance(entry["segmentation"], dict):
            left, top, width, height = map(float, (entry.get("bbox") or _around_runs(entry["segmentation"]))[:4])
            corners = (left, top, left + width, top + height)
        else:
            points = [float(value) for polygon in entry["segmentation"] for value in polygon]
            corners = around(list(zip(points[::2], points[1::2], strict=False)))
        return corners if all(map(math.isfinite, corners)) else None
    return None


def _around_runs(runs: Document) -> list[float]:
    height, width = map(int, runs["size"])
    if not 0 < height * width < 2**31:
        raise ValueError
    encoded = coco_masks.frPyObjects(runs, height, width) if isinstance(runs["counts"], list) else runs
    return coco_masks.toBbox(encoded).tolist()


def _turned(entry: Document) -> Outline:
    """The corners of a box with CVAT's `rotation`, in degrees about its middle."""
    with suppress(KeyError, TypeError, ValueError):
        if degrees := float(entry["attributes"]["rotation"]):
            left, top, width, height = map(float, entry["bbox"][:4])
            middle, turn = complex(left + width / 2, top + height / 2), cmath.rect(1, math.radians(degrees))
            points = [
                middle + turn * complex(x * width, y * height) / 2 for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))
            ]
            return [(round(point.real, 2), round(point.imag, 2)) for point in points]
    return []


def _nearest_file(picture: str, annotations: Annotations) -> str:
    return annotations.files[max(annotations.files, key=lambda other: len(posixpath.commonprefix([other, picture])))]


class _Editor:
    """Changes a document in place. Whatever it is not told to change stays, ids included."""

    def __init__(self, document: Document, pictures: dict[str, str]) -> None:
        self._document, self._pictures = document, pictures
        self._images = {pictures.get(str(image.get("id"))): image for image in document["images"]}
        self._entries: dict[str | None, list[Document]] = defaultdict(list)
        for entry in document["annotations"]:
            self._entries[pictures.get(str(entry.get("image_id")))].append(entry)
        uses, names = Counter(str(entry.get("category_id")) for entry in document["annotations"]), _names(document)
        most_used_last = sorted(document.get("categories", []), key=lambda one: uses[str(one.get("id"))])
        self._category_ids = {names[str(one.get("id"))]: one.get("id") for one in most_used_last}
        self._last_ids: dict[str, int] = {}
        self._removed: set[int] = set()
        self._has_masks = any(entry.get("segmentation") for entry in document["annotations"])
        self._keypoints = max((len(entry.get("keypoints") or ()) for entry in document["annotations"]), default=0)

    def following(self, picture: str, edit: Edit, boxes: list[Box]) -> Edit:
        """An edit of another file's `boxes`, for this file's entries in the same places. It takes no new class."""
        own, known = Edit(edit.size), self._category_ids
        for position, entry in enumerate(self._entries[picture]):
            same = [number for number, box in enumerate(boxes) if not box.problem and box.corners == _corners(entry)]
            if staying := [number for number in same if number not in edit.removed]:
                if (name := edit.relabelled.get(staying[0])) in known:
                    own.relabelled[position] = str(name)
                elif name:
                    own.removed.add(position)
            elif same:
                own.removed.add(position)
        own.added = [box for box in edit.added if box.category in known and picture in self._images]
        return own

    def apply(self, picture: str, edit: Edit) -> None:
        entries = self._entries[picture]
        self._removed |= {id(entries[position]) for position in edit.removed}
        for position, name in edit.relabelled.items():
            entries[position]["category_id"] = self._category_id(name)
        if edit.added and picture not in self._images:
            example = next(image for path, image in self._images.items() if path)
            prefix = self._pictures[str(example["id"])].removesuffix(example["file_name"])
            image = {"file_name": picture.removeprefix(prefix), "width": edit.size[0], "height": edit.size[1]}
            self._images[picture] = self._appended("images", image)
            self._pictures[str(self._images[picture]["id"])] = picture
        for box in edit.added:
            left, top, right, bottom = box.corners
            bbox = [round(value, 2) for value in (left, top, right - left, bottom - top)]
            entry = {"image_id": self._images[picture]["id"], "category_id": self._category_id(box.category)}
            polygons = [[left, top, right, top, right, bottom, left, bottom]] if self._has_masks else []
            entry |= {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "segmentation": polygons, "iscrowd": 0}
            entry |= {"keypoints": [0] * self._keypoints, "num_keypoints": 0} if self._keypoints else {}
            self._appended("annotations", entry)

    def drop_all_but(self, changes: Changes) -> bool:
        """Gives whether any image went, or has another path."""
        document, staying = self._document, changes.exported
        names = [image.get("file_name") for image in document["images"]]
        ids = {str(image.get("id")) for image in document["images"]}
        gone = {image_id for image_id in ids if self._pictures.get(image_id) not in staying}
        document["images"] = [image for image in document["images"] if str(image.get("id")) not in gone]
        document["annotations"] = [
            entry
            for entry in document["annotations"]
            if id(entry) not in self._removed and str(entry.get("image_id")) not in gone
        ]
        for image in document["images"]:
            image["file_name"] = changes.relocated(str(image["file_name"]), self._pictures[str(image.get("id"))])
        return names != [image["file_name"] for image in document["images"]]

    def _category_id(self, name: str) -> Any:
        if name not in self._category_ids:  # only another split's file has it
            self._category_ids[name] = self._appended("categories", {"name": name})["id"]
        return self._category_ids[name]

    def _appended(self, key: str, entry: Document) -> Document:
        entries = self._document.setdefault(key, [])
        if key not in self._last_ids:
            self._last_ids[key] = max((int(one["id"]) for one in entries if str(one.get("id")).isdecimal()), default=0)
        self._last_ids[key] += 1
        entries.append({"id": self._last_ids[key], **entry})
        return entries[-1]
