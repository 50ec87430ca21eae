"""What is computed, whichever engine does it: initial weights, batch order and row weights."""

import math
from dataclasses import dataclass

import numpy as np

from raysgl.detectors.training.network import Network

SMOOTHING = 1e-8  # Algorithm 2's Δ
# Outlier exposure costs softplus(SHARPNESS·(log ε_own − log ε_negative) + MARGIN) for each pair in a batch.
SHARPNESS, MARGIN = 3, 2.0
ERROR_FLOOR = 1e-6  # added before the logarithm
NEGATIVES_IN_A_BATCH = 32


@dataclass(frozen=True, kw_only=True)
class Training:
    """What the networks of one stack share."""

    hidden: int = 20
    epochs: int = 30
    batch_size: int = 64
    learning_rate: float | None = None
    relu_output: bool = False
    winner_takes_all: bool = False  # only the nearest unit fires, so each row of the decoder is a prototype

    def rate(self, width: int) -> float:
        """Adagrad's first step moves every weight by the rate, so wide rows need a smaller one to keep units alive."""
        return self.learning_rate or min(0.1, 0.6 / width**0.5)


@dataclass(frozen=True, kw_only=True)
class Job:
    """One network to train. It minimises Σ wᵢ‖h(xᵢ) − tᵢ‖² + λΩ, where the wᵢ sum to 1.

    With negatives, that sum and the mean cost of exposure, times the rows' width, share the loss as 1 : `exposure`.
    """

    rows: np.ndarray
    lam: float = 0.0
    mu: float = 0.5
    seed: int = 0
    hidden: int | None = None  # the stack's by default
    weights: np.ndarray | None = None  # equal by default
    targets: np.ndarray | None = None  # the rows themselves by default
    negatives: np.ndarray | None = None
    exposure: float = 0.0
    negative_weights: np.ndarray | None = None  # how likely each is to be drawn; equal by default


@dataclass(frozen=True)
class Plan:
    """A job made explicit: where it starts, and each step's rows. Padding has a row weight of zero."""

    job: Job
    start: Network
    batches: np.ndarray
    batch_weights: np.ndarray
    negative_batches: np.ndarray  # each step's negatives; it has no columns if the job has none


def draw_start(training: Training, seed: int, row_count: int, width: int) -> tuple[Network, np.ndarray]:
    """The initial weights, and every step's row numbers with -1 as padding."""
    rng = np.random.default_rng(seed)
    # A small decoder that mirrors the encoder: a large random one makes the first steps kill the hidden units.
    uniform = rng.random((training.hidden, width), dtype=np.float32) * 2 - 1
    encoder = uniform / np.float32(width**0.5)
    start = Network(
        encoder=encoder,
        hidden_bias=np.zeros(training.hidden, np.float32),
        decoder=encoder.copy(),
        output_bias=np.zeros(width, np.float32),
        relu_output=training.relu_output,
    )
    batch_size = min(training.batch_size, row_count)
    steps_per_epoch = math.ceil(row_count / batch_size)
    epochs = np.tile(np.arange(row_count, dtype=np.int32), (training.epochs, 1))
    order = np.full((training.epochs, steps_per_epoch * batch_size), -1, np.int32)
    order[:, :row_count] = rng.permuted(epochs, axis=1)
    return start, order.reshape(-1, batch_size)


def start_of_prototypes(job: Job, start: Network, order: np.ndarray) -> Network:
    """Each begins as one of the rows. The job needs at least as many rows as units."""
    return Network.of_prototypes(job.rows[order.ravel()[: len(start.decoder)]])


def starting_cache(hidden: int) -> float:
    """Adagrad's sum for a prototype starts at a usual step's, or one that no row has chosen yet would shrink to 0."""
    return (2 / hidden) ** 2


def make_plan(job: Job, training: Training, start: Network, order: np.ndarray) -> Plan:
    start = start_of_prototypes(job, start, order) if training.winner_takes_all else start
    real = order >= 0
    weights = real / real.sum(axis=1, keepdims=True)
    if job.weights is not None:
        weights *= job.weights[order] * len(job.rows)
    return Plan(job, start, np.maximum(order, 0), weights.astype(np.float32), _draw_negatives(job, len(order)))


def _draw_negatives(job: Job, steps: int) -> np.ndarray:
    if job.negatives is None:
        return np.empty((steps, 0), np.int32)
    rng = np.random.default_rng([job.seed, 1])
    return rng.choice(len(job.negatives), (steps, NEGATIVES_IN_A_BATCH), p=job.negative_weights).astype(np.int32)
