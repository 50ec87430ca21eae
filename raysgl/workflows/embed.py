"""`embed`: write a feature file."""

import time

from raysgl.data.sources import Source
from raysgl.data.vectors import write_feature_file
from raysgl.errors import RaysglError
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime.pool import open_pool
from raysgl.storage import files
from raysgl.urls import shown_url
from raysgl.workflows import features
from raysgl.workflows.results import Result


def embed(source: Source, out: str, options: Options) -> Result:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    start = time.perf_counter()
    if not out.lower().endswith(".npz"):
        raise RaysglError(f"A feature file's name must end in .npz. Got --out {out}.")
    features.check_output_file(out)
    dataset = features.list_data(source, options, progress, need_categories=False).only(options.categories)
    features.check_apart_from_data(out, dataset)
    backbone = features.choose_backbone(dataset, options)
    with open_pool(options, progress) as pool:
        dataset = features.with_features(dataset, backbone, options, pool, progress)
    with files.writing(out) as file:
        write_feature_file(dataset, file)
    skipped = features.report_skipped(dataset, features.skipped_beside(out, dataset), progress)
    summary = {
        "command": "embed",
        "images": len(dataset.table),
        "features": dataset.width,
        "backbone": dataset.backbone and dataset.backbone.record(),
    }
    summary |= {"skipped": len(skipped), "seconds": {"embed": round(time.perf_counter() - start, 3)}}
    return Result(out=shown_url(out), summary=summary, skipped=skipped)
