"""Training one product's detectors. Each step yields the fits that it needs, so that products share the pool."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from raysgl.detectors import screen
from raysgl.detectors.defects import MIN_PICTURES, DefectDetector, layout_error, log_of_worst
from raysgl.detectors.members import CrossFitted, LogErrors, Member, Patches, Recipe, cross_fit, fused
from raysgl.detectors.memory import MOST_PICTURES, Memory
from raysgl.detectors.registry import ENSEMBLE
from raysgl.detectors.teaching import Examples, reweighed
from raysgl.detectors.usability import Cause, Usual, causes_in_training
from raysgl.errors import RaysglError
from raysgl.scoring.reasons import UNUSABLE_BECAUSE
from raysgl.searching.defects.augmentation import Views, blocks_along
from raysgl.searching.defects.methods import (
    PROTOTYPES,
    Ensemble,
    Setting,
    baseline_recipe,
    recipe_for,
    weights_of,
    worst_patches_for,
)
from raysgl.searching.defects.parts import covering
from raysgl.searching.defects.products import LeftOut, Product, Why
from raysgl.searching.options import DetectorOptions

# The cap on what is learnt from, in the finest member's patches. It is raised to reach some pictures at least.
MOST_PATCHES, FEWEST_PICTURES, MOST_IN_MEMORY = 290_000, 30, 700_000
FLAWED_BLOCKS = 30
MOST_DEFECTS = 200


class Fit(NamedTuple):
    """A task for a worker."""

    member: Setting  # whose view of the pictures it needs
    recipe: Recipe
    kept: np.ndarray
    is_final: bool
    method: str = ENSEMBLE


@dataclass(frozen=True)
class Trained:
    detectors: dict[str, DefectDetector]  # by method
    failures: dict[str, str]
    memory: Memory | None  # the ensemble's
    vouching: dict[str, np.ndarray]  # by method, the held-out scores that have a say in the threshold
    left_out: list[LeftOut]
    centre: np.ndarray  # the mean token


Steps = Generator[list[Fit], list[CrossFitted | str], Trained]  # a fit that failed is its message


def run_fit(data: tuple[list[Patches], np.ndarray], fit: Fit, *, device: str = "cpu") -> CrossFitted:
    """A worker's task."""
    return cross_fit(fit.recipe.on(device), *data, fit.kept, is_final=fit.is_final)


