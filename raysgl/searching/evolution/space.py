"""What the search varies, and between which ends."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.searching.options import EvolutionOptions

LAMBDAS = {"detection": (0.01, 2.0), "held-out": (10**-2.5, 10.0), "paper": (0.01, 100.0)}
NEGATIVE_WEIGHTS = (0.2, 20.0)


@dataclass(frozen=True)
class Variable:
    name: str
    ends: Sequence[float]
    logarithmic: bool = True

    def at(self, shares: np.ndarray) -> np.ndarray:
        low, high = self.ends
        if low == high:
            return np.full(len(shares), float(low))
        if self.logarithmic:
            low, high = np.log10(self.ends)
        values = low + (high - low) * shares
        return 10**values if self.logarithmic else values


def variables_of(options: EvolutionOptions) -> list[Variable]:
    variables = [
        Variable("lambda", options.lambda_range or LAMBDAS[options.objectives]),
        Variable("mu", options.mu_range or (0, 1), logarithmic=False),
    ]
    if options.objectives == "detection":
        variables.append(Variable("hidden", options.hidden_range))
        variables.append(Variable("negative_weight", options.negative_weight_range or NEGATIVE_WEIGHTS))
    return variables


def candidates_at(points: np.ndarray, options: EvolutionOptions) -> pd.DataFrame:
    """From points of the unit cube. What is not searched has its given value."""
    table = pd.DataFrame({"hidden": options.hidden, "negative_weight": 0.0}, index=range(len(points)))
    for variable, shares in zip(variables_of(options), points.T, strict=True):
        table[variable.name] = variable.at(shares)
    return table.assign(hidden=table["hidden"].round().astype(int))
