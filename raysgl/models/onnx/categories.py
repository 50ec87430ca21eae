"""The graph of a cleaning, or of a search for categories: from a picture's features to each category's verdict."""

import numpy as np
import onnx
import torch
from torch import nn

from raysgl.data.backbone import Backbone
from raysgl.features import quick
from raysgl.features.backbones import PIXELS
from raysgl.features.graph import Graph, Value, model_of, typed
from raysgl.features.networks import load_network
from raysgl.models.onnx.exporting import Input, exported
from raysgl.models.onnx.framing import normalised, square_of
from raysgl.models.saved import SHORTLIST, Models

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


def categories_model(models: Models, threshold: float) -> onnx.ModelProto:
    judge = _Judge(models, threshold)
    rows = Input("features", torch.ones((2, models.index.width)), (0,))
    if models.index.backbone is None:
        return exported(judge, [rows], OUTPUTS)
    graph, backbone = Graph("categories"), models.backbone
    prepared = prepared_pictures(graph, "image", backbone)
    if backbone.name == PIXELS:
        judging, given = exported(judge, [rows], OUTPUTS), graph.Flatten(graph.Transpose(prepared, perm=[0, 2, 3, 1]))
    elif backbone.engine:
        network = quick.graph_of(backbone.folder, backbone.side)
        judging, given = exported(judge, [rows], OUTPUTS), graph.Scan(prepared, body=network, num_scan_inputs=1)
    else:
        planes = Input("planes", torch.zeros((2, 3, *backbone.size[::-1])), (0,))
        judging, given = exported(nn.Sequential(load_network(backbone), judge), [planes], OUTPUTS), prepared
    for value, name in zip(graph.call(judging.graph, given), OUTPUTS, strict=True):
        graph.named(value, name)
    outputs = [
        typed("probability", np.float32, ["batch", len(models)]),
        typed("outlier", bool, ["batch", len(models)]),
        typed("flagged", bool, ["batch"]),
    ]
    finished = graph.finished([typed("image", np.uint8, ["batch", "height", "width", 3])], outputs)
    return model_of(finished)


def prepared_pictures(graph: Graph, pictures: Value, backbone: Backbone) -> Value:
    """From uint8 pictures of any one size to the network's input: normalised, and channels first."""
    body = Graph("picture")
    square = square_of(body, "one", backbone)
    step = body.finished([typed("one", np.uint8, ["height", "width", 3])], [typed(square, np.uint8)])
    planes = graph.Transpose(graph.Scan(pictures, body=step, num_scan_inputs=1), perm=[0, 3, 1, 2])
    planes = graph.Gather(planes, [2, 1, 0], axis=1) if backbone.blue_first else planes
    return normalised(graph, planes, backbone)
