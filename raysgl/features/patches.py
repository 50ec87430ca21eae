"""A token for each patch of the whole picture, which keeps its shape. A large one goes through the network in tiles."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from raysgl.data.backbone import PATCH, Backbone
from raysgl.detectors.defects import Patches
from raysgl.errors import RaysglError
from raysgl.features.backbones import PIXELS
from raysgl.features.encoder import embed_squares
from raysgl.features.resizing import resampled, whole

BAND = 2  # neighbouring layers that are kept as one. A candidate of the search uses whole bands
TILE_PATCHES = 1100  # at most, since attention grows with the square of a tile's patches
SQUARE_TILE, LONGEST_TILE = math.isqrt(TILE_PATCHES), 52  # patches along a side
MARGIN = 2  # patches that a tile sees beyond its own, so that no seam shows
MOST_PATCHES = 256  # along one side
BINS = 9  # in a histogram of one colour, for the backbone `pixels`
CONVOLUTIONAL_STAGES = (2, 3)


@dataclass(frozen=True)
class Bands:
    """One picture. `tokens` is (bands, rows, columns, features), and `colours` is (rows, columns, 3)."""

    tokens: np.ndarray
    colours: np.ndarray

    def patches(self, chosen: slice = slice(None)) -> Patches:
        return Patches(_unit(self.tokens[chosen].sum(axis=0, dtype=np.float32)).astype(np.float16), self.colours)


def layer_choices(backbone: Backbone) -> list[tuple[int, ...]]:
    """The layers worth a try, the usual ones first. The last has them all."""
    if backbone.name == PIXELS:
        return [(1,)]
    config = json.loads(Path(backbone.folder, "config.json").read_text())
    if backbone.library == "timm" and not config["architecture"].startswith(("vit", "deit", "beit", "eva", "swin")):
        return [CONVOLUTIONAL_STAGES]
    if not config.get("model_type", "").startswith("dinov2") or config["patch_size"] != PATCH:
        raise RaysglError(
            f"{backbone.name} gives no patch tokens. For defects, use a DINOv2, a convolutional network of timm's "
            "such as resnet18, or pixels."
        )
    last = config["num_hidden_layers"] * 5 // 6
    spans = [(4, 0), (6, 2), (4, 2), (2, 0), (6, 4), (6, 0)]  # from and to, counted back from the last
    return [tuple(range(last - start + 1, last - end + 1)) for start, end in spans] if last >= 6 else [(last,)]


def bands_of(layers: Sequence[int], among: Sequence[int]) -> slice:
    """Which of the bands that were embedded with `among` these layers are."""
    return slice(among.index(layers[0]) // BAND, among.index(layers[-1]) // BAND + 1)


def for_patches(backbone: Backbone, side: int, layers: Sequence[int]) -> Backbone:
    return replace(backbone, side=side, height=0, layers=tuple(layers))


def grid_of(size: tuple[int, int], side: int) -> tuple[int, int]:
    """The rows and columns of patches for a picture of this width and height."""
    scale = side / PATCH / math.sqrt(size[0] * size[1])
    rows, columns = (min(max(2, round(length * scale)), MOST_PATCHES) for length in size[::-1])
    return rows, columns


def tiles_of(rows: int, columns: int) -> list[tuple[slice, slice]]:
    """Without their margins, they cover the grid once."""
    across = math.ceil(columns / _tile_length(rows))
    down = math.ceil(rows / _tile_length(math.ceil(columns / across)))
    heights = [slice(rows * part // down, rows * (part + 1) // down) for part in range(down)]
    widths = [slice(columns * part // across, columns * (part + 1) // across) for part in range(across)]
    return [(height, width) for height in heights for width in widths]


def _tile_length(other_side: int) -> int:
    return min(max(TILE_PATCHES // other_side, SQUARE_TILE), LONGEST_TILE)


def embed_patches(backbone: Backbone, image: Image.Image, device: str = "cpu") -> Bands:
    rows, columns = grid_of(image.size, backbone.side)
    resized = resampled(image, *whole(image, (columns * PATCH, rows * PATCH)), Image.Resampling.BICUBIC)
    pixels = np.asarray(resized)
    colours = np.asarray(resized.reduce(PATCH), np.float32) / 255
    if backbone.name == PIXELS:
        return Bands(_pixel_tokens(resized)[None].astype(np.float16), colours)
    tokens = None
    for down, across in tiles_of(rows, columns):
        top, left = max(down.start - MARGIN, 0), max(across.start - MARGIN, 0)
        tile = pixels[top * PATCH : (down.stop + MARGIN) * PATCH, left * PATCH : (across.stop + MARGIN) * PATCH]
        bands = _bands_of_tile(backbone, tile, device)
        if tokens is None:
            tokens = np.empty((len(bands), rows, columns, bands.shape[3]), np.float16)
        tokens[:, down, across] = bands[:, down.start - top : down.stop - top, across.start - left : across.stop - left]
    assert tokens is not None
    return Bands(tokens, colours)


def _bands_of_tile(backbone: Backbone, tile: np.ndarray, device: str) -> np.ndarray:
    count = 1 if backbone.library == "timm" else len(backbone.layers)
    shape = (count, tile.shape[0] // PATCH, tile.shape[1] // PATCH, -1)
    layers = _unit(embed_squares(backbone, [tile], device).reshape(shape))
    return np.stack([layers[start : start + BAND].mean(axis=0) for start in range(0, count, BAND)])


def _pixel_tokens(image: Image.Image) -> np.ndarray:
    """Without a network: histograms of the colours in a patch and around it, which a small shift hardly changes."""
    levels, side = np.asarray(image.reduce(2), np.float32) / 255 * (BINS - 1), PATCH // 2
    shares = (1 - np.abs(levels[..., None] - np.arange(BINS, dtype=np.float32))).clip(0)
    own = shares.reshape(len(levels) // side, side, -1, side, 3 * BINS).mean(axis=(1, 3))
    around = ndimage.uniform_filter(own, (3, 3, 1), mode="nearest").clip(0)
    return _unit(np.sqrt(np.concatenate([own, around], axis=2)))


def _unit(tokens: np.ndarray) -> np.ndarray:
    return tokens / np.maximum(np.linalg.norm(tokens, axis=-1, keepdims=True), 1e-12)
