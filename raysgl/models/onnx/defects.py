"""The graph of a search for defects: from pictures to their verdicts and heat maps."""

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper
from scipy import ndimage
from torch import nn
from torch.nn import functional

from raysgl.detectors.defects import COLOUR_WEIGHT, DRIFT, FLOOR, SMOOTHING, WORST_CELLS, WORST_PATCHES, DefectDetector
from raysgl.detectors.layout import CELLS, LayoutAutoencoder
from raysgl.features.graph import Graph, Value, model_of, typed
from raysgl.models.heatmaps import SOFTNESS
from raysgl.models.onnx.exporting import Input, exported
from raysgl.models.onnx.patches import patches_of
from raysgl.models.products import ProductModels

REACH = 3  # of the smoothing, in patches
AS_PILLOW = {"antialias": 1, "exclude_outside": 1, "axes": [2, 3]}


def defects_model(models: ProductModels, threshold: float) -> onnx.ModelProto:
    body, width = Graph("picture"), models.index.width
    inputs = [Input("tokens", torch.ones((5, 7, width)), (0, 1)), Input("colours", torch.ones((5, 7, 3)), (0, 1))]
    judge = exported(_Judge(models, threshold), inputs, ["probability", "outlier", "flagged", "heat", "excess"])
    probability, outlier, flagged, heat, excess = body.call(
        judge.graph, *patches_of(body, "one", models.backbone, width)
    )
    values = [probability, outlier, flagged, _grey_levels(body, heat, excess, flagged, body.Shape("one", end=2))]

    outputs: dict[str, tuple[type, list[int | str]]] = {
        "probability": (np.float32, [len(models)]),
        "outlier": (bool, [len(models)]),
        "flagged": (bool, []),
        "heatmap": (np.uint8, ["height", "width"]),
    }
    typed_values = [typed(value, *kind) for value, kind in zip(values, outputs.values(), strict=True)]
    step = body.finished([typed("one", np.uint8, ["height", "width", 3])], typed_values)
    graph = helper.make_graph(
        [helper.make_node("Scan", ["image"], list(outputs), body=step, num_scan_inputs=1)],
        "defects",
        [typed("image", np.uint8, ["batch", "height", "width", 3])],
        [typed(name, dtype, ["batch", *shape]) for name, (dtype, shape) in outputs.items()],
    )
    return model_of(graph)


def _grey_levels(graph: Graph, heat: Value, excess: Value, flagged: Value, size: Value) -> Value:
    """As `heatmaps.grey_levels`."""
    resized = graph.Resize(graph.Unsqueeze(heat, [0, 1]), "", "", size, mode="linear", **AS_PILLOW)
    above = graph.Add(graph.Sub(resized, graph.ReduceMax(resized)), excess)
    levels = graph.Min(graph.Mul(graph.Sigmoid(graph.Div(above, SOFTNESS)), 256.0), graph.Where(flagged, 255.0, 127.0))
    return graph.Cast(graph.Squeeze(levels, [0, 1]), to=TensorProto.UINT8)


class _Judge(nn.Module):
    """One picture, by every product's model. The verdict and the heat are those of the product that it is most like."""

    def __init__(self, models: ProductModels, threshold: float) -> None:
        super().__init__()
        self.products = nn.ModuleList(_Product(model.detector) for model in models.values())
        self.calibrations = [entry.calibration for entry in models.entries.values()]
        self.register_buffer("cuts", _tensor([calibration.z_at(threshold) for calibration in self.calibrations]))
        self.register_buffer("centres", _tensor([entry.centre for entry in models.entries.values()]))

    def forward(self, tokens: torch.Tensor, colours: torch.Tensor) -> tuple[torch.Tensor, ...]:
        planes = torch.cat([tokens, COLOUR_WEIGHT * colours], dim=2).permute(2, 0, 1)
        down, across = (_cell_shares(torch.arange(tokens.shape[axis]).float())[None] for axis in (0, 1))
        cells = (down @ planes @ across.transpose(1, 2)).flatten(1).T
        scores, heats = zip(*(product(tokens, cells) for product in self.products), strict=True)
        log_odds = [calibration.log_odds(score) for score, calibration in zip(scores, self.calibrations, strict=True)]
        excess = torch.stack(scores) - self.cuts
        nearest = (self.centres - tokens.mean(dim=(0, 1))).square().sum(dim=1).argmin()[None]
        own_excess, own_heat = excess[nearest][0], torch.stack(heats)[nearest][0]
        return torch.stack(log_odds).sigmoid(), excess >= 0, own_excess >= 0, own_heat, own_excess


class _Product(nn.Module):
    """As `DefectDetector.inspect`."""

    def __init__(self, detector: DefectDetector) -> None:
        super().__init__()
        self.patches, self.gives_distances = detector.patches_.to_torch(), detector.patches_.gives_distances
        self.layout = _Layout(detector.layout_) if detector.layout_ else None
        self.slopes = (detector.weights_ / detector.spreads_).tolist()
        self.offset = float(detector.centres_ @ self.slopes)
        impulse = np.pad(np.ones((1, 1)), REACH)
        self.register_buffer(
            "kernel", _tensor(ndimage.gaussian_filter(impulse, SMOOTHING, mode="constant"))[None, None]
        )

    def forward(self, tokens: torch.Tensor, cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        strangeness = self.patches(tokens.flatten(0, 1))
        errors = strangeness if self.gives_distances else strangeness.clamp(-30, 30).exp()
        errors = errors / (errors.mean() + FLOOR) ** DRIFT
        padded = functional.pad(errors.reshape(1, 1, *tokens.shape[:2]), [REACH] * 4, "replicate")
        score = self.slopes[0] * _log_of_worst(errors, WORST_PATCHES)
        heat = self.slopes[0] * (functional.conv2d(padded, self.kernel) + FLOOR).log()
        if self.layout is not None:
            errors = self.layout(cells)
            logs = (errors + FLOOR).log().reshape(1, 1, CELLS, CELLS)
            score = score + self.slopes[1] * _log_of_worst(errors, WORST_CELLS)
            heat = heat + self.slopes[1] * functional.interpolate(logs, tokens.shape[:2], mode="bilinear")
        return score - self.offset, heat[0, 0]


class _Layout(nn.Module):
    def __init__(self, layout: LayoutAutoencoder) -> None:
        super().__init__()
        for name, array in vars(layout).items():
            self.register_buffer(name, _tensor(array))

    def forward(self, cells: torch.Tensor) -> torch.Tensor:
        row = (cells @ self.projection - self.mean).reshape(1, -1)
        residuals = row - row @ self.units.T @ self.units if len(self.units) else row
        return (residuals.reshape(self.mean.shape) @ self.whitening).square().sum(dim=1) / self.scales


def _cell_shares(starts: torch.Tensor) -> torch.Tensor:
    """As `layout.cell_shares`, for the rows that start at these numbers."""
    cell = (starts[-1] + 1) / CELLS
    edges = torch.arange(CELLS)[:, None] * cell
    return (torch.minimum(edges + cell, starts + 1) - torch.maximum(edges, starts)).clamp_min(0) / cell


def _log_of_worst(errors: torch.Tensor, count: int) -> torch.Tensor:
    return (errors.topk(count).values.mean() + FLOOR).log()


def _tensor(values: object) -> torch.Tensor:
    return torch.tensor(np.array(values, np.float32))
