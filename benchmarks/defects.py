"""Default searches for defects on the eight products, beside anomalib's PatchCore.

Arguments choose among `quality`, `speed` and `growth`. The default is all. ANOMALIB names the Python of an environment
that has anomalib.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from sklearn.metrics import roc_auc_score

import raysgl
from benchmarks.common import kept_between_runs, product_folders, show
from benchmarks.timing import timed
from examples.drawn_parts import draw_product
from raysgl.searching.defects import pixels

FIGURES = ["auc", "pixel_auc", "aupro", "recall_at_threshold", "false_alarms"]
TIMED = "screw"


def patchcore(*arguments: object) -> str:
    if "ANOMALIB" not in os.environ:
        raise SystemExit("Set ANOMALIB to the Python of an environment with anomalib 2.9.")
    script = Path(__file__).with_name("patchcore.py")
    return subprocess.check_output([os.environ["ANOMALIB"], script, *map(str, arguments)], text=True)


@kept_between_runs
def figures_of_patchcore(product: Path) -> dict[str, float]:
    """Its maps go through the same measures as ours."""
    with tempfile.TemporaryDirectory() as folder:
        patchcore("maps", product, f"{folder}/maps.npz")
        found = dict(np.load(f"{folder}/maps.npz"))
    sidecars, totals = raysgl.inspect(product).sidecars, np.zeros((3, pixels.BINS))
    maps = np.interp(found["maps"], (found["maps"].min(), found["maps"].max()), (pixels.LOWEST, pixels.HIGHEST))
    is_defect = ~np.char.startswith(found["paths"], "test/good/")
    for path, heat, is_bad in zip(found["paths"], maps, is_defect, strict=True):
        masks = [str(product / mask) for mask in sidecars["path"][sidecars["image"] == path]]
        if masks or not is_bad:
            size = pixels.compared_size(Image.open(product / path).size)
            resized = Image.fromarray(heat.astype(np.float32)).resize(size, Image.Resampling.BILINEAR)
            totals += pixels.histograms(np.asarray(resized), pixels.read_mask(masks, size))
    return {"auc": roc_auc_score(is_defect, found["scores"])} | pixels.by_pixel(totals)


@kept_between_runs
def searched(product: Path) -> tuple[float, dict[str, Any]]:
    """A default search's seconds and summary. Only the timed one has Ray and MLflow, which change nothing."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "raysgl", "search", product, "--out", "run", "--quiet", "--cache-dir", "cache"]
        command += [] if product.name == TIMED else ["--workers", "0", "--no-tracking"]
        seconds = timed(lambda: subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL))
        return seconds, json.loads(Path(folder, "run/summary.json").read_text())


@kept_between_runs
def figures_of_search(product: Path) -> dict[str, dict[str, float]]:
    _, summary = searched(product)
    ours = pd.DataFrame(summary["means"]).T.reindex(columns=FIGURES)
    good = len(list(product.glob("test/good/*")))
    return {
        "raysgl": ours.loc["ensemble"].to_dict() | {"good": good, "weights": summary["weights"]},
        "baselines": ours["auc"].drop("ensemble").to_dict(),
    }


def quality() -> None:
    by_product = {
        name: figures_of_search(folder) | {"PatchCore": figures_of_patchcore(folder)}
        for name, folder in product_folders().items()
    }
    for title in next(iter(by_product.values())):
        table = pd.DataFrame({name: figures[title] for name, figures in by_product.items()})
        show(title, table.assign(mean=table.mean(axis=1)))
    ours = pd.DataFrame([figures["raysgl"] for figures in by_product.values()])
    print(f"False alarms, of all good test pictures: {np.average(ours['false_alarms'], weights=ours['good']):.4f}")


def speed() -> None:
    """Ours is the whole command, with Ray and MLflow. Both score on one core."""
    product = product_folders()[TIMED]
    peer = json.loads(patchcore("seconds", product).splitlines()[-1])
    seconds, summary = searched(product)
    ours = {"fit": seconds, "picture": summary["seconds_a_picture"], "weights": summary["weights"]}
    table = pd.DataFrame({"PatchCore": peer, "raysgl": ours})
    show(f"Seconds and weights on {TIMED}", table.assign(ratio=table["PatchCore"] / table["raysgl"]), 3)


def growth() -> None:
    """Drawn parts, without a network, whose time would hide the rest."""
    rows = {}
    for count in (120, 1200):
        with tempfile.TemporaryDirectory() as folder:
            draw_product(Path(folder, "parts"), count, count // 30)
            options = ["--backbone", "pixels", "--workers", "0", "--no-tracking", "--quiet", "--cache-dir", "cache"]
            command = [sys.executable, "-m", "raysgl", "search", "parts", "--out", "run", *options]
            start, memory = time.perf_counter(), 0
            process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            while process.poll() is None:
                memory = max(memory, process.memory_info().rss)
                time.sleep(0.05)
            assert process.returncode == 0
            rows[count] = {"seconds": time.perf_counter() - start, "GB": memory / 1e9}
    table = pd.DataFrame(rows)
    show("Ten times the pictures", table.assign(ratio=table[1200] / table[120]), 2)


if __name__ == "__main__":
    from benchmarks import defects  # so that what is kept has one name, however this is started

    for name in sys.argv[1:] or ("quality", "speed", "growth"):
        getattr(defects, name)()
