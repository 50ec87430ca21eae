"""A product's ensemble learns from marked pictures, without those that it was trained on."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from raysgl.detectors.defects import DefectDetector, layout_error
from raysgl.detectors.layout import LayoutAutoencoder
from raysgl.detectors.members import FOLDS, LogErrors, Member, Patches, fused
from raysgl.detectors.memory import Memory
from raysgl.detectors.prototypes import PatchADAE
from raysgl.detectors.teaching import TAUGHT, Examples
from raysgl.numerics import nearest, squared_distances

WORST_PATCHES = 40  # of a good picture, which a new round may learn
BLENDS = (1, 2, 4)  # each of those joins it as the mean of so many like it
GLARING = 3.0  # above the threshold
MAJORITY = 4  # other good marks, against which one can be wrong
PLAIN_SHARE = 0.75  # a defect that scores below this share of the good pictures shows nothing


class Marked(NamedTuple):
    views: Sequence[Patches]
    spot: np.ndarray | None = None  # of a defect: the finest member's patches around a click


@dataclass(frozen=True)
class Relearnt:
    """Each mark's score is by a model that did not learn it."""

    detector: DefectDetector
    memory: Memory
    remembered_scores: np.ndarray  # of the earlier memory's good pictures, on the new scale
    good_scores: np.ndarray
    defect_scores: np.ndarray


def relearn(detector: DefectDetector, memory: Memory, good: Sequence[Marked], defects: Sequence[Marked]) -> Relearnt:
    """Good pictures are one more round of boosting, and join the layout's pictures. Defects teach the classifier."""
    count, weights = len(memory.good_), detector.member_weights_
    learners = [
        _MemberLearner(member, cells, [one.views[number] for one in good])
        for number, (member, cells) in enumerate(zip(detector.members_, memory.cells_, strict=True))
    ]
    new = copy.copy(detector)
    new.members_ = [learner.final() for learner in learners]

    of_good = memory.good_
    if good:
        held_out = [fused(errors, weights) for errors in zip(*(one.held_out() for one in learners), strict=True)]
        remembered = replace(of_good, layout_errors=np.array(list(map(layout_error, held_out[:count])), np.float32))
        of_good = Examples.joined([remembered, *map(_examples, good, held_out[count:])])
    of_defects = Examples.joined([memory.defects_, *(_examples(one, new.log_errors(one.views)) for one in defects)])
    new.teach(of_good, of_defects, np.arange(len(of_good)))
    references = np.stack([*detector.usual_.references, *(one.views[0].mean_token() for one in good)])
    new.usual_ = replace(detector.usual_, references=references)

    scores = new.held_out_scores_
    return Relearnt(
        new,
        _with_marks(memory, of_good, of_defects, learners, scores),
        scores[:count],
        scores[count:],
        new.defect_scores_[len(memory.defects_) :],
    )


