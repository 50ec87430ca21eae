"""What a candidate (λ, μ) is judged by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raysgl.detectors.scaling import Scaler
from raysgl.numerics import squared_norms
from raysgl.training.network import sparsity
from raysgl.training.plan import Job, Training
from raysgl.training.stack import train_stack

HELD_OUT = 0.2
MAX_ROWS = 1000  # of a larger category, a sample judges
MEASURES = ("error", "complexity", "neuron_sparsity", "weight_sparsity")


@dataclass(frozen=True)
class Judge:
    """One category's scaled training rows: those that a candidate learns from, and those that measure its error."""

    learn: np.ndarray
    check: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, *, paper: bool, normalize: bool | None, center: bool) -> "Judge":
        """`rows` are in random order."""
        held = 0 if paper else max(1, round(HELD_OUT * len(rows)))
        scale = Scaler.fit(rows[held:], normalize="auto" if normalize is None else normalize, center=center)
        return cls(scale(rows[held:]), scale(rows[:held] if held else rows))


def measure(
    judges: Sequence[Judge], penalties: np.ndarray, training: Training, seed: int, paper: bool, *, device: str
) -> list[list[float]]:
    """MEASURES for each (λ, μ), averaged over the judges. All start from the same weights and batch order.

    The error is relative to that of an output of zeros.
    """
    jobs = [Job(rows=judge.learn, lam=lam, mu=mu, seed=seed) for judge in judges for lam, mu in penalties.tolist()]
    networks = train_stack(jobs, training, device=device)
    measures = []
    with np.errstate(all="ignore"):  # a diverged network gives NaN, and is ranked last
        for number, (job, network) in enumerate(zip(jobs, networks, strict=True)):
            check, zeros = judges[number // len(penalties)].check, sparsity([network])
            error = network.errors(check).mean() / max(squared_norms(check).mean(), 1e-12)
            complexity = network.penalty(job.mu) if paper else 1 - zeros["weight_sparsity"]
            measures.append([error, complexity, zeros["neuron_sparsity"], zeros["weight_sparsity"]])
    return np.reshape(measures, (len(judges), len(penalties), -1)).mean(axis=0).tolist()
