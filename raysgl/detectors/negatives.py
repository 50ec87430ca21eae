"""Rows that are known not to belong, and how they are held out to validate a detector."""

from dataclasses import dataclass

import numpy as np

from raysgl.numerics import squared_norms

MOST_LEARNED = 1200  # of more negatives, a detector learns from the nearest and a random part
MOST_HELD_OUT = 100  # in a fold, of either sort


@dataclass(frozen=True)
class Negatives:
    rows: np.ndarray
    kinds: np.ndarray  # a number for each row's category

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Negatives":
        return Negatives(self.rows[chosen], self.kinds[chosen])


@dataclass(frozen=True)
class NegativeFold:
    """Row numbers. `unseen` are of kinds that `learned` lacks altogether."""

    learned: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray


def split_negatives(kinds: np.ndarray, folds: int, seed: int, most: int = MOST_HELD_OUT) -> list[NegativeFold]:
    """Each fold hides its share of the kinds, and of the other kinds' rows. One kind alone is never hidden."""
    rng = np.random.default_rng([seed, 2])
    order = rng.permutation(len(kinds))
    names, kind_numbers = np.unique(kinds[order], return_inverse=True)
    hidden_in = rng.permutation(len(names))[kind_numbers] % folds if len(names) > 1 else np.full(len(order), -1)
    parts = []
    for fold in range(folds):
        is_hidden = hidden_in == fold
        is_held_out = ~is_hidden & (np.arange(len(order)) % folds == fold)
        seen = order[is_held_out][:most]
        learned = order[~is_hidden & ~np.isin(order, seen)]
        parts.append(NegativeFold(learned, seen, order[is_hidden][:most]))
    return parts


def hardest_negatives(negatives: np.ndarray, seed: int) -> np.ndarray:
    """Of scaled rows, whose origin is the category's centre."""
    if len(negatives) <= MOST_LEARNED:
        return negatives
    by_distance = np.argsort(squared_norms(negatives), kind="stable")
    nearest, rest = np.split(by_distance, [MOST_LEARNED // 2])
    return negatives[np.concatenate([nearest, np.random.default_rng(seed).permutation(rest)[: MOST_LEARNED // 2]])]
