"""The pictures that are learned from: as they are, or with flaws drawn into them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from shutil import rmtree

import numpy as np
from PIL import Image

from raysgl.data.backbone import Backbone
from raysgl.data.pixels import images, masks
from raysgl.detectors.members import Patches
from raysgl.features.flaws import with_flaws_in_blocks
from raysgl.features.patches import passes_of
from raysgl.features.region import Region, looked_at
from raysgl.features.tokens import PatchEmbedding, TokenStore
from raysgl.runs.session import Session
from raysgl.sampling import digest, rng_for
from raysgl.searching.defects.methods import Setting
from raysgl.searching.defects.products import Picture

FLAWS = 6  # in a block
BLOCK_SIDE = 640  # as the finest member sees it, so that flaws keep their size in patches


@dataclass(frozen=True)
class AugmentedPicture:
    """Without a seed, the picture is as it is, and a real defect has its own mask."""

    picture: Picture
    region: Region | None = None
    flaw_seed: int | None = None
    flaw_side: int = 0  # the largest size at which it may be seen. At every size it has the same flaws

    @property
    def key(self) -> str:
        region = self.region and self.region.to_json()
        own_masks = [images.content_of(mask) for mask in self.picture.masks if self.picture.defect]
        return digest(self.picture.content, self.picture.path, own_masks, region, self.flaw_seed, self.flaw_side)

    def read(self, backbone: Backbone) -> tuple[Image.Image, np.ndarray | None]:
        image = images.decode(images.read_file(self.picture.location), None, backbone.decoding).image
        image = looked_at(image, self.region)
        if self.flaw_seed is None:
            return image, self._own_mask()
        image = image.reduce(max(1, int((image.width * image.height) ** 0.5 / self.flaw_side / 1.2)))
        rng = rng_for(self.flaw_seed, self.picture.path)
        return with_flaws_in_blocks(image, blocks_along(self.flaw_side), FLAWS, rng)

    def _own_mask(self) -> np.ndarray | None:
        for location in self.picture.masks if self.picture.defect else ():
            with suppress(OSError, ValueError, images.UnreadableError):
                mask = Image.fromarray(masks.read_mask(location))
                return np.asarray(mask.crop(self.region.box_in(*mask.size)) if self.region else mask)
        return None


def blocks_along(flaw_side: int) -> int:
    return max(1, round(flaw_side / BLOCK_SIDE))


@dataclass(frozen=True)
class Views:
    """Pictures as members see them."""

    store: TokenStore
    backbones: Mapping[str, Backbone]  # by short name
    region: Region | None
    flaw_side: int

    def plain(self, pictures: Sequence[Picture]) -> list[AugmentedPicture]:
        return [AugmentedPicture(picture, self.region) for picture in pictures]

    def flawed(self, pictures: Sequence[Picture], seed: int) -> list[AugmentedPicture]:
        return [AugmentedPicture(picture, self.region, seed, self.flaw_side) for picture in pictures]

    def embed(self, members: Sequence[Setting], pictures: Sequence[AugmentedPicture]) -> None:
        for backbone in self._passes(members):
            self.store.embed(backbone, pictures)

    def forget(self, members: Sequence[Setting], pictures: Sequence[AugmentedPicture]) -> None:
        for backbone in self._passes(members):
            self.store.forget(backbone, pictures)

    def read(self, member: Setting, picture: AugmentedPicture) -> PatchEmbedding:
        return self.store.read(member.embedded_by(self.backbones), picture)

    def patches(self, member: Setting, pictures: Sequence[AugmentedPicture]) -> list[Patches]:
        return [self.read(member, picture).patches for picture in pictures]

    def flawed_tokens(self, member: Setting, pictures: Sequence[AugmentedPicture]) -> np.ndarray:
        """Those of the flawed patches, a row each."""
        embeddings = (self.read(member, picture) for picture in pictures)
        return np.concatenate([patches.tokens[is_flawed] for patches, is_flawed in embeddings], dtype=np.float32)

    def _passes(self, members: Sequence[Setting]) -> list[Backbone]:
        passes = passes_of([member.embedded_by(self.backbones) for member in members])
        return list({one.key: one for one in passes}.values())


@contextmanager
def scratch_store(session: Session) -> Iterator[TokenStore]:
    """Its folder is named after RUN, so a resumed search uses what a killed one left, and then removes it."""
    folder = session.options.cache / "scratch" / digest(session.run.location)
    try:
        yield TokenStore(folder, session.pool, session.progress)
    finally:
        rmtree(folder, ignore_errors=True)
