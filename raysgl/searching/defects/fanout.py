"""Training every method on every product, and running the other pictures past the models. The driver journals each."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import joblib
import numpy as np
from PIL import Image

from raysgl.compute.work import Failure, Shared, Task
from raysgl.data.backbone import Backbone
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.images import UnreadableError
from raysgl.detectors.defects import DefectDetector, Patches
from raysgl.detectors.registry import ENSEMBLE
from raysgl.detectors.saving import to_bytes
from raysgl.errors import RaysglError, describe
from raysgl.features.patches import embed_patches
from raysgl.features.tokens import TokenStore, pictures_in_a_task
from raysgl.runs.session import Session
from raysgl.sampling import digest
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.defects import DefectJudge, DefectVerdict, ServedProduct
from raysgl.scoring.gallery.records import Heat, select_examples
from raysgl.scoring.heatmaps import heat_at
from raysgl.scoring.inspector import Inspector
from raysgl.scoring.store import write_model_file
from raysgl.searching.defects import pixels
from raysgl.searching.defects.augmentation import AugmentedPicture, flawed_tokens
from raysgl.searching.defects.methods import PROTOTYPES, Setting, detector_for
from raysgl.searching.defects.products import Picture, Product
from raysgl.searching.options import TrialOptions
from raysgl.searching.own_methods import OwnMethod

MOST_PATCHES, FEWEST_PICTURES = 170_000, 30  # to learn from. Further training pictures help to set the threshold
FLAWED_VIEWS = 40
COST = {ENSEMBLE: 2, PROTOTYPES: 1}  # of training, for the methods that have use for a GPU
_Timed = dict[str, tuple[DefectVerdict, float]]
SHOWN = 48  # misses in a report, and as many false alarms


@dataclass
class Tested:
    """One method on one product. Each list of scores is in the order of the product's pictures."""

    file: str | None = None  # a user's own detector is not saved
    train: list[float] = field(default_factory=list)  # by models that did not learn them
    good: list[float] = field(default_factory=list)
    defects: list[float] = field(default_factory=list)
    test: list[float] = field(default_factory=list)
    measures: dict[str, float] = field(default_factory=dict)  # those that no threshold changes
    weights: int = 0
    seconds: float = 0  # for a picture on one worker, with the backbone
    centre: list[float] = field(default_factory=list)
    heats: dict[str, dict[str, Any]] = field(
        default_factory=dict
    )  # of the test pictures that a report shows, by number


@dataclass(frozen=True)
class _Inspections:
    """Of some pictures, by method."""

    scores: dict[str, list[float]]
    heats: dict[str, list[Heat]]
    histograms: dict[str, np.ndarray]
    seconds: dict[str, list[float]]
    bad_masks: list[str]


def fit_detector(
    method: str | OwnMethod,
    setting: Setting,
    options: TrialOptions,
    data: tuple[list[Patches], np.ndarray],
    *,
    device: str = "cpu",
) -> tuple[DefectDetector, np.ndarray]:
    """A worker's task. It also gives the pictures' mean token."""
    pictures, flaws = data
    centre = np.mean([picture.rows().mean(axis=0) for picture in pictures], axis=0)
    return detector_for(method, setting, options, device).fit(pictures, flaws), centre


@dataclass(frozen=True)
class _SideBySide:
    """Several methods on the same tokens. A picture's verdicts are by method, each with its seconds."""

    judges: Mapping[str, DefectJudge]
    backbone: Backbone
    least_side = None

    @property
    def decoding(self) -> Decoding:
        return self.backbone.decoding

    def judge(self, pictures: Sequence[Image.Image], filed: Sequence[str], device: str) -> list[_Timed]:
        start = time.perf_counter()
        embedded = embed_patches(self.backbone, pictures, device)
        embedding = (time.perf_counter() - start) / len(pictures)
        judged: list[_Timed] = [{} for _ in pictures]
        for by_method, bands, picture, name in zip(judged, embedded, pictures, filed, strict=True):
            for method, judge in self.judges.items():
                start = time.perf_counter()
                verdict = judge.verdict(bands.patches(), picture.size, name)
                by_method[method] = verdict, embedding + time.perf_counter() - start
        return judged

    def unreadable(self, problem: str, filed: str) -> _Timed:
        raise RaysglError(f"A picture of {filed} could be read before, and now cannot: {problem}.")


