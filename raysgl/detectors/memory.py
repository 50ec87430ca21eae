"""What a product's model keeps of its pictures, so that it can learn more without them."""

from dataclasses import dataclass, field

import numpy as np
from sklearn.base import BaseEstimator

from raysgl.detectors.teaching import Examples

MOST_PICTURES = 150


@dataclass(kw_only=True, eq=False, repr=False)
class Memory(BaseEstimator):
    """It is saved as a detector is."""

    good_: Examples = field(init=False)
    defects_: Examples = field(init=False)
    cells_: list[np.ndarray] = field(init=False)  # for each member, the good pictures in its layout's projection
    sketches_: np.ndarray = field(init=False)  # of the first good pictures, as `Patches.sketch` gives them
    measures_: np.ndarray = field(init=False)  # their `usability.Measures`
    held_out_scores_: np.ndarray = field(init=False)  # of the good pictures

    def _restore(self) -> None:
        """Nothing is derived from the saved attributes."""
