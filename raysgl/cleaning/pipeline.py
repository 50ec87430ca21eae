"""Cleaning a dataset: group the copies, judge each category on the pool, estimate the shares, then fit the models."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from raysgl.cleaning.atlas import Atlas
from raysgl.cleaning.copies import find_copies
from raysgl.cleaning.signals import ANCHORS, strangeness
from raysgl.data.dataset import Dataset
from raysgl.detectors.registry import create
from raysgl.detectors.scaling import shuffled
from raysgl.evaluation.protocol import rng_for
from raysgl.numerics import EMBEDDING_WIDTH, blocks, unit_rows
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.scoring import odds, store
from raysgl.storage.run import RunFolder, digest
from raysgl.work import Failure, Pool, Shared, Task

MIN_IMAGES = 8
STRANGERS = 1000
RIVALS = 15  # the categories that a category is compared with closely
MODEL_ROWS = 2000  # a saved model learns from at most this many
METHOD = "adae-plus"


@dataclass
class Cleaning:
    """`verdicts` has a row for each of the dataset's, before any threshold."""

    verdicts: pd.DataFrame
    shares: dict[str, float] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)


def judge_category(
    block: tuple[np.ndarray, np.ndarray], atlas: Atlas | None, number: int, settings: Mapping[str, Any], *, device: str
) -> dict[str, Any]:
    """A worker's task: a category's z-scores, their scale, and the category where each row would be at home, or -1."""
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


def fit_model(block: tuple[np.ndarray, np.ndarray], settings: Mapping[str, Any], *, device: str) -> store.Packed:
    rows, strangers = block
    return store.pack(create(METHOD, {**settings, "device": device}).fit(rows), rows, strangers)


class Cleaner:
    def __init__(self, dataset: Dataset, options: Options, pool: Pool, run: RunFolder, progress: Progress) -> None:
        self.dataset, self.options, self.pool, self.run, self.progress = dataset, options, pool, run, progress
        self.normalize = dataset.width >= EMBEDDING_WIDTH if options.normalize is None else options.normalize
        table = dataset.table
        self.index, self.leaders = table.index.to_numpy(), find_copies(dataset)
        # A group of copies counts once in each category that holds it: one of them stands for the rest.
        frame = pd.DataFrame(
            {"category": table["category"].to_numpy(), "group": self.leaders, "position": range(len(table))}
        )
        by_size = frame.iloc[np.argsort(self.leaders != frame["position"], kind="stable")]
        self.standing_for = (
            by_size.groupby(["category", "group"])["position"].transform("first").sort_index().to_numpy()
        )
        distinct = frame[self.standing_for == frame["position"]].groupby("category").groups
        self.members = {
            name: rng_for(options.seed, name).permutation(distinct[name].to_numpy()) for name in sorted(distinct)
        }
        self.names = [name for name, members in self.members.items() if len(members) >= MIN_IMAGES]
        self.failures: dict[str, str] = {}

    def clean(self) -> Cleaning:
        count, paths = len(self.index), self.dataset.table["path"].to_numpy()
        score, chance = np.full(count, np.nan), np.full(count, np.nan)
        home, reason = np.full(count, "", dtype=object), np.full(count, "", dtype=object)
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
                reason[members] = "not judged: its category failed"
            else:
                reason[members] = f"not judged: too few images ({len(members)} distinct, and {MIN_IMAGES} are needed)"
        models = self._fit({name: self.members[name][~(chance[self.members[name]] >= 0.5)] for name in judged})
        columns = {"score": score, "probability": chance, "home": home, "reason": reason}
        verdicts = pd.DataFrame({key: values[self.standing_for] for key, values in columns.items()})
        verdicts["duplicate_of"] = np.where(self.leaders == np.arange(count), "", paths[self.leaders])
        return Cleaning(verdicts, shares, models, self.failures)

    def _rows(self, positions: np.ndarray) -> np.ndarray:
        rows = self.dataset.take(self.index[positions])
        return unit_rows(rows) if self.normalize else rows

    def _judge(self) -> dict[str, dict[str, Any]]:
        records = {name: self.run.recall("judged", digest(name)) for name in self.names}
        todo = [number for number, name in enumerate(self.names) if records[name] is None]
        atlas = None
        if todo and len(self.names) > 1:
            with threadpool_limits(1):  # the same arithmetic wherever the driver runs
                atlas = Atlas.fit((self._rows(self.members[name][:ANCHORS]) for name in self.names), len(self.names))
        shared, settings = Shared(lambda: atlas), self.options.detector_settings()
        tasks = [
            Task(
                self.names[n],
                judge_category,
                (Shared(partial(self._block, n, atlas)), shared, n, settings),
                len(self.members[self.names[n]]),
                gpu=True,
            )
            for n in todo
        ]
        return self._collect("judged", "Judging", tasks, records)

    def _block(self, number: int, atlas: Atlas | None) -> tuple[np.ndarray, np.ndarray]:
        """A category's rows, and a sample of the categories that its rows are nearest."""
        members = self.members[self.names[number]]
        rows = self._rows(members)
        rivals = [other for other in range(len(self.names)) if other != number]
        if atlas and len(rivals) > RIVALS:
            pull = np.bincount(atlas.nearest_other(rows[:250], number)[0], minlength=len(self.names))
            pull = (pull + atlas.centres @ atlas.centres[number] / 2).round(3)
            rivals = sorted(rivals, key=lambda other: -pull[other])[:RIVALS]
        return rows, self._rows(
            self._sample({self.names[n]: self.members[self.names[n]] for n in rivals}, members, STRANGERS)
        )

    def _sample(self, others: Mapping[str, np.ndarray], members: np.ndarray, most: int) -> np.ndarray:
        """An equal part of each of `others`, without the copies of `members`."""
        parts = [positions[: -(-most // len(others))] for positions in others.values()]
        chosen = np.concatenate([np.empty(0, dtype=int), *parts])
        return chosen[~np.isin(self.leaders[chosen], self.leaders[members])]

    def _fit(self, kept: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        def block(name: str) -> tuple[np.ndarray, np.ndarray]:
            names = rng_for(self.options.seed, name, "others").permutation(list(kept))[:50].tolist()
            strangers = self._sample(
                {other: kept[other] for other in names if other != name}, kept[name], store.REFERENCE_ROWS
            )
            return self.dataset.take(self.index[kept[name][:MODEL_ROWS]]), self.dataset.take(self.index[strangers])

        records = {name: self.run.recall("model", digest(name)) for name in kept}
        settings = self.options.detector_settings()
        tasks = [
            Task(name, fit_model, (Shared(partial(block, name)), settings), len(kept[name]), gpu=True)
            for name in kept
            if records[name] is None
        ]
        return {name: {METHOD: entry} for name, entry in self._collect("model", "Models", tasks, records).items()}

    def _collect(self, kind: str, title: str, tasks: list[Task], records: dict[str, Any]) -> dict[str, Any]:
        with self.progress.bar(title, len(tasks), "categories") as advance:
            for name, outcome in self.pool.map(tasks, last=kind == "model"):
                if isinstance(outcome, Failure):
                    self.failures[name] = outcome.message
                else:
                    records[name] = store.write_model(self.run, name, METHOD, outcome) if kind == "model" else outcome
                    self.run.remember(kind, digest(name), records[name])
                advance(1)
        return {name: record for name, record in records.items() if record}
