"""Which sightings are objects without a box. Boxes are hidden on purpose, to learn what that looks like here."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter

from raysgl.cleaning.checks.boxes.geometry import areas, intersections, middles_of, overlaps
from raysgl.cleaning.checks.boxes.network import Boxed

LEAST_PEAK, MOST_SIGHTINGS = 0.04, 100  # the latter in a picture, besides two for each of its boxes
SAME_OBJECT = 0.5  # intersection over union
TURNS = 8  # in each, another eighth of the boxes is hidden
LEAST_FOUND = 12  # hidden boxes, to learn from


@dataclass(frozen=True)
class Sightings:
    """What a network sees in one picture, whether or not it has a box. Places are in shares of its sides."""

    places: np.ndarray
    labels: np.ndarray
    peaks: np.ndarray
    support: np.ndarray  # the summed chances of the patches that see the same box
    rivals: np.ndarray  # the chance of the likeliest other class
    patches: np.ndarray

    @classmethod
    def of(cls, picture: Boxed, chances: np.ndarray, places: np.ndarray) -> "Sightings":
        grid = chances.reshape(*picture.tokens.shape[:2], -1)
        is_peak = (grid == maximum_filter(grid, (3, 3, 1))) & (grid >= LEAST_PEAK)
        patches, labels = np.nonzero(is_peak.reshape(chances.shape))
        best = np.argsort(-chances[patches, labels], kind="stable")[: MOST_SIGHTINGS + 2 * len(picture.boxes)]
        patches, labels = patches[best], labels[best]
        votes = chances.T[labels] * (overlaps(places[patches], places) >= SAME_OBJECT)
        votes[np.arange(len(patches)), patches] = peaks = chances[patches, labels]
        agreed = votes**2 @ places / (votes**2).sum(axis=1, keepdims=True)
        rivals = np.where(np.arange(chances.shape[1]) == labels[:, None], 0, chances[patches]).max(axis=1)
        is_repeat = np.tril((overlaps(agreed, agreed) > SAME_OBJECT) & (labels[:, None] == labels), -1).any(axis=1)
        return cls(*(part[~is_repeat] for part in (agreed, labels, peaks, votes.sum(axis=1), rivals, patches)))


@dataclass(frozen=True)
class Scene:
    sightings: Sightings
    boxes: np.ndarray
    labels: np.ndarray
    fold: int

    def clues(self, is_shown: np.ndarray, reliability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sightings that the boxes shown leave unexplained, and a row of clues for each."""
        seen, boxes = self.sightings, self.boxes[is_shown]
        is_same = seen.labels[:, None] == self.labels[is_shown]
        overlap, shared = overlaps(seen.places, boxes), intersections(seen.places, boxes)
        middles, sides = middles_of(seen.places), (seen.places[:, 2:] - seen.places[:, :2]).clip(1e-3)
        offsets = (middles[:, None] - middles_of(boxes)) / (sides[:, None] + boxes[:, 2:] - boxes[:, :2])
        nearness = 1 / (1 + np.linalg.norm(offsets, axis=2))
        relations = [overlap, shared / sides.prod(axis=1)[:, None], shared / areas(boxes).clip(1e-9), nearness]
        of_its_class = [(relation * is_same).max(axis=1, initial=0) for relation in relations]
        of_others = [(relation * ~is_same).max(axis=1, initial=0) for relation in relations]
        own = [seen.peaks, seen.support, seen.rivals, sides.prod(axis=1), reliability[seen.labels]]
        counts = [is_same.sum(axis=1), (seen.labels[:, None] == seen.labels) @ seen.peaks - is_same.sum(axis=1)]
        is_open = of_its_class[0] < SAME_OBJECT
        return np.flatnonzero(is_open), np.column_stack([*own, *counts, *of_its_class, *of_others])[is_open]

    def hits(self, is_wanted: np.ndarray) -> np.ndarray:
        """Whether each sighting is the surest one in the middle of a wanted box of its class."""
        seen, boxes = self.sightings, self.boxes[is_wanted]
        middles = middles_of(seen.places)[:, None]
        is_in = ((boxes[:, :2] <= middles) & (middles <= boxes[:, 2:])).all(axis=2)
        is_in &= seen.labels[:, None] == self.labels[is_wanted]
        return (is_in & (is_in.cumsum(axis=0) == 1)).any(axis=1)


def missing_probabilities(
    scenes: Mapping[int, Scene], sample: list[int], class_count: int, rng: np.random.Generator
) -> dict[int, np.ndarray] | None:
    """By picture, for each sighting. None if too few hidden boxes are found again to learn from."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    reliability = _reliability([scenes[number] for number in sample], class_count)
    lessons = [(scenes[number], _hide_in_turns(scenes[number], reliability, rng)) for number in sample]
    probabilities = {number: np.zeros(len(scene.sightings.peaks)) for number, scene in scenes.items()}
    for fold in {scene.fold for scene in scenes.values()}:
        parts = [lesson for scene, lesson in lessons if scene.fold != fold]
        clues, is_hit, weights = map(np.concatenate, zip(*parts, strict=True))
        if is_hit.sum() < LEAST_FOUND:
            return None
        # Where the networks never err, these say what a miss is: a sighting with no peak and no support.
        faint = np.column_stack([np.zeros((is_hit.sum(), 2)), clues[is_hit, 2:]])
        clues, is_hit = np.vstack([clues, faint]), np.append(is_hit, np.zeros(len(faint), bool))
        weights = np.append(weights, np.ones(len(faint)))
        rising = [1, 1, -1, 0, 1, 0, 1, -1, -1, -1, -1, 0, 0, 0, 0]  # how each clue may bear on the answer
        model = HistGradientBoostingClassifier(
            max_iter=80,
            max_depth=4,
            min_samples_leaf=10,
            l2_regularization=3,
            monotonic_cst=rising,
            early_stopping=False,
        ).fit(clues, is_hit, weights)
        own = {number: scene for number, scene in scenes.items() if scene.fold == fold}
        asked = {number: scene.clues(np.ones(len(scene.boxes), bool), reliability) for number, scene in own.items()}
        rows = np.concatenate([clues for _, clues in asked.values()])
        answers = iter(model.predict_proba(rows)[:, 1] if len(rows) else ())
        for number, (positions, _) in asked.items():
            probabilities[number][positions] = [next(answers) for _ in positions]
    return probabilities


def _hide_in_turns(scene: Scene, reliability: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Clues, whether each found a hidden box, and weights. A miss hardly changes, so two turns stand for all."""
    turns, parts = rng.integers(TURNS, size=len(scene.boxes)), []
    drawn = rng.integers(TURNS, size=len(scene.sightings.peaks)) % (TURNS // 2)
    for turn in range(TURNS):
        positions, clues = scene.clues(turns != turn, reliability)
        is_hit = scene.hits(turns == turn)[positions]
        is_used = is_hit | (drawn[positions] == turn % (TURNS // 2))
        parts.append((clues[is_used], is_hit[is_used], np.where(is_hit[is_used], 1, TURNS // 2)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _reliability(scenes: list[Scene], class_count: int) -> np.ndarray:
    """For each class, the share of its sightings that have a box, the surer ones counting more."""
    labels = np.concatenate([scene.sightings.labels for scene in scenes])
    weights = np.concatenate([scene.sightings.peaks for scene in scenes]) ** 2
    is_hit = np.concatenate([scene.hits(np.ones(len(scene.boxes), bool)) for scene in scenes])
    return (np.bincount(labels, weights * is_hit, class_count) + 1) / (np.bincount(labels, weights, class_count) + 2)
