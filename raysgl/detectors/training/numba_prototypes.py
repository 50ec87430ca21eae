"""The CPU engine for networks in which only the nearest unit fires. A group of the penalty is a whole prototype."""

from collections.abc import Iterable

import numpy as np

from raysgl.detectors.training.network import Network
from raysgl.detectors.training.numba_engine import TILE, TINY, adagrad, aligned, compiled, dots, shrink, zeros
from raysgl.detectors.training.plan import Plan, Training, starting_cache

ROWS_AT_A_TIME = 64  # of a batch, so that their products with every prototype stay in the processor's cache


def train(plans: Iterable[Plan], training: Training) -> list[Network]:
    return [_train_one(plan, training) for plan in plans]


def _train_one(plan: Plan, training: Training) -> Network:
    job, (hidden, width) = plan.job, plan.start.decoder.shape
    prototypes = aligned(plan.start.decoder, -hidden % TILE)
    padding = [(0, 0), (0, -plan.batches.shape[1] % ROWS_AT_A_TIME)]
    batches, weights = np.pad(plan.batches, padding), np.pad(plan.batch_weights, padding)
    rates = np.array(
        [training.rate(width), job.lam * job.mu, job.lam * (1 - job.mu), starting_cache(hidden)], np.float32
    )
    _train(aligned(job.rows), batches, weights, prototypes, hidden, rates)
    return Network.of_prototypes(prototypes[:hidden, :width].copy())


@compiled
def _train(
    rows: np.ndarray, batches: np.ndarray, weights: np.ndarray, prototypes: np.ndarray, hidden: int, rates: np.ndarray
) -> None:
    rate, group, lasso = rates[0], rates[1], rates[2]
    padded, width = prototypes.shape
    units, products = np.arange(padded).astype(np.int32), zeros(ROWS_AT_A_TIME, padded)
    gradient, cache, scratch = zeros(padded, width), zeros(padded, width), zeros(2, width)
    eta, pull, biases = scratch[0], scratch[1], np.zeros(hidden, np.float32)
    cache += rates[3]

    for step in range(len(batches)):
        for unit in range(hidden):
            biases[unit] = -_squared_norm(prototypes[unit]) / 2
        for start in range(0, batches.shape[1], ROWS_AT_A_TIME):
            part = batches[step, start : start + ROWS_AT_A_TIME]
            dots(rows, part, prototypes, units, products)
            for i in range(len(part)):
                winner = _largest(products[i], biases)
                scale, row = np.float32(2) * weights[step, start + i], rows[part[i]]
                for d in range(width):
                    gradient[winner, d] += scale * (prototypes[winner, d] - row[d])
        for unit in range(hidden):
            adagrad(prototypes[unit], gradient[unit], cache[unit], eta, rate)
            if group + lasso > 0:
                pull[:] = group / np.sqrt(_squared_norm(prototypes[unit]) + TINY)
                shrink(prototypes[unit], eta, pull, lasso)


@compiled
def _squared_norm(vector: np.ndarray) -> np.float32:
    total = np.float32(0)
    for value in vector:
        total += value * value
    return total


@compiled
def _largest(products: np.ndarray, biases: np.ndarray) -> int:
    winner, best = 0, products[0] + biases[0]
    for unit in range(1, len(biases)):
        if products[unit] + biases[unit] > best:
            winner, best = unit, products[unit] + biases[unit]
    return winner
