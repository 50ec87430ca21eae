"""From each product's scores to its threshold, its figures, and what they come to in a few sentences."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.detectors.defects import SUSPECT
from raysgl.detectors.registry import ENSEMBLE
from raysgl.errors import some_of
from raysgl.sampling import rng_for
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.gallery.records import Card, Gallery, Heat, Tally, select_examples
from raysgl.scoring.store import ModelEntry
from raysgl.scoring.thresholds import pictures_needed, raised_towards, stored_form, threshold_for
from raysgl.searching import metrics
from raysgl.searching.defects.fanout import SHOWN, Tested
from raysgl.searching.defects.products import Product
from raysgl.searching.options import TrialOptions
from raysgl.searching.records import Trial


@dataclass(frozen=True)
class Result:
    """One method on one product, at a share of false alarms."""

    product: Product
    method: str
    tested: Tested
    false_alarms: float

    @property
    def suspects(self) -> np.ndarray:
        """The numbers of the training pictures that look defective. Only the ensemble is screened."""
        scores = np.array(self.tested.train)
        return np.flatnonzero((scores > SUSPECT) & (self.method == ENSEMBLE))

    @property
    def good_scores(self) -> list[float]:
        return stored_form([*np.delete(self.tested.train, self.suspects), *self.tested.good])

    @property
    def threshold(self) -> float:
        return raised_towards(threshold_for(self.good_scores, self.false_alarms), self.tested.defects)

    def entry(self) -> ModelEntry:
        assert self.tested.file is not None
        calibration = Calibration.around(self.threshold)
        return ModelEntry(self.tested.file, calibration, self.good_scores, self.tested.defects, self.tested.centre)

    def test_table(self) -> pd.DataFrame:
        pictures, scores = self.product.test, np.array(self.tested.test)
        table = pd.DataFrame(
            {"path": [one.path for one in pictures], "defect": [one.defect for one in pictures]}, dtype=str
        )
        table = table.assign(category=self.product.name, method=self.method, score=scores)
        return table.assign(outlier=(scores >= self.threshold).astype(int))

    def trial(self, options: TrialOptions) -> Trial:
        table, measures, roc = self.test_table(), dict(self.tested.measures), []
        good, bad = (table["score"][chosen].to_numpy() for chosen in (table["defect"] == "", table["defect"] != ""))
        if len(good) and len(bad):
            rng = rng_for(options.seed, self.product.name, "f1")
            measures |= metrics.quality(good, bad, self.threshold, options.outlier_ratio, rng)
            roc = metrics.true_positive_rates(good, bad)
        elif len(table):
            measures["false_alarms" if len(good) else "recall_at_threshold"] = float(table["outlier"].mean())
        return Trial(self.product.name, self.method, 0.0, 0, measures, roc)


def gallery_of(served: list[Result]) -> Gallery:
    tallies, cards = [], []
    for result in served:
        name, table = result.product.name, result.test_table()
        table["probability"] = Calibration.around(result.threshold).probability(table["score"].to_numpy())
        tallies += [
            Tally.of(name, str(kind), chances.to_numpy()) for kind, chances in table.groupby("defect")["probability"]
        ]
        for number, heat in result.tested.heats.items():
            picture, chance = result.product.test[int(number)], float(table["probability"][int(number)])
            caption = (f"{name}: " if len(served) > 1 else "") + (picture.defect or "good")
            cards.append(Card(picture.path, picture.location, caption, chance, bool(picture.defect), Heat(**heat)))
    if len(served) > 1:
        chances, is_bad = (
            np.array([card.probability for card in cards]),
            np.array([card.is_bad for card in cards], bool),
        )
        cards = [cards[number] for number in select_examples(chances, is_bad, 2 * SHOWN)]
    return Gallery("defects", tallies, cards)


def defects_table(results: list[Result]) -> pd.DataFrame:
    pictures = pd.concat([result.test_table() for result in results])
    by_kind = pictures[pictures["defect"] != ""].groupby(["category", "method", "defect"], sort=False)
    return by_kind.agg(pictures=("path", "size"), recall=("outlier", "mean")).reset_index()


def suspects_table(served: list[Result]) -> pd.DataFrame:
    rows = [
        (result.product.train[number].path, result.product.name, result.tested.train[number])
        for result in served
        for number in result.suspects
    ]
    return pd.DataFrame(rows, columns=["path", "category", "score"]).sort_values("score", ascending=False)


def conclude(served: list[Result], tables: Mapping[str, pd.DataFrame], out: str) -> list[str]:
    means = tables["means"].set_index("method").loc[served[0].method]
    trained = f"Trained {served[0].method} on {sum(len(result.product.train) for result in served)} good pictures"
    lines = [f"{trained}." if np.isnan(means["auc"]) else f"{trained}, with a test AUC of {means['auc']:.4f}."]
    if np.isnan(means.get("recall_at_threshold", np.nan)):
        lines.append("DATA has no defects to test on, so how many it catches is not known.")
    lines += _about_thresholds(served)
    if len(suspects := tables["suspects"]):
        lines.append(
            f"{len(suspects)} training pictures look defective: {some_of(suspects['path'], 3)}. "
            "tables/suspects.csv lists them."
        )
    return [*lines, f"Next: raysgl score {shlex.quote(out)} NEW_DATA --out scores.csv --report scores.html"]


def _about_thresholds(served: list[Result]) -> list[str]:
    lines, share = [], served[0].false_alarms
    if few := [result for result in served if len(result.good_scores) < pictures_needed(share)]:
        counts = some_of(f"{result.product.name} has {len(result.good_scores)}" for result in few)
        lines.append(
            f"Too few good pictures to promise {100 * share:g}% false alarms: that takes {pictures_needed(share)}, "
            f"and {counts}. The threshold is an estimate."
        )
    if caught := [score >= result.threshold for result in served for score in result.tested.defects]:
        lines.append(f"Of the {len(caught)} real defects that guided it, it catches {sum(caught)}.")
    return lines
