"""`raysgl serve` and `learn`.

Arguments choose among `latency`, `endurance`, `learning`, `learning_time` and `drift`. The default is all.
"""

import io
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image, ImageDraw

import raysgl
from benchmarks.common import IN_PROCESS, product_folders, show
from benchmarks.frames import lit, moved
from benchmarks.products import by_product, coarse_run, figures, kept_tokens, searched
from benchmarks.timing import timed
from examples.drawn_parts import draw_product
from raysgl.line.drift import Drift
from raysgl.line.record import Mark, Record
from raysgl.line.served import ServedRun
from raysgl.options import ModelOptions
from raysgl.scoring.inspector import Inspector
from raysgl.scoring.products import ProductModels
from tests.line.lines import serving

TIMED, TURNS = "screw", 30
PICTURES, KILLS = int(os.environ.get("RAYSGL_PICTURES", "100000")), 20


@contextmanager
def on_one_core() -> Iterator[None]:
    """Processes that start meanwhile stay there."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def latency() -> None:
    product = product_folders()[TIMED]
    run, pictures = searched(product, 0), [path.read_bytes() for path in sorted(product.glob("test/*/*"))[:TURNS]]
    inspector, rates = Inspector(raysgl.load(run).judge()), {}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with serving(run, "--out", f"{folder}/two") as line:
            line.inspect(pictures[0])
            print(f"From the command to the first verdict: {time.perf_counter() - start:.1f} s")
            next(inspector.inspect(pictures))
            works = {"HTTP": line.inspect, "Inspector": lambda picture: next(inspector.inspect([picture]))}
            seconds = pd.DataFrame(
                [
                    {name: timed(lambda work=work, one=one: work(one)) for name, work in works.items()}
                    for one in pictures
                ]
            )
            quantiles = seconds.quantile([0.5, 0.99])
            show("Seconds for a picture", quantiles.assign(ratio=quantiles["HTTP"] / quantiles["Inspector"]), 3)
            with ThreadPoolExecutor(2) as cameras:
                list(cameras.map(line.inspect, pictures[:4]))
                rates["two cores"] = TURNS / timed(lambda: list(cameras.map(line.inspect, pictures)))
            print(f"Memory: {psutil.Process(line.process.pid).memory_info().rss / 1e6:.0f} MB")
        with on_one_core(), serving(run, "--out", f"{folder}/one") as line:
            rates["one core"] = TURNS / timed(lambda: list(map(line.inspect, pictures)))
    print(f"Pictures a second: {rates}, which is {rates['two cores'] / rates['one core']:.2f} times")


def endurance() -> None:
    """Small drawn parts pile up in one folder, and the server is killed somewhere in each batch."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng = Path(scratch), random.Random(0)
        options = {"backbone": "pixels", "sizes": 84, "population": 2, "generations": 1, "methods": "ensemble"}
        raysgl.search(draw_product(folder / "parts", 20, 1), out=folder / "run", **options, **IN_PROCESS)
        Image.open(folder / "parts/test/good/000.jpg").reduce(4).save(file := io.BytesIO(), "JPEG")
        rows = []
        for turn, numbers in enumerate(np.array_split(np.arange(PICTURES), KILLS + 1)):
            (folder / f"inbox/{turn}").mkdir(parents=True)
            for number in numbers:
                (folder / f"inbox/{turn}/{number}.jpg").write_bytes(file.getvalue())
            with serving(
                folder / "run", "--out", folder / "line", "--watch", folder / "inbox", log=subprocess.DEVNULL
            ) as line:
                target = numbers[-1] + 1 if turn == KILLS else rng.choice(numbers)
                while line.get("/health").json()["verdicts"] < target + 5 * turn:
                    time.sleep(0.05)
                took = np.median([timed(lambda line=line: line.inspect(file.getvalue())) for _ in range(5)])
                rows.append({"ms": 1000 * took, "MB": psutil.Process(line.process.pid).memory_info().rss / 1e6})
                line.process.kill()
        with closing(Record(str(folder / "line"))) as record:
            paths = Counter(one["path"] for one in record.after(0, -1) if one["path"])
    print(f"Of {PICTURES} pictures, {PICTURES - len(paths)} were lost, and {paths.total() - len(paths)} judged twice.")
    show(
        "The first and the last five lives",
        pd.DataFrame({"first": pd.DataFrame(rows[:5]).median(), "last": pd.DataFrame(rows[-6:-1]).median()}),
        1,
    )


