"""Every option, once: the flags, the configuration file's keys and the Python keywords all come from here."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from raysgl.errors import RaysglError, unknown
from raysgl.own_methods import OwnMethod, method_list
from raysgl.parsers import Parser, choice, count, location, name, number, several, span, switch, template, text
from raysgl.urls import shown_url

DEFAULT_PENALTY = (0.2, 0.5)
DEFAULT_THRESHOLD = 0.5
# A search for detection judges only adae-oe, whose λ would leave the autoencoders without negatives no weights.
ONE_CLASS_PENALTY = {"lam": 0.25, "mu": 0.3}
HIDDEN_RANGE = (4, 32)
INTERNAL = "internal"  # in place of a metavar: the option is stored with a run, and has no flag
EXCLUSIVE = (("threshold", "contamination"), ("lam", "from_run"), ("mu", "from_run"), ("point", "from_run"))
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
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


def _point(value: Any) -> Point:
    return Point(**value)


def _pick(value: Any) -> str | float:
    try:
        return name(value) if name(value) in ("knee", "accurate") else number(0)(value)
    except ValueError:
        raise ValueError("knee, accurate or a size") from None


def _option(default: Any, parse: Parser, commands: str, metavar: str, help: str, *, trains: str | None = None) -> Any:
    """`trains` lists the commands whose stored work depends on the option; by default all that take it."""
    deciding = (commands if trains is None else trains).split()
    facts = {"parse": parse, "commands": commands.split(), "metavar": metavar, "help": help, "trains": deciding}
    return field(default=default, metadata=facts)


def _setting(default: Any, parse: Parser, commands: str, metavar: str, help: str) -> Any:
    """An option that may differ when a run resumes."""
    return _option(default, parse, commands, metavar, help, trains="")


_TESTS = "search evaluate"
_RUNS = f"{_TESTS} clean"
_EMBEDS = f"{_RUNS} embed"
_ALL = f"{_EMBEDS} score"
_READS = f"{_ALL} inspect"


@dataclass(frozen=True, kw_only=True)
class Options:
    preset: str | None = _setting(
        None, choice(*PRESETS), _TESTS, "NAME", "A paper's settings: paper or ramp-paper. Other options win."
    )

    backbone: str | None = _option(
        None,
        location,
        _ALL,
        "NAME",
        "dinov2-small (the default), vgg16, resnet18, resnet50, pixels, a Hugging Face model or a model folder.",
        trains="",
    )
    fast: bool = _option(
        False, switch, _EMBEDS, "", "Embed smaller images, in bfloat16 where the CPU has it.", trains=""
    )
    exact: bool = _setting(
        False,
        switch,
        _EMBEDS,
        "",
        "Run the backbone in full. Without it, `clean` takes a quicker form of DINOv2 on a CPU.",
    )
    categories: tuple[str, ...] | None = _option(None, several(text), _READS, "A,B", "Use only these categories.")
    exclude: tuple[str, ...] | None = _setting(
        None, several(text), _READS, "GLOB", "Leave out these files or folders, such as masks or '*_thumb.jpg'."
    )
    category_depth: int | None = _setting(
        None, count(0, 100), _READS, "N", "The level of folders that are the categories; 0 for one. Default: found."
    )
    path_column: str | None = _setting(None, text, _READS, "NAME", "A table's column of images. Default: found.")
    category_column: str | None = _setting(None, text, _READS, "NAME", "Its column of categories. Default: found.")
    images: str | None = _setting(None, location, _READS, "DIR", "Where a table's images are. Default: beside it.")
    cache_dir: str | None = _setting(
        None, location, _READS, "DIR", "Where features and downloads are kept. Default: the user's cache folder."
    )
    outlier_ratio: float = _option(1.0, number(0.001, 1000), _TESTS, "X", "Outliers per normal test image, for F1.")
    train_outliers: tuple[float, ...] = _option(
        (0.0,),
        several(number(0, 0.5)),
        _TESTS,
        "X,Y",
        "Plant this share of other categories' images in each training set. Several shares give a curve.",
    )
    repeats: int = _option(1, count(1, 1000), _TESTS, "N", "Train this many times, for intervals.")

    negatives: str | None = _setting(
        None, location, _TESTS, "DATA", "More images that belong in no category, for the methods that learn from such."
    )

    methods: tuple[str | OwnMethod, ...] | None = _option(
        None,
        method_list,
        _TESTS,
        "A,B",
        "Of ensemble, adae-oe, adae-plus, adae-sgl, rocsvm, adae, ae, kernel-ridge, logistic, ocsvm, lof, iforest, "
        "knn, mahalanobis (all by default), ls, weighted-ocsvm, eta-ocsvm, and your own detectors as module:Class.",
    )
    rounds: int | None = _option(
        None,
        count(1, 1000),
        _RUNS,
        "N",
        "Boosting rounds, of which adae-oe takes a quarter. Default: 10, and 3 for clean.",
    )
    hidden: int = _option(20, count(1, 4096), _RUNS, "N", "Hidden units in each autoencoder.")
    epochs: int | None = _option(
        None, count(1, 10_000), _RUNS, "N", "Epochs for each autoencoder. Default: 30, and 15 for clean."
    )
    batch_size: int = _option(64, count(1, 1_000_000), _RUNS, "N", "Rows in a training batch.")
    seed: int = _option(0, count(0, 2**31 - 1), _RUNS, "N", "Seeds every random choice.")
    normalize: bool | None = _option(
        None, switch, _RUNS, "", "Scale each row to length 1. Default: from 32 features on."
    )
    center: bool = _option(True, switch, _TESTS, "", "Subtract the training mean before ae, adae and adae-sgl.")
    relu_output: bool = _option(
        False, switch, _TESTS, "", "The paper's output layer. It needs --no-center and non-negative features."
    )
    error_scaling: str = _option(
        "minmax",
        choice("minmax", "max"),
        _TESTS,
        "NAME",
        "How ADAE scales a round's errors: minmax, or max as printed.",
    )

    population: int = _option(40, count(2, 10_000), "search", "N", "Candidates in a generation.")
    generations: int | None = _option(
        None, count(1, 10_000), "search", "N", "Generations to run. Default: until the hypervolume stops growing."
    )
    search_categories: tuple[str, ...] | None = _option(
        None, several(text), "search", "A,B", "The categories that judge candidates."
    )
    search_on: str = _option(
        "sample",
        choice("sample", "first"),
        "search",
        "NAME",
        "Without --search-categories: sample takes three by seed, and first takes the first.",
    )
    objectives: str = _option(
        "detection",
        choice("detection", "held-out", "paper"),
        "search",
        "NAME",
        "detection: (1 − validation AUC, share of non-zero weights). held-out: (held-out error, that share). "
        "paper: (training error, Ω).",
    )
    pick: str | float = _option(
        "knee",
        _pick,
        "search",
        "NAME",
        "The point to use: knee, accurate, or a number for the best within that share of non-zero weights.",
    )
    lambda_range: tuple[float, float] | None = _option(
        None, span(number(1e-6, 1e6)), "search", "LOW,HIGH", "Where to search λ. One value fixes it."
    )
    mu_range: tuple[float, float] | None = _option(None, span(number(0, 1)), "search", "LOW,HIGH", "The same for μ.")
    hidden_range: tuple[int, int] | None = _option(
        None,
        span(count(1, 4096)),
        "search",
        "LOW,HIGH",
        "The same for adae-oe's hidden units. --hidden fixes them too.",
    )
    negative_weight_range: tuple[float, float] | None = _option(
        None, span(number(1e-6, 1e6)), "search", "LOW,HIGH", "The same for the weight of the negatives."
    )

    negative_weight: float = _option(1.0, number(0, 1e6), "evaluate", "X", "How much negatives count for adae-oe.")
    point: Point | None = _option(None, _point, "evaluate clean", INTERNAL, "What a search chose.")  # noqa: RUF009
    lam: float | None = _option(
        None, number(0), "evaluate clean", "X", f"The penalty's strength λ. Default: {DEFAULT_PENALTY[0]}."
    )
    mu: float | None = _option(
        None,
        number(0, 1),
        "evaluate clean",
        "X",
        f"The group lasso's share μ of the penalty. Default: {DEFAULT_PENALTY[1]}.",
    )
    from_run: str | None = _setting(None, location, "evaluate clean", "RUN", "Take λ and μ from this search's knee.")

    against: str | None = _setting(
        None, location, "clean", "RUN", "Judge DATA, a new batch, by this cleaned dataset, and with its options."
    )
    names: bool = _setting(
        False, switch, "clean", "", "Also ask an image-text model whether doubtful images show their category's name."
    )
    prompt: str | None = _setting(
        None, template, "clean", "TEXT", 'How to word a name for --names, such as "a photo of {}, a kind of bird".'
    )
    names_model: str = _setting(
        "google/siglip-base-patch16-224", location, "clean", "NAME", "The SigLIP model for --names, or its folder."
    )

    method: str | None = _setting(None, name, "score", "NAME", "Any saved method. Default: the one that the run chose.")
    threshold: float | None = _setting(
        None, number(0, 1), "clean score", "P", "Flag images from this probability on. Default: 0.5."
    )
    contamination: float | None = _setting(
        None, number(0, 1), "clean", "X", "Flag this share of the images instead, the likeliest first."
    )
    decisions: str | None = _setting(
        None, location, "clean", "FILE", "Decisions to add to the run's. They overrule the flags."
    )

    workers: int | None = _setting(
        None,
        count(0, 100_000),
        _ALL,
        "N",
        "Ray actors, at most. 0 works in this process, without Ray. Default: one per GPU, and one per core.",
    )
    gpus: int | None = _setting(None, count(0, 100_000), _ALL, "N", "GPUs to use, at most. Default: all.")
    gpus_per_worker: float = _setting(1.0, number(0.01, 1), _ALL, "X", "Below 1, several actors share a GPU.")
    address: str | None = _setting(
        None,
        text,
        _ALL,
        "ADDRESS",
        "A Ray cluster to join, such as auto. Default: the job's cluster, or an embedded Ray.",
    )
    wait: float = _setting(900.0, number(1), _ALL, "SECONDS", "Give up after this long without a worker.")

    tracking: bool = _setting(True, switch, _RUNS, "", "Log to MLflow.")
    tracking_uri: str | None = _setting(
        None, location, _RUNS, "URI", "The MLflow store. Default: MLFLOW_TRACKING_URI, or mlflow.db here."
    )
    experiment: str = _setting("raysgl", text, _RUNS, "NAME", "The MLflow experiment.")
    run_name: str | None = _setting(None, text, _RUNS, "NAME", "The MLflow run's name. Default: RUN's.")

    overwrite: bool = _setting(False, switch, _RUNS, "", "Start RUN again. Only raysgl's own files are replaced.")
    quiet: bool = _setting(False, switch, _ALL, "", "No progress; only results, warnings and errors.")
    verbose: bool = _setting(False, switch, _ALL, "", "Also show the workers' output, and tracebacks.")

    @property
    def flagging_threshold(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    @classmethod
    def parse(cls, command: str, given: Mapping[str, Any]) -> "Options":
        """Check `given`, in which None means unset, and fill in the preset and the defaults."""
        known = options_of(command, internal=True)
        values = {}
        for key, value in given.items():
            if key not in known:
                raise unknown(f"option for {command}:", key, known)
            if value is not None:
                values[key] = _parse(known[key], value)
        for key, value in PRESETS.get(values.get("preset", ""), {}).items():
            if key in known:
                values.setdefault(key, _parse(known[key], value))
        if values.get("fast") is False:
            values.setdefault("exact", True)
        if "prompt" in values:
            values.setdefault("names", True)
        if command == "search":
            values.setdefault("hidden_range", (values["hidden"],) * 2 if "hidden" in values else HIDDEN_RANGE)
        values.setdefault("rounds", 3 if command == "clean" else 10)
        values.setdefault("epochs", 15 if command == "clean" else 30)
        for one, other in EXCLUSIVE:
            if one in values and other in values:
                raise RaysglError(f"{flag(one)} and {flag(other)} exclude each other. Give one of them.")
        options = cls(**values)
        if options.relu_output and options.center:
            raise RaysglError("A ReLU output cannot reproduce centred features. Add --no-center.")
        if options.address and options.workers == 0:
            raise RaysglError("--workers 0 works without Ray, so it cannot use --address. Give one of them.")
        return options

    def record(self, command: str, *, training_only: bool = False) -> dict[str, Any]:
        """The command's options as JSON values, without secrets."""
        record = {}
        for key, option in options_of(command, internal=True).items():
            if command in option.metadata["trains"] or not training_only:
                record[public_name(key)] = _as_json(getattr(self, key))
        return record

    def detector_settings(self, *, exposed: bool = False) -> dict[str, Any]:
        """The parameters for adae-oe if `exposed`, and else those for the other detectors."""
        shared = ("hidden", "epochs", "batch_size", "lam", "mu", "normalize", "center", "relu_output", "error_scaling")
        settings = {"n_rounds": self.rounds, "random_state": self.seed, **{key: getattr(self, key) for key in shared}}
        if exposed:
            settings |= {
                "n_rounds": self.rounds and math.ceil(self.rounds / 4),
                "negative_weight": self.negative_weight,
            }
            return settings | (dataclasses.asdict(self.point) if self.point else {})
        return settings | (ONE_CLASS_PENALTY if self.point else {})


def _as_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, Point):
        return dataclasses.asdict(value)
    return shown_url(str(value)) if isinstance(value, str | OwnMethod) else value


def options_of(command: str, *, internal: bool = False) -> dict[str, "dataclasses.Field[Any]"]:
    return {
        option.name: option
        for option in dataclasses.fields(Options)
        if command in option.metadata["commands"] and (internal or option.metadata["metavar"] != INTERNAL)
    }


def public_name(key: str) -> str:
    return "lambda" if key == "lam" else key


def flag(key: str) -> str:
    return "--" + public_name(key).replace("_", "-")


def _parse(option: "dataclasses.Field[Any]", value: Any) -> Any:
    try:
        return option.metadata["parse"](value)
    except ValueError as error:
        raise RaysglError(f"{flag(option.name)} must be {error}. Got {str(value)[:80]!r}.") from None
