"""Where the objects are, by networks that learned from other pictures' boxes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
from scipy.ndimage import maximum_filter

from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.boxes.geometry import areas, centrality, intersections, overlaps
from raysgl.cleaning.checks.boxes.network import Boxed, Examples, Network, train_network
from raysgl.cleaning.checks.boxes.table import SIZE, Boxes, in_shares
from raysgl.compute.work import Task, result
from raysgl.data.annotations import CORNERS, NO_BOX
from raysgl.sampling import rng_for

FOLDS, LEAST_SETS = 3, 9  # of pictures that are unlike each other
MOST_PICTURES = 600  # that are learned from
LEAST_PEAK, MOST_PROPOSALS = 0.08, 20  # in a picture
SAME_OBJECT, SAME_PLACE = 0.3, 0.5  # overlaps with a box of the same class, and of any
PART = 0.75  # a proposal with this much of it in a box of its class is a part of that object


@dataclass(frozen=True)
class Sightings:
    """The arrays have a row for each sound box."""

    proposals: pd.DataFrame  # like the boxes' table, with `label` and `peak`
    peaks: np.ndarray  # of any class, in the box's middle
    peaks_elsewhere: np.ndarray  # in the same box, put down away from all others; or NaN
    tokens: np.ndarray  # their mean in the box


def look_for_objects(inspection: Inspection, boxes: Boxes, labels: np.ndarray, sets: np.ndarray) -> Sightings:
    """`labels` are the sound boxes' classes. Pictures with one number in `sets` share a fold."""
    rng, sound = rng_for(inspection.options.seed, "objects"), boxes.sound
    shares, rows_of = in_shares(sound), sound.groupby("picture").indices
    crowds = boxes.table[boxes.table["is_crowd"]]
    crowd_shares, crowds_of = in_shares(crowds), crowds.groupby("picture").indices
    sample = rng.permutation(sorted(rows_of))[:MOST_PICTURES].tolist()
    folds = _folds(sets, sample)
    held = dict(sorted(boxes.eyes.tokens(sample, keep=True), key=lambda pair: pair[0]))
    boxed = {number: Boxed(held[number], shares[rows_of[number]], labels[rows_of[number]]) for number in held}
    networks = _trained(inspection, boxed, folds, labels.max() + 1, rng)

    peaks, peaks_elsewhere = np.zeros(len(sound)), np.full(len(sound), np.nan)
    means = np.zeros((len(sound), held[sample[0]].shape[2]), np.float16)
    proposals = []
    rest = [number for number in range(len(sets)) if number not in held]
    for number, tokens in chain(held.items(), boxes.eyes.tokens(rest, keep=False)):
        rows = rows_of.get(number, np.empty(0, int))
        chances, places = networks[folds[number]].predict(tokens)
        picture = Boxed(tokens, shares[rows], labels[rows])
        for label, patch, place in _unboxed(picture, chances, places, crowd_shares[crowds_of.get(number, [])]):
            corners = (place * np.tile(boxes.sizes[number], 2)).round(1)
            token = tokens.reshape(len(chances), -1)[patch].astype(np.float16)
            proposals.append((number, label, chances[patch, label], token.tobytes(), *corners))
        if len(rows):
            weights = centrality(picture.boxes, *tokens.shape[:2])
            peaks[rows] = (weights * chances.max(axis=1)).max(axis=1)
            peaks_elsewhere[rows] = _elsewhere(picture, chances, rng_for(inspection.options.seed, str(number)))
            means[rows] = weights @ tokens.reshape(len(chances), -1) / weights.sum(axis=1, keepdims=True)
    columns = {"picture": int, "label": int, "peak": float, "vector": object} | dict.fromkeys(CORNERS, float)
    table = pd.DataFrame(sorted(proposals), columns=list(columns)).astype(columns).assign(box=NO_BOX)
    table[SIZE] = boxes.sizes[table["picture"]]
    return Sightings(table, peaks, peaks_elsewhere, means)


def _folds(sets: np.ndarray, sample: list[int]) -> np.ndarray:
    """The sets that are learned from are dealt out in turn."""
    return pd.factorize(np.concatenate([sets[sample], sets]))[0][len(sample) :] % FOLDS


def _trained(
    inspection: Inspection, pictures: dict[int, Boxed], folds: np.ndarray, class_count: int, rng: np.random.Generator
) -> dict[int, Network]:
    tasks = []
    for fold in range(FOLDS):
        others = [picture for number, picture in pictures.items() if folds[number] != fold]
        arguments = (Examples.of(others, class_count, rng), inspection.options.seed + fold)
        tasks.append(Task(fold, train_network, arguments, gpu=True, torch=True, seconds=3))
    return {fold: result(outcome, "Learning the objects") for fold, outcome in inspection.pool.map(tasks)}


def _unboxed(
    picture: Boxed, chances: np.ndarray, places: np.ndarray, crowds: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The class, middle patch and box of each object that no box, and no surer proposal, accounts for."""
    grid = chances.reshape(*picture.tokens.shape[:2], -1)
    is_peak = (grid == maximum_filter(grid, (3, 3, 1))) & (grid >= LEAST_PEAK)
    patches, labels = np.nonzero(is_peak.reshape(chances.shape))
    taken, taken_labels = picture.boxes, picture.labels
    for position in np.argsort(-chances[patches, labels], kind="stable"):
        patch, label = patches[position], labels[position]
        votes = chances[:, label] ** 2 * (overlaps(places[[patch]], places)[0] >= SAME_PLACE)
        if not votes.any():
            continue
        place = np.average(places, axis=0, weights=votes)[None]
        is_same_class = taken_labels == label
        is_taken = (overlaps(place, taken)[0] > np.where(is_same_class, SAME_OBJECT, SAME_PLACE)).any()
        is_part = (intersections(place, np.vstack([taken[is_same_class], crowds])) > PART * areas(place)).any()
        if not is_taken and not is_part:
            yield int(label), int(patch), place[0]
            taken, taken_labels = np.vstack([taken, place]), np.append(taken_labels, label)
        if len(taken) == len(picture.boxes) + MOST_PROPOSALS:
            return


def _elsewhere(picture: Boxed, chances: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How an empty box scores: each is moved to a random place, and counts if that is nearly free."""
    sides = picture.boxes[:, 2:] - picture.boxes[:, :2]
    starts = rng.random(sides.shape) * (1 - sides)
    moved = np.hstack([starts, starts + sides])
    peaks = (centrality(moved, *picture.tokens.shape[:2]) * chances.max(axis=1)).max(axis=1)
    return np.where(intersections(moved, picture.boxes).sum(axis=1) < 0.2 * areas(moved), peaks, np.nan)
