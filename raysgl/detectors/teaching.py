"""What real defects teach: a classifier of patches, and which members see them best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from raysgl.detectors.members import FOLDS

WORST, OTHERS = 30, 20  # patches that are kept of a picture
TAUGHT = 2  # of a defect's worst patches, so many are taken to show it
# `benchmarks/ensembles.py real` measures these.
CLASSIFIER_WEIGHT = 0.1  # of its log odds, beside a log error
FAINTEST = -2.0  # log odds, below which a patch shows nothing of the known flaws
STRENGTH = 10.0  # the inverse of the penalty on its weights
HALF_TRUSTED = 10  # defects, at which their view of the members counts half
NO_PATCH = -1e3  # the log error that fills up a picture with too few patches


@dataclass
class Examples:
    """The patches of some pictures that decide their scores, and some others. The first are the worst."""

    tokens: np.ndarray  # (pictures, WORST + OTHERS, features), float16
    log_errors: np.ndarray  # (pictures, WORST + OTHERS), by models that did not learn the picture
    layout_errors: np.ndarray  # (pictures,): the logarithm of the worst cells' error

    @classmethod
    def of(
        cls, tokens: np.ndarray, log_errors: np.ndarray, layout_error: float, mask: np.ndarray | None = None
    ) -> "Examples":
        """One picture. With a mask of its flaw, the worst patches within that come first."""
        order = np.argsort(-log_errors.ravel(), kind="stable")
        if mask is not None and mask.any():
            within = np.resize(order[mask.ravel()[order]], TAUGHT)
            order = np.concatenate([within, order[~np.isin(order, within)]])
        rest = order[WORST:]
        chosen = np.concatenate([order[:WORST], rest[:: max(1, len(rest) // OTHERS)][:OTHERS]])
        chosen = np.resize(chosen, WORST + OTHERS)
        is_repeat = np.tril(chosen[:, None] == chosen, -1).any(axis=1)
        logs = np.where(is_repeat, NO_PATCH, log_errors.ravel()[chosen]).astype(np.float32)
        rows = tokens.reshape(-1, tokens.shape[2])[chosen].astype(np.float16)
        return cls(rows[None], logs[None], np.array([layout_error], np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, chosen: Any) -> "Examples":
        return Examples(*(array[chosen] for array in vars(self).values()))


def fit_classifier(good: Examples, defects: Examples) -> np.ndarray:
    """Its weights, and its intercept last. Without defects it is empty."""
    if not len(defects):
        return np.empty(0, np.float32)
    width = good.tokens.shape[2]
    negatives, positives = good.tokens.reshape(-1, width), defects.tokens[:, :TAUGHT].reshape(-1, width)
    rows = np.concatenate([negatives, positives], dtype=np.float32)
    centre, is_flaw = rows.mean(axis=0), np.arange(len(rows)) >= len(negatives)
    model = LogisticRegression(C=STRENGTH * 1000 / len(rows), class_weight="balanced", max_iter=200, tol=1e-3)
    model.fit(rows - centre, is_flaw)
    return np.append(model.coef_[0], model.intercept_[0] - centre @ model.coef_[0]).astype(np.float32)


def with_evidence(log_errors: np.ndarray, tokens: np.ndarray, classifier: np.ndarray) -> np.ndarray:
    """The patches' log errors, raised where the classifier sees a flaw. It can be traced.

    None is lowered, since a flaw of another kind is unlike the known ones too.
    """
    if not len(classifier):
        return log_errors
    log_odds = tokens.astype(np.float32) @ classifier[:-1] + classifier[-1]
    return log_errors + CLASSIFIER_WEIGHT * np.maximum(log_odds - FAINTEST, 0)


def held_out_errors(good: Examples, defects: Examples, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both sorts' `log_errors`, each picture's with the evidence of a classifier that did not learn it."""
    of_good, of_defects = good.log_errors.copy(), defects.log_errors.copy()
    for fold in range(FOLDS if len(defects) else 0):
        own = slice(fold, None, FOLDS)
        classifier = fit_classifier(good[kept[kept % FOLDS != fold]], defects)
        of_good[own] = with_evidence(of_good[own], good.tokens[own], classifier)
        if fold < len(defects):
            classifier = fit_classifier(good[kept], defects[np.arange(len(defects)) % FOLDS != fold])
            of_defects[own] = with_evidence(of_defects[own], defects.tokens[own], classifier)
    return of_good, of_defects


def reweighed(weights: np.ndarray, good_scores: np.ndarray, defect_scores: np.ndarray) -> np.ndarray:
    """More weight for the members that rank the defects above the good pictures. Scores are (members, pictures)."""
    count = defect_scores.shape[1]
    if not count:
        return weights
    misses = (good_scores[:, :, None] >= defect_scores[:, None, :]).mean(axis=(1, 2))
    weights = weights * (misses + 0.05) ** -(count / (count + HALF_TRUSTED))
    return weights / weights.sum()
