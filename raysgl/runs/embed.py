"""`embed`: write a feature file."""

import time

from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.data.formats.vectors import write_feature_file
from raysgl.data.sources import Source
from raysgl.data.storage import files
from raysgl.errors import RaysglError
from raysgl.features.choosing import choose_backbone
from raysgl.features.embedding import embed_dataset
from raysgl.options import EmbedOptions
from raysgl.results import Result
from raysgl.runs import outputs
from raysgl.runs.inputs import list_data
from raysgl.urls import shown_url


def embed(source: Source, out: str, options: EmbedOptions) -> Result:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    start = time.perf_counter()
    if not out.lower().endswith(".npz"):
        raise RaysglError(f"A feature file's name must end in .npz. Got --out {out}.")
    outputs.check_table_output(out)
    dataset = list_data(source, options, progress, need_categories=False).only(options.categories)
    outputs.check_apart_from_data(out, dataset)
    backbone = choose_backbone(dataset, options)
    with open_pool(options, progress) as pool:
        dataset = embed_dataset(dataset, backbone, options.cache, pool, progress)
    with files.writing(out) as file:
        write_feature_file(dataset, file)
    skipped = outputs.write_skipped_beside(out, dataset, progress)
    summary = {
        "command": "embed",
        "images": len(dataset.table),
        "features": dataset.width,
        "backbone": dataset.backbone and dataset.backbone.record(),
    }
    summary |= {"skipped": len(skipped), "seconds": {"embed": round(time.perf_counter() - start, 3)}}
    return Result(out=shown_url(out), summary=summary, skipped=skipped)
