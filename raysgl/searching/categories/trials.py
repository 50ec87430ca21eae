"""A worker's task: train one method on some categories, and test it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from raysgl.compute.work import Failure, attempt
from raysgl.detectors.base import Detector, fit_together
from raysgl.detectors.combination import standard_of
from raysgl.detectors.negatives import Negatives
from raysgl.detectors.registry import CLASSES
from raysgl.detectors.saving import from_bytes, to_bytes
from raysgl.numerics import BLOCK_ROWS
from raysgl.options import DEFAULT_THRESHOLD
from raysgl.sampling import rng_for
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.store import REFERENCE_ROWS, Packed, calibrated
from raysgl.searching import metrics
from raysgl.searching.categories.mistakes import Mistakes
from raysgl.searching.categories.recipes import Recipe
from raysgl.searching.records import Trial, Validation

MOST_NEGATIVES = 4000
VALIDATION_ROWS = 200  # of each sort


@dataclass(frozen=True)
class Category:
    name: str
    number: int
    train: np.ndarray
    test: np.ndarray
    validates: bool  # whether its held-out scores help to choose the ensemble


@dataclass(frozen=True)
class Others:
    """Rows of all categories, and each row's category number."""

    rows: np.ndarray
    owners: np.ndarray

    def besides(self, category: Category, most: int | None = None) -> Negatives:
        chosen = np.flatnonzero(self.owners != category.number)[:most]
        return Negatives(self.rows[chosen], self.owners[chosen])


@dataclass
class Outcome:
    trials: list[Trial] = field(default_factory=list)
    model: Packed | None = None
    mistakes: Mistakes | None = None  # of the served method


def run_trials(
    recipe: Recipe, categories: Sequence[Category], outliers: Others, negatives: Others, *, device: str = "cpu"
) -> list[Outcome | Failure]:
    """An outcome for each category. If the stack fails, each is tried alone, so that one cannot take the rest down."""
    outcomes = attempt(_run, recipe, categories, outliers, negatives, device)
    if not isinstance(outcomes, Failure):
        return outcomes
    if len(categories) == 1:
        return [outcomes]
    return [run_trials(recipe, [category], outliers, negatives, device=device)[0] for category in categories]


def _run(recipe: Recipe, categories: Sequence[Category], outliers: Others, pool: Others, device: str) -> list[Outcome]:
    options = recipe.options
    outcomes = [Outcome() for _ in categories]
    negatives = [pool.besides(category, MOST_NEGATIVES) for category in categories]
    for share in options.train_outliers:
        for repeat in range(options.repeats):
            seed = (options.seed + repeat) % 2**31
            detectors = [recipe.detector((share, repeat), seed, device) for _ in categories]
            fit_together(detectors, [_planted(category, pool, share, seed) for category in categories], negatives)
            for category, detector, others, outcome in zip(categories, detectors, negatives, outcomes, strict=True):
                calibration = calibrated(detector, category.train, others.rows[:REFERENCE_ROWS])
                calibration = calibration.flagging(options.false_alarms, -detector.held_out_scores_)
                if recipe.saved and not outcome.trials:
                    outcome.model = Packed(to_bytes(detector), calibration)
                trial = Trial(category.name, recipe.name, share, repeat, dict(getattr(detector, "sparsity_", {})))
                if category.validates:
                    trial = replace(trial, validation=_validation(detector))
                _Test(recipe, category, outliers, detector, calibration, seed).enter(trial, outcome)
    return outcomes


def test_again(
    recipe: Recipe, categories: Sequence[Category], outliers: Others, earlier: Sequence[Outcome]
) -> list[Outcome]:
    """A worker's task: saved models, each of one trial, at the threshold that the options now ask for."""
    outcomes = []
    for category, before in zip(categories, earlier, strict=True):
        assert before.model is not None
        detector = from_bytes(before.model.data, recipe.name, CLASSES)
        calibration = before.model.calibration.flagging(recipe.options.false_alarms, -detector.held_out_scores_)
        outcomes.append(Outcome(model=replace(before.model, calibration=calibration)))
        _Test(recipe, category, outliers, detector, calibration, recipe.options.seed).enter(
            before.trials[0], outcomes[-1]
        )
    return outcomes


def _planted(category: Category, pool: Others, share: float, seed: int) -> np.ndarray:
    """The training rows, with others' added until they are `share` of the whole."""
    if not share:
        return category.train
    others = pool.besides(category).rows
    count = round(len(category.train) * share / (1 - share))
    chosen = rng_for(seed, category.name, "plant").choice(len(others), count, replace=count > len(others))
    return np.concatenate([category.train, others[chosen]])


def _validation(detector: Detector) -> Validation:
    standard = standard_of(detector)
    sorts = (detector.held_out_scores_, detector.seen_scores_, detector.unseen_scores_)
    return Validation(*(standard(-scores[:: len(scores) // VALIDATION_ROWS + 1]).round(2).tolist() for scores in sorts))


@dataclass(frozen=True)
class _Test:
    """One detector against the test rows, at the threshold that it would be served with."""

    recipe: Recipe
    category: Category
    pool: Others
    detector: Detector
    calibration: Calibration
    seed: int

    def enter(self, trial: Trial, outcome: Outcome) -> None:
        numbers = np.flatnonzero(self.pool.owners != self.category.number)
        if not len(numbers):
            outcome.trials.append(trial)
            return
        normal, outliers = self.category.test, self.pool.rows[numbers]
        own, others = (np.nan_to_num(-self.detector.score_samples(rows), nan=1e30) for rows in (normal, outliers))
        if self.recipe.is_served and not outcome.trials:
            chances = (self.calibration.probability(self.calibration.z(scores)) for scores in (own, others))
            outcome.mistakes = Mistakes.of(self.category.name, numbers, *chances)
        threshold, rng = self.calibration.strangeness_at(DEFAULT_THRESHOLD), rng_for(self.seed, trial.category, "f1")
        quality = metrics.quality(own, others, threshold, self.recipe.options.outlier_ratio, rng)
        trial = replace(trial, measures=trial.measures | quality, roc=metrics.true_positive_rates(own, others))
        outcome.trials.append(self._with_rounds(trial, normal, outliers))

    def _with_rounds(self, trial: Trial, *sorts: np.ndarray) -> Trial:
        detector: Any = self.detector
        if not hasattr(detector, "staged_score_samples"):
            return trial
        rng = rng_for(self.seed, trial.category, "rounds")
        samples = [rows if len(rows) <= BLOCK_ROWS else rng.choice(rows, BLOCK_ROWS, replace=False) for rows in sorts]
        stages = zip(*map(detector.staged_score_samples, samples), strict=True)
        areas = [metrics.auc(-own, -others) for own, others in stages]
        return replace(trial, auc_by_round=areas, coefficients=detector.coefficients_.tolist())
