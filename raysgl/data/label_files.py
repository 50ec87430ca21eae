"""Labels that lie in a folder's own tables: Hugging Face's, Roboflow's, Tiny ImageNet's and Kaggle's."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from raysgl.data import containers
from raysgl.data.dataset import category_name, join
from raysgl.data.ids import ImageIndex
from raysgl.data.listing import Entry
from raysgl.data.manifest import split_of
from raysgl.data.reading import Reading
from raysgl.data.splits import split_in
from raysgl.data.tables import find_meaning, list_columns, open_table
from raysgl.errors import RaysglError
from raysgl.storage.user_csv import InMemory, UserRow, user_lines

STANDARD = ("metadata.csv", "metadata.jsonl", "_classes.csv")
TINY_IMAGENET = "val_annotations.txt"
_LIKELY = re.compile(r"(?!.*submission).*(train|test|val|label|class|annotation).*\.[ct]sv", re.IGNORECASE)
MOST_GUESSES = 6


@dataclass
class Labels:
    categories: dict[str, str] = field(default_factory=dict)  # by the image's path
    splits: dict[str, str] = field(default_factory=dict)
    tables: list[str] = field(default_factory=list)  # those that gave any
    doubts: list[str] = field(default_factory=list)
    only_adds: bool = False  # to the categories that folders give


def label_files(others: Sequence[Entry], *, guess: bool) -> list[str]:
    """With `guess`, also the tables that are only named like labels."""
    names = {entry.path: posixpath.basename(entry.path) for entry in others}
    standard = [path for path, name in names.items() if name.lower() in (*STANDARD, TINY_IMAGENET)]
    likely = [path for path, name in names.items() if _LIKELY.fullmatch(name)]
    return standard or (likely if guess and len(likely) <= MOST_GUESSES else [])


def read_labels(root: str, tables: Sequence[str], images: Sequence[Entry], reading: Reading) -> Labels:
    """A table speaks of the images below its own folder. An unusable one is a doubt, unless it was asked for."""
    labels = Labels()
    for table in tables:
        try:
            _add(labels, root, table, images, reading)
        except RaysglError as error:
            if reading.category_column or reading.path_column:
                raise
            labels.doubts.append(f"No labels were taken from {table}. {error}")
    return labels


def _add(labels: Labels, root: str, table: str, images: Sequence[Entry], reading: Reading) -> None:
    folder, name = posixpath.split(table)
    below = {entry.path: entry for entry in images if not folder or entry.path.startswith(f"{folder}/")}
    index, own_split = ImageIndex(below.values()), split_in(name)
    found = 0
    for row in list(_rows(_readable(join(root, table)), reading)):
        written, category, split = row.cells["path"], row.cells["category"], split_of(row, table)
        entry = below.get(posixpath.join(folder, written)) or index.find(written, category, split or own_split)
        if not entry.problem and category and entry.path not in labels.categories:
            labels.categories[entry.path] = category_name(category)
            labels.splits[entry.path] = split
            found += 1
    if found:
        labels.tables.append(table)


def _readable(location: str) -> str:
    if (member := containers.member_at(location)) is None:
        return location
    held = InMemory(location)
    try:
        held.data = containers.read_member(member)
    except OSError as error:
        raise RaysglError(f"Cannot read {location}: {error.strerror}.") from error
    return held


def _rows(location: str, reading: Reading) -> Iterator[UserRow]:
    if location.lower().endswith(TINY_IMAGENET):
        with user_lines(location) as lines:
            for number, line in enumerate(lines, 1):
                cells = dict(zip(("path", "category"), [*line.split(), "", ""], strict=False))
                yield UserRow(number, cells, cells)
        return
    table = open_table(location, reading.columns)
    meaning = find_meaning(table, reading.columns)
    if meaning.has_labels:
        yield from meaning.rows(table)
    elif meaning.unused:
        raise RaysglError(f"{list_columns(table)} If one holds the categories, give --category-column.")
