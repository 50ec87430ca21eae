"""`raysgl.load` against onnxruntime for one picture, and feeding a network that costs nothing.

Arguments choose among `latency`, `agreement`, `threads`, `budget` and `feeding`. The default is all.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

import raysgl
from benchmarks import feeding as loaders
from benchmarks.common import IN_PROCESS, data_folder, product_folders
from benchmarks.products import searched
from benchmarks.timing import in_turns, show_ratio, timed
from raysgl.features import backbones
from raysgl.features.encoder import prepared_in_processes
from raysgl.numerics import blocks
from raysgl.scoring.inspector import Inspector
from tests.scoring.runtimes import openvino_outputs, pixels_of


def compare(title: str, run: str, path: Path) -> None:
    models, image = raysgl.load(run), Image.open(path).convert("RGB")
    session = onnxruntime.InferenceSession(raysgl.export_model(run, out=f"{run}.onnx"))
    works = {
        "onnx": lambda: [session.run(None, {"image": np.asarray(image)[None]}) for _ in range(10)],
        "load": lambda: [models.score(image) for _ in range(10)],
    }
    sides = {name: partial(timed, work) for name, work in works.items()}
    in_turns(sides, 1)
    seconds = in_turns(sides)
    show_ratio(f"{title}: the time of load, over that of onnxruntime", seconds["load"], seconds["onnx"])


def latency(scratch: Path) -> None:
    product, folder = product_folders()["cookie"], data_folder() / "images/caltech10/train"
    photos = [path for name in ("ketch", "watch") for path in sorted((folder / name).iterdir())[:16]]
    labels = [path.parent.name for path in photos]
    raysgl.evaluate(product, out=scratch / "defects", methods="ensemble", **IN_PROCESS)
    compare("Defects", f"{scratch}/defects", next(product.glob("test/good/*")))
    raysgl.clean(photos, labels, out=scratch / "clean", **IN_PROCESS)
    compare("A cleaning", f"{scratch}/clean", photos[0])
    raysgl.evaluate(photos, labels, out=scratch / "categories", methods="ensemble", **IN_PROCESS)
    compare("Categories", f"{scratch}/categories", photos[0])


def agreement(scratch: Path) -> None:
    """Of every fourth test picture of `screw`. A portable file has float32 where the others have 8 bits."""
    product = product_folders()["screw"]
    run, paths = searched(product, 0), sorted(product.glob("test/*/*"))[::4]
    loaded = raysgl.load(run).score(paths)
    portable = raysgl.export_model(run, out=scratch / "portable.onnx", portable=True)
    flagged = {"score": raysgl.score(run, list(map(str, paths)), workers=0, quiet=True).scores["outlier"].to_numpy()}
    for name, file in {"ONNX": raysgl.export_model(run, out=scratch / "usual.onnx"), "portable": portable}.items():
        session = onnxruntime.InferenceSession(file)
        flagged[name] = np.array([session.run(["flagged"], {"image": one[None]})[0][0] for one in pixels_of(paths)])
    flagged["OpenVINO"] = np.concatenate([openvino_outputs(portable, part)["flagged"] for part in blocks(paths, 13)])
    for name, own in flagged.items():
        differing = loaded[own != loaded["outlier"]]
        gaps = (differing["score"] - differing["threshold"]).round(2).tolist()
        print(f"{name} differs from load on {len(differing)} of {len(paths)}, this far from the threshold: {gaps}")


def threads(scratch: Path) -> None:
    product = product_folders()["screw"]
    judge, paths = raysgl.load(searched(product, 0)).judge(), sorted(product.glob("test/*/*"))[:12]
    on_one_core, shared = Inspector(judge, "cpu"), Inspector(judge)
    with ThreadPoolExecutor(2) as two:
        works = {
            "one": lambda: list(on_one_core.inspect(paths)),
            "two": lambda: list(two.map(lambda half: list(shared.inspect(half)), [paths[::2], paths[1::2]])),
        }
        works["two"]()
        seconds = in_turns({name: partial(timed, work) for name, work in works.items()}, 2)
    show_ratio("Pictures a second on two threads, over one core's", seconds["one"], seconds["two"])


def budget(scratch: Path) -> None:
    """The time that the search gives for its pick, against the clock."""
    product = product_folders()["cookie"]
    for milliseconds in (400, 100):
        result = raysgl.search(product, budget=milliseconds, methods="ensemble", cache_dir=scratch, **IN_PROCESS)
        inspector, paths = Inspector(raysgl.load(result.out).judge(), "cpu"), sorted(product.glob("test/*/*"))[:15]
        took = np.median([timed(lambda path=path, own=inspector: next(own.inspect([path]))) for path in paths])
        print(f"With --budget {milliseconds}, a picture takes {1000 * took:.0f} ms.")


def feeding(scratch: Path) -> None:
    """Ours also hashes each file, and measures the picture for `clean`."""
    backbone = backbones.with_whole_frame(backbones.resolve(backbones.DEFAULT))

    def ours(files: list[str]) -> object:
        return list(prepared_in_processes(files, backbone))

    small = sorted(data_folder().glob("images/caltech10/train/*/*"))[:512]
    grain = np.random.default_rng(0).normal(0, 4, (1200, 1600, 1))
    for size in [(500, 375), (1600, 1200)]:
        paths = [scratch / f"{size[0]}-{number}.jpg" for number in range(32)]
        for path, source in zip(paths, small[::16], strict=True):
            enlarged = np.asarray(Image.open(source).convert("RGB").resize(size)) + grain[: size[1], : size[0]]
            Image.fromarray(enlarged.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        loaders.compare(
            f"Photographs of {size[0]} × {size[1]}", paths * (16 if size[0] < 1000 else 4), backbone, ours, len
        )


if __name__ == "__main__":
    parts = {"latency": latency, "agreement": agreement, "threads": threads, "budget": budget, "feeding": feeding}
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[1:] or parts:
            parts[name](Path(temporary))
