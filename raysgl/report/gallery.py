"""A clean run's page: which images it shows, their thumbnails, and its data."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from raysgl.data import images
from raysgl.decisions.decide import REASONS
from raysgl.decisions.log import Choice
from raysgl.progress import Progress
from raysgl.report.pages import render
from raysgl.storage.files import is_url
from raysgl.storage.run import RunFolder
from raysgl.work import Failure, Pool, Task

KEPT, REJECTED = REASONS[Choice.KEEP], REASONS[Choice.REJECT]
SIDE = 144
EMBEDDED_BYTES = 20 * 2**20  # of JPEG, which makes a page of about 30 MB
LOWEST = 0.02  # the slider's end: the page lists every image from this probability on
PICTURED = 0.2  # and has a thumbnail for each from this one on; the rest are shown from DATA itself
TYPICAL, BINS = 8, 40


def choose(scores: pd.DataFrame) -> pd.DataFrame:
    """The rows that the page lists, strangest first, marked as `typical` or not, and `pictured` or not."""
    ranked = scores.sort_values(["outlier", "probability", "score"], ascending=False, kind="stable")
    groups = ranked.groupby("category", sort=False)
    strangest = groups.cumcount() < np.clip(3000 // groups.ngroups, 6, 24)
    certain = (ranked["outlier"] == 1) | (ranked["reason"] == KEPT)
    ordinary = ranked[ranked["probability"].notna() & ~certain & (ranked["duplicate_of"] == "")]
    typical = ranked.index.isin(ordinary.groupby("category").tail(TYPICAL).index)
    listed = strangest | certain | (ranked["probability"] >= LOWEST)
    pictured = strangest | certain | typical | (ranked["probability"] >= PICTURED)
    return ranked.assign(listed=listed, typical=typical, pictured=pictured)[listed | typical]


def make_thumbnails(locations: Sequence[str]) -> list[bytes]:
    """A worker's task. A file that cannot be read gives no bytes."""
    thumbnails = []
    for location in locations:
        file = io.BytesIO()
        try:
            image, _ = images.decode(images.read_file(location), SIDE)
        except (images.UnreadableError, OSError, ValueError):
            pass
        else:
            image.thumbnail((SIDE, SIDE))
            image.info.clear()
            image.save(file, "JPEG", quality=70 if max(image.size) > 64 else 95)
        thumbnails.append(file.getvalue())
    return thumbnails


def gather_thumbnails(wanted: Mapping[str, str], pool: Pool, run: RunFolder, progress: Progress) -> dict[str, str]:
    """The address of each content's thumbnail: in the page while they fit, and in RUN/thumbnails past that."""
    addresses = {content: name for content in wanted if run.had(name := f"thumbnails/{content}.jpg")}
    contents, size = [content for content in wanted if content not in addresses], 0
    parts = [contents[start : start + 64] for start in range(0, len(contents), 64)]
    with progress.bar("Thumbnails", len(contents), "images") as advance:
        for part, outcome in pool.map([Task(part, make_thumbnails, ([wanted[c] for c in part],)) for part in parts]):
            for content, data in [] if isinstance(outcome, Failure) else zip(part, outcome, strict=True):
                size += len(data)
                if data and size <= EMBEDDED_BYTES:
                    addresses[content] = "data:image/jpeg;base64," + base64.b64encode(data).decode()
                elif data:
                    addresses[content] = f"thumbnails/{content}.jpg"
                    run.write(addresses[content], data)
            advance(len(part))
    return addresses


def clean_page(
    summary: Mapping[str, Any],
    tables: Mapping[str, pd.DataFrame],
    shown: pd.DataFrame,
    thumbnails: Mapping[str, str],
    locate: Callable[[str], str] | None,
) -> bytes:
    def card(row: Any) -> list[Any]:
        location = locate(row.path) if locate and not row.pictured else ""
        source = thumbnails.get(row.content) or (Path(location).as_uri() if location and not is_url(location) else "")
        numbers = [None if np.isnan(value) else value for value in (row.score, row.probability)]
        return [row.path, row.content, *numbers, row.outlier, row.suggested_category, row.duplicate_of, source]

    scores, index, galleries = tables["scores"], [], []
    rows_of, shown_of = (dict(iter(table.groupby("category"))) for table in (scores, shown))
    for name, count in zip(tables["categories"]["category"], tables["categories"]["images"].tolist(), strict=True):
        rows, own = rows_of[name], shown_of[name]
        listed, judged = own[own["listed"]], rows["score"].dropna()
        counts, edges = np.histogram(judged, BINS)
        unjudged = rows["reason"][rows["reason"].str.startswith("not judged")]
        index.append({"name": name, "images": count, "note": next(iter(unjudged), "")})
        galleries.append(
            {
                "strange": [card(row) for row in listed.itertuples()],
                "typical": [card(row) for row in own[own["typical"]][::-1].itertuples()],
                "counts": counts.tolist() if len(judged) else [],
                "range": [edges[0], edges[-1]],
            }
        )
    decided = scores[scores["reason"].isin([KEPT, REJECTED])]
    earlier = [[row.content, row.category, bool(row.outlier), row.path] for row in decided.itertuples()]
    data = {"id": summary["id"], "threshold": summary["threshold"], "categories": index, "earlier": earlier}
    return render(
        "clean.html",
        summary=summary,
        tables=tables,
        pairs=confused_pairs(scores),
        data=data,
        galleries=galleries,
        lowest=LOWEST,
    )


def confused_pairs(scores: pd.DataFrame) -> pd.DataFrame:
    misfiled = scores[(scores["outlier"] == 1) & (scores["suggested_category"] != "")]
    pairs = misfiled.groupby(["category", "suggested_category"]).size().sort_values(ascending=False, kind="stable")
    return pairs.rename_axis(["filed under", "belongs in"]).reset_index(name="images").head(12)