def inspect_pictures(
    judges: _SideBySide, product: str, pictures: Sequence[Picture], *, device: str = "cpu"
) -> _Inspections:
    """A worker's task. A good picture's mask is empty, and a defect without one counts for no pixel."""
    no_pixels = partial(np.zeros, (3, pixels.BINS))
    found = _Inspections(defaultdict(list), defaultdict(list), defaultdict(no_pixels), defaultdict(list), [])
    judged = Inspector(judges, device).inspect([picture.location for picture in pictures], [product] * len(pictures))
    for picture, by_method in zip(pictures, judged, strict=True):
        size, mask = pixels.compared_size(next(iter(by_method.values()))[0].size), None
        try:
            mask = pixels.read_mask(picture.masks, size) if picture.masks or not picture.defect else None
        except (OSError, ValueError, UnreadableError) as error:
            found.bad_masks.append(f"{picture.path} ({describe(error)})")
        for method, (verdict, seconds) in by_method.items():
            assert verdict.inspected is not None
            found.seconds[method].append(seconds)
            found.scores[method].append(verdict.score)
            found.heats[method].append(Heat.of(verdict.inspected.heat))
            if mask is not None:
                found.histograms[method] += pixels.histograms(heat_at(verdict.inspected, size[::-1]), mask)
    return found


