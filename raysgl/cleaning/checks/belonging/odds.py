"""From signals to the probability that an image does not belong.

How many images are misfiled, and how many are off-topic in each category, is estimated from the data. The curves
that turn signals into a log likelihood ratio cannot be, and are fitted by `benchmarks/calibration.py`. What the
dataset's shape then adds, and the lone curve, are fitted by `benchmarks/flags.py`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from raysgl.cleaning.checks.belonging.misfiling import Misfiling
from raysgl.cleaning.checks.belonging.signals import MIN_WIDTH, LoneSignals, Signals

OFF_TOPIC_CURVE = (2.04, 2.42, 4.04, 0.87, 5.54, -5.51)
LONE_CURVE = (5.96, 0.63, -5.5, 0.58, 0.41, 0.16)
SUGGESTION_CURVE = (-0.89, -2.15, 0.61, 0.22, 0.66)
SHAPE_CURVES = (  # on the misfiled odds, and on the off-topic ones
    (-0.02, 0.28, 0.22, -0.25, 0.26, 0.02, 0.36, -0.25),
    (-0.41, -0.22, 0.2, -0.34, -0.06, -0.76, 0.93, 0.0),
)
# People misfile the ambiguous pictures, and the likelihood takes most of those for the classifier's own errors.
HUMAN_FACTOR = 4.25
PARITY = 0.22  # the misfiled share, over the off-topic one, at which the classifier gets half of the weight
USUAL_SPREAD, USUAL_CUT = 0.25, 0.7  # of the mean signal; they only centre the curve's terms
MIN_SHARE, MAX_SHARE = 0.02, 0.45  # without a floor, the estimate collapses to zero when junk is rare
SHRINKAGE = 50  # a category's share leans on the overall share as on this many images
SURE = 0.7  # a category is suggested from this probability of being right on
TYPICAL = 0.1  # a mean signal; or where an image is typical of the other category, and a plain negative of its own
_LIMIT = 40.0  # of any log odds


@dataclass(frozen=True)
class Mixture:
    """Each row's log odds of being wrong in either way."""

    misfiled: np.ndarray
    off_topic: np.ndarray
    classifier_weight: float

    def log_odds(self, misfiled_shift: np.ndarray | float = 0, off_topic_shift: np.ndarray | float = 0) -> np.ndarray:
        off_topic = self.off_topic + off_topic_shift
        either = np.logaddexp(self.misfiled + misfiled_shift, off_topic)
        return self.classifier_weight * either + (1 - self.classifier_weight) * off_topic


def shape_terms(mixture: Mixture, misfiling: Misfiling, labels: np.ndarray) -> np.ndarray:
    """What the dataset is like. Each term is bounded, and near 0 for a usual dataset."""
    sizes, misfiled = np.bincount(labels), misfiling.odds / (1 + misfiling.odds)
    wrong_share = logit(np.clip(expit(mixture.log_odds()).mean(), 0.01, 0.5)) + 2
    classifier_doubt = np.log(max(1 - misfiling.prior.max(axis=1).mean(), 0.08)) + 2
    size = np.log(np.clip(sizes.mean(), 12, 300) / 80)
    vagueness = 4 * (np.sum(misfiled * (1 - misfiled)) + 0.5) / (misfiled.sum() + 2) - 1  # of the suspects
    pollution = 5 * (np.bincount(labels, misfiled) / sizes - misfiled.mean()).clip(0)  # of a category, over the rest
    shared = [1, wrong_share, classifier_doubt, 2 / len(sizes), size, mixture.classifier_weight, vagueness]
    return np.column_stack([np.tile(shared, (len(labels), 1)), pollution[labels]])


def off_topic_terms(signals: Signals) -> np.ndarray:
    """The tighter the typical images lie, the more a given signal means."""
    mean_signal = (signals.neighbours + signals.votes + signals.centre) / 3
    tightness = np.log(USUAL_SPREAD / signals.spread)
    terms = [signals.neighbours, signals.votes, signals.centre, signals.distance]
    return np.column_stack([*terms, tightness * (mean_signal - USUAL_CUT), np.ones(len(mean_signal))])


def lone_terms(signals: LoneSignals) -> np.ndarray:
    """A category of many styles is wide, and its junk is far only beside that width."""
    distance, ones = signals.distance, np.ones(len(signals.distance))
    width = max(float(np.median(distance) - np.quantile(distance, 0.16)), MIN_WIDTH)
    size = np.log(np.clip(len(distance), 30, 1000) / 100)
    standardised = np.arcsinh((distance - np.median(distance)) / width)
    return np.column_stack([distance, signals.past_split, ones, standardised, np.log(width / 0.1) * ones, size * ones])


def suggestion_terms(signals: Signals, log_odds: np.ndarray) -> np.ndarray:
    margin = ((signals.centre + signals.votes) / 2 - signals.alternative).clip(-1.5, 1.5)
    misfiled = np.log(signals.misfiling.odds).clip(-6, 6)
    return np.column_stack([margin, signals.alternative, misfiled, log_odds.clip(-4, 4), np.ones(len(margin))])


def is_suggestion_sure(signals: Signals, log_odds: np.ndarray) -> np.ndarray:
    is_suspect = HUMAN_FACTOR * signals.misfiling.odds > 1
    is_plain = is_suspect & (signals.alternative < TYPICAL) & (signals.neighbours > 1 - TYPICAL)
    return is_plain | (expit(suggestion_terms(signals, log_odds) @ SUGGESTION_CURVE) >= SURE)


def weigh(log_ratio: np.ndarray, misfiled_odds: np.ndarray, labels: np.ndarray) -> Mixture:
    """`log_ratio` is the log likelihood ratio of off-topic to right."""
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
    return Mixture(np.log(HUMAN_FACTOR * misfiled_odds + 1e-300), np.log(off_topic), classifier_weight)


def contrasted_odds(signals: Signals, labels: np.ndarray) -> np.ndarray:
    mixture = weigh(off_topic_terms(signals) @ OFF_TOPIC_CURVE, signals.misfiling.odds, labels)
    return mixture.log_odds(*np.array(SHAPE_CURVES) @ shape_terms(mixture, signals.misfiling, labels).T)


def lone_odds(signals: LoneSignals) -> np.ndarray:
    """The split already follows the share of junk, which `weigh` would count a second time."""
    return lone_terms(signals) @ LONE_CURVE
