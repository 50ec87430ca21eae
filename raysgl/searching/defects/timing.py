"""What each member costs on one core. Each is measured once, and kept in the cache and in the run's journal."""

import platform
import time
from collections.abc import Callable, Sequence

import numpy as np

from raysgl.compute.work import Task, result
from raysgl.data.backbone import Backbone
from raysgl.data.pixels import images
from raysgl.detectors.prototypes import PatchADAE
from raysgl.features.cache import open_cache
from raysgl.features.patches import embed_patches
from raysgl.features.region import Region, looked_at
from raysgl.numerics import nearest
from raysgl.runs.session import Session
from raysgl.sampling import digest
from raysgl.searching.defects.augmentation import Views
from raysgl.searching.defects.methods import Ensemble, Setting
from raysgl.searching.defects.products import Picture

TIMED_UNITS = 2000
TURNS, ENOUGH_SECONDS = 3, 1.0
FILE, PASS, MEMBER, UNITS = range(4)  # what `time_pass` gives


def time_pass(backbone: Backbone, location: str, region: Region | None) -> list[float]:
    """A worker's task: the seconds to read a file, to embed it, for a member's share of the rest, and for its units."""
    picture = looked_at(images.decode(images.read_file(location), None, backbone.decoding).image, region)
    (bands,) = embed_patches(backbone, [picture])
    rows, rng = bands.patches().rows(), np.random.default_rng(0)
    projection = rng.standard_normal((rows.shape[1], min(PatchADAE.n_components, rows.shape[1])), np.float32)
    projected, prototypes = rows @ projection, rng.standard_normal((TIMED_UNITS, projection.shape[1]), np.float32)

    def as_a_member() -> object:
        patches = bands.patches()
        return patches.rows() @ projection, patches.cells(), patches.mean_token()

    works: list[Callable[[], object]] = [
        lambda: looked_at(images.decode(images.read_file(location), None, backbone.decoding).image, region),
        lambda: embed_patches(backbone, [picture]),
        as_a_member,
        lambda: nearest(projected, prototypes),
    ]
    return list(map(_least_seconds, works))


def _least_seconds(work: Callable[[], object]) -> float:
    """This thread's, whatever else runs."""
    seconds: list[float] = []
    while len(seconds) < TURNS and sum(seconds) < ENOUGH_SECONDS:
        start = time.thread_time()
        work()
        seconds.append(time.thread_time() - start)
    return max(min(seconds), 1e-5)


class Timings:
    def __init__(self, views: Views, picture: Picture, rounds: int, session: Session) -> None:
        self._views, self._picture, self._rounds, self._session = views, picture, rounds, session
        self._known: dict[str, list[float]] = session.run.recall("timings", "0000") or {}

    def milliseconds(self, ensemble: Ensemble) -> float:
        """From a file to its verdict. Members of one backbone and size share the deepest one's pass."""
        self.measure(ensemble)
        times = [self._known[self._key(member)] for member in ensemble]
        passes: dict[tuple[str, int], float] = {}
        for member, own in zip(ensemble, times, strict=True):
            passes[member.backbone, member.size] = max(passes.get((member.backbone, member.size), 0), own[PASS])
        units = [member.hidden * self._rounds / TIMED_UNITS for member in ensemble]
        of_members = sum(own[MEMBER] + share * own[UNITS] for own, share in zip(times, units, strict=True))
        return round(1000 * (min(own[FILE] for own in times) + sum(passes.values()) + of_members), 2)

    def measure(self, members: Sequence[Setting]) -> None:
        wanted = {self._key(member): member for member in members if self._key(member) not in self._known}
        if not wanted:
            return
        with open_cache(self._session.options.cache, "timings", self._session.progress) as cache:
            self._known |= {key: np.frombuffer(blob).tolist() for key in wanted if (blob := cache.blob(key))}
            tasks = []
            for key in sorted(wanted.keys() - self._known.keys()):
                backbone = wanted[key].embedded_by(self._views.backbones)
                arguments = (backbone, self._picture.location, self._views.region)
                tasks.append(Task(key, time_pass, arguments, backbone.seconds, torch=backbone.uses_torch))
            for key, outcome in self._session.pool.map(tasks):
                self._known[key] = result(outcome, "Timing")
                cache.put_blobs({key: np.array(self._known[key]).tobytes()})

    def journal(self) -> None:
        self._session.run.remember("timings", "0000", self._known)

    def _key(self, member: Setting) -> str:
        region = self._views.region and self._views.region.to_json()
        return digest(platform.node(), member.embedded_by(self._views.backbones).key, self._picture.content, region)
