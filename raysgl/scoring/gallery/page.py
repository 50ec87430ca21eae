"""A gallery as the data of a page, and the page of `score --report`."""

import base64
import io
import posixpath
import shlex
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from raysgl.data.dataset import Dataset
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.images import UnreadableError
from raysgl.data.pixels.masks import read_mask
from raysgl.data.pixels.thumbnails import thumbnail
from raysgl.data.storage import files
from raysgl.options import ScoreOptions, flag
from raysgl.scoring.gallery.records import THRESHOLDS, Card, Gallery, Heat, Tally
from raysgl.scoring.saved import SavedModels
from raysgl.web.pages import render, without_place

SIDE, SMALLER_SIDE, MANY = 1024, 640, 150  # a page of many pictures has them smaller
MOST_SCORED = 300  # pictures on the page of `score`
MASK_SIDE, MASK_COLOUR = 384, (60, 255, 60)


def page_data(gallery: Gallery, decoding: Decoding) -> dict[str, Any]:
    """What gallery.js reads."""
    locations = list({card.location for card in gallery.cards if card.location})
    side = SIDE if len(locations) <= MANY else SMALLER_SIDE
    with ThreadPoolExecutor(4) as threads:
        jpegs = threads.map(lambda location: thumbnail(location, side, decoding, quality=75), locations)
        pictures = dict(zip(locations, jpegs, strict=True))
    cards = [
        {
            "path": without_place(card.path),
            "caption": card.caption,
            "probability": card.probability,
            "isBad": card.is_bad,
            "unusable": card.unusable,
            "heat": card.heat and asdict(card.heat),
            "jpeg": _text(pictures.get(card.location or "", b"")),
            "mask": _text(_outline(card.masks)),
        }
        for card in gallery.cards
    ]
    sample = gallery.sample
    return {
        "badOnes": gallery.bad_ones,
        "thresholds": gallery.thresholds,
        "start": gallery.thresholds.index(gallery.threshold),
        "flags": gallery.flags,
        "tallies": list(map(asdict, gallery.tallies)),
        "cards": cards,
        "sample": sample
        and {"jpeg": _text(thumbnail(sample.location, SIDE, decoding)), "size": sample.size, "box": sample.box},
    }


def _outline(masks: Sequence[str]) -> bytes:
    """A PNG file that is clear, but for a line around what is marked."""
    marked = None
    for location in masks:
        try:
            mask = Image.fromarray(read_mask(location).astype(np.float32))
        except (OSError, ValueError, UnreadableError):
            continue
        size = (
            marked.shape[::-1] if marked is not None else [max(1, MASK_SIDE * n // max(mask.size)) for n in mask.size]
        )
        own = np.asarray(mask.resize(list(size), Image.Resampling.BOX)) > 0
        marked = own if marked is None else marked | own
    if marked is None:
        return b""
    line = ndimage.binary_dilation(marked, iterations=5) & ~ndimage.binary_dilation(marked, iterations=2)
    image, file = Image.fromarray(line.astype(np.uint8)), io.BytesIO()
    image.putpalette([0, 0, 0, *MASK_COLOUR])
    image.save(file, "PNG", transparency=0)
    return file.getvalue()


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def write_score_report(
    scores: pd.DataFrame, heats: Mapping[str, Heat], dataset: Dataset, models: SavedModels, options: ScoreOptions
) -> None:
    """`scores` is the table of `score`, and `heats` are by path. A picture without a probability keeps its verdict."""
    threshold = options.threshold
    thresholds = sorted({*THRESHOLDS, threshold})
    as_judged = (scores["probability"] >= threshold) == (scores["outlier"] == 1)
    fixed = scores["outlier"].map({1: 1.0, 0: -1.0})
    scores = scores.assign(probability=scores["probability"].where(as_judged).fillna(fixed))
    worst = scores.sort_values(["probability", "score"], ascending=False).head(MOST_SCORED)
    cards = [
        Card(
            row.path,
            dataset.locate(row.path) if dataset.root else None,
            row.reason if pd.isna(row.score) else row.category,
            row.probability,
            heat=heats.get(row.path),
            unusable=row.reason if getattr(row, "verdict", "") == "unusable" and pd.notna(row.score) else "",
        )
        for row in worst.itertuples()
    ]
    given = {key: getattr(options, key) for key in ("method", "min_area", "false_alarms")}
    flags = shlex.join(word for key, value in given.items() if value is not None for word in (flag(key), str(value)))
    tally = Tally.of("", "", scores["probability"].to_numpy(), thresholds)
    data = page_data(Gallery("", [tally], cards, threshold, thresholds, flags), dataset.decoding)
    judged_by = f"{models.index.name or posixpath.basename(str(models.run))}, {models.method}"
    with files.writing(str(options.report)) as file:
        file.write(
            render([__package__], "score.html", name=dataset.name, count=len(scores), judged_by=judged_by, gallery=data)
        )
