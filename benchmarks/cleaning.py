"""`clean` beside cleanlab and PyOD, on real mistakes and on planted ones.

Arguments choose among `real`, `planted`, `made`, `lone` and `training`. The default is all.
"""

import contextlib
import io
import itertools
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import cross_val_predict

from benchmarks import dirty
from benchmarks.common import feature_files, show
from benchmarks.dirty import DirtyTask
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.evidence import gather
from raysgl.cleaning.decisions.decide import decide
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.options import CleanOptions
from raysgl.compute.local import LocalPool
from raysgl.compute.progress import Progress
from raysgl.data.formats.vectors import from_arrays
from raysgl.numerics import unit_rows


@dataclass(frozen=True)
class Verdict:
    strangeness: np.ndarray
    flags: np.ndarray
    suggestions: np.ndarray  # "" where none is made


def ours(features: np.ndarray, filed: np.ndarray) -> Verdict:
    """`clean` without its last stage, the page, which no score depends on."""
    dataset = from_arrays({"features": features, "category": filed}, "task")
    inspection = Inspection(dataset, LocalPool(), CleanOptions(), Progress(quiet=True))
    images = decide(gather(inspection, dataset.category_names()), {}, Policy()).items
    return Verdict(
        images["probability"].fillna(0).to_numpy(),
        images["outlier"].to_numpy() == 1,
        images["suggested_category"].to_numpy(str),
    )


def classifier() -> LogisticRegression:
    return LogisticRegression(C=10, max_iter=500)


def cleanlab(features: np.ndarray, filed: np.ndarray) -> Verdict:
    """As its documentation advises: Datalab on five-fold probabilities. Its label score ranks best."""
    from cleanlab import Datalab

    rows = unit_rows(features)
    names, labels = np.unique(filed, return_inverse=True)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        chances = cross_val_predict(classifier(), rows, labels, cv=5, method="predict_proba")
        lab = Datalab({"label": labels}, label_name="label")
        label = {"clean_learning_kwargs": {"find_label_issues_kwargs": {"n_jobs": 1}}}  # a worker cannot fork more
        lab.find_issues(features=rows, pred_probs=chances, issue_types={"label": label, "outlier": {}})
    issues = lab.get_issues()
    flags = (issues["is_label_issue"] | issues["is_outlier_issue"]).to_numpy()
    suggestions = np.where(issues["is_label_issue"], names[chances.argmax(axis=1)], "")
    return Verdict(-issues["label_score"].to_numpy(), flags, suggestions)


def neighbours(features: np.ndarray, filed: np.ndarray) -> np.ndarray:
    """PyOD's kNN within each category. It only ranks: the share that it flags is a setting."""
    from pyod.models.knn import KNN

    strangeness = np.zeros(len(filed))
    for name in np.unique(filed):
        own = filed == name
        strangeness[own] = KNN(n_neighbors=10, method="mean").fit(unit_rows(features[own])).decision_scores_
    return strangeness


def measure(task: DirtyTask) -> tuple[list[dict[str, object]], Verdict]:
    verdicts = {"raysgl": ours(task.features, task.filed), "cleanlab": cleanlab(task.features, task.filed)}
    rows = []
    for tool, verdict in verdicts.items():
        made = (verdict.suggestions != "") & task.mask
        counts = {"suggestions": made.sum(), "right": (verdict.suggestions == task.actual)[made].sum()}
        rows.append(task.measure(verdict.strangeness, verdict.flags) | counts | {"tool": tool})
    if not task.is_clean:
        ranking = task.measure(neighbours(task.features, task.filed), task.truth)
        rows.append(ranking | {"F1": np.nan, "tool": "PyOD kNN"})
    return rows, verdicts["raysgl"]


def compare(tasks: Iterable[DirtyTask], by: list[str], plot: str | None = None) -> None:
    tasks = list(tasks)
    measured = Parallel(-1)(delayed(measure)(task) for task in tasks)
    results = pd.DataFrame([row for rows, _ in measured for row in rows])
    figures = [name for name in ("AP", "F1", "flagged when clean") if name in results]
    for keys in (by, ["group"]):
        show(f"By {keys[-1]}", results.pivot_table(figures, keys, "tool", sort=False), 3)
    suggestions = results.pivot_table(["suggestions", "right"], ["group", "tool"], aggfunc="sum", sort=False)
    show(
        "Suggestions",
        suggestions[suggestions["suggestions"] > 0].assign(share=lambda t: t["right"] / t["suggestions"]),
        3,
    )
    truth = np.concatenate([task.truth[task.mask] for task in tasks])
    stated = np.concatenate(
        [verdict.strangeness[task.mask] for task, (_, verdict) in zip(tasks, measured, strict=True)]
    )
    reliability(truth, stated, plot)


