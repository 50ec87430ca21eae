"""DATA for finding defects: each picture's product, its split, and its kind of defect, which is "" for a good one."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from raysgl.data.dataset import Dataset, category_name
from raysgl.data.sidecars import IMAGE_FOLDERS, Folder, FolderOf, Sidecar, Sidecars
from raysgl.data.splits import TEST, TRAIN, plain_split
from raysgl.data.storage.user_csv import plain_heading
from raysgl.errors import RaysglError, some_of

GOOD = ("good", "ok", "normal", "nominal", "pass", "defectfree", "nodefect", "nondefective", "notdefective")
DEFECTIVE = "defective"  # the kind, where DATA only says that a picture is not good
UNLABELLED = "in the test split, and neither in a good folder nor in a defect's"
_NO, _YES = ("0", "false", "no", "none"), ("1", "true", "yes")
_WRAPPERS = IMAGE_FOLDERS | {"data", "dataset"}
_MASK_FOLDER = re.compile(r"masks?|groundtruths?|gt|annotations?|segmentations?")
_MASK_TAIL = re.compile(r"[_.-](mask|gt|label)([_-]?\d+)?$", re.IGNORECASE)
_CONDITIONS = (
    "defect",
    "defecttype",
    "defective",
    "anomaly",
    "anomalytype",
    "isanomaly",
    "label",
    "condition",
    "status",
)
_PRODUCTS = ("product", "object", "part", "category", "class", "classname")
_MASKS = ("mask", "maskpath", "maskfile", "groundtruth")


class Filed(NamedTuple):
    product: str  # "" if DATA is one product
    split: str
    defect: str
    problem: str = ""


class _Parts(NamedTuple):
    """A folder, without the names that say nothing of a product or a defect."""

    names: Folder
    split: str
    is_of_masks: bool


def is_good(name: str) -> bool:
    return plain_heading(name) in GOOD


def products_of_mvtec(folders: Iterable[Folder]) -> int:
    """How many products there are, if each has good training pictures and no others. Else 0."""
    parts = [_parts(folder) for folder in folders]
    training = {part.names for part in parts if part.split == TRAIN and not part.is_of_masks}
    return len(training) if all(names and is_good(names[-1]) for names in training) else 0


def file_products(paths: Sequence[str], folder_of: FolderOf) -> tuple[dict[str, Filed], Sidecars, list[str]]:
    """Each picture's place, its masks, and the masks of no picture."""
    parts = {directory: _parts(folder_of(directory)) for directory in set(map(posixpath.dirname, paths))}
    products = _products([part for part in parts.values() if not part.is_of_masks])
    stems = {posixpath.splitext(path)[0] for path in paths}
    filed, masks = {}, []
    for path in paths:
        part, stem = parts[posixpath.dirname(path)], posixpath.splitext(path)[0]
        if part.is_of_masks or (_MASK_TAIL.search(stem) and _MASK_TAIL.sub("", stem) in stems):
            masks.append(path)
        else:
            filed[path] = _filed(part, products)
    return filed, *_attached(masks, filed, lambda path: parts[posixpath.dirname(path)])


def _parts(folder: Folder) -> _Parts:
    splits = [plain_split(name) for name in folder]
    are_masks = [bool(_MASK_FOLDER.fullmatch(plain_heading(name))) for name in folder]
    names = [
        name
        for name, split, is_mask in zip(folder, splits, are_masks, strict=True)
        if not split and not is_mask and name.lower() not in _WRAPPERS
    ]
    return _Parts(tuple(names), next(filter(None, splits), ""), any(are_masks))


def _products(parts: Sequence[_Parts]) -> dict[Folder, str]:
    """Each product's folder, with its name. It is where a good folder lies; else a top folder, all of which is good."""
    folders = {
        part.names[: list(map(is_good, part.names)).index(True)] for part in parts if any(map(is_good, part.names))
    }
    for part in sorted(parts, key=lambda part: (part.split != TRAIN, len(part.names))):
        if not any(part.names[: len(folder)] == folder for folder in folders):
            folders.add(part.names[:1])
    last_names = [folder[-1:] for folder in folders]
    return {folder: "/".join(folder[-1:] if last_names.count(folder[-1:]) == 1 else folder) for folder in folders}


def _filed(part: _Parts, products: dict[Folder, str]) -> Filed:
    folder = max((folder for folder in products if part.names[: len(folder)] == folder), key=len)
    product, within = category_name(products[folder]), part.names[len(folder) :]
    if any(map(is_good, within)) or (not within and part.split != TEST):
        return Filed(product, part.split, "")
    if not within:
        return Filed(product, TEST, "", UNLABELLED)
    return Filed(product, part.split or TEST, category_name(within[0]))


def _attached(
    masks: list[str], filed: dict[str, Filed], parts_of: Callable[[str], _Parts]
) -> tuple[Sidecars, list[str]]:
    """A mask goes by its picture's name, or lies in a folder of that name. Its folders say which picture is meant."""
    by_stem = defaultdict(list)
    for path, place in filed.items():
        if place.defect or place.split != TRAIN:
            by_stem[_stem(path)].append(path)
    sidecars: Sidecars = defaultdict(list)
    lone = []
    for mask in masks:
        names, split, _ = parts_of(mask)
        ways = [(names[-1], names[:-1])] if names else []
        ways += [(_stem(mask), names), (_MASK_TAIL.sub("", _stem(mask)), names)]
        for stem, folder in ways:
            found = [path for path in by_stem.get(stem, ()) if parts_of(path).names[: len(folder)] == folder]
            found = [path for path in found if filed[path].split == (split or TEST)] or found
            found = [path for path in found if filed[path].defect] or found
            if len(found) == 1:
                sidecars[found[0]].append(Sidecar(mask, f"_mask{posixpath.splitext(mask)[1]}", is_mask=True))
                break
        else:
            lone.append(mask)
    return dict(sidecars), lone


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def from_table(dataset: Dataset) -> Dataset:
    """A table's rows, which have their `cells`. One column says which are good. Others may name products and masks."""
    table = dataset.table
    cells = [{plain_heading(heading): text.strip() for heading, text in row.items()} for row in table["cells"]]
    headings = {heading for row in cells for heading in row}
    conditions, products, masks = (
        next(([row.get(heading, "") for row in cells] for heading in known if heading in headings), None)
        for known in (_CONDITIONS, _PRODUCTS, _MASKS)
    )
    labels = table["category"].tolist()
    if any(map(is_good, set(labels))) or {label.lower() for label in labels} <= {*_NO, *_YES}:
        conditions, products = labels, None if products == labels else products
    elif conditions == labels:
        raise RaysglError(
            f"Cannot tell which of these labels means a good picture: {some_of(sorted(set(labels)))}. "
            "Call it `good`, or name the column `product` if all pictures are good."
        )
    elif products is None and "categories in" in dataset.account.form:
        products = labels
    defects = [_defect(condition) for condition in conditions or [""] * len(table)]
    splits = [split or (TEST if defect else "") for split, defect in zip(table["split"], defects, strict=True)]
    names = [category_name(name) for name in products] if products else posixpath.splitext(dataset.name)[0]
    dataset.table = table.drop(columns="cells").assign(category=names, split=splits, defect=defects)
    for path, mask in zip(table["path"], masks or (), strict=False):
        if mask:
            dataset.sidecars[path] = [Sidecar(mask, f"_mask{posixpath.splitext(mask)[1]}", is_mask=True)]
    return dataset


def _defect(condition: str) -> str:
    if not condition or is_good(condition) or condition.lower() in _NO:
        return ""
    return DEFECTIVE if condition.lower() in _YES else category_name(condition)
