"""Section 5.1's measures. Outliers are the positive class, and a higher strangeness means an outlier."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve

QUALITY = ("auc", "f1", "precision", "recall", "f1_at_threshold")
AT_THRESHOLD = ("recall_at_threshold", "false_alarms")
BY_PIXEL = ("pixel_auc", "aupro")
SPARSITY = ("neuron_sparsity", "weight_sparsity", "input_sparsity", "hidden_sparsity")
FALSE_POSITIVE_RATES = np.linspace(0, 1, 41) ** 2  # denser where good detectors differ


def auc(normal: np.ndarray, outliers: np.ndarray) -> float:
    """By ranks: roc_auc_score's checks cost more than a round's scoring, and this runs for every round."""
    ranks = rankdata(np.concatenate([outliers, normal]))[: len(outliers)]
    return float((ranks.mean() - (len(outliers) + 1) / 2) / len(normal))


def true_positive_rates(normal: np.ndarray, outliers: np.ndarray) -> list[float]:
    """The ROC curve at FALSE_POSITIVE_RATES, so that curves can be averaged."""
    cuts = np.quantile(normal, 1 - FALSE_POSITIVE_RATES, method="inverted_cdf")
    return [*(round(float((outliers > cut).mean()), 4) for cut in cuts[:-1]), 1.0]


def quality(
    normal: np.ndarray, outliers: np.ndarray, threshold: float, ratio: float, rng: np.random.Generator
) -> dict[str, float]:
    """F1 and its parts are on `ratio` outliers to a normal row, sampling whichever side has too many."""
    whole = {"auc": auc(normal, outliers), "recall_at_threshold": (outliers >= threshold).mean()}
    whole["false_alarms"] = (normal >= threshold).mean()
    outliers = rng.permutation(outliers)[: max(1, round(ratio * len(normal)))]
    normal = rng.permutation(normal)[: max(1, round(len(outliers) / ratio))]
    scores = np.concatenate([normal, outliers])
    precision, recall, _ = precision_recall_curve(np.arange(len(scores)) >= len(normal), scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    best = f1.argmax()
    at_threshold = 2 * (outliers >= threshold).sum() / ((scores >= threshold).sum() + len(outliers))
    sampled = {"f1": f1[best], "precision": precision[best], "recall": recall[best], "f1_at_threshold": at_threshold}
    return {name: float(value) for name, value in (whole | sampled).items()}


def in_plain_words(means: Mapping[str, float], bad_ones: str, seconds: float) -> str:
    """What a user gets from the served method, as far as it was measured."""
    parts = []
    if "recall_at_threshold" in means:
        parts.append(f"of 100 {bad_ones} it catches {100 * means['recall_at_threshold']:.0f}")
    if "false_alarms" in means:
        parts.append(f"of 100 good pictures it flags {100 * means['false_alarms']:.0f}")
    return as_sentence([*parts, time_in_words(seconds)])


def time_in_words(seconds: float) -> str:
    return f"a picture takes {1000 * seconds:.{0 if seconds >= 0.01 else 1}f} ms" if seconds else ""


def as_sentence(parts: list[str]) -> str:
    parts = list(filter(None, parts))
    sentence = ", and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing was tested"
    return f"{sentence[0].upper()}{sentence[1:]}."
