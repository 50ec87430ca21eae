"""CSV in and out. Names stay text in a spreadsheet, and come back unchanged."""

import io
import json
import re
from typing import IO, Any

import pandas as pd

PATH_COLUMNS = ("path", "duplicate_of", "file_name", "source")
TEXT_COLUMNS = ("category", "suggested_category", "reason", "related", "detail", "to", "label")
_PLAIN_COLUMNS = ("content", "split", "kind", "findings", "action")  # text that no user wrote
_FORMULA = re.compile(r"(?!-\d+$)'*\s*[=+\-@\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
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


def cell_text(value: Any) -> str:
    """A value of any table as text. A list or a record becomes JSON."""
    if pd.api.types.is_list_like(value):
        plain = value.tolist() if hasattr(value, "tolist") else value
        return json.dumps(plain, ensure_ascii=False, default=str)
    if pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def write_table(table: pd.DataFrame, file: IO[bytes]) -> None:
    """The csv module would leave a carriage return, and spaces at a name's ends, without quotes."""
    headings = [_quoted(guard(heading, "")) for heading in table.columns]
    file.write((",".join(headings) + "\n").encode())
    for start in range(0, len(table), _ROWS_AT_A_TIME):
        part = table.iloc[start : start + _ROWS_AT_A_TIME]
        columns = [_cells(part[column], column) for column in part.columns]
        lines = [",".join(cells) + "\n" for cells in zip(*columns, strict=True)]
        file.write("".join(lines).encode(errors="backslashreplace"))


def _cells(values: pd.Series, column: str) -> list[str]:
    texts = values.astype(str).where(values.notna(), "").tolist()
    if pd.api.types.is_numeric_dtype(values):
        return texts
    is_name = column in PATH_COLUMNS + TEXT_COLUMNS
    written = {text: _quoted(guard(text, column)) for text in set(texts) if is_name or not _NUMBER.fullmatch(text)}
    return [written.get(text, text) for text in texts]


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
        lineterminator=None if header.endswith(b"\r") else "\n",  # a carriage return in a name ends no line
    )
    for column in table.columns.intersection(PATH_COLUMNS + TEXT_COLUMNS):
        table[column] = pd.Series([unguard(value, column) for value in table[column].tolist()], dtype=str)
    return table
