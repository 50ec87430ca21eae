"""A run's backbone and models as one ONNX graph."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator

import onnx
import torch
from PIL import Image
from torch import nn

from raysgl.data.backbone import Backbone
from raysgl.errors import RaysglError, describe
from raysgl.features import quick
from raysgl.features.backbones import PIXELS
from raysgl.features.framing import REDUCING_GAP
from raysgl.features.networks import load_network
from raysgl.features.preprocessing import PAD, SQUASH
from raysgl.features.quick_graph import OPSET
from raysgl.models.saved import Models

FORMAT = 1
OUTPUTS = ["probability", "outlier"]
MAX_BYTES = 2**31 - 2**26  # of weights; a protobuf ends at 2 GiB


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
        """As in `data.framing`."""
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
    """From features to each category's probability, and whether that passes the threshold."""

    def __init__(self, models: Models, threshold: float) -> None:
        super().__init__()
        self.scorers = nn.ModuleList(model.to_torch() for model in models.values())
        self.calibrations = [model.calibration for model in models.values()]
        self.threshold = threshold

    def forward(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pairs = zip(self.scorers, self.calibrations, strict=True)
        probability = torch.stack(
            [calibration.log_odds(scorer(features)).sigmoid() for scorer, calibration in pairs], dim=1
        )
        return probability, probability >= self.threshold


def to_onnx(models: Models, threshold: float) -> bytes:
    judge = _Judge(models, threshold)
    pictures, rows = torch.zeros((2, 60, 80, 3), dtype=torch.uint8), torch.ones((2, models.index.width))
    if models.index.backbone is None:
        model = _exported(judge, "features", rows, OUTPUTS)
    elif models.backbone.engine:
        preparing = _exported(PictureEmbedding(models.backbone), "image", pictures, ["squares"])
        model = _joined(preparing, models.backbone, _exported(judge, "features", rows, OUTPUTS))
    else:
        model = _exported(nn.Sequential(PictureEmbedding(models.backbone), judge), "image", pictures, OUTPUTS)
    about = {"format": FORMAT, "categories": list(models), "method": models.method, "threshold": threshold}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


def _exported(module: nn.Module, name: str, example: torch.Tensor, outputs: list[str]) -> onnx.ModelProto:
    if sum(tensor.nbytes for tensor in module.state_dict().values()) > MAX_BYTES:
        raise RaysglError("The models are over 2 GiB, the limit for an ONNX file. Choose a smaller --method.")
    free_axes = dict.fromkeys(range(example.ndim - 1), torch.export.Dim.DYNAMIC)
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                module.eval(),
                (example,),
                input_names=[name],
                output_names=outputs,
                dynamic_shapes=(free_axes,),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except Exception as error:
        raise RaysglError(f"torch cannot export this model to ONNX: {describe(error.__cause__ or error)}") from error
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # they hold stack traces, with this machine's paths
    return model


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


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
