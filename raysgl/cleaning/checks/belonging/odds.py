"""From signals to the probability that an image does not belong.

How many images are misfiled, and how many are off-topic in each category, is estimated from the data. The curves
that turn signals into a log likelihood ratio cannot be, and are fitted by `benchmarks/calibration.py`.
"""

import numpy as np
from scipy.special import expit

from raysgl.cleaning.checks.belonging.signals import LoneSignals, Signals

OFF_TOPIC_CURVE = (2.04, 2.42, 4.04, 0.87, 5.54, -5.51)
LONE_CURVE = (5.22, 0.79, -3.88)
SUGGESTION_CURVE = (-0.89, -2.15, 0.61, 0.22, 0.66)
# People misfile the ambiguous pictures, and the likelihood takes most of those for the classifier's own errors.
HUMAN_FACTOR = 4.25
PARITY = 0.22  # the misfiled share, over the off-topic one, at which the classifier gets half of the weight
USUAL_SPREAD, USUAL_CUT = 0.25, 0.7  # of the mean signal; they only centre the curve's terms
MIN_SHARE, MAX_SHARE = 0.02, 0.45  # without a floor, the estimate collapses to zero when junk is rare
SHRINKAGE = 50  # a category's share leans on the overall share as on this many images
SURE = 0.7  # a category is suggested from this probability of being right on
TYPICAL = 0.1  # a mean signal; or where an image is typical of the other category, and a plain negative of its own
_LIMIT = 40.0  # of any log odds


def off_topic_terms(signals: Signals) -> np.ndarray:
    """The tighter the typical images lie, the more a given signal means."""
    mean_signal = (signals.neighbours + signals.votes + signals.centre) / 3
    tightness = np.log(USUAL_SPREAD / signals.spread)
    terms = [signals.neighbours, signals.votes, signals.centre, signals.distance]
    return np.column_stack([*terms, tightness * (mean_signal - USUAL_CUT), np.ones(len(mean_signal))])


def lone_terms(signals: LoneSignals) -> np.ndarray:
    return np.column_stack([signals.distance, signals.past_split, np.ones(len(signals.distance))])


def suggestion_terms(signals: Signals, log_odds: np.ndarray) -> np.ndarray:
    margin = ((signals.centre + signals.votes) / 2 - signals.alternative).clip(-1.5, 1.5)
    misfiled = np.log(signals.misfiling.odds).clip(-6, 6)
    return np.column_stack([margin, signals.alternative, misfiled, log_odds.clip(-4, 4), np.ones(len(margin))])


def is_suggestion_sure(signals: Signals, log_odds: np.ndarray) -> np.ndarray:
    is_plain = (signals.misfiling.odds > 1) & (signals.alternative < TYPICAL) & (signals.neighbours > 1 - TYPICAL)
    return is_plain | (expit(suggestion_terms(signals, log_odds) @ SUGGESTION_CURVE) >= SURE)


def weigh(log_ratio: np.ndarray, misfiled_odds: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The log odds of not belonging. `log_ratio` is the log likelihood ratio of off-topic to right."""
    ratio = np.exp(log_ratio.clip(-_LIMIT, _LIMIT))
    sizes = np.bincount(labels)
    first_share = max(float(np.mean(misfiled_odds / (1 + misfiled_odds))), 1e-30)
    misfiled_share, shares = first_share, np.full(len(sizes), 0.05)
    for _ in range(8):  # expectation-maximisation
        misfiled = misfiled_odds * misfiled_share / first_share
        off_topic = ratio * (shares / (1 - shares))[labels]
        total = 1 + misfiled + off_topic
        misfiled_share = max(float(np.mean(misfiled / total)), 1e-4)
        counts = np.bincount(labels, off_topic / total)
        off_topic_share = counts.sum() / len(labels)
        shares = np.minimum((counts + SHRINKAGE * max(off_topic_share, MIN_SHARE)) / (sizes + SHRINKAGE), MAX_SHARE)

    # Where few images are misfiled, a classifier's disagreements are mostly its own errors.
    classifier_weight = misfiled_share**2 / (misfiled_share**2 + (PARITY * off_topic_share) ** 2)
    return classifier_weight * np.log(HUMAN_FACTOR * misfiled_odds + off_topic) + (1 - classifier_weight) * np.log(
        off_topic
    )


def contrasted_odds(signals: Signals, labels: np.ndarray) -> np.ndarray:
    return weigh(off_topic_terms(signals) @ OFF_TOPIC_CURVE, signals.misfiling.odds, labels)


def lone_odds(signals: LoneSignals) -> np.ndarray:
    """The split already follows the share of junk, which `weigh` would count a second time."""
    return lone_terms(signals) @ LONE_CURVE
