"""What the benchmarks share: the data, and printing."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from raysgl.numerics import unit_rows

IN_PROCESS: dict[str, Any] = {"workers": 0, "tracking": False, "quiet": True}
# Slow work, such as a peer's, is kept in the folder that RAYSGL_SCRATCH names. Without it, nothing is kept.
kept_between_runs = joblib.Memory(os.environ.get("RAYSGL_SCRATCH"), verbose=0).cache


def data_folder() -> Path:
    """A folder with `features/`, `dirty/` and `images/`, as docs/benchmarks.md describes."""
    if "RAYSGL_DATA" not in os.environ:
        raise SystemExit("Set RAYSGL_DATA to the folder of benchmark data; docs/benchmarks.md describes it.")
    return Path(os.environ["RAYSGL_DATA"]).resolve()


def feature_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((data_folder() / "features").glob("*.npz"))}


def product_folders() -> dict[str, Path]:
    return {path.name: path for path in sorted((data_folder() / "defects").iterdir()) if path.is_dir()}


def clusters(categories: int, rows: int, width: int = 384, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Synthetic embeddings: each category varies along a few directions of its own, and 5% of rows are misfiled."""
    rng, parts = np.random.default_rng(seed), []
    for _ in range(categories):
        own = rng.standard_normal((rows, 10), np.float32) @ rng.standard_normal((10, width), np.float32) / 4
        parts.append(
            unit_rows(
                rng.standard_normal(width, np.float32) + own + 0.6 * rng.standard_normal((rows, width), np.float32)
            )
        )
    labels = np.repeat(np.arange(categories), rows)
    return np.concatenate(parts), np.where(rng.random(len(labels)) < 0.05, rng.permutation(labels), labels)


def show(title: str, table: pd.DataFrame | pd.Series, digits: int = 4) -> None:
    print(f"\n{title}\n{table.round(digits).to_string()}", flush=True)


def one_class_tasks(path: Path, share: float = 0, seed: int = 0) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each category's training rows with `share` outliers planted, all test rows, and which of those are outliers."""
    file, rng = np.load(path), np.random.default_rng(seed)
    features, category, train = file["features"].astype(np.float32), file["category"], file["split"] == "train"
    for name in np.unique(category[train]):
        own, others = features[train & (category == name)], features[train & (category != name)]
        planted = rng.permutation(others)[: round(len(own) * share / (1 - share))]
        yield np.concatenate([own, planted]), features[~train], category[~train] != name
