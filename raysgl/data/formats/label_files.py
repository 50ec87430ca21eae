"""Labels that lie in a folder's own tables: Hugging Face's, Roboflow's, FiftyOne's, Tiny ImageNet's and Kaggle's."""

import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from raysgl.data import containers
from raysgl.data.dataset import category_name, join
from raysgl.data.formats.listing import Entry
from raysgl.data.formats.lookup import ImageIndex
from raysgl.data.formats.manifest import split_of
from raysgl.data.formats.tables import FrameTable, Meaning, Table, find_meaning, list_columns, open_table
from raysgl.data.reading import Reading
from raysgl.data.splits import split_in
from raysgl.data.storage.user_csv import InMemory, user_lines
from raysgl.errors import RaysglError
from raysgl.urls import shown_url

STANDARD = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")
FIFTYONE = "labels.json"
TINY_IMAGENET = "val_annotations.txt"
_LIKELY = re.compile(
    r"(?!.*submission).*(train|test|val|label|class|annotation).*\.([ct]sv|jsonl|parquet)", re.IGNORECASE
)
MOST_GUESSES = 6


@dataclass
class Labels:
    categories: dict[str, str] = field(default_factory=dict)  # by the image's path
    splits: dict[str, str] = field(default_factory=dict)
    cells: dict[str, dict[str, str]] = field(default_factory=dict)
    listed_by: dict[str, str] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)  # those that named any image
    columns: list[str] = field(default_factory=list)  # their further ones
    skipped: list[tuple[str, str]] = field(default_factory=list)  # rows
    doubts: list[str] = field(default_factory=list)
    only_adds: bool = False  # to the categories that folders give


def label_files(others: Sequence[Entry], *, guess: bool) -> list[str]:
    """With `guess`, also the tables that are only named like labels. The outermost come first."""
    paths = sorted((entry.path for entry in others), key=lambda path: path.count("/"))
    names = {path: posixpath.basename(path).lower() for path in paths}
    standard = [path for path, name in names.items() if name in (*STANDARD, TINY_IMAGENET)]
    likely = [path for path, name in names.items() if _LIKELY.fullmatch(name) or name == FIFTYONE]
    return standard or (likely if guess and len(likely) <= MOST_GUESSES else [])


def read_labels(root: str, tables: Sequence[str], images: Sequence[Entry], reading: Reading, *, wanted: bool) -> Labels:
    """A table speaks of the images below its own folder. An unusable one is a doubt, unless it was asked for.

    `wanted` says that nothing else gives the categories.
    """
    labels = Labels()
    for path in tables:
        try:
            table = _open(_readable(join(root, path)), reading)
            meaning = find_meaning(table, reading.columns)
            _add(labels, path, table, meaning, images, reading)
        except RaysglError as error:
            if reading.category_column or reading.path_column:
                raise
            labels.doubts.append(f"No labels were taken from {path}. {error}")
            continue
        if wanted and not meaning.has_labels and meaning.unused:
            labels.doubts.append(
                f"No labels were taken from {path}. {list_columns(table)} "
                "If one holds the categories, give --category-column."
            )
    return labels


def _add(labels: Labels, path: str, table: Table, meaning: Meaning, images: Sequence[Entry], reading: Reading) -> None:
    folder, name = posixpath.split(path)
    below = {entry.path: entry for entry in images if not folder or entry.path.startswith(f"{folder}/")}
    index, own_split = ImageIndex(below.values()), split_in(name)
    named: set[str] = set()
    skipped = []
    for row, split in [(row, split_of(row, path)) for row in meaning.rows(table)]:
        written, category = row.cells["path"], row.cells.get("category", "")
        entry = below.get(posixpath.join(folder, written)) or index.find(written, category, split or own_split)
        if entry.problem or entry.path in named:
            if not reading.excludes(posixpath.join(folder, written)):
                skipped.append((f"{path} line {row.line}", f"{shown_url(written)}: {entry.problem or 'listed twice'}"))
            continue
        named.add(entry.path)
        labels.listed_by.setdefault(entry.path, path)
        if split:
            labels.splits.setdefault(entry.path, split)
        if category:
            labels.categories.setdefault(entry.path, category_name(category))
        if reading.keep_cells:
            labels.cells[entry.path] = meaning.cells(row) | labels.cells.get(entry.path, {})
    if named:
        labels.tables.append(path)
        labels.skipped += skipped
        labels.columns = list(dict.fromkeys([*labels.columns, *meaning.further(table)]))


def _readable(location: str) -> str:
    if (member := containers.member_at(location)) is None:
        return location
    held = InMemory(location)
    try:
        held.data = containers.read_member(member)
    except OSError as error:
        raise RaysglError(f"Cannot read {location}: {error.strerror}.") from error
    return held


def _open(location: str, reading: Reading) -> Table:
    if location.lower().endswith(TINY_IMAGENET):
        with user_lines(location) as lines:
            rows = [line.split(maxsplit=2) for line in map(str.strip, lines) if line]
        return FrameTable(pd.DataFrame(rows).rename(columns={0: "path", 1: "category", 2: "box"}), location)
    if location.lower().endswith(FIFTYONE):
        return _fiftyone_table(location)
    return open_table(location, reading.columns)


def _fiftyone_table(location: str) -> Table:
    """A label is a name, a number into `classes`, or a record with one of those."""
    with user_lines(location) as lines:
        text = lines.read()
    try:
        stored = json.loads(text)
        classes = dict(enumerate(stored.get("classes") or ()))
        rows = []
        for name, value in stored["labels"].items():
            record = dict(value) if isinstance(value, dict) else {"label": value}
            if isinstance(record["label"], int):
                record["label"] = classes.get(record["label"], record["label"])
            rows.append(record | {"path": name})
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        raise RaysglError("It may hold labels, but not as FiftyOne writes them. Give a table as DATA.") from None
    return FrameTable(pd.DataFrame(rows, dtype=object), location)
