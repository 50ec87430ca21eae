"""The quick engine: DINOv2, small or base, or a ResNet's patches, on a CPU, in ONNX Runtime."""

import functools
import json
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file

from raysgl.data.backbone import Backbone
from raysgl.features.backbones import CELL, folder_of
from raysgl.features.precision import Precision

_CONFIGURATION = {"model_type": "dinov2", "num_hidden_layers": 12}
_CONFIGURATION |= {"patch_size": 14, "hidden_act": "gelu", "use_swiglu_ffn": False, "layer_norm_eps": 1e-6}
_WIDTHS_AND_HEADS = ((384, 6), (768, 12))
_WEIGHTS, _LAST_WEIGHT = "model.safetensors", "encoder.layer.11.attention.attention.value.bias"
_loading = threading.Lock()


def suits(backbone: Backbone) -> bool:
    if backbone.library != "transformers":
        return False
    config = json.loads(Path(backbone.folder, "config.json").read_text())
    if not _CONFIGURATION.items() <= config.items():
        return False
    if (config.get("hidden_size"), config.get("num_attention_heads")) not in _WIDTHS_AND_HEADS:
        return False
    try:
        with safe_open(os.path.join(backbone.folder, _WEIGHTS), "numpy") as file:
            return file.get_slice(_LAST_WEIGHT).get_dtype() == "F32"
    except (OSError, SafetensorError):
        return False


def is_resnet(backbone: Backbone) -> bool:
    if backbone.library != "timm" or not os.path.exists(os.path.join(backbone.folder, _WEIGHTS)):
        return False
    config = json.loads(Path(backbone.folder, "config.json").read_text())
    return config["architecture"] in ("resnet18", "resnet34", "resnet50") and not config.get("model_args")


def graph_of(folder: str, side: int, layers: Sequence[int] = (), precision: Precision = Precision.INT8) -> Any:
    """With `layers`, it gives their patch tokens, for a picture of any size."""
    from raysgl.features import resnet_graph
    from raysgl.features.quick_graph import build_graph, build_patch_graph

    weights = load_file(os.path.join(folder, _WEIGHTS))
    if "conv1.weight" in weights:
        return resnet_graph.build_patch_graph(weights, layers, CELL)
    return build_patch_graph(weights, layers, precision) if layers else build_graph(weights, side, precision)


def mean_and_std(backbone: Backbone) -> list[np.ndarray]:
    """In levels, for planes with channels first. An ONNX file holds the very same numbers."""
    return [255 * np.array(values, np.float32)[:, None, None] for values in (backbone.mean, backbone.std)]


def run_quick(backbone: Backbone, squares: np.ndarray, threads: int = 1) -> np.ndarray:
    """Features for a batch of uint8 images, channels last. Threads share one session.

    A backbone without an engine gets torch's features, but for rounding.
    """
    with _loading:
        side = 0 if backbone.layers else backbone.side
        session = _session(folder_of(backbone), side, tuple(backbone.layers), not backbone.engine, threads)
    mean, std = mean_and_std(backbone)
    pictures = (np.ascontiguousarray(squares.transpose(0, 3, 1, 2), np.float32) - mean) / std
    name = session.get_inputs()[0].name
    return np.stack([session.run(None, {name: picture})[0] for picture in pictures])


@functools.lru_cache(8)  # for each depth in an ensemble, with one thread and with all
def _session(folder: str, side: int, layers: tuple[int, ...], exact: bool, threads: int) -> Any:
    from raysgl.features.graph import model_of

    runtime = _runtime()
    model = model_of(graph_of(folder, side, layers, Precision.EXACT if exact else Precision.INT8))
    settings = runtime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = threads, 3
    settings.enable_mem_pattern = False  # it would hold a block for each shape of picture, and gains no time
    settings.add_session_config_entry("session.force_spinning_stop", "1")  # the detector needs the cores next
    return runtime.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])


def _runtime() -> Any:
    """With its telemetry off from the start. The variable stays, since the runtime may read it at any time."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime
