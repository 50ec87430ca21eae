"""`features.framing` as a graph: from one uint8 picture of any size to what the backbone sees of it."""

from onnx import TensorProto
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.errors import RaysglError
from raysgl.features import quick
from raysgl.features.graph import Graph, Value
from raysgl.features.preprocessing import PAD, SQUASH
from raysgl.scoring.onnx.resizing import FILTERS, Spans, integers, resized, size_of, whole


def square_of(graph: Graph, picture: Value, backbone: Backbone) -> Value:
    """As `framing.square_for`."""
    if backbone.filter not in FILTERS:
        raise RaysglError(
            f"{backbone.name} resizes with {Image.Resampling(backbone.filter).name}, which cannot be exported."
        )
    shape = backbone.size[::-1]
    kept, scaled = graph.doubles(shape, [round(length / (backbone.crop or 1)) for length in shape])
    if backbone.crop is None or backbone.fit == SQUASH:
        square = _central(graph, picture, scaled, kept, backbone.filter)
    elif backbone.fit == PAD:
        square = _padded(graph, picture, scaled, kept, backbone)
    else:
        square = _central(graph, picture, _covering(graph, picture, scaled), kept, backbone.filter)
    return graph.Reshape(square, [*shape, 3])


def normalised(graph: Graph, planes: Value, backbone: Backbone) -> Value:
    """Of uint8 planes, channels first."""
    mean, std = quick.mean_and_std(backbone)
    return graph.Div(graph.Sub(graph.Cast(planes, to=TensorProto.FLOAT), mean), std)


def _covering(graph: Graph, picture: Value, scaled: Value) -> Value:
    """The least size of the picture's own shape that covers `scaled`."""
    size = size_of(graph, picture)
    other_scaled, other_size = (graph.Gather(pair, [1, 0]) for pair in (scaled, size))
    return graph.Max(graph.Floor(graph.Div(graph.Mul(other_scaled, size), other_size)), scaled)


def _central(graph: Graph, picture: Value, scaled: Value, kept: Value, filter: int) -> Value:
    first = graph.Round(graph.Div(graph.Sub(scaled, kept), *graph.doubles(2)))
    size = size_of(graph, picture)
    start, stop = (graph.Div(graph.Mul(end, size), scaled) for end in (first, graph.Add(first, kept)))
    return resized(graph, picture, Spans(start, stop, kept), filter)


def _padded(graph: Graph, picture: Value, scaled: Value, kept: Value, backbone: Backbone) -> Value:
    one, two = graph.doubles(1, 2)
    size = size_of(graph, picture)
    shrink = graph.ReduceMax(graph.Div(size, scaled))
    inner_size = graph.Max(graph.Round(graph.Div(size, shrink)), one)
    inner = resized(graph, picture, whole(graph, picture, inner_size), backbone.filter)

    spare = graph.Sub(kept, inner_size)
    before = graph.Floor(graph.Div(spare, two))
    margins = integers(graph, graph.Concat(before, graph.Sub(spare, before), axis=0))
    above_ground = graph.Pad(graph.Sub(integers(graph, inner), backbone.ground), margins, "", [0, 1])
    return graph.Cast(graph.Add(above_ground, backbone.ground), to=TensorProto.UINT8)
