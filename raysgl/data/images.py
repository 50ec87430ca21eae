"""From a file's bytes to the picture that a person sees."""

import io
import struct
from collections.abc import Collection

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageFilter, UnidentifiedImageError

from raysgl.errors import describe
from raysgl.storage.files import open_bytes

MAX_FILE_BYTES = 512 * 2**20
MAX_PIXELS = 175_000_000  # just under Pillow's own hard limit
SIGNATURE_SIDE = 16
SIGNATURE_SIZE = SIGNATURE_SIDE**2 + 4
# Named, because Pillow would hand a PostScript file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000", "ICO")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # by EXIF orientation

pi_heif.register_heif_opener()


class UnreadableError(Exception):
    """The file is no usable image. The message is the reason in skipped.csv."""


class TooLargeError(UnreadableError):
    """It is past one of our limits, and may be a good image."""


def read_file(location: str) -> bytes:
    with open_bytes(location) as file:
        if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
            raise TooLargeError(f"over {MAX_FILE_BYTES // 2**20} MiB, the limit for a file")
        file.seek(0)
        return file.read()


def decode(data: bytes, side: int) -> tuple[Image.Image, int]:
    """The picture, and its pixel count. A large JPEG is decoded smaller, but well above `side`."""
    if not data:
        raise UnreadableError("an empty file")
    too_large = f"over {MAX_PIXELS // 10**6} megapixels, the limit for an image"
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        pixels = image.width * image.height
        if pixels > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.draft(None, (max(side * 3 // 2, 200),) * 2)  # much smaller, and its rounded size would skew the signature
        return as_seen(image), pixels
    except Image.DecompressionBombError:
        raise TooLargeError(too_large) from None
    except MemoryError:
        raise
    except UnidentifiedImageError:
        is_page = data.lstrip()[:15].lower().startswith((b"<!doctype html", b"<html"))
        raise UnreadableError("a web page, not an image" if is_page else "not an image") from None
    except Exception as error:  # each of Pillow's decoders raises its own kinds
        raise UnreadableError(f"a damaged image: {describe(error)}") from None


def as_seen(image: Image.Image) -> Image.Image:
    """Upright 8-bit RGB, with white behind whatever is transparent."""
    image = _upright(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        image = _to_8_bits(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the EXIF block again, and fails on a mistyped tag in a good picture."""
    image.load()
    try:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, struct.error):  # a damaged EXIF block
        return image
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _to_8_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        white = 65535
    else:
        white = next((usual for usual in (1, 255, 65535) if values.max() <= usual), values.max())
    clipped = np.clip(np.nan_to_num(values.astype(np.float32)), 0, white)
    grey = np.round(clipped * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


def squeezed(image: Image.Image, side: int) -> np.ndarray:
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, reducing_gap=3))


def centre_square(image: Image.Image, side: int) -> np.ndarray:
    """The shorter side resized to `side`, then the centre. Only the centre is resized, so a panorama is cheap."""
    box = []
    for length in image.size:
        resized = side * length // min(image.size)
        start = round((resized - side) / 2)
        box.append((start * length / resized, (start + side) * length / resized))
    (left, right), (top, bottom) = box
    return np.asarray(image.resize((side, side), Image.Resampling.BICUBIC, (left, top, right, bottom), reducing_gap=3))


def signature(image: Image.Image) -> np.ndarray:
    """What a resized or recompressed copy keeps: a tiny grey picture, the mean colour, and the shape."""
    tiny = image.resize((SIGNATURE_SIDE, SIGNATURE_SIDE), Image.Resampling.BICUBIC, reducing_gap=8)
    tiny = tiny.filter(ImageFilter.GaussianBlur(1))  # what JPEG does to a tiny copy is mostly finer than this
    shape = np.clip(128 + 40 * np.log(image.width / image.height), 0, 255)
    colour = np.asarray(tiny).mean(axis=(0, 1))
    return np.concatenate([np.asarray(tiny.convert("L")).ravel(), colour, [shape]]).round().astype(np.uint8)


def as_loadable(data: bytes, formats: Collection[str]) -> bytes | None:
    """The picture as a PNG file; or None if it is in one of `formats` already."""
    image = Image.open(io.BytesIO(data), formats=FORMATS)
    if image.format in formats or image.format == "MPO":  # a JPEG with further frames
        return None
    file = io.BytesIO()
    as_seen(image).save(file, "PNG")
    return file.getvalue()
