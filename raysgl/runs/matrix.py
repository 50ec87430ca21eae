"""A matrix in a run, as a .npy file that is read a row at a time where the run is on disk."""

import io
from collections.abc import Iterable

import numpy as np
from numpy.lib import format as npy

from raysgl.data.storage.files import reaching
from raysgl.runs.folder import RunFolder
from raysgl.urls import is_url

FEATURES, MEASURES = "features.npy", "measures.npy"  # a row for each readable item of the evidence, in order


def write_matrix(run: RunFolder, name: str, parts: Iterable[np.ndarray], shape: tuple[int, int], dtype: str) -> None:
    with run.writing(name) as file:
        npy.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": shape})
        for part in parts:
            file.write(part.astype(dtype).tobytes())


def read_matrix(run: RunFolder, name: str, rows: int) -> np.ndarray | None:
    """None if the run has none of this many rows."""
    if not run.exists(name):
        return None
    with reaching(f"read {name} in {run}"):
        matrix = (
            np.load(io.BytesIO(run.read(name))) if is_url(run.location) else np.load(run.place(name), mmap_mode="r")
        )
    return matrix if len(matrix) == rows and matrix.size else None
