"""Section 5.1's measures. Outliers are the positive class, and a higher strangeness means an outlier."""

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import precision_recall_curve

QUALITY = ("auc", "f1", "precision", "recall", "f1_at_threshold")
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
    """AUC on all rows; the rest on `ratio` outliers to a normal row, sampling whichever side has too many."""
    area = auc(normal, outliers)
    outliers = rng.permutation(outliers)[: max(1, round(ratio * len(normal)))]
    normal = rng.permutation(normal)[: max(1, round(len(outliers) / ratio))]
    scores = np.concatenate([normal, outliers])
    precision, recall, _ = precision_recall_curve(np.arange(len(scores)) >= len(normal), scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    best = f1.argmax()
    at_threshold = 2 * (outliers > threshold).sum() / ((scores > threshold).sum() + len(outliers))
    return dict(zip(QUALITY, map(float, (area, f1[best], precision[best], recall[best], at_threshold)), strict=True))
