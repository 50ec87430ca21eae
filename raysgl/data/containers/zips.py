"""Zip archives."""

import struct
import zipfile
from typing import IO

from raysgl.data.containers.base import MAX_MEMBERS, Columns, Container, Members

_END = b"PK\x05\x06"
_ENTRY_BYTES = 160  # in the directory, with a long name


class Zip(Container):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._check_limits(self._directory_bytes() // _ENTRY_BYTES, 0)
        self._archive = zipfile.ZipFile(file)
        files = [info for info in self._archive.infolist()[: MAX_MEMBERS + 1] if not info.is_dir()]
        self._check_limits(len(files), sum(info.file_size for info in files))
        self._infos = {_name(info): info for info in files}

    def members(self, columns: Columns) -> Members:
        return Members(list(self._infos), [info.file_size for info in self._infos.values()])

    def size_of(self, name: str) -> int:
        return self._infos[name].file_size

    def read(self, name: str) -> bytes:
        if self._infos[name].flag_bits & 1:
            raise ValueError("it is encrypted; unpack the archive")
        with self._archive.open(self._infos[name]) as member:
            return member.read(self.size_of(name) + 1)

    def _directory_bytes(self) -> int:
        """`ZipFile` would read the directory whole, however large it is."""
        self._file.seek(max(0, self._size - 2**16 - 22))
        _, found, record = self._file.read().rpartition(_END)
        return struct.unpack_from("<I", record, 8)[0] if found and len(record) >= 18 else 0


def _name(info: zipfile.ZipInfo) -> str:
    return info.filename.replace("\\", "/").removeprefix("./")
