"""An ONNX file's outputs for some pictures, by name."""

import sys

import numpy as np
import onnxruntime
from PIL import Image

import raysgl


def pixels_of(paths):
    return [np.asarray(Image.open(path).convert("RGB")) for path in paths]


def onnx_outputs(run, paths, **options):
    """Each picture's, as a batch of one."""
    session = onnxruntime.InferenceSession(raysgl.export_model(run, out="model.onnx", **options))
    names = [output.name for output in session.get_outputs()]
    return [dict(zip(names, session.run(None, {"image": one[None]}), strict=True)) for one in pixels_of(paths)]


def openvino_outputs(file, paths):
    """Of all as one batch. OpenVINO's converter starts its telemetry when it is imported, and is not needed."""
    sys.modules.update({"openvino_telemetry": None, "openvino.tools.ovc": None})
    import openvino

    model = openvino.Core().compile_model(file, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    outputs = model({"image": np.stack(pixels_of(paths))})
    return {output.any_name: outputs[output] for output in model.outputs}
