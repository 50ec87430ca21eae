"""A network sees the same pixels in Python and in an ONNX file, with every Pillow."""

import functools

import numpy as np
import onnxruntime
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.features import resizing
from raysgl.features.framing import square_for
from raysgl.features.graph import Graph, model_of, typed
from raysgl.scoring.onnx.framing import square_of
from raysgl.scoring.onnx.resizing import FILTERS, reduced

LENGTHS = st.integers(1, 60) | st.integers(1, 700)
FRAMINGS = {
    "centre": {},
    "centre with a margin": {"crop": 0.875},
    "centre of an oblong": {"height": 37},
    "squashed": {"fit": "squash"},
    "squashed with a margin": {"fit": "squash", "crop": 0.9, "height": 15},
    "padded": {"fit": "pad"},
    "padded with a margin": {"fit": "pad", "crop": 0.875},
}


def noise(width, height):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def compiled(build, output_type=np.uint8):
    graph = Graph("test")
    output = build(graph, "picture")
    finished = graph.finished([typed("picture", np.uint8, ["height", "width", 3])], [typed(output, output_type)])
    session = onnxruntime.InferenceSession(model_of(finished).SerializeToString())
    return lambda pixels: session.run(None, {"picture": pixels})[0]


@functools.cache
def framed(framing, filter):
    backbone = Backbone("any", "", 24, [0.5, 0.4, 0.3], [1, 1, 1], filter=filter, **{"crop": 1.0} | FRAMINGS[framing])
    return backbone, compiled(lambda graph, picture: square_of(graph, picture, backbone))


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("framing", FRAMINGS)
@settings(max_examples=40, deadline=None, derandomize=True)
@given(LENGTHS, LENGTHS)
@example(24, 24)
@example(26, 90)
@example(3, 5000)
def test_the_graph_frames_a_picture_to_the_last_level(framing, filter, width, height):
    (backbone, in_onnx), pixels = framed(framing, filter), noise(width, height)
    np.testing.assert_array_equal(in_onnx(pixels), square_for(backbone, Image.fromarray(pixels)))


@pytest.mark.parametrize("cell", [(1, 2), (2, 2), (3, 3), (5, 5), (7, 3), (14, 14)], ids=str)
def test_the_graph_averages_cells_as_pillow_does(cell):
    pixels, in_onnx = noise(425, 339), compiled(lambda graph, picture: reduced(graph, picture, list(cell)))
    np.testing.assert_array_equal(in_onnx(pixels), Image.fromarray(pixels).reduce(cell[::-1]))


@pytest.mark.parametrize("filter", [Image.Resampling.NEAREST, *resizing.SUPPORT])
def test_a_portrait_is_resized_across_first(filter):
    portrait = Image.fromarray(noise(26, 90))
    expected = portrait.resize((24, 90), filter).resize((24, 24), filter)
    assert resizing.resized(portrait, *resizing.whole(portrait, (24, 24)), filter) == expected


@pytest.mark.parametrize("filter", [Image.Resampling.NEAREST, *resizing.SUPPORT])
def test_a_part_of_a_large_picture_is_resized_as_by_pillow(filter):
    landscape = Image.fromarray(noise(900, 300))
    ours = resizing.resized(landscape, resizing.Span(30.5, 870.25, 24), resizing.Span(100.5, 150.75, 24), filter)
    assert ours == landscape.resize((24, 24), filter, (30.5, 100.5, 870.25, 150.75), resizing.REDUCING_GAP)
