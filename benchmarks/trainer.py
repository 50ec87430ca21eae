"""The stacked trainer against the plain loop, on one core, or with the argument `cuda` on a GPU."""

import sys
from functools import partial

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.plain_loop import train_plainly
from benchmarks.timing import in_turns, show_ratio, spread, timed
from raysgl.detectors.training.network import sparsity
from raysgl.detectors.training.plan import Job, Training
from raysgl.detectors.training.stack import train_stack

CANDIDATES, ROWS, TRAINING = 40, 512, Training(epochs=10)


def candidates(width: int) -> list[Job]:
    rng = np.random.default_rng(0)
    rows = (
        rng.normal(size=(ROWS, 30)) @ rng.normal(size=(30, width)) / 7 + 0.6 * rng.normal(size=(ROWS, width))
    ).astype(np.float32)
    # Weak penalties: no unit dies, so the stack skips no work.
    return [
        Job(rows=rows, lam=lam, mu=mu)
        for lam, mu in zip(np.logspace(-3, -1, CANDIDATES), rng.random(CANDIDATES), strict=True)
    ]


def multiply_rate(device: str) -> float:
    """GFLOP/s of torch on large square matrices."""
    square = torch.randn(*[2048 if device == "cpu" else 8192] * 2, device=device)
    return 2 * len(square) ** 3 / min(timed(lambda: (square @ square)[0, 0].item()) for _ in range(4)) / 1e9


def compare(width: int, device: str) -> None:
    jobs = candidates(width)
    for job, ours in zip(jobs[::13], train_stack(jobs, TRAINING, device=device)[::13], strict=True):
        plain = train_plainly(job, TRAINING, device)
        np.testing.assert_allclose(ours.errors(job.rows).mean(), plain.errors(job.rows).mean(), rtol=0.01)
        np.testing.assert_allclose(sparsity([ours])["weight_sparsity"], sparsity([plain])["weight_sparsity"], atol=0.01)
    sides = {
        "plain": partial(timed, lambda: [train_plainly(job, TRAINING, device) for job in jobs]),
        "stack": partial(timed, lambda: train_stack(jobs, TRAINING, device=device)),
    }
    seconds = in_turns(sides)
    show_ratio(f"{width} features on {device}", seconds["plain"], seconds["stack"])
    operations, rate = (
        5 * 2 * CANDIDATES * TRAINING.epochs * ROWS * width * TRAINING.hidden / 1e9,
        multiply_rate(device),
    )
    print(
        "  "
        f"{spread([100 * operations / time / rate for time in seconds['stack']], '%')} "
        f"of torch's {rate:.0f} GFLOP/s on large matrices"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        torch.set_num_threads(1)
        for features in (384, 4096):
            compare(features, sys.argv[1] if len(sys.argv) > 1 else "cpu")
