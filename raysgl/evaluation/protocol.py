"""Which rows train and which test, for every category."""

from dataclasses import dataclass

import numpy as np

from raysgl.data.dataset import TEST, VAL, Dataset
from raysgl.errors import RaysglError
from raysgl.sampling import rng_for

TEST_SHARE = 0.3
MIN_TRAIN = 5


@dataclass(frozen=True)
class Protocol:
    """Row numbers by category. `train` holds only the categories that get models."""

    train: dict[str, np.ndarray]
    test: dict[str, np.ndarray]
    too_small: dict[str, str]

    @classmethod
    def of(cls, dataset: Dataset, seed: int, wanted: list[str] | None = None) -> "Protocol":
        train, test, too_small = {}, {}, {}
        for name, rows in dataset.by_category().items():
            held_out = dataset.table["split"].loc[rows].isin([VAL, TEST]).to_numpy()
            learn, test[name] = rows[~held_out], rows[held_out]
            if not held_out.any():
                shuffled = rng_for(seed, name, "split").permutation(rows)
                test_count = max(1, round(TEST_SHARE * len(rows)))
                test[name] = np.sort(shuffled[:test_count])
                learn = np.sort(shuffled[test_count:])
            if (wanted is not None and name not in wanted) or held_out.all():
                continue  # it supplies outliers
            if len(learn) < MIN_TRAIN:
                too_small[name] = f"category {name!r} has {len(learn)} training images, and needs {MIN_TRAIN}"
            else:
                train[name] = learn
        if len(test) < 2:
            raise RaysglError(
                f"{dataset.name} has one category, and testing needs another as outliers. "
                "Give a subfolder per category, or use `raysgl clean`."
            )
        if not train:
            why = next(iter(too_small.values()), "every image is in the test split")
            raise RaysglError(f"{dataset.name} has no category to train on: {why}. Add images.")
        return cls(train, test, too_small)

    def outlier_pool(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The test rows that serve as outliers, and their categories' numbers in `test`.

        Every model scores them all, so with many categories a sample keeps the work linear.
        """
        return _pooled(self.test, np.clip(500_000 // len(self.test), 2000, 10_000), rng_for(seed, "outliers"))

    def stranger_pool(self, seed: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Training rows in random order, to plant or to calibrate with, and their categories' numbers in `test`."""
        empty = np.empty(0, dtype=int)
        return _pooled({name: self.train.get(name, empty) for name in self.test}, most, rng_for(seed, "strangers"))


def _pooled(groups: dict[str, np.ndarray], most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    rows = np.concatenate(list(groups.values()))
    owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups.values()])
    chosen = rng.permutation(len(rows))[:most]
    _, firsts = np.unique(owners, return_index=True)  # a huge category must not crowd out all the others
    chosen = np.concatenate([chosen, firsts[~np.isin(owners[firsts], owners[chosen])][:100]])
    return rows[chosen], owners[chosen]
