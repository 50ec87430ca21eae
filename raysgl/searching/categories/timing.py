"""How long the served model takes for one picture, on one core."""

import time

import numpy as np

from raysgl.compute.work import Task, result
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.data.pixels import images
from raysgl.detectors.registry import CLASSES
from raysgl.detectors.saving import from_bytes
from raysgl.features.backbones import PIXELS
from raysgl.features.encoder import embed_squares
from raysgl.features.framing import square_for
from raysgl.runs.session import Session
from raysgl.scoring.store import Index

TURNS = 4


def seconds_a_picture(session: Session, dataset: Dataset, index: Index, row: int) -> float:
    """With the backbone, if the run embedded the pictures itself. It is measured once, with this row."""
    entry = next((saved[index.method] for saved in index.entries.values() if index.method in saved), None)
    if entry is None:
        return 0.0
    if (seconds := session.run.recall("timing", index.method)) is None:
        backbone = dataset.backbone if session.run.marker.backbone else None
        model, location = session.run.read(f"models/{entry.file}"), dataset.locate(dataset.table["path"][row])
        uses_torch = backbone is not None and backbone.name != PIXELS
        task = Task("timing", time_model, (model, dataset.take([row]), backbone, location), torch=uses_torch)
        ((_, outcome),) = session.pool.map([task])
        session.run.remember("timing", index.method, seconds := result(outcome, "Timing"))
    return seconds


def time_model(model: bytes, features: np.ndarray, backbone: Backbone | None, location: str) -> float:
    """A worker's task."""
    detector, seconds = from_bytes(model, "The model", CLASSES), []
    data = images.read_file(location) if backbone else b""
    for _ in range(TURNS):
        start = time.perf_counter()
        if backbone:
            image = images.decode(data, backbone.side, backbone.decoding).image
            features = embed_squares(backbone, [square_for(backbone, image)])
        detector.score_samples(features)
        seconds.append(time.perf_counter() - start)
    return min(seconds)
