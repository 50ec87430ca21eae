"""DATA as a CSV file of paths and categories."""

import ntpath
import os
import posixpath
import unicodedata
from dataclasses import replace

import pandas as pd

from raysgl.data.dataset import SPLITS, Dataset, category_name
from raysgl.data.folders import Entry, describe_file
from raysgl.errors import RaysglError
from raysgl.storage.files import is_url
from raysgl.storage.tables import read_user_rows

COLUMNS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "category": ("category", "label", "class", "classname"),
    "split": ("split",),
}


def read_manifest(location: str, *, need_categories: bool = True) -> Dataset:
    root, name = posixpath.split(location)
    dataset = Dataset(pd.DataFrame(), name, root=root)
    rows, seen = [], set()
    for line, cells in read_user_rows(location, COLUMNS, ["path", "category"] if need_categories else ["path"]):
        split = cells.get("split", "").lower()
        if split and split not in SPLITS:
            raise RaysglError(f"{location} line {line} has the split {cells['split']!r}. Use train, test or val.")
        entry = _find(cells["path"], dataset) if cells["path"] else Entry(f"line {line}", problem="no path")
        category = category_name(cells.get("category", ""))
        # One file under two categories or splits is two rows: that is a finding, and `clean` reports it.
        identity = (posixpath.normpath(dataset.locate(entry.path)), category, SPLITS.get(split, ""))
        if entry.problem or identity in seen:
            dataset.skipped.append((entry.path, entry.problem or "listed twice"))
        else:
            seen.add(identity)
            rows.append((entry.path, category, identity[2], entry.size, entry.stamp))
    return replace(dataset, table=pd.DataFrame(rows, columns=["path", "category", "split", "size", "stamp"]))


def _find(written: str, dataset: Dataset) -> Entry:
    """The file that a path means, whichever system wrote it."""
    slashes = written.replace("\\", "/")
    for path in dict.fromkeys([written, slashes, *(unicodedata.normalize(form, slashes) for form in ("NFC", "NFD"))]):
        entry = describe_file(path, dataset.locate(path))
        if not entry.problem:
            return entry
    if os.name != "nt" and ntpath.splitdrive(written)[0] and not is_url(written):
        return Entry(written, problem="a path on a Windows drive; make it relative to the CSV file")
    return entry._replace(path=written)
