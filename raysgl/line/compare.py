"""`compare`: two runs side by side. No picture is judged by a model that has learnt it."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count
from sklearn.metrics import roc_auc_score

from raysgl.compute.progress import Progress
from raysgl.data.pixels import images
from raysgl.data.sources import Source
from raysgl.data.splits import TEST, TRAIN
from raysgl.errors import RaysglError
from raysgl.line.marks import MARKS, read_marks
from raysgl.line.options import CompareOptions
from raysgl.line.record import Mark, Record, is_line
from raysgl.line.served import open_products
from raysgl.options import ModelOptions, TaskName
from raysgl.results import Result
from raysgl.runs.folder import RunFolder
from raysgl.runs.inputs import list_data
from raysgl.scoring.defects import Verdict
from raysgl.scoring.inspector import Inspector, Picture

MODEL_OPTIONS = ("threshold", "false_alarms", "min_area", "cache_dir")  # of a line, which its comparison follows
SIDES = ("before", "after")


class Labelled(NamedTuple):
    name: str  # a path, or a verdict's id
    product: str
    is_defect: bool
    content: str
    read: Callable[[], Picture]


@dataclass(repr=False, kw_only=True)
class Comparison(Result):
    """`pictures` has each one's verdict and probability by both runs."""

    pictures: pd.DataFrame

    def _opening(self) -> list[str]:
        summary = self.summary
        return [
            f"On {summary['good']} good pictures and {summary['defects']} defects {summary['on']}, "
            "each judged by a model that did not learn it:"
        ]

    def _overview(self) -> pd.DataFrame:
        return pd.DataFrame(self.summary["runs"]).dropna(axis="columns", how="all")

    def _lines(self) -> list[str]:
        lines = [f"Now {title}: {_some(names)}." for title, names in self.summary["changes"].items() if names]
        lines = lines or ["No verdict changes."]
        lines += [f"Mark {number} is not learnt: {why}." for number, why in self.summary.get("left_out", {}).items()]
        return [*lines, f"Wrote {self.out}. To serve it, press Switch on the line's page."] if self.out else lines


def _some(names: Sequence[str]) -> str:
    return f"{len(names)} ({', '.join(names[:5])}{', …' * (len(names) > 5)})"


def compare(run: str, new_run: str, source: Source | None, options: CompareOptions) -> Comparison:
    """`source` may be a line."""
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    lines = [RunFolder(one).summary().get("line", {}).get("folder") for one in (new_run, run)]
    source = next(filter(None, lines), None) if source is None else source
    if source is None:
        raise RaysglError("Neither run has learnt from a line. Give DATA with good pictures and defects, or a LINE.")
    if source in lines or (isinstance(source, str) and is_line(source)):
        with closing(Record.of_line(str(source))) as record:
            return compare_on_marks(run, new_run, record, progress)

    dataset = list_data(source, options, progress, task=TaskName.DEFECTS, keep_cells=True).only(options.categories)
    splits = dataset.table["split"]
    table = dataset.table[splits == TEST if (splits == TEST).any() else splits != TRAIN]
    if table.empty:
        raise RaysglError(f"{dataset.name} has only training pictures. Give pictures that neither run has learnt.")
    pictures = [
        Labelled(
            row.path, row.category, bool(row.defect), images.content_of(location), functools.partial(str, location)
        )
        for row, location in zip(table.itertuples(), dataset.locate_all(table["path"]), strict=True)
    ]
    return _compared(
        [run, new_run], pictures, f"of {dataset.name}", ModelOptions(cache_dir=options.cache_dir), progress
    )


def compare_on_marks(run: str, new_run: str, record: Record, progress: Progress) -> Comparison:
    pictures = [
        Labelled(
            str(row["id"]),
            row["category"],
            row["mark"] == Mark.DEFECT,
            row["content"],
            functools.partial(record.picture, row["id"]),
        )
        for row in read_marks(record).usable
    ]
    if not pictures:
        raise RaysglError(f"{record.folder} has no marked pictures. Give DATA.")
    given = {key: value for key, value in record.setting("options", {}).items() if key in MODEL_OPTIONS}
    return _compared([run, new_run], pictures, "that were marked", ModelOptions.parse(given), progress)


def _compared(
    runs: Sequence[str], pictures: list[Labelled], on: str, options: ModelOptions, progress: Progress
) -> Comparison:
    table = pd.DataFrame({"picture": [one.name for one in pictures], "is_defect": [one.is_defect for one in pictures]})
    is_defect, figures, flags = table["is_defect"].to_numpy(), [], []
    for side, run in zip(SIDES, runs, strict=True):
        model, judged = _judged(run, pictures, options, progress)
        table[[f"verdict_{side}", f"probability_{side}"]] = judged
        flags.append(is_flagged := (judged["verdict"] != Verdict.GOOD).to_numpy())
        has_both = 0 < is_defect.sum() < len(pictures)
        figures.append(
            {
                "model": model,
                "caught": int((is_flagged & is_defect).sum()),
                "missed": int((~is_flagged & is_defect).sum()),
                "false_alarms": int((is_flagged & ~is_defect).sum()),
                "auc": float(roc_auc_score(is_defect, judged["probability"])) if has_both else None,
            }
        )
    raised, lowered = flags[1] & ~flags[0], flags[0] & ~flags[1]
    changes = {"caught": raised & is_defect, "missed": lowered & is_defect}
    changes |= {"passed rightly": lowered & ~is_defect, "flagged wrongly": raised & ~is_defect}
    summary: dict[str, Any] = {"command": "compare", "on": on, "runs": figures}
    summary |= {"good": int((~is_defect).sum()), "defects": int(is_defect.sum())}
    summary["changes"] = {title: table["picture"][chosen].tolist() for title, chosen in changes.items()}
    return Comparison(out=None, summary=summary, skipped=pd.DataFrame(columns=["path", "reason"]), pictures=table)


def _judged(run: str, pictures: list[Labelled], options: ModelOptions, progress: Progress) -> tuple[str, pd.DataFrame]:
    """A run that has learnt a picture has kept its held-out score."""
    models = open_products(run, options)
    judge = models.judge(options.threshold)
    learnt = models.run.read_table(MARKS) if models.run.exists(MARKS) else pd.DataFrame(columns=["content"])
    held_out = {row.content: row for row in learnt.itertuples()}

    def judged(picture: Labelled) -> tuple[str, float]:
        if mark := held_out.get(picture.content):
            product = judge.products[mark.category]
            verdict = Verdict.DEFECT if mark.score >= product.threshold else Verdict.GOOD
            return verdict.value, float(product.calibration.probability(np.array(mark.score)))
        (found,) = Inspector(judge, "cpu").inspect([picture.read()], [picture.product])
        return found.verdict.value, found.probability

    rows = []
    with ThreadPoolExecutor(cpu_count()) as threads, progress.bar(judge.model, len(pictures), "images") as advance:
        for row in threads.map(judged, pictures):
            rows.append(row)
            advance(1)
    return judge.model, pd.DataFrame(rows, columns=["verdict", "probability"])
