"""The interface of a check, and what it is given."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.findings import Kind, Report
from raysgl.cleaning.options import CheckOptions
from raysgl.compute.progress import Progress
from raysgl.compute.work import Pool
from raysgl.data.dataset import Dataset
from raysgl.data.formats.listing import describe_file
from raysgl.data.pixels import measures
from raysgl.features.cache import FeatureCache
from raysgl.options import DEFAULT_THRESHOLD
from raysgl.runs.folder import RunFolder

if TYPE_CHECKING:  # they need scikit-learn, which takes longer to import than a small `clean` to run
    from raysgl.scoring.categories import Models

IMAGE_COLUMNS = ["path", "category", "split", "content", "size", "pixels", "frames"]


class Check(ABC):
    """Looks for one family of faults. To add one, subclass this, and list it in `checks.registry`."""

    kinds: ClassVar[tuple[Kind, ...]]

    @abstractmethod
    def run(self, inspection: "Inspection") -> Report: ...


@dataclass
class Inspection:
    """A dataset under the checks. They know an image by its position in `images`, and `gather` gives it an id."""

    dataset: Dataset
    pool: Pool
    options: CheckOptions
    progress: Progress
    run: RunFolder | None = None  # where finished work is journalled
    earlier: RunFolder | None = None  # whose journal may be built on
    models: "Models | None" = None  # if given, these judge the images, and nothing is learned
    threshold: float = DEFAULT_THRESHOLD  # below it, an image fits one of those models
    cache: FeatureCache | None = None  # the one that gave the features
    _reports: dict[type[Check], Report] = field(default_factory=dict)

    @cached_property
    def readable(self) -> pd.DataFrame:
        """The images that have features. They come first in `images`."""
        images = self.dataset.table.reindex(columns=IMAGE_COLUMNS, fill_value=0).reset_index(drop=True)
        return images.assign(frames=images["frames"].clip(lower=1))

    @cached_property
    def images(self) -> pd.DataFrame:
        broken = [image for image in self.dataset.broken if image.content]
        if not broken:
            return self.readable
        unreadable = pd.DataFrame(broken).reindex(columns=IMAGE_COLUMNS, fill_value=0)
        return pd.concat([self.readable, unreadable], ignore_index=True)

    @cached_property
    def has_files(self) -> bool:
        """A feature file may name images that are not on this machine."""
        if self.dataset.root is None:
            return False
        sample = np.linspace(0, len(self.readable) - 1, 5).astype(int)
        return any(not describe_file("", location).problem for location in self.locations(sample))

    @property
    def has_measures(self) -> bool:
        signatures = self.dataset.signatures
        return signatures is not None and signatures.shape[1] == measures.SIZE

    def measures(self, positions: np.ndarray) -> np.ndarray:
        assert self.dataset.signatures is not None
        return np.asarray(self.dataset.signatures[self.dataset.table.index.to_numpy()[positions]])

    def features(self, positions: np.ndarray) -> np.ndarray:
        return self.dataset.take(self.dataset.table.index.to_numpy()[positions])

    def locations(self, positions: np.ndarray) -> list[str]:
        return [self.dataset.locate(path) for path in self.images["path"].iloc[positions].tolist()]

    def report_of(self, check: type[Check]) -> Report:
        """Checks may build on each other. Each runs once."""
        if check not in self._reports:
            self._reports[check] = check().run(self)
        return self._reports[check]