def contradicting(relearnt: Relearnt, defects: Sequence[Marked], threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Which good marks, and which marks of a defect, the rest speak against."""
    scores, memory = relearnt.good_scores, relearnt.memory
    is_glaring = scores >= threshold + GLARING
    is_outvoted = is_glaring & ((~is_glaring).sum() >= max(MAJORITY, is_glaring.sum()))
    first = len(memory.good_) - len(scores)
    is_like_a_defect = np.array(
        [score >= threshold and _is_like_a_defect(memory, first + number) for number, score in enumerate(scores)], bool
    )
    is_plain = relearnt.defect_scores < np.quantile(relearnt.detector.held_out_scores_, PLAIN_SHARE)
    return is_outvoted | is_like_a_defect, is_plain & np.array([one.spot is None for one in defects], bool)


def vouching_scores(
    earlier: Sequence[float], memory: Memory, relearnt: Relearnt, threshold: float, share: float
) -> np.ndarray:
    """The good scores that set the new threshold: the earlier ones on the new scale, and the marks'.

    People mark rejects rather than a fair sample, so of those that still fail, only their fair `share` counts.
    """
    old, new = np.sort(memory.held_out_scores_), np.sort(relearnt.remembered_scores)
    marks = np.sort(relearnt.good_scores)
    passing, failing = marks[marks < threshold], marks[(marks >= threshold) & (marks < threshold + GLARING)]
    rescaled = np.array(earlier) + np.interp(earlier, old, new - old)
    return np.concatenate([rescaled, passing, failing[: math.ceil(share * len(earlier) / 2)]])


def _is_like_a_defect(memory: Memory, number: int) -> bool:
    """Whether this good picture's worst patches are nearer to a known flaw than to any other good picture."""
    if not len(memory.defects_):
        return False
    width = memory.good_.tokens.shape[2]
    worst = memory.good_.tokens[number, :TAUGHT].astype(np.float32)
    others, flaws = np.delete(memory.good_.tokens, number, axis=0), memory.defects_.tokens[:, :TAUGHT]
    to_good, to_flaws = (nearest(worst, rows.reshape(-1, width).astype(np.float32))[1] for rows in (others, flaws))
    return bool(to_flaws.mean() < to_good.mean() / 2)


def _examples(picture: Marked, errors: LogErrors) -> Examples:
    return Examples.of(picture.views[0].tokens, errors.patches, layout_error(errors), picture.spot)


def _with_marks(
    memory: Memory, good: Examples, defects: Examples, learners: list["_MemberLearner"], scores: np.ndarray
) -> Memory:
    new = copy.copy(memory)
    new.good_, new.defects_, new.held_out_scores_ = good, defects, scores
    new.cells_ = [learner.cells.astype(np.float16) for learner in learners]
    return new


class _MemberLearner:
    """The layout keeps its projection, in which the memory's cells are."""

    def __init__(self, member: Member, remembered: np.ndarray, marks: Sequence[Patches]) -> None:
        assert member.layout is not None and isinstance(member.patches, PatchADAE)
        self._member, self._detector, self._projection = member, member.patches, member.layout.projection
        self._marks, self._count = marks, len(remembered)
        self._worst = list(map(self._worst_rows, marks))
        self.cells = np.stack([*remembered, *(one.cells() @ self._projection for one in marks)], dtype=np.float32)

    def final(self) -> Member:
        return self._fitted(np.arange(len(self.cells)))[0] if self._marks else self._member

    def held_out(self) -> list[LogErrors]:
        """Of the remembered pictures, which have only their layout's errors here, and then of the marks."""
        numbers, errors = np.arange(len(self.cells)), {}
        for fold in np.unique(numbers % FOLDS):
            member, of_projected = self._fitted(numbers[numbers % FOLDS != fold])
            for number in numbers[fold::FOLDS]:
                if number < self._count:
                    errors[number] = LogErrors(np.zeros((1, 1)), of_projected.layout_log_errors(self.cells[number]))
                else:
                    errors[number] = member.log_errors(self._marks[number - self._count])
        return [errors[number] for number in numbers]

    def _fitted(self, numbers: np.ndarray) -> tuple[Member, Member]:
        """A member, and one for cells that are projected already."""
        layout, detector = LayoutAutoencoder.fit(self.cells[numbers], projected=True), copy.copy(self._detector)
        marks = numbers[numbers >= self._count]
        if len(marks):
            worst = np.concatenate([self._worst[number - self._count] for number in marks])
            chosen = _farthest_first(worst, detector.prototypes_, detector.hidden)
            detector.prototypes_ = np.concatenate([detector.prototypes_, _blends(chosen, worst)])
            layout = layout.with_unit_for(self.cells[marks].mean(axis=0))
        member = replace(self._member, patches=detector, layout=replace(layout, projection=self._projection))
        return member, replace(member, layout=layout)

    def _worst_rows(self, picture: Patches) -> np.ndarray:
        rows = self._detector.scaler_(picture.rows()) @ self._detector.projection_
        return rows[np.argsort(-nearest(rows, self._detector.prototypes_)[1])[:WORST_PATCHES]]


def _farthest_first(rows: np.ndarray, prototypes: np.ndarray, most: int) -> np.ndarray:
    if len(rows) <= most:
        return rows
    errors, chosen = nearest(rows, prototypes)[1], []
    for _ in range(most):
        chosen.append(rows[errors.argmax()])
        errors = np.minimum(errors, squared_distances(rows, chosen[-1][None])[:, 0])
    return np.stack(chosen)


def _blends(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The means of each row's nearest. A mean lacks one picture's noise, so it suits the next picture better."""
    by_nearness = np.argsort(squared_distances(rows, among), axis=1)
    return np.concatenate([among[by_nearness[:, :count]].mean(axis=1) for count in BLENDS])
