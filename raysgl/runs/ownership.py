"""Whether raysgl, in any release, wrote a file. It is told by its columns or its metadata, never by its name."""

import re
import zipfile
from typing import IO

from raysgl.data.storage import files

LOOKED_AT = 2**16  # bytes at the start of a file
_TABLES = (b"path,category,score,probability,outlier,suggested_category,", b"path,reason\n")
_PAGE = re.compile(rb"<!doctype html>.*<title>[^<]* \xc2\xb7 raysgl[ a-z]*</title>", re.DOTALL | re.IGNORECASE)
# A map is grey, has nothing between its header and its pixels, and is compressed at a level that is no default.
_MAP = re.compile(rb"\x89PNG.{8}IHDR.{8}\x08\x00.{11}IDAT\x78\x5e", re.DOTALL)
_ONNX_KEYS = re.compile(rb"\n\x06format\x12.*\n\ncategories\x12.*\n\x06method\x12", re.DOTALL)
ONNX_METADATA = 2**22  # bytes at its end


def may_be_replaced(location: str) -> bool:
    """If it is not there, is empty, or is raysgl's."""
    fs, path = files.filesystem(location)
    with files.reaching(f"read {location}"):
        if not fs.exists(path):
            return True
        if not fs.isfile(path):
            return False
        with fs.open(path, "rb") as file:
            start = file.read(LOOKED_AT)
            is_known = not start or start.startswith(_TABLES) or _PAGE.match(start) or _MAP.match(start)
            return bool(is_known) or _is_feature_file(start, file) or _is_model(start, file)


def _is_feature_file(start: bytes, file: IO[bytes]) -> bool:
    return start.startswith(b"PK") and zipfile.is_zipfile(file) and "raysgl.npy" in zipfile.ZipFile(file).namelist()


def _is_model(start: bytes, file: IO[bytes]) -> bool:
    if not start.startswith(b"\x08"):  # the field of ONNX's version
        return False
    file.seek(max(0, file.seek(0, 2) - ONNX_METADATA))
    return bool(_ONNX_KEYS.search(file.read()))
