"""Judging labelled rows: which do not belong, where they would, and what is wrong with whole categories."""

from dataclasses import dataclass, field, replace

import numpy as np
from threadpoolctl import threadpool_limits

from raysgl.cleaning.checks.belonging import categories, odds, signals
from raysgl.cleaning.checks.belonging.rows import Rows

NO_CATEGORY = -1
AT_HOME = 0.5  # below this mean signal, an image would pass in a category
FEW_ROWS = 24  # in a dataset of this size, where the scales are little more than guesses, the log odds fall by 1
# In a smaller one, an unusual picture has no fellow to vouch for it. `benchmarks/small.py` measures what this spares.
TINY_ROWS, ENOUGH_ROWS, TINY_CAUTION = 55, 80, 3.0
CAUTION = 5.0  # the log odds fall by this, times the accuracy that a weak backbone lacks
THREADED_ROWS = 10_000  # with fewer, the products are so small that threads cost more than they save


@dataclass(frozen=True)
class Verdicts:
    """The arrays have a value for each row."""

    log_odds: np.ndarray  # that it does not belong
    is_misfiled: np.ndarray  # rather than off-topic, if it does not
    suggestion: np.ndarray  # or NO_CATEGORY, where none is likely to be right
    alike: list[tuple[int, int]] = field(default_factory=list)
    accuracy: float | None = None  # of the classifier; None if there is nothing to tell apart


def judge(rows: Rows, by_category: signals.ByCategory) -> Verdicts:
    with threadpool_limits(1 if len(rows) < THREADED_ROWS else None):
        verdicts = _alone(rows, by_category) if rows.category_count == 1 else _contrasted(rows, by_category)
    caution = (TINY_ROWS / len(rows)) ** 2 - (TINY_ROWS / ENOUGH_ROWS) ** 2
    return replace(verdicts, log_odds=verdicts.log_odds - np.clip(caution, 0, TINY_CAUTION))


def _contrasted(rows: Rows, by_category: signals.ByCategory) -> Verdicts:
    found = signals.contrast(rows, by_category)
    overlap = categories.find_overlap(found.misfiling, rows.category_count)
    if overlap.groups.max() == 0:  # every category is like every other, so their contrast is noise
        return replace(_alone(rows, by_category), alike=overlap.pairs)

    log_odds = odds.contrasted_odds(found, rows.labels)
    alternative = found.misfiling.alternative
    is_distinct = overlap.groups[alternative] != overlap.groups[rows.labels]
    fits_elsewhere = (found.misfiling.prior[:, 0] < 0.5) & (found.alternative < AT_HOME)
    accuracy = categories.accuracy(found.misfiling, (log_odds < 0) & is_distinct)
    log_odds -= FEW_ROWS / len(rows)
    log_odds -= CAUTION * max(categories.WEAK - (accuracy or 1), 0)
    log_odds = np.where(fits_elsewhere & ~is_distinct, np.minimum(log_odds, -0.1), log_odds)
    is_sure = odds.is_suggestion_sure(found, log_odds) & is_distinct
    suggestion = np.where(is_sure, alternative, NO_CATEGORY)
    return Verdicts(log_odds, is_sure | fits_elsewhere, suggestion, overlap.pairs, accuracy)


def _alone(rows: Rows, by_category: signals.ByCategory) -> Verdicts:
    log_odds = odds.lone_odds(signals.lone(rows, by_category))
    return Verdicts(log_odds, np.zeros(len(rows), dtype=bool), np.full(len(rows), NO_CATEGORY))
