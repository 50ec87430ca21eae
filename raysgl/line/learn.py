"""`learn`: a new run, from the run that a line serves and the marks in its record."""

import itertools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from joblib import cpu_count
from PIL import Image
from threadpoolctl import threadpool_limits

from raysgl.compute.progress import Progress
from raysgl.data.pixels import images
from raysgl.detectors.members import Patches
from raysgl.detectors.registry import ENSEMBLE
from raysgl.detectors.relearning import Marked, Relearnt, contradicting, relearn, vouching_scores
from raysgl.errors import RaysglError
from raysgl.line.compare import Comparison, compare_on_marks
from raysgl.line.learnt_run import ProductLearnt, check_new_run, open_starting_point, register, write_run
from raysgl.line.marks import read_marks
from raysgl.line.options import LearnOptions
from raysgl.line.record import Mark, Record, Row
from raysgl.line.served import open_products, read_memory
from raysgl.line.versions import CANDIDATE
from raysgl.options import ModelOptions
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.defects import DefectJudge
from raysgl.scoring.products import ProductModels
from raysgl.scoring.thresholds import DEFAULT_FALSE_ALARMS, stored_form, threshold_for

CLICK_REACH = 1  # patches around a click
CONTRADICTIONS = {
    Mark.GOOD: "it is marked good, but contradicts the rest: it looks like a defect",
    Mark.DEFECT: "it is marked as a defect, but contradicts the rest: it looks good. Click the flaw, if there is one",
}
Retrain = Callable[[str, str, str], None]  # from DATA, with the settings of a run, into a folder


@dataclass(frozen=True)
class _Embedded:
    row: Row
    product: str
    picture: Marked


def learn(line: str, out: str, options: LearnOptions, retrain: Retrain) -> Comparison:
    progress = Progress(quiet=options.quiet, verbose=options.verbose)
    with closing(Record.of_line(line)) as record:
        serving, marks = record.serving(), read_marks(record)
        if serving is None or not marks.usable:
            why = "".join(f" Mark {number}: {why}." for number, why in list(marks.left_out.items())[:3])
            raise RaysglError(f"{line} has no marks to learn from. Mark some pictures on its page first.{why}")
        check_new_run(out, serving.run, overwrite=options.overwrite)
        cache_dir = record.setting("options", {}).get("cache_dir")
        served = open_starting_point(serving.run, record, ModelOptions(cache_dir=cache_dir, method=ENSEMBLE))
        with _with_memory(served, options, retrain, progress) as models, threadpool_limits(1):
            embedded = _embedded(marks.usable, record, models.judge(), progress)
            learnt = {
                product: _learn_product(models, product, [one for one in embedded if one.product == product])
                for product in sorted({one.product for one in embedded})
            }
            for one in learnt.values():
                marks.left_out |= one.contradictions
            run = write_run(out, models, served.run, learnt, record)

        comparison = compare_on_marks(serving.run, run.location, record, progress)
        comparison.summary |= {"command": "learn", "left_out": marks.left_out}
        candidate = {"run": str(run), "model": comparison.summary["runs"][1]["model"], "from": serving.model}
        record.set(CANDIDATE, candidate | {"comparison": comparison.summary})
    register(run, options, comparison.summary["runs"][1], progress)
    return replace(comparison, out=str(run))


@contextmanager
def _with_memory(
    models: ProductModels, options: LearnOptions, retrain: Retrain, progress: Progress
) -> Iterator[ProductModels]:
    """A run of an older release keeps nothing of its pictures, so it is trained again first."""
    run = models.run
    if all(entry.memory and run.exists(f"models/{entry.memory}") for entry in models.entries.values()):
        yield models
        return
    origin = run.marker.origin
    data = options.data or (origin and origin.seen_from(run.location).source)
    if not data or not ("://" in data or os.path.exists(data)):
        raise RaysglError(
            f"{run} is from an older release, and needs its DATA to learn. Say where that is with --data, "
            "or search again."
        )
    progress.warn(f"{run} is from an older release, and needs its DATA to learn. It is first trained on {data} again.")
    with tempfile.TemporaryDirectory() as folder:
        retrain(data, run.location, folder)
        yield open_products(folder, models.options)


def _embedded(rows: Sequence[Row], record: Record, judge: DefectJudge, progress: Progress) -> list[_Embedded]:
    def embed(row: Row) -> _Embedded:
        data = record.picture(row["id"])
        first = images.decode(data, None, judge.decoding)
        pages = list(images.pages_of(data, judge.decoding)) if first.frames > 1 else [first.image]
        seen = [(judge.embed([page], "cpu")[0], page) for page in pages]
        verdicts = [judge.verdict(views, page.size, row["category"]) for views, page in seen]
        worst = int(np.argmax([verdict.score for verdict in verdicts]))
        views, page = seen[worst]
        return _Embedded(row, verdicts[worst].product, Marked(views, _spot(row, views[0], page, judge)))

    embedded = []
    with ThreadPoolExecutor(cpu_count()) as threads, progress.bar("Embedding", len(rows), "marks") as advance:
        for one in threads.map(embed, rows):
            embedded.append(one)
            advance(1)
    return embedded


def _spot(row: Row, finest: Patches, picture: Image.Image, judge: DefectJudge) -> np.ndarray | None:
    if row["mark_x"] is None:
        return None
    left, top, right, bottom = judge.region.box_in(*picture.size) if judge.region else (0, 0, *picture.size)
    rows, columns = finest.tokens.shape[:2]
    down = np.arange(rows) - int((row["mark_y"] - top) / (bottom - top) * rows)
    across = np.arange(columns) - int((row["mark_x"] - left) / (right - left) * columns)
    return (abs(down)[:, None] <= CLICK_REACH) & (abs(across) <= CLICK_REACH)


def _learn_product(models: ProductModels, product: str, marks: list[_Embedded]) -> ProductLearnt:
    """Marks that contradict the rest are named, and not learnt."""
    entry, detector = models.entries[product], models[product].detector
    memory, threshold = read_memory(models.run, entry), entry.calibration.z_at(0.5)
    assert memory is not None and models.method == ENSEMBLE

    def learnt_from(some: list[_Embedded]) -> tuple[list[_Embedded], list[_Embedded], Relearnt]:
        good, defects = ([one for one in some if one.row["mark"] == mark] for mark in (Mark.GOOD, Mark.DEFECT))
        return good, defects, relearn(detector, memory, _pictures(good), _pictures(defects))

    good, defects, relearnt = learnt_from(marks)
    is_wrong = np.concatenate(contradicting(relearnt, _pictures(defects), threshold))
    wrong = {one.row["id"]: CONTRADICTIONS[one.row["mark"]] for one in itertools.compress(good + defects, is_wrong)}
    if wrong:
        good, defects, relearnt = learnt_from([one for one in marks if one.row["id"] not in wrong])

    share = models.run.summary().get("false_alarms") or DEFAULT_FALSE_ALARMS
    good_scores = stored_form(vouching_scores(entry.good_scores, memory, relearnt, threshold, share))
    entry = replace(
        entry,
        calibration=Calibration.around(threshold_for(good_scores, share)),
        good_scores=good_scores,
        defect_scores=relearnt.detector.defect_scores_.tolist(),
    )
    table = pd.DataFrame([one.row for one in good + defects], columns=["id", "content", "mark"])
    table = table.assign(category=product, score=[*relearnt.good_scores, *relearnt.defect_scores])
    return ProductLearnt(relearnt, entry, table, wrong)


def _pictures(marks: list[_Embedded]) -> list[Marked]:
    return [one.picture for one in marks]
