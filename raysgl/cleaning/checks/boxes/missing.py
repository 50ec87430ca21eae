"""Which detections are objects without a box. Boxes are hidden on purpose, to learn what that looks like here."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter

from raysgl.cleaning.checks.boxes.geometry import areas, intersections, middles_of, overlaps
from raysgl.cleaning.checks.boxes.network import AnnotatedPicture

LEAST_PEAK, MOST_DETECTIONS = 0.04, 100  # the latter in a picture, besides two for each of its boxes
SAME_OBJECT = 0.5  # intersection over union
TURNS = 8  # in each, another eighth of the boxes is hidden
LEAST_FOUND = 12  # hidden boxes, to learn from
_RELATIONS = ("overlap", "within", "around", "nearness")  # to the nearest box
# Each feature of a detection, and whether it may only raise the probability, only lower it, or do either.
DIRECTIONS = {"peak": 1, "support": 1, "runner_up": -1, "area": 0, "reliability": 1, "class_boxes": 0}
DIRECTIONS |= {"class_shortfall": 1} | {f"{name}_own_class": -1 for name in _RELATIONS}
DIRECTIONS |= {f"{name}_other_class": 0 for name in _RELATIONS}


@dataclass(frozen=True)
class Detections:
    """What a network sees in one picture, whether or not it has a box. Corners are in shares of its sides."""

    corners: np.ndarray
    labels: np.ndarray
    peaks: np.ndarray
    support: np.ndarray  # the summed probabilities of the patches that see the same box
    runner_up: np.ndarray  # the chance of the likeliest other class
    patches: np.ndarray

    @classmethod
    def of(cls, picture: AnnotatedPicture, probabilities: np.ndarray, corners: np.ndarray) -> "Detections":
        grid = probabilities.reshape(*picture.tokens.shape[:2], -1)
        is_peak = (grid == maximum_filter(grid, (3, 3, 1))) & (grid >= LEAST_PEAK)
        patches, labels = np.nonzero(is_peak.reshape(probabilities.shape))
        best = np.argsort(-probabilities[patches, labels], kind="stable")[: MOST_DETECTIONS + 2 * len(picture.boxes)]
        patches, labels = patches[best], labels[best]
        votes = probabilities.T[labels] * (overlaps(corners[patches], corners) >= SAME_OBJECT)
        votes[np.arange(len(patches)), patches] = peaks = probabilities[patches, labels]
        agreed = votes**2 @ corners / (votes**2).sum(axis=1, keepdims=True)
        runner_up = np.where(np.arange(probabilities.shape[1]) == labels[:, None], 0, probabilities[patches]).max(
            axis=1
        )
        is_repeat = np.tril((overlaps(agreed, agreed) > SAME_OBJECT) & (labels[:, None] == labels), -1).any(axis=1)
        return cls(*(part[~is_repeat] for part in (agreed, labels, peaks, votes.sum(axis=1), runner_up, patches)))


@dataclass(frozen=True)
class DetectedPicture:
    detections: Detections
    boxes: np.ndarray
    labels: np.ndarray
    fold: int

    def features(self, is_shown: np.ndarray, reliability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The positions of the detections that the boxes shown leave unexplained, and a row of DIRECTIONS for each."""
        detections, boxes = self.detections, self.boxes[is_shown]
        is_same = detections.labels[:, None] == self.labels[is_shown]
        sides = (detections.corners[:, 2:] - detections.corners[:, :2]).clip(1e-3)
        shared = intersections(detections.corners, boxes)
        offsets = middles_of(detections.corners)[:, None] - middles_of(boxes)
        offsets /= sides[:, None] + boxes[:, 2:] - boxes[:, :2]
        relations = {
            "overlap": overlaps(detections.corners, boxes),
            "within": shared / sides.prod(axis=1)[:, None],
            "around": shared / areas(boxes).clip(1e-9),
            "nearness": 1 / (1 + np.linalg.norm(offsets, axis=2)),
        }
        expected_count = (detections.labels[:, None] == detections.labels) @ detections.peaks
        columns = {
            "peak": detections.peaks,
            "support": detections.support,
            "runner_up": detections.runner_up,
            "area": sides.prod(axis=1),
            "reliability": reliability[detections.labels],
            "class_boxes": is_same.sum(axis=1),
            "class_shortfall": expected_count - is_same.sum(axis=1),
        }
        for name, relation in relations.items():
            columns[f"{name}_own_class"] = (relation * is_same).max(axis=1, initial=0)
            columns[f"{name}_other_class"] = (relation * ~is_same).max(axis=1, initial=0)
        is_unexplained = columns["overlap_own_class"] < SAME_OBJECT
        return np.flatnonzero(is_unexplained), np.column_stack([columns[name] for name in DIRECTIONS])[is_unexplained]

    def hits(self, is_wanted: np.ndarray) -> np.ndarray:
        """Whether each detection is the surest one in the middle of a wanted box of its class."""
        detections, boxes = self.detections, self.boxes[is_wanted]
        middles = middles_of(detections.corners)[:, None]
        is_in = ((boxes[:, :2] <= middles) & (middles <= boxes[:, 2:])).all(axis=2)
        is_in &= detections.labels[:, None] == self.labels[is_wanted]
        return (is_in & (is_in.cumsum(axis=0) == 1)).any(axis=1)


