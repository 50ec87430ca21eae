"""Reading what Pillow would cut to 8 bits, or cannot open: deep colour, and TIFF files with many bands."""

import io

import numpy as np

PNG = b"\x89PNG\r\n\x1a\n"
TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_BYTES = 2**30  # unpacked


def is_deep_colour_png(data: bytes) -> bool:
    return data.startswith(PNG) and data[24:26] == b"\x10\x02"  # the header's depth and colour type


def png_values(data: bytes) -> np.ndarray:
    import imagecodecs

    return imagecodecs.png_decode(data)[..., :3]


def tiff_values(data: bytes, max_pixels: int) -> np.ndarray | None:
    """The first page's first three bands, or its first of fewer. None if it is past the limits."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        if page.imagewidth * page.imagelength > max_pixels or page.nbytes > MAX_BYTES:
            return None
        values = np.moveaxis(page.asarray(maxworkers=1), [page.axes.index("Y"), page.axes.index("X")], [0, 1])
    bands = values.reshape(*values.shape[:2], -1)
    return bands[..., :3] if bands.shape[2] >= 3 else bands[..., 0]
