"""Copies, leaks and poor pictures, beside CleanVision.

Arguments choose among `planted`, `untouched`, `leaks`, `false` and `growth`. The default is all.
BACKBONE names another backbone.
"""

import contextlib
import io
import os
import shutil
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks import edits
from benchmarks.common import data_folder, show
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.copies.check import CopyCheck
from raysgl.cleaning.checks.quality import QualityCheck
from raysgl.cleaning.options import CleanOptions
from raysgl.compute.local import LocalPool
from raysgl.compute.progress import Progress
from raysgl.data.formats.folders import read_folder
from raysgl.data.reading import Reading
from raysgl.features import backbones
from raysgl.features.choosing import quickest
from raysgl.features.embedding import embed_dataset
from raysgl.options import CacheOptions

BACKBONE = os.environ.get("BACKBONE", backbones.DEFAULT)
ORIGINALS, EACH = 250, 20  # of a set; and planted, of each change
CLEANVISION = {"dark": "dark", "bright": "light", "blurry": "blurry", "tiny": "odd_size"}


def inspect(folder: Path, backbone: str = BACKBONE) -> tuple[pd.DataFrame, float]:
    """The findings of the two checks, with paths; and the checks' seconds."""
    quiet = Progress(quiet=True)
    model = quickest(backbones.resolve(backbone), CleanOptions(), LocalPool())
    dataset = embed_dataset(read_folder(str(folder), Reading()), model, CacheOptions().cache, LocalPool(), quiet)
    inspection, start = Inspection(dataset, LocalPool(), CleanOptions(), quiet), time.perf_counter()
    reports = [inspection.report_of(check) for check in (CopyCheck, QualityCheck)]
    seconds = time.perf_counter() - start
    table = pd.concat([findings.table() for report in reports for findings in report.findings])
    paths = inspection.images["path"].to_numpy()
    return table.assign(
        path=paths[table["item"]], related=np.where(table["other"] < 0, "", paths[table["other"]])
    ), seconds


def cleanvision(folder: Path) -> tuple[pd.DataFrame, list[set[str]]]:
    from cleanvision import Imagelab

    with contextlib.redirect_stdout(io.StringIO()):
        lab = Imagelab(str(folder), verbose=False)
        lab.find_issues(verbose=False)
    sets = lab.info["near_duplicates"]["sets"] + lab.info["exact_duplicates"]["sets"]
    return lab.issues.rename(lambda path: os.path.relpath(path, folder)), [
        {os.path.relpath(path, folder) for path in paths} for paths in sets
    ]


def plant(source: Path, folder: Path) -> pd.DataFrame:
    """Each change is made to a picture of its own. A poor picture replaces its original."""
    rng, rows = np.random.default_rng(0), []
    changes = [name for name in edits.COPIES | edits.POOR for _ in range(EACH)]
    files = rng.permutation(sorted(source.glob("train/*/*")))[: ORIGINALS + len(edits.POOR) * EACH]
    for file, change in zip(files, changes + [""] * len(files), strict=False):
        original, planted = f"{file.parent.name}/{file.name}", f"{file.parent.name}/{change}-{file.stem}.jpg"
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        if change not in edits.POOR:
            shutil.copy(file, folder / original)
        if change:
            changed = (edits.COPIES | edits.POOR)[change](Image.open(file).convert("RGB"), rng)
            changed.save(folder / planted, quality=int(rng.integers(60, 96)))
            rows.append((change, planted, original))
    return pd.DataFrame(rows, columns=["change", "path", "original"])


def planted(scratch: Path) -> None:
    rows, times = [], []
    for source in sorted((data_folder() / "images").iterdir()):
        folder = scratch / source.name
        plan = plant(source, folder)
        findings, seconds = inspect(folder)
        times.append(seconds / len(list(folder.glob("*/*"))))
        issues, sets = cleanvision(folder)
        for change, path, original in plan.itertuples(index=False):
            row = {"set": source.name, "change": change}
            if change in edits.POOR:
                is_found = ((findings["path"] == path) & (findings["kind"] == change)).any()
                rows.append(row | {"found": is_found, "CleanVision": issues[f"is_{CLEANVISION[change]}_issue"][path]})
            else:
                kinds = findings["kind"][
                    findings["path"].isin([path, original]) & findings["related"].isin([path, original])
                ]
                peer = any({path, original} <= paths for paths in sets)
                rows.append(row | {"found": len(kinds) > 0, "as copy": "copy" in set(kinds), "CleanVision": peer})
    table = pd.DataFrame(rows).astype({"found": float, "as copy": float, "CleanVision": float})
    show("Planted changes", table.groupby("change", sort=False).mean(numeric_only=True), 3)
    show("Found, by set", table.pivot_table("found", "change", "set", sort=False), 2)
    print(f"The checks take {1000 * np.mean(times):.1f} ms an image here, where two in five have a twin.")


