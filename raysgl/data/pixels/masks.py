"""Reading a mask: which of a picture's pixels are marked."""

import io

import numpy as np
from PIL import Image

from raysgl.data.pixels import images


def read_mask(location: str, *, is_region: bool = False) -> np.ndarray:
    """Whatever is neither black nor transparent. In a region, and in a JPEG file, what is nearer white than black."""
    file = Image.open(io.BytesIO(images.read_file(location)), formats=images.FORMATS)
    is_soft, image = is_region or file.format == "JPEG", images.upright(file)
    if "A" in image.getbands():
        colours = np.asarray(image.convert("RGBA"))
        levels, opacity = colours[..., :3].max(axis=2), colours[..., 3]
        is_in_opacity = opacity.min() < opacity.max() and not levels.any()
        levels = opacity if is_in_opacity else np.minimum(levels, opacity)
    else:
        is_one_band = len(image.getbands()) == 1 and not (is_region and image.mode == "P")
        levels = np.asarray(image) if is_one_band else np.asarray(image.convert("RGB")).max(axis=2)
    return levels > (levels.max() / 2 if is_soft else 0)
