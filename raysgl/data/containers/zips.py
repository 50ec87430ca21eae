"""Zip archives."""

import contextlib
import copy
import struct
import zipfile
import zlib
from typing import IO

import inflate64

from raysgl.data.containers.base import MAX_MEMBERS, Columns, Container, MemberNames, Members

_END, _END_64 = b"PK\x05\x06", b"PK\x06\x06"
_ENTRY_BYTES = 160  # in the directory, with a long name
_ENCRYPTED, _UTF_8 = 0x1, 0x800  # flags
_DEFLATE_64 = 9  # Windows packs large archives with it


class Zip(Container):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._check_limits(self._directory_bytes() // _ENTRY_BYTES, 0)
        self._archive = zipfile.ZipFile(file)
        files = [info for info in self._archive.infolist()[: MAX_MEMBERS + 1] if not info.is_dir()]
        self._check_limits(len(files), sum(info.file_size for info in files))
        names = MemberNames()
        self._infos = {names.unique(_name(info)): info for info in files}

    def members(self, columns: Columns) -> Members:
        return Members(list(self._infos), [info.file_size for info in self._infos.values()])

    def size_of(self, name: str) -> int:
        return self._infos[name].file_size

    def read(self, name: str) -> bytes:
        info = self._infos[name]
        if info.flag_bits & _ENCRYPTED:
            raise ValueError("it is encrypted; unpack the archive")
        if info.compress_type == _DEFLATE_64:
            return self._inflated(info)
        with self._archive.open(info) as member:
            return member.read(info.file_size + 1)

    def _inflated(self, info: zipfile.ZipInfo) -> bytes:
        """`zipfile` lacks this method, so it gives the packed bytes as if they were stored plainly."""
        stored = copy.copy(info)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, info.compress_size
        del stored.CRC
        inflater, data = inflate64.Inflater(), bytearray()
        with self._archive.open(stored) as member:
            while len(data) <= info.file_size and (packed := member.read(4096)):
                data += inflater.inflate(packed)
        if zlib.crc32(data) != info.CRC:
            raise zipfile.BadZipFile("its checksum is wrong")
        return bytes(data)

    def _directory_bytes(self) -> int:
        """`ZipFile` would read the directory whole, however large it is."""
        self._file.seek(max(0, self._size - 2**16 - 128))
        before, found, record = self._file.read().rpartition(_END)
        _, found_64, record_64 = before[-128:].rpartition(_END_64)
        if found_64 and len(record_64) >= 52:
            return struct.unpack_from("<Q", record_64, 36)[0]
        return struct.unpack_from("<I", record, 8)[0] if found and len(record) >= 18 else 0


def _name(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without the flag that says so, and `zipfile` takes those for cp437."""
    name = info.filename
    if not info.flag_bits & _UTF_8:
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/").removeprefix("./")
