"""The defect detector under other conditions and with other constants, on tokens that are embedded once.

Arguments choose among `boosting`, `dirty`, `few` and `choices`. The default is all.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import pandas as pd
from raysgl.searching.defects.tokens import View, embed_views
from sklearn.metrics import roc_auc_score

from benchmarks.common import kept_between_runs, product_folders, show
from raysgl.detectors import defects, prototypes
from raysgl.detectors.base import learn_together
from raysgl.detectors.defects import WORST_PATCHES, DefectDetector, Patches, log_of_worst, patch_errors, sampled_rows
from raysgl.detectors.prototypes import PatchADAE
from raysgl.features import backbones
from raysgl.features.patches import for_patches, layer_choices
from raysgl.searching.defects.fanout import FLAWED_VIEWS
from raysgl.searching.defects.products import Picture
from raysgl.searching.defects.tuning import USUAL_SIZE

SEEDS = range(3)
CONSTANTS = [  # each with a value in place of its own
    (prototypes, "BOOST", 2),
    (prototypes, "RIDGE", 0.1),
    (defects, "DRIFT", 0),
    (defects, "DRIFT", 0.8),
]


@dataclass(frozen=True)
class Tokens:
    train: list[Patches]
    flaws: list[np.ndarray]  # the patches of synthetic flaws, on each of the first training pictures
    test: list[Patches]
    is_defect: np.ndarray

    def fitted(self, patches: PatchADAE | None = None, **settings: object) -> DefectDetector:
        detector = DefectDetector(patch_detector=patches or PatchADAE(), **settings)
        return detector.fit(self.train, np.concatenate(self.flaws, dtype=np.float32))

    def auc(self, detector: DefectDetector) -> float:
        return roc_auc_score(self.is_defect, [detector.inspect(picture).score for picture in self.test])

    def auc_of_patches(self, detector: PatchADAE, seed: int = 0) -> float:
        """Without the layout and the screen, which then needs no folds."""
        rows = sampled_rows(self.train, DefectDetector.most_rows, seed)
        learn_together([detector], [rows], [np.concatenate(self.flaws, dtype=np.float32)], seed)
        scores = [log_of_worst(patch_errors(detector, picture), WORST_PATCHES) for picture in self.test]
        return roc_auc_score(self.is_defect, scores)

    def dirty(self, seed: int = 0) -> tuple["Tokens", "Tokens"]:
        """Without and with defects as a tenth of the training pictures. Both tests lack those."""
        planted = np.random.default_rng(seed).permutation(np.flatnonzero(self.is_defect))[: round(len(self.train) / 9)]
        rest = np.setdiff1d(np.arange(len(self.test)), planted)
        clean = replace(self, test=[self.test[number] for number in rest], is_defect=self.is_defect[rest])
        return clean, replace(clean, train=self.train + [self.test[number] for number in planted])


@kept_between_runs
def tokens_of(product: Path) -> dict[str, object]:
    backbone = replace(backbones.resolve(backbones.DEFAULT), engine=backbones.QUICK)
    backbone = for_patches(backbone, USUAL_SIZE, layer_choices(backbone)[0])

    def embedded(paths: list[Path], seed: int | None = None) -> list[tuple[Patches, np.ndarray]]:
        views = [View(Picture(path.name, str(path)), seed) for path in paths]
        return [(bands.patches(), is_flawed) for bands, is_flawed in embed_views(backbone, views)]

    train, test = sorted(product.glob("train/good/*")), sorted(product.glob("test/*/*"))
    return {
        "train": [patches for patches, _ in embedded(train)],
        "flaws": [patches.tokens[is_flawed] for patches, is_flawed in embedded(train[:FLAWED_VIEWS], 0)],
        "test": [patches for patches, _ in embedded(test)],
        "is_defect": np.array([path.parent.name != "good" for path in test]),
    }


def by_product(measure: Callable[[Tokens], dict[str, float]]) -> pd.DataFrame:
    folders = product_folders()
    work = joblib.delayed(lambda folder: measure(Tokens(**tokens_of(folder))))
    table = pd.DataFrame(joblib.Parallel(-1)(map(work, folders.values())), index=list(folders)).T
    return table.assign(mean=table.mean(axis=1))


def boosting() -> None:
    """The patches alone, so that nothing else makes up for them."""
    usual = PatchADAE()
    forms = {"boosted": usual, "one round": PatchADAE(n_rounds=1, hidden=usual.n_rounds * usual.hidden)}

    def measure(tokens: Tokens) -> dict[str, float]:
        return {
            f"{name}, seed {seed}": tokens.auc_of_patches(patches, seed)
            for name, patches in forms.items()
            for seed in SEEDS
        }

    show("Boosting, against one round with as many units", by_product(measure))


def dirty() -> None:
    def measure(tokens: Tokens) -> dict[str, float]:
        clean, planted = tokens.dirty()
        return {
            "clean": clean.auc(clean.fitted()),
            "dirty": planted.auc(planted.fitted()),
            "dirty, unscreened": planted.auc(planted.fitted(screen=False)),
        }

    show("With a tenth of the training pictures defective", by_product(measure))


def few() -> None:
    def measure(tokens: Tokens) -> dict[str, float]:
        parts = [slice(start, start + 8) for start in (0, 8)]
        samples = [replace(tokens, train=tokens.train[part], flaws=tokens.flaws[part]) for part in parts]
        return {f"sample {number}": sample.auc(sample.fitted()) for number, sample in enumerate(samples)}

    show("From 8 good pictures", by_product(measure))


def choices() -> None:
    """Each product is then scored with the variant that is best on the others."""

    def constants(tokens: Tokens) -> dict[str, float]:
        areas = {"defaults": tokens.auc_of_patches(PatchADAE())}
        for module, name, value in CONSTANTS:
            with mock.patch.object(module, name, value):
                areas[f"{name} = {value}"] = tokens.auc_of_patches(PatchADAE())
        return areas

    def layout(tokens: Tokens) -> dict[str, float]:
        detector, areas = tokens.fitted(screen=False), {}
        weights = detector.weights_
        for factor in (0, 0.5, 1, 2):
            detector.weights_ = weights * [1, factor]
            areas[f"{factor} times its weight"] = tokens.auc(detector)
        return areas

    for title, measure in {"The patches alone": constants, "With the layout": layout}.items():
        table = by_product(measure)
        areas = table.drop(columns="mean")
        left_out = [areas[name][areas.drop(columns=name).mean(axis=1).idxmax()] for name in areas]
        table.loc["chosen without that product"] = [*left_out, np.mean(left_out)]
        show(title, table)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (boosting, dirty, few, choices)}
    for name in sys.argv[1:] or parts:
        parts[name]()
