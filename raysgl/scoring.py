"""`score`: open a run's models, list DATA, and hand over to the job that made them."""

from raysgl.cleaning import score as whole_pictures
from raysgl.cleaning.fitting import open_models
from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.data.sources import Source
from raysgl.errors import RaysglError
from raysgl.models.products import ProductModels
from raysgl.options import ScoreOptions
from raysgl.results import ScoreResult
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import check_apart_from_data, check_output_file
from raysgl.searching.defects import score as defects


def score(run: str, source: Source, out: str | None, options: ScoreOptions) -> ScoreResult:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    outputs = [location for location in (out, options.report) if location is not None]
    if options.report and not options.report.lower().endswith((".html", ".htm")):
        raise RaysglError(f"A report's name must end in .html. Got --report {options.report}.")
    for location in outputs:
        check_output_file(location)
    with open_pool(options, progress, impatient=True) as pool:
        models = open_models(run, options, pool, progress)
        is_for_defects = isinstance(models, ProductModels)
        dataset = list_data(source, options, progress, need_categories=False, may_mean_defects=is_for_defects)
        dataset = dataset.only(options.categories)
        for location in outputs:
            check_apart_from_data(location, dataset)
        if isinstance(models, ProductModels):
            return defects.score(models, dataset, out, options, pool, progress)
        return whole_pictures.score(run, models, dataset, out, options, pool, progress)
