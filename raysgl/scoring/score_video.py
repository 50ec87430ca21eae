"""`score`, for a video: each frame is a picture, named `clip.mp4#0` and so on."""

import heapq
import itertools
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pandas as pd
from joblib import cpu_count
from PIL import Image

from raysgl.data.dataset import COLUMNS, Account, Dataset
from raysgl.data.pixels.video import frames_of
from raysgl.errors import RaysglError
from raysgl.results import ScoreResult
from raysgl.scoring.defects import DefectJudge, DefectVerdict
from raysgl.scoring.gallery.page import MOST_SCORED
from raysgl.scoring.gallery.records import Heat
from raysgl.scoring.heatmaps import as_png
from raysgl.scoring.inspector import Inspector
from raysgl.scoring.products import ProductModels
from raysgl.scoring.score_defects import finish, row_of, write_map
from raysgl.scoring.tables import Scoring


@contextmanager
def as_dataset(location: str) -> Iterator[Dataset]:
    """It has no rows. Its folder is for the frames that a report shows."""
    with tempfile.TemporaryDirectory() as folder:
        name = os.path.basename(location)
        yield Dataset(pd.DataFrame(columns=COLUMNS), name, root=folder, source=location, account=Account("a video"))


def score(scoring: Scoring, models: ProductModels) -> ScoreResult:
    dataset, options = scoring.dataset, scoring.options
    rows: list[dict[str, object]] = []
    worst: list[tuple[float, float, str, Heat]] = []
    for number, (frame, verdict) in enumerate(_judged_frames(str(dataset.source), models.judge(options.threshold))):
        path = f"{dataset.name}#{number}"
        rows.append(row_of(verdict, path, "", "", ""))
        if options.maps:
            write_map(options.maps, path, as_png(verdict.heatmap()))
        if options.report and verdict.inspected:
            frame.save(dataset.locate(path), "JPEG", quality=90)
            heapq.heappush(worst, (verdict.probability, verdict.score, path, Heat.of(verdict)))
            if len(worst) > MOST_SCORED:
                os.remove(dataset.locate(heapq.heappop(worst)[2]))
    if not rows:
        raise RaysglError(f"{dataset.source} has no frames that OpenCV can read.")
    return finish(scoring, models, rows, {path: heat for _, _, path, heat in worst})


def _judged_frames(location: str, judge: DefectJudge) -> Iterator[tuple[Image.Image, DefectVerdict]]:
    inspector, frames = Inspector(judge, "cpu"), frames_of(location)
    with ThreadPoolExecutor(cpu_count()) as threads:
        while batch := list(itertools.islice(frames, 4 * cpu_count())):
            yield from zip(batch, threads.map(lambda frame: next(inspector.inspect([frame])), batch), strict=True)
