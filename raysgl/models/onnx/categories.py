"""The graph of a cleaning, or of a search for categories: from a picture's features to each category's verdict."""

import onnx
import torch
from PIL import Image
from torch import nn

from raysgl.data.backbone import Backbone
from raysgl.errors import RaysglError
from raysgl.features import quick
from raysgl.features.backbones import PIXELS
from raysgl.features.framing import REDUCING_GAP
from raysgl.features.networks import load_network
from raysgl.features.preprocessing import PAD, SQUASH
from raysgl.models.onnx.exporting import Input, exported
from raysgl.models.saved import SHORTLIST, Models

OUTPUTS = ["probability", "outlier", "flagged"]


class PictureEmbedding(nn.Module):
    """From uint8 pictures of any one size to features. It resizes as Pillow does, with a matrix for each axis."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        if backbone.filter not in (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC):
            raise RaysglError(
                f"{backbone.name} resizes with {Image.Resampling(backbone.filter).name}, which cannot be exported."
            )
        self.size, self.filter = backbone.size, backbone.filter
        self.scaled = [round(length / (backbone.crop or 1)) for length in backbone.size]
        self.fit = SQUASH if backbone.crop is None else backbone.fit
        self.blue_first = backbone.blue_first
        self.network = nn.Identity() if backbone.engine else None if backbone.name == PIXELS else load_network(backbone)
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean))
        self.register_buffer("std", 255 * torch.tensor(backbone.std))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        rows, columns = (torch.arange(pictures.shape[axis], dtype=torch.float64) for axis in (1, 2))
        width, height = self._resized(columns[-1] + 1, rows[-1] + 1)
        planes = pictures.permute(0, 3, 1, 2).float()
        # Older versions of torch cannot export a product of a batch and a plain matrix, so these have four axes too.
        across = self._resampling(columns, width, self.size[0])[None, None]
        down = self._resampling(rows, height, self.size[1])[None, None]
        planes = (planes @ across.transpose(2, 3)).round().clamp(0, 255)
        planes = (down @ planes).round().clamp(0, 255)
        planes = planes.flip(1) if self.blue_first else planes
        squares = planes.permute(0, 2, 3, 1)
        if self.fit == PAD:
            is_inside = down.sum(dim=3)[0, :, :, None, None] * across.sum(dim=3)[..., None] > 0.5
            squares = torch.where(is_inside, squares, self.mean.round())
        squares = (squares - self.mean) / self.std
        return squares.flatten(1) if self.network is None else self.network(squares.permute(0, 3, 1, 2))

    def _resized(self, width: torch.Tensor, height: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """As in `features.framing`."""
        across, down = self.scaled
        if self.fit == SQUASH:
            return 0 * width + across, 0 * height + down
        if self.fit == PAD:
            shrink = torch.maximum(width / across, height / down)
            return (width / shrink).round().clamp_min(1), (height / shrink).round().clamp_min(1)
        return (down * width / height).floor().clamp_min(across), (across * height / width).floor().clamp_min(down)

    def _resampling(self, pixels: torch.Tensor, resized: torch.Tensor, kept: int) -> torch.Tensor:
        """Each output pixel's weight for each input pixel. A far larger picture is first averaged in whole cells."""
        length = pixels[-1] + 1
        scale = length / resized
        margin = (resized - kept) / 2
        start = (margin.ceil() if self.fit == PAD else margin.round()) * scale
        cell = (scale / REDUCING_GAP + 1e-9).floor().clamp_min(1)
        first_cell = (start - 1.5 * scale).floor().clamp_min(0)
        centres = first_cell + (((pixels - first_cell) / cell).floor() + 0.5) * cell
        wanted = start + (torch.arange(kept, dtype=torch.float64)[:, None] + 0.5) * scale
        x = ((centres - wanted) / scale.clamp_min(1)).abs().float()
        cubic = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2) * (x < 2)
        weights = cubic if self.filter == Image.Resampling.BICUBIC else (1 - x).clamp_min(0)
        weights = weights * ((wanted > 0) & (wanted < length))
        return weights / weights.sum(dim=1, keepdim=True).clamp_min(1e-6)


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
    pictures = Input("image", torch.zeros((2, 60, 80, 3), dtype=torch.uint8), (0, 1, 2))
    rows = Input("features", torch.ones((2, models.index.width)), (0,))
    if models.index.backbone is None:
        return exported(judge, [rows], OUTPUTS)
    if models.backbone.engine:
        preparing = exported(PictureEmbedding(models.backbone), [pictures], ["squares"])
        return _joined(preparing, models.backbone, exported(judge, [rows], OUTPUTS))
    return exported(nn.Sequential(PictureEmbedding(models.backbone), judge), [pictures], OUTPUTS)


def _joined(preparing: onnx.ModelProto, backbone: Backbone, judging: onnx.ModelProto) -> onnx.ModelProto:
    """With the quick engine's own graph between them, once for each picture."""
    model = onnx.compose.add_prefix(preparing, "prepare/", rename_inputs=False, rename_outputs=False)
    graph, network = model.graph, quick.graph_of(backbone.folder, backbone.side)
    scan = onnx.helper.make_node("Scan", ["squares"], ["features"], body=network, num_scan_inputs=1)
    graph.node.extend([scan, *judging.graph.node])
    graph.initializer.extend(judging.graph.initializer)
    del graph.output[:]
    graph.output.extend(judging.graph.output)
    return model
