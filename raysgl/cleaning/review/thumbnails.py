"""Small pictures for the page. A run keeps those that it has made, by their files' content."""

import contextlib
import io
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from raysgl.compute.work import Failure, Task, task_parts
from raysgl.data.annotations import Corners, Size
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.thumbnails import SIDE, annotated_thumbnail, thumbnail
from raysgl.runs.folder import RunFolder
from raysgl.runs.session import Session

ARCHIVE = "thumbnails.zip"
SECONDS = 0.01  # for a picture, on one core


@dataclass(frozen=True)
class Subject:
    """A picture. With boxes, it has the size that they take, and a box has a window in it."""

    location: str
    size: Size | None = None
    window: Corners | None = None

    def thumbnail(self, side: int, decoding: Decoding) -> bytes:
        if self.size is None:
            return thumbnail(self.location, side, decoding)
        return annotated_thumbnail(self.location, side, decoding, self.size, self.window)


def make_thumbnails(subjects: Sequence[Subject], decoding: Decoding) -> list[bytes]:
    """A worker's task."""
    return [subject.thumbnail(SIDE, decoding) for subject in subjects]


def stored_thumbnails(run: RunFolder) -> dict[str, bytes]:
    if run.had(ARCHIVE):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(run.read(ARCHIVE))) as archive:
            return {content: archive.read(content) for content in archive.namelist()}
    return {}


def gather_thumbnails(wanted: Mapping[str, Subject], decoding: Decoding, session: Session) -> dict[str, bytes]:
    """Both are by content."""
    stored = stored_thumbnails(session.run)
    with session.open_cache() as cache:
        known = {content: stored.get(content) or (cache and cache.blob(content + decoding.key)) for content in wanted}
        missing = [content for content in wanted if not known[content]]
        tasks = [
            Task(
                part.tolist(),
                make_thumbnails,
                ([wanted[content] for content in part], decoding),
                seconds=SECONDS * len(part),
            )
            for part in task_parts(np.array(missing), SECONDS)
        ]
        made: dict[str, bytes] = {}
        with session.progress.bar("Thumbnails", len(missing), "images") as advance:
            for part, outcome in session.pool.map(tasks):
                made |= {} if isinstance(outcome, Failure) else dict(zip(part, outcome, strict=True))
                advance(len(part))
        if cache:
            cache.put_blobs({content + decoding.key: jpeg for content, jpeg in made.items()})
    jpegs = {content: jpeg for content, jpeg in sorted((known | made).items()) if jpeg}
    if jpegs:
        with session.run.writing(ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
            for content, jpeg in jpegs.items():
                archive.writestr(content, jpeg)
    return jpegs
