"""`export-model --portable`, in onnxruntime and in OpenVINO."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import raysgl
from tests.helpers import LOCAL, photo_folder
from tests.scoring.runtimes import onnx_outputs, openvino_outputs

# Those of TensorRT 10's operators that a portable file has use for.
TENSORRT = set(
    """Abs Add And ArgMax ArgMin AveragePool Cast Clip Concat Conv Div Equal Exp Expand Floor Gather GatherElements
    GatherND Gelu Gemm Greater GreaterOrEqual Identity LayerNormalization Less LessOrEqual Log MatMul Max MaxPool Min
    Mul Neg Not Or Pow ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize Round Scan
    Shape Sigmoid Slice Softmax Split Sqrt Squeeze Sub TopK Transpose Unsqueeze Where""".split()  # noqa: SIM905
)


def assert_portable(file):
    (scan,) = [node for node in onnx.load(file).graph.node if node.op_type not in ("Cast", "Identity")]
    body = onnx.helper.get_node_attr_value(scan, "body")
    assert {node.op_type for node in body.node} <= TENSORRT
    assert not any(one.name == "antialias" and one.i for node in body.node for one in node.attribute)
    assert {tensor.data_type for tensor in body.initializer} <= {onnx.TensorProto.FLOAT, onnx.TensorProto.INT64}


@pytest.mark.parametrize("method", ["ensemble", "knn", "mahalanobis", "rocsvm"])
def test_defects(parts, inspected, method):
    paths = sorted(parts.glob("test/*/000.jpg"))
    expected = raysgl.load(inspected.out, method=method).score(paths, maps=True)
    in_onnxruntime = onnx_outputs(inspected.out, paths, method=method, portable=True)
    assert_portable("model.onnx")
    in_openvino = openvino_outputs("model.onnx", paths)
    for name in ("probability", "flagged", "heatmap"):
        ours = np.stack(expected["outlier" if name == "flagged" else name]).astype(float)
        for theirs in (in_openvino[name], np.concatenate([one[name] for one in in_onnxruntime])):
            np.testing.assert_allclose(theirs.reshape(ours.shape), ours, atol=4 if name == "heatmap" else 0.02)


@pytest.mark.parametrize("frame", ["whole", pytest.param("centre", marks=pytest.mark.slow)])
def test_categories(frame):
    photos = photo_folder(Path("photos"))
    raysgl.evaluate(photos, out="run", backbone="pixels", frame=frame, methods="adae-sgl", **LOCAL)
    paths, models = sorted(photos.glob("*/*1.png")), raysgl.load("run")
    assert_portable(raysgl.export_model("run", out="model.onnx", portable=True))
    expected = np.stack([models[name].probability(paths) for name in models], axis=1)
    np.testing.assert_allclose(openvino_outputs("model.onnx", paths)["probability"], expected, atol=0.01)


def test_a_size_needs_the_flag_and_two_lengths(inspected):
    with pytest.raises(raysgl.RaysglError, match="is for --portable"):
        raysgl.export_model(inspected.out, out="model.onnx", size="10x10")
    with pytest.raises(raysgl.RaysglError, match="1280x960"):
        raysgl.export_model(inspected.out, out="model.onnx", portable=True, size="10")
