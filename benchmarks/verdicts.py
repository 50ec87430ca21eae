"""Whether a line can act on the verdicts, on the eight products.

Arguments choose among `default`, `frames`, `parts` and `knowledge`. The default is all.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import raysgl
from benchmarks.common import show
from benchmarks.frames import HARMLESS, UNUSABLE, with_noise
from benchmarks.products import by_product, coarse_run, figures, kept_tokens, retrained, searched, tested
from raysgl.data.pixels.masks import read_mask
from raysgl.scoring.inspector import Inspector
from raysgl.scoring.regions import outlines_of
from raysgl.searching.defects.products import Why

SPOILED, CHANGED = 2, 15  # good test pictures of a product, for each kind of frame


def overlaps(product: Path, run: Path) -> list[float]:
    """For each caught defect with a mask, the IoU of its regions with that."""
    sidecars, inspector = raysgl.inspect(product).sidecars, Inspector(raysgl.load(run).judge())
    found = []
    for path, masks in sidecars.groupby("image")["path"]:
        (verdict,) = inspector.inspect([product / str(path)])
        if verdict.inspected and verdict.regions:
            outlines = outlines_of(verdict.inspected, verdict.box)
            places = [region._replace(score=0) for region in outlines.regions]  # a score's last digit may differ
            drawn = np.isin(outlines.labels, [places.index(one._replace(score=0)) + 1 for one in verdict.regions])
            mask = np.any([read_mask(str(product / one)) for one in masks], axis=0)
            drawn = np.asarray(Image.fromarray(drawn).resize(mask.shape[::-1], Image.Resampling.NEAREST))
            found.append((drawn & mask).sum() / (drawn | mask).sum())
    return found


def default() -> None:
    all_overlaps: list[float] = []

    def measure(product: Path, seed: int) -> dict[str, float]:
        run = searched(product, seed)
        pictures, front = tested(run), pd.read_csv(run / "front.csv")
        with kept_tokens():
            own = overlaps(product, run)
        all_overlaps.extend(own)
        left_out = pd.read_csv(run / "tables/left_out.csv")["why"]
        return figures(pictures) | {
            "unusable": ((pictures["verdict"] == "unusable") & (pictures["defect"] == "")).sum(),
            "merged": (left_out == Why.SAME_PART).sum() / len(list(product.glob("train/good/*"))),
            "median IoU": np.median(own) if own else np.nan,
            "time, over the usual setting's": front["complexity"][front["picked"] == 1].item(),
        }

    table = by_product(measure)
    show("Default searches", table)
    show("Of all good test pictures", table["mean"][["false alarms", "unusable"]] / table["mean"]["good"])
    print(f"The median IoU of all caught defects: {np.median(all_overlaps):.3f}")


def frames() -> None:
    def measure(product: Path, seed: int) -> dict[str, float]:
        models = raysgl.load(coarse_run(product, seed))
        good = [Image.open(path).convert("RGB") for path in sorted(product.glob("test/good/*"))[:CHANGED]]
        with kept_tokens():
            spoiled = {name: models.score(list(map(change, good[:SPOILED]))) for name, change in UNUSABLE.items()}
            changed = {name: models.score(list(map(change, good))) for name, change in HARMLESS.items()}
        shares = {f"{name}: passes": (scores["verdict"] == "good").mean() for name, scores in spoiled.items()}
        for verdict in ("unusable", "defect"):
            shares |= {f"{name}: {verdict}": (one["verdict"] == verdict).mean() for name, one in changed.items()}
        return shares

    show("Spoiled frames, and harmless changes", by_product(measure))


def parts() -> None:
    def measure(product: Path, seed: int) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            copies = {}
            for path in product.glob("train/good/*"):
                for turn in (1, 2):
                    copy = copies[f"train/good/{path.stem}-{turn}.png"] = Path(folder, f"{path.stem}-{turn}.png")
                    with_noise(Image.open(path).convert("RGB"), len(copies)).save(copy, compress_level=1)
            return figures(retrained(product, seed, copies))

    table = by_product(measure)
    show("Each training picture three times, under sensor noise", table)
    print(f"False alarms, of all good test pictures: {table['mean']['false alarms'] / table['mean']['good']:.4f}")


def knowledge() -> None:
    """The three most glaring defects are given as help, or the worst good test picture is learnt."""

    def measure(product: Path, seed: int) -> dict[str, float]:
        before = tested(coarse_run(product, seed))
        ranked = before.sort_values("score", ascending=False)
        glaring, worst = ranked.index[ranked["defect"] != ""][:3], ranked.index[ranked["defect"] == ""][:1]
        changes = {
            "three defects": {f"val/flaw/{number}{Path(path).suffix}": path for number, path in enumerate(glaring)},
            "the worst good picture": {f"train/good/worst{Path(path).suffix}": path for path in worst},
        }
        lost = {}
        for title, moved in changes.items():
            after = retrained(product, seed, {new: product / old for new, old in moved.items()}, [*moved.values()])
            lost[title] = figures(before.loc[after.index])["recall"] - figures(after)["recall"]
        return lost

    show("Recall that is lost to more knowledge", by_product(measure))


if __name__ == "__main__":
    measurements = {one.__name__: one for one in (default, frames, parts, knowledge)}
    for name in sys.argv[1:] or measurements:
        measurements[name]()
