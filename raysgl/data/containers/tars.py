"""Tar archives, and WebDataset shards, in which a sample is the members whose names agree up to the first dot."""

import json
import posixpath
import tarfile
from typing import IO

from raysgl.data.containers.base import LABEL_NAMES, Columns, Container, LimitError, Members
from raysgl.storage.user_csv import plain_heading

MAX_COMPRESSED = 256 * 2**20  # each step back in a compressed file starts from its beginning
MAX_LABEL_BYTES = 2**20
_LABEL_SUFFIXES = ("cls", "cls2", "class", "label", "cls.txt", "label.txt")
_SUFFIXES_NOT_IMAGES = ("json", "txt", *_LABEL_SUFFIXES)


class Tar(Container):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        if file.read(2) == b"\x1f\x8b" and self._size > MAX_COMPRESSED:
            raise LimitError(f"over {MAX_COMPRESSED // 2**20} MiB, the limit for a compressed tar file; gunzip it")
        file.seek(0)
        self._archive = tarfile.open(fileobj=file, errors="backslashreplace")  # noqa: SIM115
        self._places: dict[str, tuple[int, int]] = {}  # each member's offset and size
        self._problems: list[str] = []
        try:
            self._index()
        except (tarfile.ReadError, EOFError):
            self._problems.append("cut short; the images before the cut are used")

    def _index(self) -> None:
        count = 0
        while info := self._archive.next():
            count += 1
            self._check_limits(count, info.offset_data + info.size)
            self._archive.members.clear()  # type: ignore[attr-defined]
            name = info.name.removeprefix("./")
            if info.isreg() and not info.issparse():
                self._places[name] = info.offset_data, info.size
            elif info.islnk() and (target := self._places.get(info.linkname.removeprefix("./"))):
                self._places[name] = target

    def members(self, columns: Columns) -> Members:
        labels, label_files = {}, set()
        for name in self._places:
            key, suffix = _key_and_suffix(name)
            if suffix in _SUFFIXES_NOT_IMAGES and (label := self._label(name, suffix, columns.category)) is not None:
                if suffix != "json" or key not in labels:
                    labels[key] = label
                label_files.add(name)
        names = [name for name in self._places if name not in label_files]
        found = [labels.get(_key_and_suffix(name)[0], "") for name in names]
        sizes = [self.size_of(name) for name in names]
        return Members(names, sizes, found if any(found) else None, problems=self._problems)

    def size_of(self, name: str) -> int:
        return self._places[name][1]

    def read(self, name: str) -> bytes:
        offset, size = self._places[name]
        unpacked = self._archive.fileobj
        assert unpacked is not None
        unpacked.seek(offset)
        return unpacked.read(size)

    def _label(self, name: str, suffix: str, column: str | None) -> str | None:
        """`column` is a suffix, or a key of the sample's JSON."""
        is_label = suffix == column.lower().lstrip(".") if column else suffix in _LABEL_SUFFIXES
        if self.size_of(name) > MAX_LABEL_BYTES or not (is_label or suffix == "json"):
            return None
        text = self.read(name).decode(errors="replace").strip()
        if suffix != "json":
            return text
        try:
            fields = {plain_heading(key): value for key, value in json.loads(text).items()}
        except (ValueError, AttributeError, RecursionError):
            return None
        values = [fields.get(key) for key in ([plain_heading(column)] if column else LABEL_NAMES)]
        return next((str(value) for value in values if isinstance(value, str | int)), None)


def _key_and_suffix(name: str) -> tuple[str, str]:
    folder, base = posixpath.split(name)
    stem, _, suffix = base.partition(".")
    return f"{folder}/{stem}", suffix.lower()
