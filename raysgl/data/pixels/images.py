"""From a file's bytes to the picture that a person sees."""

import errno
import hashlib
import io
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageFilter, ImageOps, ImageSequence, UnidentifiedImageError

from raysgl.data import containers
from raysgl.data.containers.base import MAX_FILE_BYTES
from raysgl.data.pixels import deep
from raysgl.data.pixels.decoding import INTEGER, Decoding, Span, kind_of, to_8_bits
from raysgl.data.pixels.profiles import in_srgb
from raysgl.data.storage import web
from raysgl.data.storage.files import open_bytes
from raysgl.errors import describe

MAX_PIXELS = 175_000_000  # just under Pillow's own hard limit
SIGNATURE_SIDE = 16
SIGNATURE_SIZE = SIGNATURE_SIDE**2 + 4
# Named, because Pillow would hand a PostScript file to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000", "ICO")
WITH_PAGES = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}  # by EXIF orientation
_NEARLY_WHITE = 225
_LONG_TEXT = 1000  # bytes, which zlib can unpack to a thousand times as many
_UNFITTED = Decoding()

pi_heif.register_heif_opener()


class UnreadableError(Exception):
    """The file is no usable image. The message is the reason in skipped.csv."""


class TooLargeError(UnreadableError):
    """It is past one of our limits, and may be a good image."""


class Decoded(NamedTuple):
    image: Image.Image  # upright 8-bit RGB
    pixels: int  # in the file
    is_plain: bool = True  # every `Decoding` would give the same
    unscaled: Span | None = None  # of a deep image that was scaled by itself, for want of the dataset's levels
    frames: int = 1  # of an animation or a stack. Only the first is shown
    has_more_bands: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether the file holds nothing that the picture does not show."""
        return self.frames == 1 and not self.has_more_bands


def read_file(location: str) -> bytes:
    too_large = TooLargeError(f"over {MAX_FILE_BYTES // 2**20} MiB, the limit for a file")
    try:
        if member := containers.member_at(location):
            return containers.read_member(member)
        with open_bytes(location, MAX_FILE_BYTES) as file:
            if file.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
                raise too_large
            file.seek(0)
            return file.read()
    except OSError as error:
        if error.errno == errno.EFBIG:
            raise too_large from None
        raise
    except (UnreadableError, MemoryError):
        raise
    except Exception as error:  # each storage service raises its own kinds
        raise OSError(errno.EIO, describe(error)) from error


def content_of(location: str) -> str:
    """A file's SHA-256, or "" if it cannot be read."""
    try:
        return hashlib.sha256(read_file(location)).hexdigest()
    except (OSError, UnreadableError):
        return ""


def is_picture(location: str) -> bool:
    """By its first bytes. A file that cannot be read counts as one, so that it is reported with the cause."""
    try:
        if containers.member_at(location) or web.is_web(location):
            start = read_file(location)[:32]
        else:
            with open_bytes(location) as file:
                start = file.read(32)
    except TooLargeError:
        return False
    except OSError:
        return True
    Image.init()
    return any(accepts(start) for name, (_, accepts) in Image.OPEN.items() if name in FORMATS and accepts)


def decode(data: bytes, side: int | None, decoding: Decoding = _UNFITTED) -> Decoded:
    """A large JPEG is decoded smaller, but well above `side`."""
    if not data:
        raise UnreadableError("an empty file")
    too_large = f"over {MAX_PIXELS // 10**6} megapixels, the limit for an image"
    try:
        return _decoded(data, side, decoding)
    except Image.DecompressionBombError:
        raise TooLargeError(too_large) from None
    except MemoryError:
        raise
    except UnidentifiedImageError:
        is_page = data.lstrip()[:15].lower().startswith((b"<!doctype html", b"<html"))
        raise UnreadableError("a web page, not an image" if is_page else "not an image") from None
    except Exception as error:  # each decoder raises its own kinds
        raise UnreadableError(f"a damaged image: {describe(error)}") from None


