"""`clean` on object-detection datasets, with mistakes planted in their boxes, and against people's corrections.

Arguments choose among `classes`, `dropped`, `empty`, `platelets`, `leaks` and `speed`. The default is all.
"""

import itertools
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.common import data_folder, show
from benchmarks.timing import timed
from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.boxes.check import BoxCheck
from raysgl.cleaning.checks.boxes.geometry import overlaps
from raysgl.cleaning.checks.boxes.table import Boxes
from raysgl.cleaning.checks.copies import check as copies
from raysgl.cleaning.checks.copies import siblings
from raysgl.cleaning.options import CleanOptions
from raysgl.compute.local import LocalPool
from raysgl.compute.progress import Progress
from raysgl.data.annotations import CORNERS, Box
from raysgl.data.dataset import Dataset
from raysgl.data.items import box_vectors
from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from raysgl.features import backbones
from raysgl.features.cache import open_cache
from raysgl.features.embedding import embed_dataset
from raysgl.numerics import unit_rows

SETS, SHARE, SIMILAR = ("bccd", "ppe", "iotkits"), 0.1, 3
OPTIONS, POOL, QUIET = CleanOptions(), LocalPool(0), Progress(quiet=True)
ByPath = dict[str, list[Box]]


@cache
def embedded(name: str) -> Dataset:
    backbone = replace(backbones.with_whole_frame(backbones.resolve(backbones.DEFAULT)), engine=backbones.QUICK)
    listed = open_data(str(data_folder() / "boxes" / name), Reading(boxes=True))
    return embed_dataset(listed, backbone, OPTIONS.cache, POOL, QUIET)


def crops_of(name: str) -> pd.DataFrame:
    dataset = embedded(name)
    with open_cache(OPTIONS.cache, dataset.backbone.key) as features:
        return Boxes.of(Inspection(dataset, POOL, OPTIONS, QUIET, cache=features)).valid


