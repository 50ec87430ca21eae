"""Planted copies, halved in size and recompressed: how many are found, and how many pairs are false."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from raysgl.cleaning.copies import find_copies

import raysgl
from benchmarks.common import data_folder, show
from raysgl.data.vectors import read_feature_file


def measure(images: Path, scratch: Path) -> dict[str, float]:
    originals = sorted(map(str, images.glob("*/*/*")))
    planted = {}
    for number in np.random.default_rng(0).permutation(len(originals))[:300]:
        image, copy = Image.open(originals[number]).convert("RGB"), str(scratch / f"{images.name}{number}.jpg")
        image.resize((image.width // 2, image.height // 2), Image.Resampling.BICUBIC).save(
            copy, quality=(60, 75, 90)[number % 3]
        )
        planted[copy] = originals[number]
    pd.DataFrame({"path": [*originals, *planted], "category": "all"}).to_csv(scratch / "list.csv")
    raysgl.embed(
        scratch / "list.csv", out=scratch / "f.npz", backbone="pixels", cache_dir=scratch, workers=0, quiet=True
    )
    dataset = read_feature_file(str(scratch / "f.npz"))
    paths = dataset.table["path"].to_numpy()
    leaders = dict(zip(paths, paths[find_copies(dataset)], strict=True))
    found = sum(leaders[copy] == leaders[original] for copy, original in planted.items())
    others = [
        (path, leader)
        for path, leader in leaders.items()
        if path != leader and leaders.get(planted.get(path)) != leader
    ]
    for pair in others:
        print("Not planted:", *(Path(path).relative_to(images) if path not in planted else path for path in pair))
    return {
        "found": found / len(planted),
        "precision, counting every unplanted pair as false": found / (found + len(others)),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        table = pd.DataFrame(
            {folder.name: measure(folder, Path(temporary)) for folder in sorted((data_folder() / "images").iterdir())}
        )
    show("Planted copies", table.assign(mean=table.mean(axis=1)), 3)