def _decoded(data: bytes, side: int | None, decoding: Decoding) -> Decoded:
    image = open_image(data)
    if image is None:
        return _from_bands(deep.tiff_bands(data, MAX_PIXELS), decoding)
    pixels = image.width * image.height
    if pixels > MAX_PIXELS:
        raise Image.DecompressionBombError
    frames = frames_of(image, data)
    is_deep_tiff = image.format == "TIFF" and len(image.getbands()) > 1 and _tiff_depth(image) > 8
    is_deep_colour = (is_deep_tiff and image.mode != "CMYK") or deep.is_deep_colour_png(data)
    # Pillow keeps the upper 8 bits, which is right only for values that fill all 16.
    if is_deep_colour and decoding.version > 1 and decoding.levels.get(INTEGER) != [0, 65535]:
        bands = deep.tiff_bands(data, MAX_PIXELS) if is_deep_tiff else deep.png_bands(data, orientation_of(image))
        return _from_bands(bands, decoding)._replace(frames=frames)
    has_more_bands = image.format == "TIFF" and _tiff_samples(image) > len(image.getbands())
    if side:
        image.draft(None, (max(side * 3 // 2, 200),) * 2)  # much smaller, and its rounded size would skew the signature
    seen = as_seen(image, decoding)
    is_plain = seen.is_plain and not is_deep_colour
    return seen._replace(pixels=pixels, is_plain=is_plain, frames=frames, has_more_bands=has_more_bands)


def open_image(data: bytes) -> Image.Image | None:
    """None for a TIFF file that Pillow cannot open, or would misread."""
    try:
        image = Image.open(io.BytesIO(_without_long_text(data) if data.startswith(deep.PNG) else data), formats=FORMATS)
    except UnidentifiedImageError:
        if data.startswith(deep.TIFF):
            return None
        raise
    is_strip = image.format == "TIFF" and image.width <= deep.MOST_BANDS and deep.has_bands_over_pages(data)
    return None if is_strip else image


def frames_of(image: Image.Image, data: bytes) -> int:
    """The further pictures in a JPEG, an icon or a HEIC file are other forms of the first."""
    if image.format not in WITH_PAGES or not getattr(image, "is_animated", False):
        return 1
    try:
        return deep.tiff_frames(data) if image.format == "TIFF" else image.n_frames  # type: ignore[attr-defined]
    except Exception:  # a later frame is damaged, and each decoder raises its own kinds
        return 2


def pages_of(source: bytes | Image.Image, decoding: Decoding) -> Iterator[Image.Image]:
    """Each frame of an animation, or page of a stack."""
    try:
        if isinstance(source, bytes) and source.startswith(deep.TIFF):
            yield from (_decoded(page, None, decoding).image for page in deep.tiff_pages(source))
            return
        image = Image.open(io.BytesIO(source), formats=FORMATS) if isinstance(source, bytes) else source
        first = image.tell()
        yield from (as_seen(page.copy(), decoding).image for page in ImageSequence.Iterator(image))
        image.seek(first)
    except Exception as error:  # each decoder raises its own kinds
        raise UnreadableError(f"a damaged page: {describe(error)}") from None


def _without_long_text(png: bytes) -> bytes:
    """Pillow refuses a picture whose compressed notes, such as an editor's history, unpack to over a megabyte."""
    kept, start, at = [], 0, len(deep.PNG)
    while at + 8 <= len(png):
        length, kind = struct.unpack_from(">I4s", png, at)
        if kind in (b"zTXt", b"iTXt") and length > _LONG_TEXT and b"tiff:Orientation" not in png[at : at + length]:
            kept.append(png[start:at])
            start = at + length + 12
        at += length + 12
    return b"".join([*kept, png[start:]])


def _tiff_depth(image: Image.Image) -> int:
    return int(np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8)))


def _tiff_samples(image: Image.Image) -> int:
    return int(image.getexif().get(ExifTags.Base.SamplesPerPixel, 1))


def _from_bands(bands: deep.Bands | None, decoding: Decoding) -> Decoded:
    if bands is None:
        raise Image.DecompressionBombError
    seen = _from_values(bands.values, decoding)
    image = seen.image.transpose(_TURNS[bands.orientation]) if bands.orientation in _TURNS else seen.image
    return seen._replace(image=image, frames=bands.frames, has_more_bands=bands.has_more)


def _from_values(values: np.ndarray, decoding: Decoding) -> Decoded:
    span = None
    if values.dtype != np.uint8:
        span = None if kind_of(values) in decoding.levels else Span.of(values)
        black, white = decoding.fitted([span] if span else []).levels[kind_of(values)]
        values = to_8_bits(values, black, white)
    image = Image.fromarray(np.ascontiguousarray(values)).convert("RGB")
    return Decoded(image, image.width * image.height, is_plain=False, unscaled=span)


def as_seen(image: Image.Image, decoding: Decoding = _UNFITTED) -> Decoded:
    """Behind whatever is transparent lies white, or black if the picture is white itself."""
    image = upright(image)
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        return _from_deep_grey(image, decoding)
    corrected = in_srgb(image)
    if corrected and decoding.version > 1:
        image = corrected
    is_white = False
    if image.has_transparency_data:
        image = image.convert("RGBA")
        is_white = _is_white_on_nothing(image)
        ground = "black" if is_white and decoding.version > 1 else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, ground), image)
    image = image if image.mode == "RGB" else image.convert("RGB")
    return Decoded(image, image.width * image.height, is_plain=not (corrected or is_white))


def _is_white_on_nothing(image: Image.Image) -> bool:
    visible = image.getchannel("A").point(lambda opacity: 255 * (opacity > 32))
    counts = image.convert("L").histogram(visible)
    return 0 < sum(counts) < 0.98 * image.width * image.height and sum(counts[:_NEARLY_WHITE]) <= 0.02 * sum(counts)


def upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the EXIF block again, and fails on a mistyped tag in a good picture."""
    image.load()
    orientation = orientation_of(image)
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def orientation_of(image: Image.Image) -> int:
    try:
        return image.getexif().get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, struct.error):  # a damaged EXIF block
        return 1


def _from_deep_grey(image: Image.Image, decoding: Decoding) -> Decoded:
    values = np.asarray(image)
    if decoding.version == 1:
        usual = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535)
        white = next((white for white in usual if values.max() <= white), values.max())
        decoding = Decoding(1, {kind_of(values): (0, white)})
    seen = _from_values(values, decoding)
    if image.format == "TIFF" and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == deep.WHITE_IS_ZERO:
        seen = seen._replace(image=ImageOps.invert(seen.image))  # as Pillow does with 8 bits
    if "transparency" in image.info:
        seen.image.paste("white", mask=Image.fromarray(values == image.info["transparency"]))
    return seen


def signature(image: Image.Image) -> np.ndarray:
    """What a resized or recompressed copy keeps: a tiny grey picture, the mean colour, and the shape."""
    tiny = image.resize((SIGNATURE_SIDE, SIGNATURE_SIDE), Image.Resampling.BICUBIC, reducing_gap=8)
    tiny = tiny.filter(ImageFilter.GaussianBlur(1))  # what JPEG does to a tiny copy is mostly finer than this
    shape = np.clip(128 + 40 * np.log(image.width / image.height), 0, 255)
    colour = np.asarray(tiny).mean(axis=(0, 1))
    return np.concatenate([np.asarray(tiny.convert("L")).ravel(), colour, [shape]]).round().astype(np.uint8)
