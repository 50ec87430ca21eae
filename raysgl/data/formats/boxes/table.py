"""A table with a row for each box."""

import io
import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from raysgl.data.annotations import Annotations, Box, Changes, Corners
from raysgl.data.containers.base import Columns
from raysgl.data.dataset import category_name
from raysgl.data.formats.boxes.tree import Tree, split_of_path
from raysgl.data.formats.tables import CsvTable, Meaning, Table, find_meaning, open_table
from raysgl.data.splits import plain_split
from raysgl.data.storage import csv_files
from raysgl.data.storage.user_csv import AsWritten, InMemory, UserRow, plain_heading
from raysgl.errors import RaysglError

FORM = "a table of boxes"
LONE_CLASS = "object"  # in a table without classes
TO_CORNER, SIZED, CENTRED = "to the far corner", "with its size", "around its centre"
# Headings, after any `bbox` or `box` at their start.
GEOMETRIES = {
    ("xmin", "ymin", "xmax", "ymax"): TO_CORNER,
    ("x1", "y1", "x2", "y2"): TO_CORNER,
    ("x0", "y0", "x1", "y1"): TO_CORNER,
    ("left", "top", "right", "bottom"): TO_CORNER,
    ("x", "y", "w", "h"): SIZED,
    ("x", "y", "width", "height"): SIZED,
    ("xmin", "ymin", "width", "height"): SIZED,
    ("left", "top", "width", "height"): SIZED,
    ("xcenter", "ycenter", "width", "height"): CENTRED,
    ("cx", "cy", "w", "h"): CENTRED,
    ("",): SIZED,  # one cell with a list, as in COCO
}
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.'\s]\d{3}([,.]\d+)?")
PictureOf = Callable[[UserRow], str | None]


@dataclass(frozen=True)
class Geometry:
    headings: Sequence[str]
    style: str

    @classmethod
    def of(cls, table: Table) -> "Geometry | None":
        shortest_first = sorted(table.headings, key=len)  # so that `bbox_width` wins over the picture's `width`
        headings = {re.sub("^b?box", "", plain_heading(heading)): heading for heading in shortest_first}
        found = next((names for names in GEOMETRIES if headings.keys() >= set(names)), None)
        return cls([headings[name] for name in found], GEOMETRIES[found]) if found else None

    def cells(self, row: UserRow) -> list[str]:
        cells = [row.others.get(heading, "").strip() for heading in self.headings]
        return cells if len(cells) > 1 else re.findall(r"[^\s,;()\[\]]+", cells[0])

    def corners(self, row: UserRow) -> Corners | None:
        with suppress(ValueError):
            x, y, third, fourth = values = [float(cell.replace(",", ".")) for cell in self.cells(row)]
            if self.style == CENTRED:
                x, y = x - third / 2, y - fourth / 2
            if all(map(math.isfinite, values)):
                return (x, y, third, fourth) if self.style == TO_CORNER else (x, y, x + third, y + fourth)
        return None

    def written(self, corners: Sequence[float]) -> dict[str, str]:
        left, top, right, bottom = corners
        start = [(left + right) / 2, (top + bottom) / 2] if self.style == CENTRED else [left, top]
        end = [right, bottom] if self.style == TO_CORNER else [right - left, bottom - top]
        cells = [f"{value:.6g}" for value in (*start, *end)]
        return dict(zip(self.headings, cells if len(self.headings) > 1 else [f"[{', '.join(cells)}]"], strict=True))


@dataclass(frozen=True)
class BoxTable:
    file: str  # its path in DATA
    table: Table
    meaning: Meaning
    geometry: Geometry

    @classmethod
    def of(cls, file: str, table: Table, named: Columns) -> "BoxTable | None":
        geometry = Geometry.of(table)
        return cls(file, table, find_meaning(table, named), geometry) if geometry else None

    def rows(self) -> Iterator[UserRow]:
        return self.meaning.rows(self.table)

    def is_box(self, row: UserRow) -> bool:
        """A row without any corner only lists its picture."""
        return any(self.geometry.cells(row))

    def box(self, row: UserRow) -> Box:
        name = category_name(row.cells.get("category", LONE_CLASS))
        if (corners := self.geometry.corners(row)) is None:
            return Box(name, problem=f"The corners on line {row.line} are not four numbers.")
        return Box(name, corners, "" if name else "It names no class.")


def _check_separators(table: BoxTable) -> None:
    """`1,100` is a decimal only if the table's other numbers have decimal commas."""
    numbers = [(row.line, cell) for row in table.rows() for cell in table.geometry.cells(row)]
    plain = [cell for _, cell in numbers if not _MAYBE_THOUSANDS.fullmatch(cell)]
    decimal_mark = "," if any("," in cell for cell in plain) else "."
    for line, cell in numbers:
        if _MAYBE_THOUSANDS.fullmatch(cell) and not cell.lstrip("-").replace(decimal_mark, "", 1).isdigit():
            raise RaysglError(
                f"{table.file} line {line} has the corner {cell!r}. Save it without thousands separators, "
                "and with decimal points."
            )