@dataclass
class Fanout:
    backbone: Backbone
    setting: Setting
    options: TrialOptions
    session: Session
    store: TokenStore
    failures: dict[str, str] = field(default_factory=dict)

    def evaluate(self, products: Sequence[Product]) -> dict[str, dict[str, Tested]]:
        """By product and method. A few products go at a time, so that their tokens do not fill the disk."""
        done = {product.name: self.session.run.recall("product", self._key(product)) for product in products}
        todo = [product for product in products if done[product.name] is None]
        count = max(2, self.session.pool.gpu_workers()) if todo else 1
        for start in range(0, len(todo), count):
            for product, tested in self._evaluate(todo[start : start + count]):
                done[product.name] = {method: asdict(one) for method, one in tested.items()}
                if product.name not in self.failures:
                    self.session.run.remember("product", self._key(product), done[product.name])
        return {
            name: {method: Tested(**one) for method, one in record.items()} for name, record in done.items() if record
        }

    def _key(self, product: Product) -> str:
        own = [joblib.hash(repr(method.estimator)) for method in self._methods if isinstance(method, OwnMethod)]
        return digest(product.name, own, [len(picture.masks) for picture in product.test])

    @property
    def _methods(self) -> Sequence[Any]:
        return self.options.methods or ()

    def _evaluate(self, products: list[Product]) -> list[tuple[Product, dict[str, Tested]]]:
        self.store.embed(
            self.backbone, [view for product in products for views in self._views(product) for view in views]
        )
        detectors, tested = self._fit(products)
        for product in products:
            self.store.forget(self.backbone, [view for views in self._views(product) for view in views])
        products = [product for product in products if detectors[product.name]]
        self._inspect(products, detectors, tested)
        return [(product, tested[product.name]) for product in products if tested[product.name]]

    def _views(self, product: Product) -> tuple[list[AugmentedPicture], list[AugmentedPicture]]:
        """Those to learn from: good ones, and ones with synthetic flaws."""
        learned = product.train[
            : max(FEWEST_PICTURES, MOST_PATCHES // (self.backbone.side // self.backbone.stride) ** 2)
        ]
        count = min(FLAWED_VIEWS, 3 * len(learned))
        flawed = [
            AugmentedPicture(learned[number % len(learned)], self.options.seed + number // len(learned))
            for number in range(count)
        ]
        return [AugmentedPicture(picture) for picture in learned], flawed

    def _training_data(self, product: Product) -> tuple[list[Patches], np.ndarray]:
        good, flawed = self._views(product)
        return [self.store.read(self.backbone, view).patches for view in good], flawed_tokens(
            self.store, self.backbone, flawed
        )

    def _fit(
        self, products: list[Product]
    ) -> tuple[dict[str, dict[str, DefectDetector]], dict[str, dict[str, Tested]]]:
        tasks = []
        for product in products:
            data = Shared(partial(self._training_data, product))
            for method in self._methods:
                arguments = (method, self.setting, self.options, data)
                cost = COST.get(str(method), 0)
                tasks.append(Task((product.name, method), fit_detector, arguments, cost, gpu=cost > 0))
        detectors: dict[str, dict[str, DefectDetector]] = defaultdict(dict)
        tested: dict[str, dict[str, Tested]] = defaultdict(dict)
        with self.session.progress.bar("Training", len(tasks), "models") as advance:
            for (name, method), outcome in self.session.pool.map(tasks):
                if isinstance(outcome, Failure):
                    self.failures[name] = f"{method}: {outcome.message}"
                else:
                    detectors[name][str(method)] = outcome[0]
                    tested[name][str(method)] = self._saved(name, method, *outcome)
                advance(1)
        return detectors, tested

    def _saved(self, product: str, method: str | OwnMethod, detector: DefectDetector, centre: np.ndarray) -> Tested:
        file = (
            write_model_file(self.session.run, product, method, to_bytes(detector)) if isinstance(method, str) else None
        )
        return Tested(
            file,
            detector.held_out_scores_.tolist(),
            measures=dict(getattr(detector.patches_, "sparsity_", {})),
            weights=detector.weight_count,
            centre=centre.astype(float).round(4).tolist(),
        )

    def _inspect(
        self,
        products: list[Product],
        detectors: dict[str, dict[str, DefectDetector]],
        tested: dict[str, dict[str, Tested]],
    ) -> None:
        tasks, size, torch = [], pictures_in_a_task(self.backbone.seconds), self.backbone.uses_torch
        for product in products:
            shared = Shared(partial(self._judges, product.name, detectors[product.name]))
            unlearned = product.train[len(self._views(product)[0]) :]
            roles = {"train": unlearned, "good": product.good, "defects": product.defects, "test": product.test}
            for role, pictures in roles.items():
                for start in range(0, len(pictures), size):
                    part = pictures[start : start + size]
                    key = (product.name, role, start, len(part))
                    tasks.append(Task(key, inspect_pictures, (shared, product.name, part), gpu=torch, torch=torch))
        outcomes = {}
        with self.session.progress.bar("Testing", sum(task.key[3] for task in tasks), "images") as advance:
            for key, outcome in self.session.pool.map(tasks):
                outcomes[key] = outcome
                advance(key[3])
        for product in products:
            own = [(key[1], outcomes[key]) for key in sorted(outcomes) if key[0] == product.name]
            if failure := next((outcome for _, outcome in own if isinstance(outcome, Failure)), None):
                self.failures[product.name], tested[product.name] = failure.message, {}
            else:
                self._enter(product, own, tested[product.name])

    def _judges(self, product: str, detectors: Mapping[str, DefectDetector]) -> _SideBySide:
        """Only their scores are used, since these help to set the threshold."""
        judges = {
            method: DefectJudge(self.backbone, {product: ServedProduct(detector, Calibration.around(0), 0, ())})
            for method, detector in detectors.items()
        }
        return _SideBySide(judges, self.backbone)

    def _enter(self, product: Product, outcomes: list[tuple[str, _Inspections]], tested: dict[str, Tested]) -> None:
        for problem in [problem for _, found in outcomes for problem in found.bad_masks][:10]:
            self.session.progress.warn(f"The mask of {problem} cannot be read, and is not used.")
        for method, one in tested.items():
            totals, seconds = np.zeros((3, pixels.BINS)), []
            for role, found in outcomes:
                getattr(one, role).extend(found.scores[method])
                totals += found.histograms[method] if role == "test" else 0
                seconds += found.seconds[method]
            heats = [heat for role, found in outcomes if role == "test" for heat in found.heats[method]]
            is_defect = np.array([bool(picture.defect) for picture in product.test], bool)
            one.heats = {
                str(number): asdict(heats[number]) for number in select_examples(np.array(one.test), is_defect, SHOWN)
            }
            one.measures |= pixels.by_pixel(totals)
            one.seconds = float(np.median(seconds or [0]))
