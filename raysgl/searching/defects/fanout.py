"""Training every method on every product, and running the other pictures past the models. The driver journals each."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import joblib
import numpy as np

from raysgl.compute.work import Failure, Shared, Task
from raysgl.data.backbone import PATCH, Backbone
from raysgl.data.pixels.images import UnreadableError
from raysgl.detectors.defects import DefectDetector, Patches
from raysgl.detectors.registry import ENSEMBLE
from raysgl.detectors.saving import to_bytes
from raysgl.errors import describe
from raysgl.features.patches import embed_patches
from raysgl.gallery.records import Heat, telling
from raysgl.models.heatmaps import heat_at
from raysgl.models.store import write_model_file
from raysgl.runs.session import Session
from raysgl.sampling import digest
from raysgl.searching.defects import pixels
from raysgl.searching.defects.methods import PROTOTYPES, Setting, detector_for
from raysgl.searching.defects.products import Picture, Product
from raysgl.searching.defects.tokens import TokenStore, View, pictures_in_a_task, read_picture, uses_torch
from raysgl.searching.options import TrialOptions
from raysgl.searching.own_methods import OwnMethod

MOST_PATCHES, FEWEST_PICTURES = 170_000, 30  # to learn from. Further training pictures help to set the threshold
FLAWED_VIEWS = 40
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


def inspect_pictures(
    backbone: Backbone, detectors: Mapping[str, DefectDetector], pictures: Sequence[Picture], *, device: str = "cpu"
) -> _Inspections:
    """A worker's task. A good picture's mask is empty, and a defect without one counts for no pixel."""
    no_pixels = partial(np.zeros, (3, pixels.BINS))
    found = _Inspections(defaultdict(list), defaultdict(list), defaultdict(no_pixels), defaultdict(list), [])
    for picture in pictures:
        start = time.perf_counter()
        image = read_picture(picture.location, backbone)
        patches = embed_patches(backbone, image, device).patches()
        embedding, size, mask = time.perf_counter() - start, pixels.compared_size(image.size), None
        try:
            mask = pixels.read_mask(picture.masks, size) if picture.masks or not picture.defect else None
        except (OSError, ValueError, UnreadableError) as error:
            found.bad_masks.append(f"{picture.path} ({describe(error)})")
        for method, detector in detectors.items():
            start = time.perf_counter()
            inspected = detector.inspect(patches)
            found.seconds[method].append(embedding + time.perf_counter() - start)
            found.scores[method].append(inspected.score)
            found.heats[method].append(Heat.of(inspected.heat))
            if mask is not None:
                found.histograms[method] += pixels.histograms(heat_at(inspected, size), mask)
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
            self.store.forget([*product.train, *product.good, *product.defects])
        products = [product for product in products if detectors[product.name]]
        self._inspect(products, detectors, tested)
        return [(product, tested[product.name]) for product in products if tested[product.name]]

    def _views(self, product: Product) -> tuple[list[View], list[View]]:
        """Those to learn from: good ones, and ones with synthetic flaws."""
        learned = product.train[: max(FEWEST_PICTURES, MOST_PATCHES // (self.backbone.side // PATCH) ** 2)]
        count = min(FLAWED_VIEWS, 3 * len(learned))
        flawed = [
            View(learned[number % len(learned)], self.options.seed + number // len(learned)) for number in range(count)
        ]
        return [View(picture) for picture in learned], flawed

    def _training_data(self, product: Product) -> tuple[list[Patches], np.ndarray]:
        good, flawed = self._views(product)
        return [self.store.read(self.backbone, view).patches for view in good], self.store.flaws(self.backbone, flawed)

    def _fit(
        self, products: list[Product]
    ) -> tuple[dict[str, dict[str, DefectDetector]], dict[str, dict[str, Tested]]]:
        tasks = []
        for product in products:
            data = Shared(partial(self._training_data, product))
            for method in self._methods:
                arguments = (method, self.setting, self.options, data)
                is_neural = method in (ENSEMBLE, PROTOTYPES)
                tasks.append(
                    Task(
                        (product.name, method), fit_detector, arguments, is_neural + (method == ENSEMBLE), gpu=is_neural
                    )
                )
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
        tasks, size, torch = [], pictures_in_a_task(self.backbone), uses_torch(self.backbone)
        for product in products:
            shared = Shared(partial(dict, detectors[product.name]))
            unlearned = product.train[len(self._views(product)[0]) :]
            roles = {"train": unlearned, "good": product.good, "defects": product.defects, "test": product.test}
            for role, pictures in roles.items():
                for start in range(0, len(pictures), size):
                    part = pictures[start : start + size]
                    key = (product.name, role, start, len(part))
                    tasks.append(Task(key, inspect_pictures, (self.backbone, shared, part), gpu=torch, torch=torch))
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
            one.heats = {str(number): asdict(heats[number]) for number in telling(np.array(one.test), is_defect, SHOWN)}
            one.measures |= pixels.by_pixel(totals)
            one.seconds = float(np.median(seconds or [0]))
