"""The features of each box's crop, and the patch tokens of each picture: from the cache, or else from the pool."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from raysgl.cleaning.checks.base import Inspection
from raysgl.compute.work import Task, result
from raysgl.data.annotations import Corners, Size
from raysgl.data.backbone import Backbone
from raysgl.data.pixels.annotated import read_annotated, widened
from raysgl.features import backbones
from raysgl.features.encoder import GPU_BATCH, embed_squares
from raysgl.features.patches import for_patches, layer_choices
from raysgl.features.resizing import Span, resized
from raysgl.features.tokens import TokenStore
from raysgl.numerics import blocks
from raysgl.sampling import digest

MARGIN = 0.1  # around a box, in its crop
CROP_SIDES = {2: 224, 4: 168, 8: 112}  # up to so many boxes in a picture, which then costs about two embeddings
SMALLEST_CROP = 84
TOKEN_SIDE = 336  # 448 finds a few more small objects, in nearly twice the time
PICTURES_IN_A_TASK = 12


@dataclass(frozen=True)
class Source:
    """A picture, and some of its boxes as they are written."""

    location: str
    content: str
    stated: Size | None
    corners: Sequence[Corners]
    in_shares: bool

    @property
    def key(self) -> str:
        return digest(self.content, self.stated)

    def read(self, backbone: Backbone) -> tuple[Image.Image, None]:
        return read_annotated(self.location, self.stated, backbone.decoding), None


@dataclass(frozen=True)
class Crops:
    size: Size  # of the picture
    features: list[np.ndarray]  # of each box


def embed_crops(backbone: Backbone, sources: Sequence[Source], *, device: str = "cpu") -> list[Crops]:
    """A worker's task."""
    found = []
    for source in sources:
        image, _ = source.read(backbone)
        sides = np.array(image.size * 2 if source.in_shares else (1,) * 4)
        windows = [widened(tuple(sides * corners), MARGIN, image.size) for corners in source.corners]
        features: list[np.ndarray] = []
        for batch in blocks(windows, GPU_BATCH):
            crops = [_crop(image, window, backbone) for window in batch]
            features += list(embed_squares(backbone, crops, device).astype(np.float16))
        found.append(Crops(image.size, features))
    return found


def _crop(image: Image.Image, window: Corners, backbone: Backbone) -> np.ndarray:
    (left, top, right, bottom), (width, height) = window, backbone.size
    return np.asarray(resized(image, Span(left, right, width), Span(top, bottom, height), backbone.filter))


class BoxEmbedder:
    """A picture is known by its position in `sources`."""

    def __init__(self, inspection: Inspection, sources: Sequence[Source]) -> None:
        assert inspection.dataset.backbone is not None
        self._inspection, self._sources, self._backbone = inspection, sources, inspection.dataset.backbone

    def crops(self) -> list[Crops]:
        backbone, cache = self._crop_backbone(), self._inspection.cache
        found, wanted = [], {}
        for number, source in enumerate(self._sources):
            size, *vectors = (cache.blob(key) if cache else b"" for key in _crop_keys(backbone, source))
            width, height = np.frombuffer(size or bytes(8), np.int32).tolist()
            found.append(Crops((width, height), [np.frombuffer(vector, np.float16) for vector in vectors]))
            missing = [corners for corners, vector in zip(source.corners, vectors, strict=True) if not vector]
            if missing or not size:
                wanted[number] = replace(source, corners=missing)
        for number, crops in self._embedded_crops(backbone, wanted):
            fresh = iter(crops.features)
            found[number] = Crops(
                crops.size, [known if known.size else next(fresh) for known in found[number].features]
            )
            if cache:
                blobs = (array.tobytes() for array in (np.array(crops.size, np.int32), *crops.features))
                cache.put_blobs(dict(zip(_crop_keys(backbone, wanted[number]), blobs, strict=True)))
        return found

    def tokens(self, numbers: Sequence[int], *, keep: bool) -> Iterator[tuple[int, np.ndarray]]:
        """In any order. They are large, so only with `keep` do they go to the cache."""
        inspection = self._inspection
        folder = inspection.cache.token_folder if inspection.cache else None
        store = TokenStore(folder, inspection.pool, inspection.progress)
        sources = [self._sources[number] for number in numbers]
        for position, patches in store.stream(self.token_backbone(), sources, keep=keep):
            yield numbers[position], patches.tokens

    def token_backbone(self) -> Backbone:
        """Raises if it has no patch tokens. A transformer's last layers know best what a patch is part of."""
        layers, depth = layer_choices(self._backbone)[0], self._backbone.depth
        if depth > 1:
            layers = (depth - 1, depth)
        return for_patches(self._backbone, TOKEN_SIDE, layers)

    def _crop_backbone(self) -> Backbone:
        if not backbones.takes_any_size(self._backbone):
            return self._backbone
        each = np.mean([len(source.corners) for source in self._sources])
        return replace(
            self._backbone, side=next((side for most, side in CROP_SIDES.items() if each <= most), SMALLEST_CROP)
        )

    def _embedded_crops(self, backbone: Backbone, wanted: dict[int, Source]) -> Iterator[tuple[int, Crops]]:
        tasks, torch = [], backbone.uses_torch
        for part in blocks(list(wanted), PICTURES_IN_A_TASK):
            sources = [wanted[number] for number in part]
            seconds = 2 * backbone.cost * len(part)
            tasks.append(Task(part, embed_crops, (backbone, sources), gpu=torch, torch=torch, seconds=seconds))
        with self._inspection.progress.bar("Boxes", len(wanted), "images") as advance:
            for part, outcome in self._inspection.pool.map(tasks):
                yield from zip(part, result(outcome, "Boxes"), strict=True)
                advance(len(part))


def _crop_keys(backbone: Backbone, source: Source) -> list[str]:
    """That of the picture's size, and one for each box."""
    picture = digest(backbone.side, backbone.decoding.key, source.key)
    return [picture, *(f"{picture} {source.in_shares} {corners}" for corners in source.corners)]
