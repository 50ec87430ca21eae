"""Options, in small groups that both jobs share. Flags, configuration keys and keywords all come from these fields."""

import os
import re
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import platformdirs
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from raysgl.errors import RaysglError, unknown
from raysgl.urls import shown_url

DEFAULT_THRESHOLD = 0.5
SWITCH, NO_FLAG = "switch", "no flag"  # in place of a metavar
REPEATED: dict[str, Any] = {"json_schema_extra": {"repeated": True}}  # of a flag that may be given several times


def option(default: Any, metavar: str, help: str, **limits: Any) -> Any:
    return Field(default, title=metavar, description=help, **limits)


def fixed(default: Any, metavar: str, help: str, **limits: Any) -> Any:
    """An option that a run's stored work depends on, so that it may not change when the run resumes."""
    return option(default, metavar, help, frozen=True, **limits)


def false_alarms_option() -> Any:
    help = "The share of good pictures that may be flagged. A search for defects takes 0.02 by default."
    return option(None, "X", help, ge=0.0001, le=0.5)


def min_area_option() -> Any:
    return option(None, "PIXELS", "For defects: flawed regions with a smaller area do not count.", ge=0, le=10**9)


def listed(value: Any) -> list[Any]:
    """From one value, several, or a string with commas."""
    if isinstance(value, str):
        value = [part.strip() for part in value.split(",") if part.strip()]
    values = list(value) if isinstance(value, Iterable) else [value]
    if not values:
        raise ValueError("at least one value")
    return values


def plain_name(value: Any) -> Any:
    return value.strip().lower().replace("_", "-") if isinstance(value, str) else value


def _texts(value: Any) -> list[str]:
    return list(dict.fromkeys(map(str, listed(value))))


def _expanded(value: Any) -> Any:
    return os.path.expanduser(value) if isinstance(value, str | os.PathLike) else value


def _size(value: Any) -> Any:
    lengths = re.split(r"\s*[xX×,]\s*", value.strip()) if isinstance(value, str) else list(value)
    if len(lengths) != 2 or not all(str(length).isdigit() and 1 <= int(length) <= 8192 for length in lengths):
        raise ValueError("a width and a height of up to 8192 pixels, as in 1280x960")
    return lengths


