"""A candidate's two objectives, and the rows that they are measured on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysgl.detectors.base import FOLDS
from raysgl.detectors.negatives import Negatives, hardest_negatives, split_negatives
from raysgl.detectors.scaling import Scaler
from raysgl.detectors.training.network import Network, sparsity
from raysgl.detectors.training.plan import Job, Training
from raysgl.detectors.training.stack import train_stack
from raysgl.numerics import squared_norms
from raysgl.searching.metrics import auc
from raysgl.searching.options import EvolutionOptions, Point

HELD_OUT = {"detection": 0.3, "held-out": 0.2, "paper": 0.0}
MAX_ROWS = 1000  # of a larger category, a sample is used
SEEN, UNSEEN = 450, 150  # negatives that a candidate is validated on
MEASURES = ("error", "complexity", "neuron_sparsity", "weight_sparsity")


@dataclass(frozen=True)
class ValidationSet:
    """One category's scaled training rows: those that a candidate learns from, and those that measure its error.

    For detection, it has negatives for both too. Some that it checks with are of categories that it hides.
    """

    learn: np.ndarray
    check: np.ndarray
    learn_negatives: np.ndarray | None = None
    check_negatives: np.ndarray | None = None

    @classmethod
    def of(cls, rows: np.ndarray, negatives: Negatives, options: EvolutionOptions) -> "ValidationSet":
        """`rows` are in random order."""
        share = HELD_OUT[options.objectives]
        held = max(1, round(share * len(rows))) if share else 0
        normalize = "auto" if options.normalize is None else options.normalize
        scale = Scaler.fit(rows[held:], normalize=normalize, center=options.center)
        learn, check = scale(rows[held:]), scale(rows[:held] if held else rows)
        if options.objectives != "detection":
            return cls(learn, check)
        fold = split_negatives(negatives.kinds, FOLDS, options.seed, SEEN)[0]
        others = scale(negatives.rows)
        checked = np.concatenate([fold.seen, fold.unseen[: min(UNSEEN, len(fold.seen) // 3 + 1)]])
        learned = fold.learned if len(fold.learned) else checked
        return cls(learn, check, hardest_negatives(others[learned], options.seed), others[checked])

    def job(self, point: Point, seed: int) -> Job:
        exposure = 0.0 if self.learn_negatives is None else point.negative_weight
        return Job(
            rows=self.learn,
            negatives=self.learn_negatives,
            exposure=exposure,
            lam=point.lam,
            mu=point.mu,
            hidden=point.hidden,
            seed=seed,
        )

    def error(self, network: Network) -> float:
        """1 − AUC; or without negatives, the reconstruction error over that of an output of zeros."""
        errors = network.errors(self.check)
        if self.check_negatives is None:
            return errors.mean() / max(squared_norms(self.check).mean(), 1e-12)
        return 1 - auc(errors, network.errors(self.check_negatives))


def measure(
    validation_sets: Sequence[ValidationSet],
    points: Sequence[Point],
    training: Training,
    seed: int,
    paper: bool,
    *,
    device: str,
) -> list[list[float]]:
    """MEASURES for each point, averaged over the categories. All have the same batch order."""
    pairs = [(validation, point) for validation in validation_sets for point in points]
    networks = train_stack([validation.job(point, seed) for validation, point in pairs], training, device=device)
    measures = []
    with np.errstate(all="ignore"):  # a diverged network gives NaN, and is ranked last
        for (validation, point), network in zip(pairs, networks, strict=True):
            zeros = sparsity([network])
            complexity = network.penalty(point.mu) if paper else 1 - zeros["weight_sparsity"]
            measures.append([validation.error(network), complexity, zeros["neuron_sparsity"], zeros["weight_sparsity"]])
    return np.reshape(measures, (len(validation_sets), len(points), -1)).mean(axis=0).tolist()