def untouched() -> None:
    shares = {}
    for source in sorted((data_folder() / "images").iterdir()):
        findings, _ = inspect(source, "pixels")
        count = len(list(source.glob("*/*/*")))
        shares[source.name] = findings["kind"].value_counts() / count
        shares[source.name]["any poor"] = findings["path"][findings["kind"].isin(list(edits.POOR))].nunique() / count
    show("Untouched photographs, in percent", 100 * pd.DataFrame(shares).fillna(0), 2)


def leaks(scratch: Path) -> None:
    folder = data_folder() / "real/cifair"
    findings, seconds = inspect(folder / "images")
    found = findings[findings["kind"] == "leak"].set_index("path")["related"]
    listed = pd.read_csv(folder / "pairs.csv").query("same_as.str.startswith('train')")["path"]
    _, sets = cleanvision(folder / "images")
    peer = {path for paths in sets for path in paths if any(other.startswith("train") for other in paths)}
    print(
        f"\nciFAIR: recall {listed.isin(found.index).mean():.3f}, precision {found.index.isin(listed).mean():.3f}",
        end="",
    )
    print(f", in {seconds:.1f} s. CleanVision's recall is {listed.isin(peer).mean():.3f}. Not on the list:")
    print(*(f"{path} {related}" for path, related in found[~found.index.isin(listed)].items()), sep="\n")


def false_copies(scratch: Path) -> None:
    rng = np.random.default_rng(0)
    scene = Image.open(min((data_folder() / "images/imagenette/train/church").iterdir())).convert("RGB")
    sets = {
        "documents": edits.documents(40, rng),
        "jig": edits.parts_in_a_jig(40, rng),
        "fixed camera": edits.fixed_camera(scene, 40, rng),
        "pan": edits.pan(scene, 100),
    }
    for name, pictures in sets.items():
        (scratch / "false" / name).mkdir(parents=True)
        for number, picture in enumerate(pictures):
            picture.save(scratch / "false" / name / f"{number}.{'png' if number < 20 else 'jpg'}", quality=90)
    findings, _ = inspect(scratch / "false")
    print(
        "\nFindings among pictures that only look like copies:",
        findings.groupby([findings["path"].str.partition("/")[0], "kind"]).size().to_dict()
        if len(findings)
        else "none",
    )


def growth(scratch: Path) -> None:
    """Half of the images are distinct, and half are one picture, in the same bytes or recompressed."""
    rng, rows = np.random.default_rng(0), {}
    scene = (
        Image.open(min((data_folder() / "images/imagenette/train/church").iterdir())).convert("RGB").resize((96, 96))
    )
    for count in (1000, 10_000):
        (folder := scratch / f"growth{count}" / "all").mkdir(parents=True)
        for number in range(count // 2):
            Image.fromarray(rng.integers(0, 255, (12, 12, 3), np.uint8)).resize((96, 96)).save(folder / f"{number}.jpg")
            scene.save(folder / f"same{number}.jpg", quality=70 + number % 25, comment=str(number * (number % 5 == 0)))
        _, seconds = inspect(folder.parent, "pixels")
        tracemalloc.start()
        findings, _ = inspect(folder.parent, "pixels")
        rows[count] = {
            "seconds": seconds,
            "peak MB": tracemalloc.get_traced_memory()[1] / 1e6,
            "copies": (findings["kind"] == "copy").sum(),
        }
        tracemalloc.stop()
    show("Growth", pd.DataFrame(rows).assign(ratio=lambda table: table[10_000] / table[1000]), 1)


def main() -> None:
    parts = {
        "planted": planted,
        "untouched": lambda _: untouched(),
        "leaks": leaks,
        "false": false_copies,
        "growth": growth,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))


if __name__ == "__main__":
    main()
