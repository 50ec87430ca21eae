"""The options of `clean`."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from raysgl.options import (
    SWITCH,
    BoxOptions,
    CacheOptions,
    LearningOptions,
    Location,
    RunOptions,
    ThresholdOptions,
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


class CleanOptions(ThresholdOptions, BoxOptions, CheckOptions, RunOptions):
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
