"""A picture's file in a form that torchvision's `ImageFolder` reads, under a suffix that matches its content."""

import io
from dataclasses import dataclass

from PIL import Image, ImageSequence

from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding

# By Pillow's name for the format, the suffixes that `ImageFolder` takes. MPO is a JPEG with further pictures.
SUFFIXES = {
    "JPEG": (".jpg", ".jpeg"),
    "MPO": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "PPM": (".ppm", ".pgm"),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_OWN_SUFFIXES = {"JPEG2000": ".jp2", "HEIF": ".heic"}


@dataclass(frozen=True)
class Loadable:
    suffix: str
    converted: bytes | None = None  # if its own bytes will not do


def as_loadable(data: bytes, suffix: str, decoding: Decoding) -> Loadable:
    """`suffix` is the one that it has. Any other format becomes PNG, with its transparency and its frames."""
    image = images.open_image(data)
    if image and image.format in SUFFIXES:
        usual = SUFFIXES[image.format]
        return Loadable(suffix if suffix.lower() in usual else usual[0])
    file = io.BytesIO()
    if image is None or image.mode not in _PNG_MODES:
        images.decode(data, None, decoding).image.save(file, "PNG")
    elif not (images.frames_of(image, data) > 1 and _save_frames(image, file)):
        images.upright(images.open_image(data) or image).save(file, "PNG")
    return Loadable(".png", file.getvalue())


def own_suffix(data: bytes) -> str:
    """For a file that has no name."""
    try:
        image = images.open_image(data)
    except Exception:  # each decoder raises its own kinds
        return ".bin"
    name = (image and image.format) or "TIFF"
    return SUFFIXES[name][0] if name in SUFFIXES else _OWN_SUFFIXES.get(name, f".{name.lower()}")


def _save_frames(image: Image.Image, file: io.BytesIO) -> bool:
    """False if they are too many to hold, or a later one is damaged."""
    try:
        if image.n_frames * image.width * image.height > images.MAX_PIXELS:  # type: ignore[attr-defined]
            return False
        frames = [frame.convert("RGBA") for frame in ImageSequence.Iterator(image)]
    except Exception:  # each decoder raises its own kinds
        return False
    frames[0].save(file, "PNG", save_all=True, append_images=frames[1:])
    return True
