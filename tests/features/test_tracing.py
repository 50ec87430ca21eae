"""NumPy code gives the same in an ONNX graph, and the grids' arithmetic agrees with SciPy's."""

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import raysgl
from raysgl.detectors import grids
from raysgl.features.graph import Graph, model_of, typed
from raysgl.features.tracing import Traced
from raysgl.numerics import largest

LENGTHS = st.integers(2, 40)
FUNCTIONS = {
    "smoothed": lambda grid: grids.smoothed(grid, grids.gaussian_weights(0.7)),
    "stretched": lambda grid: grids.stretched(grid, grid.T.shape),
    "pooled": lambda grid: grids.pooled(np.stack([grid, -grid], axis=2), 12),
    "largest": lambda grid: largest(grid.reshape(-1), 5),
    "indexed": lambda grid: np.where(grid[..., None, 1:] > 0, grid[grid[:, 0].argmax()][:-1], 2),
}


def in_onnx(function, example):
    graph = Graph("test")
    output = function(Traced(graph, "given", example))
    finished = graph.finished([typed("given", np.float32, ["rows", "columns"])], [typed(str(output), np.float32)])
    session = onnxruntime.InferenceSession(model_of(finished).SerializeToString())
    return lambda given: session.run(None, {"given": given})[0]


def noise(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_graph_holds_for_other_shapes_than_its_example(name):
    traced = in_onnx(FUNCTIONS[name], noise(5, 7))

    @given(LENGTHS, LENGTHS)
    def check(rows, columns):
        np.testing.assert_allclose(traced(noise(rows, columns)), FUNCTIONS[name](noise(rows, columns)), atol=1e-4)

    check()


@pytest.mark.parametrize("detector", [raysgl.PatchADAE, raysgl.KNN, raysgl.Mahalanobis, raysgl.ROCSVM])
def test_a_detector_is_in_a_graph_with_no_code_of_its_own(detector):
    fitted, rows = detector(random_state=0).fit(noise(200, 40)), 2 * noise(230, 40)[200:]
    np.testing.assert_allclose(in_onnx(fitted.strangeness, rows[:3])(rows), -fitted.score_samples(rows), rtol=1e-3)


def test_a_branch_on_values_is_refused():
    with pytest.raises(TypeError, match="cannot branch"):
        in_onnx(lambda grid: grid if grid.max() > 0 else -grid, noise(2, 2))


@given(LENGTHS, LENGTHS, LENGTHS, LENGTHS)
def test_smoothing_and_stretching_against_scipy(rows, columns, new_rows, new_columns):
    grid = noise(rows, columns)
    expected = ndimage.gaussian_filter(grid, 0.7, mode="nearest")
    np.testing.assert_allclose(FUNCTIONS["smoothed"](grid), expected, atol=1e-5)
    expected = ndimage.zoom(grid, (new_rows / rows, new_columns / columns), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(grids.stretched(grid, (new_rows, new_columns)), expected, atol=1e-5)
