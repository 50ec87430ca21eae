"""Small datasets, and ways to run the command."""

import contextlib
import csv
import functools
import http.server
import itertools
import os
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]
RAYSGL = [sys.executable, "-m", "raysgl"]
LOCAL = {"workers": 0, "tracking": False, "quiet": True}
TINY = {"rounds": 2, "epochs": 4, "hidden": 4}
SMALL_PARTS = {"backbone": "pixels", "sizes": 280, "population": 3, "generations": 1, "hidden": 120}
TINY_SEARCH = {**TINY, "population": 6, "generations": 2, "methods": "adae-plus,adae-sgl,rocsvm,knn"}


def flags(options):
    words = []
    for key, value in options.items():
        name = key.replace("_", "-")
        words += [f"--{'' if value else 'no-'}{name}"] if isinstance(value, bool) else [f"--{name}", str(value)]
    return words


def run(*args, check=True, **settings):
    done = subprocess.run([*RAYSGL, *map(str, args)], capture_output=True, text=True, timeout=300, **settings)
    assert not check or done.returncode == 0, done.stderr
    return done


def imported_by(code, **settings):
    script = f"import sys, raysgl; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True, **settings).split())


def blobs(sizes=(60, 60, 60), width=48, seed=0, apart=1.0):
    """Embedding-like rows, and their categories c0, c1, …"""
    rng = np.random.default_rng(seed)
    parts = [
        apart * rng.normal(size=width)
        + 0.25 * rng.normal(size=(size, 3)) @ rng.normal(size=(3, width))
        + 0.3 * rng.normal(size=(size, width))
        for size in sizes
    ]
    return np.concatenate(parts).astype(np.float32), np.repeat([f"c{n}" for n in range(len(sizes))], sizes)


def picture(kind, number, side=48, grain=28):
    """Those of one kind share most of their colours. Each has its own texture, so that they are not one shot."""
    own = np.random.default_rng([kind, number, 1])
    pattern = 0.7 * np.random.default_rng(kind).random((5, 5, 3)) + 0.3 * own.random((5, 5, 3))
    texture = own.uniform(-grain, grain, (12, 12)).astype(np.float32)
    colours, texture = (
        np.asarray(Image.fromarray(values).resize((side, side), Image.Resampling.BICUBIC))
        for values in ((255 * pattern).astype(np.uint8), texture)
    )
    return Image.fromarray((colours + texture[..., None]).clip(0, 255).astype(np.uint8))


def save(image, path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **settings)
    return path


def photo_folder(root, names=("cat", "dog", "fox"), count=24):
    for kind, name in enumerate(names):
        for number in range(count):
            save(picture(kind, number), root / name / f"{name}{number}.png")
    return root


def dirty_folder(root):
    """With a misfiled picture, a foreign one, and a smaller copy."""
    photo_folder(root)
    save(picture(1, 99), root / "cat" / "really-a-dog.png")
    save(picture(7, 0), root / "dog" / "junk.png")
    save(picture(2, 0).resize((24, 24)), root / "fox" / "copy.jpg", quality=90)
    return root


def contents(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


_FIRST_PORT = 20_000 + 500 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 24)
_ports = itertools.cycle(range(_FIRST_PORT, _FIRST_PORT + 500))


def free_port():
    """From this process's own ports, above Ray's and below the system's. The system would give one out twice."""
    for port in itertools.islice(_ports, 500):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no port is free")


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def answers(url):
    with contextlib.suppress(OSError), urllib.request.urlopen(url, timeout=2):
        return True
    return False


def decide(result, choices, file="decisions.csv"):
    """Write a decisions file. A choice is keep, reject, or refile and a category."""
    images = result.scores.set_index("path")
    with open(file, "w", newline="") as output:
        rows = csv.writer(output)
        rows.writerow(["path", "category", "decision", "to", "content"])
        for path, choice in choices.items():
            decision, _, to = choice.partition(" ")
            rows.writerow([path, images["category"][path], decision, to, images["content"][path]])
    return file


@contextlib.contextmanager
def serving(folder, handler=http.server.SimpleHTTPRequestHandler):
    """The URL of a folder, on loopback."""
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(quiet, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
