"""The features of each box's crop, and the patch tokens of each picture: from the cache, or else from the pool."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raysgl.cleaning.checks.base import Inspection
from raysgl.compute.work import Task, result
from raysgl.data.annotations import Corners, Size
from raysgl.data.backbone import Backbone
from raysgl.data.pixels.annotated import read_annotated, widened
from raysgl.features import backbones
from raysgl.features.encoder import GPU_BATCH, embed_squares
from raysgl.features.patches import embed_patches, for_patches, layer_choices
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


@dataclass(frozen=True)
class Crops:
    size: Size  # of the picture
    features: list[np.ndarray]  # of each box


def embed_crops(backbone: Backbone, sources: Sequence[Source], *, device: str = "cpu") -> list[Crops]:
    """A worker's task."""
    found = []
    for source in sources:
        image = read_annotated(source.location, source.stated, backbone.decoding)
        sides = np.array(image.size * 2 if source.in_shares else (1,) * 4)
        windows = [widened(tuple(sides * corners), MARGIN, image.size) for corners in source.corners]
        features: list[np.ndarray] = []
        for start in range(0, len(windows), GPU_BATCH):
            crops = [
                image.resize(backbone.size, backbone.filter, window, 3) for window in windows[start : start + GPU_BATCH]
            ]
            features += list(embed_squares(backbone, list(map(np.asarray, crops)), device).astype(np.float16))
        found.append(Crops(image.size, features))
    return found


def embed_tokens(backbone: Backbone, sources: Sequence[Source], *, device: str = "cpu") -> list[np.ndarray]:
    """A worker's task. Each is (rows, columns, features)."""
    pictures = (read_annotated(source.location, source.stated, backbone.decoding) for source in sources)
    return [embed_patches(backbone, picture, device).patches().tokens for picture in pictures]


class Eyes:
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
        for number, crops in self._computed("Boxes", embed_crops, backbone, wanted):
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
        backbone, cache, wanted = self.token_backbone(), self._inspection.cache, {}
        for number in numbers:
            if data := cache and cache.blob(_key(backbone, self._sources[number])):
                yield number, np.load(io.BytesIO(data))
            else:
                wanted[number] = self._sources[number]
        for number, tokens in self._computed("Patches", embed_tokens, backbone, wanted):
            if cache and keep:
                np.save(file := io.BytesIO(), tokens)
                cache.put_blobs({_key(backbone, wanted[number]): file.getvalue()})
            yield number, tokens

    def token_backbone(self) -> Backbone:
        """Raises if it has no patch tokens. A transformer's last layers know best what a patch is part of."""
        layers = layer_choices(self._backbone)[0]
        if self._backbone.library == "transformers" and len(layers) > 1:
            last = layers[-1] * 6 // 5
            layers = (last - 1, last)
        return for_patches(self._backbone, TOKEN_SIDE, layers)

    def _crop_backbone(self) -> Backbone:
        if not backbones.takes_any_size(self._backbone):
            return self._backbone
        each = np.mean([len(source.corners) for source in self._sources])
        return replace(
            self._backbone, side=next((side for most, side in CROP_SIDES.items() if each <= most), SMALLEST_CROP)
        )

    def _computed(
        self, title: str, function: Callable[..., list[Any]], backbone: Backbone, wanted: dict[int, Source]
    ) -> Iterator[tuple[int, Any]]:
        numbers, tasks = list(wanted), []
        is_torch = backbone.name != backbones.PIXELS and not backbone.engine
        seconds = PICTURES_IN_A_TASK * (0.01 if backbone.name == backbones.PIXELS else 0.2)
        for start in range(0, len(numbers), PICTURES_IN_A_TASK):
            part = numbers[start : start + PICTURES_IN_A_TASK]
            arguments = (backbone, [wanted[number] for number in part])
            tasks.append(Task(part, function, arguments, gpu=is_torch, torch=is_torch, seconds=seconds))
        with self._inspection.progress.bar(title, len(numbers), "images") as advance:
            for part, outcome in self._inspection.pool.map(tasks):
                yield from zip(part, result(outcome, title), strict=True)
                advance(len(part))


def _key(backbone: Backbone, source: Source) -> str:
    return digest(backbone.side, list(backbone.layers), backbone.decoding.key, source.content, source.stated)


def _crop_keys(backbone: Backbone, source: Source) -> list[str]:
    """That of the picture's size, and one for each box."""
    picture = _key(backbone, source)
    return [picture, *(f"{picture} {source.in_shares} {corners}" for corners in source.corners)]
