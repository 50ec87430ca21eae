"""Which reader a DATA needs. A new form of DATA is one branch of `open_data`."""

import difflib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from raysgl.data.dataset import Dataset
from raysgl.data.folders import read_folder
from raysgl.data.manifest import read_manifest
from raysgl.data.named import DOWNLOADS, read_digits, read_download
from raysgl.data.vectors import from_arrays, read_feature_file
from raysgl.errors import RaysglError
from raysgl.storage.files import absolute, filesystem, reaching

# A location or a name, or arrays under the keys of a feature file.
Source = str | Mapping[str, Any]


def open_data(
    source: Source, cache_dir: Path, *, need_categories: bool = True, moved: Mapping[str, str] | None = None
) -> Dataset:
    """List DATA's rows. A file or folder of the same name wins over a named dataset."""
    if not isinstance(source, str):
        return from_arrays(source, "array").check_not_empty("The array")
    location = absolute(os.path.expanduser(source))
    fs, path = filesystem(location)
    with reaching(f"read {source}"):
        is_folder, is_file = bool(source) and fs.isdir(path), fs.isfile(path)
    if is_folder:
        dataset = read_folder(location, moved)
    elif is_file and path.lower().endswith((".csv", ".tsv")):
        dataset = read_manifest(location, need_categories=need_categories)
    elif is_file and path.lower().endswith(".npz"):
        dataset = read_feature_file(location)
    elif is_file:
        raise RaysglError(f"{source} is not a form of DATA. Give a folder of images, a .csv file or an .npz file.")
    elif source.lower() == "digits":
        dataset = read_digits()
    elif source.lower() in DOWNLOADS:
        dataset = read_download(source.lower(), cache_dir)
    else:
        close = difflib.get_close_matches(source, ["digits", *DOWNLOADS], n=1)
        remedy = (
            f"Did you mean {close[0]}?" if close else "Give a folder, a .csv or .npz file, or a name such as digits."
        )
        raise RaysglError(f"DATA {source} does not exist. {remedy}")
    if is_folder or is_file:
        dataset.source = location
    if need_categories:
        dataset = dataset.without(dataset.table["category"] == "", "in no category")
    return dataset.check_not_empty(source)
