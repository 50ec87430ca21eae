"""Loading a backbone's network, and running it on a batch of prepared images."""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from raysgl.data.backbones import Backbone, fetch
from raysgl.errors import RaysglError, describe

Forward = Callable[[torch.Tensor], torch.Tensor]
_loaded: dict[tuple[str, str], Forward] = {}
_loading = threading.Lock()


def run_network(backbone: Backbone, squares: np.ndarray, device: str) -> np.ndarray:
    """Features for a batch of uint8 images, channels last."""
    with _loading:
        if (backbone.key, device) not in _loaded:
            _loaded.clear()
            _loaded[backbone.key, device] = load_network(backbone).to(device, memory_format=torch.channels_last)
        forward = _loaded[backbone.key, device]
    mean, std = (torch.tensor(values, device=device) * 255 for values in (backbone.mean, backbone.std))
    on_gpu = device != "cpu"
    reduced = on_gpu or (backbone.fast and has_bfloat16())
    precision = torch.autocast("cuda" if on_gpu else "cpu", torch.float16 if on_gpu else torch.bfloat16, reduced)
    with torch.inference_mode(), precision:
        batch = ((torch.from_numpy(squares).to(device) - mean) / std).permute(0, 3, 1, 2)
        return forward(batch).float().cpu().numpy()


@functools.cache
def has_bfloat16() -> bool:
    """Whether the CPU computes in bfloat16 natively. Elsewhere it is emulated, and slower than float32."""
    from llvmlite import binding

    return bool(binding.get_host_cpu_features().get("avx512bf16"))


def folder_of(backbone: Backbone) -> str:
    """Where this machine has the weights. It may be another machine than the driver's."""
    if os.path.isdir(backbone.folder):
        return backbone.folder
    if os.path.isabs(backbone.name):
        raise RaysglError(f"A worker cannot see the model {backbone.folder}. Put it on storage that every node shares.")
    return fetch(backbone.name, backbone.revision, None)


class Network(torch.nn.Module):
    """From normalised pictures, channels first, to features."""

    def __init__(self, model: torch.nn.Module, features: Forward) -> None:
        super().__init__()
        self.model, self._features = model, features

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return self._features(batch).flatten(1)


def load_network(backbone: Backbone) -> Network:
    folder = folder_of(backbone)
    try:
        with torch.random.fork_rng(devices=[]):
            model, forward = (_timm if backbone.library == "timm" else _transformers)(folder)
    except Exception as error:
        raise RaysglError(f"Cannot load the backbone {backbone.name}: {describe(error)}") from error
    return Network(model, forward).eval()


def _timm(folder: str) -> tuple[Any, Forward]:
    import timm

    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0)
    if isinstance(model, timm.models.VGG):  # the paper's fc6; timm's own features are fc7
        return model, lambda batch: torch.relu(model.pre_logits.fc1(model.forward_features(batch)))
    return model, lambda batch: model(batch)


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


def _transformers(folder: str) -> tuple[Any, Forward]:
    model, info = load_pretrained(folder)
    model = getattr(model, "vision_model", model)
    if model.main_input_name != "pixel_values":
        raise ValueError("it is not an image model.")
    has_pooler = not any("pooler" in key for key in info["missing_keys"])  # a classifier's checkpoint leaves it random

    def forward(batch: torch.Tensor) -> torch.Tensor:
        output = model(pixel_values=batch)
        if has_pooler and getattr(output, "pooler_output", None) is not None:
            return output.pooler_output
        state = output.last_hidden_state
        return state[:, 0] if state.ndim == 3 else state.mean(dim=(2, 3))

    return model, forward
