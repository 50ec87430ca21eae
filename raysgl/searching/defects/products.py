"""What each picture of a product is for. Only `test` is ever tested on, and nothing else ever sees it."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.data.formats.products import DEFECTIVE
from raysgl.data.pixels.measures import sketches
from raysgl.data.splits import TEST, VAL
from raysgl.detectors.defects import MIN_PICTURES
from raysgl.errors import RaysglError, some_of
from raysgl.sampling import rng_for

TEST_SHARE = 0.2  # of the good pictures, where the test has only defects


@dataclass(frozen=True)
class Picture:
    path: str
    location: str
    content: str = ""  # its file's SHA-256
    defect: str = ""
    masks: tuple[str, ...] = ()  # their locations
    pixels: int = 0
    sketch: np.ndarray = field(default_factory=lambda: np.empty(0), compare=False, repr=False)


class Why(StrEnum):
    """That a picture is left out, as tables/left_out.csv words it."""

    SAME_PART = "the same part as another"
    LEAKED = "in the test, and outside it too"
    KNOWN_DEFECT = "filed as a defect too"
    UNUSABLE = "unusable"
    SUSPECT = "looks defective"
    VARIANT = "a likely variant"
    PAST_THE_CAP = "past the cap: it only helps to set the threshold"


class LeftOut(NamedTuple):
    path: str
    why: str
    detail: str = ""  # the other picture, or the cause
    score: float = np.nan


@dataclass(frozen=True)
class Product:
    name: str
    train: list[Picture]  # good, in random order
    good: list[Picture]  # of the validation split: they only help to set the threshold
    defects: list[Picture]  # real ones from outside the test, which teach the ensemble
    test: list[Picture]
    side: float  # of a square with the area of a usual training picture
    left_out: list[LeftOut] = field(default_factory=list)

    @property
    def typical(self) -> Picture:
        """A training picture of the median size, whatever the seed."""
        return sorted(self.train, key=lambda picture: (picture.pixels, picture.content))[len(self.train) // 2]


def products_of(dataset: Dataset, negatives: Dataset | None, seed: int) -> list[Product]:
    given = _negatives_by_product(negatives, dataset.category_names()) if negatives else {}
    products = []
    for name, rows in dataset.table.groupby("category"):
        is_test, is_good = rows["split"] == TEST, rows["defect"] == ""
        train = rows[~is_test & is_good & (rows["split"] != VAL)]
        train = train.iloc[rng_for(seed, name, "train").permutation(len(train))]
        products.append(
            Product(
                str(name),
                _pictures(dataset, train),
                _pictures(dataset, rows[is_good & (rows["split"] == VAL)]),
                _pictures(dataset, rows[~is_good & ~is_test]) + given.get(str(name), []),
                _pictures(dataset, rows[is_test]),
                float(np.sqrt(train["pixels"].median())) if "pixels" in train else 0,
            )
        )
    return products


def with_good_test_pictures(product: Product) -> Product:
    """A test of defects alone gets some of the training pictures."""
    if not product.test or any(not picture.defect for picture in product.test):
        return product
    count = min(round(TEST_SHARE * len(product.train)), max(0, len(product.train) - 2 * MIN_PICTURES))
    test = sorted([*product.train[:count], *product.test], key=lambda picture: picture.path)
    return replace(product, train=product.train[count:], test=test)


def large_enough(products: list[Product], data_name: str) -> tuple[dict[str, Product], dict[str, str]]:
    """The products that get a model, and why the others get none."""
    too_small = {}
    for product in products:
        if (count := len(product.train)) < MIN_PICTURES:
            what = "distinct parts among its good training images" if product.left_out else "good training images"
            too_small[product.name] = f"product {product.name!r} has {count} {what}, and needs {MIN_PICTURES}"
    if len(too_small) == len(products):
        raise RaysglError(f"{data_name} has nothing to train on: {next(iter(too_small.values()))}. Add images.")
    return {product.name: product for product in products if product.name not in too_small}, too_small


def _negatives_by_product(negatives: Dataset, names: list[str]) -> dict[str, list[Picture]]:
    """With several products, a folder or a column must name each one's. A good folder among them is passed over."""
    rows = negatives.table
    rows = rows[rows["defect"] != ""] if (rows["defect"] != "").any() else rows.assign(defect=DEFECTIVE)
    folders = [{*path.split("/")[:-1], category} for path, category in zip(rows["path"], rows["category"], strict=True)]
    owners = [names[0] if len(names) == 1 else min(own.intersection(names), default="") for own in folders]
    if "" in owners:
        raise RaysglError(
            f"Cannot tell which product {rows['path'].iloc[owners.index('')]} of --negatives shows. "
            f"Put it in a folder named for its product: {some_of(names)}."
        )
    return {str(name): _pictures(negatives, own) for name, own in rows.groupby(np.array(owners))}


def _pictures(dataset: Dataset, rows: pd.DataFrame) -> list[Picture]:
    """Before DATA has been read, they have neither a content nor a sketch."""
    pictures = []
    for row, path, content, defect, pixels in rows.reindex(
        columns=["path", "content", "defect", "pixels"]
    ).itertuples():
        masks = [dataset.locate(sidecar.path) for sidecar in dataset.sidecars.get(path, ()) if sidecar.is_mask]
        sketch = np.empty(0) if dataset.signatures is None else sketches(dataset.signatures[[row]])[0]
        pictures.append(Picture(path, dataset.locate(path), content, defect, tuple(masks), pixels, sketch))
    return pictures
