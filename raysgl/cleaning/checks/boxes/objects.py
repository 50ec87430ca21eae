"""Where the objects are, by networks that learned from other pictures' boxes."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.boxes.geometry import areas, centrality, intersections, overlaps
from raysgl.cleaning.checks.boxes.missing import SAME_OBJECT, DetectedPicture, Detections, missing_probabilities
from raysgl.cleaning.checks.boxes.network import AnnotatedPicture, Examples, Network, train_network
from raysgl.cleaning.checks.boxes.table import SIZE, Boxes, in_shares
from raysgl.compute.work import Task, result
from raysgl.data.annotations import CORNERS, NO_BOX
from raysgl.sampling import rng_for

FOLDS, LEAST_SETS = 3, 9  # of pictures that are unlike each other
MOST_PICTURES = 600  # that are learned from
LEAST_PROBABILITY = 0.02  # of a proposal that is listed at all
ODDS_FACTOR = 3  # the trees took objects that really have no box for misses, so their odds are too low
PART = 0.35  # two proposals of a class that share this much of the smaller are on one object
IN_A_CROWD = 0.75  # of a detection's area


@dataclass(frozen=True)
class Objects:
    """The arrays have a row for each valid box."""

    proposals: pd.DataFrame | None  # like the boxes' table, with `label`, `peak` and `probability`
    peaks: np.ndarray  # of any class, in the box's middle
    background_peaks: np.ndarray  # in the same box, put down away from all others; or NaN
    tokens: np.ndarray  # their mean in the box
    background_tokens: np.ndarray  # and in the one that was put down


def detect_objects(inspection: Inspection, boxes: Boxes, labels: np.ndarray, sets: np.ndarray) -> Objects:
    """`labels` are the valid boxes' classes. Pictures with one number in `sets` share a fold."""
    rng, valid = rng_for(inspection.options.seed, "objects"), boxes.valid
    shares, rows_of = in_shares(valid), valid.groupby("picture").indices
    sample = rng.permutation(sorted(rows_of))[:MOST_PICTURES].tolist()
    folds = _folds(sets, sample)
    learned = dict(sorted(boxes.embedder.tokens(sample, keep=True), key=lambda pair: pair[0]))
    boxed = {
        number: AnnotatedPicture(learned[number], shares[rows_of[number]], labels[rows_of[number]])
        for number in learned
    }
    networks = _trained(inspection, boxed, folds, labels.max() + 1, rng)

    peaks, background_peaks = np.zeros(len(valid)), np.full(len(valid), np.nan)
    means = np.zeros((len(valid), learned[sample[0]].shape[2]), np.float16)
    background_means, pictures, vectors = np.zeros_like(means), {}, {}
    rest = [number for number in range(len(sets)) if number not in learned]
    for number, tokens in chain(learned.items(), boxes.embedder.tokens(rest, keep=False)):
        rows = rows_of.get(number, np.empty(0, int))
        probabilities, corners = networks[folds[number]].predict(tokens)
        picture, flat = AnnotatedPicture(tokens, shares[rows], labels[rows]), tokens.reshape(len(probabilities), -1)
        detections = Detections.of(picture, probabilities, corners)
        pictures[number] = DetectedPicture(detections, picture.boxes, picture.labels, folds[number])
        vectors[number] = flat[detections.patches].astype(np.float16)
        if len(rows):
            peaks[rows], means[rows] = _within(picture.boxes, tokens, probabilities)
            moved, is_free = _put_down(picture.boxes, rng_for(inspection.options.seed, str(number)))
            moved_peaks, background_means[rows] = _within(moved, tokens, probabilities)
            background_peaks[rows] = np.where(is_free, moved_peaks, np.nan)
    missing = missing_probabilities(pictures, sample, labels.max() + 1, rng)
    proposals = None if missing is None else _proposals(boxes, pictures, missing, vectors)
    return Objects(proposals, peaks, background_peaks, means, background_means)


def _proposals(
    boxes: Boxes,
    pictures: dict[int, DetectedPicture],
    probabilities: dict[int, np.ndarray],
    vectors: dict[int, np.ndarray],
) -> pd.DataFrame:
    """Of several on one object, the likeliest. A crowd's box accounts for all within it."""
    crowds = boxes.table[boxes.table["is_crowd"]]
    crowd_shares, crowds_of, rows = in_shares(crowds), crowds.groupby("picture").indices, []
    for number in sorted(pictures):
        order = np.argsort(-probabilities[number], kind="stable")
        detections, order = pictures[number].detections, order[probabilities[number][order] >= LEAST_PROBABILITY]
        corners = detections.corners[order]
        is_part = intersections(corners, corners) > PART * np.minimum.outer(areas(corners), areas(corners))
        is_part &= detections.labels[order, None] == detections.labels[order]
        is_repeat = np.tril(is_part | (overlaps(corners, corners) > SAME_OBJECT), -1).any(axis=1)
        crowded = intersections(corners, crowd_shares[crowds_of.get(number, [])]).max(axis=1, initial=0)
        for one in order[~is_repeat & (crowded < IN_A_CROWD * areas(corners))]:
            in_pixels = (detections.corners[one] * np.tile(boxes.sizes[number], 2)).round(1)
            about = (
                detections.labels[one],
                detections.peaks[one],
                probabilities[number][one],
                vectors[number][one].tobytes(),
            )
            rows.append((number, *about, *in_pixels))
    columns = {"picture": int, "label": int, "peak": float, "probability": float, "vector": object}
    columns |= dict.fromkeys(CORNERS, float)
    table = pd.DataFrame(rows, columns=list(columns)).astype(columns).assign(box=NO_BOX)
    table[SIZE] = boxes.sizes[table["picture"]]
    chance = table["probability"]
    return table.assign(probability=ODDS_FACTOR * chance / (ODDS_FACTOR * chance + 1 - chance))


def _folds(sets: np.ndarray, sample: list[int]) -> np.ndarray:
    """The sets that are learned from are dealt out in turn."""
    return pd.factorize(np.concatenate([sets[sample], sets]))[0][len(sample) :] % FOLDS


def _trained(
    inspection: Inspection,
    pictures: dict[int, AnnotatedPicture],
    folds: np.ndarray,
    class_count: int,
    rng: np.random.Generator,
) -> dict[int, Network]:
    tasks = []
    for fold in range(FOLDS):
        others = [picture for number, picture in pictures.items() if folds[number] != fold]
        arguments = (Examples.of(others, class_count, rng), inspection.options.seed + fold)
        tasks.append(Task(fold, train_network, arguments, gpu=True, torch=True, seconds=3))
    return {fold: result(outcome, "Learning the objects") for fold, outcome in inspection.pool.map(tasks)}


def _within(boxes: np.ndarray, tokens: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each box's peak, and its mean token."""
    weights, flat = centrality(boxes, *tokens.shape[:2]), tokens.reshape(len(probabilities), -1)
    return (weights * probabilities.max(axis=1)).max(axis=1), weights @ flat / weights.sum(axis=1, keepdims=True)


def _put_down(boxes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """What an empty box is like: each is moved to a random place, and counts if that is nearly free."""
    sides = boxes[:, 2:] - boxes[:, :2]
    starts = rng.random(sides.shape) * (1 - sides)
    moved = np.hstack([starts, starts + sides])
    return moved, intersections(moved, boxes).sum(axis=1) < 0.2 * areas(moved)
