"""The first stage of every command: check what can be checked, list DATA, and get its features."""

import os
import posixpath
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from raysgl.data import backbones, quick
from raysgl.data.backbones import Backbone
from raysgl.data.cache import cache_folder, model_downloads
from raysgl.data.dataset import Dataset
from raysgl.data.embedding import embed_dataset
from raysgl.data.reading import Reading
from raysgl.data.sidecars import paths_of
from raysgl.data.sources import Source, open_data
from raysgl.errors import RaysglError
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.runtime.jobs import check_lasting
from raysgl.storage import files, tables
from raysgl.storage.origin import same_place
from raysgl.storage.run import RunFolder
from raysgl.urls import shown_url
from raysgl.work import Pool


def check_output(out: str, *, folder: bool) -> None:
    check_lasting(out, "--out", "/shared/runs/name")
    files.check_writable(out, folder=folder)


def check_output_file(out: str) -> None:
    """It replaces an earlier output of its kind, and no file of a run's."""
    check_output(out, folder=False)
    location = files.absolute(out) if files.is_url(out) else files.with_slashes(os.path.realpath(files.absolute(out)))
    folder, name = posixpath.split(location)
    above, inner = posixpath.split(folder)
    for run, within in ((folder, name), (above, f"{inner}/{name}")):
        if not run.endswith(":") and RunFolder(run).owns(within):
            raise RaysglError(f"{out} is one of the files of the run {shown_url(run)}. Give --out another name.")


def check_apart_from_data(out: str, dataset: Dataset) -> None:
    location = files.absolute(out)
    if not files.is_url(out) and not os.path.exists(location):
        return
    own = [*dataset.table["path"].tolist(), *paths_of(dataset.sidecars), *dataset.account.label_files]
    name = posixpath.basename(location)
    places = [dataset.source or "", *(dataset.locate(path) for path in own if path.endswith(name))]
    if any(same_place(place, location) for place in places):
        raise RaysglError("--out would overwrite DATA, or one of its files. Give it another name.")


def list_data(
    source: Source,
    options: Options,
    progress: Progress,
    *,
    need_categories: bool = True,
    moved: Mapping[str, str] | None = None,
    keep_cells: bool = False,
) -> Dataset:
    if options.backbone:
        backbones.full_name(options.backbone)
    if options.cache_dir:
        check_lasting(options.cache_dir, "--cache-dir", "/shared/cache")
    reading = Reading.of(vars(options), need_categories=need_categories, moved=moved or {}, keep_cells=keep_cells)
    dataset = open_data(source, reading)
    progress.say(describe_reading(dataset))
    for doubt in dataset.account.doubts:
        progress.warn(doubt)
    spellings: dict[str, str] = {}
    for name in dataset.table["category"].unique():
        if (other := spellings.setdefault(name.casefold().strip(), name)) != name:
            progress.warn(f"The categories {other!r} and {name!r} differ only in case or spaces. They are kept apart.")
    return dataset


def describe_reading(dataset: Dataset) -> str:
    table, account = dataset.table, dataset.account
    categories = len(dataset.category_names())
    splits = table["split"][table["split"] != ""].value_counts()
    line = f"Read {dataset.name} as {account.form}: {len(table)} images in {categories} "
    line += "category" if categories == 1 else "categories"
    if len(splits):
        line += f" ({', '.join(f'{count} {split}' for split, count in splits.items())})"
    others = {
        "sidecars and masks": len(paths_of(dataset.sidecars)),
        "further columns": len(account.columns),
        "excluded": account.excluded,
        "hidden": len(account.hidden),
        "skipped": len(dataset.skipped),
    }
    return line + "".join(f", {count} {what}" for what, count in others.items() if count)


def choose_backbone(dataset: Dataset, options: Options, recorded: Backbone | None = None) -> Backbone | None:
    """None if the dataset has its features already. A run's own backbone keeps its preprocessing and its engine."""
    if dataset.features is not None:
        return None
    name, downloads = options.backbone or backbones.DEFAULT, model_downloads(options.cache_dir)
    if recorded and backbones.full_name(name) == recorded.name and options.fast == recorded.fast:
        return backbones.from_record(recorded, None, downloads)
    return backbones.resolve(name, fast=options.fast, downloads=downloads)


def quickest(backbone: Backbone, options: Options, pool: Pool) -> Backbone:
    """One engine for every node. A GPU that is asked for may be still to come."""
    if options.exact or options.gpus or not quick.suits(backbone) or pool.gpu_works():
        return backbone
    return replace(backbone, engine=backbones.QUICK)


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
