"""The options of `clean` and `score`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from raysgl.options import (
    ANY_CASE,
    DEFAULT_THRESHOLD,
    SWITCH,
    CacheOptions,
    LearningOptions,
    Location,
    MachineOptions,
    Options,
    OutputOptions,
    ReadingOptions,
    RunOptions,
    option,
)


def _with_place_for_name(prompt: str) -> str:
    if "{}" not in prompt:
        raise ValueError("a text with {} where the name goes")
    return prompt


class CheckOptions(CacheOptions, LearningOptions):
    heading = "Finding"

    names: bool = option(False, SWITCH, "Also ask an image-text model whether images show their category's name.")
    prompt: Annotated[str, AfterValidator(_with_place_for_name)] | None = option(
        None, "TEXT", 'How to word a name for --names, such as "a photo of {}, a kind of bird".'
    )
    names_model: Location = option(
        "google/siglip-base-patch16-224", "NAME", "The SigLIP model for --names, or its folder."
    )


class ThresholdOptions(Options):
    threshold: float = option(DEFAULT_THRESHOLD, "P", "Flag images from this probability on.", ge=0, le=1)


class CleanOptions(ThresholdOptions, CheckOptions, RunOptions):
    command = "clean"
    heading = "Finding"
    exclusive = (("threshold", "contamination"),)

    contamination: float | None = option(
        None, "X", "In place of a threshold, flag this share of the images, the likeliest first.", ge=0, le=1
    )
    decisions: Location | None = option(None, "FILE", "Decisions to add to the run's. They overrule the flags.")
    against: Location | None = option(
        None, "RUN", "Judge DATA, a new batch, by this cleaned dataset, and with its options."
    )
    exact: bool = option(False, SWITCH, "Run the backbone in full, rather than a quicker form of DINOv2 on a CPU.")

    @classmethod
    def implied_by(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        return {"names": True} if "prompt" in given else {}


class ModelOptions(ThresholdOptions):
    command = "export-model"

    method: Annotated[str, ANY_CASE] | None = option(
        None, "NAME", "Any saved method. Default: the one that the run chose."
    )


class ScoreOptions(ModelOptions, ReadingOptions, MachineOptions, OutputOptions):
    command = "score"

    backbone: Location | None = option(None, "NAME", "Where the run's backbone is now. Default: where it was.")
