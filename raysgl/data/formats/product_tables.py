"""DATA for finding defects, as a table: a column says which pictures are good."""

import posixpath
from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysgl.data.dataset import Dataset, category_name
from raysgl.data.formats.product_folders import is_good
from raysgl.data.formats.products import DEFECTIVE, MASKED_GOOD
from raysgl.data.pixels.masks import Look, looks_of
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


class _Columns(NamedTuple):
    """Each has a cell for every row, which is empty if the table lacks the column."""

    conditions: list[str]
    products: list[str]
    masks: list[str]


def from_table(dataset: Dataset, *, every_file: bool) -> Dataset:
    """A table's rows, which have their `cells`. Where a row has no label, its mask says whether it is good."""
    table, columns = dataset.table, _columns_of(dataset)
    defects = pd.Series(list(map(_defect, columns.conditions)), table.index)
    masks = pd.Series(columns.masks, table.index)
    to_check = masks[(masks != "") & (defects == "")]
    looks = pd.Series(looks_of(map(dataset.locate, to_check)), to_check.index, dtype=object)
    by_mask = looks.reindex(table.index, fill_value=Look.EMPTY_MASK)
    is_labelled = np.array(columns.conditions) != ""
    defects[~is_labelled & (by_mask != Look.EMPTY_MASK)] = DEFECTIVE

    splits = [split or (TEST if defect else "") for split, defect in zip(table["split"], defects, strict=True)]
    names = _in_one_spelling(columns.products) if any(columns.products) else posixpath.splitext(dataset.name)[0]
    dataset.table = table.drop(columns="cells").assign(category=names, split=splits, defect=defects)
    for path, mask in zip(table["path"], columns.masks, strict=True):
        if mask:
            dataset.sidecars[path] = [Sidecar(mask, f"_mask{posixpath.splitext(mask)[1]}", is_mask=True)]
    return dataset if every_file else dataset.without(is_labelled & (by_mask == Look.MASK), MASKED_GOOD)


def _columns_of(dataset: Dataset) -> _Columns:
    """What was read as the categories may be the conditions, or the products."""
    cells = [{plain_heading(heading): text.strip() for heading, text in row.items()} for row in dataset.table["cells"]]
    headings = {heading for row in cells for heading in row}
    conditions, products, masks = (
        next(([row.get(heading, "") for row in cells] for heading in known if heading in headings), None)
        for known in (_CONDITIONS, _PRODUCTS, _MASKS)
    )
    labels = dataset.table["category"].tolist()
    if any(map(is_good, set(labels))) or {label.lower() for label in labels} <= {*_NO, *_YES}:
        conditions, products = labels, None if products == labels else products
    elif conditions == labels and any(labels):
        raise RaysglError(
            f"Cannot tell which of these labels means a good picture: {some_of(sorted(set(labels)))}. "
            "Call it `good`, or name the column `product` if all pictures are good."
        )
    elif conditions == labels and not masks:
        raise RaysglError("The column of labels is empty. Fill it in, or remove it if all pictures are good.")
    elif products is None and "categories in" in dataset.account.form:
        products = labels
    masks = masks and [cell if posixpath.splitext(cell)[1] else "" for cell in masks]  # not `-` or `None`
    return _Columns(*(column or [""] * len(cells) for column in (conditions, products, masks)))


def _in_one_spelling(products: list[str]) -> list[str]:
    """Names that differ only in letter case are one product, as it is spelt most often."""
    names = list(map(category_name, products))
    spellings = {name.casefold(): name for name, _ in reversed(Counter(names).most_common())}
    return [spellings[name.casefold()] for name in names]


def _defect(condition: str) -> str:
    if not condition or is_good(condition) or condition.lower() in _NO:
        return ""
    return DEFECTIVE if condition.lower() in _YES else category_name(condition)
