"""`features.patches` as a graph: from one picture of any size to its patches' tokens and colours."""

import numpy as np
import torch
from onnx import TensorProto
from PIL import Image

from raysgl.data.backbone import PATCH, Backbone
from raysgl.features import quick
from raysgl.features.backbones import PIXELS
from raysgl.features.graph import Graph, Value, typed
from raysgl.features.networks import load_network
from raysgl.features.patches import BAND, BINS, LONGEST_TILE, MARGIN, MOST_PATCHES, SQUARE_TILE, TILE_PATCHES
from raysgl.models.onnx.exporting import Input, exported
from raysgl.models.onnx.framing import normalised
from raysgl.models.onnx.resizing import reduced, resampled, whole


def patches_of(graph: Graph, picture: Value, backbone: Backbone, width: int) -> tuple[Value, Value]:
    """From uint8 (height, width, 3) to (rows, columns, `width`) and (rows, columns, 3)."""
    size = graph.Shape(picture, end=2)
    grid = _grid(graph, size, backbone.side)
    pixels = resampled(graph, picture, whole(graph, picture, graph.Mul(grid, PATCH)), Image.Resampling.BICUBIC)
    colours = _mean_colours(graph, pixels, PATCH)
    if backbone.name == PIXELS:
        tokens = _channels_last(graph, _histograms(graph, pixels))
    else:
        planes = normalised(graph, graph.Transpose(pixels, perm=[2, 0, 1]), backbone)
        tokens = _in_tiles(graph, planes, grid, backbone, width)
    return graph.LpNormalization(tokens), colours


def _grid(graph: Graph, size: Value, side: int) -> Value:
    """As `grid_of`, to the last bit, since one patch more would move every token."""
    lengths = graph.Cast(size, to=TensorProto.DOUBLE)
    patches = graph.Div(graph.CastLike(side, lengths), graph.CastLike(PATCH, lengths))
    scale = graph.Div(patches, graph.Sqrt(graph.CastLike(graph.ReduceProd(size), lengths)))
    return graph.Clip(graph.CastLike(graph.Round(graph.Mul(lengths, scale)), size), 2, MOST_PATCHES)


def _mean_colours(graph: Graph, pixels: Value, side: int) -> Value:
    """Of each square of this side, from 0 to 1."""
    return graph.Div(graph.Cast(reduced(graph, pixels, [side, side]), to=TensorProto.FLOAT), 255.0)


def _histograms(graph: Graph, pixels: Value) -> Value:
    """The tokens of the backbone `pixels`, as planes."""
    planes = graph.Unsqueeze(graph.Transpose(_mean_colours(graph, pixels, 2), perm=[2, 0, 1]), [0])
    levels = graph.Gather(graph.Mul(planes, BINS - 1.0), np.repeat(np.arange(3), BINS), axis=1)
    shares = graph.Relu(graph.Sub(1.0, graph.Abs(graph.Sub(levels, np.tile(np.arange(float(BINS)), 3)[:, None, None]))))
    own = graph.AveragePool(shares, kernel_shape=[PATCH // 2] * 2, strides=[PATCH // 2] * 2)
    around = graph.AveragePool(graph.Pad(own, [1, 1, 1, 1], "", [2, 3], mode="edge"), kernel_shape=[3, 3])
    return graph.Sqrt(graph.Concat(own, around, axis=1))


def _channels_last(graph: Graph, planes: Value) -> Value:
    return graph.Transpose(graph.Squeeze(planes, [0]), perm=[1, 2, 0])


def _tile_counts(graph: Graph, grid: Value) -> Value:
    """Down and across, as in `tiles_of`."""

    def tile_length(other_side: Value) -> Value:
        return graph.Clip(graph.Div(TILE_PATCHES, other_side), SQUARE_TILE, LONGEST_TILE)

    rows, columns = graph.Split(grid, num_outputs=2, outputs=2)
    across = graph.parts(columns, tile_length(rows))
    return graph.Concat(graph.parts(rows, tile_length(graph.parts(columns, across))), across, axis=0)


def _in_tiles(graph: Graph, planes: Value, grid: Value, backbone: Backbone, width: int) -> Value:
    """A loop over the tiles, each of which writes its own patches into one matrix."""
    counts, total = _tile_counts(graph, grid), graph.ReduceProd(grid, keepdims=0)
    numbers = graph.Reshape(graph.Range(0, total, 1), grid)

    body = Graph("tile")
    across = body.Gather(counts, [1])
    place = body.Concat(body.Div("number", across), body.Mod("number", across), axis=0)
    start, stop = (body.Div(body.Mul(grid, end), counts) for end in (place, body.Add(place, 1)))
    first, last = body.Max(body.Sub(start, MARGIN), 0), body.Min(body.Add(stop, MARGIN), grid)
    tile = body.Slice(planes, body.Mul(first, PATCH), body.Mul(last, PATCH), [1, 2])
    seen = body.Reshape(_tokens(body, tile, backbone), body.Concat(body.Sub(last, first), [width], axis=0))
    own = body.Reshape(body.Slice(seen, body.Sub(start, first), body.Sub(stop, first)), [-1, width])
    written = body.ScatterND("so_far", body.Reshape(body.Slice(numbers, start, stop), [-1, 1]), own)
    inputs = [typed("number", np.int64, []), typed("go_on", bool, []), typed("so_far", np.float32)]
    step = body.finished(inputs, [typed(body.Identity("go_on"), bool, []), typed(written, np.float32)])

    empty = graph.ConstantOfShape(graph.Concat(graph.Unsqueeze(total, [0]), [width], axis=0))
    tokens = graph.Loop(graph.ReduceProd(counts, keepdims=0), True, empty, body=step)
    return graph.Reshape(tokens, graph.Concat(grid, [width], axis=0))


def _tokens(graph: Graph, tile: Value, backbone: Backbone) -> Value:
    """(patches, features): the sum of the bands, each the mean of its layers."""
    if backbone.engine:
        network = quick.graph_of(backbone.folder, 0, backbone.layers)
        (layers,) = graph.call(network, tile)
    else:
        example = Input("cells", torch.zeros((3, 5, PATCH, 7, PATCH)), (1, 3))
        network = exported(_TileNetwork(backbone), [example], ["layers"]).graph
        rows, columns = graph.Split(graph.Div(graph.Shape(tile, start=1), PATCH), num_outputs=2, outputs=2)
        (layers,) = graph.call(network, graph.Reshape(tile, graph.Concat([3], rows, [PATCH], columns, [PATCH], axis=0)))
    bands = np.arange(1 if backbone.library == "timm" else len(backbone.layers)) // BAND
    shares = 1 / np.bincount(bands)[bands]
    return graph.ReduceSum(graph.Mul(graph.LpNormalization(layers), shares[:, None, None]), [0], keepdims=0)


class _TileNetwork(torch.nn.Module):
    """It takes (3, rows, PATCH, columns, PATCH), which tells the exporter that a tile is whole patches."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.network = load_network(backbone)

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        return self.network.unflattened(cells.flatten(3).flatten(1, 2)[None])[0]
