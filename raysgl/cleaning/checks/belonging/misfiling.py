"""Out-of-sample class probabilities from dirty labels, and the odds that each label is wrong."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from raysgl.cleaning.checks.belonging.confusion import Confusion, blend, likeliest_weights
from raysgl.cleaning.checks.belonging.discriminant import Discriminant
from raysgl.cleaning.checks.belonging.rows import Rows

CANDIDATES = 16
PASSES = 2
SHRINKAGE = 0.1

Scores = Iterable[tuple[np.ndarray, np.ndarray]]


class Classifier(Protocol):
    def scores(self, memberships: csr_array) -> Scores: ...


@dataclass(frozen=True)
class Misfiling:
    """Each array has a row for each image, and a column for each candidate. The first is the filed category."""

    candidates: np.ndarray
    prior: np.ndarray  # from the picture alone
    posterior: np.ndarray  # from the picture and its label

    @property
    def odds(self) -> np.ndarray:
        """That the true category is another."""
        return np.maximum(self.posterior[:, 1:].sum(axis=1, dtype=np.float64), 1e-30) / np.maximum(
            self.posterior[:, 0], 1e-30
        )

    @property
    def alternative(self) -> np.ndarray:
        """The likeliest other category."""
        return np.take_along_axis(self.candidates[:, 1:], self.posterior[:, 1:].argmax(axis=1)[:, None], axis=1)[:, 0]


def find_misfiling(rows: Rows, discriminant: Discriminant, kernel: Classifier | None) -> Misfiling:
    """The data chooses the blend of the classifiers. Each pass learns from the last one's posterior."""
    memberships = as_memberships(rows.labels[:, None], np.ones((len(rows), 1)), rows.category_count)
    candidates, linear = _shortlist(discriminant.scores(memberships, SHRINKAGE), rows)
    confusion = Confusion(candidates, rows.sizes, rows.centres @ rows.centres.T)
    for number in range(PASSES):
        classifiers = [pick(discriminant.scores(memberships, SHRINKAGE), candidates) if number else linear]
        if kernel:
            classifiers.append(pick(kernel.scores(memberships), candidates))
        scores = np.stack([_standardised(classifier) for classifier in classifiers])
        weights = np.append(np.full(len(scores), 2 / len(scores)), np.zeros(rows.category_count))
        for _ in range(4):
            weights = likeliest_weights(scores, candidates, confusion.rates, weights)
            prior = blend(scores, candidates, weights)
            confusion.fit(prior)
        posterior = confusion.posterior(prior)
        memberships = as_memberships(candidates, posterior, rows.category_count)
    return Misfiling(candidates, prior, posterior)


def as_memberships(categories: np.ndarray, weights: np.ndarray, category_count: int) -> csr_array:
    starts = np.arange(len(categories) + 1) * categories.shape[1]
    return csr_array(
        (weights.astype(np.float32).ravel(), categories.ravel(), starts), (len(categories), category_count)
    )


def pick(scores: Scores, categories: np.ndarray) -> np.ndarray:
    """Each row's scores for its own few categories."""
    picked = np.empty(categories.shape, np.float32)
    for part, values in scores:
        picked[part] = np.take_along_axis(values, categories[part], axis=1)
    return picked


def _shortlist(scores: Scores, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Each row's candidates, and its scores for them."""
    others = min(CANDIDATES, rows.category_count) - 1
    candidates = np.empty((len(rows), 1 + others), np.int32)
    candidates[:, 0] = rows.labels
    picked = np.empty(candidates.shape, np.float32)
    for part, values in scores:
        unlikeliness = -values
        unlikeliness[np.arange(len(part)), rows.labels[part]] = np.inf
        candidates[part, 1:] = np.argpartition(unlikeliness, others - 1, axis=1)[:, :others]
        picked[part] = np.take_along_axis(values, candidates[part], axis=1)
    return candidates, picked


def _standardised(scores: np.ndarray) -> np.ndarray:
    scores -= scores.mean(axis=1, keepdims=True)
    return scores / max(float(scores.std()), 1e-9)
