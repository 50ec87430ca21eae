"""The first stage of every command: check what can be checked, list DATA, and get its features."""

import posixpath
from collections.abc import Mapping

import pandas as pd

from raysgl.data import backbones
from raysgl.data.backbones import Backbone
from raysgl.data.cache import cache_folder, model_downloads
from raysgl.data.dataset import Dataset
from raysgl.data.embedding import embed_dataset
from raysgl.data.sources import Source, open_data
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime.jobs import check_lasting
from raysgl.storage import files, tables
from raysgl.work import Pool


def check_output(out: str, *, folder: bool) -> None:
    check_lasting(out, "--out", "/shared/runs/name")
    files.check_writable(out, folder=folder)


def list_data(
    source: Source,
    options: Options,
    progress: Progress,
    *,
    need_categories: bool = True,
    moved: Mapping[str, str] | None = None,
) -> Dataset:
    if options.backbone:
        backbones.full_name(options.backbone)
    if options.cache_dir:
        check_lasting(options.cache_dir, "--cache-dir", "/shared/cache")
    dataset = open_data(source, cache_folder(options.cache_dir), need_categories=need_categories, moved=moved)
    spellings: dict[str, str] = {}
    for name in dataset.table["category"].unique():
        if (other := spellings.setdefault(name.casefold().strip(), name)) != name:
            progress.warn(f"The categories {other!r} and {name!r} differ only in case or spaces. They are kept apart.")
    return dataset


def choose_backbone(dataset: Dataset, options: Options) -> Backbone | None:
    """None if the dataset has its features already."""
    if dataset.features is not None:
        return None
    return backbones.resolve(
        options.backbone or backbones.DEFAULT, fast=options.fast, downloads=model_downloads(options.cache_dir)
    )


def with_features(
    dataset: Dataset, backbone: Backbone | None, options: Options, pool: Pool, progress: Progress
) -> Dataset:
    return embed_dataset(dataset, backbone, cache_folder(options.cache_dir), pool, progress) if backbone else dataset


def report_skipped(dataset: Dataset, location: str | None, progress: Progress) -> pd.DataFrame:
    """The table of what could not be used, written to `location` if there is one."""
    table = pd.DataFrame(dataset.skipped, columns=["path", "reason"])
    if location:
        with files.writing(location) as file:
            tables.write_table(table, file)
    if dataset.skipped:
        first = "{}: {}".format(*dataset.skipped[0])
        progress.warn(
            f"Skipped {len(table)} ({first}{', …' * (len(table) > 1)})." + f" See {location}" * bool(location)
        )
    return table


def skipped_beside(out: str | None, dataset: Dataset) -> str | None:
    """Where a command whose output is one file lists what it skipped. A list from an earlier time is not left stale."""
    if out is None:
        return None
    location = f"{posixpath.splitext(out)[0]}.skipped.csv"
    fs, path = files.filesystem(location)
    return location if dataset.skipped or fs.exists(path) else None
