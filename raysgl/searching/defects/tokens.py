"""The tokens of the pictures that are learned from. The driver keeps them in temporary files, not in memory."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool, Task, result
from raysgl.data.backbone import Backbone
from raysgl.data.pixels import images
from raysgl.detectors.defects import Patches
from raysgl.features.backbones import PIXELS
from raysgl.features.flaws import with_flaws
from raysgl.features.patches import Bands, bands_of, embed_patches, grid_of
from raysgl.sampling import digest, rng_for
from raysgl.searching.defects.products import Picture

FLAWS = 6  # in a picture
FLAWED_SHARE = 0.1  # of a patch's pixels, from which it counts as flawed
TASK_SECONDS = 3


@dataclass(frozen=True)
class View:
    """A picture as it is or, with a seed, with synthetic flaws."""

    picture: Picture
    flaw_seed: int | None = None


@dataclass(frozen=True)
class Seen:
    patches: Patches
    is_flawed: np.ndarray  # for each patch


def read_picture(location: str, backbone: Backbone) -> Image.Image:
    return images.decode(images.read_file(location), None, backbone.decoding).image


def uses_torch(backbone: Backbone) -> bool:
    return backbone.name != PIXELS and not backbone.engine


def pictures_in_a_task(backbone: Backbone) -> int:
    return max(1, int(TASK_SECONDS / (0.15 * (backbone.side / 364) ** 2)))


def embed_views(backbone: Backbone, views: Sequence[View], *, device: str = "cpu") -> list[tuple[Bands, np.ndarray]]:
    """A worker's task. Each comes with a mask of its flawed patches."""
    embedded = []
    for view in views:
        image = read_picture(view.picture.location, backbone)
        grid = grid_of(image.size, backbone.side)
        is_flawed = np.zeros(grid, dtype=bool)
        if view.flaw_seed is not None:
            image = image.reduce(max(1, int((image.width * image.height) ** 0.5 / backbone.side / 1.2)))
            image, mask = with_flaws(image, FLAWS, rng_for(view.flaw_seed, view.picture.path))
            shares = Image.fromarray(mask.astype(np.float32)).resize(grid[::-1], Image.Resampling.BOX)
            is_flawed = np.asarray(shares) > FLAWED_SHARE
        embedded.append((embed_patches(backbone, image, device), is_flawed))
    return embedded


class TokenStore:
    """Each view is embedded once at each size. Later requests may ask for any of the layers that it has."""

    def __init__(self, folder: Path, pool: Pool, progress: Progress) -> None:
        self._folder, self._pool, self._progress = folder, pool, progress
        self._layers: dict[tuple[View, int], Sequence[int]] = {}

    def embed(self, backbone: Backbone, views: Iterable[View]) -> None:
        wanted = set(backbone.layers)
        missing = [
            view for view in dict.fromkeys(views) if not wanted <= {*self._layers.get((view, backbone.side), ())}
        ]
        size, torch = pictures_in_a_task(backbone), uses_torch(backbone)
        parts = [missing[start : start + size] for start in range(0, len(missing), size)]
        tasks = [Task(part, embed_views, (backbone, part), gpu=torch, torch=torch) for part in parts]
        with self._progress.bar(f"Embedding at {backbone.side} pixels", len(missing), "images") as advance:
            for part, outcome in self._pool.map(tasks):
                for view, (bands, is_flawed) in zip(part, result(outcome, "Embedding"), strict=True):
                    np.savez(
                        self._file(view, backbone.side), tokens=bands.tokens, colours=bands.colours, is_flawed=is_flawed
                    )
                    self._layers[view, backbone.side] = backbone.layers
                advance(len(part))

    def read(self, backbone: Backbone, view: View) -> Seen:
        with np.load(self._file(view, backbone.side)) as file:
            chosen = bands_of(backbone.layers, self._layers[view, backbone.side])
            return Seen(Bands(file["tokens"], file["colours"]).patches(chosen), file["is_flawed"])

    def flaws(self, backbone: Backbone, views: Sequence[View]) -> np.ndarray:
        """The flawed patches' tokens, a row each."""
        seen = map(self.read, itertools.repeat(backbone), views)
        return np.concatenate([one.patches.tokens[one.is_flawed] for one in seen], dtype=np.float32)

    def forget(self, pictures: Iterable[Picture]) -> None:
        done = set(pictures)
        for view, side in [key for key in self._layers if key[0].picture in done]:
            self._file(view, side).unlink()
            del self._layers[view, side]

    def _file(self, view: View, side: int) -> Path:
        return self._folder / f"{digest(repr(view), side)}.npz"
