"""A linear autoencoder of the whole picture, which notices a part that is missing, misplaced, or wrong for the rest."""

from dataclasses import dataclass, replace

import numpy as np

from raysgl.numerics import squared_norms, unit_rows

CELLS = 12  # along each side of the picture
WIDTH = 64  # of a cell's features
UNITS = 16
RIDGE = 0.1  # on the covariance of the residuals, in units of its mean variance


@dataclass
class LayoutAutoencoder:
    """It takes pictures as arrays of shape (pictures, CELLS², features)."""

    projection: np.ndarray  # (features, WIDTH)
    mean: np.ndarray  # (CELLS², WIDTH)
    units: np.ndarray  # (UNITS, CELLS² × WIDTH): the ways in which good pictures differ as a whole
    whitening: np.ndarray  # (WIDTH, WIDTH)
    scales: np.ndarray  # (CELLS²,): where good pictures vary more, an error counts less

    @classmethod
    def fit(cls, pictures: np.ndarray, *, projected: bool = False) -> "LayoutAutoencoder":
        """If the features are `projected` already, they stay as they are."""
        centred = (pictures - pictures.mean(axis=0)).reshape(-1, pictures.shape[2])
        if projected:
            projection = np.eye(pictures.shape[2], dtype=np.float32)
        else:
            projection = np.linalg.eigh(centred.T @ centred)[1][:, -WIDTH:]
        rows = (centred @ projection).reshape(len(pictures), -1)
        strongest = np.linalg.eigh(rows @ rows.T)[1][:, ::-1][:, : min(UNITS, len(rows) // 3)]
        units = unit_rows(strongest.T @ rows)
        residuals = (rows - rows @ units.T @ units).reshape(-1, projection.shape[1])
        variances, directions = np.linalg.eigh(residuals.T @ residuals / len(residuals))
        whitening = directions / np.sqrt(variances.clip(0) + RIDGE * variances.mean() + 1e-10)
        errors = squared_norms(residuals @ whitening).reshape(len(pictures), -1)
        return cls(projection, pictures.mean(axis=0) @ projection, units, whitening, np.sqrt(errors.mean(axis=0) + 1))

    def errors(self, picture: np.ndarray) -> np.ndarray:
        """Of one picture, as (CELLS, CELLS)."""
        residuals = self._residual(picture).reshape(*self.mean.shape)
        return (squared_norms(residuals @ self.whitening) / self.scales).reshape(CELLS, CELLS)

    def with_unit_for(self, picture: np.ndarray) -> "LayoutAutoencoder":
        """One more unit, with which it explains this picture wholly."""
        return replace(self, units=np.concatenate([self.units, unit_rows(self._residual(picture))]))

    def _residual(self, picture: np.ndarray) -> np.ndarray:
        row = (picture @ self.projection - self.mean).reshape(1, -1)
        return row - row @ self.units.T @ self.units if len(self.units) else row

    @property
    def weight_count(self) -> int:
        return sum(array.size for array in vars(self).values())


def fixedness(pictures: np.ndarray) -> float:
    """The share of the cells' variance that their place explains: near 1 for a part in a jig, and 0 for a texture."""
    within_places = pictures.var(axis=0, ddof=1).sum(axis=1).mean()
    return float(np.clip(1 - within_places / (pictures.var(axis=(0, 1)).sum() + 1e-12), 0, 1))
