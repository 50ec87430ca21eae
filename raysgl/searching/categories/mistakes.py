"""What the served models get wrong on the test pictures, for the report's gallery."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from raysgl.data.dataset import Dataset
from raysgl.scoring.gallery.records import Card, Gallery, Tally, select_examples
from raysgl.searching.categories.protocol import NEGATIVES, Protocol

OF_A_CATEGORY, OF_ALL = 16, 48  # misses that are kept, and as many false alarms


@dataclass(frozen=True)
class Mistakes:
    """One category's. Each list has pairs of a row's number and its probability."""

    tallies: list[Tally]
    good: list[tuple[int, float]]  # among its own test rows
    outliers: list[tuple[int, float]]  # in the pool of outliers

    @classmethod
    def of(cls, category: str, pool_numbers: np.ndarray, own: np.ndarray, others: np.ndarray) -> "Mistakes":
        chances = np.concatenate([own, others])
        numbers = np.concatenate([np.arange(len(own)), pool_numbers])
        is_bad = np.arange(len(chances)) >= len(own)
        chosen = select_examples(chances, is_bad, OF_A_CATEGORY)
        good, outliers = (
            [(int(numbers[place]), float(chances[place])) for place in chosen[is_bad[chosen] == bad]]
            for bad in (False, True)
        )
        return cls([Tally.of(category, "", own), Tally.of(category, "outliers", others)], good, outliers)

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Mistakes":
        return cls([Tally(**tally) for tally in record["tallies"]], record["good"], record["outliers"])


def gallery_of(mistakes: Mapping[str, Mistakes], dataset: Dataset, protocol: Protocol, seed: int) -> Gallery:
    pool, _ = protocol.outlier_pool(seed)
    judged = []  # a row, the category that it was judged as, its probability, and whether it is an outlier there
    for name, found in sorted(mistakes.items()):
        judged += [(protocol.test[name][number], name, chance, False) for number, chance in found.good]
        judged += [(pool[number], name, chance, True) for number, chance in found.outliers]
    chosen = select_examples(np.array([one[2] for one in judged]), np.array([one[3] for one in judged], bool), OF_ALL)
    cards = []
    for row, name, chance, is_bad in (judged[place] for place in chosen):
        path, actual = dataset.table.loc[row, ["path", "category"]]
        caption = f"{actual.removeprefix(NEGATIVES)}, as {name}" if is_bad else name
        cards.append(Card(path, dataset.locate(path) if dataset.root else None, caption, chance, is_bad))
    return Gallery("outliers", [tally for _, found in sorted(mistakes.items()) for tally in found.tallies], cards)
