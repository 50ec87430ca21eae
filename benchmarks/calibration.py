"""Fits `raysgl.scoring.odds.COEFFICIENTS` on tasks made from two datasets, and checks them on the other two."""

from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from raysgl.cleaning.atlas import Atlas
from raysgl.cleaning.pipeline import judge_category
from raysgl.scoring.scorer import PRIOR
from scipy.optimize import minimize
from sklearn.metrics import f1_score

from benchmarks.common import feature_files, one_class_tasks, show
from benchmarks.dirty import DirtyTask, made_tasks
from raysgl.detectors.plus import ADAEPlus
from raysgl.numerics import unit_rows
from raysgl.options import Options
from raysgl.scoring import odds
from raysgl.scoring.store import pack
from raysgl.workflows.session import with_penalty

CHOSEN_ON = ("caltech10", "cifar10")
Judged = list[tuple[odds.Scale, np.ndarray, np.ndarray]]


def judge(task: DirtyTask, alone: bool) -> Judged:
    order = np.random.default_rng(0).permutation(len(task.filed))
    rows, filed, truth = unit_rows(task.features[order]), task.filed[order], task.truth[order]
    names, settings = np.unique(filed), with_penalty(Options.parse("clean", {})).detector_settings()
    atlas = None if alone else Atlas.fit([rows[filed == name] for name in names], len(names))
    judged = []
    for number, name in enumerate(names):
        block = rows[filed == name], rows[filed != name][: 0 if alone else None]
        record = judge_category(block, atlas, number, settings, device="cpu")
        judged.append((odds.Scale(**record["scale"]), np.array(record["z"]), truth[filed == name]))
    return judged


def judge_saved(path: Path, alone: bool) -> Judged:
    """Each category's saved model on its test images, with outliers added until they are PRIOR of the whole."""
    judged, rng = [], np.random.default_rng(0)
    for train, test, outlier in one_class_tasks(path):
        model, others = ADAEPlus(random_state=0).fit(train), rng.permutation(test[outlier])
        scale = pack(model, train, others[-200:][: 0 if alone else None]).scale
        normal = np.tile(test[~outlier], (10, 1))  # as weights, so that more outliers take part
        rows = np.concatenate([normal, others[: round(len(normal) * PRIOR / (1 - PRIOR))]])
        judged.append((scale, scale.z(-model.score_samples(rows)), np.arange(len(rows)) >= len(normal)))
    return judged


def predict(judged: Judged, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kind = judged[0][0].kind
    with mock.patch.dict(odds.COEFFICIENTS, {kind: coefficients}):
        evidence = [scale.evidence(z) for scale, z, _ in judged]
    if kind == "clean":
        shares = list(odds.estimate_shares(evidence))
    else:
        shares = [odds.estimate_shares([one])[0] if kind == "clean alone" else PRIOR for one in evidence]
    return np.concatenate([truth for *_, truth in judged]), np.concatenate(
        list(map(odds.probability, evidence, shares))
    )


def loss(tasks: list[Judged], coefficients: np.ndarray) -> float:
    pairs = (predict(judged, coefficients) for judged in tasks)
    return float(np.mean([-np.log(np.where(truth, chance, 1 - chance) + 1e-6).mean() for truth, chance in pairs]))


def fit_and_check(names: list[tuple[str, str]], judged: list[Judged]) -> None:
    kind = judged[0][0][0].kind
    chosen = [one for (file, _), one in zip(names, judged, strict=True) if file.startswith(CHOSEN_ON)]
    bounds = [(0, None), (0.1, None), (None, None), (None, None)]  # the probability must rise with z
    fit = minimize(partial(loss, chosen), odds.COEFFICIENTS[kind], bounds=bounds, options={"eps": 1e-4, "ftol": 1e-7})
    rows = []
    for (file, task), one in zip(names, judged, strict=True):
        truth, chance = predict(one, fit.x)
        figure = f1_score(truth, chance >= 0.5) if truth.any() else np.mean(chance >= 0.5)
        rows.append((task, "chosen on" if file.startswith(CHOSEN_ON) else "checked on", figure))
    table = pd.DataFrame(rows, columns=["task", "datasets", "figure"]).pivot_table("figure", "task", "datasets")
    show(f"{kind}: {fit.x.round(2).tolist()}. F1, or the share flagged where nothing is planted", table, 3)


def main() -> None:
    tasks, files = [task for seed in (0, 1) for task in made_tasks(seed)], feature_files()
    for alone in (False, True):
        fit_and_check([(task.file, task.name) for task in tasks], Parallel(-1)(delayed(judge)(t, alone) for t in tasks))
        saved = Parallel(-1)(delayed(judge_saved)(path, alone) for path in files.values())
        fit_and_check([(name, name.split("-", 1)[1]) for name in files], saved)


if __name__ == "__main__":
    main()
