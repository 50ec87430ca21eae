"""The one training path: many sparse-group-lasso autoencoders at once, by Ada-PGD.

An engine does the steps of each `Plan`: Numba on the CPU, or torch on the CPU or CUDA. On the Numba engine a
network's arithmetic does not depend on what else is in the stack, or on any thread count.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace

from raysgl.detectors.training.network import Network
from raysgl.detectors.training.plan import Job, Training, draw_start, make_plan


def train_stack(
    jobs: Sequence[Job], training: Training, *, device: str = "cpu", compiled: bool = True
) -> list[Network]:
    """Train one network for each job. All rows are float32, C-ordered and equally wide.

    `compiled=False` runs the CUDA engine's code on the CPU.
    """
    draw = functools.cache(draw_start)
    trainings = [replace(training, hidden=job.hidden or training.hidden) for job in jobs]
    plans = (
        make_plan(job, own, *draw(own, job.seed, *job.rows.shape)) for job, own in zip(jobs, trainings, strict=True)
    )
    if device == "cpu" and compiled:
        from raysgl.detectors.training import numba_engine, numba_prototypes

        return (numba_prototypes if training.winner_takes_all else numba_engine).train(plans, training)
    from raysgl.detectors.training import torch_engine

    return torch_engine.train(list(plans), training, device)


def resolve_device(device: str) -> str:
    if device != "auto":
        return device
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"
