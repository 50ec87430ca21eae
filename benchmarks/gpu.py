"""`make test-gpu`: each CUDA path is checked against the CPU, and timed. Nothing is downloaded.

A part whose libraries are missing is skipped, with the reason. With the argument `cpu`, the parts are rehearsed on a
small scale without a GPU.
"""

import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import timed
from raysgl.detectors.training.plan import Job, Training
from raysgl.detectors.training.stack import train_stack
from raysgl.numerics import nearest, unit_rows

DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda"
SCALE = 1 if DEVICE == "cpu" else 20
OWN = (
    "pydantic",
    "platformdirs",
    "pandas",
    "pyarrow",
    "fsspec",
    "pi_heif",
    "imagecodecs",
    "tifffile",
    "transformers",
    "cv2",
)


def trainer(scratch: Path) -> None:
    """Against the compiled engine or, without Numba, against torch's own on the CPU."""
    rng = np.random.default_rng(0)
    rows, negatives = (rng.normal(size=(2, 256, 30)) @ rng.normal(size=(30, 384)) / 5).astype(np.float32)
    jobs = [Job(rows=rows, lam=lam, mu=0.5) for lam in np.logspace(-3, -1, 2 * SCALE)]
    stacks = {
        "dense": (jobs, Training(epochs=10)),
        "with negatives": ([replace(job, negatives=negatives, exposure=1.0) for job in jobs], Training(epochs=10)),
        "prototypes": (jobs, Training(hidden=32, epochs=10, learning_rate=1.0, winner_takes_all=True)),
    }
    for name, (stack, training) in stacks.items():
        on_cpu = partial(train_stack, stack, training, compiled=bool(find_spec("numba")))
        on_device = partial(train_stack, stack, training, device=DEVICE, compiled=False)
        expected, found = (
            [
                (nearest(rows, one.decoder)[1] if training.winner_takes_all else one.errors(rows)).mean()
                for one in side()
            ]
            for side in (on_cpu, on_device)
        )
        np.testing.assert_allclose(found, expected, rtol=0.03)
        print(f"  {len(stack)} networks, {name}: {timed(on_device):.2f} s, and {timed(on_cpu):.2f} s on the CPU")


def prepared(scratch: Path) -> tuple[str, Path]:
    """A DINOv2 with random weights, which on a GPU has the small one's size; and drawn parts."""
    from transformers import Dinov2Config, Dinov2Model

    from examples.drawn_parts import draw_product

    if not (scratch / "model").exists():
        width, layers = (48, 1) if DEVICE == "cpu" else (384, 12)
        torch.manual_seed(0)
        config = Dinov2Config(hidden_size=width, num_hidden_layers=layers, num_attention_heads=6)
        Dinov2Model(config).save_pretrained(scratch / "model")
        draw_product(scratch / "parts", 10 + SCALE, 2)
    return str(scratch / "model"), scratch / "parts"


