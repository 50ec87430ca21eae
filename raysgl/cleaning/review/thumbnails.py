"""Small pictures for the page. A run keeps those that it has made, by their files' content."""

import contextlib
import io
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np

from raysgl.compute.progress import Progress
from raysgl.compute.work import Failure, Pool, Task, task_parts
from raysgl.data.pixels import images
from raysgl.data.pixels.decoding import Decoding
from raysgl.runs.folder import RunFolder

SIDE = 256
ARCHIVE = "thumbnails.zip"
SECONDS = 0.01  # for a picture, on one core


def thumbnail(location: str, side: int, decoding: Decoding) -> bytes:
    """A JPEG of the picture as the backbone saw it. A file that cannot be read gives no bytes."""
    try:
        image = images.decode(images.read_file(location), side * 2 // 3, decoding).image
        image.thumbnail((side, side))
    except (images.UnreadableError, OSError, MemoryError):
        return b""
    image.info.clear()
    file = io.BytesIO()
    image.save(file, "JPEG", quality=72 if side <= SIDE < 4 * max(image.size) else 92)
    return file.getvalue()


def make_thumbnails(locations: Sequence[str], decoding: Decoding) -> list[bytes]:
    """A worker's task."""
    return [thumbnail(location, SIDE, decoding) for location in locations]


def stored_thumbnails(run: RunFolder) -> dict[str, bytes]:
    if run.had(ARCHIVE):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(run.read(ARCHIVE))) as archive:
            return {content: archive.read(content) for content in archive.namelist()}
    return {}


def gather_thumbnails(
    wanted: Mapping[str, str], decoding: Decoding, pool: Pool, run: RunFolder, progress: Progress
) -> dict[str, bytes]:
    """`wanted` has each content's location."""
    made = {content: data for content, data in stored_thumbnails(run).items() if content in wanted}
    missing = [content for content in wanted if not made.get(content)]
    parts = [part.tolist() for part in task_parts(np.array(missing), SECONDS)]
    tasks = [
        Task(part, make_thumbnails, ([wanted[content] for content in part], decoding), seconds=SECONDS * len(part))
        for part in parts
    ]
    with progress.bar("Thumbnails", len(missing), "images") as advance:
        for part, outcome in pool.map(tasks):
            made |= {} if isinstance(outcome, Failure) else dict(zip(part, outcome, strict=True))
            advance(len(part))
    if missing:
        with run.writing(ARCHIVE) as file, zipfile.ZipFile(file, "w") as archive:
            for content, data in sorted(made.items()):
                archive.writestr(content, data)
    return made
