"""The review: what learning from decisions saves, an update against a fresh run, and a large run against a small one.

Arguments choose among `learning`, `update` and `large`. The default is all.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

import raysgl
from benchmarks import dirty
from benchmarks.common import IN_PROCESS, clusters, data_folder, show
from benchmarks.timing import in_turns, show_ratio, spread, timed
from raysgl.cleaning.decisions.log import Choice
from raysgl.cleaning.review.catalogue import View
from raysgl.cleaning.review.state import Change, Review

REVIEWED = ("cifar10n aggregate", "butterflies", "vegetables", "pokemon")
FOUND = 0.9  # of the wrong images
LOOKS_AT_A_TIME = 12  # before the queue is asked for again


def looks_needed(task: dirty.DirtyTask, order: np.ndarray) -> int:
    wrong = task.truth & task.mask
    return int(np.searchsorted(np.cumsum(wrong[order]), FOUND * wrong.sum())) + 1


def reviewed_order(task: dirty.DirtyTask, review: Review) -> np.ndarray:
    """A reviewer who is always right works down the queue, and keeps the images whose answer is not known."""
    wrong, seen = task.truth & task.mask, np.empty(0, dtype=int)
    while wrong[seen].sum() < FOUND * wrong.sum():
        page = review.queue(View(undecided=True))[:LOOKS_AT_A_TIME]
        rows = review.catalogue.items.index.get_indexer(page)
        choices = [Choice.REJECT if is_wrong else Choice.KEEP for is_wrong in wrong[rows]]
        review.change(list(map(Change, page.tolist(), choices)))
        seen = np.concatenate([seen, rows])
    return seen


def learning(scratch: Path) -> None:
    looks = {}
    for task in dirty.real_tasks():
        if task.name in REVIEWED and not task.is_clean:
            raysgl.clean(task.features, task.filed, out=scratch / task.name, **IN_PROCESS)
            review = Review(str(scratch / task.name))
            unlearned = review.catalogue.items.index.get_indexer(review.queue(View()))
            orders = {"without": unlearned, "with": reviewed_order(task, review)}
            looks[task.name] = {name: looks_needed(task, order) for name, order in orders.items()}
    table = pd.DataFrame(looks).T
    table["fewer"] = 1 - table["with"] / table["without"]
    show(f"Looks to find {FOUND:.0%} of the wrong images: {table['fewer'].mean():.0%} fewer on average", table, 2)


def add_pictures(folder: Path, numbers: range) -> None:
    """The pictures of each of 50 categories share a pattern. One picture in 20 is misfiled."""
    for number in numbers:
        rng = np.random.default_rng(number)
        kind = number % 50
        pattern = 0.6 * np.random.default_rng([kind, 0]).random((6, 6, 3)) + 0.4 * rng.random((6, 6, 3))
        picture = Image.fromarray((255 * pattern).astype(np.uint8)).resize((64, 64), Image.Resampling.BICUBIC)
        grain = Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).resize((64, 64))
        (category := folder / f"kind{rng.integers(50) if rng.random() < 0.05 else kind}").mkdir(exist_ok=True)
        Image.blend(picture, grain, 0.3).save(category / f"{number}.jpg")


def update(scratch: Path) -> None:
    """A fresh run starts from the features alone, or from a cache that also knows which pairs are no copies."""
    (folder := scratch / "growing").mkdir()
    clean = partial(raysgl.clean, folder, backbone="pixels", cache_dir=scratch / "cache", **IN_PROCESS)
    add_pictures(folder, range(20_000))
    clean(out=scratch / "before")
    add_pictures(folder, range(20_000, 20_200))
    for cache in ("cache", "features"):
        raysgl.embed(
            folder, out=scratch / f"{cache}.npz", backbone="pixels", cache_dir=scratch / cache, workers=0, quiet=True
        )
    caches, flagged = {"afresh": "features", "afresh, pairs cached": "cache", "update": "cache"}, {}

    def side(name: str) -> float:
        shutil.rmtree(run := scratch / name, ignore_errors=True)
        shutil.rmtree(cache := scratch / "this turn", ignore_errors=True)
        shutil.copytree(scratch / caches[name], cache)
        if name == "update":
            shutil.copytree(scratch / "before", run)
        seconds = timed(lambda: clean(out=run, cache_dir=cache))
        flagged[name] = set(pd.read_csv(run / "scores.csv").query("outlier == 1")["path"])
        return seconds

    seconds = in_turns({name: partial(side, name) for name in caches})
    for baseline in ("afresh", "afresh, pairs cached"):
        show_ratio(f"An update of 20,000 images by 1%, against {baseline}", seconds[baseline], seconds["update"])
    same = len(flagged["afresh"] & flagged["update"]) / len(flagged["afresh"] | flagged["update"])
    print(f"  {same:.1%} of {len(flagged['afresh'])} flags are the same")


def pictured_run(scratch: Path, categories: int) -> Path:
    """Synthetic features, whose rows are links to real photographs."""
    features, labels = clusters(categories, 400, width=64)
    photographs = sorted(data_folder().glob("images/imagenette/*/*/*"))
    (folder := scratch / f"large{categories}").mkdir()
    paths = [f"{number}.jpg" for number in range(len(labels))]
    for number, path in enumerate(paths):
        (folder / path).symlink_to(photographs[number % len(photographs)])
    np.savez(folder / "f.npz", features=features, category=labels, path=paths)
    raysgl.clean(folder / "f.npz", out=folder / "run", **IN_PROCESS)
    return folder / "run"


def time_page(page: Page, run: Path) -> dict[str, list[float]]:
    def start() -> None:
        links.extend(re.findall(r"http\S+", server.stdout.readline()))
        page.goto(links[0])
        page.locator(".tile").first.wait_for()

    def reload() -> None:
        page.reload()
        page.locator(".card").first.wait_for()

    def decide(count: int) -> None:
        page.keyboard.press("x")
        page.wait_for_function(f"() => document.querySelector('#decided').textContent == '{count} decided'")

    links: list[str] = []
    with subprocess.Popen([sys.executable, "-m", "raysgl", "review", run], stdout=subprocess.PIPE, text=True) as server:
        try:
            seconds = {"From the command to the overview": [timed(start)]}
            page.goto(f"{links[0]}#screen=queue")
            seconds["Opening a queue"] = [timed(reload) for _ in range(5)]
            expect(page.locator("#decided")).to_have_text("0 decided")
            return seconds | {"A decision": [timed(partial(decide, count)) for count in range(1, 21)]}
        finally:
            server.kill()


def large(scratch: Path) -> None:
    runs = [pictured_run(scratch, categories) for categories in (5, 500)]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        small, big = (time_page(browser.new_page(), run) for run in runs)
    for step in small:
        ratio = np.median(big[step]) / np.median(small[step])
        print(f"{step}: {ratio:.1f}×; 2,000 images {spread(small[step], ' s')}, 200,000 {spread(big[step], ' s')}")


if __name__ == "__main__":
    parts = {"learning": learning, "update": update, "large": large}
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or parts:
            parts[part](Path(temporary))
