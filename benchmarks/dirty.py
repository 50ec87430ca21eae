"""Cleaning tasks with known answers: the fixed ones, and more made from the feature files."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from benchmarks.common import data_folder, feature_files

# Kind, share of outliers, images in a category, categories.
RECIPES = [
    ("mixed", 0.0, 130, 7),
    ("mixed", 0.02, 130, 3),
    ("mixed", 0.05, 130, 5),
    ("foreign", 0.05, 130, 5),
    ("mixed", 0.1, 120, 4),
    ("mixed", 0.1, 30, 6),
    ("mixed", 0.1, 100, 2),
    ("mixed", 0.3, 100, 6),
    ("alike", 0.15, 110, 4),  # a category's outliers are all of one other kind
]


@dataclass
class DirtyTask:
    file: str
    name: str
    features: np.ndarray
    filed: np.ndarray
    actual: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return self.filed != self.actual


def fixed_tasks() -> Iterator[DirtyTask]:
    for name, path in feature_files().items():
        file, dataset = dict(np.load(path)), name.split("-")[0]
        rows = pd.Series(range(len(file["path"])), file["path"])
        for listing in sorted((data_folder() / "dirty").glob(f"{dataset}-*.csv")):
            table = pd.read_csv(listing)
            chosen, kind = rows[table["path"]].to_numpy(), listing.stem.removeprefix(f"{dataset}-")
            task = DirtyTask(
                name,
                kind,
                file["features"][chosen].astype(np.float32),
                table["category"].to_numpy(str),
                file["category"][chosen],
            )
            assert (task.truth == table["truth"]).all()
            yield task


def made_tasks(seed: int) -> Iterator[DirtyTask]:
    rng = np.random.default_rng(seed)
    for name, path in feature_files().items():
        file = dict(np.load(path))
        for kind, share, size, count in RECIPES:
            order = rng.permutation(np.unique(file["category"][file["split"] == "train"]))
            unused = {label: list(rng.permutation(np.flatnonzero(file["category"] == label))) for label in order}
            rows = [
                (unused[label].pop(), label)
                for label in order[:count]
                for _ in range(min(round(size * (1 - share)), len(unused[label]) * 3 // 4))
            ]
            for place, label in enumerate(order[:count]):
                sources = {
                    "mixed": order[order != label],
                    "foreign": order[count:],
                    "alike": order[count + place :][:1],
                }[kind]
                for _ in range(round(sum(filed == label for _, filed in rows) * share / (1 - share))):
                    if left := unused[rng.choice(sources)]:
                        rows.append((left.pop(), label))
            chosen, filed = map(np.array, zip(*rows, strict=True))
            features = file["features"][chosen].astype(np.float32)
            yield DirtyTask(name, f"{kind} {share:.0%} of {count} × {size}", features, filed, file["category"][chosen])
