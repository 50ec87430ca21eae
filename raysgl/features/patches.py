"""A token for each patch of the whole picture, which keeps its shape. A large one goes through the network in tiles."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.detectors.grids import smoothed
from raysgl.detectors.members import Patches
from raysgl.detectors.usability import measured
from raysgl.errors import RaysglError
from raysgl.features.backbones import PIXELS
from raysgl.features.encoder import embed_squares
from raysgl.features.resizing import Size, resampled, whole
from raysgl.numerics import blocks

BAND = 2  # neighbouring layers that are kept as one. A candidate of the search uses whole bands
TILE_PATCHES = 1100  # at most, since attention grows with the square of a tile's patches
SQUARE_TILE, LONGEST_TILE = math.isqrt(TILE_PATCHES), 52  # patches along a side
MARGIN = 2  # patches that a tile sees beyond its own, so that no seam shows
GPU_TILES = 16  # in one pass
BINS = 9  # in a histogram of one colour, for the backbone `pixels`
CONVOLUTIONAL_STAGES = (2, 3)


@dataclass(frozen=True)
class Bands:
    """One picture. `tokens` is (bands, rows, columns, features), and `colours` is (rows, columns, 3)."""

    tokens: np.ndarray
    colours: np.ndarray
    measures: np.ndarray  # `usability.Measures`

    def patches(self, chosen: slice = slice(None)) -> Patches:
        tokens = _unit(self.tokens[chosen].astype(np.float32).sum(axis=0))
        return Patches(tokens.astype(np.float16), self.colours, self.measures)


class Tile(NamedTuple):
    """Each is a slice of rows and one of columns, in patches."""

    seen: tuple[slice, slice]  # of the picture, with the margin
    kept: tuple[slice, slice]  # of what was seen, without the margin
    place: tuple[slice, slice]  # of the picture, for what is kept


def layer_choices(backbone: Backbone) -> list[tuple[int, ...]]:
    """The layers worth a try, the usual ones first, and then shallower ones."""
    if not backbone.stride:
        raise RaysglError(
            f"{backbone.name} gives no patch tokens. For defects, use a DINOv2, a convolutional network of timm's "
            "such as resnet18, or pixels."
        )
    if not backbone.depth:
        return [(1,) if backbone.name == PIXELS else CONVOLUTIONAL_STAGES]
    last = backbone.depth * 5 // 6
    return [tuple(range(end - 3, end + 1)) for end in (last, last - 2, last - 4)] if last >= 8 else [(max(last, 1),)]


def bands_of(layers: Sequence[int], among: Sequence[int]) -> slice:
    """Which of the bands that were embedded with `among` these layers are."""
    return slice(among.index(layers[0]) // BAND, among.index(layers[-1]) // BAND + 1)


def for_patches(backbone: Backbone, side: int, layers: Sequence[int]) -> Backbone:
    return replace(backbone, side=side, height=0, layers=tuple(layers))


def grid_of(size: Size, backbone: Backbone) -> tuple[int, int]:
    """The rows and columns of patches for a picture of this width and height."""
    scale = backbone.side / backbone.stride / math.sqrt(size[0] * size[1])
    rows, columns = (min(max(2, round(length * scale)), most_patches(backbone)) for length in size[::-1])
    return rows, columns


def most_patches(backbone: Backbone) -> int:
    """Along one side."""
    return max(256, backbone.side * 8 // 5 // backbone.stride)


def tiles_of(rows: int, columns: int) -> list[list[Tile]]:
    """Row by row. Their places cover the grid once."""
    across = math.ceil(columns / _tile_length(rows))
    down = math.ceil(rows / _tile_length(math.ceil(columns / across)))
    heights, widths = _spans(rows, down), _spans(columns, across)
    return [[Tile(*zip(height, width, strict=True)) for width in widths] for height in heights]


def _tile_length(other_side: int) -> int:
    return min(max(TILE_PATCHES // other_side, SQUARE_TILE), LONGEST_TILE)


def _spans(length: int, count: int) -> list[tuple[slice, slice, slice]]:
    """Along one axis, the three slices of each `Tile`."""
    spans = []
    for part in range(count):
        start, stop = length * part // count, length * (part + 1) // count
        first, last = max(start - MARGIN, 0), min(stop + MARGIN, length)
        spans.append((slice(first, last), slice(start - first, stop - first), slice(start, stop)))
    return spans


def in_pixels(patches: tuple[slice, slice], stride: int) -> tuple[slice, ...]:
    return tuple(slice(span.start * stride, span.stop * stride) for span in patches)


def embed_patches(backbone: Backbone, pictures: Sequence[Image.Image], device: str = "cpu") -> list[Bands]:
    """On a GPU, tiles of one shape go through the network together, whichever picture they are from."""
    resized = [_on_its_grid(picture, backbone) for picture in pictures]
    halved = [_mean_colours(picture, 2) for picture in resized]
    if backbone.name == PIXELS:
        tokens = [colour_histograms(colours, backbone.stride).astype(np.float16) for colours in halved]
    else:
        tokens = _network_tokens(backbone, list(map(np.asarray, resized)), device)
    colours = [_mean_colours(picture, backbone.stride) for picture in resized]
    measures = [measured(half, *picture.size, backbone.side) for half, picture in zip(halved, pictures, strict=True)]
    return list(map(Bands, tokens, colours, measures))


def passes_of(members: Sequence[Backbone]) -> list[Backbone]:
    """For each member, the pass through the network that it shares with the others of its network and size."""

    def shared(member: Backbone) -> Backbone:
        alike = [other for other in members if (other.name, other.side) == (member.name, member.side)]
        layers = [layer for other in alike for layer in other.layers]
        return for_patches(member, member.side, range(min(layers), max(layers) + 1))

    return list(map(shared, members))


def embed_views(
    members: Sequence[Backbone], pictures: Sequence[Image.Image], device: str = "cpu"
) -> list[list[Patches]]:
    """Each picture, as each member sees it."""
    passes = passes_of(members)
    embedded = {key: embed_patches(one, pictures, device) for key, one in {one.key: one for one in passes}.items()}
    by_member = [
        [bands.patches(bands_of(member.layers, one.layers)) for bands in embedded[one.key]]
        for member, one in zip(members, passes, strict=True)
    ]
    return list(map(list, zip(*by_member, strict=True)))


def _on_its_grid(picture: Image.Image, backbone: Backbone) -> Image.Image:
    rows, columns = grid_of(picture.size, backbone)
    size = columns * backbone.stride, rows * backbone.stride
    return resampled(picture, *whole(picture, size), Image.Resampling.BICUBIC)


def _mean_colours(picture: Image.Image, side: int) -> np.ndarray:
    return np.asarray(picture.reduce(side), np.float32) / 255


def _network_tokens(backbone: Backbone, pictures: list[np.ndarray], device: str) -> list[np.ndarray]:
    grids = [(pixels.shape[0] // backbone.stride, pixels.shape[1] // backbone.stride) for pixels in pictures]
    by_shape = defaultdict(list)
    for number, grid in enumerate(grids):
        for tile in (tile for row in tiles_of(*grid) for tile in row):
            shape = tuple(span.stop - span.start for span in tile.seen)
            by_shape[shape].append((number, tile))

    tokens: dict[int, np.ndarray] = {}
    for shape, tiles in by_shape.items():
        for batch in blocks(tiles, GPU_TILES if device == "cuda" else 1):
            pixels = [pictures[number][in_pixels(tile.seen, backbone.stride)] for number, tile in batch]
            for (number, tile), layers in zip(batch, embed_squares(backbone, pixels, device), strict=True):
                bands = as_bands(layers, backbone, shape)
                if number not in tokens:
                    tokens[number] = np.empty((len(bands), *grids[number], bands.shape[3]), np.float16)
                tokens[number][:, *tile.place] = bands[:, *tile.kept]
    return [tokens[number] for number in range(len(pictures))]


def as_bands(layers: np.ndarray, backbone: Backbone, grid: Sequence[int]) -> np.ndarray:
    """From a network's output for one tile to (bands, rows, columns, features). Convolutional stages are one band."""
    count = len(backbone.layers) if backbone.depth else 1
    layers = _unit(layers.reshape(count, *grid, -1))
    return np.stack([layers[start : start + BAND].mean(axis=0) for start in range(0, count, BAND)])


def colour_histograms(colours: np.ndarray, stride: int) -> np.ndarray:
    """The one band of the backbone `pixels`: the colours in a patch and around it, which a small shift hardly changes.

    `colours` is the picture at half its size, from 0 to 1.
    """
    side = stride // 2
    rows = colours.shape[0] // side
    shares = (1 - np.abs(colours[..., None] * (BINS - 1) - np.arange(BINS, dtype=np.float32))).clip(0)
    own = shares.reshape(rows, side, -1, side, 3 * BINS).mean(axis=(1, 3))
    around = smoothed(own, np.ones(3) / 3)
    return _unit(np.sqrt(np.concatenate([own, around], axis=2)))[None]


def _unit(tokens: np.ndarray) -> np.ndarray:
    return tokens / np.maximum(np.sqrt((tokens * tokens).sum(axis=-1, keepdims=True)), 1e-12)
