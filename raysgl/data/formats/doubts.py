"""Where a folder or an archive can be read in another way, the sentence that says so, and how to choose."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from raysgl.data.formats.boxes.tree import Tree
from raysgl.data.formats.contents import Contents
from raysgl.data.formats.product_folders import is_good
from raysgl.data.sidecars import paths_of
from raysgl.errors import RaysglError

_TABLES = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".mat", ".txt")
_LABEL_SIDECARS = (".cls", ".json")
_UNREAD_BOXES = {
    "CVAT's XML": rb"<(box|polygon) [^>]*(xtl|points)=",
    "LabelMe's JSON": rb'"shapes"\s*:\s*\[\s*\{',
    "Label Studio's JSON": rb'"(rectangle|polygon)labels"',
    "VIA's JSON": rb'"shape_attributes"',
    "DOTA's text": rb"(?m)^(-?[\d.]+ +){8}[A-Za-z]",
    "KITTI's text": rb"(?m)^[A-Za-z]\w*( +-?[\d.]+){14}",
    "JSON of another kind": rb'"(b_?box|box2d|bounding_?[bB]ox|coordinates|x_?min|exterior)"\s*:',
    "text in pixels": rb"\A([\w-]{1,40}[ ,])?(-?[\d.]{1,12}[ ,]){3}-?[\d.]{1,12}([ ,][\w.-]{1,40}){0,4},?\r?(\n|\Z)",
}
LOOKED_AT, FIRST_BYTES = 8, 20_000  # files, and of each


def about_companions(paths: Sequence[str]) -> list[str]:
    """As in 1.jpg and 1.edges.png, throughout."""
    suffixes = defaultdict(list)
    for path in paths:
        folder, name = posixpath.split(path)
        sample, _, suffix = name.partition(".")
        suffixes[folder, sample].append(suffix)
    counts = Counter(suffix for own in suffixes.values() if len(own) > 1 for suffix in own if suffix[:1].isalpha())
    usual = sorted(suffix for suffix, count in counts.items() if count >= max(3, len(suffixes) / 2))
    if len(usual) < 2:
        return []
    names = " and ".join(f"*.{suffix}" for suffix in usual)
    return [
        f"Most samples have several images, {names}, and each is judged as a picture of its own. "
        f"To use one kind, leave out the others, as with --exclude '*.{max(usual, key=len)}'."
    ]


def about_unread_boxes(tree: Tree) -> list[str]:
    sidecars = sorted(path for path in paths_of(tree.sidecars) if path.lower().endswith((".json", ".xml", ".txt")))
    for file in [*sidecars[:LOOKED_AT], *tree.loose(".json", ".xml")[:LOOKED_AT]]:
        with suppress(RaysglError):
            start = tree.read(file)[:FIRST_BYTES]
            if form := next((name for name, pattern in _UNREAD_BOXES.items() if re.search(pattern, start)), None):
                return [
                    f"{file} seems to hold boxes as {form}, a form that is not read. "
                    "To judge the boxes, convert them to YOLO, COCO, Pascal VOC or a table."
                ]
    return []


def about_good_folders(contents: Contents, directories: Iterable[str]) -> list[str]:
    if not contents.reading.may_mean_defects or contents.reading.task:
        return []
    good = sorted({name for directory in directories for name in contents.folder_of(directory) if is_good(name)})
    return [f"If {good[0]} holds good parts, and the rest their defects, add --task defects."] if good else []


def about_one_category(contents: Contents, unused: Sequence[str]) -> list[str]:
    """Where the labels may be."""
    doubts = []
    tails = {sidecar.tail.lstrip(".") for own in contents.sidecars.values() for sidecar in own if not sidecar.is_mask}
    if contents.is_packed and (fields := [*contents.fields, *sorted(tails - {"json"})]):
        doubts.append(f"If the labels are in one of these, name it with --category-column: {', '.join(fields[:20])}.")
    elif holders := sorted(tail for tail in tails if f".{tail}".endswith(_LABEL_SIDECARS)):
        doubts.append(f"The .{holders[0]} files may hold labels, and were not read. Give a table of paths and labels.")
    if tables := [path for path in unused if path.lower().endswith(_TABLES)]:
        doubts.append(
            f"{', '.join(tables[:3])} may hold labels, and was not read. Give a table of paths and labels as DATA."
        )
    if len(archives := sorted(filter(None, contents.shards))) > 1 and contents.is_packed:
        depth = len(contents.unpacked_folder_of(archives[0]))
        doubts.append(f"If each archive is a category, add --category-depth {depth}.")
    return [f"All images are in one category. {doubt}" for doubt in doubts]
