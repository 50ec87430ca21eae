"""The first stage of the task `defects`: read the pictures, and settle what each is for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.data.backbone import PIXELS, Backbone
from raysgl.data.dataset import Dataset
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding
from raysgl.features import backbones
from raysgl.features.choosing import choose_backbone, quickest_for_patches
from raysgl.features.embedding import embed_dataset
from raysgl.features.patches import layer_choices
from raysgl.features.region import Region
from raysgl.features.resizing import Size
from raysgl.features.tokens import TokenStore
from raysgl.options import TaskName
from raysgl.runs.files import SKIPPED
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import report_skipped
from raysgl.runs.session import Session, open_session
from raysgl.runs.stored import recorded_backbone
from raysgl.sampling import digest
from raysgl.searching import logs
from raysgl.searching.defects.augmentation import Views, scratch_store
from raysgl.searching.defects.methods import check_methods
from raysgl.searching.defects.parts import one_picture_for_each_part
from raysgl.searching.defects.products import Product, large_enough, products_of, with_good_test_pictures
from raysgl.searching.options import DetectorOptions
from raysgl.searching.task_defaults import FOR_DEFECTS


@dataclass(frozen=True)
class Inputs:
    dataset: Dataset
    backbones: dict[str, Backbone]  # by short name, the run's own first
    products: dict[str, Product]
    too_small: dict[str, str]
    skipped: pd.DataFrame
    store: TokenStore
    picture_size: Size  # the commonest in training
    region: Region | None

    @property
    def backbone(self) -> Backbone:
        return next(iter(self.backbones.values()))

    @property
    def side(self) -> float:
        """Of a square with the area that is looked at in a usual picture."""
        side = float(np.median([product.side for product in self.products.values()]))
        if self.region is None:
            return side
        left, top, right, bottom = self.region.box
        return side * ((right - left) * (bottom - top) / np.prod(self.region.frame)) ** 0.5

    def views(self, largest_size: int) -> Views:
        return Views(self.store, self.backbones, self.region, largest_size)


@contextmanager
def opened(
    listed: Dataset, out: str, options: DetectorOptions, further_backbones: Sequence[str], progress: Progress
) -> Iterator[tuple[Session, Inputs]]:
    """Whatever can be refused is refused before any long work."""
    check_methods(options.methods or ())
    listed, negatives = listed.only(options.categories), _list_negatives(options, progress)
    large_enough(products_of(listed, negatives, options.seed), listed.name)
    recorded = recorded_backbone(out, options)
    own = choose_backbone(listed, options, recorded)
    assert own is not None
    chosen = [own, *(backbones.resolve(name, downloads=options.downloads) for name in further_backbones)]
    for backbone in chosen:
        layer_choices(backbone)  # it refuses one without patch tokens
    with open_session(listed, own, out, options, progress) as session, scratch_store(session) as store:
        with session.stage("read"):
            dataset = _read(listed, own.decoding, session)
            chosen = [one if one == recorded else quickest_for_patches(one, options, session.pool) for one in chosen]
            chosen = [backbone.with_decoding(dataset.decoding) for backbone in chosen]
            session.record_backbone(chosen[0])
            negatives = negatives and _read(negatives, dataset.decoding, session)
            products = products_of(dataset, negatives, options.seed)
            size = _commonest_size(products, dataset.decoding)
            region = Region.parse(options.region, size) if options.region else None
            facts = {"data_negatives": negatives and negatives.fingerprint()}
            session.record_data(dataset, facts | {"data_region": region and digest(region.to_json())})
            products = [one_picture_for_each_part(product, dataset.decoding, session) for product in products]
        logs.log_options(session, options, FOR_DEFECTS.unused)
        trained, too_small = large_enough(list(map(with_good_test_pictures, products)), dataset.name)
        dataset.skipped += negatives.skipped if negatives else []
        for name, reason in too_small.items():
            dataset.skipped += [(path, reason) for path in dataset.table["path"][dataset.table["category"] == name]]
            progress.warn(f"Not trained: {reason}.")
        skipped = report_skipped(dataset, f"{session.run}/{SKIPPED}", progress)
        by_name = {backbones.short_name(backbone): backbone for backbone in chosen}
        yield session, Inputs(dataset, by_name, trained, too_small, skipped, store, size, region)


def _list_negatives(options: DetectorOptions, progress: Progress) -> Dataset | None:
    if options.negatives is None:
        return None
    return list_data(options.negatives, options.for_another_data(), progress, task=TaskName.DEFECTS)


def _read(listed: Dataset, decoding: Decoding, session: Session) -> Dataset:
    """Every file is decoded once, without the network: for its hash and size, and to skip those that cannot be used."""
    plain = backbones.resolve(PIXELS).with_decoding(decoding)
    return embed_dataset(listed, plain, session.options.cache, session.pool, session.progress, title="Reading")


def _size_of(location: str, decoding: Decoding) -> Size:
    return images.decode(images.read_file(location), None, decoding).image.size


def _commonest_size(products: list[Product], decoding: Decoding) -> Size:
    """Of a few pictures with the commonest number of pixels, since they may lie either way."""
    pictures = [picture for product in products for picture in product.train]
    if not pictures:
        return 1, 1
    ((pixels, _),) = Counter(picture.pixels for picture in pictures).most_common(1)
    sample = sorted(picture.location for picture in pictures if picture.pixels == pixels)[:5]
    return Counter(_size_of(location, decoding) for location in sample).most_common(1)[0][0]
