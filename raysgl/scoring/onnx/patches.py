"""`features.patches` as a graph: from one picture of any size to its patches' tokens and colours."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto
from PIL import Image

from raysgl.data.backbone import PIXELS, Backbone
from raysgl.detectors.usability import measured
from raysgl.features import quick
from raysgl.features.graph import Graph, Value, typed
from raysgl.features.networks import load_network
from raysgl.features.patches import (
    LONGEST_TILE,
    MARGIN,
    SQUARE_TILE,
    TILE_PATCHES,
    Bands,
    as_bands,
    colour_histograms,
    embed_patches,
    grid_of,
    in_pixels,
    most_patches,
    tiles_of,
)
from raysgl.features.precision import Precision
from raysgl.features.resizing import Span, resampled
from raysgl.features.tracing import Traced
from raysgl.scoring.onnx import portable, resizing
from raysgl.scoring.onnx.exporting import Input, exported
from raysgl.scoring.onnx.framing import normalised


def bands_in_graph(picture: Traced, backbone: Backbone) -> Bands:
    """As `embed_patches`, for one picture of shape (height, width, 3)."""
    tokens, mean_colours = (_portable_tokens if picture.graph.has_fixed_shapes else _tokens)(picture, backbone)
    height, width, _ = picture.shape
    halved = mean_colours(2)
    tokens = colour_histograms(halved, backbone.stride) if backbone.name == PIXELS else tokens
    return Bands(tokens, mean_colours(backbone.stride), measured(halved, width, height, backbone.side))


def _tokens(picture: Traced, backbone: Backbone) -> tuple[Any, Callable[[int], Any]]:
    """A network's bands, and what gives the mean colours of the resized picture's squares of some side."""
    graph, stride = picture.graph, backbone.stride
    (example,) = embed_patches(replace(backbone, side=8 * stride), [Image.new("RGB", (3, 2))])
    grid = _grid(graph, graph.Shape(picture.value, end=2), backbone)
    spans = resizing.whole(graph, picture.value, graph.Mul(grid, stride))
    pixels = resizing.resampled(graph, picture.value, spans, Image.Resampling.BICUBIC)

    def mean_colours(side: int) -> Any:
        levels = example.colours.repeat(stride // side, 0).repeat(stride // side, 1).astype(np.uint8)
        return Traced(graph, resizing.reduced(graph, pixels, [side, side]), levels) / 255

    if backbone.name == PIXELS:
        return None, mean_colours
    planes = normalised(graph, graph.Transpose(pixels, perm=[2, 0, 1]), backbone)
    return _in_tiles(graph, planes, grid, backbone, example.tokens.astype(np.float32)), mean_colours


def _portable_tokens(picture: Traced, backbone: Backbone) -> tuple[Any, Callable[[int], Any]]:
    graph, stride, (height, width, _) = picture.graph, backbone.stride, picture.shape
    rows, columns = grid_of((width, height), backbone)
    across, down = Span(0, width, columns * stride), Span(0, height, rows * stride)
    planes = picture.transpose(2, 0, 1)
    planes = portable.resized_planes(planes, across, down, Image.Resampling.BICUBIC, resampled)
    mean_colours = partial(portable.mean_colours, planes)
    if backbone.name == PIXELS:
        return None, mean_colours
    network = _network(backbone, Precision.PORTABLE)
    width_of_tokens = embed_patches(replace(backbone, side=8 * stride), [Image.new("RGB", (1, 1))])[0].tokens.shape[3]

    def kept_bands(tile: Any) -> Any:
        seen = normalised(graph, planes[:, *in_pixels(tile.seen, stride)].value, backbone)
        shape = [span.stop - span.start for span in tile.seen]
        return _bands_of_tile(graph, seen, network, backbone, np.zeros((*shape, width_of_tokens)))[:, *tile.kept]

    by_row = [np.concatenate(list(map(kept_bands, row)), axis=2) for row in tiles_of(rows, columns)]
    return np.concatenate(by_row, axis=1), mean_colours


def _grid(graph: Graph, size: Value, backbone: Backbone) -> Value:
    """As `grid_of`, to the last bit, since one patch more would move every token."""
    lengths = graph.Cast(size, to=TensorProto.DOUBLE)
    patches = graph.Div(graph.CastLike(backbone.side, lengths), graph.CastLike(backbone.stride, lengths))
    scale = graph.Div(patches, graph.Sqrt(graph.CastLike(graph.ReduceProd(size), lengths)))
    return graph.Clip(graph.CastLike(graph.Round(graph.Mul(lengths, scale)), size), 2, most_patches(backbone))


def _tile_counts(graph: Graph, grid: Value) -> Value:
    """Down and across, as in `tiles_of`."""

    def tile_length(other_side: Value) -> Value:
        return graph.Clip(graph.Div(TILE_PATCHES, other_side), SQUARE_TILE, LONGEST_TILE)

    rows, columns = graph.Split(grid, num_outputs=2, outputs=2)
    across = graph.parts(columns, tile_length(rows))
    return graph.Concat(graph.parts(rows, tile_length(graph.parts(columns, across))), across, axis=0)


def _in_tiles(graph: Graph, planes: Value, grid: Value, backbone: Backbone, example: np.ndarray) -> Any:
    """A loop over the tiles, each of which writes its own patches into one array. It gives bands, like `example`."""
    counts, total = _tile_counts(graph, grid), graph.ReduceProd(grid, keepdims=0)
    numbers, of_a_patch = graph.Reshape(graph.Range(0, total, 1), grid), [len(example), example.shape[3]]

    body = Graph("tile")
    across = body.Gather(counts, [1])
    place = body.Concat(body.Div("number", across), body.Mod("number", across), axis=0)
    start, stop = (body.Div(body.Mul(grid, end), counts) for end in (place, body.Add(place, 1)))
    first, last = body.Max(body.Sub(start, MARGIN), 0), body.Min(body.Add(stop, MARGIN), grid)
    tile = body.Slice(planes, body.Mul(first, backbone.stride), body.Mul(last, backbone.stride), [1, 2])
    seen = _bands_of_tile(body, tile, _network(backbone, Precision.INT8), backbone, example[0])
    own = body.Slice(seen.transpose(1, 2, 0, 3).value, body.Sub(start, first), body.Sub(stop, first))
    own_numbers = body.Reshape(body.Slice(numbers, start, stop), [-1, 1])
    written = body.ScatterND("so_far", own_numbers, body.Reshape(own, [-1, *of_a_patch]))
    inputs = [typed("number", np.int64, []), typed("go_on", bool, []), typed("so_far", np.float32)]
    step = body.finished(inputs, [typed(body.Identity("go_on"), bool, []), typed(written, np.float32)])

    empty = graph.ConstantOfShape(graph.Concat(graph.Unsqueeze(total, [0]), of_a_patch, axis=0))
    tokens = graph.Loop(graph.ReduceProd(counts, keepdims=0), True, empty, body=step)
    by_patch = graph.Reshape(tokens, graph.Concat(grid, of_a_patch, axis=0))
    return Traced(graph, graph.Transpose(by_patch, perm=[2, 0, 1, 3]), example)


def _bands_of_tile(graph: Graph, tile: Value, network: onnx.GraphProto, backbone: Backbone, example: np.ndarray) -> Any:
    """`example` is (rows, columns, features)."""
    rows, columns, width = example.shape
    planes = Traced(graph, tile, np.zeros((3, rows * backbone.stride, columns * backbone.stride), np.float32))
    grid = [length // backbone.stride for length in planes.shape[1:]]
    given = planes if backbone.engine else planes.reshape(3, grid[0], backbone.stride, grid[1], backbone.stride)
    layers = np.ones((len(backbone.layers) if backbone.depth else 1, rows * columns, width), np.float32)
    traced: Any = Traced(graph, graph.call(network, given.value)[0], layers)
    return as_bands(traced, backbone, grid)


def _network(backbone: Backbone, precision: Precision) -> onnx.GraphProto:
    if backbone.engine:
        return quick.graph_of(backbone.folder, 0, backbone.layers, precision)
    example = Input("cells", torch.zeros((3, 5, backbone.stride, 7, backbone.stride)), (1, 3))
    return exported(_TileNetwork(backbone), [example], ["layers"]).graph


class _TileNetwork(torch.nn.Module):
    """It takes (3, rows, stride, columns, stride), which tells the exporter that a tile is whole patches."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.network = load_network(backbone)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        return self.network.unflattened(cells.flatten(3).flatten(1, 2)[None])[0]
