"""DATA as a table of images and their categories."""

import contextlib
import ntpath
import os
import posixpath
import unicodedata
from collections.abc import Iterator, Sequence

import pandas as pd

from raysgl.data.dataset import COLUMNS, Account, BrokenImage, Dataset, category_name, hide_secrets, join, shown_paths
from raysgl.data.formats.listing import IMAGE_SUFFIXES, Entry, describe_file, describe_files, is_litter, list_files
from raysgl.data.formats.lookup import ImageIndex
from raysgl.data.formats.tables import SEVERAL, Table, find_meaning, list_columns
from raysgl.data.reading import Reading
from raysgl.data.sidecars import Sidecars, attach
from raysgl.data.splits import plain_split, split_in
from raysgl.data.storage import web
from raysgl.data.storage.files import absolute, filesystem
from raysgl.data.storage.user_csv import UserRow
from raysgl.errors import RaysglError
from raysgl.urls import is_url

IN_SEVERAL = "in several categories"


def read_table(table: Table, root: str, name: str, reading: Reading) -> Dataset:
    """Paths start at --images, or else at `root`."""
    meaning = find_meaning(table, reading.columns, guess=reading.need_categories)
    if meaning.unused and reading.need_categories and reading.category_depth != 0:
        raise RaysglError(
            f"Cannot tell which column of {table.name} holds the categories. {list_columns(table)} "
            "Give --category-column, or --category-depth 0 if all are of one."
        )
    root = (
        images_folder(reading.images) if reading.images else _where_paths_start(next(meaning.rows(table), None), root)
    )
    is_labelled = meaning.has_labels and reading.category_depth != 0
    lone_category = category_name(posixpath.splitext(name)[0]) if reading.need_categories else ""
    found = list(files_of(list(meaning.rows(table)), table.name, root))
    shown = shown_paths(entry.path for _, entry in found)  # dead links too, so that none shifts another's number
    rows, cells, skipped, broken, seen = [], [], [], [], set()
    account = Account(f"a table with {meaning}", columns=meaning.further(table))
    for row, entry in found:
        path = shown.get(entry.path, entry.path)
        category = _category(row, entry.path) if is_labelled else lone_category
        split = split_of(row, table.name)
        # One file under two categories or splits is two rows: that is a finding, and `clean` reports it.
        identity = (posixpath.normpath(join(root, entry.path)), category, split)
        if reading.excludes(entry.path):
            account.excluded += 1
        elif entry.problem:
            skipped.append((path, entry.problem))
            broken.append(BrokenImage(path, category, split, "", entry.problem))
        elif identity in seen or category == SEVERAL:
            skipped.append((path, IN_SEVERAL if category == SEVERAL else "listed twice"))
        else:
            seen.add(identity)
            rows.append((entry.path, category, split, entry.size, entry.stamp))
            if reading.keep_cells:
                cells.append(meaning.cells(row))
    if skipped and not rows and not is_url(skipped[0][0]):
        raise RaysglError(
            f"{table.name} names no image that can be used (the first, {': '.join(skipped[0])}). "
            f"{list_columns(table)} Give the images' folder with --images, or their column with --path-column."
        )
    frame = pd.DataFrame(rows, columns=COLUMNS)
    if reading.keep_cells:
        frame["cells"] = cells
    return Dataset(
        frame,
        name,
        root=root,
        unfiled=not is_labelled,
        account=account,
        sidecars=sidecars_beside(root, frame["path"].tolist()),
        skipped=skipped,
        broken=broken,
        locations=hide_secrets(frame, shown),
    )


def _where_paths_start(first: UserRow | None, beside: str) -> str:
    """A table in a folder of its own may name its pictures from the folder above."""
    if first is None or is_url(beside) or "/" not in (path := first.cells["path"].replace("\\", "/")):
        return beside
    above = posixpath.dirname(beside)
    return above if not os.path.exists(join(beside, path)) and os.path.isfile(join(above, path)) else beside


def sidecars_beside(root: str, paths: Sequence[str]) -> Sidecars:
    """Of the pictures that a table names, where they lie on this machine. What it does not name is no picture."""
    named = set(paths)
    files = []
    for directory in {posixpath.dirname(path) for path in named}:
        if not is_url(folder := join(root, directory)):
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                files += [posixpath.join(directory, entry.name) for entry in entries if entry.is_file()]
    files = sorted(path for path in files if path not in named and not is_litter(posixpath.basename(path)))
    images = [path for path in files if path.lower().endswith(IMAGE_SUFFIXES)]
    others = [path for path in files if not path.lower().endswith(IMAGE_SUFFIXES)]
    found = attach([*named, *images], others).sidecars if files else {}
    return {path: [one for one in own if one.path not in named] for path, own in found.items() if path in named}


def split_of(row: UserRow, table: str) -> str:
    written = row.cells.get("split", "").strip()
    if written and not plain_split(written):
        raise RaysglError(f"{table} line {row.line} has the split {written!r}. Use train, test or val.")
    return plain_split(written)


def images_folder(given: str) -> str:
    fs, path = filesystem(folder := absolute(given))
    if not web.is_web(folder) and not fs.isdir(path):
        raise RaysglError(f"--images {given} is not a folder.")
    return folder


def _category(row: UserRow, path: str) -> str:
    """Spaces at its ends are a slip, unless the image's folder has them too."""
    verbatim = row.verbatim.get("category", "")
    is_folder_name = bool(verbatim) and verbatim in path.split("/")[:-1]
    return category_name(verbatim if is_folder_name else row.cells.get("category", ""))


def files_of(rows: list[UserRow], table: str, root: str) -> Iterator[tuple[UserRow, Entry]]:
    """If no path leads to a file, they are ids, and are looked for in every folder below `root`."""
    as_written = describe_files([join(root, row.cells["path"]) for row in rows])
    entries = [_entry(row, root, entry) for row, entry in zip(rows, as_written, strict=True)]
    can_search = not web.is_web(root) and not any(is_url(row.cells["path"]) for row in rows)
    if rows and can_search and all(entry.problem for entry in entries):
        index, own_split = ImageIndex(list_files(root)), split_in(posixpath.basename(table)) or "train"
        for number, row in enumerate(rows):
            entry = index.find(row.cells["path"], row.cells.get("category", ""), split_of(row, table) or own_split)
            entries[number] = entries[number] if entry.problem == "no such file" else entry
    return zip(rows, entries, strict=True)


def _entry(row: UserRow, root: str, as_written: Entry) -> Entry:
    """The file that a path means, whichever system wrote it."""
    written = row.cells["path"]
    if not written:
        return Entry(f"line {row.line}", problem="no path")
    if not as_written.problem or is_url(written):
        return as_written._replace(path=written.replace(os.path.sep, "/"))
    slashes = written.strip().replace("\\", "/")
    accents = [unicodedata.normalize(form, slashes) for form in ("NFC", "NFD")]
    for path in dict.fromkeys([slashes, *accents, row.verbatim["path"]]):
        if path != written and not (entry := describe_file(path, join(root, path))).problem:
            return entry
    if os.name != "nt" and ntpath.splitdrive(written)[0]:
        return Entry(written, problem="a path on a Windows drive; make it relative to the CSV file")
    return as_written._replace(path=written)
