"""`features.resizing` as a graph, with Pillow's own whole-number arithmetic.

ONNX's Resize is a level off in a few pixels. An 8-bit network then rounds otherwise throughout, and a probability moves
by some hundredths. Pictures are uint8, of shape (height, width, 3).
"""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto
from PIL import Image

from raysgl.features.graph import Graph, Value, typed
from raysgl.features.resizing import REDUCING_GAP, SUPPORT

FILTERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC)
WEIGHT_STEPS, SHARE_STEPS = 2**22, 2**24  # in Pillow, a filter's weight and a cell's share are whole numbers of these


class Spans(NamedTuple):
    """As `Span`. Each is a pair of doubles: down, and across."""

    start: Value
    stop: Value
    pixels: Value


def size_of(graph: Graph, picture: Value) -> Value:
    return graph.Cast(graph.Shape(picture, end=2), to=TensorProto.DOUBLE)


def whole(graph: Graph, picture: Value, size: Value) -> Spans:
    return Spans(*graph.doubles([0, 0], size_of(graph, picture), size))


def resized(graph: Graph, picture: Value, spans: Spans, filter: int) -> Value:
    zero, one, gap, reach = graph.doubles(0, 1, REDUCING_GAP, SUPPORT[filter] - 0.5)
    size = size_of(graph, picture)
    scale = graph.Div(graph.Sub(spans.stop, spans.start), spans.pixels)
    cell = graph.Max(graph.Floor(graph.Div(scale, gap)), one)
    is_large = graph.Greater(graph.ReduceMax(cell), one)
    margin = graph.Where(is_large, graph.Mul(reach, scale), size)
    first = graph.Max(graph.Floor(graph.Sub(spans.start, margin)), zero)
    last = graph.Min(graph.Ceil(graph.Add(spans.stop, margin)), size)

    large, small = Graph("large"), Graph("small")
    part = large.Slice(picture, integers(large, first), integers(large, last))
    averaged = large.finished([], [typed(reduced(large, part, integers(large, cell)), np.uint8)])
    untouched = small.finished([], [typed(small.Identity(picture), np.uint8)])
    cells = graph.If(is_large, then_branch=averaged, else_branch=untouched)
    start, stop = (graph.Div(graph.Sub(end, first), cell) for end in (spans.start, spans.stop))
    return resampled(graph, cells, Spans(start, stop, spans.pixels), filter)


def reduced(graph: Graph, picture: Value, cell: Value | list[int]) -> Value:
    """As Pillow's `reduce`: the mean of each cell of this height and width. The last ones may be smaller."""
    size = graph.Shape(picture, end=2)
    grid = graph.parts(size, cell)
    missing = graph.Sub(graph.Mul(grid, cell), size)
    padded = graph.Pad(picture, graph.Concat([0, 0, 0], missing, [0], axis=0))
    rows, columns = graph.Split(grid, num_outputs=2, outputs=2)
    height, width = graph.Split(cell, num_outputs=2, outputs=2)
    bands = graph.Reshape(padded, graph.Concat(rows, height, [-1], axis=0))
    band_sums = graph.ReduceSum(graph.Cast(bands, to=TensorProto.INT32), [1])
    sums = graph.ReduceSum(graph.Reshape(band_sums, graph.Concat(rows, columns, width, [3], axis=0)), [2], keepdims=0)

    heights, widths = (_cell_lengths(graph, graph.Gather(size, axis), graph.Gather(cell, axis)) for axis in (0, 1))
    counts = graph.Mul(graph.Reshape(heights, [-1, 1, 1]), graph.Reshape(widths, [-1, 1]))
    shares = integers(graph, graph.Div(float(SHARE_STEPS), graph.Cast(counts, to=TensorProto.FLOAT)))
    rounded_up = graph.Add(integers(graph, sums), graph.Div(counts, 2))
    return graph.Cast(graph.Div(graph.Mul(rounded_up, shares), SHARE_STEPS), to=TensorProto.UINT8)


