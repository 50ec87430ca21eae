"""Time by stage and peak memory at 1× and 10×: for images, for categories, and for one category's size."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.common import clusters, show
from benchmarks.scale import watch

# A search with few rounds and epochs: training is linear by construction, and would hide what is not.
SHORT = ["--rounds", 2, "--epochs", 5]


def measure(command: str, data: Path, *options: object) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        _, peak = watch(
            "raysgl",
            command,
            data,
            "--out",
            f"{scratch}/run",
            "--cache-dir",
            scratch,
            "--workers",
            0,
            "--no-tracking",
            "--quiet",
            *options,
        )
        seconds = json.loads(Path(scratch, "run/summary.json").read_text())["seconds"]
    return {f"{command}: {stage}, s": value for stage, value in seconds.items() if value > 0.05} | {
        f"{command}: peak GB": peak
    }


def of_features(folder: Path, sizes: list[tuple[int, int]]) -> dict[str, float]:
    parts = [clusters(count, rows, seed=number) for number, (count, rows) in enumerate(sizes)]
    category = np.concatenate([labels + 1000 * number for number, (_, labels) in enumerate(parts)])
    np.savez(data := folder / "f.npz", features=np.concatenate([rows for rows, _ in parts]), category=category)
    return measure(
        "search", data, "--generations", 3, "--search-on", "first", "--methods", "adae-plus,rocsvm,knn", *SHORT
    ) | measure("clean", data)


def of_images(folder: Path, count: int) -> dict[str, float]:
    rng, data = np.random.default_rng(0), folder / f"images{count}"
    for number in range(count):
        (data / str(number % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 255, (6, 6, 3), np.uint8)).resize((96, 96)).save(
            data / f"{number % 10}/{number}.jpg"
        )
    return measure("clean", data, "--backbone", "pixels")


def compare(title: str, small: dict[str, float], large: dict[str, float]) -> None:
    table = pd.DataFrame({"1×": small, "10×": large}).dropna()
    show(title, table.assign(growth=table["10×"] / table["1×"]), 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        here = Path(temporary)
        compare("5,000 and 50,000 images", of_images(here, 5000), of_images(here, 50_000))
        compare(
            "One category of 5,000 and 50,000 rows",
            *(of_features(here, [(1, rows), (2, 400)]) for rows in (5000, 50_000)),
        )
        compare("50 and 500 categories of 400 rows", *(of_features(here, [(count, 400)]) for count in (50, 500)))
