"""Pascal VOC: an XML file for each picture."""

import math
import posixpath
from collections.abc import Iterator
from contextlib import suppress
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from raysgl.data.annotations import Annotations, Box, Changes, Edit
from raysgl.data.dataset import category_name
from raysgl.data.formats.boxes.lists import splits_from
from raysgl.data.formats.boxes.tree import Tree, label_file_for
from raysgl.data.splits import SPLITS
from raysgl.data.storage.files import reaching
from raysgl.errors import RaysglError, describe

FORM = "Pascal VOC"
SIDES = ("xmin", "ymin", "xmax", "ymax")
UNPARSABLE = (ElementTree.ParseError, ValueError, LookupError, RecursionError)


def load(tree: Tree) -> Annotations | None:
    if not (files := tree.label_files(".xml", lambda data: b"<bndbox" in data)):
        return None
    annotations = Annotations(FORM, [], files=files)
    for picture, file in files.items():
        try:
            root = _parsed(tree.read(file))
        except UNPARSABLE as error:
            annotations.boxes[picture] = [Box("", problem=f"{file} cannot be read: {describe(error)}.")]
            continue
        annotations.boxes[picture] = list(map(_box, root.findall("object")))
        with suppress(ValueError, OverflowError):
            width, height = (int(float(root.findtext(f"size/{side}", ""))) for side in ("width", "height"))
            annotations.sizes[picture] = width, height
    annotations.classes = sorted({box.category for own in annotations.boxes.values() for box in own} - {""})
    stems = {file: posixpath.basename(file).lower().removesuffix(".txt") for file in tree.loose(".txt")}
    lists = {file: SPLITS[stem] for file, stem in stems.items() if stem in SPLITS}
    lists = {file: split for file, split in lists.items() if "/main/" in f"/{file.lower()}"} or lists
    annotations.splits, annotations.used = splits_from(lists, tree), list(lists)
    return annotations


def rewritten(annotations: Annotations, tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    for picture, edit in changes.edits.items():
        file = annotations.files.get(picture)
        try:
            root = _parsed(tree.read(file)) if file else _new(picture, edit)
        except UNPARSABLE:
            if edit.added:
                raise RaysglError(f"No box can be added to {file}, which cannot be read. Mend it.") from None
            continue  # a person may yet mend it, so it stays
        _apply(edit, root)
        with reaching(f"rewrite {file}"):
            ElementTree.indent(root, "\t")
            data = ElementTree.tostring(root, "utf-8") + b"\n"
        yield file or label_file_for(picture, annotations.files, ".xml"), data


def _parsed(data: bytes) -> Element:
    if not data.strip():
        return Element("annotation")
    return ElementTree.fromstring(
        data.lstrip(), ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    )


def _box(element: Element) -> Box:
    name = category_name(element.findtext("name", "").strip())
    with suppress(ValueError):
        left, top, right, bottom = corners = [float(element.findtext(f"bndbox/{side}", "")) for side in SIDES]
        if all(map(math.isfinite, corners)):
            return Box(name, (left, top, right, bottom), "" if name else "It names no class.")
    return Box(name, problem="Its corners are not four numbers.")


def _apply(edit: Edit, root: Element) -> None:
    for position, element in enumerate(root.findall("object")):
        if position in edit.removed:
            root.remove(element)
        elif position in edit.relabelled:
            name = element.find("name")
            (SubElement(element, "name") if name is None else name).text = edit.relabelled[position]
    for box in edit.added:
        element = _filled(SubElement(root, "object"), name=box.category, pose="Unspecified", truncated=0, difficult=0)
        corners = [max(1, round(corner)) for corner in box.corners]  # it counts pixels from 1
        _filled(SubElement(element, "bndbox"), **dict(zip(SIDES, corners, strict=True)))


def _new(picture: str, edit: Edit) -> Element:
    root = _filled(Element("annotation"), filename=posixpath.basename(picture))
    _filled(SubElement(root, "size"), width=edit.size[0], height=edit.size[1], depth=3)
    return root


def _filled(parent: Element, **values: object) -> Element:
    for tag, value in values.items():
        SubElement(parent, tag).text = str(value)
    return parent