def cap_for(patches_in_a_picture: int) -> int:
    fewest = np.clip(MOST_IN_MEMORY // patches_in_a_picture, 2 * MIN_PICTURES, FEWEST_PICTURES)
    return int(max(fewest, MOST_PATCHES // patches_in_a_picture))


class ProductTrainer:
    def __init__(self, product: Product, ensemble: Ensemble, views: Views, options: DetectorOptions) -> None:
        self.product, self._ensemble, self._views, self._options = product, ensemble, views, options
        finest = ensemble[0].embedded_by(views.backbones)
        learned = covering(product.train, cap_for((finest.side // finest.stride) ** 2))
        paths = {picture.path for picture in learned}
        self.past_the_cap = [picture for picture in product.train if picture.path not in paths]
        self._good, self._defects = views.plain(learned), views.plain(product.defects[:MOST_DEFECTS])
        count = min(max(2, FLAWED_BLOCKS // blocks_along(views.flaw_side) ** 2), 3 * len(learned))
        self._flawed = [view for turn in range(3) for view in views.flawed(learned, options.seed + turn)][:count]
        self.pictures = [*self._good, *self._flawed, *self._defects]  # all that must be embedded

    def data_of(self, member: Setting) -> tuple[list[Patches], np.ndarray]:
        return self._views.patches(member, self._good), self._views.flawed_tokens(member, self._flawed)

    def steps(self) -> Steps:
        finest = self._views.patches(self._ensemble[0], self._good)
        measures, mean_tokens = (
            np.stack([one.measures for one in finest]),
            np.stack([one.mean_token() for one in finest]),
        )
        causes = causes_in_training(measures)
        usable = np.flatnonzero(causes == Cause.NONE)
        if len(usable) < MIN_PICTURES:
            causes, usable = np.zeros_like(causes), np.arange(len(causes))
        scores = yield from self._screening_scores(finest, usable)
        suspects = usable[screen.suspects_among(scores[usable])]
        kept = np.setdiff1d(usable, suspects)
        odd = np.union1d(suspects, usable[screen.strangers_among(mean_tokens[usable])])
        may_be_variants = np.union1d(odd, np.flatnonzero(np.isin(causes, [Cause.TOO_DARK, Cause.TOO_BRIGHT])))
        variants = screen.variants_among(may_be_variants, np.setdiff1d(usable, odd), mean_tokens)
        kept = np.union1d(kept, variants) if self._options.keep_variants else np.setdiff1d(kept, variants)

        fits = self._final_fits(kept)
        fitted = yield fits
        usual = Usual.fit(measures[kept], mean_tokens[kept], self._ensemble[0].size)
        detectors, failures, memory = self._assembled(fits, fitted, finest, kept)
        for detector in detectors.values():
            detector.usual_ = usual
        mild = np.setdiff1d(suspects[scores[suspects] < screen.GLARING_Z], variants)
        vouching = {method: one.held_out_scores_[np.union1d(kept, mild)] for method, one in detectors.items()}
        left_out = [
            self._left_out(number, causes, scores, variants) for number in np.setdiff1d(range(len(causes)), kept)
        ]
        return Trained(detectors, failures, memory, vouching, left_out, mean_tokens[kept].mean(axis=0))

    def _screening_scores(self, finest: list[Patches], usable: np.ndarray) -> Generator[list[Fit], list, np.ndarray]:
        """All members vote."""
        recipe, weights = screen.screening_recipe(self._options.seed), weights_of(self._ensemble)
        fitted = _succeeded((yield [Fit(member, recipe, usable, is_final=False) for member in self._ensemble]))
        by_picture = zip(*(member.held_out for member in fitted), strict=True)
        good = _examples(finest, [fused(errors, weights) for errors in by_picture])
        return self._detector(fitted, weights).teach(good, good[:0], usable).held_out_scores_

    def _final_fits(self, kept: np.ndarray) -> list[Fit]:
        """The method `prototypes` is the ensemble's finest member, without its layout."""
        methods, finest = self._options.methods or (), self._ensemble[0]
        members = self._ensemble if ENSEMBLE in methods else [finest] * (PROTOTYPES in methods)
        fits = [Fit(member, recipe_for(member, self._options), kept, is_final=True) for member in members]
        for method in methods:
            if method not in (ENSEMBLE, PROTOTYPES):
                fits.append(Fit(finest, baseline_recipe(method, self._options.seed), kept, True, str(method)))
        return fits

    def _assembled(
        self, fits: list[Fit], fitted: list[CrossFitted | str], finest: list[Patches], kept: np.ndarray
    ) -> tuple[dict[str, DefectDetector], dict[str, str], Memory | None]:
        by_method: dict[str, list[CrossFitted | str]] = {}
        for fit, outcome in zip(fits, fitted, strict=True):
            by_method.setdefault(fit.method, []).append(outcome)
        if ENSEMBLE in by_method:
            by_method[PROTOTYPES] = [_without_layout(by_method[ENSEMBLE][0])]

        detectors, failures, memory = {}, {}, None
        for method in map(str, self._options.methods or ()):
            if message := next((outcome for outcome in by_method[method] if isinstance(outcome, str)), None):
                failures[method] = message
                continue
            members = _succeeded(by_method[method])
            detectors[method], good, defects = self._taught(members, finest, kept, learns_defects=method == ENSEMBLE)
            if method == ENSEMBLE:
                memory = self._memory(detectors[method], good, defects, kept[:MOST_PICTURES])
                memory.sketches_ = np.stack([finest[number].sketch() for number in kept[:MOST_PICTURES]])
                memory.measures_ = np.stack([finest[number].measures for number in kept[:MOST_PICTURES]])
        return detectors, failures, memory

    def _taught(
        self, members: list[CrossFitted], finest: list[Patches], kept: np.ndarray, *, learns_defects: bool
    ) -> tuple[DefectDetector, Examples, Examples]:
        detector = self._detector(members, weights_of(self._ensemble[: len(members)]))
        detector.members_ = [one.member for one in members if one.member]
        of_defects = [
            [member.log_errors(self._views.read(setting, picture).patches) for picture in self._defects]
            for member, setting in zip(detector.members_, self._ensemble, strict=False)
        ]
        of_good = [one.held_out for one in members]
        good_scores = _scores_by_member(of_good, detector.worst_patches)[:, kept]
        defect_scores = _scores_by_member(of_defects, detector.worst_patches)
        detector.member_weights_ = weights = reweighed(detector.member_weights_, good_scores, defect_scores)

        good = _examples(finest, [fused(errors, weights) for errors in zip(*of_good, strict=True)])
        parts = [good[:0]]
        for picture, errors in zip(self._defects, zip(*of_defects, strict=True), strict=True):
            (patches, mask), joint = self._views.read(self._ensemble[0], picture), fused(errors, weights)
            parts.append(Examples.of(patches.tokens, joint.patches, layout_error(joint), mask))
        defects = Examples.joined(parts)
        return detector.teach(good, defects, kept, classifies=learns_defects), good, defects

    def _detector(self, members: Sequence[CrossFitted], weights: np.ndarray) -> DefectDetector:
        detector = DefectDetector(worst_patches=worst_patches_for(self._ensemble))
        detector.member_weights_ = weights
        return detector.weigh_layout(float(weights @ [member.fixedness for member in members]))

    def _memory(self, detector: DefectDetector, good: Examples, defects: Examples, kept: np.ndarray) -> Memory:
        memory = Memory()
        memory.good_, memory.defects_, memory.held_out_scores_ = good[kept], defects, detector.held_out_scores_[kept]
        memory.cells_ = []
        for member, setting in zip(detector.members_, self._ensemble, strict=True):
            assert member.layout is not None
            pictures = (self._views.read(setting, self._good[number]).patches for number in kept)
            cells = [picture.cells() @ member.layout.projection for picture in pictures]
            memory.cells_.append(np.stack(cells).astype(np.float16))
        return memory

    def _left_out(self, number: int, causes: np.ndarray, scores: np.ndarray, variants: np.ndarray) -> LeftOut:
        path, score = self._good[number].picture.path, float(scores[number])
        if number in variants:
            return LeftOut(path, Why.VARIANT, "", score)
        if causes[number]:
            return LeftOut(path, Why.UNUSABLE, UNUSABLE_BECAUSE[Cause(causes[number])], score)
        return LeftOut(path, Why.SUSPECT, "", score)


def _succeeded(fitted: list[CrossFitted | str]) -> list[CrossFitted]:
    if message := next((outcome for outcome in fitted if isinstance(outcome, str)), None):
        raise RaysglError(message)
    return [outcome for outcome in fitted if not isinstance(outcome, str)]


def _examples(pictures: Sequence[Patches], errors: Sequence[LogErrors]) -> Examples:
    pairs = zip(pictures, errors, strict=True)
    return Examples.joined([Examples.of(picture.tokens, own.patches, layout_error(own)) for picture, own in pairs])


def _scores_by_member(errors: Sequence[Sequence[LogErrors]], worst: int) -> np.ndarray:
    return np.array([[log_of_worst(one.patches.ravel(), worst) for one in of_member] for of_member in errors])


def _without_layout(fitted: CrossFitted | str) -> CrossFitted | str:
    if isinstance(fitted, str) or fitted.member is None:
        return fitted
    held_out = [errors._replace(cells=np.zeros((1, 1), np.float32)) for errors in fitted.held_out]
    return replace(fitted, member=Member(fitted.member.patches, None), held_out=held_out, fixedness=0)
