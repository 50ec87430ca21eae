"""What the categories' names say, by the cosines between an image-text model's views of images and names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

# Fitted by `benchmarks/calibration.py`.
CURVE = (59.12, 7.02, 0.8, -2.26)
CONTROLS = ("n01234567", "class 3", "folder", "17", "item", "misc", "xq")  # names that mean nothing
PROBES = 8  # images of each category that its name is tried on
MARGIN = 0.015  # by which a name must beat the controls, in cosine
STEP = 16  # the most doubtful images are looked at this many at a time, until a step finds nothing
NEAR_MISS = -1.5  # log odds


@dataclass(frozen=True)
class Named:
    log_odds: np.ndarray
    best: np.ndarray  # the category whose name fits a row as well as it fits its own images; else -1
    trusted: np.ndarray  # for each category, whether its name describes it
    looked_at: int


def spoken(name: str) -> str:
    """`02_TallBuilding` is "tall building"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_\-.]+", " ", name)
    return re.sub(r"^(n?\d+ )+(?=\D)", "", " ".join(words.split())).lower()


def name_terms(cosines: np.ndarray, labels: np.ndarray, typical: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """How far each row falls short of its category's typical cosine, and how much better it suits another name."""
    shortfalls = typical - cosines
    own = shortfalls[np.arange(len(labels)), labels]
    rival = (own - shortfalls.min(axis=1)).clip(0, 0.1)
    return np.column_stack([own, rival, 3 * np.arcsinh(log_odds / 3), np.ones(len(own))])


def consult_names(
    cosines_of: Callable[[np.ndarray], np.ndarray],
    labels: np.ndarray,
    log_odds: np.ndarray,
    curve: Sequence[float] | np.ndarray = CURVE,
) -> Named:
    """`cosines_of` gives some rows' cosines to every category's name, and then to the CONTROLS. It is costly."""
    count = labels.max() + 1
    queues = [rows[np.argsort(-log_odds[rows], kind="stable")] for rows in _by_label(labels)]
    typical, trusted = try_names(cosines_of, queues)
    rivals = np.where(trusted, typical, np.inf)
    revised, best = log_odds.copy(), np.full(len(labels), -1)
    seen = np.zeros(len(labels), dtype=bool)
    active, start = np.flatnonzero(trusted).tolist(), 0
    while active:
        rows = np.concatenate([queues[category][start : start + STEP] for category in active])
        cosines = cosines_of(rows)[:, :count]
        revised[rows] = name_terms(cosines, labels[rows], rivals, log_odds[rows]) @ curve
        shortfalls = rivals - cosines
        best[rows] = np.where(shortfalls.min(axis=1) < MARGIN, shortfalls.argmin(axis=1), -1)
        seen[rows], start = True, start + STEP
        finding = set(labels[rows[revised[rows] > NEAR_MISS]].tolist())
        active = [category for category in active if category in finding and start < len(queues[category])]

    # An image that was not looked at is taken to suit its name as a typical one does.
    unseen = np.flatnonzero(trusted[labels] & ~seen)
    revised[unseen] = curve[2] * 3 * np.arcsinh(log_odds[unseen] / 3) + curve[3]
    return Named(revised, best, trusted, int(seen.sum()))


def try_names(
    cosines_of: Callable[[np.ndarray], np.ndarray], queues: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each name's typical cosine to its own images, and whether it describes them better than nonsense does."""
    probes = [np.unique(queue[np.linspace(len(queue) // 3, len(queue) - 1, PROBES).astype(int)]) for queue in queues]
    parts = np.split(cosines_of(np.concatenate(probes)), np.cumsum([len(rows) for rows in probes])[:-1])
    usual = np.stack([np.quantile(part, 0.65, axis=0) for part in parts])  # by category, then name
    typical = usual.diagonal()
    beats_nonsense = typical > usual[:, len(queues) :].max(axis=1) + MARGIN
    suits_its_own = typical > usual[:, : len(queues)].max(axis=1) - MARGIN
    return typical, beats_nonsense & suits_its_own


def _by_label(labels: np.ndarray) -> list[np.ndarray]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
