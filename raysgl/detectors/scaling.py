"""Input scaling and whitening, learned from training rows."""

import math
from dataclasses import dataclass

import numpy as np

from raysgl.detectors.blend import FLOOR
from raysgl.numerics import EMBEDDING_WIDTH, lengths, squared_norms, unit_rows


@dataclass
class Scaler:
    """Normalise each row, subtract the mean, and divide by one scalar so that the mean square is 1."""

    normalize: bool
    mean: np.ndarray
    scale: float

    @classmethod
    def fit(cls, rows: np.ndarray, *, normalize: bool | str = "auto", center: bool = True) -> "Scaler":
        normalize = rows.shape[1] >= EMBEDDING_WIDTH if normalize == "auto" else bool(normalize)
        rows = unit_rows(rows) if normalize else rows
        mean = (rows.mean(axis=0, dtype=np.float64) * center).astype(rows.dtype)
        scale = float(np.sqrt(np.mean(lengths(rows - mean) ** 2) / rows.shape[1]))
        # Rows that differ by rounding alone are one row.
        return cls(normalize, mean, scale if scale > 1e-7 * np.abs(mean).max() and scale > 0 else 1.0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        scaled = np.subtract(unit_rows(rows) if self.normalize else rows, self.mean, order="C")
        scaled /= self.scale
        return scaled


@dataclass
class Whitener:
    """The quadratic form of (S + ridge·I)⁻¹·ridge, for the second moment S of some rows.

    It is kept as the directions that the rows span, so fewer rows than features cost only that many.
    """

    directions: np.ndarray

    @classmethod
    def fit(cls, rows: np.ndarray, *, ridge: float, rank: int | None = None) -> "Whitener":
        """`ridge` is in units of the rows' mean variance. `rank` keeps only the strongest directions."""
        n, width = rows.shape
        moment = (rows @ rows.T if n < width else rows.T @ rows).astype(np.float64) / n
        variances, vectors = np.linalg.eigh(moment)
        keep = np.flatnonzero(variances > 1e-7 * abs(variances[-1]))[::-1][:rank]
        variances, vectors = variances[keep], vectors[:, keep]
        if n < width:
            vectors = rows.T @ (vectors / np.sqrt(n * variances)).astype(rows.dtype)
        shrink = np.sqrt(variances / (variances + ridge * np.trace(moment) / width))
        return cls(np.ascontiguousarray(vectors * shrink, dtype=rows.dtype))

    def distances(self, rows: np.ndarray) -> np.ndarray:
        return np.maximum(squared_norms(rows) - squared_norms(rows @ self.directions), 0)


@dataclass
class Standard:
    """Puts a detector's strangeness on a common scale: 0 lies between normal rows and negatives, in their spread."""

    logged: bool
    centre: float
    spread: float

    @classmethod
    def fit(cls, own: np.ndarray, negatives: np.ndarray, *, may_be_skewed: bool) -> "Standard":
        logged = may_be_skewed and bool(own.min() > 0)  # a distance, or an error
        sorts = [cls(logged, 0, 1)(values) for values in (own, negatives) if len(values)]
        centre = np.mean([values.mean() for values in sorts])
        spread = np.sqrt(np.mean([values.var() for values in sorts]))
        return cls(logged, float(centre), max(float(spread), 1e-6))

    def __call__(self, strangeness: np.ndarray) -> np.ndarray:
        values = np.log(np.maximum(strangeness, 0) + FLOOR) if self.logged else strangeness
        return (values - self.centre) / self.spread


def shuffled(rows: np.ndarray) -> np.ndarray:
    """Stand-ins for unrelated images: up to 100 of the rows, each with its features in random order."""
    step = math.ceil(len(rows) / 100)
    return np.random.default_rng(0).permuted(rows[::step], axis=1)
