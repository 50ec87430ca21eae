"""Embedding: large JPEGs against torchvision's loader, a second run against the first, and what `--fast` trades."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image
from torchvision import datasets, transforms

import raysgl
from benchmarks.common import IN_PROCESS, data_folder, feature_files
from benchmarks.timing import in_turns, show_ratio, timed
from raysgl.features import backbones
from raysgl.numerics import unit_rows


def embed(data: Path, scratch: str, backbone: str = "resnet18", cache: str | None = None, **options: Any) -> float:
    cache = cache or tempfile.mkdtemp(dir=scratch)
    return timed(
        lambda: raysgl.embed(
            data, out=f"{scratch}/f.npz", backbone=backbone, cache_dir=cache, workers=0, quiet=True, **options
        )
    )


def large_jpegs(scratch: str) -> None:
    """Real photographs enlarged to 12 megapixels, with grain, so that the files weigh what a camera's do."""
    folder, grain = (
        Path(scratch, "large", "all"),
        np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16),
    )
    folder.mkdir(parents=True)
    for number, path in enumerate(sorted((data_folder() / "images/caltech10/train").glob("*/*"))[::16][:64]):
        large = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000), Image.Resampling.BILINEAR)) + grain
        Image.fromarray(large.clip(0, 255).astype(np.uint8)).save(folder / f"{number:03}.jpg", quality=90)
    prepare = [
        transforms.Resize(224, transforms.InterpolationMode.BICUBIC),
        transforms.CenterCrop(224),
        transforms.ToTensor(),
    ]
    pictures = datasets.ImageFolder(
        folder.parent, transforms.Compose([*prepare, transforms.Normalize(**backbones.IMAGENET)])
    )
    reference = []

    def loader(workers: int) -> None:
        model = timm.create_model(
            f"local-dir:{backbones.resolve('resnet18').folder}", pretrained=True, num_classes=0
        ).eval()
        with torch.inference_mode():
            reference[:] = [
                model(batch).numpy() for batch, _ in torch.utils.data.DataLoader(pictures, 16, num_workers=workers)
            ]

    best = min(range(4), key=lambda workers: timed(partial(loader, workers)))
    seconds = in_turns({"loader": partial(timed, partial(loader, best)), "ours": partial(embed, folder, scratch)})
    show_ratio(f"12-megapixel JPEGs against a DataLoader of {best} workers", seconds["loader"], seconds["ours"])
    print(f"  lowest cosine {lowest_cosine(np.concatenate(reference), np.load(f'{scratch}/f.npz')['features']):.4f}")


def lowest_cosine(a: np.ndarray, b: np.ndarray) -> float:
    return float((unit_rows(a.astype(np.float32)) * unit_rows(b)).sum(axis=1).min())


def second_run_and_fast(scratch: str, backbone: str) -> None:
    data, seconds = data_folder() / "images/scene15", {"first": [], "second": [], "fast": []}
    for _ in range(3):  # on 100 images, to keep this short
        part, cache = data / "train/Coast", tempfile.mkdtemp(dir=scratch)
        for name, options in {"first": {"cache": cache}, "second": {"cache": cache}, "fast": {"fast": True}}.items():
            seconds[name].append(embed(part, scratch, backbone, **options))
    show_ratio(f"{backbone}: a second run", seconds["first"], seconds["second"])
    show_ratio(f"{backbone}: --fast", seconds["first"], seconds["fast"])

    file = feature_files()[f"scene15-{backbone}"]
    embed(part, scratch, backbone, cache)
    ours, reference = np.load(f"{scratch}/f.npz"), np.load(file)
    rows = {path.partition("/train/Coast/")[2]: row for row, path in enumerate(reference["path"])}
    print(
        "  lowest cosine to the reference features "
        f"{lowest_cosine(reference['features'][[rows[p] for p in ours['path']]], ours['features']):.4f}"
    )
    for name, source in {"reference features": file, "--fast": data}.items():
        result = raysgl.evaluate(
            source, backbone=backbone, fast=True, cache_dir=scratch, methods="adae-plus", **IN_PROCESS
        )
        print(f"  adae-plus AUC on scene15, {name}: {result.means['auc'][0]:.4f}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        large_jpegs(temporary)
        for model_name in ("resnet18", "dinov2-small"):
            second_run_and_fast(temporary, model_name)
