"""What each picture of a product is for. Only `test` is ever tested on, and nothing else ever sees it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.data.splits import TEST, VAL
from raysgl.detectors.defects import MIN_PICTURES
from raysgl.errors import RaysglError, some_of
from raysgl.sampling import rng_for

TEST_SHARE = 0.2  # of the good pictures, where the test has only defects


@dataclass(frozen=True)
class Picture:
    path: str
    location: str
    content: str  # its file's SHA-256
    defect: str = ""
    masks: tuple[str, ...] = ()  # their locations


@dataclass(frozen=True)
class Product:
    name: str
    train: list[Picture]  # good, in random order
    good: list[Picture]  # of the validation split: they only help to set the threshold
    defects: list[Picture]  # real ones from outside the test, which guide the search and the threshold
    test: list[Picture]
    side: float  # of a square with the area of a usual training picture


def products_of(dataset: Dataset, negatives: Dataset | None, seed: int) -> tuple[dict[str, Product], dict[str, str]]:
    """The products that get a model, and why the others get none."""
    products, too_small = {}, {}
    given = _negatives_by_product(negatives, dataset.category_names()) if negatives else {}
    for name, rows in dataset.table.groupby("category"):
        is_test, is_good = rows["split"] == TEST, rows["defect"] == ""
        train, test = rows[~is_test & is_good & (rows["split"] != VAL)], rows[is_test]
        train = train.iloc[rng_for(seed, name, "train").permutation(len(train))]
        if len(test) and not is_good[is_test].any():
            held_out = min(round(TEST_SHARE * len(train)), max(0, len(train) - 2 * MIN_PICTURES))
            train, test = train.iloc[held_out:], pd.concat([train.iloc[:held_out], test]).sort_index()
        if len(train) < MIN_PICTURES:
            too_small[str(name)] = f"product {name!r} has {len(train)} good training images, and needs {MIN_PICTURES}"
            continue
        products[str(name)] = Product(
            str(name),
            _pictures(dataset, train),
            _pictures(dataset, rows[is_good & (rows["split"] == VAL)]),
            _pictures(dataset, rows[~is_good & ~is_test]) + given.get(str(name), []),
            _pictures(dataset, test),
            float(np.sqrt(train["pixels"].median())) if "pixels" in train else 0,
        )
    if not products:
        raise RaysglError(f"{dataset.name} has nothing to train on: {next(iter(too_small.values()))}. Add images.")
    return products, too_small


def _negatives_by_product(negatives: Dataset, names: list[str]) -> dict[str, list[Picture]]:
    """With several products, a folder or a column must name each one's. A good folder among them is passed over."""
    rows = negatives.table
    rows = rows[rows["defect"] != ""] if (rows["defect"] != "").any() else rows
    folders = [{*path.split("/")[:-1], category} for path, category in zip(rows["path"], rows["category"], strict=True)]
    owners = [names[0] if len(names) == 1 else min(own.intersection(names), default="") for own in folders]
    if "" in owners:
        raise RaysglError(
            f"Cannot tell which product {rows['path'].iloc[owners.index('')]} of --negatives shows. "
            f"Put it in a folder named for its product: {some_of(names)}."
        )
    return {str(name): _pictures(negatives, own) for name, own in rows.groupby(np.array(owners))}


def _pictures(dataset: Dataset, rows: pd.DataFrame) -> list[Picture]:
    pictures = []
    for path, content, defect in rows.reindex(columns=["path", "content", "defect"]).itertuples(index=False):
        masks = [dataset.locate(sidecar.path) for sidecar in dataset.sidecars.get(path, ()) if sidecar.is_mask]
        pictures.append(Picture(path, dataset.locate(path), content, defect, tuple(masks)))
    return pictures
