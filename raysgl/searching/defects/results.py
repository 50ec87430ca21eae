"""From each product's scores to its threshold, its figures, and what they come to in a few sentences."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.detectors.defects import SUSPECT
from raysgl.detectors.registry import ENSEMBLE
from raysgl.errors import some_of
from raysgl.models.calibration import Calibration
from raysgl.models.store import ModelEntry
from raysgl.models.thresholds import pictures_needed, raised_towards, stored_form, threshold_for
from raysgl.sampling import rng_for
from raysgl.searching import metrics
from raysgl.searching.defects.fanout import Tested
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
        return ModelEntry(self.tested.file, Calibration.around(self.threshold), self.good_scores, self.tested.centre)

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
    seconds = float(np.mean([result.tested.seconds for result in served]))
    lines = metrics.in_plain_words(means, "defects", seconds)
    if not np.isnan(means["auc"]):
        lines.append(f"Its AUC is {means['auc']:.4f}.")
    elif np.isnan(means.get("recall_at_threshold", np.nan)):
        lines.append("DATA has no defects to test on, so how many it catches is not known.")
    lines += _about_thresholds(served)
    if len(suspects := tables["suspects"]):
        lines.append(
            f"{len(suspects)} training pictures look defective: {some_of(suspects['path'], 3)}. "
            "tables/suspects.csv lists them."
        )
    return [*lines, f"Next: raysgl score {shlex.quote(out)} NEW_DATA --out scores.csv --maps maps"]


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
