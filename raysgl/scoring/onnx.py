"""A run's backbone and models as one ONNX graph."""

import contextlib
import io
import json
import logging
import warnings
from collections.abc import Iterator

import torch
from torch import nn

from raysgl.data.backbones import PIXELS, Backbone
from raysgl.data.networks import load_network
from raysgl.errors import RaysglError, describe
from raysgl.scoring.saved import SavedModels

FORMAT = 1
MAX_BYTES = 2**31 - 2**26  # of weights; a protobuf ends at 2 GiB
REDUCING_GAP = 3  # as in `data.images`


class _Embedding(nn.Module):
    """From uint8 pictures of any one size to features. It resizes as Pillow does, with a matrix for each axis."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.side, self.crop = backbone.side, backbone.crop
        self.network = None if backbone.name == PIXELS else load_network(backbone)
        self.register_buffer("mean", 255 * torch.tensor(backbone.mean))
        self.register_buffer("std", 255 * torch.tensor(backbone.std))

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        rows, columns = (torch.arange(pictures.shape[axis], dtype=torch.float64) for axis in (1, 2))
        shorter = torch.minimum(rows[-1], columns[-1]) + 1
        planes = pictures.permute(0, 3, 1, 2).float()
        planes = (planes @ self._resampling(columns, shorter).T).round().clamp(0, 255)
        planes = (self._resampling(rows, shorter) @ planes).round().clamp(0, 255)
        squares = (planes.permute(0, 2, 3, 1) - self.mean) / self.std
        return squares.flatten(1) if self.network is None else self.network(squares.permute(0, 3, 1, 2))

    def _resampling(self, pixels: torch.Tensor, shorter: torch.Tensor) -> torch.Tensor:
        """Each output pixel's weight for each input pixel. A far larger picture is first averaged in whole cells."""
        length = pixels[-1] + 1
        resized = (round(self.side / self.crop) * length / shorter).floor() if self.crop else 0 * length + self.side
        scale = length / resized
        start = ((resized - self.side) / 2).round() * scale
        cell = (scale / REDUCING_GAP + 1e-9).floor().clamp_min(1)
        first_cell = (start - 1.5 * scale).floor().clamp_min(0)
        centres = first_cell + (((pixels - first_cell) / cell).floor() + 0.5) * cell
        wanted = start + (torch.arange(self.side, dtype=torch.float64)[:, None] + 0.5) * scale
        x = ((centres - wanted) / scale.clamp_min(1)).abs().float()
        cubic = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((-0.5 * x + 2.5) * x - 4) * x + 2) * (x < 2)
        return cubic / cubic.sum(dim=1, keepdim=True)


class _Judge(nn.Module):
    def __init__(self, models: SavedModels, threshold: float) -> None:
        super().__init__()
        self.embedding = _Embedding(models._backbone) if models._backbone_record else nn.Identity()
        self.scorers = nn.ModuleList(model.to_torch() for model in models.values())
        self.calibrations = [model._calibration for model in models.values()]
        self.threshold = threshold

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.embedding(inputs)
        pairs = zip(self.scorers, self.calibrations, strict=True)
        probability = torch.stack(
            [calibration.log_odds(scorer(features)).sigmoid() for scorer, calibration in pairs], dim=1
        )
        return probability, probability >= self.threshold


def to_onnx(models: SavedModels, threshold: float) -> bytes:
    judge = _Judge(models, threshold).eval()
    if sum(tensor.nbytes for tensor in judge.state_dict().values()) > MAX_BYTES:
        raise RaysglError("The models are over 2 GiB, the limit for an ONNX file. Choose a smaller --method.")
    free = torch.export.Dim.DYNAMIC
    if models._backbone_record:
        name, example, axes = "image", torch.zeros((2, 60, 80, 3), dtype=torch.uint8), {0: free, 1: free, 2: free}
    else:
        name, example, axes = "features", torch.ones((2, models._width)), {0: free}
    try:
        with _quietly(), torch.no_grad():
            program = torch.onnx.export(
                judge,
                (example,),
                input_names=[name],
                output_names=["probability", "outlier"],
                dynamic_shapes=(axes,),
                verbose=False,
            )
    except Exception as error:
        raise RaysglError(f"torch cannot export this model to ONNX: {describe(error.__cause__ or error)}") from error
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # they hold stack traces, with this machine's paths
    about = {"format": FORMAT, "categories": list(models), "method": models.method, "threshold": threshold}
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    return model.SerializeToString()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(disabled)