def checked(name: str, boxes: ByPath | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The boxes' items, and all findings about them with their items' columns."""
    dataset = embedded(name)
    dataset = replace(dataset, annotations=replace(dataset.annotations, boxes=boxes or dataset.annotations.boxes))
    with open_cache(OPTIONS.cache, dataset.backbone.key) as features:
        inspection = Inspection(dataset, POOL, OPTIONS, QUIET, cache=features)
        report = inspection.report_of(BoxCheck)
    items = report.boxes.set_axis(report.boxes.index + len(inspection.images))
    findings = pd.concat([found.table() for found in report.findings])
    return items, findings.join(items, on="item")


untouched = cache(checked)


def with_similar_classes(name: str, seed: int) -> tuple[ByPath, set[tuple[str, int]]]:
    """A tenth of the boxes get one of the three classes whose mean features are nearest."""
    items = untouched(name)[0]
    is_judged = (items["box"] >= 0) & (items["vector"] != b"")
    means = pd.DataFrame(box_vectors(items[is_judged])).groupby(items["category"][is_judged].to_numpy()).mean()
    centred = unit_rows((means - means.mean()).to_numpy())
    nearest = dict(
        zip(means.index, means.index.to_numpy()[np.argsort(-centred @ centred.T)[:, 1 : 1 + SIMILAR]], strict=True)
    )
    rng, boxes = (
        np.random.default_rng(seed),
        {path: list(own) for path, own in embedded(name).annotations.boxes.items()},
    )
    planted = set(
        items[is_judged].sample(frac=SHARE, random_state=seed)[["path", "box"]].itertuples(index=False, name=None)
    )
    for path, number in sorted(planted):
        boxes[path][number] = boxes[path][number]._replace(category=rng.choice(nearest[boxes[path][number].category]))
    return boxes, planted


def classes() -> None:
    rows = {}
    for name in SETS:
        boxes, planted = with_similar_classes(name, 1)
        items, findings = checked(name, boxes)
        items = items[items["box"] >= 0]
        scores = (
            findings[findings["kind"] == "wrong-class"].set_index("item")["score"].reindex(items.index, fill_value=0)
        )
        truth = [key in planted for key in zip(items["path"], items["box"], strict=True)]
        raised = Counter(untouched(name)[1].query("score >= 0.5")["kind"])
        rows[name] = {"AP": average_precision_score(truth, scores), "F1": f1_score(truth, scores >= 0.5)}
        rows[name] |= {"boxes": len(items)} | {f"{kind}, untouched": count for kind, count in raised.items()}
    table = pd.DataFrame(rows).fillna(0)
    show("A tenth of the boxes given a similar class", table.assign(mean=table.mean(axis=1)), 3)


def found_again(proposals: pd.DataFrame, missing: pd.DataFrame) -> dict[str, float]:
    """A hit has its middle in a missing box of its class, which no surer proposal has hit."""
    left, hits, fits = missing.reset_index(drop=True), [], []
    for one in proposals.sort_values("score", ascending=False).itertuples():
        x, y = (one.left + one.right) / 2, (one.top + one.bottom) / 2
        own = left[(left["path"] == one.path) & (left["category"] == one.category)]
        own = own[(own["left"] <= x) & (x <= own["right"]) & (own["top"] <= y) & (y <= own["bottom"])]
        hits.append(len(own) > 0)
        if len(own):
            shares = overlaps(np.array([[one.left, one.top, one.right, one.bottom]]), own[CORNERS].to_numpy(float))[0]
            fits.append(shares.max())
            left = left.drop(own.index[shares.argmax()])
    precisions, raised = np.cumsum(hits) / np.arange(1, len(hits) + 1), (proposals["score"] >= 0.5).sum()
    return {
        "AP": precisions[hits].sum() / len(missing),
        "hits among the first 50": np.mean(hits[:50]),
        "raised": raised,
        "their precision": np.mean(hits[:raised]),
        "their recall": sum(hits[:raised]) / len(missing),
        "median IoU of a hit": np.median(fits),
    }


def with_dropped(name: str, seed: int) -> tuple[ByPath, pd.DataFrame]:
    items = untouched(name)[0]
    missing = items[items["box"] >= 0].sample(frac=SHARE, random_state=seed)
    gone = set(zip(missing["path"], missing["box"], strict=True))
    boxes = embedded(name).annotations.boxes
    return {
        path: [box for number, box in enumerate(own) if (path, number) not in gone] for path, own in boxes.items()
    }, missing


def dropped() -> None:
    rows = {}
    for name in SETS[:2]:
        boxes, missing = with_dropped(name, 1)
        rows[name] = found_again(checked(name, boxes)[1].query("kind == 'missing-box'"), missing)
    table = pd.DataFrame(rows)
    show("A tenth of the boxes dropped", table.assign(mean=table.mean(axis=1)), 3)


def empty() -> None:
    """For one box in 25, another of its class and size is put down where it touches no box."""
    rows = {}
    for name in SETS:
        rng, annotations, planted = np.random.default_rng(1), embedded(name).annotations, set()
        items, boxes = untouched(name)[0], {path: list(own) for path, own in annotations.boxes.items()}
        for box in items[items["box"] >= 0].sample(frac=0.04, random_state=1).itertuples():
            whole = np.ones(2) if annotations.in_shares else np.array([box.width, box.height])
            sides = np.array([box.right - box.left, box.bottom - box.top]) / [box.width, box.height] * whole
            starts = rng.random((30, 2)) * (whole - sides)
            places = np.hstack([starts, starts + sides])
            for place in places[overlaps(places, np.array([one.corners for one in boxes[box.path]])).max(axis=1) == 0][
                :1
            ]:
                planted.add((box.path, len(boxes[box.path])))
                boxes[box.path].append(Box(box.category, tuple(place.tolist())))
        found = checked(name, boxes)[1].query("kind == 'empty-box'")
        truth = [key in planted for key in zip(found["path"], found["box"], strict=True)]
        rows[name] = {
            "AP": average_precision_score(truth, found["score"]),
            "F1": f1_score(truth, found["score"] >= 0.5),
        }
    show("Empty boxes", pd.DataFrame(rows), 3)


def added_platelets() -> tuple[set[str], pd.DataFrame]:
    """The pictures that people labelled again, and the platelets that they added."""
    table = pd.read_csv(data_folder() / "boxes/bccd-corrections.csv")
    table = table.rename(
        columns=dict(zip(["xmin", "ymin", "xmax", "ymax", "new"], [*CORNERS, "category"], strict=True))
    )
    table["path"] = "JPEGImages/" + table["image"] + ".jpg"
    return set(table["path"]), table[table["old"].isna() & (table["category"] == "Platelets")]


def platelets() -> None:
    pictures, missing = added_platelets()
    proposals = untouched("bccd")[1].query("kind == 'missing-box' and category == 'Platelets'")
    show(
        f"The {len(missing)} platelets that people added",
        pd.Series(found_again(proposals[proposals["path"].isin(pictures)], missing)),
        3,
    )


def leaks() -> None:
    """Roboflow's names are both a clue and the answer, so the pixels are also tried alone."""
    dataset = embedded("ppe")
    names = dataset.table["path"].str.rpartition("/")[2]
    splits = names.map(pd.read_csv(data_folder() / "boxes/ppe-resplit.csv").set_index("image")["split"])
    dataset = replace(dataset, table=dataset.table.assign(split=splits.replace("valid", "val")))
    sources = names.str.partition(".rf.")[0].to_numpy()
    truth = (splits != "train").to_numpy() & np.isin(sources, sources[splits == "train"])
    rows = {}
    for title, pattern in {"with the names": siblings.AUGMENTED, "by the pixels alone": re.compile("^()$")}.items():
        with mock.patch.object(siblings, "AUGMENTED", pattern):
            found = Inspection(dataset, POOL, OPTIONS, QUIET).report_of(copies.CopyCheck).images_of(copies.LEAK)
        rows[title] = {
            "with a sibling": truth.sum(),
            "recall": truth[found].sum() / truth.sum(),
            "precision": truth[found].mean() if len(found) else np.nan,
        }
    show("Leaks in ppe, as its owner split it again", pd.DataFrame(rows), 3)


def speed() -> None:
    """The default command, from an empty cache. Three pictures in ten are tried too, to show how the time grows."""
    parts = {"all": [], "a part": ["--exclude", "*[3-9].jpg"]}
    forms = {"without": "--no-boxes", "with boxes": "--boxes"}
    seconds = {}
    for part, form in itertools.product(parts, forms):
        with tempfile.TemporaryDirectory() as folder:
            options = ["--out", "run", "--cache-dir", "cache", "--quiet", forms[form], *parts[part]]
            command = [sys.executable, "-m", "raysgl", "clean", data_folder() / "boxes/bccd", *options]
            work = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
            seconds.setdefault(part, {})[form] = timed(work)
    table = pd.DataFrame(seconds).T
    show("Seconds for bccd", table.assign(ratio=table["with boxes"] / table["without"]), 1)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (classes, dropped, empty, platelets, leaks, speed)}
    for part_name in sys.argv[1:] or parts:
        parts[part_name]()
