"""Reading what Pillow would cut to 8 bits, or cannot open: deep colour, and TIFF files with many bands."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

PNG = b"\x89PNG\r\n\x1a\n"
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_BYTES = 2**30  # unpacked
MOST_BANDS = 32  # over pages; an array with a longer last axis is a stack of narrow pictures
WHITE_IS_ZERO = 0  # a photometric interpretation
_ORIENTATION = 274  # the tag


@dataclass(frozen=True)
class Bands:
    values: np.ndarray  # rows × columns, or rows × columns × 3
    has_more: bool = False  # than the three that are shown
    orientation: int = 1
    frames: int = 1


def is_deep_colour_png(data: bytes) -> bool:
    return data.startswith(PNG) and data[24:26] == b"\x10\x02"  # the header's depth and colour type


def png_bands(data: bytes, orientation: int) -> Bands:
    import imagecodecs

    return Bands(imagecodecs.png_decode(data)[..., :3], orientation=orientation)


def has_bands_over_pages(data: bytes) -> bool:
    """tifffile saves rows × columns × 13 as a page for each row, and notes the array's shape."""
    with _opened(data) as file:
        return _has_bands_over_pages(file)


def tiff_frames(data: bytes) -> int:
    """Its pages, without those that are smaller forms of another, or masks."""
    with _opened(data) as file:
        return _frames(file)


def tiff_pages(data: bytes) -> Iterator[bytes]:
    """Each of those as a file that starts with it: the same bytes, with another offset in the header."""
    with _opened(data) as file:
        at, form = (8, f"{file.byteorder}Q") if file.is_bigtiff else (4, f"{file.byteorder}I")
        offsets = [page.offset for page in file.pages if not (page.is_reduced or page.is_mask)]
    for offset in offsets:
        yield data[:at] + struct.pack(form, offset) + data[at + struct.calcsize(form) :]


def tiff_bands(data: bytes, max_pixels: int) -> Bands | None:
    """The first picture's first three bands, or its first of fewer. None if it is past the limits."""
    with _opened(data) as file:
        page = file.pages.first
        is_over_pages = _has_bands_over_pages(file)
        whole = file.series[0] if is_over_pages else page
        pixels = whole.shape[0] * whole.shape[1] if is_over_pages else page.imagewidth * page.imagelength
        if pixels > max_pixels or whole.nbytes > MAX_BYTES:
            return None
        values = whole.asarray(maxworkers=1)
        if not is_over_pages:
            values = np.moveaxis(values, [page.axes.index("Y"), page.axes.index("X")], [0, 1])
        orientation = int(page.tags.valueof(_ORIENTATION, 1))
        is_ink, frames = page.photometric == 5, _frames(file)
    bands = values.reshape(*values.shape[:2], -1)
    if is_ink and bands.shape[2] >= 4 and bands.dtype.kind == "u":
        return Bands(_without_ink(bands), bands.shape[2] > 4, orientation, frames)
    shown = bands[..., :3] if bands.shape[2] >= 3 else bands[..., 0]
    return Bands(shown, bands.shape[2] not in (1, 3), orientation, frames)


def _opened(data: bytes) -> Any:
    import tifffile

    return tifffile.TiffFile(io.BytesIO(data))


def _has_bands_over_pages(file: Any) -> bool:
    if not file.is_shaped or file.pages.first.samplesperpixel > 1:
        return False
    shape = file.series[0].shape
    return len(shape) == 3 and shape[2] <= MOST_BANDS and shape[2] < min(shape[:2])


def _frames(file: Any) -> int:
    if _has_bands_over_pages(file):
        return 1
    return max(1, sum(not (page.is_reduced or page.is_mask) for page in file.pages))


def _without_ink(cmyk: np.ndarray) -> np.ndarray:
    """Ink has a scale of its own, from none to full, so the dataset's levels do not apply."""
    paper = 1 - cmyk[..., :4].astype(np.float32) / np.iinfo(cmyk.dtype).max
    return np.round(255 * paper[..., :3] * paper[..., 3:]).astype(np.uint8)
