"""DATA as a CSV file of paths and categories."""

import ntpath
import os
import posixpath
import unicodedata

import pandas as pd

from raysgl.data.dataset import SPLITS, Dataset, category_name, hide_secrets, join
from raysgl.data.folders import Entry, describe_file
from raysgl.errors import RaysglError, redact
from raysgl.storage.files import is_url
from raysgl.storage.user_csv import UserRow, read_user_rows

COLUMNS = {
    "path": ("path", "filepath", "imagepath", "file", "filename", "image"),
    "category": ("category", "label", "class", "classname"),
    "split": ("split",),
}


def read_manifest(location: str, *, need_categories: bool = True) -> Dataset:
    root, name = posixpath.split(location)
    rows, skipped, seen = [], [], set()
    for row in read_user_rows(location, COLUMNS, ["path", "category"] if need_categories else ["path"]):
        split = _split(row, location)
        entry = _find(row, root)
        category = _category(row, entry.path)
        # One file under two categories or splits is two rows: that is a finding, and `clean` reports it.
        identity = (posixpath.normpath(join(root, entry.path)), category, split)
        if entry.problem or identity in seen:
            skipped.append((redact(entry.path), entry.problem or "listed twice"))
        else:
            seen.add(identity)
            rows.append((entry.path, category, split, entry.size, entry.stamp))
    table = pd.DataFrame(rows, columns=["path", "category", "split", "size", "stamp"])
    locations = hide_secrets(table)
    return Dataset(table, name, root=root, skipped=skipped, locations=locations)


def _split(row: UserRow, location: str) -> str:
    written = row.cells.get("split", "").strip()
    if written and written.lower() not in SPLITS:
        raise RaysglError(f"{location} line {row.line} has the split {written!r}. Use train, test or val.")
    return SPLITS.get(written.lower(), "")


def _category(row: UserRow, path: str) -> str:
    """Spaces at its ends are a slip, unless the image's folder has them too."""
    verbatim = row.verbatim.get("category", "")
    is_folder_name = verbatim in path.split("/")[:-1]
    return category_name(verbatim if is_folder_name else row.cells.get("category", ""))


def _find(row: UserRow, root: str) -> Entry:
    """The file that a path means, whichever system wrote it."""
    written = row.cells["path"]
    if not written:
        return Entry(f"line {row.line}", problem="no path")
    slashes = written.strip().replace("\\", "/")
    accents = [unicodedata.normalize(form, slashes) for form in ("NFC", "NFD")]
    for path in dict.fromkeys([written, slashes, *accents, row.verbatim["path"]]):
        entry = describe_file(path, join(root, path))
        if not entry.problem:
            return entry
    if os.name != "nt" and ntpath.splitdrive(written)[0] and not is_url(written):
        return Entry(written, problem="a path on a Windows drive; make it relative to the CSV file")
    return entry._replace(path=written)
