"""From each product's scores to its threshold, its figures and its tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from raysgl.detectors.screen import GLARING_Z
from raysgl.detectors.usability import Cause
from raysgl.sampling import rng_for
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.defects import Verdict
from raysgl.scoring.gallery.records import Card, Gallery, Heat, Sample, Tally, select_examples
from raysgl.scoring.reasons import UNUSABLE_BECAUSE
from raysgl.scoring.store import ModelEntry
from raysgl.scoring.thresholds import stored_form, threshold_for
from raysgl.searching import metrics
from raysgl.searching.defects.fanout import SHOWN, Evaluated, Tested
from raysgl.searching.defects.products import LeftOut, Product, Why
from raysgl.searching.options import TrialOptions
from raysgl.searching.records import Trial

DOUBTED = (Why.SUSPECT, Why.VARIANT, Why.UNUSABLE)  # these are in tables/suspects.csv too


@dataclass(frozen=True)
class Result:
    """One method on one product, at a share of false alarms and a least area."""

    product: Product
    method: str
    evaluated: Evaluated
    false_alarms: float
    min_area: int

    @property
    def tested(self) -> Tested:
        return self.evaluated.by_method[self.method]

    @cached_property
    def good_scores(self) -> list[float]:
        """One for each part that has a say in the threshold."""
        unlearned = [scored.score for scored in self.tested.unlearned if scored.counted(0) < GLARING_Z]
        return stored_form([*self.tested.held_out, *unlearned])

    @cached_property
    def threshold(self) -> float:
        return threshold_for(self.good_scores, self.false_alarms)

    def left_out(self) -> list[LeftOut]:
        entries = [*self.product.left_out, *self.evaluated.left_out]
        validating = {picture.path for picture in self.product.good}
        for path, scored in zip(self.evaluated.unlearned, self.tested.unlearned, strict=True):
            if scored.cause:
                entries.append(LeftOut(path, Why.UNUSABLE, UNUSABLE_BECAUSE[Cause(scored.cause)], scored.score))
            elif scored.score >= GLARING_Z:
                entries.append(LeftOut(path, Why.SUSPECT, "", scored.score))
            elif path not in validating:
                entries.append(LeftOut(path, Why.PAST_THE_CAP, "", scored.score))
        return entries

    def entry(self) -> ModelEntry:
        tested, calibration = self.tested, Calibration.around(self.threshold)
        assert tested.file is not None
        return ModelEntry(
            tested.file, calibration, self.good_scores, tested.defects, self.evaluated.centre, tested.memory
        )

    @cached_property
    def test_table(self) -> pd.DataFrame:
        """`counted` is the score that is held against the threshold."""
        pictures, scored = self.product.test, self.tested.test
        table = pd.DataFrame(
            {"path": [one.path for one in pictures], "defect": [one.defect for one in pictures]}, dtype=str
        )
        counted = np.array([one.counted(self.min_area) for one in scored])
        is_unusable, is_flagged = np.array([one.cause > 0 for one in scored], bool), counted >= self.threshold
        return table.assign(
            category=self.product.name,
            method=self.method,
            score=[one.score for one in scored],
            counted=counted,
            probability=Calibration.around(self.threshold).probability(counted),
            outlier=is_flagged.astype(int),
            verdict=np.select([is_unusable, is_flagged], [Verdict.UNUSABLE, Verdict.DEFECT], Verdict.GOOD),
            reason=[UNUSABLE_BECAUSE.get(Cause(one.cause), "") for one in scored],
        )

    def test_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Those that count, of the good pictures and of the defects."""
        counted, is_good = self.test_table["counted"].to_numpy(), (self.test_table["defect"] == "").to_numpy()
        return counted[is_good], counted[~is_good]

    def trial(self, options: TrialOptions) -> Trial:
        (good, bad), measures, roc = self.test_scores(), dict(self.tested.measures), []
        if len(good) and len(bad):
            rng = rng_for(options.seed, self.product.name, "f1")
            measures |= metrics.quality(good, bad, self.threshold, options.outlier_ratio, rng)
            roc = metrics.true_positive_rates(good, bad)
        elif len(good) or len(bad):
            measures["false_alarms" if len(good) else "recall_at_threshold"] = float(self.test_table["outlier"].mean())
        return Trial(self.product.name, self.method, 0.0, 0, measures, roc)


def gallery_of(served: list[Result], sample: Sample) -> Gallery:
    tallies, cards = [], []
    for result in served:
        name, table = result.product.name, result.test_table
        tallies += [Tally.of(name, str(kind), own.to_numpy()) for kind, own in table.groupby("defect")["probability"]]
        for number, heat in result.tested.heats.items():
            picture, row = result.product.test[int(number)], table.iloc[int(number)]
            caption = (f"{name}: " if len(served) > 1 else "") + (picture.defect or "good")
            about = bool(picture.defect), Heat(**heat), picture.masks, row["reason"]
            cards.append(Card(picture.path, picture.location, caption, float(row["probability"]), *about))
    if len(served) > 1:
        probabilities, is_bad = (
            np.array([card.probability for card in cards]),
            np.array([card.is_bad for card in cards], bool),
        )
        cards = [cards[number] for number in select_examples(probabilities, is_bad, 2 * SHOWN)]
    return Gallery("defects", tallies, cards, sample=sample)


def tables_of(results: list[Result], served: list[Result]) -> dict[str, pd.DataFrame]:
    tested = pd.concat([result.test_table for result in results])
    by_kind = tested[tested["defect"] != ""].groupby(["category", "method", "defect"], sort=False)
    defects = by_kind.agg(
        pictures=("path", "size"), recall_at_threshold=("outlier", "mean"), caught=("outlier", "sum")
    ).reset_index()
    pictures = pd.concat([result.test_table for result in served])
    is_right = (pictures["defect"] != "") == (pictures["outlier"] == 1)
    pictures = pictures.iloc[np.lexsort([pictures["score"], is_right])].drop(columns=["method", "counted"])
    rows = [(entry.path, one.product.name, *entry[1:]) for one in served for entry in one.left_out()]
    left_out = pd.DataFrame(rows, columns=["path", "category", "why", "detail", "score"]).astype(
        {"why": str, "score": float}
    )
    suspects = left_out[left_out["why"].isin(DOUBTED)].sort_values("score", ascending=False)
    return {
        "defects": defects,
        "pictures": pictures,
        "left_out": left_out,
        "suspects": suspects[["path", "category", "score", "why"]],
    }
