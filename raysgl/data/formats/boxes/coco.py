"""COCO: JSON files, each with the images, the annotations and the categories of a split."""

import json
import math
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from raysgl.data.annotations import Annotations, Box, Changes, Corners, Edit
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
        if 2 * sum(picture in annotations.files for picture in pictures.values()) > len(pictures):
            annotations.other_forms.append(file)
        else:
            _enter(document, file, pictures, annotations)
    annotations.classes = list(dict.fromkeys(annotations.classes))
    return annotations if annotations.used else None


def rewritten(annotations: Annotations, tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    homes = {
        picture: annotations.files.get(picture) or _nearest_file(picture, annotations) for picture in changes.edits
    }
    for file in annotations.used:
        document = _document(file, tree)
        assert document is not None
        editor = _Editor(document, _pictures(document, file, tree))
        edited = [picture for picture, home in homes.items() if home == file]
        for picture in edited:
            editor.apply(picture, changes.edits[picture])
        if editor.drop_all_but(changes.exported) or edited:
            yield file, json.dumps(document).encode()


def _document(file: str, tree: Tree) -> Document | None:
    data = tree.read(file)
    if not (b'"annotations"' in data and b'"images"' in data and (b'"bbox"' in data or b'"categories"' in data)):
        return None
    try:
        document = json.loads(data)
        for key in ("images", "annotations", "categories"):
            if not all(isinstance(entry, dict) for entry in document.get(key, [])):
                raise ValueError(f"its {key} are not records")
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise RaysglError(f"{file} is no valid COCO file: {describe(error)}. Mend it, or --exclude it.") from error
    has_shapes = any("bbox" in entry or "segmentation" in entry for entry in document.get("annotations", []))
    return document if "images" in document and (has_shapes or document.get("annotations") == []) else None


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
            with suppress(KeyError, TypeError, ValueError):
                annotations.sizes[picture] = int(image["width"]), int(image["height"])
    for entry in document["annotations"]:
        if (picture := pictures.get(str(entry.get("image_id")))) and picture not in known:
            annotations.boxes[picture].append(_box(entry, names))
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
    """Without a bbox, those around its polygons."""
    with suppress(KeyError, TypeError, ValueError):
        if entry.get("bbox"):
            left, top, width, height = map(float, entry["bbox"][:4])
            corners = (left, top, left + width, top + height)
        else:
            points = [float(value) for polygon in entry["segmentation"] for value in polygon]
            corners = (min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2]))
        return corners if all(map(math.isfinite, corners)) else None
    return None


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
            entry |= {"bbox": bbox, "area": round(bbox[2] * bbox[3], 2), "segmentation": [], "iscrowd": 0}
            self._appended("annotations", entry)

    def drop_all_but(self, staying: Mapping[str, str]) -> bool:
        """Gives whether any image went."""
        document = self._document
        ids = {str(image.get("id")) for image in document["images"]}
        gone = {image_id for image_id in ids if self._pictures.get(image_id) not in staying}
        document["images"] = [image for image in document["images"] if str(image.get("id")) not in gone]
        document["annotations"] = [
            entry
            for entry in document["annotations"]
            if id(entry) not in self._removed and str(entry.get("image_id")) not in gone
        ]
        return bool(gone)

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