def embedding(scratch: Path) -> None:
    from benchmarks.feeding import compare
    from raysgl.features import backbones
    from raysgl.features.encoder import embed_files
    from raysgl.features.networks import load_network

    model, parts = prepared(scratch)
    backbone, paths = backbones.with_whole_frame(backbones.resolve(model)), sorted(parts.glob("train/good/*"))
    found, expected = (
        unit_rows(embed_files(backbone, list(map(str, paths[:8])), device=device).records["vector"])
        for device in (DEVICE, "cpu")
    )
    np.testing.assert_array_less(0.999, (found * expected).sum(axis=1))
    network = load_network(backbone).to(DEVICE)

    def plainly(batch: torch.Tensor) -> torch.Tensor:
        with torch.inference_mode(), torch.autocast(DEVICE, torch.float16, enabled=DEVICE != "cpu"):
            return network(batch.to(DEVICE)).float().cpu()

    compare(
        "  Against a DataLoader",
        paths * SCALE * (1 + SCALE // 4),
        backbone,
        partial(embed_files, backbone, device=DEVICE),
        plainly,
    )


def defects(scratch: Path) -> None:
    """Patch tokens, in a batch and alone, and a member whose folds train as one stack."""
    from PIL import Image
    from sklearn.metrics import roc_auc_score

    from raysgl.detectors.defects import log_of_worst
    from raysgl.detectors.members import Recipe, cross_fit
    from raysgl.detectors.prototypes import PatchADAE
    from raysgl.features import backbones
    from raysgl.features.patches import embed_patches, for_patches, layer_choices

    model, parts = prepared(scratch)
    backbone = backbones.resolve(model)
    backbone = for_patches(backbone, 224, layer_choices(backbone)[0])
    train, test = sorted(parts.glob("train/good/*")), sorted(parts.glob("test/*/*"))
    tokens, areas = {}, {}

    def detect(device: str) -> None:
        patches = [bands.patches() for bands in embed_patches(backbone, list(map(Image.open, [*train, *test])), device)]
        tokens[device] = patches[0].rows()
        recipe, everything = Recipe(PatchADAE(), 50_000, has_layout=True, seed=0).on(device), np.arange(len(train))
        member = cross_fit(recipe, patches[: len(train)], tokens[device][:0], everything, is_final=True).member
        scores = [log_of_worst(member.log_errors(picture).patches.ravel(), 5) for picture in patches[len(train) :]]
        areas[device] = roc_auc_score([path.parent.name != "good" for path in test], scores)

    pictures = list(map(Image.open, test[:4]))
    together, alone = embed_patches(backbone, pictures, DEVICE)[-1], embed_patches(backbone, pictures[-1:], DEVICE)[0]
    np.testing.assert_array_less(0.998, (together.patches().rows() * alone.patches().rows()).sum(axis=1))

    seconds = {device: timed(partial(detect, device)) for device in {DEVICE, "cpu"}}
    np.testing.assert_array_less(0.99, (tokens[DEVICE] * tokens["cpu"]).sum(axis=1))
    np.testing.assert_allclose(areas[DEVICE], areas["cpu"], atol=0.1)
    for device, took in seconds.items():
        print(f"  On {device}: AUC {areas[device]:.3f}, in {took:.1f} s")


def search(scratch: Path, workers: int = 0) -> None:
    """A whole search for defects. Its saved model must give the same scores on the CPU."""
    import raysgl

    model, parts = prepared(scratch)
    options = {"backbone": model, "sizes": 224, "generations": 1, "population": 4, "methods": "prototypes"}
    machines = {"workers": workers, "tracking": False, "quiet": True, "cache_dir": scratch / "cache"}
    found = raysgl.search(parts, out=scratch / f"run-{workers}", **options, **machines)
    if workers:
        assert DEVICE in {worker["device"] for worker in found.summary["workers"]}, "No actor used the GPU."
    test = sorted(parts.glob("test/good/*"))
    on_device = raysgl.score(found.out, test, workers=0, quiet=True).scores["score"]
    np.testing.assert_allclose(raysgl.load(found.out).score(test)["score"], on_device, atol=0.5)
    print(f"  Seconds by stage: {found.summary['seconds']}")


PARTS: dict[str, tuple[Callable[[Path], None], tuple[str, ...]]] = {
    "The trainer": (trainer, ()),
    "The embedding": (embedding, (*OWN, "torchvision")),
    "A detector of defects": (defects, (*OWN, "numba")),
    "A search for defects": (search, (*OWN, "pymoo", "mlflow", "ray")),
    "The same on an actor": (partial(search, workers=1), (*OWN, "pymoo", "mlflow", "ray")),
}


def main() -> None:
    if DEVICE == "cuda" and not torch.cuda.is_available():
        raise SystemExit("torch finds no GPU here, so nothing was checked.")
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        for title, (part, needs) in PARTS.items():
            missing = [name for name in needs if not find_spec(name)]
            print(f"{title}: skipped, for want of {', '.join(missing)}" if missing else title, flush=True)
            try:
                if not missing:
                    part(Path(scratch))
            except Exception:  # the other parts are still worth their time on the GPU
                traceback.print_exc()
                failed.append(title)
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
