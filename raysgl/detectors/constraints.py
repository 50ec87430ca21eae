"""Parameter checks. This is the only module that uses scikit-learn's private validation API."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

Constraints = dict[str, list[Any]]  # for each parameter, the kinds of value that it may have

COUNT = Interval(Integral, 1, None, closed="left")
POSITIVE = Interval(Real, 0, np.inf, closed="neither")
NON_NEGATIVE = Interval(Real, 0, np.inf, closed="left")
SHARE = Interval(Real, 0, 1, closed="neither")
SHARE_OR_ENDS = Interval(Real, 0, 1, closed="both")
MINORITY = Interval(Real, 0, 0.5, closed="right")


def one_of(*names: str) -> StrOptions:
    return StrOptions(set(names))


def check_parameters(estimator: BaseEstimator, constraints: Mapping[str, list[Any]]) -> None:
    """Raise a ValueError that names the parameter and its range."""
    validate_parameter_constraints(constraints, estimator.get_params(deep=False), type(estimator).__name__)
