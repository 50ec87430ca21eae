"""DATA for finding defects, as a table: a column says which pictures are good."""

import posixpath

from raysgl.data.dataset import Dataset, category_name
from raysgl.data.formats.product_folders import is_good
from raysgl.data.formats.products import DEFECTIVE
from raysgl.data.sidecars import Sidecar
from raysgl.data.splits import TEST
from raysgl.data.storage.user_csv import plain_heading
from raysgl.errors import RaysglError, some_of

_NO, _YES = ("0", "false", "no", "none"), ("1", "true", "yes")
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


def holds_defects(dataset: Dataset) -> bool:
    """Of a table that was read as categories: whether it has a column of masks, and a label that means good."""
    has_masks = not set(_MASKS).isdisjoint(map(plain_heading, dataset.account.columns))
    return has_masks and any(map(is_good, dataset.category_names()))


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
