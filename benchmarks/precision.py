"""What could make a backbone faster on one core: images a second, and the cosine to the plain features."""

import copy

import numpy as np
import pandas as pd
import torch
from torch import nn

from benchmarks.common import data_folder, show
from benchmarks.timing import timed
from raysgl.data import backbones, images, networks
from raysgl.data.encoder import CPU_BATCH


def measure(name: str) -> dict[str, tuple[float, float]]:
    backbone = backbones.resolve(name)
    pictures = [
        images.decode(path.read_bytes(), 224)[0]
        for path in sorted(data_folder().glob("images/imagenette/test/*/*"))[::75]
    ]
    plain = (networks._timm if backbone.library == "timm" else networks._transformers)(backbone.folder)[0].eval()

    def run(model: nn.Module, side: int = 224, last: bool = True, bfloat: bool = False) -> tuple[float, torch.Tensor]:
        scaled = (
            np.stack([images.centre_square(picture, side) for picture in pictures]) / 255 - backbone.mean
        ) / backbone.std
        layout = torch.channels_last if last else torch.contiguous_format
        batches = (
            torch.tensor(scaled, dtype=torch.float32)
            .permute(0, 3, 1, 2)
            .contiguous(memory_format=layout)
            .split(CPU_BATCH)
        )
        model = copy.deepcopy(model).to(memory_format=layout)
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, bfloat):
            features = torch.cat([getattr(output, "pooler_output", output) for output in map(model, batches)]).float()
            return len(pictures) / np.median([timed(lambda: list(map(model, batches))) for _ in range(3)]), features

    runs = {
        "plain": run(plain, last=False),
        "channels-last": run(plain),
        "bfloat16": run(plain, bfloat=True),
        "168 px": run(plain, 168),
    }
    runs["--fast: bfloat16 at 168 px"] = run(plain, 168, bfloat=True)
    runs["dynamic int8"] = run(torch.ao.quantization.quantize_dynamic(plain, {nn.Linear}))
    return {
        key: (rate, torch.cosine_similarity(features, runs["plain"][1]).mean().item())
        for key, (rate, features) in runs.items()
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    for model_name in ("resnet18", "dinov2-small"):
        show(model_name, pd.DataFrame(measure(model_name), ["images/s", "cosine"]).T, 3)
