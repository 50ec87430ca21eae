"""RUN/models: a safetensors file for each category and method, and an index."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from raysgl.detectors.base import Detector
from raysgl.detectors.registry import METHODS
from raysgl.detectors.saving import to_bytes
from raysgl.detectors.scaling import shuffled
from raysgl.scoring.odds import Scale
from raysgl.storage.run import INDEX, RunFolder, digest

FORMAT = 1
REFERENCE_ROWS = 200


@dataclass(frozen=True)
class Packed:
    data: bytes
    scale: Scale


def pack(detector: Detector, rows: np.ndarray, strangers: np.ndarray) -> Packed:
    """A fitted detector, with what its own held-out rows and other categories' rows score."""
    reference = -detector.score_samples(strangers if len(strangers) else shuffled(rows))
    return Packed(
        to_bytes(detector), Scale.fit(-detector.held_out_scores_, reference, "saved", alone=not len(strangers))
    )


def write_model(run: RunFolder, category: str, method: str, model: Packed) -> dict[str, Any]:
    """Write the file, and return its entry for the index."""
    file = f"{digest(category)}-{method}.safetensors"
    run.write(f"models/{file}", model.data)
    return {"file": file, "scale": asdict(model.scale)}


def write_index(
    run: RunFolder, models: Mapping[str, Mapping[str, Any]], backbone: Mapping[str, Any] | None, width: int
) -> bool:
    """Index the models, by category and then method. False if there are none."""
    if models:
        preferred = next(method for method in METHODS if any(method in entries for entries in models.values()))
        run.write_json(
            INDEX, {"format": FORMAT, "backbone": backbone, "width": width, "method": preferred, "categories": models}
        )
    return bool(models)
