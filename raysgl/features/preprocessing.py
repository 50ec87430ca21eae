"""How a model wants its images. A transformers processor is shown test pictures, and its answers are measured."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from raysgl.errors import RaysglError

IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# These see the whole shorter side, without the margin that their evaluation cuts. Our figures are for that.
UNCROPPED = ("dinov2", "resnet18", "resnet50", "vgg16")
DINOV2_SIDE = 224  # its configuration says 518, which is seven times the work
SQUASH, PAD = "squash", "pad"  # how a picture of another shape is made to fit, if not by cutting its longer side
_TEST_SIDE = 1024


@dataclass(frozen=True)
class Preprocessing:
    """The fields of `Backbone` with these names."""

    side: int
    mean: list[float]
    std: list[float]
    crop: float | None = 1.0
    filter: int = Image.Resampling.BICUBIC.value
    blue_first: bool = False
    fit: str = ""
    height: int = 0


def needs_processor(config: Mapping[str, Any], folder: Path) -> bool:
    """Whether it should have a processor's file, and has none."""
    is_known = "architecture" in config or config.get("model_type") in UNCROPPED
    return not is_known and not any((folder / name).exists() for name in PROCESSOR_FILES)


def preprocessing(config: Mapping[str, Any], folder: Path) -> Preprocessing:
    """For the models with short names, torch is not imported."""
    if "architecture" in config:
        return _of_timm(config)
    if config.get("model_type", "").startswith("siglip2"):
        raise RaysglError("SigLIP2-NaFlex takes patches, not pictures. Choose a SigLIP2 of a fixed size.")
    if config.get("model_type") in UNCROPPED:
        return _of_dinov2(folder / PROCESSOR_FILES[0])
    if needs_processor(config, folder):
        side = config.get("vision_config", config).get("image_size", 224)
        return Preprocessing(DINOV2_SIDE if side == 518 else int(np.min(side)), IMAGENET["mean"], IMAGENET["std"])
    return _measured(folder)


def _of_timm(config: Mapping[str, Any]) -> Preprocessing:
    settings = IMAGENET | config.get("pretrained_cfg", config)
    side, mean, std = settings.get("input_size", [224])[-1], list(settings["mean"]), list(settings["std"])
    if config["architecture"] in UNCROPPED:
        return Preprocessing(side, mean, std)
    from timm.data import resolve_data_config

    wanted = resolve_data_config(pretrained_cfg=settings)
    crop = side / int(side / min(wanted["crop_pct"], 1))
    fit = {"squash": SQUASH, "border": PAD}.get(wanted["crop_mode"], "")
    filter = Image.Resampling[wanted["interpolation"].upper()].value
    height = wanted["input_size"][-2]
    return Preprocessing(side, mean, std, crop, filter, fit=fit, height=0 if height == side else height)


def _of_dinov2(file: Path) -> Preprocessing:
    settings = json.loads(file.read_text()) if file.exists() else {}
    size = settings.get("crop_size") or settings.get("size") or DINOV2_SIDE
    mean, std = (list(settings.get(f"image_{key}", usual)) for key, usual in IMAGENET.items())
    return Preprocessing(size if isinstance(size, int) else min(size.values()), mean, std)


def _measured(folder: Path) -> Preprocessing:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)

    def process(pixels: np.ndarray) -> np.ndarray:
        return np.asarray(processor(Image.fromarray(pixels.astype(np.uint8)), return_tensors="pt")["pixel_values"][0])

    black, white, red = (process(np.full((64, 64, 3), colour)) for colour in (0, 255, (255, 0, 0)))
    if black.ndim != 3 or len(black) != 3 or black.shape[1] != black.shape[2]:
        raise RaysglError(
            f"{type(processor).__name__} gives no square picture, which raysgl needs. Choose another backbone."
        )
    side = black.shape[1]
    black, white, red = (values[:, side // 2, side // 2].astype(float) for values in (black, white, red))
    std = 1 / (white - black)
    mean = -black * std

    def share_kept(width: int) -> float:
        """Of the width of a picture that brightens from left to right."""
        ramp = np.broadcast_to(np.linspace(0, 255, width).round()[:, None], (_TEST_SIDE, width, 3))
        seen = process(ramp)[0]
        line = seen[len(seen) // 3] * std[0] + mean[0]
        return float(np.polyfit(np.linspace(0, 1, len(line)), line, 1)[0]) * len(line) / (len(line) - 1)

    kept = share_kept(_TEST_SIDE)
    is_squashed = share_kept(3 * _TEST_SIDE // 2) > 0.85 * kept
    crop = side / round(side / min(kept, 1))
    filter = int(getattr(processor, "resample", None) or Image.Resampling.BICUBIC)
    blue_first = bool((red - black).argmax() == 2)
    return Preprocessing(
        side,
        (mean.round(5) + 0).tolist(),
        std.round(5).tolist(),
        crop,
        filter,
        blue_first,
        SQUASH if is_squashed else "",
    )
