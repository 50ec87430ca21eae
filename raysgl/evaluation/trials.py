"""A worker's task: train one method on some categories, and test it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysgl.detectors.base import Detector, fit_together
from raysgl.detectors.registry import METHODS, create
from raysgl.evaluation import metrics
from raysgl.numerics import BLOCK_ROWS
from raysgl.options import Options
from raysgl.sampling import rng_for
from raysgl.scoring.store import REFERENCE_ROWS, Packed, pack
from raysgl.work import Failure, attempt


@dataclass(frozen=True)
class Category:
    name: str
    number: int
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class Others:
    """Rows of all categories, and each row's category number."""

    rows: np.ndarray
    owners: np.ndarray

    def besides(self, category: Category, most: int | None = None) -> np.ndarray:
        return self.rows[np.flatnonzero(self.owners != category.number)[:most]]


@dataclass
class Outcome:
    trials: list[dict[str, Any]]
    model: Packed | None = None


def run_trials(
    method: str,
    categories: Sequence[Category],
    outliers: Others,
    strangers: Others,
    options: Options,
    *,
    device: str = "cpu",
) -> list[Outcome | Failure]:
    """An outcome for each category. If the stack fails, each is tried alone, so that one cannot take the rest down."""
    outcomes = attempt(_run, method, categories, outliers, strangers, options, device)
    if not isinstance(outcomes, Failure):
        return outcomes
    if len(categories) == 1:
        return [outcomes]
    return [run_trials(method, [category], outliers, strangers, options, device=device)[0] for category in categories]


def _run(
    method: str, categories: Sequence[Category], outliers: Others, strangers: Others, options: Options, device: str
) -> list[Outcome]:
    outcomes = [Outcome([]) for _ in categories]
    for share in options.train_outliers:
        for repeat in range(options.repeats):
            seed = (options.seed + repeat) % 2**31
            settings = options.detector_settings() | {"device": device, "random_state": seed}
            detectors = [create(method, settings) for _ in categories]
            fit_together(detectors, [_planted(category, strangers, share, seed) for category in categories])
            for category, detector, outcome in zip(categories, detectors, outcomes, strict=True):
                trial = {"category": category.name, "method": method, "train_outliers": share, "repeat": repeat}
                measures = _test(detector, category, outliers.besides(category), options.outlier_ratio, seed)
                if not outcome.trials and METHODS[method].saved:
                    outcome.model = pack(detector, category.train, strangers.besides(category, REFERENCE_ROWS))
                outcome.trials.append(trial | measures)
    return outcomes


def _planted(category: Category, strangers: Others, share: float, seed: int) -> np.ndarray:
    """The training rows, with others' added until they are `share` of the whole."""
    if not share:
        return category.train
    others, count = strangers.besides(category), round(len(category.train) * share / (1 - share))
    chosen = rng_for(seed, category.name, "plant").choice(len(others), count, replace=count > len(others))
    return np.concatenate([category.train, others[chosen]])


def _test(detector: Detector, category: Category, outliers: np.ndarray, ratio: float, seed: int) -> dict[str, Any]:
    normal, strange = (np.nan_to_num(-detector.score_samples(rows), nan=1e308) for rows in (category.test, outliers))
    measures: dict[str, Any] = metrics.quality(
        normal, strange, -detector.offset_, ratio, rng_for(seed, category.name, "f1")
    )
    measures |= getattr(detector, "sparsity_", {}) | {"roc": metrics.true_positive_rates(normal, strange)}
    if hasattr(detector, "staged_score_samples"):
        rng = rng_for(seed, category.name, "rounds")
        samples = [
            rows if len(rows) <= BLOCK_ROWS else rng.choice(rows, BLOCK_ROWS, replace=False)
            for rows in (category.test, outliers)
        ]
        stages = zip(*map(detector.staged_score_samples, samples), strict=True)
        measures["auc_by_round"] = [metrics.auc(-own, -others) for own, others in stages]
        measures["coefficients"] = detector.coefficients_.tolist()
    return measures
