"""What the search varies, and between which ends."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.options import HIDDEN_RANGE, Options

LAMBDAS = {"detection": (0.01, 2.0), "held-out": (10**-2.5, 10.0), "paper": (0.01, 100.0)}
NEGATIVE_WEIGHTS = (0.2, 20.0)


@dataclass(frozen=True)
class Variable:
    name: str
    low: float
    high: float
    logarithmic: bool = True

    def at(self, shares: np.ndarray) -> np.ndarray:
        if self.low == self.high:
            return np.full(len(shares), float(self.low))
        low, high = np.log10([self.low, self.high]) if self.logarithmic else (self.low, self.high)
        values = low + (high - low) * shares
        return 10**values if self.logarithmic else values


def variables_of(options: Options) -> list[Variable]:
    lowest_mu, highest_mu = options.mu_range or (0, 1)
    variables = [
        Variable("lambda", *(options.lambda_range or LAMBDAS[options.objectives])),
        Variable("mu", lowest_mu, highest_mu, logarithmic=False),
    ]
    if options.objectives == "detection":
        variables.append(Variable("hidden", *(options.hidden_range or HIDDEN_RANGE)))
        variables.append(Variable("negative_weight", *(options.negative_weight_range or NEGATIVE_WEIGHTS)))
    return variables


def candidates_at(points: np.ndarray, options: Options) -> pd.DataFrame:
    """From points of the unit cube. What is not searched has its given value."""
    table = pd.DataFrame({"hidden": options.hidden, "negative_weight": 0.0}, index=range(len(points)))
    for variable, shares in zip(variables_of(options), points.T, strict=True):
        table[variable.name] = variable.at(shares)
    return table.assign(hidden=table["hidden"].round().astype(int))
