"""CSV in and out. Names stay text in a spreadsheet, and come back unchanged."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import pandas as pd

from raysgl.errors import RaysglError
from raysgl.storage.files import open_bytes, reaching

PATH_COLUMNS = ("path", "duplicate_of")
TEXT_COLUMNS = ("category", "suggested_category", "reason")
MAX_BYTES = 4 * 2**30
HEADER_LINES = 30
_FORMULA = re.compile(r"(?!-\d+$)'*\s*[=+\-@\t\r]")


def guard(value: str, prefix: str) -> str:
    return prefix + value if _FORMULA.match(value) else value


def unguard(value: str, prefix: str) -> str:
    return value.removeprefix(prefix) if _FORMULA.match(value.removeprefix(prefix)) else value


def _prefix(column: str) -> str:
    return "./" if column in PATH_COLUMNS else "'"


def _names(table: pd.DataFrame) -> list[str]:
    return [column for column in table if column in PATH_COLUMNS + TEXT_COLUMNS]


def write_table(table: pd.DataFrame, file: IO[bytes]) -> None:
    guarded = {column: [guard(value, _prefix(column)) for value in table[column].tolist()] for column in _names(table)}
    table.assign(**guarded).to_csv(file, index=False, lineterminator="\n")


def read_table(data: bytes) -> pd.DataFrame:
    """A table that `write_table` wrote."""
    text = dict.fromkeys((*PATH_COLUMNS, *TEXT_COLUMNS, "content", "split"), str)
    blanks: dict[str, Any] = {"keep_default_na": False, "na_values": {"score": [""], "probability": [""]}}
    table = pd.read_csv(io.BytesIO(data), dtype=text, **blanks)
    return table.assign(
        **{column: [unguard(value, _prefix(column)) for value in table[column]] for column in _names(table)}
    )


def read_user_rows(
    location: str, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The line number and cells of each row of a CSV that a person saved.

    `columns` gives each wanted column's names, best first. The header is the first line that has the
    required ones, and it decides the separator.
    """
    with reaching(f"read {location}"), open_bytes(location) as file:
        if file.seek(0, io.SEEK_END) > MAX_BYTES:
            raise RaysglError(f"{location} is over {MAX_BYTES // 2**30} GiB, the limit for a CSV file.")
        file.seek(0)
        lines = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        start, reader = 0, None
        try:
            start, separator, header = _find_header(lines, columns, required, location)
            places = {
                key: next((header.index(n) for n in names if n in header), None) for key, names in columns.items()
            }
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
            for cells in reader:
                line = start + reader.line_num
                if any(map(str.strip, cells[len(header) :])):
                    raise RaysglError(
                        f"{location} line {line} has more cells than the header. Quote names that hold {separator!r}."
                    )
                if any(map(str.strip, cells)) and _headings(cells) != header:
                    cells += [""] * len(header)
                    yield (
                        line,
                        {key: unguard(cells[i].strip(), _prefix(key)) for key, i in places.items() if i is not None},
                    )
        except UnicodeDecodeError as error:
            raise RaysglError(f"{location} is not UTF-8 text. Save it as CSV UTF-8.") from error
        except csv.Error as error:
            raise RaysglError(
                f"{location} line {start + (reader.line_num if reader else 1)} is not valid CSV: {error}."
            ) from error


def _headings(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\s_-]", "", cell).casefold() for cell in cells]


def _find_header(
    lines: IO[str], columns: Mapping[str, Sequence[str]], required: Sequence[str], location: str
) -> tuple[int, str, list[str]]:
    for number in range(1, HEADER_LINES + 1):
        line = lines.readline(100_000)
        for separator in ",;\t|":
            header = _headings(next(csv.reader([line], delimiter=separator, skipinitialspace=True), []))
            if all(set(columns[key]) & set(header) for key in required):
                if twice := [names[0] for names in columns.values() if any(header.count(n) > 1 for n in names)]:
                    raise RaysglError(f"{location} has two {twice[0]} columns. Keep one.")
                return number, separator, header
    wanted = " and ".join(f"`{key}`" for key in required)
    raise RaysglError(f"{location} has no header with {wanted} in its first {HEADER_LINES} lines. Add one.")
