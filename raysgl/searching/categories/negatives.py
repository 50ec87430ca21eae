"""`--negatives`: a second DATA, whose rows join the first as categories that get no model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset, stacked
from raysgl.errors import RaysglError
from raysgl.features import backbones
from raysgl.features.embedding import embed_dataset
from raysgl.options import TaskName
from raysgl.runs.inputs import list_data
from raysgl.runs.session import Session
from raysgl.sampling import rng_for
from raysgl.searching.categories.protocol import NEGATIVES
from raysgl.searching.options import DetectorOptions

MOST = 10_000  # of more, a sample is embedded


def list_negatives(options: DetectorOptions, progress: Progress) -> Dataset | None:
    if options.negatives is None:
        return None
    listed = list_data(
        options.negatives, options.for_another_data(), progress, need_categories=False, task=TaskName.CATEGORIES
    )
    chosen = np.sort(rng_for(options.seed, "negatives").permutation(len(listed.table))[:MOST])
    return replace(listed, table=listed.table.iloc[chosen])


def with_negatives(session: Session, dataset: Dataset, listed: Dataset | None) -> Dataset:
    negatives = listed and _embedded(session, dataset, listed)
    session.run.require({"data_negatives": negatives.features_fingerprint() if negatives else None})
    if negatives is None:
        return dataset
    if negatives.width != dataset.width:
        raise RaysglError(
            f"--negatives has {negatives.width} features a row, and DATA has {dataset.width}. Embed both alike."
        )
    joined = stacked([dataset, negatives], "features")
    marked = negatives.table.assign(
        category=NEGATIVES + negatives.table["category"], path="--negatives/" + negatives.table["path"]
    )
    table = pd.concat([dataset.table, marked], ignore_index=True)
    located = dict(zip(marked["path"].tolist(), negatives.locate_all(negatives.table["path"]), strict=True))
    skipped, locations = dataset.skipped + negatives.skipped, dataset.locations | located
    return replace(dataset, table=table, features=joined, signatures=None, skipped=skipped, locations=locations)


def _embedded(session: Session, dataset: Dataset, listed: Dataset) -> Dataset:
    if listed.features is not None:
        if listed.backbone and dataset.backbone:
            backbones.check_same(dataset.backbone, listed.backbone)
        return listed
    if dataset.backbone is None:
        raise RaysglError("DATA is features of an unrecorded backbone, so --negatives must be features too.")
    backbone = dataset.backbone if dataset.backbone.folder else backbones.from_record(dataset.backbone)
    return embed_dataset(listed, backbone, session.options.cache, session.pool, session.progress)
