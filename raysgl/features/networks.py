"""Loading a backbone's network, and running it on a batch of prepared images."""

import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from raysgl.data.backbone import Backbone
from raysgl.errors import RaysglError, describe
from raysgl.features.backbones import folder_of

Forward = Callable[[torch.Tensor], torch.Tensor]
_NOT_NEEDED = ("pooler", "mask_token", "num_batches_tracked")
_loaded: dict[tuple[str, str], Forward] = {}
_loading = threading.Lock()


def run_network(backbone: Backbone, squares: np.ndarray, device: str) -> np.ndarray:
    """Features for a batch of uint8 images, channels last."""
    with _loading:
        if (backbone.key, device) not in _loaded:
            _loaded.clear()
            _loaded[backbone.key, device] = load_network(backbone).to(device, memory_format=torch.channels_last)
        forward = _loaded[backbone.key, device]
    if device == "cpu":
        return _features(
            forward, backbone, squares, device, torch.bfloat16 if backbone.fast and has_bfloat16() else None
        )
    return features_in_float16(forward, backbone, squares, device)


def features_in_float16(forward: Forward, backbone: Backbone, squares: np.ndarray, device: str) -> np.ndarray:
    """In float16. A batch that runs out of memory is halved, and an image that overflows is done again in float32."""
    try:
        features = _features(forward, backbone, squares, device, torch.float16)
        if (overflowed := ~np.isfinite(features).all(axis=1)).any():
            features[overflowed] = _features(forward, backbone, squares[overflowed], device, None)
        return features
    except RuntimeError as error:
        if "out of memory" not in str(error) or len(squares) == 1:
            raise
    return np.concatenate([features_in_float16(forward, backbone, half, device) for half in np.array_split(squares, 2)])


def _features(
    forward: Forward, backbone: Backbone, squares: np.ndarray, device: str, reduced: torch.dtype | None
) -> np.ndarray:
    mean, std = (torch.tensor(values, device=device) * 255 for values in (backbone.mean, backbone.std))
    precision = torch.autocast(device.partition(":")[0], reduced) if reduced else nullcontext()
    with torch.inference_mode(), precision:
        batch = ((torch.from_numpy(squares).to(device) - mean) / std).permute(0, 3, 1, 2)
        return forward(batch).float().cpu().numpy()


@functools.cache
def has_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16 natively. Elsewhere it is emulated, and slower than float32."""
    from llvmlite import binding

    return bool(binding.get_host_cpu_features().get("avx512bf16"))


class Network(torch.nn.Module):
    """From normalised pictures, channels first, to features."""

    def __init__(self, model: torch.nn.Module, features: Forward) -> None:
        super().__init__()
        self.model, self.unflattened = model, features

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self.unflattened(batch).flatten(1)


def load_network(backbone: Backbone) -> Network:
    folder = folder_of(backbone)
    if backbone.library == "timm":
        load = _timm_patches if backbone.layers else _timm
    else:
        load = _transformer_patches if backbone.layers else _transformers
    try:
        with torch.random.fork_rng(devices=[]):
            model, forward = load(folder, backbone)
    except Exception as error:
        raise RaysglError(f"Cannot load the backbone {backbone.name}: {describe(error)}") from error
    return Network(model, forward).eval()


def _timm(folder: str, backbone: Backbone) -> tuple[Any, Forward]:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    if isinstance(model, timm.models.VGG):  # the paper's fc6; timm's own features are fc7
        return model, lambda batch: torch.relu(model.pre_logits.fc1(model.forward_features(batch)))
    return model, lambda batch: model(batch)


def _timm_patches(folder: str, backbone: Backbone) -> tuple[Any, Forward]:
    """A convolutional network's stages differ in width, so they are brought to the patches' grid, side by side."""
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, features_only=True, out_indices=backbone.layers)
    try:
        with torch.no_grad():
            probed = model.eval()(torch.zeros(1, 3, 7 * backbone.stride, 13 * backbone.stride))
    except (AssertionError, RuntimeError) as error:
        raise ValueError("it takes pictures of some sizes only, so it gives no patch tokens. Try resnet18.") from error
    is_channels_last = [stage.shape[1] for stage in probed] != model.feature_info.channels()

    def forward(batch: torch.Tensor) -> torch.Tensor:
        grid = (batch.shape[2] // backbone.stride, batch.shape[3] // backbone.stride)
        stages = [stage.permute(0, 3, 1, 2) if is_channels_last else stage for stage in model(batch)]
        stages = [functional.avg_pool2d(stage, 3, 1, 1, count_include_pad=False) for stage in stages]
        stages = [functional.normalize(functional.interpolate(stage, grid, mode="bilinear")) for stage in stages]
        return torch.cat(stages, dim=1).flatten(2).transpose(1, 2)[:, None]

    return model, forward


def _transformer_patches(folder: str, backbone: Backbone) -> tuple[Any, Forward]:
    """The blocks after the last one in use are left out."""
    model, _ = load_pretrained(folder)
    model.encoder.layer = model.encoder.layer[: max(backbone.layers)]

    def forward(batch: torch.Tensor) -> torch.Tensor:
        patches = (batch.shape[2] // backbone.stride) * (batch.shape[3] // backbone.stride)
        tokens, kept = model.embeddings(batch), []
        for number, block in enumerate(model.encoder.layer, 1):
            tokens = block(tokens)
            if number in backbone.layers:
                kept.append(tokens[:, -patches:])
        return torch.stack(kept, dim=1)

    return model, forward


@contextmanager
def quietly() -> Iterator[None]:
    """Without the notices and bars of transformers."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def load_pretrained(folder: str) -> tuple[Any, dict[str, Any]]:
    """A transformers model, and what its checkpoint lacked."""
    from transformers import AutoModel

    with quietly():
        return AutoModel.from_pretrained(folder, trust_remote_code=False, output_loading_info=True, dtype=torch.float32)


def _transformers(folder: str, backbone: Backbone) -> tuple[Any, Forward]:
    pooling = backbone.pooling
    whole, info = load_pretrained(folder)
    model = getattr(whole, "vision_model", whole)
    if "pixel_values" not in inspect.signature(model.forward).parameters:
        raise ValueError("it is not an image model.")
    missing = [key for key in info["missing_keys"] if model is whole or key.startswith("vision_model.")]
    if lacking := sorted(key for key in missing if not any(name in key for name in _NOT_NEEDED)):
        raise ValueError(
            f"its checkpoint lacks {len(lacking)} of the weights that config.json needs, such as {lacking[0]}."
        )
    has_pooler = not any("pooler" in key for key in missing)  # a classifier's checkpoint leaves it random
    if pooling == "unmasked":
        model.config.mask_ratio = 0.0

    def forward(batch: torch.Tensor) -> torch.Tensor:
        extra = {}
        if pooling == "unmasked":  # it would also shuffle the patches at random
            patches = (batch.shape[-1] // model.config.patch_size) ** 2
            extra["noise"] = torch.arange(patches, device=batch.device).expand(batch.shape[0], -1)
        output = model(pixel_values=batch, **extra)
        if has_pooler and pooling != "mean" and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        state = output.last_hidden_state
        if state.ndim == 4:
            return state.mean(dim=(2, 3))
        return state.mean(dim=1) if pooling == "mean" else state[:, 0]

    return model, forward
