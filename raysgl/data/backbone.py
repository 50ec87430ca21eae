"""What to embed, as one record. A dataset, a run, its models and the cache all name their features by it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from raysgl.data.pixels.decoding import VERSION, Decoding

PIXELS = "pixels"  # the backbone without a network
_FROM_THE_WEIGHTS = ("folder", "stride", "depth", "cost")


@dataclass(frozen=True)
class Backbone:
    """Everything that decides an image's features.

    A stored record lacks what is read from the weights' folder: see `backbones.from_record`.
    """

    # The network
    name: str
    revision: str
    # Its input
    side: int
    mean: list[float]
    std: list[float]
    height: int = 0  # of an input that is not square; `side` is then its width
    fit: str = ""  # SQUASH or PAD, before the crop
    crop: float | None = 1.0  # the share of the shorter side that is kept; None squeezes the whole picture in
    filter: int = 3  # Pillow's number for the resampling filter
    blue_first: bool = False
    decoder: int = VERSION
    levels: Mapping[str, Sequence[float]] | None = None
    # Its output: one vector for the picture, unless `layers` says otherwise
    layers: Sequence[int] = ()  # those that give a token for each patch; `side` is then the root of the picture's area
    pooling: str = ""  # "mean" of the tokens, or an "unmasked" class token; by default the model's own
    # How it runs
    engine: str = ""  # QUICK, or the model in torch
    fast: bool = False
    library: str = ""
    # From the weights
    folder: str = field(default="", compare=False)  # where this machine keeps them
    stride: int = field(default=0, compare=False)  # pixels along the side of a patch; 0 if it gives no patch tokens
    depth: int = field(default=0, compare=False)  # a transformer's layers; 0 for any other network
    cost: float = field(default=0.15, compare=False)  # seconds for 224 × 224 pixels in torch on one core, roughly

    @property
    def uses_torch(self) -> bool:
        return self.name != PIXELS and not self.engine

    @property
    def seconds(self) -> float:
        """For one picture on one core, roughly. It is for sharing out work."""
        area = max(self.side * (self.height or self.side) / 224**2, 1)
        used = max(self.layers) / self.depth if self.layers and self.depth else 1
        return self.cost * area * used * (0.6 if self.engine else 1)

    @property
    def size(self) -> tuple[int, int]:
        return self.side, self.height or self.side

    @property
    def ground(self) -> tuple[int, ...]:
        """The colour that fills up a padded picture."""
        return tuple(round(255 * level) for level in self.mean)

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.decoder, self.levels or {})

    def with_decoding(self, decoding: Decoding) -> "Backbone":
        return replace(self, decoder=decoding.version, levels=decoding.levels or None)

    def record(self) -> dict[str, Any]:
        values = asdict(self) | {"layers": list(self.layers)}
        return {key: value for key, value in values.items() if key not in _FROM_THE_WEIGHTS}

    @classmethod
    def from_json(cls, record: Mapping[str, Any] | None) -> "Backbone | None":
        if record is None:
            return None
        values: dict[str, Any] = {**record, "layers": tuple(record.get("layers", ()))}
        return cls(**values)

    @property
    def key(self) -> str:
        """Its cache's name. The decoding matters only to some files, and is stored with those."""
        record = self.with_decoding(Decoding()).record()
        return hashlib.sha256(json.dumps(record).encode()).hexdigest()[:16]


def decoding_of(record: Mapping[str, Any] | None) -> Decoding:
    backbone = Backbone.from_json(record)
    return backbone.decoding if backbone else Decoding()
