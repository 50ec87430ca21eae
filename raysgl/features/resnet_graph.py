"""timm's ResNets as an ONNX graph, written from the weights, so that a convolutional member needs no torch."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import onnx

from raysgl.features.graph import Graph, Value, typed

INPUT = "square"


class _ResNet:
    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.graph, self._weights = Graph("resnet"), weights

    def stages(self, picture: Value, numbers: Sequence[int]) -> list[Value]:
        graph, outputs = self.graph, []
        planes = graph.Relu(self._convolved(graph.Unsqueeze(picture, [0]), "conv1", "bn1", 2))
        planes = graph.MaxPool(planes, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, max(numbers) + 1):
            names = (f"layer{stage}.{block}" for block in itertools.count())
            for name in itertools.takewhile(lambda name: f"{name}.conv1.weight" in self._weights, names):
                planes = self._block(planes, name, 2 if stage > 1 and name.endswith(".0") else 1)
            if stage in numbers:
                outputs.append(planes)
        return outputs

    def _block(self, planes: Value, name: str, stride: int) -> Value:
        """Of two convolutions, the first has the stride. Of a bottleneck's three, the second has."""
        count = 3 if f"{name}.conv3.weight" in self._weights else 2
        change = planes
        for number in range(1, count + 1):
            own_stride = stride if number == count - 1 else 1
            change = self._convolved(change, f"{name}.conv{number}", f"{name}.bn{number}", own_stride)
            change = self.graph.Relu(change) if number < count else change
        if f"{name}.downsample.0.weight" in self._weights:
            planes = self._convolved(planes, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.graph.Relu(self.graph.Add(planes, change))

    def _convolved(self, planes: Value, convolution: str, norm: str, stride: int) -> Value:
        """With its batch normalisation folded in."""
        kernel = self._weights[f"{convolution}.weight"]
        gain, shift, mean, variance = (
            self._weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + 1e-5)
        placing = {"strides": [stride] * 2, "pads": [kernel.shape[-1] // 2] * 4}
        return self.graph.Conv(planes, kernel * scale[:, None, None, None], shift - mean * scale, **placing)


def build_patch_graph(weights: Mapping[str, np.ndarray], stages: Sequence[int], stride: int) -> onnx.GraphProto:
    """As `networks._timm_patches`: from one normalised picture to (1, patches, features)."""
    network = _ResNet(weights)
    graph, parts = network.graph, []
    grid = graph.Div(graph.Shape(INPUT, start=1), stride)
    for planes in network.stages(INPUT, stages):
        planes = graph.AveragePool(planes, kernel_shape=[3, 3], pads=[1] * 4)
        planes = graph.Resize(planes, "", "", graph.Concat(graph.Shape(planes, end=2), grid, axis=0), mode="linear")
        parts.append(graph.Div(planes, graph.Max(graph.ReduceL2(planes, [1]), 1e-12)))
    tokens = graph.Transpose(graph.Reshape(graph.Concat(*parts, axis=1), [0, 0, -1]), perm=[0, 2, 1])
    inputs = [typed(INPUT, np.float32, [3, "height", "width"])]
    return graph.finished(inputs, [typed(tokens, np.float32, [1, "patches", "features"])])
