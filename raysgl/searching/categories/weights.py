"""Choosing the ensemble's members and weights, on held-out training rows. The test split plays no part."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from raysgl.searching.records import Trial, Validation, Weights

# Trained for the ensemble even if --methods leaves them out.
ALWAYS_TRIED = ("kernel-ridge", "logistic", "mahalanobis", "knn")
WITHOUT_NEGATIVES: Weights = {"mahalanobis": 0.5, "knn": 0.25, "adae-plus": 0.25}
UNSEEN_SHARE = 0.6  # of the outliers that a model will meet, taken to be of kinds that it has not
PAIRS = 40_000  # of a normal row and a negative, for either sort of negative
SOFTNESS = 0.15  # of the count of wrongly ordered pairs
EVENNESS = 0.05  # a pull towards equal weights, which decides where the validation cannot
SMALLEST = 0.06  # a member with less is left out


def choose_weights(trials: Iterable[Trial]) -> Weights:
    """The weights with the best smoothed AUC. `trials` are of one setting."""
    by_method: dict[str, dict[str, Validation]] = defaultdict(dict)
    for trial in trials:
        if trial.validation and trial.validation.seen + trial.validation.unseen:
            by_method[trial.method][trial.category] = trial.validation
    if not by_method:
        return WITHOUT_NEGATIVES
    categories = max((sorted(validations) for validations in by_method.values()), key=len)
    names = sorted(name for name, validations in by_method.items() if sorted(validations) == categories)
    margins, importance = _margins([[by_method[name][category] for name in names] for category in categories])
    weights = _best_weights(margins, importance)
    chosen = np.flatnonzero(weights >= min(SMALLEST, weights.max()))
    weights = _best_weights(margins[:, chosen], importance).round(3)
    return {names[number]: float(weight) for number, weight in zip(chosen, weights, strict=True) if weight}


def _margins(validations: Sequence[Sequence[Validation]]) -> tuple[np.ndarray, np.ndarray]:
    """For random pairs, by how much each method finds the negative the stranger; and each pair's importance."""
    rng, count = np.random.default_rng(0), PAIRS // len(validations)
    margins, importance = [], []
    for methods in validations:
        own = np.transpose([validation.own for validation in methods])
        for sort, share in (("seen", 1 - UNSEEN_SHARE), ("unseen", UNSEEN_SHARE)):
            if len(negatives := np.transpose([getattr(validation, sort) for validation in methods])):
                margins.append(rng.choice(negatives, count) - rng.choice(own, count))
                importance.append(np.full(count, share))
    return np.concatenate(margins), np.concatenate(importance) / np.sum(importance)


def _best_weights(margins: np.ndarray, importance: np.ndarray) -> np.ndarray:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        wrong = expit(-np.einsum("ij,j->i", margins, weights) / SOFTNESS)
        error = (importance * wrong).sum() + 1e-4
        slope = -np.einsum("i,ij->j", importance * wrong * (1 - wrong), margins) / SOFTNESS / error
        return np.log(error) + EVENNESS * (weights**2).sum(), slope + 2 * EVENNESS * weights

    count = margins.shape[1]
    sums_to_one = {"type": "eq", "fun": lambda weights: weights.sum() - 1}
    start = np.full(count, 1 / count)
    return minimize(loss, start, jac=True, method="SLSQP", bounds=[(0, 1)] * count, constraints=sums_to_one).x