def resampled(graph: Graph, picture: Value, spans: Spans, filter: int) -> Value:
    """Across and then down. Each pass turns the picture first, and mixes whole rows, which lie together in memory."""
    for axis in (1, 0):
        span = Spans(*(graph.Gather(pair, axis) for pair in spans))
        picture = graph.Transpose(picture, perm=[1, 0, 2])
        length = graph.Gather(size_of(graph, picture), 0)
        picture = _mixed_rows(graph, picture, *_taps(graph, span, length, filter))
    return picture


def integers(graph: Graph, values: Value) -> Value:
    return graph.Cast(values, to=TensorProto.INT64)


def _cell_lengths(graph: Graph, length: Value, cell: Value) -> Value:
    return graph.Min(graph.Range(length, 0, graph.Neg(cell)), cell)


def _taps(graph: Graph, span: Spans, length: Value, filter: int) -> tuple[Value, Value]:
    """For each new row: the old rows that it mixes, and their weights."""
    zero, half, one, support, steps = graph.doubles(0, 0.5, 1, SUPPORT[filter], WEIGHT_STEPS)
    start, stop = (graph.Cast(end, to=TensorProto.FLOAT) for end in (span.start, span.stop))  # as Pillow's box
    start, extent = graph.doubles(start, graph.Sub(stop, start))
    scale = graph.Div(extent, span.pixels)
    stretch = graph.Max(scale, one)
    reach = graph.Mul(support, stretch)
    centres = graph.Unsqueeze(graph.Add(start, graph.Mul(graph.Range(half, span.pixels, one), scale)), [1])
    first = graph.Max(graph.Floor(graph.Add(graph.Sub(centres, reach), half)), zero)
    rows = graph.Add(first, graph.Range(zero, graph.Add(reach, reach), one))

    distances = graph.Abs(graph.Div(graph.Add(graph.Sub(rows, centres), half), stretch))
    is_tap = graph.And(graph.Less(distances, support), graph.Less(rows, length))
    weights = _cubic(graph, distances) if filter == Image.Resampling.BICUBIC else graph.Sub(one, distances)
    weights = graph.Where(is_tap, weights, zero)
    weights = graph.Mul(graph.Div(weights, graph.ReduceSum(weights, [1])), steps)
    rounded = graph.Mul(graph.Sign(weights), graph.Floor(graph.Add(graph.Abs(weights), half)))
    return integers(graph, graph.Min(rows, graph.Sub(length, one))), graph.Div(rounded, steps)


def _cubic(graph: Graph, distances: Value) -> Value:
    """Keys' kernel, with a = -0.5."""

    def polynomial(*coefficients: float) -> Value:
        value, *lower = graph.doubles(*coefficients)
        for coefficient in lower:
            value = graph.Add(graph.Mul(value, distances), coefficient)
        return value

    is_near = graph.Less(distances, *graph.doubles(1))
    return graph.Where(is_near, polynomial(1.5, -2.5, 0, 1), polynomial(-0.5, 2.5, -4, 2))


def _mixed_rows(graph: Graph, picture: Value, rows: Value, weights: Value) -> Value:
    """A row at a time, which stays in the processor's cache. Doubles hold these sums without rounding."""
    body = Graph("row")
    old, darkest, brightest, half = body.doubles(body.Gather(graph.Flatten(picture), "taps"), 0, 255, 0.5)
    mixed = body.Clip(body.Add(body.MatMul("tap_weights", old), half), darkest, brightest)
    inputs = [typed("taps", np.int64), typed("tap_weights", np.float64)]
    step = body.finished(inputs, [typed(body.Cast(mixed, to=TensorProto.UINT8), np.uint8)])
    return graph.Reshape(graph.Scan(rows, weights, body=step, num_scan_inputs=2), [0, -1, 3])
