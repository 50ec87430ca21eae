"""Which rows train and which test, for every category."""

from dataclasses import dataclass

import numpy as np

from raysgl.data.dataset import Dataset
from raysgl.data.splits import TEST, VAL
from raysgl.errors import RaysglError
from raysgl.sampling import rng_for

TEST_SHARE = 0.3
MIN_TRAIN = 5
NEGATIVES = "\x1fnegatives/"  # starts the names of the categories of --negatives


@dataclass(frozen=True)
class Protocol:
    """Row numbers by category. `train` holds only the categories that get models."""

    train: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    too_small: dict[str, str]
    extra_negatives: dict[str, np.ndarray]  # the training rows of --negatives

    @classmethod
    def of(cls, dataset: Dataset, seed: int, wanted: list[str] | None = None) -> "Protocol":
        protocol = cls({}, {}, {}, {})
        groups = dataset.by_category()
        is_alone = sum(not name.startswith(NEGATIVES) for name in groups) == 1
        for name, rows in groups.items():
            is_held_out = dataset.table["split"].loc[rows].isin([VAL, TEST]).to_numpy()
            learn, protocol.test[name] = _split(rows, is_held_out, rng_for(seed, name, "split"))
            if name.startswith(NEGATIVES):  # they are tested on only where nothing else can be
                protocol.extra_negatives[name] = learn if is_alone else rows[~is_held_out]
                protocol.test[name] = protocol.test[name] if is_alone else rows[:0]
            elif (wanted is not None and name not in wanted) or is_held_out.all():
                continue  # it supplies outliers
            elif len(learn) < MIN_TRAIN:
                protocol.too_small[name] = f"category {name!r} has {len(learn)} training images, and needs {MIN_TRAIN}"
            else:
                protocol.train[name] = learn
        if not protocol.train:
            why = next(iter(protocol.too_small.values()), "every image is in the test split")
            raise RaysglError(f"{dataset.name} has no category to train on: {why}. Add images.")
        return protocol

    @property
    def has_negatives(self) -> bool:
        return len(self.train) > 1 or any(map(len, self.extra_negatives.values()))

    @property
    def has_outliers(self) -> bool:
        return sum(len(rows) > 0 for rows in self.test.values()) > 1

    def outlier_pool(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The test rows that serve as outliers, and their categories' numbers in `test`.

        Every model scores them all, so with many categories a sample keeps the work linear.
        """
        return _pooled(self.test, np.clip(500_000 // len(self.test), 2000, 10_000), rng_for(seed, "outliers"))

    def negative_pool(self, seed: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Training rows in random order, and their categories' numbers in `test`."""
        learned = self.train | self.extra_negatives
        groups = {name: learned.get(name, np.empty(0, dtype=int)) for name in self.test}
        return _pooled(groups, most, rng_for(seed, "strangers"))  # the name that released runs drew with


def _split(rows: np.ndarray, is_held_out: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Training rows and test rows."""
    if is_held_out.any():
        return rows[~is_held_out], rows[is_held_out]
    test, learn = np.split(rng.permutation(rows), [max(1, round(TEST_SHARE * len(rows)))])
    return np.sort(learn), np.sort(test)


def _pooled(groups: dict[str, np.ndarray], most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    rows = np.concatenate(list(groups.values()))
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups.values()])
    chosen = rng.permutation(len(rows))[:most]
    _, firsts = np.unique(owners, return_index=True)  # a huge category must not crowd out all the others
    chosen = np.concatenate([chosen, firsts[~np.isin(owners[firsts], owners[chosen])][:100]])
    return rows[chosen], owners[chosen]