def reliability(truth: np.ndarray, probability: np.ndarray, path: str | None) -> None:
    observed, stated = calibration_curve(truth, probability, n_bins=10)
    counts = np.histogram(probability, 10, (0, 1))[0]
    print(f"\nExpected calibration error: {np.average(np.abs(observed - stated), weights=counts[counts > 0]):.4f}")
    if path:
        figure = Figure(figsize=(3.8, 3.6), layout="constrained")
        axes = figure.subplots(subplot_kw={"xlabel": "Stated probability", "ylabel": "Share that were wrong"})
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.plot(stated, observed, "o-")
        figure.savefig(path, dpi=100)


def measure_alone(task: DirtyTask) -> dict[str, object]:
    """Each category is cleaned by itself. F1 is over the whole task, and AUC a mean over the categories."""
    flags, areas = np.zeros(len(task.filed), dtype=bool), []
    for name in np.unique(task.filed):
        own = task.filed == name
        verdict, counted = ours(task.features[own], task.filed[own]), task.mask[own]
        flags[own] = verdict.flags
        if (truth := task.truth[own][counted]).any():
            peer = neighbours(task.features[own], task.filed[own])
            areas.append([roc_auc_score(truth, scores[counted]) for scores in (verdict.strangeness, peer)])
    if task.is_clean:
        return {"group": task.group, "flagged when clean": flags.mean()}
    area, peer_area = np.mean(areas, axis=0)
    return {
        "group": task.group,
        "F1": f1_score(task.truth[task.mask], flags[task.mask]),
        "AUC": area,
        "AUC of PyOD's kNN": peer_area,
    }


def train_on(task: DirtyTask, test_rows: np.ndarray, test_labels: np.ndarray) -> dict[str, object]:
    """The test accuracy of a logistic regression, by the labels that it learned from."""
    verdict, peer = ours(task.features, task.filed), cleanlab(task.features, task.filed)
    labels = {
        "dirty": task.filed,
        "cleanlab": np.where(peer.flags, "", task.filed),
        "raysgl": np.where(verdict.flags, "", task.filed),
        "raysgl --refile": np.where(verdict.flags, verdict.suggestions, task.filed),
        "true": task.actual,
    }
    rows, test_rows = unit_rows(task.features), unit_rows(test_rows)
    return {"task": task.name} | {
        name: classifier().fit(rows[values != ""], values[values != ""]).score(test_rows, test_labels)
        for name, values in labels.items()
    }


def training() -> None:
    """CIFAR-10N is tested on CIFAR-10's test images, and a fine-grained set on a third that is left out."""
    cifar = np.load(feature_files()["cifar10-dinov2-small"])
    test = cifar["split"] == "test"
    jobs = []
    for task in dirty.real_tasks():
        if task.group == dirty.HUMAN:
            jobs.append((task, cifar["features"][test].astype(np.float32), cifar["category"][test]))
        elif task.group == dirty.FINE and not task.is_clean:
            left_out = np.arange(len(task.filed)) % 3 == 0
            jobs.append((task.subset(~left_out), task.features[left_out], task.actual[left_out]))
    show("Test accuracy", pd.DataFrame(Parallel(-1)(delayed(train_on)(*job) for job in jobs)).set_index("task"), 3)


def main() -> None:
    wanted = set(sys.argv[1:]) or {"real", "planted", "made", "lone", "training"}
    if "real" in wanted:
        compare(dirty.real_tasks(), ["group", "task"], "reliability.png")
    if "planted" in wanted:
        compare(dirty.fixed_tasks(), ["dataset"])
    if "made" in wanted:
        compare(dirty.made_tasks(2), ["task"])
        compare(dirty.uneven_tasks(itertools.chain(dirty.real_tasks(), dirty.fixed_tasks()), 0), ["task"])
    if "lone" in wanted:
        scrapes = [task for task in dirty.real_tasks() if task.group == dirty.SCRAPE]
        tasks = [*dirty.fixed_tasks(), *scrapes, *dirty.broad_tasks(0)]
        results = pd.DataFrame(Parallel(-1)(delayed(measure_alone)(task) for task in tasks))
        show("Each category alone", results.groupby("group", sort=False).mean(), 3)
    if "training" in wanted:
        training()


if __name__ == "__main__":
    from benchmarks import cleaning  # so that the workers can import what they are sent

    cleaning.main()
