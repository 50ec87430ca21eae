"""`score`: open a run's models, list DATA, judge it, and write the table."""

import os
from collections.abc import Callable

from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool
from raysgl.data.pixels.video import is_video_file
from raysgl.data.sources import Source
from raysgl.errors import RaysglError
from raysgl.options import ModelOptions, ScoreOptions, TaskName
from raysgl.results import ScoreResult
from raysgl.runs.folder import RunFolder
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import check_apart_from_data, check_output_file, check_table_output
from raysgl.scoring import score_categories, score_defects, score_video
from raysgl.scoring.categories import Models
from raysgl.scoring.products import ProductModels
from raysgl.scoring.store import read_index
from raysgl.scoring.tables import Scoring


def open_models(run: RunFolder, options: ModelOptions) -> Models | ProductModels:
    index = read_index(run)
    if options.min_area and index.task != TaskName.DEFECTS:
        raise RaysglError("--min-area needs a run of --task defects. These models see a picture as a whole.")
    return (ProductModels if index.task == TaskName.DEFECTS else Models)(run, index, options)


def score(
    run: str,
    source: Source,
    out: str | None,
    options: ScoreOptions,
    open_run: Callable[[str, Pool, Progress], RunFolder] = lambda run, *_: RunFolder(run),
    score_whole_pictures: Callable[[Scoring, Models], ScoreResult] = score_categories.score,
) -> ScoreResult:
    """A cleaning gives the last two: it fits its models when they are needed, and adds its checks and decisions."""
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    outputs = [location for location in (out, options.report) if location is not None]
    if options.report and not options.report.lower().endswith((".html", ".htm")):
        raise RaysglError(f"A report's name must end in .html. Got --report {options.report}.")
    if out is not None:
        check_table_output(out)
    if options.report:
        check_output_file(options.report)
    if out and options.report and os.path.abspath(out) == os.path.abspath(options.report):
        raise RaysglError("--out and --report are one file. Give each a name of its own.")
    with open_pool(options, progress, impatient=True) as pool:
        models = open_models(open_run(run, pool, progress), options)
        if isinstance(models, ProductModels) and isinstance(source, str) and is_video_file(source):
            with score_video.as_dataset(source) as frames:
                return score_video.score(Scoring(frames, out, options, pool, progress), models)
        reading = {"every_file": True} if isinstance(models, ProductModels) else {}
        dataset = list_data(source, options, progress, need_categories=False, **reading)
        dataset = dataset.only(options.categories)
        for location in outputs:
            check_apart_from_data(location, dataset)
        scoring = Scoring(dataset, out, options, pool, progress)
        if isinstance(models, ProductModels):
            return score_defects.score(scoring, models)
        return score_whole_pictures(scoring, models)
