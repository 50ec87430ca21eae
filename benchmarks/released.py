"""Today's code against the first release, each with its defaults, on the same cores.

Arguments choose among `first`, `driver` and `search`. The default is all.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.common import data_folder, feature_files
from benchmarks.shards import write_files, write_shards
from benchmarks.timing import TURNS, in_turns, show_ratio, spread, timed

RELEASE = "1d5912d"
ROOT = Path(__file__).parents[1]
DRIVER_IMAGES = 100_000

Codes = dict[str, Path]  # the folder that holds each side's package


def python(code: Path, folder: Path, *args: object) -> str:
    """Each side has its own folder, and so its own MLflow store."""
    folder.mkdir(parents=True, exist_ok=True)
    env = os.environ | {"PYTHONPATH": str(code)}
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, cwd=folder, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def command_seconds(code: Path, folder: Path, *args: object) -> float:
    out = tempfile.mkdtemp(dir=folder.parent)
    return timed(lambda: python(code, folder, "-m", "raysgl", *args, "--out", out, "--quiet"))


def compare(title: str, side: Callable[[str], float], codes: Codes, turns: int = TURNS) -> None:
    seconds = in_turns({name: partial(side, name) for name in codes}, turns)
    show_ratio(title, seconds["released"], seconds["today"])


def first(scratch: Path, codes: Codes) -> None:
    photographs, folders = data_folder() / "images/imagenette/train", {}

    def cached(name: str) -> float:
        return command_seconds(codes[name], folders[name], "clean", photographs, "--cache-dir", folders[name] / "cache")

    def fresh(name: str) -> float:
        folders[name] = Path(tempfile.mkdtemp(dir=scratch))
        return cached(name)

    compare("A first clean of 2,000 photographs", fresh, codes)
    compare("The same with cached features", cached, codes, 3)


def driver(scratch: Path, codes: Codes) -> None:
    def side(name: str, data: Path) -> float:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        return 1e6 * float(python(codes[name], folder, ROOT / "benchmarks/driver_time.py", data)) / DRIVER_IMAGES

    files, shards = write_files(scratch / "files", DRIVER_IMAGES), write_shards(scratch / "shards", DRIVER_IMAGES)
    sides = {
        "released, files": partial(side, "released", files),
        "files": partial(side, "today", files),
        "shards": partial(side, "today", shards),
    }
    for name, times in in_turns(sides).items():
        print(f"The driver's processor time for an image, {name}: {spread(times, ' µs')}", flush=True)


def search(scratch: Path, codes: Codes) -> None:
    data = feature_files()["cifar10-dinov2-small"]
    compare("A default search", lambda name: command_seconds(codes[name], scratch / name, "search", data), codes)


def main() -> None:
    parts = {"first": first, "driver": driver, "search": search}
    with tempfile.TemporaryDirectory() as temporary:
        (released := Path(temporary, "release")).mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "raysgl"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
        codes = {"released": released, "today": ROOT}
        for code in codes.values():  # Numba compiles the trainer once for each copy of it
            warming = ["search", "digits", "--generations", 1, "--methods", "adae", "--workers", 0, "--no-tracking"]
            command_seconds(code, Path(temporary, "warming"), *warming)
        for part in sys.argv[1:] or parts:
            parts[part](Path(temporary), codes)


if __name__ == "__main__":
    main()
