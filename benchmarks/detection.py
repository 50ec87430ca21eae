"""One-class detection on the feature files, over three seeds: every method at each file's knee, and ablations."""

import contextlib
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import roc_auc_score

import raysgl
from benchmarks.common import IN_PROCESS, clusters, feature_files, one_class_tasks, show
from raysgl.detectors import base
from raysgl.detectors.registry import METHODS, create
from raysgl.evaluation.shapes import SHAPES, noisy_shape
from raysgl.numerics import lengths, unit_rows

SEEDS = range(3)
CLOSE = ("adae-plus", "adae-sgl", "adae", "rocsvm", "ocsvm", "mahalanobis", "knn")  # the rest get one seed
ROBUST = "adae-plus,rocsvm,ocsvm"


def area(path: Any, method: str, settings: dict[str, Any], prepare: Any = None) -> float:
    areas = []
    for train, test, outlier in one_class_tasks(path):
        train, test = prepare(train, test) if prepare else (train, test)
        (model,) = base.learn_only(create(method, {"random_state": 0} | settings), [train])
        areas.append(roc_auc_score(outlier, -model.score_samples(test)))
    return float(np.mean(areas))


def as_adae_plus_sees_them(train: np.ndarray, test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What of ADAE+'s advantage is preprocessing that a baseline can have too: rows' lengths, and features' spreads."""
    spread = unit_rows(train).std(axis=0)
    train, test = (
        unit_rows(rows) / lengths(rows)[:, None] ** 0.25 / np.sqrt(spread + spread.mean() / 2) for rows in (train, test)
    )
    return train, test


def methods() -> None:
    means, ablations = [], []
    for seed in SEEDS:
        for name, path in feature_files().items():
            found = raysgl.search(path, seed=seed, methods=[m for m in METHODS if m in CLOSE or not seed], **IN_PROCESS)
            dirty = raysgl.evaluate(
                path, seed=seed, from_run=found.out, methods=ROBUST, train_outliers=0.1, **IN_PROCESS
            )
            means.append(
                found.means.assign(file=name, seed=seed).merge(
                    dirty.means[["method", "auc"]], "left", "method", suffixes=("", "_dirty")
                )
            )
            knee = {"lam": found.knee["lambda"], "mu": found.knee["mu"], "random_state": seed}
            variants = {"whole": {}, "one round": {"n_rounds": 1}, "every weight zero": {"n_rounds": 1, "lam": 1000}}
            ablations += [
                (variant, seed, delayed(area)(path, "adae-plus", knee | change)) for variant, change in variants.items()
            ]
    table = pd.concat(means)
    show("AUC", table.pivot_table("auc", "method", "file", sort=False))
    by_seed = table.groupby(["method", "seed"], sort=False)[
        ["auc", "auc_dirty", "f1", "f1_at_threshold", "weight_sparsity", "neuron_sparsity"]
    ].mean()
    show(
        "Means",
        by_seed.groupby("method", sort=False).mean().assign(auc_range=by_seed.groupby("method")["auc"].agg(np.ptp)),
    )
    areas = pd.DataFrame([row[:2] for row in ablations], columns=["variant", "seed"]).assign(
        auc=Parallel(-1)(row[2] for row in ablations)
    )
    show("adae-plus against itself", areas.pivot_table("auc", "variant", "seed", sort=False), 5)
    helped = {
        m: np.mean([area(p, m, {"normalize": False}, as_adae_plus_sees_them) for p in feature_files().values()])
        for m in ("knn", "mahalanobis")
    }
    helped["knn of 10"] = np.mean([area(path, "knn", {"n_neighbors": 10}) for path in feature_files().values()])
    show("Baselines with adae-plus's preprocessing, or its neighbours", pd.Series(helped))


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
            models = {
                m: base.learn_only(create(m, {"random_state": 0}), [rows[:12_000]])[0]
                for m in ("rocsvm", "ocsvm", "knn", "lof")
            }
        table[name] = {method: roc_auc_score(outlier, -model.score_samples(test)) for method, model in models.items()}
    show("AUC with and without sampling", pd.DataFrame(table))


if __name__ == "__main__":
    shapes()
    cost_of_sampling()
    methods()
