"""Reading a CSV file that a person saved: any usual separator, a title above the header, empty rows."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from raysgl.data.storage.csv_files import unguard
from raysgl.data.storage.files import open_bytes, reaching
from raysgl.errors import RaysglError

MAX_BYTES = 4 * 2**30
HEADER_LINES = 30
_LONGEST_HEADER = 100_000
_SEPARATORS = ",;\t|"
Columns = Mapping[str, Sequence[str]]  # each wanted column's possible headings, best first


class InMemory(str):
    """A location whose bytes have been read, such as a member of an archive."""

    data: bytes


@dataclass(frozen=True)
class UserRow:
    line: int
    cells: dict[str, str]  # without spaces at their ends, unless quotes were put there to keep them
    verbatim: dict[str, str]
    others: dict[str, str] = field(default_factory=dict)  # the remaining cells, by their headings as written


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    headings: list[str]  # in their plain form
    written: list[str]


def read_user_rows(location: str, columns: Columns, required: Sequence[str]) -> Iterator[UserRow]:
    """The header is the first line that has the required columns, and it decides the separator."""
    with user_lines(location) as lines:
        header = _find_header(lines, columns, required, location)
        yield from _rows(lines, header, columns, location)


@dataclass(frozen=True)
class AsWritten:
    """A file's own text, so that it can be written again as it was."""

    head: str  # up to the end of its header
    separator: str
    headings: list[str]  # in their plain form
    records: dict[int, tuple[str, list[str]]]  # by `UserRow.line`: the text, and its cells

    @classmethod
    def of(cls, location: str, required: str) -> "AsWritten":
        with user_lines(location) as lines:
            header = _find_header(lines, {required: [plain_heading(required)]}, [required], location)
            records = {line: (text, cells) for line, text, cells in _records(lines, header, location)}
        with user_lines(location) as lines, open_user_file(location) as file:
            mark = "\ufeff" * (file.read(3) == codecs.BOM_UTF8)
            return cls(mark + "".join(itertools.islice(lines, header.line)), header.separator, header.headings, records)

    def row(self, line: int | None, changes: Mapping[str, str], kept: Collection[str] | None = None) -> str:
        """That of a line, with some cells changed. With `kept`, only those headings' cells stay."""
        ending = "\r\n" if self.head.endswith("\r\n") else "\n"
        text, cells = self.records[line] if line else ("", [])
        if text and not changes and kept is None:
            return text if text.endswith(("\n", "\r")) else text + ending
        new = {plain_heading(heading): cell for heading, cell in changes.items()}
        staying = self.headings if kept is None else list(map(plain_heading, kept))
        own = zip(self.headings, [*cells, *[""] * len(self.headings)], strict=False)
        writer = csv.writer(output := io.StringIO(), delimiter=self.separator, lineterminator=ending)
        writer.writerow(new.get(heading, cell if heading in staying else "") for heading, cell in own)
        return output.getvalue()


def possible_headers(location: str) -> list[list[str]]:
    """The cells of the first lines, as each separator would split them."""
    with user_lines(location) as lines:
        first_lines = [lines.readline(_LONGEST_HEADER) for _ in range(HEADER_LINES)]
    splits = [_cells(line, separator) for line in first_lines for separator in _SEPARATORS]
    return [[cell.strip() for cell in cells if cell.strip()] for cells in splits if any(map(str.strip, cells))]


@contextmanager
def user_lines(location: str) -> Iterator[IO[str]]:
    with reaching(f"read {location}"), open_user_file(location) as file:
        if file.seek(0, io.SEEK_END) > MAX_BYTES:
            raise RaysglError(f"{location} is over {MAX_BYTES // 2**30} GiB, the limit for a table.")
        file.seek(0)
        try:
            yield io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        except UnicodeDecodeError as error:
            raise RaysglError(f"{location} is not UTF-8 text. Save it as CSV UTF-8.") from error


def open_user_file(location: str) -> IO[bytes]:
    return io.BytesIO(location.data) if isinstance(location, InMemory) else open_bytes(location, MAX_BYTES)


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _rows(lines: Iterable[str], header: _Header, columns: Columns, location: str) -> Iterator[UserRow]:
    places = {}
    for key, headings in columns.items():
        if present := [heading for heading in headings if heading in header.headings]:
            places[key] = header.headings.index(present[0])
    width = len(header.headings)
    others = _other_places(header, places.values())
    for line, text, cells in _records(lines, header, location):
        if any(map(str.strip, cells[width:])):
            raise RaysglError(
                f"{location} line {line} has more cells than the header. Quote names that hold {header.separator!r}."
            )
        if not any(map(str.strip, cells)) or _headings(cells) == header.headings:
            continue
        cells += [""] * width
        yield UserRow(
            line,
            cells={key: unguard(_trimmed(cells[place], cells, text), key) for key, place in places.items()},
            verbatim={key: unguard(cells[place], key) for key, place in places.items()},
            others={name: unguard(cells[place], "") for name, place in others.items() if cells[place]},
        )


def _other_places(header: _Header, taken: Collection[int]) -> dict[str, int]:
    """A column without a heading of its own is called by its number."""
    places: dict[str, int] = {}
    for place, heading in enumerate(header.written):
        if place not in taken:
            name = unguard(heading.strip(), "")
            places[name if name and name not in places else f"{name or 'column'} {place + 1}"] = place
    return places


def _records(lines: Iterable[str], header: _Header, location: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each record's line number, its text as written, and its cells."""
    taken: list[str] = []

    def recorded() -> Iterator[str]:
        for line in lines:
            taken.append(line)
            yield line

    reader = csv.reader(recorded(), delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            yield header.line + reader.line_num, "".join(taken), cells
            taken.clear()
    except csv.Error as error:
        raise RaysglError(f"{location} line {header.line + reader.line_num} is not valid CSV: {error}.") from error


def _trimmed(cell: str, row: Sequence[str], text: str) -> str:
    """Quotes keep a cell's spaces, except from a program that quotes every cell."""
    if cell == cell.strip():
        return cell

    def is_quoted(value: str) -> bool:
        return '"' + value.replace('"', '""') + '"' in text

    needless = any(is_quoted(other) for other in row if re.fullmatch(r"[\w./-]+", other))
    return cell if is_quoted(cell) and not needless else cell.strip()


def plain_heading(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()


def _headings(cells: Sequence[str]) -> list[str]:
    return list(map(plain_heading, cells))


def _find_header(lines: IO[str], columns: Columns, required: Sequence[str], location: str) -> _Header:
    for number in range(1, HEADER_LINES + 1):
        line = lines.readline(_LONGEST_HEADER)
        for separator in _SEPARATORS:
            headings = _headings(_cells(line, separator))
            if not all(set(columns[key]) & set(headings) for key in required):
                continue
            for names in columns.values():
                if any(headings.count(name) > 1 for name in names):
                    raise RaysglError(f"{location} has two {names[0]} columns. Keep one.")
            return _Header(number, separator, headings, _cells(line, separator))
    wanted = " and ".join(f"`{key}`" for key in required)
    raise RaysglError(f"{location} has no header with {wanted} in its first {HEADER_LINES} lines. Add one.")
