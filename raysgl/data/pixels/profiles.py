"""Colour profiles: a picture is brought to sRGB, as a viewer would."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms

TOLERANCE = 2  # levels; a profile that changes no colour by more is sRGB by another name
_MODES = {"RGB ": "RGB", "GRAY": "L", "CMYK": "CMYK"}  # by the profile's colour space


def in_srgb(image: Image.Image) -> Image.Image | None:
    """None if it has no profile that matters, or a damaged one."""
    profile = image.info.get("icc_profile")
    transform = _transform(profile) if isinstance(profile, bytes) and profile else None
    stored_as = "CMYK" if image.mode == "CMYK" else Image.getmodebase(image.mode).replace("P", "RGB")
    if transform is None or transform.input_mode != stored_as:
        return None
    converted = transform.apply(image.convert(stored_as))
    converted.info.clear()
    if image.has_transparency_data:
        converted.putalpha(image.convert("RGBA").getchannel("A"))
    return converted


@functools.lru_cache(16)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = _MODES[source.profile.xcolor_space]
        transform = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (OSError, KeyError, ImageCms.PyCMSError):
        return None
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)).convert(mode)
    change = np.asarray(transform.apply(colours), int) - np.asarray(colours.convert("RGB"))
    return transform if np.abs(change).max() > TOLERANCE else None
