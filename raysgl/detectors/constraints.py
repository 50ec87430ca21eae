"""The types of detectors' parameters. This is the only module that uses scikit-learn's private validation API."""

from dataclasses import fields
from numbers import Integral, Real
from typing import Annotated, Any

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

_AUTO = StrOptions({"auto"})
_POSITIVE = Interval(Real, 0, np.inf, closed="neither")
_SHARE = Interval(Real, 0, 1, closed="neither")
_MINORITY = Interval(Real, 0, 0.5, closed="right")
_COUNT = Interval(Integral, 1, None, closed="left")

# Each carries the kinds of value that it may have, in scikit-learn's terms.
Switch = Annotated[bool, "boolean"]
SwitchOrAuto = Annotated[bool | str, "boolean", _AUTO]
Seed = Annotated[Any, "random_state"]
Count = Annotated[int, _COUNT]
CountOrNone = Annotated[int | None, _COUNT, None]
Positive = Annotated[float, _POSITIVE]
PositiveOrNone = Annotated[float | None, _POSITIVE, None]
PositiveOrAuto = Annotated[float | str, _POSITIVE, _AUTO]
NonNegative = Annotated[float, Interval(Real, 0, np.inf, closed="left")]
Share = Annotated[float, _SHARE]
ShareOrNone = Annotated[float | None, _SHARE, None]
ShareOrEnds = Annotated[float, Interval(Real, 0, 1, closed="both")]
Minority = Annotated[Any, _MINORITY]
MinorityOrAuto = Annotated[Any, _MINORITY, _AUTO]
ErrorScaling = Annotated[str, StrOptions({"minmax", "max"})]


def check_parameters(estimator: Any) -> None:
    """Raise a ValueError that names the parameter and its range."""
    kinds = {field.name: list(getattr(field.type, "__metadata__", ())) for field in fields(estimator)}
    constraints = {name: allowed for name, allowed in kinds.items() if allowed}
    validate_parameter_constraints(constraints, estimator.get_params(deep=False), type(estimator).__name__)
