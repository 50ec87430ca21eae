"""A clean run's page at 200,000 images in 500 categories, with 5% flagged: its size, and how fast Chromium shows it."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from raysgl.cleaning import flags
from scipy.special import expit

import raysgl
from benchmarks.common import IN_PROCESS, clusters, data_folder
from benchmarks.timing import spread, timed
from raysgl.progress import Progress
from raysgl.report import gallery
from raysgl.runtime.local import LocalPool
from raysgl.storage.run import RunFolder

COUNT = 200_000


def write_page(run: RunFolder) -> None:
    """From made-up scores, with real photographs for thumbnails."""
    rng, photographs = np.random.default_rng(0), list(map(str, data_folder().glob("images/imagenette/*/*/*")))
    z = rng.normal(size=COUNT) + 6 * (rng.random(COUNT) < 0.05)
    table = pd.DataFrame(
        {"category": [f"category {n % 500}" for n in range(COUNT)], "content": [f"{n:064x}" for n in range(COUNT)]}
    )
    table = table.assign(path=table["category"] + "/" + table.index.astype(str) + ".jpg", split="")
    verdicts = pd.DataFrame(
        {"score": z.round(4), "probability": expit(2 * z - 7).round(6), "home": "", "reason": "", "duplicate_of": ""}
    )
    scores, _ = flags.flag(table, verdicts, None, None)
    shown = gallery.choose(scores)
    wanted = {
        content: photographs[n % len(photographs)] for n, content in enumerate(shown["content"][shown["pictured"]])
    }
    thumbnails = gallery.gather_thumbnails(wanted, LocalPool(), run, Progress())
    small = raysgl.clean(*clusters(2, 20), **IN_PROCESS)
    tables = {"scores": scores, "categories": flags.category_table(scores, {}), "skipped": small.skipped}
    run.write("report.html", gallery.clean_page(small.summary, tables, shown, thumbnails, None, {}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        print(f"Written in {timed(lambda: write_page(RunFolder(folder))):.1f} s")
        file, page = (
            Path(folder, "report.html"),
            playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(),
        )
        beside = len(list(Path(folder).glob("thumbnails/*")))
        print(f"{file.stat().st_size / 1e6:.0f} MB, and {beside} thumbnails beside it")
        print("Opening:", spread([timed(lambda: page.goto(file.as_uri())) for _ in range(3)], " s"))
        print(
            "Moving the threshold:",
            spread([timed(lambda p=p: page.fill("#threshold", p)) for p in ("0.3", "0.6", "0.9")], " s"),
        )
        buttons = page.locator("#categories button")
        print("Another category:", spread([timed(buttons.nth(n).click) for n in (1, 2, 3)], " s"))
