"""Which GPU, if any, torch can really use on this machine."""

import functools
import os
import platform
import shutil
import sys
from typing import NamedTuple

from raysgl.errors import describe

CPU, CUDA, MPS = "cpu", "cuda", "mps"


class Device(NamedTuple):
    name: str
    problem: str = ""  # why a GPU that is there is not used


@functools.cache
def usable_device() -> Device:
    """A GPU counts once a kernel has run on it. torch is slow to import, so it is only asked if there may be one."""
    if os.path.exists("/proc/driver/nvidia") or os.path.exists("/dev/kfd") or shutil.which("nvidia-smi"):
        return tried_device(CUDA)
    if sys.platform == "darwin" and platform.machine() == "arm64":
        return tried_device(MPS)
    return Device(CPU)


def tried_device(name: str) -> Device:
    import torch

    try:
        ones = torch.ones((8, 8), device=name)
        total = float((ones @ ones).sum())
    except Exception as error:  # each build of torch and each driver raises its own kinds
        return Device(CPU, describe(error))
    return Device(name) if total == 8**3 else Device(CPU, "it computes wrongly")


def device_of_worker(*, device: str) -> str:
    """A worker's task."""
    return device


def unusable(problem: str) -> str:
    return f"torch cannot use the GPU ({problem.rstrip('.') or 'no driver was found'}), so the work runs on CPUs."
