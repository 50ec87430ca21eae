"""Cleaning tasks with known answers: real mistakes, the fixed planted ones, and more made from the feature files."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.common import data_folder, feature_files

HUMAN, SCRAPE, FINE, PLANTED, MADE = "human noise", "scrape", "fine-grained", "planted", "made"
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


@dataclass(frozen=True)
class DirtyTask:
    group: str
    dataset: str
    name: str
    features: np.ndarray
    filed: np.ndarray
    actual: np.ndarray  # "" for an image of no category
    counted: np.ndarray | None = None  # the images whose answer is known; by default all
    paths: np.ndarray | None = None

    @property
    def truth(self) -> np.ndarray:
        return self.filed != self.actual

    @property
    def mask(self) -> np.ndarray:
        return np.ones(len(self.filed), dtype=bool) if self.counted is None else self.counted

    @property
    def is_clean(self) -> bool:
        return not self.truth.any()

    def subset(self, rows: np.ndarray) -> "DirtyTask":
        arrays = {key: value[rows] for key, value in vars(self).items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)

    def measure(self, strangeness: np.ndarray, flags: np.ndarray) -> dict[str, object]:
        """Average precision is over the whole dataset; for planted outliers, it is a mean over the categories."""
        about = {"group": self.group, "dataset": self.dataset, "task": self.name}
        if self.is_clean:
            return about | {"flagged when clean": flags.mean()}
        parts = [self.filed == name for name in np.unique(self.filed)] if self.group in (PLANTED, MADE) else [self.mask]
        precisions = [
            average_precision_score(self.truth[part], strangeness[part]) for part in parts if self.truth[part].any()
        ]
        return about | {"AP": np.mean(precisions), "F1": f1_score(self.truth[self.mask], flags[self.mask])}


def _load(path: object) -> dict[str, np.ndarray]:
    file = dict(np.load(str(path)))
    return file | {"features": file["features"].astype(np.float32)}


def _listed(group: str, dataset: str, name: str, file: dict[str, np.ndarray], listing: object) -> DirtyTask:
    table = pd.read_csv(str(listing), dtype={"path": str, "category": str})
    rows = pd.Series(range(len(file["path"])), file["path"])[table["path"]].to_numpy()
    task = DirtyTask(
        group,
        dataset,
        name,
        file["features"][rows],
        table["category"].to_numpy(str),
        file["category"][rows],
        None,
        file["path"][rows],
    )
    assert (task.truth == table["truth"]).all()
    return task


def real_tasks() -> Iterator[DirtyTask]:
    real = data_folder() / "real"
    file, table = _load(real / "cifar10n/dinov2-small.npz"), pd.read_csv(real / "cifar10n/truth.csv")
    for noise in ("aggregate", "random1", "worst"):
        labels = [table[column].to_numpy(str) for column in (noise, "true_category")]
        yield DirtyTask(
            HUMAN, "cifar10", f"cifar10n {noise}", file["features"], *labels, paths=table["path"].to_numpy(str)
        )
    for name in ("vegetables", "pokemon"):
        file = _load(real / name / "dinov2-small.npz")
        table = pd.read_csv(real / name / "truth.csv", keep_default_na=False).set_index("path").loc[file["path"]]
        actual = table["true_category"].where(table["verdict"].isin(["misfiled", "off-topic"]), table["category"])
        counted = (table["verdict"] != "unsure").to_numpy()
        yield DirtyTask(
            SCRAPE,
            name,
            name,
            file["features"],
            table["category"].to_numpy(str),
            actual.to_numpy(str),
            counted,
            file["path"],
        )
    for name in ("butterflies", "trashnet", "rsscn7"):
        file = _load(data_folder() / f"fine/{name}-dinov2-small.npz")
        yield _listed(FINE, name, name, file, data_folder() / f"fine/{name}-confused-10.csv")
        yield DirtyTask(FINE, name, name, file["features"], file["category"], file["category"])


def fixed_tasks() -> Iterator[DirtyTask]:
    for name, path in feature_files().items():
        file, (dataset, _, backbone) = _load(path), name.partition("-")
        for listing in sorted((data_folder() / "dirty").glob(f"{dataset}-*.csv")):
            yield _listed(PLANTED, dataset, f"{listing.stem} {backbone}", file, listing)


def lone_tasks(tasks: Iterator[DirtyTask]) -> Iterator[DirtyTask]:
    """Each category of the tasks, by itself."""
    for task in tasks:
        for name in np.unique(task.filed):
            yield task.subset(task.filed == name)


def broad_tasks(seed: int) -> Iterator[DirtyTask]:
    """One large category with several styles: half of a dataset's classes, and 5% from the other half."""
    rng = np.random.default_rng(seed)
    paths = [*feature_files().values(), *sorted((data_folder() / "fine").glob("*.npz"))]
    for path in paths:
        file = _load(path)
        classes = rng.permutation(np.unique(file["category"]))
        is_inside = np.isin(file["category"], classes[: len(classes) // 2])
        outliers = rng.permutation(np.flatnonzero(~is_inside))[: is_inside.sum() // 20]
        rows = np.concatenate([np.flatnonzero(is_inside), outliers])
        actual = np.where(is_inside[rows], "all", "")
        yield DirtyTask(
            MADE, path.stem.partition("-")[0], "broad", file["features"][rows], np.full(len(rows), "all"), actual
        )


def uneven_tasks(tasks: Iterator[DirtyTask], seed: int) -> Iterator[DirtyTask]:
    """The tasks, with their categories cut to sizes from the whole down to a tenth."""
    rng = np.random.default_rng(seed)
    for task in tasks:
        names = rng.permutation(np.unique(task.filed))
        shares = pd.Series(np.geomspace(1, 0.1, len(names)), names)[task.filed].to_numpy()
        yield replace(task.subset(rng.random(len(shares)) < shares), name=f"uneven {task.group}")


def made_tasks(seed: int) -> Iterator[DirtyTask]:
    rng = np.random.default_rng(seed)
    for name, path in feature_files().items():
        file = _load(path)
        for kind, share, size, count in RECIPES:
            chosen, filed = _drawn(file, kind, share, size, count, rng)
            title = f"{kind} {share:.0%} of {count} × {size}"
            yield DirtyTask(
                MADE, name.partition("-")[0], title, file["features"][chosen], filed, file["category"][chosen]
            )


def _drawn(
    file: dict[str, np.ndarray], kind: str, share: float, size: int, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    order = rng.permutation(np.unique(file["category"][file["split"] == "train"]))
    unused = {label: list(rng.permutation(np.flatnonzero(file["category"] == label))) for label in order}
    good = {label: min(round(size * (1 - share)), len(unused[label]) * 3 // 4) for label in order[:count]}
    rows = [(unused[label].pop(), label) for label in good for _ in range(good[label])]
    for place, label in enumerate(good):
        sources = {"mixed": order[order != label], "foreign": order[count:], "alike": order[count + place :][:1]}[kind]
        for _ in range(round(good[label] * share / (1 - share))):
            if left := unused[rng.choice(sources)]:
                rows.append((left.pop(), label))
    chosen, filed = zip(*rows, strict=True)
    return np.array(chosen), np.array(filed)