def missing_probabilities(
    pictures: Mapping[int, DetectedPicture], sample: list[int], class_count: int, rng: np.random.Generator
) -> dict[int, np.ndarray] | None:
    """By picture, for each detection. None if too few hidden boxes are found again to learn from."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    reliability = _reliability([pictures[number] for number in sample], class_count)
    training_rows = [(pictures[number], _hide_in_turns(pictures[number], reliability, rng)) for number in sample]
    probabilities = {number: np.zeros(len(picture.detections.peaks)) for number, picture in pictures.items()}
    for fold in {picture.fold for picture in pictures.values()}:
        parts = [rows for picture, rows in training_rows if picture.fold != fold]
        features, is_hit, weights = map(np.concatenate, zip(*parts, strict=True))
        if is_hit.sum() < LEAST_FOUND:
            return None
        # Where the networks never err, these say what a miss is: a detection with no peak and no support.
        faint = np.column_stack([np.zeros((is_hit.sum(), 2)), features[is_hit, 2:]])
        features, is_hit = np.vstack([features, faint]), np.append(is_hit, np.zeros(len(faint), bool))
        weights = np.append(weights, np.ones(len(faint)))
        model = HistGradientBoostingClassifier(
            max_iter=80,
            max_depth=4,
            min_samples_leaf=10,
            l2_regularization=3,
            monotonic_cst=list(DIRECTIONS.values()),
            early_stopping=False,
        ).fit(features, is_hit, weights)
        own = {number: picture for number, picture in pictures.items() if picture.fold == fold}
        asked = {
            number: picture.features(np.ones(len(picture.boxes), bool), reliability) for number, picture in own.items()
        }
        rows = np.concatenate([features for _, features in asked.values()])
        answers = iter(model.predict_proba(rows)[:, 1] if len(rows) else ())
        for number, (positions, _) in asked.items():
            probabilities[number][positions] = [next(answers) for _ in positions]
    return probabilities


def _hide_in_turns(
    picture: DetectedPicture, reliability: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Features, whether each found a hidden box, and weights. A miss hardly changes, so two turns stand for all."""
    turns, parts = rng.integers(TURNS, size=len(picture.boxes)), []
    drawn = rng.integers(TURNS, size=len(picture.detections.peaks)) % (TURNS // 2)
    for turn in range(TURNS):
        positions, features = picture.features(turns != turn, reliability)
        is_hit = picture.hits(turns == turn)[positions]
        is_used = is_hit | (drawn[positions] == turn % (TURNS // 2))
        parts.append((features[is_used], is_hit[is_used], np.where(is_hit[is_used], 1, TURNS // 2)))
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def _reliability(pictures: list[DetectedPicture], class_count: int) -> np.ndarray:
    """For each class, the share of its detections that have a box, the surer ones counting more."""
    labels = np.concatenate([picture.detections.labels for picture in pictures])
    weights = np.concatenate([picture.detections.peaks for picture in pictures]) ** 2
    is_hit = np.concatenate([picture.hits(np.ones(len(picture.boxes), bool)) for picture in pictures])
    return (np.bincount(labels, weights * is_hit, class_count) + 1) / (np.bincount(labels, weights, class_count) + 2)
