"""Training every method on every product, and testing it. The driver journals each product."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import joblib
import numpy as np

from raysgl.compute.work import Failure, Shared, Task, result
from raysgl.data.pixels import images
from raysgl.detectors.defects import DefectDetector
from raysgl.detectors.registry import ENSEMBLE
from raysgl.detectors.saving import to_bytes
from raysgl.errors import RaysglError
from raysgl.features.tokens import pictures_in_a_task
from raysgl.numerics import blocks
from raysgl.runs.session import Session
from raysgl.sampling import digest
from raysgl.scoring.calibration import Calibration
from raysgl.scoring.defects import DefectJudge, ServedProduct
from raysgl.scoring.gallery.records import select_examples
from raysgl.scoring.store import write_model_file
from raysgl.searching.defects import pixels
from raysgl.searching.defects.augmentation import Views
from raysgl.searching.defects.methods import Ensemble
from raysgl.searching.defects.products import LeftOut, Product
from raysgl.searching.defects.testing import Inspections, Scored, SideBySide, inspect_pictures, time_judge
from raysgl.searching.defects.training import Fit, ProductTrainer, Trained, run_fit
from raysgl.searching.options import DetectorOptions
from raysgl.searching.own_methods import PREFIX, OwnMethod

SHOWN = 48  # misses in a report, and as many false alarms


@dataclass
class Tested:
    """One method on one product."""

    file: str | None  # a user's own detector is not saved
    memory: str
    held_out: list[float]  # of the learned pictures that have a say in the threshold
    defects: list[float]  # of the real defects, by models that did not learn them
    weights: int
    measures: dict[str, float]  # those that no threshold changes
    unlearned: list[Scored] = field(default_factory=list)  # of `Evaluated.unlearned`
    test: list[Scored] = field(default_factory=list)
    heats: dict[str, dict[str, Any]] = field(default_factory=dict)  # of the test pictures to show, by number


@dataclass
class Evaluated:
    """One product, as the journal keeps it."""

    by_method: dict[str, Tested]
    left_out: list[LeftOut]  # of training
    unlearned: list[str]  # the paths of the good pictures past the cap, and then of the validation split's
    centre: list[float]
    seconds: float = 0  # for a picture on one worker, with the first method

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "Evaluated":
        by_method = {
            method: Tested(**one | {role: [Scored(*row) for row in one[role]] for role in ("unlearned", "test")})
            for method, one in record["by_method"].items()
        }
        return cls(**{**record, "by_method": by_method, "left_out": [LeftOut(*row) for row in record["left_out"]]})


@dataclass
class Fanout:
    ensemble: Ensemble
    options: DetectorOptions
    session: Session
    views: Views
    failures: dict[str, str] = field(default_factory=dict)

    def evaluate(self, products: Sequence[Product]) -> dict[str, Evaluated]:
        """A few products go at a time, so that their tokens do not fill the disk."""
        keys = {product.name: self._key(product) for product in products}
        done = {name: self.session.run.recall("tested", key) for name, key in keys.items()}
        todo = [product for product in products if done[product.name] is None]
        for some in blocks(todo, max(2, self.session.pool.gpu_workers()) if todo else 1):
            for name, evaluated in self._evaluate(some, keys).items():
                done[name] = asdict(evaluated)
                if name not in self.failures:
                    self.session.run.remember("tested", keys[name], done[name])
        return {name: Evaluated.from_json(record) for name, record in done.items() if record}

    def _key(self, product: Product) -> str:
        methods = self.options.methods or ()
        own = [joblib.hash(repr(method.estimator)) for method in methods if isinstance(method, OwnMethod)]
        masks = [[images.content_of(mask) for mask in picture.masks] for picture in [*product.test, *product.defects]]
        members = [member.to_json() for member in self.ensemble]
        return digest(product.name, own, masks, members, bool(self.options.keep_variants))

    def _evaluate(self, products: list[Product], keys: Mapping[str, str]) -> dict[str, Evaluated]:
        trainers = [ProductTrainer(product, self.ensemble, self.views, self.options) for product in products]
        pictures = [picture for trainer in trainers for picture in trainer.pictures]
        self.views.embed(self.ensemble, pictures)
        trained = self._train(trainers)
        self.views.forget(self.ensemble, pictures)
        evaluated = {}
        for trainer in trainers:
            name = trainer.product.name
            if name in trained and trained[name].detectors:
                try:
                    evaluated[name] = self._test(trainer, trained[name], keys[name])
                except RaysglError as error:
                    self.failures[name] = str(error)
        return evaluated

    def _train(self, trainers: list[ProductTrainer]) -> dict[str, Trained]:
        """All products take each step together."""
        steps = {trainer: trainer.steps() for trainer in trainers}
        answers: dict[ProductTrainer, Any] = dict.fromkeys(trainers)
        trained = {}
        while answers:
            wanted = {}
            for trainer, answer in answers.items():
                name = trainer.product.name
                try:
                    wanted[trainer] = steps[trainer].send(answer)
                except StopIteration as finished:
                    trained[name] = finished.value
                    for method, why in finished.value.failures.items():
                        self.failures[name] = f"{method}: {why}"
                except RaysglError as error:
                    self.failures[name] = str(error)
            answers = self._fitted(wanted)
        return trained

    def _fitted(self, wanted: Mapping[ProductTrainer, list[Fit]]) -> dict[ProductTrainer, Any]:
        tasks = []
        for trainer, fits in wanted.items():
            data = {member: Shared(partial(trainer.data_of, member)) for member in self.ensemble}
            for number, fit in enumerate(fits):
                is_neural = fit.method == ENSEMBLE
                cost = fit.member.size if is_neural else 0
                tasks.append(
                    Task((trainer.product.name, number), run_fit, (data[fit.member], fit), cost, gpu=is_neural)
                )
        outcomes = {}
        title = "Training" if any(fit.is_final for fits in wanted.values() for fit in fits) else "Screening"
        with self.session.progress.bar(title, len(tasks), "models") as advance:
            for key, outcome in self.session.pool.map(tasks):
                outcomes[key] = outcome.message if isinstance(outcome, Failure) else outcome
                advance(1)
        return {
            trainer: [outcomes[trainer.product.name, number] for number in range(len(fits))]
            for trainer, fits in wanted.items()
        }

    def _test(self, trainer: ProductTrainer, trained: Trained, key: str) -> Evaluated:
        product, unlearned = trainer.product, [*trainer.past_the_cap, *trainer.product.good]
        judges = {method: self._judge(product.name, detector) for method, detector in trained.detectors.items()}
        shared = Shared(lambda: SideBySide(judges))
        of_unlearned, of_test = (self._inspected(shared, product.name, some) for some in (unlearned, product.test))
        for problem in [problem for found in of_test for problem in found.bad_masks][:10]:
            self.session.progress.warn(f"The mask of {problem} cannot be read, and is not used.")

        by_method = {method: self._saved(method, trained, key) for method in trained.detectors}
        is_defect = np.array([bool(picture.defect) for picture in product.test], bool)
        for method, tested in by_method.items():
            tested.unlearned = [scored for found in of_unlearned for scored in found.scored[method]]
            tested.test = [scored for found in of_test for scored in found.scored[method]]
            heats = [heat for found in of_test for heat in found.heats[method]]
            shown = select_examples(np.array([scored.counted(0) for scored in tested.test]), is_defect, SHOWN)
            tested.heats = {str(number): asdict(heats[number]) for number in shown}
            if histograms := [found.histograms[method] for found in of_test if method in found.histograms]:
                tested.measures |= pixels.by_pixel(np.sum(histograms, axis=0))
        paths, centre = [picture.path for picture in unlearned], trained.centre.astype(float).round(4).tolist()
        served = ENSEMBLE if ENSEMBLE in judges else next(iter(judges))
        seconds = self._seconds(judges[served], len(trained.detectors[served].members_), product)
        return Evaluated(by_method, trained.left_out, paths, centre, seconds)

    def _judge(self, product: str, detector: DefectDetector) -> DefectJudge:
        """It has no threshold yet, since its scores help to set that."""
        backbones = [member.embedded_by(self.views.backbones) for member in self.ensemble]
        served = ServedProduct(detector, Calibration.around(0), np.inf, ())
        return DefectJudge("", backbones, {product: served}, self.views.region)

    def _inspected(self, judges: Shared, product: str, pictures: Sequence[Any]) -> list[Inspections]:
        backbones = [member.embedded_by(self.views.backbones) for member in self.ensemble]
        parts = blocks(pictures, pictures_in_a_task(sum(backbone.seconds for backbone in backbones)))
        torch = any(backbone.uses_torch for backbone in backbones)
        tasks = [
            Task(number, inspect_pictures, (judges, product, part), gpu=torch, torch=torch)
            for number, part in enumerate(parts)
        ]
        outcomes = {}
        with self.session.progress.bar("Testing", len(pictures), "images") as advance:
            for number, outcome in self.session.pool.map(tasks):
                outcomes[number] = outcome
                advance(len(parts[number]))
        return [result(outcomes[number], "Testing") for number in range(len(parts))]

    def _seconds(self, judge: DefectJudge, members: int, product: Product) -> float:
        judge = replace(judge, backbones=judge.backbones[:members])
        torch = any(backbone.uses_torch for backbone in judge.backbones)
        task = Task("timing", time_judge, (judge, product.typical.location), gpu=torch, torch=torch)
        ((_, outcome),) = self.session.pool.map([task])
        return result(outcome, "Timing")

    def _saved(self, method: str, trained: Trained, key: str) -> Tested:
        """A model's file is named after its key, so it replaces none that the run still serves."""
        detector, run = trained.detectors[method], self.session.run
        file = None if method.startswith(PREFIX) else write_model_file(run, key, method, to_bytes(detector))
        has_memory = method == ENSEMBLE and trained.memory
        memory = write_model_file(run, key, "memory", to_bytes(trained.memory)) if has_memory else ""
        sparsity = dict(getattr(detector.members_[0].patches, "sparsity_", {}))
        scores = trained.vouching[method].tolist(), detector.defect_scores_.tolist()
        return Tested(file, memory, *scores, detector.weight_count, sparsity)