def annotations_of(tables: Sequence[BoxTable], picture_of: Callable[[BoxTable, UserRow], str | None]) -> Annotations:
    annotations = Annotations(FORM, [], used=[table.file for table in tables])
    for table in tables:
        _check_separators(table)
        for row in table.rows():
            if (picture := picture_of(table, row)) is None:
                annotations.missing.append(row.cells["path"])
            elif annotations.files.setdefault(picture, table.file) == table.file:
                annotations.splits[picture] = plain_split(row.cells.get("split", "")) or split_of_path(table.file)
                annotations.boxes[picture] += [table.box(row)] if table.is_box(row) else []
    boxes = [box for own in annotations.boxes.values() for box in own]
    annotations.classes = sorted({box.category for box in boxes} - {""})
    annotations.in_shares = 2 * sum(max(box.corners) <= 1.5 for box in boxes) > len(boxes)
    annotations.missing = list(dict.fromkeys(annotations.missing))
    return annotations


def load(tree: Tree) -> Annotations | None:
    """From the tables in a folder."""
    annotations = annotations_of(_tables_in(tree), lambda table, row: tree.picture_named(row.cells["path"], table.file))
    return annotations if annotations.count else None


def rewritten(annotations: Annotations, tree: Tree, changes: Changes) -> Iterator[tuple[str, bytes]]:
    for table in _tables_in(tree):

        def picture_of(row: UserRow, file: str = table.file) -> str | None:
            return tree.picture_named(row.cells["path"], file)

        yield table.file, rewritten_table(table, picture_of, annotations, changes, is_moved=False)


class _Written(NamedTuple):
    """A row of an export's table."""

    source: UserRow | None
    changes: dict[str, str]  # by heading
    is_new: bool = False  # then it has only those of its source's cells that describe the picture


def rewritten_table(
    table: BoxTable, picture_of: PictureOf, annotations: Annotations, changes: Changes, *, is_moved: bool
) -> bytes:
    """With the user's own columns, cells and separator. If `is_moved`, a picture goes by its path in the export."""
    meaning, rows = table.meaning, []
    first_rows: dict[str, _Written] = {}
    counts: Counter[str] = Counter()
    for row in table.rows():
        if (picture := picture_of(row)) is None or picture not in changes.exported:
            continue
        path = changes.exported[picture] if is_moved else changes.relocated(row.cells["path"], picture)
        changed = {meaning.path: path} if path != row.cells["path"] else {}
        first_rows.setdefault(picture, _Written(row, changed))
        edit, position = changes.edits.get(picture), counts[picture]
        if table.is_box(row) and edit and annotations.files[picture] == table.file:
            counts[picture] += 1
            if position in edit.removed:
                continue
            if meaning.category and position in edit.relabelled:
                changed = changed | {meaning.category: edit.relabelled[position]}
        rows.append(_Written(row, changed))

    all_cells = [meaning.cells(row) | {meaning.path: row.cells["path"]} for row in table.rows()]
    has_commas = any("," in cell for row in table.rows() for cell in table.geometry.cells(row))
    for picture, edit in changes.edits.items():
        if annotations.files.get(picture, annotations.used[0]) == table.file:
            path = posixpath.relpath(picture, posixpath.dirname(table.file) or ".")
            source, changed, _ = first_rows.get(picture, _Written(None, {meaning.path: path}))
            sides = edit.size * 2 if annotations.in_shares else (1,) * 4
            for box in edit.added:
                corners = table.geometry.written(
                    [corner / side for corner, side in zip(box.corners, sides, strict=True)]
                )
                corners = {heading: cell.replace(".", ",") if has_commas else cell for heading, cell in corners.items()}
                rows.append(_Written(source, changed | {meaning.category or "": box.category} | corners, is_new=True))
    return _as_file(table, rows, _of_pictures(all_cells, meaning.path))


def _as_file(table: BoxTable, rows: list[_Written], of_pictures: set[str]) -> bytes:
    meaning = table.meaning
    if isinstance(table.table, CsvTable):
        own = AsWritten.of(table.table.name, meaning.path)
        lines = (
            own.row(source.line if source else None, changes, of_pictures if is_new else None)
            for source, changes, is_new in rows
        )
        return (own.head + "".join(lines)).encode()
    records = []
    for source, changes, is_new in rows:
        cells = meaning.cells(source) | {meaning.path: source.cells["path"]} if source else {}
        records.append(
            {heading: cell for heading, cell in cells.items() if heading in of_pictures or not is_new} | changes
        )
    csv_files.write_table(pd.DataFrame(records, columns=table.table.headings, dtype=str), file := io.BytesIO())
    return file.getvalue()


def _of_pictures(rows: list[dict[str, str]], path: str) -> set[str]:
    """The columns that describe a picture, such as its width: they have one value for each."""
    if not rows:
        return {path}
    varieties = pd.DataFrame(rows).groupby(path).nunique().max()
    return {path, *varieties.index[varieties <= 1]}


def _tables_in(tree: Tree) -> list[BoxTable]:
    tables = []
    for file in tree.loose(".csv"):
        with suppress(RaysglError):  # it is some other table
            location = InMemory(file)
            location.data = tree.read(file)
            tables.append(BoxTable.of(file, open_table(location, Columns()), Columns()))
    return [table for table in tables if table]
