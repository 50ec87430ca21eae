"""`--region`: the part of each picture that is looked at."""

import base64
import io
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from raysgl.data.pixels import images
from raysgl.data.pixels.masks import read_mask
from raysgl.errors import RaysglError, describe
from raysgl.features.resizing import Size
from raysgl.numerics import picked

MASK_SIDE = 512  # at most, as a mask is stored
GROUND = np.uint8(128)  # the level of what a mask hides
LEAST_SIDE = 8  # pixels


@dataclass(frozen=True)
class Region:
    """In a picture of another size than `frame`, it keeps its share of each side. Its methods can be traced."""

    box: tuple[int, int, int, int]  # left, top, right and bottom
    frame: Size
    mask: str = ""  # of the box, as a PNG file in base64

    @classmethod
    def parse(cls, text: str, frame: Size) -> "Region":
        """Four numbers, for pictures of this size; or where a mask is."""
        if not re.fullmatch(r"[\d\s,;.()\[\]-]+", text):
            return cls._of_mask(text)
        numbers = [round(float(number)) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]
        if len(numbers) != 4:
            raise RaysglError(f"--region must be LEFT,TOP,RIGHT,BOTTOM in pixels, or a mask file. Got {text!r}.")
        left, top, right, bottom = numbers
        if min(left, top) < 0 or right > frame[0] or bottom > frame[1]:
            raise RaysglError(f"--region {text} reaches outside the pictures, which are {frame[0]} × {frame[1]}.")
        if min(right - left, bottom - top) < LEAST_SIDE:
            raise RaysglError(
                f"--region {text} is less than {LEAST_SIDE} pixels wide or high. Give LEFT,TOP,RIGHT,BOTTOM, "
                "and not a width and a height."
            )
        return cls((left, top, right, bottom), frame)

    @classmethod
    def _of_mask(cls, location: str) -> "Region":
        try:
            mask = Image.fromarray(read_mask(location, is_region=True))
        except (OSError, ValueError, images.UnreadableError) as error:
            raise RaysglError(f"Cannot read the mask {location} of --region: {describe(error)}.") from error
        box = mask.getbbox()
        if box is None or min(box[2] - box[0], box[3] - box[1]) < LEAST_SIDE:
            raise RaysglError(f"The mask {location} has hardly any white. It must be white where raysgl is to look.")
        within, file = mask.crop(box), io.BytesIO()
        within.thumbnail((MASK_SIDE, MASK_SIDE), Image.Resampling.NEAREST)
        within.save(file, "PNG")
        return cls(box, mask.size, base64.b64encode(file.getvalue()).decode())

    @classmethod
    def from_json(cls, record: Mapping[str, Any] | None) -> "Region | None":
        return cls(tuple(record["box"]), tuple(record["frame"]), record["mask"]) if record else None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"box": list(self.box), "frame": list(self.frame)}

    def box_in(self, width: Any, height: Any) -> tuple[Any, Any, Any, Any]:
        """At least a pixel large."""
        (left, top, right, bottom), (across, down) = self.box, self.frame
        ends = (right * width + across - 1) // across, (bottom * height + down - 1) // down
        return left * width // across, top * height // down, *ends

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        """From a picture of shape (height, width, 3)."""
        left, top, right, bottom = self.box_in(pixels.shape[1], pixels.shape[0])
        within = pixels[top:bottom, left:right]
        return np.where(self._mask_like(within)[..., None], within, GROUND) if self.mask else within

    def of(self, picture: Image.Image) -> Image.Image:
        return Image.fromarray(self.cut(np.asarray(picture))) if self.mask else picture.crop(self.box_in(*picture.size))

    def pasted(self, values: np.ndarray, width: Any, height: Any, outside: float) -> np.ndarray:
        """Values that fill the box, in their place in a whole picture."""
        left, top, right, bottom = self.box_in(width, height)
        rows, columns = np.arange(height, like=values), np.arange(width, like=values)
        spread = values[rows.clip(top, bottom - 1) - top][:, columns.clip(left, right - 1) - left]
        is_within = ((rows >= top) & (rows < bottom))[:, None] & (columns >= left) & (columns < right)
        return np.where(is_within, spread, np.float32(outside))

    def _mask_like(self, within: np.ndarray) -> np.ndarray:
        """By the nearest of its own pixels."""
        is_white = self._is_white
        rows, columns = (
            np.arange(within.shape[axis], like=within) * is_white.shape[axis] // within.shape[axis] for axis in (0, 1)
        )
        return picked(rows, is_white)[:, columns]

    @cached_property
    def _is_white(self) -> np.ndarray:
        return np.asarray(Image.open(io.BytesIO(base64.b64decode(self.mask))))


def looked_at(picture: Image.Image, region: Region | None) -> Image.Image:
    return region.of(picture) if region else picture
