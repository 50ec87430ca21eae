"""A dataset's boxes as one table, in pixels, with their crops' features."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Inspection
from raysgl.cleaning.checks.boxes.embedding import BoxEmbedder, Source
from raysgl.cleaning.checks.boxes.geometry import OUTSIDE, problems
from raysgl.data.annotations import CORNERS, NO_BOX, Annotations, Box
from raysgl.data.items import box_content

COLUMNS = {"picture": int, "box": int, "category": str, "problem": str, "is_crowd": bool} | dict.fromkeys(
    CORNERS, float
)
SIZE = ["width", "height"]
SIZE_SLACK = 2  # pixels
MANY_OUTSIDE, OUTSIDE_SHARE = 12, 0.2  # of the boxes


@dataclass(frozen=True)
class Boxes:
    table: pd.DataFrame  # COLUMNS, with `picture` as a position among the images, its SIZE, and `vector`
    sizes: np.ndarray  # of each picture
    embedder: BoxEmbedder
    contradictions: dict[int, str]  # by picture, why its boxes are not judged

    @classmethod
    def of(cls, inspection: Inspection) -> "Boxes":
        annotations, images = inspection.dataset.annotations, inspection.readable
        assert annotations is not None
        by_picture = [annotations.boxes.get(path, []) for path in images["path"].tolist()]
        sources = [
            Source(
                inspection.dataset.locate(path),
                content,
                annotations.sizes.get(path),
                [box.corners for box in own if _is_embedded(box)],
                annotations.in_shares,
            )
            for path, content, own in zip(images["path"], images["content"], by_picture, strict=True)
        ]
        embedder = BoxEmbedder(inspection, sources)
        crops = embedder.crops()
        sizes = np.array([picture.size for picture in crops])
        rows = [
            (picture, number, box.category, box.problem, box.is_crowd, *box.corners)
            for picture, own in enumerate(by_picture)
            for number, box in enumerate(own)
        ]
        table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
        table[SIZE] = sizes[table["picture"]]
        if annotations.in_shares:
            table[CORNERS] *= np.tile(table[SIZE], 2)
        vectors = (vector.tobytes() for picture in crops for vector in picture.features)
        table["vector"] = [next(vectors) if _is_embedded(box) else b"" for own in by_picture for box in own]
        misshapen = problems(table[CORNERS].to_numpy(), table[SIZE].to_numpy())
        table["problem"] = table["problem"].where(table["problem"] != "", misshapen)
        contradictions = _contradictions(
            annotations, images["path"].tolist(), sizes, table[misshapen == OUTSIDE], len(table)
        )
        is_unjudged = table["picture"].isin(list(contradictions))
        table = table.assign(problem=table["problem"].mask(is_unjudged, ""), is_crowd=table["is_crowd"] | is_unjudged)
        return cls(table, sizes, embedder, contradictions)

    @property
    def valid(self) -> pd.DataFrame:
        """Those that are judged."""
        return self.table[(self.table["problem"] == "") & ~self.table["is_crowd"]]


def _contradictions(
    annotations: Annotations, paths: list[str], sizes: np.ndarray, outside: pd.DataFrame, box_count: int
) -> dict[int, str]:
    """Where the annotations are about another picture, or mean their numbers otherwise, no one box is to blame."""
    found = {}
    if len(outside) >= max(MANY_OUTSIDE, OUTSIDE_SHARE * box_count):
        why = "so many lie outside their pictures that their numbers must mean something else"
        found = dict.fromkeys(range(len(paths)), why)
    for picture, (path, size) in enumerate(zip(paths, sizes, strict=True)):
        stated = annotations.sizes.get(path, size)
        if min(stated) > 0 and np.abs(np.subtract(stated, size, dtype=float)).max() > SIZE_SLACK:
            found[picture] = "their annotations state another size than the pictures have"
        elif path in annotations.contradictions:
            found[picture] = annotations.contradictions[path]
    return found


def in_shares(boxes: pd.DataFrame) -> np.ndarray:
    return (boxes[CORNERS].to_numpy() / np.tile(boxes[SIZE], 2)).clip(0, 1)


def as_items(boxes: pd.DataFrame, images: pd.DataFrame) -> pd.DataFrame:
    """`boxes` name their pictures by position in `images`."""
    items = images.iloc[boxes["picture"]][["path", "split", "content"]].reset_index(drop=True)
    items = items.join(boxes[["category", "box", *CORNERS, *SIZE, "vector"]].round(2).reset_index(drop=True))
    repeats: Counter[tuple[str, str]] = Counter()
    contents = []
    for path, picture, number, *corners in items[["path", "content", "box", *CORNERS]].itertuples(index=False):
        key = path, box_content(picture, tuple(corners))
        contents.append(box_content(picture, tuple(corners), NO_BOX if number == NO_BOX else repeats[key]))
        repeats[key] += 1
    return items.assign(content=pd.Series(contents, dtype=str), size=0, pixels=0, frames=1)


def _is_embedded(box: Box) -> bool:
    return not box.problem and not box.is_crowd
