"""Fits the curves of `raysgl.scoring.calibration` on two datasets, and checks them on the other two."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.metrics import f1_score

from benchmarks.common import feature_files, one_class_tasks, show
from raysgl.detectors.plus import ADAEPlus
from raysgl.scoring.calibration import CURVE, CURVE_ALONE, PRIOR, Calibration
from raysgl.scoring.store import pack

CHOSEN_ON = ("caltech10", "cifar10")
Judged = list[tuple[Calibration, np.ndarray, np.ndarray]]


def judge(path: Path, alone: bool) -> Judged:
    """Each category's saved model on its test images, with outliers added until they are PRIOR of the whole."""
    judged, rng = [], np.random.default_rng(0)
    for train, test, outlier in one_class_tasks(path):
        model, others = ADAEPlus(random_state=0).fit(train), rng.permutation(test[outlier])
        calibration = pack(model, train, others[-200:][: 0 if alone else None]).calibration
        normal = np.tile(test[~outlier], (10, 1))  # as weights, so that more outliers take part
        rows = np.concatenate([normal, others[: round(len(normal) * PRIOR / (1 - PRIOR))]])
        judged.append((calibration, calibration.z(-model.score_samples(rows)), np.arange(len(rows)) >= len(normal)))
    return judged


def predict(judged: Judged, curve: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chances = [replace(calibration, curve=tuple(curve)).probability(z) for calibration, z, _ in judged]
    return np.concatenate([truth for *_, truth in judged]), np.concatenate(chances)


def loss(curve: np.ndarray, files: list[Judged]) -> float:
    pairs = (predict(judged, curve) for judged in files)
    return float(np.mean([-np.log(np.where(truth, chance, 1 - chance) + 1e-6).mean() for truth, chance in pairs]))


def main() -> None:
    for alone, start in ((False, CURVE), (True, CURVE_ALONE)):
        judged = {name: judge(path, alone) for name, path in feature_files().items()}
        chosen = [one for name, one in judged.items() if name.startswith(CHOSEN_ON)]
        bounds = [(0, None), (0.1, None), (None, None), (None, None)]  # the probability must rise with z
        curve = minimize(loss, start, (chosen,), bounds=bounds, options={"eps": 1e-4, "ftol": 1e-7}).x
        pairs = {name: predict(one, curve) for name, one in judged.items()}
        table = pd.Series({name: f1_score(truth, chance >= 0.5) for name, (truth, chance) in pairs.items()})
        show(f"{'CURVE_ALONE' if alone else 'CURVE'} = {curve.round(2).tolist()}. F1", table, 3)


if __name__ == "__main__":
    main()
