"""Detection with clean training images: every method on the feature files, and what the search gains.

Arguments choose among `methods`, `unseen`, `others` and `small`. The default is all. SEEDS sets the number of seeds.
"""

import contextlib
import os
import sys
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import raysgl
from benchmarks.common import IN_PROCESS, clusters, data_folder, feature_files, show
from raysgl.detectors import base
from raysgl.detectors.registry import create
from raysgl.searching.report.shapes import SHAPES, noisy_shape

SEEDS = range(int(os.environ.get("SEEDS", "3")))
FIGURES = ["auc", "f1", "f1_at_threshold", "false_alarms", "weight_sparsity", "ensemble_weight"]


def methods() -> None:
    """A default search on each file; and adae-oe at its most accurate point, and at the defaults."""
    tables = []
    for seed in SEEDS:
        for name, path in feature_files().items():
            found = raysgl.search(path, seed=seed, **IN_PROCESS)
            best = found.front.iloc[0]
            points = {
                "most accurate": {
                    "lam": best["lambda"],
                    "mu": best["mu"],
                    "hidden": best["hidden"],
                    "negative_weight": best["negative_weight"],
                },
                "defaults": {},
            }
            moved = raysgl.search(path, out=found.out, false_alarms=0.02, **IN_PROCESS).means
            means = [found.means, moved[moved["method"] == "ensemble"].assign(method="ensemble, --false-alarms 0.02")]
            for title, point in points.items():
                exposed = raysgl.evaluate(path, seed=seed, methods="adae-oe", **point, **IN_PROCESS).means
                means.append(exposed.assign(method=f"adae-oe, {title}"))
            tables.append(pd.concat(means).assign(file=name, seed=seed))
    table = pd.concat(tables).fillna({"ensemble_weight": 0})
    show("AUC", table.pivot_table("auc", "method", "file", sort=False))
    show(
        "False alarms", table[table["method"].str.startswith("ensemble")].pivot_table("false_alarms", "file", "method")
    )
    by_seed = table.groupby(["method", "seed"], sort=False)[FIGURES].mean()
    spread = by_seed.groupby("method")["auc"].agg(np.ptp)
    show("Means", by_seed.groupby("method", sort=False).mean().assign(auc_range=spread))


def unseen() -> None:
    """Train on every second category, and take the outliers from the rest."""
    rows = []
    for seed in SEEDS:
        for path in feature_files().values():
            file = dict(np.load(path))
            names, is_test = np.unique(file["category"][file["split"] == "train"])[::2], file["split"] != "train"
            is_known = np.isin(file["category"], names)
            found = raysgl.search({key: values[is_known] for key, values in file.items()}, seed=seed, **IN_PROCESS)
            for method in found.means["method"]:
                for name, model in raysgl.load(found.out, method=method).items():
                    tested = is_test & (~is_known | (file["category"] == name))
                    area = roc_auc_score(~is_known[tested], model.score(file["features"][tested]))
                    rows.append((method, seed, path.stem, area))
    table = pd.DataFrame(rows, columns=["method", "seed", "file", "auc"])
    show(
        "AUC on unseen categories",
        table.groupby(["method", "seed", "file"], sort=False).mean().groupby("method", sort=False).mean(),
    )


def others() -> None:
    """Datasets that the ensemble's settings were not chosen for."""
    sources = {path.stem: path for path in sorted((data_folder() / "fine").glob("*.npz"))} | {"digits": "digits"}
    areas = {
        name: raysgl.search(source, **IN_PROCESS).means.set_index("method")["auc"] for name, source in sources.items()
    }
    show("AUC on other data", pd.DataFrame(areas))


def shapes() -> None:
    rows = []
    for shape in SHAPES:
        for rng in map(np.random.default_rng, range(20)):
            (train, _), (test, noise) = noisy_shape(shape, 300, 0.05, rng), noisy_shape(shape, 2000, 0.5, rng)
            for method in ("rocsvm", "ocsvm"):
                model = create(method, {"random_state": 0, "contamination": 0.05}).fit(train)
                rows.append((shape, method, roc_auc_score(noise, -model.score_samples(test))))
    show(
        "2-D shapes with 5% noise, 20 seeds",
        pd.DataFrame(rows, columns=["shape", "method", "auc"]).pivot_table("auc", "method", "shape"),
    )


def cost_of_sampling() -> None:
    """What the pairwise methods lose by learning from 5,000 of 12,000 rows, on categories that overlap."""
    rows, _ = clusters(2, 14_000, width=64)
    rows[14_000:] = 0.8 * rows[:14_000][::-1] + 0.2 * rows[14_000:]
    test, outlier, table = np.concatenate([rows[12_000:14_000], rows[14_000:16_000]]), np.arange(4000) >= 2000, {}
    for name, guard in {
        "sample": contextlib.nullcontext(),
        "all rows": mock.patch.object(base.Detector._sample, "__defaults__", (10**6,)),
    }.items():
        with guard:
            models = {m: create(m, {"random_state": 0}).fit(rows[:12_000]) for m in ("rocsvm", "ocsvm", "knn", "lof")}
        table[name] = {method: roc_auc_score(outlier, -model.score_samples(test)) for method, model in models.items()}
    show("AUC with and without sampling", pd.DataFrame(table))


if __name__ == "__main__":
    parts = {"methods": [methods], "unseen": [unseen], "others": [others], "small": [shapes, cost_of_sampling]}
    for part in sys.argv[1:] or parts:
        for function in parts[part]:
            function()
