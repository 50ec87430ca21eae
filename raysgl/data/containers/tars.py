"""Tar archives, and WebDataset shards, in which a sample is the members whose names agree up to the first dot."""

import contextlib
import json
import posixpath
import tarfile
import tempfile
import zlib
from collections import defaultdict
from typing import IO, Any

from raysgl.data.containers.base import LABEL_NAMES, Columns, Container, LimitError, MemberNames, Members
from raysgl.data.storage.user_csv import plain_heading

MAX_UNPACKED = 2**30  # of a compressed one, which each worker unpacks into a temporary file
MAX_LABEL_BYTES = 2**20
_LABEL_SUFFIXES = (".cls", ".cls2", ".class", ".label", ".cls.txt", ".label.txt")
_CHUNK = 2**20


class Tar(Container):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._places: dict[str, tuple[int, int]] = {}  # each member's offset and size
        self._problems: list[str] = []
        self._skipped: list[tuple[str, str]] = []
        with tarfile.open(fileobj=file, ignore_zeros=True) as archive:
            if archive.fileobj is not file:
                self._unpack(archive.fileobj)
        self._index()

    def _unpack(self, packed: Any) -> None:
        """A compressed file starts from its beginning at each step back, and members are not read in their order."""
        too_large = LimitError(f"over {MAX_UNPACKED // 2**30} GiB unpacked, the limit for a compressed tar; gunzip it")
        if self._size > MAX_UNPACKED:
            raise too_large
        with self._file:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            packed.seek(0)
            while chunk := self._next_chunk(packed):
                self._file.write(chunk)
                if self._file.tell() > MAX_UNPACKED:
                    raise too_large

    def _next_chunk(self, packed: Any) -> bytes:
        try:
            return packed.read1(_CHUNK)
        except (EOFError, OSError, zlib.error):
            self._problems.append("its compression is damaged or cut short; the images before that are used")
            return b""

    def _index(self) -> None:
        """`tarfile` takes a bad header for the end, or with `ignore_zeros` passes over it without a word."""
        names, count, end = MemberNames(), 0, 0
        size = self._file.seek(0, 2)
        self._file.seek(0)
        archive = tarfile.TarFile(fileobj=self._file, ignore_zeros=True, errors="backslashreplace")
        with contextlib.suppress(tarfile.ReadError):
            while info := archive.next():
                count += 1
                self._check_limits(count, info.offset_data + info.size)
                archive.members.clear()  # type: ignore[attr-defined]
                self._check_gap(end, info.offset)
                end = archive.offset
                self._enter(info, names)
        if end >= size and not self._problems:
            self._problems.append("cut short; the images before the cut are used")
        self._check_gap(end, size)

    def _enter(self, info: tarfile.TarInfo, names: MemberNames) -> None:
        name = info.name.removeprefix("./")
        if info.isreg() and not info.issparse():
            self._places[names.unique(name)] = info.offset_data, info.size
        elif info.islnk() and (target := self._places.get(info.linkname.removeprefix("./"))):
            self._places[names.unique(name)] = target
        elif not info.isdir():
            self._skipped.append((name, "a link" if info.issym() or info.islnk() else "not a regular file"))

    def _check_gap(self, start: int, stop: int) -> None:
        """Between members, and after the last, there may only be zeros."""
        for place in range(start, stop, _CHUNK):
            self._file.seek(place)
            if self._file.read(min(_CHUNK, stop - place)).strip(b"\0"):
                self._problems.append(f"damaged from byte {start:,} to {stop:,}; what lay there is not used")
                return

    def members(self, columns: Columns) -> Members:
        suffixes = (f".{columns.category.lower().lstrip('.')}",) if columns.category else _LABEL_SUFFIXES
        label_files = {name: self._text(name) for name in self._places if name.lower().endswith(suffixes)}
        in_json = {
            name: self._label_in(name, columns.category) for name in self._places if name.lower().endswith(".json")
        }
        names = [name for name in self._places if name not in label_files]
        labels = [
            own or from_json
            for own, from_json in zip(_labels_of(names, label_files), _labels_of(names, in_json), strict=True)
        ]
        if not any(labels):
            names, label_files = list(self._places), {}
        return Members(
            names,
            [self.size_of(name) for name in names],
            labels if any(labels) else None,
            problems=self._problems,
            skipped=self._skipped,
            label_files=list(label_files),
            fields=list(self._fields(next(iter(in_json)))) if in_json else [],
        )

    def size_of(self, name: str) -> int:
        return self._places[name][1]

    def read(self, name: str) -> bytes:
        offset, size = self._places[name]
        self._file.seek(offset)
        return self._file.read(size)

    def _text(self, name: str) -> str:
        return self.read(name).decode(errors="replace").strip() if self.size_of(name) <= MAX_LABEL_BYTES else ""

    def _fields(self, name: str) -> dict[str, str]:
        """The plain values in a sample's JSON."""
        try:
            items = json.loads(self._text(name)).items()
        except (ValueError, AttributeError, RecursionError):
            return {}
        return {key: str(value).strip() for key, value in items if isinstance(value, str | int)}

    def _label_in(self, name: str, column: str | None) -> str:
        fields = {plain_heading(key): value for key, value in self._fields(name).items()}
        keys = [plain_heading(column)] if column else LABEL_NAMES
        return next((fields[key] for key in keys if key in fields), "")


def _labels_of(names: list[str], labels: dict[str, str]) -> list[str]:
    """A label file speaks of the members with its stem, or else of its sample, if that has no other label."""
    by_stem = {posixpath.splitext(name)[0]: label for name, label in labels.items()}
    by_sample = defaultdict(set)
    for name, label in labels.items():
        by_sample[_sample(name)].add(label)
    agreed = {sample: found.pop() for sample, found in by_sample.items() if len(found) == 1}
    return [by_stem.get(posixpath.splitext(name)[0]) or agreed.get(_sample(name), "") for name in names]


def _sample(name: str) -> str:
    folder, base = posixpath.split(name)
    return f"{folder}/{base.partition('.')[0]}"
