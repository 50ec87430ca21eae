"""Parquet files with image bytes, as Hugging Face writes them. A member's name starts with its row's number."""

import bisect
import itertools
import json
import posixpath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from raysgl.data.containers.base import LABEL_NAMES, Columns, Container, LimitError, Members
from raysgl.data.storage.csv_files import cell_text
from raysgl.data.storage.user_csv import plain_heading
from raysgl.errors import RaysglError
from raysgl.urls import without_query

MAX_GROUP_BYTES = 2**30  # a row group is read whole
_ROWS_AT_A_TIME = 256


class Parquet(Container):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._parquet = pq.ParquetFile(file)
        self._schema = self._parquet.schema_arrow
        groups = [self._parquet.metadata.row_group(number) for number in range(self._parquet.num_row_groups)]
        self._starts = [0, *itertools.accumulate(group.num_rows for group in groups)]
        self._check_limits(self._starts[-1], sum(group.total_byte_size for group in groups))
        if any(group.total_byte_size > MAX_GROUP_BYTES for group in groups):
            raise LimitError("a row group is over 1 GiB, the limit; write it with a smaller row_group_size")
        self._image_columns = [field.name for field in self._schema if _holds_bytes(field.type)]
        self._held: tuple[tuple[int, str] | None, list[Any]] = None, []

    def members(self, columns: Columns) -> Members:
        """A file without image bytes has none."""
        if not self._image_columns:
            return Members([], [])
        images = self._column([columns.path or "image"], self._image_columns, "--path-column", columns.path)
        images = images or self._image_columns[0]
        stems = self._file_names(images)
        names = self._names(images, stems)
        label = self._label_column(columns.category)
        split = "split" if "split" in self._schema.names else None
        others = [name for name in self._schema.names if name not in (*self._image_columns, label, split)]
        masks = {column: self._names(column, stems) for column in self._image_columns if column != images}
        return Members(
            names,
            [0] * len(names),
            self._labels(label) if label else None,
            self._texts(split) if split else None,
            self._cells(others) if columns.keep_cells and others else None,
            are_pictures=True,
            columns=others,
            fields=others,
            masks={name: {key: own[row] for key, own in masks.items()} for row, name in enumerate(names) if masks},
            links={names[row]: path for row, path in self._links(images).items()},
        )

    def size_of(self, name: str) -> int:
        self._place(name)
        return 0

    def read(self, name: str) -> bytes:
        row, column = self._place(name)
        group = bisect.bisect_right(self._starts, row) - 1
        if self._held[0] != (group, column):
            self._held = (group, column), self._read_group(group, column)
        part, place = divmod(row - self._starts[group], _ROWS_AT_A_TIME)
        return self._held[1][part][place].as_py() or b""

    def _read_group(self, group: int, column: str) -> list[Any]:
        """In parts, since one dictionary entry can stand for any number of rows."""
        self._held = None, []
        parts, size = [], 0
        for batch in self._parquet.iter_batches(_ROWS_AT_A_TIME, [group], [column], use_threads=False):
            size += batch.nbytes
            if size > MAX_GROUP_BYTES:
                raise LimitError("a row group is over 1 GiB, the limit")
            values = batch.column(0)
            parts.append(values.field("bytes") if pa.types.is_struct(values.type) else values)
        return parts

    def _place(self, name: str) -> tuple[int, str]:
        folder, base = posixpath.split(name)
        row, column = base.partition("-")[0], folder or "0"
        if not (row.isdecimal() and column.isdecimal()):
            raise KeyError(name)
        if int(row) >= self._starts[-1] or int(column) >= len(self._image_columns):
            raise KeyError(name)
        return int(row), self._image_columns[int(column)]

    def _names(self, column: str, stems: list[str]) -> list[str]:
        number = self._image_columns.index(column)
        folder = f"{number}/" if number else ""
        return [f"{folder}{row:07}-{stem}" if stem else f"{folder}{row:07}" for row, stem in enumerate(stems)]

    def _paths(self, images: str) -> list[str]:
        kind = self._schema.field(images).type
        if not pa.types.is_struct(kind) or kind.get_field_index("path") < 0:
            return [""] * self._starts[-1]
        return self._parquet.read([f"{images}.path"]).flatten().column(0).cast(pa.string()).fill_null("").to_pylist()

    def _file_names(self, images: str) -> list[str]:
        return [without_query(path).replace("\\", "/").rpartition("/")[2] for path in self._paths(images)]

    def _links(self, images: str) -> dict[int, str]:
        """By row, the paths of the images that have no bytes. The statistics spare reading the others."""
        leaves = [leaf.path for leaf in self._parquet.schema]
        if f"{images}.path" not in leaves:
            return {}
        paths = self._paths(images)
        links: dict[int, str] = {}
        for group, start in enumerate(self._starts[:-1]):
            statistics = self._parquet.metadata.row_group(group).column(leaves.index(f"{images}.bytes")).statistics
            if statistics is not None and statistics.has_null_count and not statistics.null_count:
                continue
            is_missing = [flag for part in self._read_group(group, images) for flag in part.is_null().to_pylist()]
            links |= {row: paths[row] for row, missing in enumerate(is_missing, start) if missing and paths[row]}
        return links

    def _label_column(self, named: str | None) -> str | None:
        plain = [
            field.name for field in self._schema if not (pa.types.is_nested(field.type) or _holds_bytes(field.type))
        ]
        wanted = [named] if named else [*LABEL_NAMES, *class_names(self._schema)]
        return self._column(wanted, plain, "--category-column", named)

    def _labels(self, column: str) -> list[str]:
        return with_class_names(self._parquet.read([column]))[column].cast(pa.string()).fill_null("").to_pylist()

    def _cells(self, columns: list[str]) -> list[dict[str, str]]:
        rows = with_class_names(self._parquet.read(columns)).to_pylist()
        return [{heading: cell_text(value) for heading, value in row.items()} for row in rows]

    def _texts(self, column: str) -> list[str]:
        return self._parquet.read([column]).column(0).cast(pa.string()).fill_null("").to_pylist()

    @staticmethod
    def _column(wanted: list[str], columns: list[str], option: str, named: str | None) -> str | None:
        by_heading = {plain_heading(column): column for column in columns}
        found = next((by_heading[key] for key in map(plain_heading, wanted) if key in by_heading), None)
        if named and not found:
            raise RaysglError(f"{option} {named} is not in the Parquet file. Choose from: {', '.join(columns)}.")
        return found


def class_names(schema: pa.Schema) -> dict[str, list[str]]:
    """By column, the names that Hugging Face's class numbers stand for."""
    about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = about.get("info", {}).get("features", {})
    return {key: value["names"] for key, value in features.items() if isinstance(value, dict) and "names" in value}


def with_class_names(table: pa.Table) -> pa.Table:
    """A test set's numbers are -1, which has no name."""
    for column, names in class_names(table.schema).items():
        if column in table.column_names and pa.types.is_integer(table[column].type):
            by_number = dict(enumerate(names))
            named = pa.array([by_number.get(number) for number in table[column].to_pylist()], pa.string())
            table = table.set_column(table.column_names.index(column), column, named)
    return table


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))
