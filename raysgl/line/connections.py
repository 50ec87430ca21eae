"""A line's sources and sinks, from its options. An address may hold a secret anywhere after its host."""

import os
import re
from collections.abc import Mapping
from typing import Any, Protocol

from raysgl.data.storage.files import absolute
from raysgl.errors import RaysglError
from raysgl.line.cameras import Camera, VideoFile
from raysgl.line.folder import WatchedFolder
from raysgl.line.options import ServeOptions
from raysgl.line.sinks import Delivery, Mqtt, Webhook
from raysgl.line.station import Station
from raysgl.sampling import digest
from raysgl.urls import HIDDEN, is_url, shown_url

ADDRESSES = ("camera", "webhook", "mqtt")
REMEMBERED = ("watch", *ADDRESSES, "port", "room", "threshold", "false_alarms", "method", "min_area", "cache_dir")
_PLAIN_PATH = re.compile(r"(/[A-Za-z_.-]{0,15}\d{0,4})*")


class Connection(Protocol):
    def run(self) -> None:
        """Until the station stops."""


def without_secret(address: str) -> str:
    """A path of short words is taken to hold none."""
    if not is_url(address):
        return address
    scheme, _, rest = shown_url(address).partition("://")
    host, path = re.split(r"(?=[/?#]|$)", rest, maxsplit=1)
    return f"{scheme}://{host}{path if _PLAIN_PATH.fullmatch(path) else '/' + HIDDEN}"


def to_remember(options: ServeOptions) -> dict[str, Any]:
    """For `serve LINE`. An address with a secret is only noted, so that its absence is noticed."""
    values = options.model_dump(mode="json", include=set(REMEMBERED), exclude_none=True)
    values["watch"] = list(map(absolute, options.watch))
    values |= {
        key: [absolute(one) if os.path.isfile(one) else without_secret(one) for one in values[key]] for key in ADDRESSES
    }
    return values | ({"cache_dir": absolute(options.cache_dir)} if options.cache_dir else {})


def connections_of(options: ServeOptions, station: Station) -> list[Connection]:
    connections: list[Connection] = [WatchedFolder(os.path.abspath(folder), station) for folder in options.watch]
    for kind in ADDRESSES:
        for address, name in _named(getattr(options, kind)).items():
            if HIDDEN in address:
                message = f"{name} is not connected, since its secret is not stored. Give --{kind} again."
                station.alarms.set("camera" if kind == "camera" else "sink", name, message)
            elif kind != "camera":
                sink = Webhook(address) if kind == "webhook" else Mqtt(address)
                connections.append(Delivery(sink, digest(name), name, station))
            else:
                connections.append((VideoFile if os.path.isfile(address) else Camera)(address, name, station))
    return connections


def check_sources(given: Mapping[str, Any], options: ServeOptions, line: str) -> None:
    """Only a source that is given now must be there. A remembered one that is away raises an alarm."""
    folders = [os.path.realpath(folder) for folder in options.watch]
    for shown, folder in zip(options.watch, folders, strict=True):
        if "watch" in given and not os.path.isdir(folder):
            raise RaysglError(f"--watch {shown} is no folder. Make it first.")
        others = [os.path.realpath(line), *(other for other in folders if other is not folder)]
        if any(f"{other}{os.sep}".startswith(f"{folder}{os.sep}") for other in others):
            raise RaysglError(f"--watch {shown} holds LINE, or another watched folder. Keep them apart.")
    for source in options.camera if "camera" in given else ():
        if not (source.isdecimal() or is_url(source) or source.startswith("/dev/") or os.path.isfile(source)):
            raise RaysglError("--camera must be a video file, an address such as rtsp://host/path, or a number.")


def _named(addresses: tuple[str, ...]) -> dict[str, str]:
    names: dict[str, str] = {}
    for address in addresses:
        name = without_secret(address).replace(f"{HIDDEN}@", "") if is_url(address) else os.path.basename(address)
        names[address] = f"{name} ({len(names) + 1})" if name in names.values() else name
    return names
