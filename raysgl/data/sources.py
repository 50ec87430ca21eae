"""Which reader a DATA needs. A new form of file is one reader, and one entry in READERS."""

import difflib
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from raysgl.data import containers
from raysgl.data.dataset import Dataset
from raysgl.data.formats import product_tables
from raysgl.data.formats.folders import read_container, read_folder, read_picture, read_yaml_file
from raysgl.data.formats.named import DOWNLOADS, read_digits, read_download
from raysgl.data.formats.objects import Images, read_images
from raysgl.data.formats.table_files import read_table_file
from raysgl.data.formats.vectors import from_arrays, read_feature_file
from raysgl.data.pixels.images import is_picture
from raysgl.data.reading import Reading
from raysgl.data.storage import web
from raysgl.data.storage.files import absolute, filesystem, reaching
from raysgl.errors import RaysglError
from raysgl.options import TaskName
from raysgl.urls import without_query

# A location or a name, a Python object with images, or arrays under the keys of a feature file.
Source = str | Images | Mapping[str, Any]
Reader = Callable[[str, Reading], Dataset]

READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".jsonl"), read_table_file),
    **dict.fromkeys(containers.KINDS, read_container),
    **dict.fromkeys((".yaml", ".yml"), read_yaml_file),
    ".npz": lambda location, reading: _excluding(read_feature_file(location), reading),
}
_CHAINED = re.compile(r"(?:zip|tar)://(.*?)::(.+)")  # fsspec's way to name a folder in an archive


def open_data(source: Source, reading: Reading) -> Dataset:
    """List DATA's rows. A file or folder of the same name wins over a named dataset."""
    if reading.task is TaskName.DEFECTS:
        return _for_defects(source, reading)
    if isinstance(source, Mapping):
        return from_arrays(source, "array").check_not_empty("The array")
    dataset = read_images(source, reading) if isinstance(source, Images) else _read(source, reading)
    if reading.may_mean_defects and reading.task is None and product_tables.holds_defects(dataset):
        return _for_defects(source, reading.model_copy(update={"task": TaskName.DEFECTS, "keep_cells": True}))
    if reading.need_categories:
        dataset = dataset.without(dataset.table["category"] == "", "in no category")
    return dataset.check_not_empty(source if isinstance(source, str) else "DATA")


def _for_defects(source: Source, reading: Reading) -> Dataset:
    reading = reading.model_copy(update={"need_categories": False})
    dataset = None
    if not isinstance(source, Mapping):
        dataset = read_images(source, reading) if isinstance(source, Images) else _read(source, reading)
    if dataset is None or dataset.features is not None:
        raise RaysglError(
            "--task defects looks at parts of pictures, and this DATA has only features. Give the pictures."
        )
    dataset = dataset.check_not_empty(source if isinstance(source, str) else "DATA")
    return dataset if dataset.has_defects else product_tables.from_table(dataset, every_file=reading.every_file)


def _read(source: str, reading: Reading) -> Dataset:
    chained = _CHAINED.fullmatch(source)
    location = absolute(os.path.expanduser(f"{chained[2]}/{chained[1]}" if chained else source))
    with reaching(f"read {source}"):
        reader = _reader_of(location) if source else None
    if reader:
        dataset = reader(location, reading)
        dataset.source = location
        return dataset
    if source.lower() == "digits":
        return read_digits()
    if source.lower() in DOWNLOADS:
        return read_download(source.lower(), reading)
    close = difflib.get_close_matches(source, ["digits", *DOWNLOADS], n=1)
    remedy = f"Did you mean {close[0]}?" if close else "Give a folder, a table, an archive, or a name such as digits."
    raise RaysglError(f"DATA {source} does not exist. {remedy}")


def _reader_of(location: str) -> Reader | None:
    name = without_query(location).lower()
    by_suffix = next((reader for suffix, reader in READERS.items() if name.endswith(suffix)), None)
    if containers.member_at(location):
        return read_container
    if by_suffix and web.is_web(location):
        return by_suffix
    fs, path = filesystem(location)
    if fs.isdir(path):
        return read_folder
    if not fs.isfile(path):
        return None
    if by_suffix is None and is_picture(location):
        return read_picture
    if by_suffix is None:
        raise RaysglError(f"{location} is not a form of DATA. Give a folder, or a file in {', '.join(READERS)}.")
    return by_suffix


def _excluding(dataset: Dataset, reading: Reading) -> Dataset:
    if reading.exclude:
        is_excluded = dataset.table["path"].map(reading.excludes).astype(bool)
        dataset.table, dataset.account.excluded = dataset.table[~is_excluded], int(is_excluded.sum())
    return dataset
