"""Tables of images and labels, from a CSV file, JSON Lines or pandas, and which of their columns say what."""

import itertools
import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
import pyarrow.parquet as pq

from raysgl.data.containers.base import Columns
from raysgl.data.containers.parquets import with_class_names
from raysgl.data.formats.listing import IMAGE_SUFFIXES
from raysgl.data.storage.csv_files import cell_text
from raysgl.data.storage.files import reaching
from raysgl.data.storage.user_csv import (
    HEADER_LINES,
    UserRow,
    open_user_file,
    plain_heading,
    possible_headers,
    read_user_rows,
    user_lines,
)
from raysgl.errors import RaysglError, some_of
from raysgl.urls import without_query

# Headings, best first.
PATHS = ("path", "filepath", "imagepath", "file", "filename", "image")
MORE_PATHS = ("filepaths", "imgpath", "url", "imageurl", "imagename", "imagefile", "imageid", "img", "imgid", "id")
CATEGORIES = ("category", "label", "class", "classname")
MORE_CATEGORIES = ("labels", "labelname", "categoryname", "classid", "categoryid", "target", "species", "breed")
SPLIT = "split"
SAMPLE = 1000  # rows that show what a column holds
SEVERAL = "\0"  # in place of a category


class Table(Protocol):
    name: str
    headings: list[str]

    def rows(self, columns: Mapping[str, str]) -> Iterator[UserRow]:
        """`columns` has the heading for each key that the rows are to have. The other cells are in `others`."""


class CsvTable:
    def __init__(self, location: str, named: Columns) -> None:
        self.name = location
        paths = {plain_heading(named.path)} if named.path else {*PATHS, *MORE_PATHS}
        categories = {plain_heading(named.category)} if named.category else {*CATEGORIES, *MORE_CATEGORIES}

        def likeness(cells: list[str]) -> tuple[int, int]:
            headings = set(map(plain_heading, cells))
            known = bool(headings & paths) + bool(headings & categories)
            return known, min(len(cells), 2)

        self.headings = max(possible_headers(location), key=likeness, default=[])
        if not self.headings or any(map(_names_an_image, self.headings)):
            raise RaysglError(
                f"{location} has no header in its first {HEADER_LINES} lines. Add one, such as `path,category`."
            )

    def rows(self, columns: Mapping[str, str]) -> Iterator[UserRow]:
        return read_user_rows(self.name, {key: [plain_heading(name)] for key, name in columns.items()}, list(columns))


class FrameTable:
    def __init__(self, frame: pd.DataFrame, name: str) -> None:
        self.name, self._frame = name, frame.rename(columns=str)
        self.headings = list(self._frame.columns)
        if len(set(self.headings)) < len(self.headings):
            raise RaysglError(f"{name} has two columns of one name. Keep one.")

    def rows(self, columns: Mapping[str, str]) -> Iterator[UserRow]:
        for line, values in enumerate(self._frame.itertuples(index=False, name=None), 1):
            by_heading = dict(zip(self.headings, values, strict=True))
            verbatim = {key: _text(by_heading[heading]) for key, heading in columns.items()}
            cells = {key: text if key == "path" else text.strip() for key, text in verbatim.items()}
            others = {name: cell_text(value) for name, value in by_heading.items() if name not in columns.values()}
            yield UserRow(line, cells, verbatim, others)


def open_table(location: str, named: Columns) -> Table:
    suffix = posixpath.splitext(without_query(location))[1].lower()
    if suffix == ".parquet":
        with reaching(f"read {location}"), open_user_file(location) as file:
            records = with_class_names(pq.read_table(file)).to_pylist()
    elif suffix == ".jsonl":
        with user_lines(location) as lines:
            records = [_record(line, number, location) for number, line in enumerate(lines, 1) if line.strip()]
    else:
        return CsvTable(location, named)
    return FrameTable(pd.DataFrame(records, dtype=object), location)