def stamped(path: Path) -> bytes:
    image, file = Image.open(path).convert("RGB"), io.BytesIO()
    x, y, side = image.width // 2, image.height // 3, min(image.size) // 14
    ImageDraw.Draw(image).rectangle((x, y, x + 2 * side, y + side), (40, 110, 200))
    image.save(file, "PNG", compress_level=1)
    return file.getvalue()


def learnt(run: Path, marks: list[tuple[bytes, Mark]], folder: str) -> tuple[ProductModels, float]:
    with serving(run, "--out", f"{folder}/line") as line:
        for picture, mark in marks:
            line.mark(line.inspect(picture), mark)
    seconds = timed(lambda: raysgl.learn(f"{folder}/line", out=f"{folder}/run", tracking=False, quiet=True))
    return raysgl.load(f"{folder}/run"), seconds


def learning() -> None:
    """A new lot has a stamp. Of twenty marks, half are on good pictures, and the wrong one calls a defect good."""

    def measure(product: Path, seed: int) -> dict[str, float]:
        run, rng = coarse_run(product, seed), np.random.default_rng(seed)
        good = list(rng.permutation(sorted(product.glob("test/good/*"))))
        defects = list(rng.permutation(sorted(set(product.glob("test/*/*")) - set(good))))
        lot = list(map(stamped, good[:25]))

        def auc(models: ProductModels) -> float:
            pictures = models.score([*good[10:], *defects[10:]])
            return figures(pictures.assign(defect=[""] * len(good[10:]) + ["flaw"] * len(defects[10:])))["auc"]

        marks = [(path.read_bytes(), Mark.GOOD) for path in good[:10]] + [
            (path.read_bytes(), Mark.DEFECT) for path in defects[:10]
        ]
        with tempfile.TemporaryDirectory() as folder, kept_tokens():
            before, after = raysgl.load(run), learnt(run, [(one, Mark.GOOD) for one in lot[:5]], f"{folder}/lot")[0]
            right = learnt(run, marks, f"{folder}/right")[0]
            wrong = learnt(run, [*marks[:-1], (marks[-1][0], Mark.GOOD)], f"{folder}/wrong")[0]
            return {
                "the lot's false alarms, before": before.score(lot[5:])["outlier"].mean(),
                "after": after.score(lot[5:])["outlier"].mean(),
                "change of the recall": after.score(defects)["outlier"].mean()
                - before.score(defects)["outlier"].mean(),
                "change of the AUC by one wrong mark": auc(wrong) - auc(right),
            }

    show("Learning from marks", by_product(measure))


def learning_time() -> None:
    product = product_folders()[TIMED]
    marks = [
        (path.read_bytes(), Mark.GOOD if path.parent.name == "good" else Mark.DEFECT)
        for path in sorted(product.glob("test/*/*"))[-30:-10]
    ]
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "searched")
        search = timed(lambda: raysgl.search(product, out=run, cache_dir=f"{folder}/cache", **IN_PROCESS))
        learn = learnt(run, marks, folder)[1]
    print(f"`learn` with 20 marks takes {learn:.1f} s, and a search {search:.0f} s: {search / learn:.1f} times as long")


def drift() -> None:
    """The unchanged line draws 1,000 of the good test pictures. A change comes after those."""
    changes = {"light": lambda image: lit(image, 0.7), "position": lambda image: moved(image, 0.05)}

    def measure(product: Path, seed: int) -> dict[str, float]:
        run, rng = ServedRun.open(str(coarse_run(product, seed)), ModelOptions()), np.random.default_rng(seed)
        good = [Image.open(path).convert("RGB") for path in rng.permutation(sorted(product.glob("test/good/*")))[:60]]
        with kept_tokens():
            usual = list(Inspector(run.judge).inspect(good))
            changed = {kind: list(Inspector(run.judge).inspect(map(change, good))) for kind, change in changes.items()}
        found = {}
        for kind, verdicts in changed.items():
            watch, alarms = Drift(run.references[product.name]), []
            for number, place in enumerate(rng.integers(len(good), size=1050)):
                watch.add((usual if number < 1000 else verdicts)[place])
                alarms.append(watch.findings())
            found |= {
                "an alarm while unchanged": any(alarms[:1000]),
                f"{kind} is named": any(kind in one for one in alarms[1000:]),
            }
        return found

    show("Drift", by_product(measure))


if __name__ == "__main__":
    measurements = {one.__name__: one for one in (latency, endurance, learning, learning_time, drift)}
    for name in sys.argv[1:] or measurements:
        measurements[name]()
