"""How a dataset's files become 8-bit pictures: the decoder's version, and one scale for its deep images."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

# Version 1 ignores colour profiles, puts white behind all transparency, and scales each deep image by itself.
VERSION = 2
INTEGER, FLOAT = "integer", "float"
NO_DATA = -9999  # values from here down mark missing pixels
# A usual white is taken if the dataset's bright values lie between these two.
_USUAL_WHITES: dict[str, dict[int, tuple[float, float]]] = {
    INTEGER: {255: (64, 255), 1023: (820, 1023), 4095: (3280, 4095), 65535: (16384, 65535)},
    FLOAT: {1: (0.5, 1.1), 255: (128, 280), 65535: (32768, 65535)},
}


class Span(NamedTuple):
    """The values of one image with more than 8 bits, without the few most extreme."""

    kind: str
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Span":
        step = max(1, int((values.size / 2**18) ** 0.5))
        sample = values[::step, ::step].astype(np.float64)
        sample = sample[(sample > NO_DATA) & (sample < 1e30)]
        low, high = np.quantile(sample, [0.001, 0.999]) if sample.size else (0, 0)
        return cls(kind_of(values), float(low), float(high))


@dataclass(frozen=True)
class Decoding:
    version: int = VERSION
    levels: Mapping[str, Sequence[float]] = field(default_factory=dict)  # black and white, by kind of value

    @property
    def key(self) -> str:
        return json.dumps([self.version, self.levels], sort_keys=True)

    def fitted(self, spans: Iterable[Span]) -> "Decoding":
        """With levels for the kinds that have none yet."""
        spans = list(spans)
        kinds = {span.kind for span in spans} - set(self.levels)
        found = {kind: _levels([span for span in spans if span.kind == kind]) for kind in sorted(kinds)}
        return replace(self, levels={**self.levels, **found})


def kind_of(values: np.ndarray) -> str:
    return FLOAT if values.dtype.kind == "f" else INTEGER


def to_8_bits(values: np.ndarray, black: float, white: float) -> np.ndarray:
    with np.errstate(over="ignore"):
        clipped = np.clip(np.nan_to_num(values.astype(np.float32), nan=black), black, white)
    return np.round((clipped - black) * (255 / (white - black))).astype(np.uint8)


def _levels(spans: list[Span]) -> list[float]:
    """A tenth of the images may reach past them, so that one odd image sets no scale."""
    low = float(np.quantile([span.low for span in spans], 0.1, method="lower"))
    high = float(np.quantile([span.high for span in spans], 0.9, method="higher"))
    if low >= 0 and high > 0:
        for white, (least, most) in _USUAL_WHITES[spans[0].kind].items():
            if least <= high <= most and low <= 0.8 * high:
                return [0.0, float(white)]
        if low <= high / 2:
            return [0.0, high]
    return [low, high] if high > low else [min(low, 0.0), max(high, 1.0)]
