"""Cleaning tasks of many shapes, made from every feature file: few or many categories, even or not, clean or dirty."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from benchmarks import boxes
from benchmarks.common import data_folder, feature_files
from benchmarks.dirty import HUMAN, DirtyTask, broad_tasks
from raysgl.data.items import box_vectors
from raysgl.numerics import unit_rows

SIMILAR = 2  # a confused picture is filed under one of this many nearest categories
POOLED = "pooled"


@dataclass(frozen=True)
class Shape:
    name: str
    categories: int
    size: int  # of the largest category, at most
    wrong: float
    kind: str = "confused"  # or "random", or "foreign"
    unevenness: float = 1  # the largest category over the smallest; 0 leaves them as they are


SHAPES = [
    Shape("two categories", 2, 150, 0.1),
    Shape("two categories", 2, 150, 0.08, "foreign"),
    Shape("12 in each", 150, 12, 0.1),
    Shape("12 in each", 150, 14, 0.1, "random"),
    Shape("uneven", 8, 240, 0.1, unevenness=20),
    Shape("uneven", 3, 600, 0.1, "random", unevenness=20),
    Shape("2% wrong", 12, 100, 0.02),
    Shape("10% confused", 12, 80, 0.1),
    Shape("40% wrong", 12, 80, 0.4, "random"),
    Shape("25% confused", 12, 80, 0.25),
    Shape("foreign", 5, 100, 0.1, "foreign"),
    Shape("a few foreign", 3, 30, 0.03, "foreign"),
    Shape("untouched", 12, 80, 0),
    Shape("untouched", 6, 200, 0, unevenness=20),
    Shape("untouched", 150, 12, 0),
    Shape("untouched", 3, 30, 0),
]
MANY = [
    Shape("many categories", 150, 30, 0.1),
    Shape("many categories", 150, 30, 0.05, "random"),
    Shape("untouched", 150, 30, 0),
]
LARGE = [Shape("large categories", 4, 5000, 0.1), Shape("large categories", 10, 5000, 0.03, "random", unevenness=20)]


def sources() -> Iterator[tuple[str, np.ndarray, np.ndarray, list[Shape]]]:
    """A dataset's name, features and true categories, and the shapes that it can take."""
    pool = []
    for path in [*feature_files().values(), *sorted((data_folder() / "fine").glob("*.npz"))]:
        file, name = np.load(path), path.stem.partition("-")[0]
        names, counts = np.unique(file["category"], return_counts=True)
        is_good = np.isin(file["category"], names[(counts >= 12) & ~np.isin(names, ["clutter", "BACKGROUND_Google"])])
        features, category = file["features"][is_good].astype(np.float32), file["category"][is_good]
        yield name, features, category, SHAPES + MANY * (len(names) > 30)
        if "dinov2" in path.stem and name != "cifar10":
            pool.append((features, np.char.add(name, category)))
    yield POOLED, *map(np.concatenate, zip(*pool, strict=True)), MANY
    file = np.load(data_folder() / "real/cifar10n/dinov2-small.npz")
    truth = np.loadtxt(data_folder() / "real/cifar10n/truth.csv", str, delimiter=",")
    yield "cifar10", file["features"].astype(np.float32), truth[1:, list(truth[0]).index("true_category")], LARGE


def shaped_tasks(seed: int) -> Iterator[DirtyTask]:
    rng = np.random.default_rng(seed)
    for name, features, category, shapes in sources():
        for shape in shapes:
            rows, filed = _drawn(features, category, shape, rng)
            yield DirtyTask(shape.name, name, repr(shape), features[rows], filed, category[rows])


def _drawn(
    features: np.ndarray, category: np.ndarray, shape: Shape, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    names = rng.permutation(np.unique(category))
    names = names[: min(shape.categories, len(names) - 2 * (shape.kind == "foreign"))]
    largest = min(shape.size, np.sum(category == names[0]))
    sizes = np.full(len(names), shape.size)
    if shape.unevenness:
        sizes = np.geomspace(largest, largest / shape.unevenness, len(names)).clip(12).astype(int)
    members = [
        rng.permutation(np.flatnonzero(category == name))[:size] for name, size in zip(names, sizes, strict=True)
    ]
    rows, labels = np.concatenate(members), np.repeat(np.arange(len(names)), list(map(len, members)))
    wrong = rng.permutation(len(rows))[: round(shape.wrong * len(rows))]
    if shape.kind == "foreign":
        rows[wrong] = rng.permutation(np.flatnonzero(~np.isin(category, names)))[: len(wrong)]
        return rows, names[labels]
    means = unit_rows(np.array([unit_rows(features[own]).mean(axis=0) for own in members]))
    nearest = np.argsort(-means @ means.T)[:, 1 : 1 + SIMILAR if shape.kind == "confused" else None]
    labels[wrong] = nearest[labels[wrong], rng.integers(nearest.shape[1], size=len(wrong))]
    is_judged = np.bincount(labels, minlength=len(names))[labels] >= 8
    return rows[is_judged], names[labels[is_judged]]


def smaller_human_tasks(tasks: Iterator[DirtyTask], seed: int) -> Iterator[DirtyTask]:
    """So that the size of the one set with people's mistakes does not stand for them."""
    rng = np.random.default_rng(seed)
    for task in tasks:
        for size in (400, 1000) if task.group == HUMAN else ():
            yield replace(task.subset(rng.permutation(len(task.filed))[:size]), group=f"{HUMAN}, smaller")


def crop_tasks(seed: int) -> Iterator[DirtyTask]:
    """The boxes of the detection datasets, as pictures. Their own labels count as true."""
    rng = np.random.default_rng(seed)
    for name in boxes.SETS:
        table = boxes.crops_of(name)
        table = table[(table["right"] - table["left"]).clip(upper=table["bottom"] - table["top"]) >= 12]
        table = table.sample(min(len(table), 2000), random_state=seed)
        features, category = box_vectors(table), table["category"].to_numpy(str)
        rows, filed = _drawn(features, category, Shape("crops", 50, len(table), 0.1, unevenness=0), rng)
        yield DirtyTask("crops", name, name, features[rows], filed, category[rows])


def lone_tasks(seed: int) -> Iterator[DirtyTask]:
    """One category, of one class or of many styles, with and without junk."""
    rng = np.random.default_rng(seed)
    for task in broad_tasks(seed):
        yield replace(task, group="many styles")
        yield replace(task.subset(~task.truth), group="untouched")
    for name, features, category, _ in sources():
        for size, junk in [(200, 15), (200, 0), (40, 2), (40, 0), (15, 0)] * 2:
            is_own = category == rng.choice(np.unique(category))
            own = rng.permutation(np.flatnonzero(is_own))[:size]
            rows = np.append(own, rng.permutation(np.flatnonzero(~is_own))[: -(-junk * len(own) // size)])
            group = f"up to {size}" if junk else "untouched"
            yield DirtyTask(group, name, group, features[rows], np.full(len(rows), category[own[0]]), category[rows])
