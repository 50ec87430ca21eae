"""The options of `serve`, `learn` and `compare`."""

from typing import Annotated, Any

from pydantic import BeforeValidator

from raysgl.errors import RaysglError
from raysgl.options import (
    REPEATED,
    SWITCH,
    Location,
    MachineOptions,
    ModelOptions,
    OutputOptions,
    ReadingOptions,
    TrackingOptions,
    option,
)


def _several(value: Any) -> list[Any]:
    """Not split at commas, which a URL may hold."""
    return list(dict.fromkeys(value)) if isinstance(value, list | tuple) else [value]


Places = Annotated[tuple[Location, ...], BeforeValidator(_several)]


class ServeOptions(ModelOptions, MachineOptions, OutputOptions):
    command = "serve"

    watch: Places = option((), "DIR", "Judge each picture that appears in this folder.", **REPEATED)
    camera: Places = option((), "SOURCE", "A video file, an RTSP address, or a USB camera's number.", **REPEATED)
    webhook: Places = option((), "URL", "POST each verdict there.", **REPEATED)
    mqtt: Places = option((), "URL", "Publish each verdict there, as in mqtt://host/topic.", **REPEATED)
    port: int = option(8000, "N", "The port; 0 for a free one.", ge=0, le=65535)
    host: str = option("127.0.0.1", "ADDRESS", "Where to listen; 0.0.0.0 for every network.")
    room: float = option(5.0, "GB", "The most that kept pictures take on the disk, marked ones aside.", ge=0, le=10**6)

    def model_post_init(self, context: Any) -> None:
        for name, schemes in {"webhook": ("http://", "https://"), "mqtt": ("mqtt://", "mqtts://")}.items():
            if not all(url.startswith(schemes) for url in getattr(self, name)):
                raise RaysglError(f"--{name} must start with {' or '.join(schemes)}.")
        super().model_post_init(context)


class LearnOptions(TrackingOptions, OutputOptions):
    command = "learn"

    data: Location | None = option(None, "DATA", "For a run of an older release: its DATA, if that has moved.")
    overwrite: bool = option(False, SWITCH, "Replace what an earlier `learn` wrote to NEW_RUN.")


class CompareOptions(ReadingOptions, OutputOptions):
    command = "compare"
