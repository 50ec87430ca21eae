"""CSV in and out. Names stay text in a spreadsheet, and come back unchanged."""

import io
import re
from typing import IO

import pandas as pd

PATH_COLUMNS = ("path", "duplicate_of", "file_name", "source")
TEXT_COLUMNS = ("category", "suggested_category", "reason", "related", "detail", "to", "label")
_PLAIN_COLUMNS = ("content", "split", "kind", "findings", "action")  # text that no user wrote
_FORMULA = re.compile(r"(?!-\d+$)'*\s*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'[",\r\n]|^\s|\s$')
_ROWS_AT_A_TIME = 50_000


def _prefix(column: str) -> str:
    return "./" if column in PATH_COLUMNS else "'"


def guard(value: str, column: str) -> str:
    """A name that a spreadsheet would take for a formula gets a prefix."""
    return _prefix(column) + value if _FORMULA.match(value) else value


def unguard(value: str, column: str) -> str:
    bare = value.removeprefix(_prefix(column))
    return bare if bare != value and _FORMULA.match(bare) else value


def write_table(table: pd.DataFrame, file: IO[bytes]) -> None:
    """The csv module would leave a carriage return, and spaces at a name's ends, without quotes."""
    file.write((",".join(table.columns) + "\n").encode())
    for start in range(0, len(table), _ROWS_AT_A_TIME):
        part = table.iloc[start : start + _ROWS_AT_A_TIME]
        columns = [_cells(part[column], column) for column in part.columns]
        lines = [",".join(cells) + "\n" for cells in zip(*columns, strict=True)]
        file.write("".join(lines).encode())


def _cells(values: pd.Series, column: str) -> list[str]:
    if column not in PATH_COLUMNS + TEXT_COLUMNS:
        return values.astype(str).where(values.notna(), "").tolist()
    names = values.tolist()
    written = {name: _quoted(guard(name, column)) for name in set(names)}
    return [written[name] for name in names]


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def read_table(data: bytes) -> pd.DataFrame:
    """A table that `write_table` wrote."""
    header = data[: data.find(b"\n")]
    table = pd.read_csv(
        io.BytesIO(data),
        dtype=dict.fromkeys(PATH_COLUMNS + TEXT_COLUMNS + _PLAIN_COLUMNS, str),
        keep_default_na=False,
        na_values={column: [""] for column in ("score", "probability", "estimated_share")},
        lineterminator=None if header.endswith(b"\r") else "\n",  # format 1 left carriage returns in names unquoted
    )
    for column in table.columns.intersection(PATH_COLUMNS + TEXT_COLUMNS):
        table[column] = pd.Series([unguard(value, column) for value in table[column].tolist()], dtype=str)
    return table
