"""The graph of a cleaning, or of a search for categories: from a picture's features to each category's verdict."""

import numpy as np
import onnx
import torch
from torch import nn

from raysgl.data.backbone import Backbone
from raysgl.features import quick
from raysgl.features.backbones import PIXELS
from raysgl.features.graph import Graph, Output, Value, for_each_picture
from raysgl.features.networks import load_network
from raysgl.features.precision import Precision
from raysgl.features.resizing import Size
from raysgl.features.tracing import Traced
from raysgl.scoring.categories import SHORTLIST, Models
from raysgl.scoring.onnx.exporting import Input, exported
from raysgl.scoring.onnx.framing import normalised, square_of
from raysgl.scoring.onnx.portable import example_picture, framed_planes

OUTPUTS = ["probability", "outlier", "flagged"]


class _Judge(nn.Module):
    """From features to each category's probability, whether that passes the threshold, and `Models.score`'s verdict."""

    def __init__(self, models: Models, threshold: float) -> None:
        super().__init__()
        self.scorers = nn.ModuleList(model.to_torch() for model in models.values())
        self.calibrations = [model.calibration for model in models.values()]
        self.threshold = threshold
        centres = models.centres()
        self.register_buffer("centres", None if centres is None else torch.tensor(centres, dtype=torch.float32))

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, ...]:
        scores = [scorer(features) for scorer in self.scorers]
        log_odds = [calibration.log_odds(score) for score, calibration in zip(scores, self.calibrations, strict=True)]
        probability = torch.stack(log_odds, dim=1).sigmoid()
        if self.centres is None:
            distances = torch.stack(scores, dim=1)
        else:
            distances = self.centres.square().sum(dim=1) - 2 * features @ self.centres.T
        nearest = distances.topk(min(SHORTLIST, len(scores)), largest=False).indices
        return probability, probability >= self.threshold, probability.gather(1, nearest).amin(dim=1) >= self.threshold


def categories_model(models: Models, threshold: float, size: Size | None) -> onnx.ModelProto:
    """With a size, it is portable."""
    judge = _Judge(models, threshold)
    rows = Input("features", torch.ones((2, models.index.width)), (0,))
    if models.index.backbone is None:
        return exported(judge, [rows], OUTPUTS)
    graph, backbone = Graph("picture", has_fixed_shapes=size is not None), models.backbone
    planes = prepared_picture(Traced(graph, "one", example_picture(size)), backbone)
    if backbone.name == PIXELS:
        judging, given = exported(judge, [rows], OUTPUTS), graph.Reshape(graph.Transpose(planes, perm=[1, 2, 0]), [-1])
    elif backbone.engine:
        precision = Precision.PORTABLE if size else Precision.INT8
        (given,) = graph.call(quick.graph_of(backbone.folder, backbone.side, (), precision), planes)
        judging = exported(judge, [rows], OUTPUTS)
    else:
        example = Input("planes", torch.zeros((2, 3, *backbone.size[::-1])), (0,))
        judging, given = exported(nn.Sequential(load_network(backbone), judge), [example], OUTPUTS), planes
    of_batch = graph.call(judging.graph, graph.Unsqueeze(given, [0]))
    probability, outlier, flagged = (graph.Squeeze(value, [0]) for value in of_batch)
    outputs = {
        "probability": Output(probability, np.float32, [len(models)]),
        "outlier": Output(outlier, bool, [len(models)]),
        "flagged": Output(flagged, bool, []),
    }
    return for_each_picture(graph, outputs, size)


def prepared_picture(picture: Traced, backbone: Backbone) -> Value:
    """From a uint8 picture to the network's input: normalised, and channels first."""
    graph = picture.graph
    if graph.has_fixed_shapes:
        planes = framed_planes(picture.transpose(2, 0, 1), backbone).value
    else:
        planes = graph.Transpose(square_of(graph, picture.value, backbone), perm=[2, 0, 1])
    return normalised(graph, graph.Gather(planes, [2, 1, 0]) if backbone.blue_first else planes, backbone)
