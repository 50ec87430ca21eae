"""A fitted detector as one safetensors file: arrays as tensors, and the rest as JSON in its header.

Only the classes that the caller lists can be built from a file, so opening one runs no code.
"""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from raysgl.detectors.scaling import Scaler, Whitener
from raysgl.errors import RaysglError, check_format, describe
from raysgl.training.ensemble import Ensemble

FORMAT = 1
Estimator = TypeVar("Estimator", bound=BaseEstimator)
_PARTS = {cls.__name__: cls for cls in (Ensemble, Scaler, Whitener)}


def to_bytes(detector: BaseEstimator) -> bytes:
    check_is_fitted(detector, "offset_")
    tensors: dict[str, np.ndarray] = {}
    parameters = detector.get_params()
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = None
    state = {name: value for name, value in vars(detector).items() if name.endswith("_")}
    header = {
        "format": FORMAT,
        "class": type(detector).__name__,
        "parameters": {name: _encode(name, value, tensors) for name, value in parameters.items()},
        "state": {name: _encode(name, value, tensors) for name, value in state.items()},
    }
    return safetensors.numpy.save(tensors, metadata={"raysgl": json.dumps(header)})


def from_bytes(data: bytes, name: str, classes: Mapping[str, type[Estimator]]) -> Estimator:
    try:
        tensors = safetensors.numpy.load(data)
        header = json.loads(_metadata(data)["raysgl"])
        check_format(f"The model {name}", header.get("format"), FORMAT)
        detector = classes[header["class"]](**header["parameters"])
        for attribute, value in header["state"].items():
            if attribute.endswith("_") and not attribute.startswith("_"):
                setattr(detector, attribute, _decode(value, tensors))
        detector._restore()
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise RaysglError(f"{name} is not a whole raysgl model ({describe(error)}). Train it again.") from error
    return detector


def _metadata(data: bytes) -> dict[str, str]:
    """safetensors reads metadata only from a path. It is in the JSON that follows the 8-byte length."""
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length])["__metadata__"]


def _encode(name: str, value: Any, tensors: dict[str, np.ndarray]) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {key: _encode(f"{name}.{key}", item, tensors) for key, item in vars(value).items()}
        return {"part": type(value).__name__, "fields": fields}
    if not isinstance(value, np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    if value.dtype == object:
        return {"strings": value.tolist()}
    if value.ndim == 2 and np.count_nonzero(value) < 0.9 * value.size:  # a bit for each zero weight
        tensors[name], tensors[f"{name}.mask"] = value[value != 0], np.packbits(value != 0, axis=1)
        return {"sparse": name, "width": value.shape[1]}
    tensors[name] = np.ascontiguousarray(value)
    return {"tensor": name}


def _decode(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    match value:
        case {"part": part, "fields": fields}:
            return _PARTS[part](**{key: _decode(item, tensors) for key, item in fields.items()})
        case {"strings": strings}:
            return np.array(strings, dtype=object)
        case {"sparse": name, "width": width}:
            mask = np.unpackbits(tensors[f"{name}.mask"], axis=1)[:, :width].astype(bool)
            matrix = np.zeros(mask.shape, tensors[name].dtype)
            matrix[mask] = tensors[name]
            return matrix
        case {"tensor": name}:
            return tensors[name]
    return value