@dataclass(frozen=True)
class Meaning:
    """The headings of a table's columns, by what they say."""

    path: str
    category: str | None = None
    one_hot: Sequence[str] = ()  # each is a category, and holds 0 or 1
    split: str | None = None
    unused: Sequence[str] = ()

    @property
    def has_labels(self) -> bool:
        return bool(self.category or self.one_hot)

    def cells(self, row: UserRow) -> dict[str, str]:
        """By heading, all that a row says besides its path, since folders may overrule its label."""
        named = {self.category: row.cells.get("category", ""), self.split: row.cells.get(SPLIT, "")}
        return row.others | {heading: text for heading, text in named.items() if heading}

    def further(self, table: Table) -> list[str]:
        """The headings of the columns that say none of these things."""
        return [name for name in table.headings if name not in (self.path, self.category, self.split, *self.one_hot)]

    def __str__(self) -> str:
        labels = f"`{self.category}`" if self.category else "the 0/1 columns"
        return f"paths in `{self.path}`, categories in {labels}" if self.has_labels else f"paths in `{self.path}`"

    def rows(self, table: Table) -> Iterator[UserRow]:
        """With the keys `path`, `category` and `split`, where the table has them."""
        named = {"path": self.path, "category": self.category, SPLIT: self.split}
        columns = {key: heading for key, heading in named.items() if heading}
        for row in table.rows(columns | {str(number): name for number, name in enumerate(self.one_hot)}):
            if self.one_hot:
                chosen = [name for number, name in enumerate(self.one_hot) if _is_one(row.cells[str(number)])]
                row.cells["category"] = SEVERAL if len(chosen) > 1 else "".join(chosen)
            yield row


def find_meaning(table: Table, named: Columns, *, guess: bool = True) -> Meaning:
    """Without `guess`, a column under a usual path heading needs a usual category heading beside it."""
    path = _named(table, named.path, "--path-column") or _known(table, PATHS)
    category = _named(table, named.category, "--category-column") or _known(table, CATEGORIES)
    split = _known(table, [SPLIT])
    if path and category:
        return Meaning(path, category, split=split)
    sample = _sample(table)
    guess = guess or not path
    path = path or _path_column(table, sample)
    others = {heading: values for heading, values in sample.items() if heading not in (path, split)}
    category = category or (_known(table, MORE_CATEGORIES) if guess else None)
    flags = [heading for heading, values in others.items() if {*values} <= {"0", "1", "0.0", "1.0"}]
    if category:
        return Meaning(path, category, split=split)
    if len(flags) > 1 and _are_exclusive([others[heading] for heading in flags], len(flags) == len(others)):
        return Meaning(path, one_hot=flags, split=split)
    if guess and len(others) == 1 and all(2 * len({*values}) <= len(values) for values in others.values()):
        return Meaning(path, next(iter(others)), split=split)
    return Meaning(path, split=split, unused=list(others))


def list_columns(table: Table) -> str:
    return f"Its columns are: {some_of(table.headings, 40)}."


def _sample(table: Table) -> dict[str, list[str]]:
    headings = list({plain_heading(heading): heading for heading in table.headings}.values())
    rows = list(itertools.islice(table.rows({heading: heading for heading in headings}), SAMPLE))
    return {heading: [row.cells[heading] for row in rows] for heading in headings}


def _path_column(table: Table, sample: Mapping[str, list[str]]) -> str:
    holding = [heading for heading, values in sample.items() if 2 * sum(map(_names_an_image, values)) > len(values)]
    path = holding[0] if len(holding) == 1 else _known(table, MORE_PATHS)
    if path is None:
        raise RaysglError(
            f"Cannot tell which column of {table.name} names the images. {list_columns(table)} Give --path-column."
        )
    return path


def _are_exclusive(columns: list[list[str]], are_all: bool) -> bool:
    """Whether most rows have a single 1. Beside other columns, all must."""
    single = [sum(map(_is_one, row)) == 1 for row in zip(*columns, strict=True)]
    return 2 * sum(single) > len(single) if are_all else all(single)


def _known(table: Table, names: Sequence[str]) -> str | None:
    headings = {plain_heading(heading): heading for heading in table.headings}
    return next((headings[name] for name in names if name in headings), None)


def _named(table: Table, name: str | None, option: str) -> str | None:
    found = _known(table, [plain_heading(name)]) if name else None
    if name and not found:
        raise RaysglError(f"{table.name} has no column {name!r} for {option}. {list_columns(table)}")
    return found


def _names_an_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES) or "://" in cell


def _is_one(cell: str) -> bool:
    return cell in ("1", "1.0")


def _record(line: str, number: int, location: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line).items())
    except (ValueError, AttributeError, RecursionError):
        raise RaysglError(f"{location} line {number} is not a JSON object.") from None


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return SEVERAL if len(value) > 1 else "".join(map(_text, value))
    if isinstance(value, dict) and "path" in value:  # Hugging Face's image
        return _text(value["path"])
    return cell_text(value)
