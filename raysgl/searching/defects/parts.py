"""Parts are counted, not files: of the pictures of one part, one is used."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans

from raysgl.compute.work import Pool, Task, result
from raysgl.data.copies.groups import components
from raysgl.data.copies.parts import PartFinder
from raysgl.data.pixels.decoding import Decoding
from raysgl.numerics import blocks
from raysgl.runs.session import Session
from raysgl.sampling import digest
from raysgl.searching.defects.products import LeftOut, Picture, Product, Why

PICTURES_FOR_A_KIND, MOST_KINDS = 4, 32


def one_picture_for_each_part(product: Product, decoding: Decoding, session: Session) -> Product:
    """What is in the test and outside it too leaves the test. A picture that is also filed as a defect is not good."""
    defective = {picture.content: picture for picture in [*product.defects, *product.test] if picture.defect}
    left_out = [
        LeftOut(picture.path, Why.KNOWN_DEFECT, defective[picture.content].path)
        for picture in [*product.train, *product.good]
        if picture.content in defective
    ]
    good = [picture for picture in [*product.train, *product.good] if picture.content not in defective]
    for outside, is_defect in ((good, False), (product.defects, True)):
        tested = [picture for picture in product.test if bool(picture.defect) == is_defect]
        left_out += _repeats(outside, tested, decoding, session) if outside else []

    repeated = {entry.path for entry in left_out if entry.why != Why.LEAKED}
    leaked = {entry.path for entry in left_out if entry.why == Why.LEAKED}
    train, good, defects = (
        [picture for picture in some if picture.path not in repeated]
        for some in (product.train, product.good, product.defects)
    )
    test = [picture for picture in product.test if picture.path not in leaked]
    return replace(product, train=train, good=good, defects=defects, test=test, left_out=left_out)


def _repeats(outside: list[Picture], tested: list[Picture], decoding: Decoding, session: Session) -> list[LeftOut]:
    pictures, count = [*outside, *tested], len(outside)
    key = digest([picture.content for picture in pictures], count)
    if (pairs := session.run.recall("parts", key)) is None:
        pairs = _pairs_of_one_part(pictures, count, decoding, session.pool)
        if pairs:
            session.run.remember("parts", key, pairs)
    parts = components([pair for pair in pairs if max(pair) < count], count)
    first_of = {part: number for number, part in reversed(list(enumerate(parts)))}
    repeats = [
        LeftOut(picture.path, Why.SAME_PART, outside[first_of[part]].path)
        for picture, part in zip(outside, parts, strict=True)
        if outside[first_of[part]] is not picture
    ]
    sources = {max(pair): min(pair) for pair in pairs if max(pair) >= count}
    leaks = [
        LeftOut(pictures[leak].path, Why.LEAKED, pictures[source].path) for leak, source in sorted(sources.items())
    ]
    return repeats + leaks


def _pairs_of_one_part(pictures: list[Picture], count: int, decoding: Decoding, pool: Pool) -> list[tuple[int, int]]:
    """The first `count` pictures are outside the test. Files with the same bytes are compared once."""
    first_with: dict[str, int] = {}
    pairs = []
    for number, picture in enumerate(pictures):
        first = first_with.setdefault(picture.content, number) if number < count else first_with.get(picture.content)
        if first not in (None, number):
            pairs.append((first, number))
    repeats = {number for _, number in pairs}
    known, others = (
        [number for number in span if number not in repeats] for span in (range(count), range(count, len(pictures)))
    )
    sketches = np.stack([picture.sketch for picture in pictures])
    finder = PartFinder([picture.location for picture in pictures], sketches, decoding, partial(_map_parts, pool))
    return [*pairs, *finder.pairs(np.array(known), np.array(others, int))]


def _map_parts(pool: Pool, function: Callable[..., list[Any]], items: list[Any], seconds: float) -> list[Any]:
    parts = blocks(items, max(1, min(round(1 / seconds), -(-len(items) // 2))))
    tasks = [Task(number, function, (part,), seconds=seconds * len(part)) for number, part in enumerate(parts)]
    outcomes = dict(pool.map(tasks))
    return [one for number in range(len(parts)) for one in result(outcomes[number], "Comparing pictures")]


def covering(pictures: list[Picture], count: int) -> list[Picture]:
    """`count` of them, in their order. Each look has a share by the root of its count, so that rare ones are there."""
    if len(pictures) <= count:
        return pictures
    looks = np.stack([picture.sketch.ravel() for picture in pictures]).astype(np.float32)
    clusters = int(np.clip(count // PICTURES_FOR_A_KIND, 2, MOST_KINDS))
    kinds = KMeans(clusters, n_init=1, max_iter=20, random_state=0).fit_predict(looks)
    ranks = pd.Series(kinds).groupby(kinds).cumcount().to_numpy()
    chosen = np.argsort(ranks / np.sqrt(np.bincount(kinds)[kinds]), kind="stable")[:count]
    return [pictures[number] for number in np.sort(chosen)]
