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

from raysgl.detectors.layout import LayoutAutoencoder
from raysgl.detectors.scaling import Scaler, Standard, Whitener
from raysgl.detectors.training.ensemble import Ensemble
from raysgl.errors import RaysglError, check_format, describe

FORMAT = 1
Estimator = TypeVar("Estimator", bound=BaseEstimator)
_PARTS = {cls.__name__: cls for cls in (Ensemble, LayoutAutoencoder, Scaler, Standard, Whitener)}


def to_bytes(detector: BaseEstimator) -> bytes:
    tensors: dict[str, np.ndarray] = {}
    header = {"format": FORMAT, **_encode_detector("", detector, tensors)}
    return safetensors.numpy.save(tensors, metadata={"raysgl": json.dumps(header)})


def from_bytes(data: bytes, name: str, classes: Mapping[str, type[Estimator]]) -> Estimator:
    try:
        tensors = safetensors.numpy.load(data)
        header = json.loads(_metadata(data)["raysgl"])
        check_format(f"The model {name}", header.get("format"), FORMAT)
        return _Decoder(tensors, classes).detector(header)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise RaysglError(f"{name} is not a whole raysgl model ({describe(error)}). Train it again.") from error


def _metadata(data: bytes) -> dict[str, str]:
    """safetensors reads metadata only from a path. It is in the JSON that follows the 8-byte length."""
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length])["__metadata__"]


def _encode_detector(prefix: str, detector: BaseEstimator, tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    parameters = detector.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None
    state = {name: value for name, value in vars(detector).items() if name.endswith("_")}
    return {
        "class": type(detector).__name__,
        "parameters": {name: _encode(prefix + name, value, tensors) for name, value in parameters.items()},
        "state": {name: _encode(prefix + name, value, tensors) for name, value in state.items()},
    }


def _encode(name: str, value: Any, tensors: dict[str, np.ndarray]) -> Any:
    if isinstance(value, BaseEstimator):
        return _encode_detector(f"{name}.", value, tensors)
    if isinstance(value, list | tuple):
        return [_encode(f"{name}.{number}", item, tensors) for number, item in enumerate(value)]
    if dataclasses.is_dataclass(value):
        fields = {key: _encode(f"{name}.{key}", item, tensors) for key, item in vars(value).items()}
        return {"part": type(value).__name__, "fields": fields}
    if not isinstance(value, np.ndarray):
        return value.item() if isinstance(value, np.generic) else value
    if value.dtype == object:
        return {"strings": value.tolist()}
    if value.ndim == 2 and np.count_nonzero(value) < 0.9 * value.size:  # a bit for each zero weight
        tensors[name] = value[value != 0]
        tensors[f"{name}.mask"] = np.ascontiguousarray(np.packbits(value != 0, axis=1))
        return {"sparse": name, "width": value.shape[1]}
    tensors[name] = np.ascontiguousarray(value)
    return {"tensor": name}


@dataclasses.dataclass(frozen=True)
class _Decoder:
    tensors: Mapping[str, np.ndarray]
    classes: Mapping[str, type[BaseEstimator]]

    def detector(self, record: Mapping[str, Any]) -> Any:
        detector = self.classes[record["class"]](
            **{key: self.value(item) for key, item in record["parameters"].items()}
        )
        for attribute, value in record["state"].items():
            if attribute.endswith("_") and not attribute.startswith("_"):
                setattr(detector, attribute, self.value(value))
        if record["state"]:
            detector._restore()
        return detector

    def value(self, value: Any) -> Any:
        match value:
            case {"class": _}:
                return self.detector(value)
            case {"part": part, "fields": fields}:
                return {**_PARTS, **self.classes}[part](**{key: self.value(item) for key, item in fields.items()})
            case {"strings": strings}:
                return np.array(strings, dtype=object)
            case {"sparse": name, "width": width}:
                mask = np.unpackbits(self.tensors[f"{name}.mask"], axis=1)[:, :width].astype(bool)
                matrix = np.zeros(mask.shape, self.tensors[name].dtype)
                matrix[mask] = self.tensors[name]
                return matrix
            case {"tensor": name}:
                return self.tensors[name]
            case list():
                return [self.value(item) for item in value]
        return value
