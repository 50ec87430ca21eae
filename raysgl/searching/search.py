"""`search` and `evaluate`: list DATA, which may say what the task is, and hand over to that task."""

from typing import TypeVar

from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.data.formats.products import is_good
from raysgl.data.inspect import task_of
from raysgl.data.sources import Source
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import check_output
from raysgl.searching.categories import search as categories
from raysgl.searching.defects import search as defects
from raysgl.searching.options import DetectorOptions, EvaluateOptions, SearchOptions
from raysgl.searching.results import SearchResult
from raysgl.searching.task_defaults import BY_TASK

Kind = TypeVar("Kind", bound=DetectorOptions)


def search(source: Source, out: str, options: SearchOptions) -> SearchResult:
    listed, options, progress = _listed(source, out, options)
    return (defects if listed.has_defects else categories).search(listed, out, options, progress)


def evaluate(source: Source, out: str, options: EvaluateOptions) -> SearchResult:
    listed, options, progress = _listed(source, out, options)
    return (defects if listed.has_defects else categories).evaluate(listed, out, options, progress)


def _listed(source: Source, out: str, options: Kind) -> tuple[Dataset, Kind, Progress]:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    check_output(out, folder=True)
    listed = list_data(source, options, progress)
    names = listed.category_names()
    may_be_a_product = len(names) == 1 or any(map(is_good, names))
    if options.task is None and not listed.has_defects and listed.features is None and may_be_a_product:
        progress.warn("If these are good pictures of a product, add --task defects, which finds small flaws too.")
    return listed, BY_TASK[task_of(listed)].applied_to(options), progress
