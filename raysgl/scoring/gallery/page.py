"""A gallery as the data of a page, and the page of `score --report`."""

import base64
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.thumbnails import thumbnail
from raysgl.data.storage import files
from raysgl.pages import render, without_place
from raysgl.scoring.gallery.records import HEAT_STEPS, THRESHOLDS, Card, Gallery, Heat, Tally

SIDE = 384
MOST_SCORED = 300  # pictures on the page of `score`


def page_data(gallery: Gallery, decoding: Decoding) -> dict[str, Any]:
    """What gallery.js reads."""
    locations = list({card.location for card in gallery.cards if card.location})
    with ThreadPoolExecutor(4) as threads:
        jpegs = threads.map(lambda location: thumbnail(location, SIDE, decoding, quality=78), locations)
        pictures = dict(zip(locations, jpegs, strict=True))
    cards = [
        {
            "path": without_place(card.path),
            "caption": card.caption,
            "probability": card.probability,
            "isBad": card.is_bad,
            "heat": card.heat and asdict(card.heat),
            "jpeg": base64.b64encode(pictures.get(card.location or "", b"")).decode(),
        }
        for card in gallery.cards
    ]
    return {
        "badOnes": gallery.bad_ones,
        "thresholds": gallery.thresholds,
        "start": gallery.thresholds.index(gallery.threshold),
        "tallies": list(map(asdict, gallery.tallies)),
        "cards": cards,
        "heatSteps": HEAT_STEPS,
    }


def write_score_report(
    location: str, scores: pd.DataFrame, heats: Mapping[str, Heat], dataset: Dataset, threshold: float
) -> None:
    """`scores` is the table of `score`, and `heats` are by path. A picture without a probability keeps its verdict."""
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
        )
        for row in worst.itertuples()
    ]
    tally = Tally.of("", "", scores["probability"].to_numpy(), thresholds)
    data = page_data(Gallery("", [tally], cards, threshold, thresholds), dataset.decoding)
    with files.writing(location) as file:
        file.write(render([__package__], "score.html", name=dataset.name, count=len(scores), gallery=data))
