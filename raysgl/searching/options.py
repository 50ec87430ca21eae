"""The options of `search` and `evaluate`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from raysgl.errors import RaysglError
from raysgl.options import (
    ANY_CASE,
    NO_FLAG,
    SWITCH,
    LearningOptions,
    Location,
    Options,
    RunOptions,
    TaskOptions,
    Texts,
    false_alarms_option,
    fixed,
    listed,
    min_area_option,
    option,
    plain_name,
)
from raysgl.searching.own_methods import method_list
from raysgl.searching.task_defaults import FOR_DEFECTS

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "task": "categories",
        "frame": "centre",
        "backbone": "vgg16",
        "center": False,
        "relu_output": True,
        "hidden": 20,
        "rounds": 20,
        "error_scaling": "max",
        "objectives": "paper",
        "population": 40,
        "search_on": "first",
        "methods": "adae,ae,ocsvm,iforest,ls,lof,adae-sgl",
    },
    "ramp-paper": {
        "task": "categories",
        "frame": "centre",
        "methods": "rocsvm,ocsvm,weighted-ocsvm,eta-ocsvm,adae",
        "train_outliers": "0,0.05,0.1,0.15,0.2",
        "objectives": "held-out",
    },
}


@dataclass(frozen=True)
class Point:
    """What the search for detection varies."""

    lam: float
    mu: float
    hidden: int
    negative_weight: float


def _ends(values: tuple[float, ...]) -> tuple[float, float]:
    if len(values) > 2 or values[0] > values[-1]:
        raise ValueError("one value, or a low and a high one")
    return values[0], values[-1]


def _region(value: Any) -> str:
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else ",".join(map(str, listed(value)))


Value = TypeVar("Value")
Several = Annotated[
    tuple[Value, ...], BeforeValidator(listed), AfterValidator(lambda values: tuple(dict.fromkeys(values)))
]
Span = Annotated[tuple[Value, ...], BeforeValidator(listed), AfterValidator(_ends)]
Strength = Annotated[float, Field(ge=1e-6, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Units = Annotated[int, Field(ge=1, le=4096)]
Methods = Annotated[tuple[Annotated[Any, PlainSerializer(str)], ...], BeforeValidator(method_list)]


class TrainingOptions(LearningOptions):
    rounds: int = fixed(10, "N", "Boosting rounds, of which adae-oe takes a quarter.", ge=1, le=1000)
    hidden: Units = fixed(20, "N", "Hidden units in each autoencoder.")
    epochs: int = fixed(30, "N", "Epochs for each autoencoder.", ge=1, le=10_000)
    batch_size: int = fixed(64, "N", "Rows in a training batch.", ge=1, le=1_000_000)
    center: bool = fixed(True, SWITCH, "Subtract the training mean before ae, adae and adae-sgl.")
    relu_output: bool = fixed(False, SWITCH, "The paper's output layer, for --no-center and non-negative features.")
    error_scaling: Annotated[Literal["minmax", "max"], ANY_CASE] = fixed(
        "minmax", "NAME", "How ADAE scales a round's errors: minmax, or max as printed."
    )

    def model_post_init(self, context: Any) -> None:
        if self.relu_output and self.center:
            raise RaysglError("A ReLU output cannot reproduce centred features. Add --no-center.")
        super().model_post_init(context)


class TrialOptions(TrainingOptions):
    heading = "Testing"

    methods: Methods | None = fixed(
        None,
        "A,B",
        "Of ensemble, adae-oe, adae-plus, adae-sgl, rocsvm, adae, ae, kernel-ridge, logistic, ocsvm, lof, iforest, "
        "knn, mahalanobis (all by default), ls, weighted-ocsvm, eta-ocsvm, and your own detectors as module:Class.",
    )
    outlier_ratio: float = fixed(1.0, "X", "Outliers per normal test image, for F1.", ge=0.001, le=1000)
    train_outliers: Several[Annotated[float, Field(ge=0, le=0.5)]] = fixed(
        (0.0,), "X,Y", "Plant this share of other categories' images in each training set. Several give a curve."
    )
    repeats: int = fixed(1, "N", "Train this many times, for intervals.", ge=1, le=1000)


class EvolutionOptions(TrainingOptions):
    heading = "Searching"

    population: int = fixed(40, "N", "Candidates in a generation.", ge=2, le=10_000)
    generations: int | None = fixed(
        None, "N", "Generations to run. Default: until the front stops improving.", ge=1, le=10_000
    )
    search_categories: Texts | None = fixed(None, "A,B", "The categories that candidates are validated on.")
    search_on: Annotated[Literal["sample", "first"], ANY_CASE] = fixed(
        "sample", "NAME", "Without --search-categories: sample takes a few by seed, and first takes the first."
    )
    objectives: Annotated[Literal["detection", "held-out", "paper"], ANY_CASE] = fixed(
        "detection",
        "NAME",
        "detection: (1 − validation AUC, share of non-zero weights). held-out: (held-out error, that share). "
        "paper: (training error, Ω).",
    )
    pick: Annotated[Literal["knee", "accurate"] | Annotated[float, Field(ge=0)], ANY_CASE] = fixed(
        "knee", "NAME", "The point to use: knee, accurate, or the best within a share of non-zero weights."
    )
    lambda_range: Span[Strength] | None = fixed(None, "LOW,HIGH", "Where to search λ. One value fixes it.")
    mu_range: Span[Share] | None = fixed(None, "LOW,HIGH", "The same for μ.")
    hidden_range: Span[Units] = fixed((4, 32), "LOW,HIGH", "The same for the hidden units. --hidden fixes them too.")
    negative_weight_range: Span[Strength] | None = fixed(None, "LOW,HIGH", "The same for the weight of the negatives.")
    sizes: Several[Annotated[int, Field(ge=56, le=5000)]] | None = fixed(
        None,
        "A,B",
        "For defects: the sides, in pixels, that members may see the pictures at. Default: 168 to 476, or more.",
    )
    also_backbones: Texts | None = fixed(None, "A,B", "For defects: further backbones that members may have.")


class Penalty(Options):
    """What `evaluate` is given, and `search` finds."""

    heading = "Training"

    lam: float = fixed(0.2, "X", "The penalty's strength λ.", ge=0, alias="lambda")
    mu: Share = fixed(0.5, "X", "The group lasso's share μ of the penalty.")
    negative_weight: float = fixed(1.0, "X", "How much negatives count for adae-oe.", ge=0, le=1e6)
    point: Point | None = fixed(None, NO_FLAG, "What a search for detection chose.")


class DetectorOptions(TaskOptions, TrialOptions, RunOptions):
    """What `search` and `evaluate` both take."""

    heading = "Most used"

    preset: Annotated[Literal["paper", "ramp-paper"], ANY_CASE] | None = option(
        None, "NAME", "A paper's settings: paper or ramp-paper. Other options win."
    )
    negatives: Location | None = option(
        None, "DATA", "Some real defects; or for categories, images that belong in none."
    )
    false_alarms: float | None = false_alarms_option()
    min_area: int | None = min_area_option()
    region: Annotated[str, BeforeValidator(_region)] | None = option(
        None, "L,T,R,B", "For defects: look only within these pixels, or where this mask file is white."
    )
    keep_variants: bool | None = option(
        None, SWITCH, "For defects: learn the odd good pictures that resemble each other."
    )

    @classmethod
    def help_of(cls, key: str) -> str:
        if key in FOR_DEFECTS.values:
            return f"{super().help_of(key)} For defects: {', '.join(map(str, listed(FOR_DEFECTS.values[key])))}."
        return super().help_of(key) + " Not for defects." * (key in FOR_DEFECTS.unused)

    @classmethod
    def implied_by(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        preset = PRESETS.get(str(plain_name(given.get("preset"))), {})
        return {key: value for key, value in preset.items() if key in cls.model_fields}


class SearchOptions(EvolutionOptions, DetectorOptions):
    command = "search"
    heading = "Most used"

    budget: float | None = fixed(
        None, "MS", "For defects: the most milliseconds from a file to its verdict, on one core.", ge=0.001, le=10**7
    )

    @classmethod
    def implied_by(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        implied = super().implied_by(given)
        if (hidden := given.get("hidden", implied.get("hidden"))) is not None:
            implied["hidden_range"] = hidden
        return implied


class EvaluateOptions(Penalty, DetectorOptions):
    command = "evaluate"
    exclusive = (("lam", "from_run"), ("mu", "from_run"), ("point", "from_run"))

    from_run: Location | None = option(None, "RUN", "Take λ and μ from this search's knee.")
