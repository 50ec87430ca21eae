"""`clean` beside PyOD, the centroid and cleanlab. `--made` runs it on tasks that no default was chosen on.

`--variants` measures another screen, and what the approximations for large inputs cost.
"""

import contextlib
import io
import sys
import tempfile
import warnings
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from raysgl.cleaning.atlas import CORE
from raysgl.cleaning.flags import flag
from raysgl.cleaning.pipeline import Cleaner
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score
from sklearn.model_selection import cross_val_predict

from benchmarks.common import show
from benchmarks.dirty import DirtyTask, fixed_tasks, made_tasks
from raysgl.data.vectors import from_arrays
from raysgl.detectors.ramp import screen
from raysgl.detectors.scaling import Scaler
from raysgl.numerics import gaussian_kernel, unit_rows
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime.local import LocalPool
from raysgl.storage.run import RunFolder
from raysgl.workflows.session import with_penalty

Verdict = tuple[np.ndarray, np.ndarray]  # strangeness, flags


class Judging(Cleaner):
    """`clean` without its last stage, the saved models, which no score depends on."""

    def _fit(self, kept: Any) -> dict[str, Any]:
        return {}


def ours(features: np.ndarray, filed: np.ndarray) -> pd.DataFrame:
    dataset, options = (
        from_arrays({"features": features, "category": filed}, "task"),
        with_penalty(Options.parse("clean", {})),
    )
    with tempfile.TemporaryDirectory() as folder:
        cleaning = Judging(dataset, options, LocalPool(), RunFolder(folder), Progress(quiet=True)).clean()
    return flag(dataset.table, cleaning.verdicts, None, None)[0]


def alone(rows: np.ndarray) -> Verdict:
    scores = ours(rows, np.zeros(len(rows), dtype=int))
    return scores["score"].to_numpy(), scores["outlier"].to_numpy() == 1


def pyod_knn(rows: np.ndarray) -> Verdict:
    from pyod.models.knn import KNN

    model = KNN(n_neighbors=10, method="mean", contamination=0.1).fit(rows)
    return model.decision_scores_, model.labels_ == 1


def centroid(rows: np.ndarray) -> Verdict:
    distance = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
    return distance, distance > np.quantile(distance, 0.9)


def cleanlab(rows: np.ndarray, filed: np.ndarray) -> Verdict:
    """Datalab's label and outlier checks, with out-of-sample probabilities as its documentation advises."""
    from cleanlab import Datalab

    labels = np.unique(filed, return_inverse=True)[1]
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        chances = cross_val_predict(LogisticRegression(C=10, max_iter=200), rows, labels, cv=3, method="predict_proba")
        lab = Datalab({"label": labels}, label_name="label")
        label = {"clean_learning_kwargs": {"find_label_issues_kwargs": {"n_jobs": 1}}}  # a worker cannot fork more
        lab.find_issues(features=rows, pred_probs=chances, issue_types={"label": label, "outlier": {}})
    issues = lab.get_issues()
    return -issues[["label_score", "outlier_score"]].min(axis=1).to_numpy(), (
        issues["is_label_issue"] | issues["is_outlier_issue"]
    ).to_numpy()


def measure(task: DirtyTask) -> tuple[list[dict[str, Any]], pd.DataFrame]:
    rows, groups = unit_rows(task.features), [task.filed == name for name in np.unique(task.filed)]
    scores = ours(task.features, task.filed)
    verdicts = {
        "raysgl": (scores["score"].to_numpy(), scores["outlier"].to_numpy() == 1),
        "cleanlab": cleanlab(rows, task.filed),
    }
    for name, tool in {"PyOD kNN": pyod_knn, "centroid": centroid, "raysgl alone": alone}.items():
        verdicts[name] = strangeness, flags = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool)
        for group in groups:
            strangeness[group], flags[group] = tool(rows[group])
    results = []
    for name, (strangeness, flags) in verdicts.items():
        result = {"file": task.file, "task": task.name, "tool": name}
        if task.truth.any():
            precisions = [average_precision_score(task.truth[g], strangeness[g]) for g in groups if task.truth[g].any()]
            results.append(result | {"AP": np.mean(precisions), "F1": f1_score(task.truth, flags)})
        else:
            results.append(result | {"flagged when clean": flags.mean()})
    misfiled = task.truth & np.isin(task.actual, task.filed)
    return results, scores.assign(file=task.file, truth=task.truth, actual=task.actual, misfiled=misfiled)


def reliability(images: pd.DataFrame, path: str | None) -> None:
    observed, stated = calibration_curve(images["truth"], images["probability"], n_bins=10)
    counts = np.histogram(images["probability"], 10, (0, 1))[0]
    show("Reliability", pd.DataFrame({"stated": stated, "observed": observed, "images": counts}), 3)
    print(f"Expected calibration error: {np.average(np.abs(observed - stated), weights=counts):.4f}")
    if path:
        figure = Figure(figsize=(3.8, 3.6), layout="constrained")
        axes = figure.subplots(
            subplot_kw={"xlabel": "Stated probability", "ylabel": "Share that were planted outliers"}
        )
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.plot(stated, observed, "o-")
        figure.savefig(path, dpi=100)


def rocsvm_screen(rows: np.ndarray) -> np.ndarray:
    scaled = Scaler.fit(rows)(rows).astype(float)
    return ~screen(gaussian_kernel(scaled, scaled, rows.shape[1]), 1 - CORE, None, None)[0]


def precision_with(changes: dict[str, Any], task: DirtyTask) -> float:
    with contextlib.ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(mock.patch(f"raysgl.cleaning.{name}", value))
        scores = ours(task.features, task.filed).assign(truth=task.truth)
    return np.mean([average_precision_score(rows["truth"], rows["score"]) for _, rows in scores.groupby("category")])


def variants() -> None:
    changes = {
        "as it is": {},
        "ROCSVM as the screen": {"signals.core_rows": rocsvm_screen},
        "only the 3 nearest categories": {"pipeline.RIVALS": 3},
        "learning from 50 images a category": {"signals.ANCHORS": 50},
    }
    tasks = [task for task in fixed_tasks() if task.name.endswith("20")]
    table = {
        name: np.mean(Parallel(-1)(delayed(precision_with)(change, task) for task in tasks))
        for name, change in changes.items()
    }
    show("AP on the tasks with 20% outliers", pd.Series(table))


def main() -> None:
    made = "--made" in sys.argv
    measured = Parallel(-1)(delayed(measure)(task) for task in (made_tasks(2) if made else fixed_tasks()))
    results = pd.DataFrame([row for rows, _ in measured for row in rows])
    for figure in ("AP", "F1", "flagged when clean"):
        table = results.pivot_table(figure, "task" if made else "file", "tool", sort=False)
        show(figure, pd.concat([table, table.mean().to_frame("mean").T]), 3)
    images = pd.concat([images for _, images in measured])
    found = images[images["misfiled"] & (images["outlier"] == 1)]
    right = found["suggested_category"] == found["actual"]
    show(
        f"Misfiled and flagged images given their true category: {right.mean():.3f}",
        right.groupby(found["file"]).mean(),
        3,
    )
    reliability(images, None if made else "docs/images/reliability.png")


if __name__ == "__main__":
    variants() if "--variants" in sys.argv else main()
