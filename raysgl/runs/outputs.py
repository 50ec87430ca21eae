"""Where a command may write, and its list of what it skipped."""

import os
import posixpath

import pandas as pd

from raysgl.compute.jobs import check_lasting
from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.data.sidecars import paths_of
from raysgl.data.storage import csv_files, files
from raysgl.errors import RaysglError, some_of
from raysgl.runs.files import MARKER, Folder
from raysgl.runs.folder import RunFolder
from raysgl.runs.origin import same_place
from raysgl.runs.ownership import may_be_replaced
from raysgl.urls import is_url, shown_url


def check_output(out: str, *, folder: bool) -> None:
    check_lasting(out, "--out", "/shared/runs/name")
    files.check_writable(out, folder=folder)


def check_output_file(out: str) -> None:
    """It replaces an earlier output, and neither a user's file nor a run's."""
    check_output(out, folder=False)
    location = files.absolute(out) if is_url(out) else files.with_slashes(os.path.realpath(files.absolute(out)))
    folder, name = posixpath.split(location)
    above, inner = posixpath.split(folder)
    for run, within in ((folder, name), (above, f"{inner}/{name}")):
        if not run.endswith(":") and Folder(run).exists(MARKER) and RunFolder(run).owns(within):
            raise RaysglError(f"{out} is one of the files of the run {shown_url(run)}. Give --out another name.")
    check_replaceable(out)


def check_table_output(out: str) -> None:
    """For a command that lists what it skipped beside its output."""
    check_output_file(out)
    check_replaceable(_skipped_beside(out))


def check_replaceable(location: str) -> None:
    if not may_be_replaced(location):
        raise RaysglError(f"{location} exists, and raysgl did not write it. Choose another name, or move it away.")


def _skipped_beside(out: str) -> str:
    return f"{posixpath.splitext(out)[0]}.skipped.csv"


def check_apart_from_data(out: str, dataset: Dataset) -> None:
    location = files.absolute(out)
    if not is_url(out) and not os.path.exists(location):
        return
    own = [*dataset.table["path"].tolist(), *paths_of(dataset.sidecars), *dataset.account.label_files]
    name = posixpath.basename(location)
    places = [dataset.source or "", *(dataset.locate(path) for path in own if path.endswith(name))]
    if any(same_place(place, location) for place in places):
        raise RaysglError("--out would overwrite DATA, or one of its files. Give it another name.")


def report_skipped(dataset: Dataset, location: str | None, progress: Progress) -> pd.DataFrame:
    """The table of what could not be used. The caller writes it to `location`."""
    if dataset.skipped:
        first = some_of((f"{path}: {reason}" for path, reason in dataset.skipped), 1)
        where = f" See {location}" if location else ""
        progress.warn(f"Skipped {len(dataset.skipped)} ({first}).{where}")
    return pd.DataFrame(dataset.skipped, columns=["path", "reason"])


def write_skipped_beside(out: str, dataset: Dataset, progress: Progress) -> pd.DataFrame:
    """For a command whose output is one file. A list from an earlier time is not left stale."""
    location = _skipped_beside(out)
    table = report_skipped(dataset, location, progress)
    fs, path = files.filesystem(location)
    if dataset.skipped or fs.exists(path):
        with files.writing(location) as file:
            csv_files.write_table(table, file)
    return table
