"""Whether each image belongs where it is filed: `misfiled` and `off-topic`."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from raysgl.checks.atlas import Atlas
from raysgl.checks.base import Check, Inspection
from raysgl.checks.blank import BLANK, BlankCheck
from raysgl.checks.copies import representatives
from raysgl.checks.findings import UNLIKE, Findings, Judgement, Kind, Note, Report
from raysgl.checks.signals import ANCHORS, strangeness
from raysgl.detectors.scaling import shuffled
from raysgl.numerics import EMBEDDING_WIDTH, blocks, unit_rows
from raysgl.sampling import rng_for
from raysgl.scoring import odds
from raysgl.scoring.saved import SavedModels
from raysgl.work import Failure, Shared, Task

MISFILED = Kind("misfiled", "It belongs in another category", "It looks like {related}.", removed=True)
OFF_TOPIC = Kind("off-topic", "It belongs in no category", "It is unlike every category.", removed=True, reason=UNLIKE)

MIN_IMAGES = 8
STRANGERS = 1000
RIVALS = 15


class BelongingCheck(Check):
    """Every judged image gets one finding, whose score is the probability that it does not belong."""

    kinds = (MISFILED, OFF_TOPIC)

    def run(self, inspection: Inspection) -> Report:
        if inspection.models is not None:
            return _by_saved_models(inspection, inspection.models)
        return _Learner(inspection).report()


def belonging_findings(probability: np.ndarray, suggestion: np.ndarray) -> list[Findings]:
    judged = ~np.isnan(probability)
    misfiled = np.flatnonzero(judged & (suggestion != ""))
    off_topic = np.flatnonzero(judged & (suggestion == ""))
    return [
        Findings(MISFILED, misfiled, probability[misfiled], related=suggestion[misfiled]),
        Findings(OFF_TOPIC, off_topic, probability[off_topic]),
    ]


def _by_saved_models(inspection: Inspection, models: SavedModels) -> Report:
    categories = inspection.readable["category"].to_numpy()
    threshold = inspection.options.flagging_threshold
    parts = blocks(np.arange(len(categories)), max(1, 2**22 // inspection.dataset.width))
    verdicts = pd.concat([models._verdicts(inspection.features(part), categories[part], threshold) for part in parts])
    judgement = Judgement(verdicts["score"].to_numpy(), verdicts["best"].to_numpy(), dict(models._unjudged))
    findings = belonging_findings(verdicts["probability"].to_numpy(), verdicts["suggestion"].to_numpy())
    return Report(findings, judgement=judgement)


def judge_category(
    block: tuple[np.ndarray, np.ndarray], atlas: Atlas | None, number: int, settings: Mapping[str, Any], *, device: str
) -> dict[str, Any]:
    rows, strangers = block
    alone = len(strangers) < MIN_IMAGES
    reference = shuffled(rows) if alone else strangers
    z, scale = strangeness(
        rows, reference, None if alone else atlas, {**settings, "device": device, "normalize": False}
    )
    if not np.isfinite(z).all():
        raise FloatingPointError("the scores are not finite. Check the features' range, or use --normalize.")
    homes = np.full(len(rows), -1)
    if atlas:
        homes = np.concatenate([np.where(*atlas.nearest_other(part, number)[::-1], -1) for part in blocks(rows)])
    return {"z": z.round(4).tolist(), "scale": asdict(scale), "homes": homes.tolist()}


class _Learner:
    def __init__(self, inspection: Inspection) -> None:
        self.inspection, self.options = inspection, inspection.options
        options, table = self.options, inspection.readable
        self.normalize = inspection.dataset.width >= EMBEDDING_WIDTH if options.normalize is None else options.normalize
        self.leaders = representatives(inspection)
        frame = pd.DataFrame({"category": table["category"], "group": self.leaders, "position": range(len(table))})
        by_size = frame.iloc[np.argsort(self.leaders != frame["position"], kind="stable")]
        self.standing_for = (
            by_size.groupby(["category", "group"])["position"].transform("first").sort_index().to_numpy()
        )
        blank = frame["position"].isin(inspection.report_of(BlankCheck).images_of(BLANK))
        distinct = frame[(self.standing_for == frame["position"]) & ~blank].groupby("category").groups
        self.members = {
            name: rng_for(options.seed, name).permutation(distinct[name].to_numpy()) for name in sorted(distinct)
        }
        self.names = [name for name, members in self.members.items() if len(members) >= MIN_IMAGES]
        self.failures: dict[str, str] = {}

    def report(self) -> Report:
        count = len(self.leaders)
        score, chance = np.full(count, np.nan), np.full(count, np.nan)
        home, unjudged = np.full(count, "", dtype=object), {}
        judged = self._judge()
        evidence = {
            name: odds.Scale(**record["scale"]).evidence(np.array(record["z"])) for name, record in judged.items()
        }
        shares = dict(zip(judged, odds.estimate_shares(list(evidence.values())).tolist(), strict=True))
        homes = np.array([*self.names, ""], dtype=object)
        for name, members in self.members.items():
            if name in judged:
                score[members], home[members] = judged[name]["z"], homes[judged[name]["homes"]]
                chance[members] = odds.probability(evidence[name], shares[name]).round(6)
            elif name in self.failures:
                unjudged[name] = "not judged: its category failed"
            else:
                unjudged[name] = f"not judged: too few images ({len(members)} distinct, and {MIN_IMAGES} are needed)"
        judgement = Judgement(score[self.standing_for], np.full(count, "", dtype=object), unjudged, shares)
        notes = (
            [
                Note(
                    "alone",
                    "With one category there is nothing to compare with: trust the order more than the probabilities.",
                )
            ]
            if len(shares) == 1
            else []
        )
        return Report(
            belonging_findings(chance[self.standing_for], home[self.standing_for]), notes, self.failures, judgement
        )

    def _rows(self, positions: np.ndarray) -> np.ndarray:
        rows = self.inspection.features(positions)
        return unit_rows(rows) if self.normalize else rows

    def _judge(self) -> dict[str, dict[str, Any]]:
        atlas = None
        if len(self.names) > 1:
            with threadpool_limits(1):
                atlas = Atlas.fit((self._rows(self.members[name][:ANCHORS]) for name in self.names), len(self.names))
        shared, settings = Shared(lambda: atlas), self.options.detector_settings()
        tasks = [
            Task(
                name,
                judge_category,
                (Shared(partial(self._block, n, atlas)), shared, n, settings),
                len(self.members[name]),
                gpu=True,
            )
            for n, name in enumerate(self.names)
        ]
        records = {}
        with self.inspection.progress.bar("Judging", len(tasks), "categories") as advance:
            for name, outcome in self.inspection.pool.map(tasks):
                if isinstance(outcome, Failure):
                    self.failures[name] = outcome.message
                else:
                    records[name] = outcome
                advance(1)
        return {name: records[name] for name in self.names if name in records}

    def _block(self, number: int, atlas: Atlas | None) -> tuple[np.ndarray, np.ndarray]:
        members = self.members[self.names[number]]
        rows = self._rows(members)
        rivals = [other for other in range(len(self.names)) if other != number]
        if atlas and len(rivals) > RIVALS:
            pull = np.bincount(atlas.nearest_other(rows[:250], number)[0], minlength=len(self.names))
            pull = (pull + atlas.centres @ atlas.centres[number] / 2).round(3)
            rivals = sorted(rivals, key=lambda other: -pull[other])[:RIVALS]
        parts = [self.members[self.names[n]][: -(-STRANGERS // len(rivals))] for n in rivals]
        chosen = np.concatenate([np.empty(0, dtype=int), *parts])
        return rows, self._rows(chosen[~np.isin(self.leaders[chosen], self.leaders[members])])