ANY_CASE = BeforeValidator(plain_name)
Location = Annotated[str, BeforeValidator(_expanded)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Size = Annotated[tuple[int, int], BeforeValidator(_size)]


class TaskName(StrEnum):
    CATEGORIES = "categories"
    DEFECTS = "defects"


class Role(StrEnum):
    """Of a folder, in a DATA for defects."""

    TRAIN = "train"
    GOOD = "good"  # for the test
    DEFECT = "defect"
    MASK = "mask"
    UNUSED = "unused"


def _roles(value: Any) -> list[str]:
    pairs = value.items() if isinstance(value, Mapping) else (str(one).rpartition("=")[::2] for one in listed(value))
    roles = {folder.strip().replace("\\", "/").strip("/"): plain_name(role) for folder, role in pairs}
    if "" in roles or not set(roles.values()) <= set(Role):
        raise ValueError(f"FOLDER=ROLE, with one of the roles {', '.join(Role)}")
    return [f"{folder}={role}" for folder, role in roles.items()]


class Options(BaseModel):
    """A group of options. A command's options inherit from several groups, and a function takes the one it needs."""

    model_config = ConfigDict(
        allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True, extra="forbid", validate_by_name=True
    )

    command: ClassVar[str]
    heading: ClassVar[str] = "Most used"  # in --help, of the fields that the class itself declares
    exclusive: ClassVar[tuple[tuple[str, str], ...]] = ()

    @classmethod
    def parse(cls, given: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> Self:
        """What is given wins over what that implies, and both over what a run has stored."""
        for key in given:
            if key not in cls.model_fields:
                raise unknown(f"option for {cls.command}:", key, cls.model_fields)
        for one, other in cls.exclusive:
            if one in given and other in given:
                raise RaysglError(f"{flag(one)} and {flag(other)} exclude each other. Give one of them.")
        try:
            return cls(**cls.merged(stored or {}, cls.implied_by(given) | dict(given)))
        except ValidationError as error:
            first = error.errors()[0]
            key = field_name(str(first["loc"][0]))
            wanted = _range_of(cls.model_fields[key]) or _wanted_by(error)
            raise RaysglError(f"{flag(key)} must be {wanted}. Got {str(first['input'])[:80]!r}.") from None

    @classmethod
    def implied_by(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    @classmethod
    def merged(cls, weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
        """The stronger options also win over those that they exclude."""
        beaten = {rival for pair in cls.exclusive for key, rival in (pair, pair[::-1]) if key in stronger}
        return {key: value for key, value in weaker.items() if key not in beaten} | dict(stronger)

    @classmethod
    def help_of(cls, key: str) -> str:
        field = cls.model_fields[key]
        has_plain_default = field.title != SWITCH and isinstance(field.default, int | float | str)
        return f"{field.description} Default: {field.default}." if has_plain_default else str(field.description)

    def record(self, *, fixed_only: bool = False) -> dict[str, Any]:
        """As JSON values under their public names, and without secrets."""
        keys = {key for key, field in type(self).model_fields.items() if field.frozen or not fixed_only}
        values = self.model_dump(mode="json", by_alias=True, include=keys)
        return {key: shown_url(value) if isinstance(value, str) else value for key, value in values.items()}


def field_name(key: str) -> str:
    """`lambda` is a keyword of Python's."""
    return "lam" if key == "lambda" else key


def flag(key: str) -> str:
    return "--lambda" if key == "lam" else "--" + key.replace("_", "-")


def _range_of(field: FieldInfo) -> str:
    """In words, if it is a number."""
    ends = {end: getattr(rule, end) for rule in field.metadata for end in ("ge", "le") if hasattr(rule, end)}
    if not ends:
        return ""
    sort = "a whole number" if field.title in ("N", "PIXELS") else "a number"
    return f"{sort} from {ends['ge']:g} to {ends['le']:.10g}" if "le" in ends else f"{sort} of at least {ends['ge']:g}"


def _wanted_by(error: ValidationError) -> str:
    """Pydantic's words about the first option that it refused. A union has some for each of its members."""
    problems = error.errors()
    messages = [problem["msg"] for problem in problems if problem["loc"][0] == problems[0]["loc"][0]]
    phrases = [re.sub(r"^(Input should be|Value error,) |, unable to .*", "", message) for message in messages]
    return " or ".join(dict.fromkeys(phrases))


class CacheOptions(Options):
    heading = "Embedding"

    cache_dir: Location | None = option(
        None, "DIR", "Where features and downloads are kept. Default: the user's cache folder."
    )

    @property
    def cache(self) -> Path:
        return Path(self.cache_dir).absolute() if self.cache_dir else platformdirs.user_cache_path("raysgl")

    @property
    def downloads(self) -> str | None:
        """Without --cache-dir, models go to Hugging Face's own cache."""
        return str(self.cache / "models") if self.cache_dir else None


class ReadingOptions(CacheOptions):
    heading = "Reading DATA"

    categories: Texts | None = fixed(None, "A,B", "Use only these categories.")
    exclude: Texts | None = option(None, "GLOB", "Leave out these files or folders, such as '*_thumb.jpg'.")
    category_depth: int | None = option(
        None, "N", "The level of folders that are the categories; 0 for one. Default: found.", ge=0, le=100
    )
    path_column: str | None = option(None, "NAME", "A table's column of images. Default: found.")
    category_column: str | None = option(None, "NAME", "Its column of categories. Default: found.")
    images: Location | None = option(None, "DIR", "Where a table's images are. Default: beside it.")
    roles: Annotated[tuple[str, ...], BeforeValidator(_roles)] | None = option(
        None, "A=ROLE", "For defects: what folders are, as in old=unused,misc=defect. Or train, good or mask."
    )

    def for_another_data(self) -> Self:
        """Without the options that describe DATA itself."""
        return self.model_copy(
            update=dict.fromkeys(("category_depth", "path_column", "category_column", "images", "roles"))
        )


class BackboneOptions(CacheOptions):
    backbone: Location | None = option(
        None,
        "NAME",
        "dinov2-small (the default), dinov2-base, vgg16, resnet18, resnet50, pixels, a Hugging Face model or a folder.",
    )
    frame: Annotated[Literal["whole", "centre"], ANY_CASE] | None = option(
        None, "NAME", "What the backbone sees of a picture: whole, or its centre square. Default: whole, for a new run."
    )
    fast: bool = option(False, SWITCH, "Embed smaller images, in bfloat16 where the CPU has it.")


class LearningOptions(Options):
    heading = "Training"

    seed: int = fixed(0, "N", "Seeds every random choice.", ge=0, le=2**31 - 1)
    normalize: bool | None = fixed(None, SWITCH, "Scale each row to length 1. Default: from 32 features on.")


class MachineOptions(Options):
    heading = "Machines"

    workers: int | None = option(
        None, "N", "Ray actors, at most. 0 works without Ray. Default: one per GPU, and one per core.", ge=0, le=100_000
    )
    gpus: int | None = option(None, "N", "GPUs to use, at most. Default: all.", ge=0, le=100_000)
    gpus_per_worker: float = option(1.0, "X", "Below 1, several actors share a GPU.", ge=0.01, le=1)
    address: str | None = option(
        None, "ADDRESS", "A Ray cluster to join, such as auto. Default: the job's cluster, or an embedded Ray."
    )
    wait: float = option(900.0, "SECONDS", "Give up after this long without a worker.", ge=1)

    def model_post_init(self, context: Any) -> None:
        if self.address and self.workers == 0:
            raise RaysglError("--workers 0 works without Ray, so it cannot use --address. Give one of them.")
        super().model_post_init(context)


class TrackingOptions(Options):
    heading = "MLflow"

    tracking: bool = option(True, SWITCH, "Log to MLflow.")
    tracking_uri: Location | None = option(
        None, "URI", "The MLflow store. Default: MLFLOW_TRACKING_URI, or mlflow.db here."
    )
    experiment: str = option("raysgl", "NAME", "The MLflow experiment.")
    run_name: str | None = option(None, "NAME", "The MLflow run's name. Default: RUN's.")


class OutputOptions(Options):
    heading = "Output"

    quiet: bool = option(False, SWITCH, "No progress; only results, warnings and errors.")
    verbose: bool = option(False, SWITCH, "Also show the workers' output, and tracebacks.")


class ThresholdOptions(Options):
    threshold: float = option(DEFAULT_THRESHOLD, "P", "Flag images from this probability on.", ge=0, le=1)


class TaskOptions(Options):
    task: Annotated[TaskName, ANY_CASE] | None = fixed(
        None,
        "NAME",
        "defects finds what is wrong anywhere in a product's picture. categories finds pictures of something else. "
        "Default: defects for MVTec's layout, and else categories.",
    )


class BoxOptions(Options):
    heading = "Reading DATA"

    boxes: bool | None = option(None, SWITCH, "Whether DATA's labels are its boxes. Default: if it has any.")


class InspectOptions(TaskOptions, BoxOptions, ReadingOptions):
    command = "inspect"


class EmbedOptions(ReadingOptions, BackboneOptions, MachineOptions, OutputOptions):
    command = "embed"


class RunOptions(ReadingOptions, BackboneOptions, LearningOptions, MachineOptions, TrackingOptions, OutputOptions):
    """What every command that makes a RUN takes."""

    heading = "Most used"

    overwrite: bool = option(False, SWITCH, "Start RUN again. Only raysgl's own files are replaced.")


class ModelOptions(ThresholdOptions, CacheOptions):
    heading = "Most used"

    command = "export-model"

    false_alarms: float | None = false_alarms_option()
    method: Annotated[str, ANY_CASE] | None = option(
        None, "NAME", "Any saved method. Default: the one that the run chose."
    )
    backbone: Location | None = option(None, "NAME", "Where the run's backbone is now. Default: where it was.")
    min_area: int | None = min_area_option()


class ExportModelOptions(ModelOptions):
    portable: bool = option(False, SWITCH, "In float32, for pictures of one size, so that OpenVINO loads it too.")
    size: Size | None = option(None, "WxH", "That size. Default: the commonest of the training pictures.")
    product: str | None = option(None, "NAME", "Only this product passes. Default: any of the run's.")

    def model_post_init(self, context: Any) -> None:
        if self.size and not self.portable:
            raise RaysglError("--size is for --portable. The usual file takes pictures of any size.")
        super().model_post_init(context)


class ScoreOptions(ModelOptions, ReadingOptions, MachineOptions, OutputOptions):
    command = "score"

    maps: Location | None = option(
        None, "DIR", "For defects: write a heat map for each picture, in which 128 is the threshold."
    )
    report: Location | None = option(None, "FILE.html", "Write a page with the pictures, the worst first.")
