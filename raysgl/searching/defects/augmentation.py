"""The pictures that are learned from: as they are, or with flaws drawn into them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from shutil import rmtree

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.data.pixels import images
from raysgl.features.flaws import with_flaws
from raysgl.features.tokens import TokenStore
from raysgl.runs.session import Session
from raysgl.sampling import digest, rng_for
from raysgl.searching.defects.products import Picture

FLAWS = 6  # in a picture


@dataclass(frozen=True)
class AugmentedPicture:
    """Without a seed, the picture is as it is."""

    picture: Picture
    flaw_seed: int | None = None

    @property
    def key(self) -> str:
        return digest(self.picture.content, self.picture.path, self.flaw_seed)

    def read(self, backbone: Backbone) -> tuple[Image.Image, np.ndarray | None]:
        image = images.decode(images.read_file(self.picture.location), None, backbone.decoding).image
        if self.flaw_seed is None:
            return image, None
        image = image.reduce(max(1, int((image.width * image.height) ** 0.5 / backbone.side / 1.2)))
        return with_flaws(image, FLAWS, rng_for(self.flaw_seed, self.picture.path))


def flawed_tokens(store: TokenStore, backbone: Backbone, pictures: Sequence[AugmentedPicture]) -> np.ndarray:
    """Those of the flawed patches, a row each."""
    embeddings = (store.read(backbone, picture) for picture in pictures)
    return np.concatenate([patches.tokens[is_flawed] for patches, is_flawed in embeddings], dtype=np.float32)


@contextmanager
def scratch_store(session: Session) -> Iterator[TokenStore]:
    """Its folder is named after RUN, so a resumed search uses what a killed one left, and then removes it."""
    folder = session.options.cache / "scratch" / digest(session.run.location)
    try:
        yield TokenStore(folder, session.pool, session.progress)
    finally:
        rmtree(folder, ignore_errors=True)
