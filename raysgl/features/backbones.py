"""Which network embeds the images, and how they are prepared for it. A new short name is one entry in NAMES."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from raysgl.data.backbone import PIXELS, Backbone
from raysgl.data.storage.files import reaching
from raysgl.errors import RaysglError, describe, unknown
from raysgl.features.preprocessing import PROCESSOR_FILES, SQUASH, needs_processor, preprocessing

DEFAULT = "dinov2-small"
NAMES = {
    "dinov2-small": "facebook/dinov2-small",
    "dinov2-base": "facebook/dinov2-base",
    "vgg16": "timm/vgg16.tv_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    PIXELS: PIXELS,
}
QUICK = "int8"  # the engine of `quick`. Whatever changes its features needs a new name
RESNET = "resnet graph"  # the engine of `resnet_graph`, for patch tokens
POOLINGS = {"ijepa": "mean", "vit_mae": "unmasked"}
FAST_SIDE = 0.75
CELL = 14  # the stride that is given to a backbone without patches of its own
COSTS = {PIXELS: 0.003, "resnet18": 0.04}  # as `Backbone.cost`, by architecture
SMALL_DINOV2 = 12 * 384**2  # its layers times its width squared, at the usual cost
_SETTINGS = ("*.json", "*.model")  # the second is a tokenizer's vocabulary
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # the second is read with weights_only


def full_name(name: str) -> str:
    if name.lower() in NAMES:
        return NAMES[name.lower()]
    if os.path.isdir(name):
        return os.path.abspath(name)
    if name.count("/") != 1 or name.startswith(("/", ".")):
        raise unknown("backbone", name, [*NAMES, "a model folder", "owner/name on Hugging Face"])
    return name


def short_name(backbone: Backbone | None) -> str:
    """What people call it."""
    if backbone is None:
        return "none"
    if os.path.isabs(backbone.name):
        return os.path.basename(backbone.name)
    short_names = {full: short for short, full in NAMES.items()}
    return short_names.get(backbone.name, backbone.name)


def resolve(name: str, *, fast: bool = False, revision: str | None = None, downloads: str | None = None) -> Backbone:
    """Find the model, downloading it if need be, and read how it wants its images."""
    name = full_name(name)
    if name == PIXELS:
        return with_weights(Backbone(PIXELS, "1", 16, [0.0] * 3, [1.0] * 3), "")
    folder, revision = _locate(name, revision, downloads)
    with reaching(f"read the backbone {name}"):
        config = json.loads((folder / "config.json").read_text())
        if needs_processor(config, folder) and not os.path.isabs(name):
            _fetch_beside(name, revision, folder, PROCESSOR_FILES)
        wanted = asdict(preprocessing(config, folder))
    if fast and _takes_any_size(config) and not wanted["height"]:
        wanted["side"] = round(wanted["side"] * FAST_SIDE)
    library = "timm" if "architecture" in config else "transformers"
    pooling = POOLINGS.get(config.get("model_type"), "")
    return with_weights(Backbone(name, revision, fast=fast, library=library, pooling=pooling, **wanted), str(folder))


def with_weights(backbone: Backbone, folder: str) -> Backbone:
    """With its stride, its layers and its cost, as the weights in that folder have them."""
    backbone = replace(backbone, folder=folder)
    config: dict[str, Any] = {"architecture": PIXELS} if backbone.name == PIXELS else _config_of(backbone)
    if config.get("model_type", "").startswith("dinov2"):
        depth = config["num_hidden_layers"]
        cost = Backbone.cost * depth * config["hidden_size"] ** 2 / SMALL_DINOV2
        return replace(backbone, stride=config["patch_size"], depth=depth, cost=cost)
    architecture = config.get("architecture", "")
    has_stages = architecture and not architecture.startswith(("vit", "deit", "beit", "eva", "swin"))
    return replace(backbone, stride=CELL if has_stages else 0, cost=COSTS.get(architecture, Backbone.cost))


def _config_of(backbone: Backbone) -> dict[str, Any]:
    return json.loads(Path(backbone.folder, "config.json").read_text())


def takes_any_size(backbone: Backbone) -> bool:
    return backbone.name != PIXELS and _takes_any_size(_config_of(backbone))


def _takes_any_size(config: dict[str, Any]) -> bool:
    return config.get("model_type") in ("dinov2", "resnet") or config.get("architecture", "").startswith("resnet")


def with_whole_frame(backbone: Backbone) -> Backbone:
    """Nothing is cut off: a picture is squeezed into the network's input, unless that is meant to be padded."""
    return replace(backbone, fit=backbone.fit or SQUASH, crop=1.0)


