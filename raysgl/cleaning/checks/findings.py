"""What checks say: findings about images, and notes about categories."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from raysgl.data.items import NO_ITEM


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    detail: str  # the sentence of a finding that brings none of its own; it may name {related}
    removed: bool = False  # by default, from the threshold on
    graded: bool = False  # raised from the threshold on, and not removed. Findings of other kinds are all raised
    reason: str = ""  # in scores.csv, if the name will not do


@dataclass(frozen=True)
class Findings:
    """Findings of one kind. The fields after `images` have a value for each image, or one for all."""

    kind: Kind
    images: np.ndarray  # positions in `Inspection.images`
    score: np.ndarray | float = 1.0
    related: Sequence[str] | np.ndarray | str = ""  # a category
    other: np.ndarray | int = NO_ITEM  # or the position of a related image
    detail: Sequence[str] | np.ndarray | str = ""
    partial: np.ndarray | bool = False  # a copy that shows less than the other image, and so cannot stand in for it

    def table(self) -> pd.DataFrame:
        """`unlearned` keeps the score, which the user's decisions may later move."""
        table = pd.DataFrame({"item": np.asarray(self.images, dtype=np.int64)})
        table = table.assign(kind=self.kind.name, score=self.score, related=self.related, other=self.other)
        table = table.assign(detail=self.detail, partial=self.partial, unlearned=table["score"].astype(float))
        return table.astype({"kind": str, "score": float, "related": str, "other": int, "detail": str, "partial": bool})


@dataclass(frozen=True)
class Note:
    """A finding about some categories or, with none, about the whole dataset. The message says what to do."""

    kind: str
    message: str
    categories: Sequence[str] = ()


@dataclass
class Judgement:
    """How well each readable image belongs where it is filed."""

    score: np.ndarray  # higher is stranger, and NaN is not judged
    best: np.ndarray  # for an image that is filed under no known category, the one that it is most like
    unjudged: dict[str, str] = field(default_factory=dict)  # by category, why not
    shares: dict[str, float] = field(default_factory=dict)  # by category, the estimated share that does not belong
    unasked_from: float = 0  # a flagged image with a lower probability waits for a review


@dataclass
class Report:
    """What one check found."""

    findings: list[Findings] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by category
    judgement: Judgement | None = None
    boxes: pd.DataFrame | None = None  # further items, whose positions follow the images'
    sizes: np.ndarray | None = None  # with those: each readable image's width and height, as its boxes take them

    def images_of(self, kind: Kind) -> np.ndarray:
        parts = [findings.images for findings in self.findings if findings.kind == kind]
        return np.concatenate([np.empty(0, dtype=int), *parts])
