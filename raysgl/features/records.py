"""What embedding gives for a batch of files, as one array that the driver and the cache never take apart."""

from dataclasses import dataclass, field

import numpy as np

from raysgl.data.pixels import measures
from raysgl.data.pixels.decoding import Span


def record_type(width: int) -> np.dtype:
    """`content` is the file's SHA-256. `is_plain` says that no `Decoding` would change the rest."""
    return np.dtype(
        [
            ("vector", "<f4", (width,)),
            ("pixels", "<i8"),
            ("frames", "<i4"),
            ("content", "S64"),
            ("measures", "u1", (measures.SIZE,)),
            ("is_plain", "?"),
        ]
    )


@dataclass(frozen=True)
class NotEmbedded:
    """A file was not embedded. That is never cached, so it is tried again."""

    problem: str
    content: str = ""  # if it was read whole, and is no picture
    unreachable: bool = False
    unscaled: Span | None = None  # it waits for the dataset's levels


@dataclass
class Batch:
    records: np.ndarray  # of `record_type`, for the other files, in order
    not_embedded: dict[int, NotEmbedded] = field(default_factory=dict)  # by a file's position in the batch