def frame_of(backbone: Backbone) -> str:
    return "whole" if backbone.crop is None or (backbone.fit and backbone.crop == 1) else "centre"


def from_record(record: Backbone, name: str | None = None, downloads: str | None = None) -> Backbone:
    """The backbone that made stored features, with its weights. `name` may say where a model folder is now."""
    located = full_name(name or record.name)
    folder, revision = (
        ("", "1") if located == PIXELS else _locate(located, None if name else record.revision, downloads)
    )
    backbone = with_weights(replace(record, name=located, revision=revision), str(folder))
    check_same(record, backbone)
    return backbone


def _locate(name: str, revision: str | None, downloads: str | None) -> tuple[Path, str]:
    """The model's folder, and its revision."""
    folder = Path(name if os.path.isabs(name) else fetch(name, revision, downloads))
    with reaching(f"read the backbone {name}"):
        if not (folder / "config.json").exists() or not _weights(folder):
            raise RaysglError(f"{name} is not a model: it needs config.json and model.safetensors.")
        return folder, _hash_files([folder / "config.json", *_weights(folder)]) if os.path.isabs(name) else folder.name


def _fetch_beside(name: str, revision: str, folder: Path, files: Sequence[str]) -> None:
    """Another program may have cached the model without its processor or its tokenizer."""
    from huggingface_hub import snapshot_download

    with contextlib.suppress(Exception):  # whoever reads the files has defaults, or names what is missing
        snapshot_download(name, revision=revision, cache_dir=folder.parents[2], allow_patterns=list(files))


def check_same(trained: Backbone, offered: Backbone) -> None:
    for key in ("revision", "side", "mean", "std", "fast"):
        needed, found = getattr(trained, key), getattr(offered, key)
        if not (np.allclose(needed, found, atol=1e-4) if isinstance(needed, list) else needed == found):
            detail = offered.name if trained.name != offered.name else f"{key} {found}, not {needed}"
            raise RaysglError(
                f"The run's models need the backbone {trained.name}, and this has {detail}. Embed with the run's."
            )
    if (frame := frame_of(trained)) != frame_of(offered):
        raise RaysglError(
            f"These features show another part of each picture than the run's. Embed with --frame {frame}."
        )


def fetch(name: str, revision: str | None, downloads: str | None) -> str:
    """A Hub model's folder. Only settings and weights are downloaded, never code."""
    from huggingface_hub import try_to_load_from_cache

    for cache in dict.fromkeys([None, downloads]):
        config = try_to_load_from_cache(name, "config.json", cache_dir=cache, revision=revision)
        if isinstance(config, str) and _weights(Path(config).parent):
            return os.path.dirname(config)
    from huggingface_hub import snapshot_download

    try:
        for pattern in _WEIGHTS:
            folder = snapshot_download(
                name, revision=revision, cache_dir=downloads, allow_patterns=[*_SETTINGS, pattern]
            )
            if _weights(Path(folder)):
                break
    except Exception as error:
        raise RaysglError(
            f"Cannot download the backbone {name} ({describe(error)[:120]}). "
            "Check its name and the network, or give --backbone a model folder."
        ) from error
    return str(folder)


def _weights(folder: Path) -> list[Path]:
    return sorted(path for pattern in _WEIGHTS for path in folder.glob(pattern))


def _hash_files(paths: list[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with open(path, "rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()


def folder_of(backbone: Backbone) -> str:
    """Where this machine has the weights. It may be another machine than the driver's."""
    if os.path.isdir(backbone.folder):
        return backbone.folder
    if os.path.isabs(backbone.name):
        raise RaysglError(f"A worker cannot see the model {backbone.folder}. Put it on storage that every node shares.")
    return fetch(backbone.name, backbone.revision, None)


def weight_files(backbone: Backbone) -> list[Path]:
    """All that this machine needs to run it."""
    folder = Path(folder_of(backbone))
    return [*folder.glob("*.json"), *_weights(folder)]


def tokenizer_folder(backbone: Backbone) -> str:
    folder = Path(folder_of(backbone))
    if not os.path.isabs(backbone.name) and not any(folder.glob("*.model")):
        _fetch_beside(backbone.name, backbone.revision, folder, _SETTINGS)
    return str(folder)
