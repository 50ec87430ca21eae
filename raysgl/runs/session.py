"""What `search`, `evaluate` and `clean` share: the locked RUN, the pool, the tracker, and the summary."""

import importlib.metadata
import posixpath
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

from raysgl import __version__
from raysgl.compute.jobs import check_lasting
from raysgl.compute.pool import LazyPool, open_pool
from raysgl.compute.progress import Progress
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.data.storage import files
from raysgl.errors import RaysglError, some_of
from raysgl.features.backbones import short_name
from raysgl.features.cache import FeatureCache, open_cache
from raysgl.features.embedding import embed_dataset
from raysgl.options import RunOptions, TrackingOptions
from raysgl.runs.files import FORMAT, SKIPPED, SUMMARY
from raysgl.runs.folder import RunFolder
from raysgl.runs.origin import Origin, same_place
from raysgl.runs.stored import options_to_store
from raysgl.runs.tracking.stores import embedded_path, resolve_uri
from raysgl.runs.tracking.tracker import Tracker
from raysgl.urls import shown_url

LIBRARIES = ("torch", "numpy", "numba", "scikit-learn", "pymoo", "ray", "mlflow", "timm", "transformers", "pillow")


def tracking_uri(options: TrackingOptions) -> str | None:
    if not options.tracking:
        return None
    uri = resolve_uri(options.tracking_uri)
    if path := embedded_path(uri):
        check_lasting(str(path), "--tracking-uri", "http://127.0.0.1:5000")
        files.check_writable(str(path), folder=False)
    return uri


@dataclass
class Session:
    options: RunOptions
    run: RunFolder
    pool: LazyPool
    tracker: Tracker
    progress: Progress
    follows_data: bool  # a later command may bring RUN up to date with a DATA that has changed
    is_update: bool  # and this one does
    shared_params: dict[str, Any]  # repeated on every MLflow run, for the compare view
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage. Starting Ray, which happens within the first that needs it, is counted apart."""
        start, starting = time.perf_counter(), self.pool.seconds_starting
        yield
        self.seconds[name] = round(time.perf_counter() - start - (self.pool.seconds_starting - starting), 3)

    def embed(self, listed: Dataset, backbone: Backbone | None) -> Dataset:
        with self.stage("embed"):
            self.record_backbone(backbone)
            dataset = embed_dataset(listed, backbone, self.options.cache, self.pool, self.progress)
            self.record_backbone(backbone and dataset.backbone)  # with the levels of any deep images
        # A file's features can be replaced, under the same names and hashes.
        self.record_data(dataset, {} if backbone else {"data_features": dataset.features_fingerprint()})
        self.tracker.log(params={"features": dataset.width})
        return dataset

    def record_data(self, dataset: Dataset, facts: Mapping[str, Any]) -> None:
        """Once the files have been read. `facts` are whatever else the run's work depends on."""
        fingerprint = dataset.fingerprint()
        self.run.recognise(dataset)
        (self.run.renew if self.is_update else self.run.require)({"data_content": fingerprint, **facts})
        if self.follows_data:  # a parameter could not follow it
            self.tracker.log(tags={"fingerprint": fingerprint})
        else:
            self.tracker.log(params={"fingerprint": fingerprint, "images": len(dataset.table)})
        self.tracker.log_dataset(dataset.name, fingerprint, shown_url(dataset.source or dataset.name))

    def record_backbone(self, backbone: Backbone | None) -> None:
        self.run.marker.backbone = backbone.record() if backbone else None
        self.run.save_marker()

    def open_cache(self) -> AbstractContextManager[FeatureCache | None]:
        """The one that gave the features, if they were embedded here."""
        backbone = Backbone.from_json(self.run.marker.backbone)
        return open_cache(self.options.cache, backbone.key, self.progress) if backbone else nullcontext()

    def summary(self, dataset: Dataset, failures: Mapping[str, str]) -> dict[str, Any]:
        """What every command's summary opens with."""
        data = {
            "name": dataset.name,
            "location": dataset.root and shown_url(dataset.root),
            "is_folder": dataset.is_folder,
            "form": dataset.account.form,
            "filing": dataset.filing.value,
            "images": len(dataset.table),
            "categories": int(dataset.table["category"].nunique()),
            "fingerprint": self.run.marker.started_with["data_content"],
        }
        return {
            "format": FORMAT,
            "command": self.options.command,
            "id": self.run.marker.id,
            "config": self.options.record() | {"backbone": self.shared_params["backbone"]},
            "versions": {"raysgl": __version__} | {name: importlib.metadata.version(name) for name in LIBRARIES},
            "data": data,
            "backbone": dataset.backbone and dataset.backbone.record(),
            "failed": dict(failures),
        }

    @contextmanager
    def publishing(self, summary: dict[str, Any], skipped: pd.DataFrame) -> Iterator[None]:
        """The files that are written in this block replace the run's results in one step, with this summary."""
        with self.run.change():
            with self.stage("report"):
                self.run.write_table(SKIPPED, skipped)
                yield
            self.seconds["start_ray"] = round(self.pool.seconds_starting, 3)
            workers = [asdict(worker) for worker in self.pool.workers()]
            summary |= {"seconds": self.seconds, "workers": workers, "mlflow_run_id": None}
            self.run.write_json(SUMMARY, summary)

    def finish(
        self, summary: dict[str, Any], artifacts: list[str], model_metrics: Mapping[str, float] | None = None
    ) -> None:
        """Wait for MLflow, which with `model_metrics` gets the model too. Failed categories then raise."""
        self.tracker.attach(self.run.location, [*artifacts, "report.html", SKIPPED, SUMMARY], model_metrics)
        self.pool.close()
        with self.stage("log"):
            summary["mlflow_run_id"] = self.tracker.finish(failed=bool(summary["failed"]))
        self.run.write_json(SUMMARY, summary)
        if failed := summary["failed"]:
            names, first = some_of(map(repr, failed), 10), next(iter(failed.values()))
            raise RaysglError(
                f"Failed on {names} ({first.rstrip('.')}). The other categories' results are in {self.run}."
            )


@contextmanager
def open_session(
    listed: Dataset,
    backbone: Backbone | None,
    out: str,
    options: RunOptions,
    progress: Progress,
    *,
    follows_data: bool = False,
    impatient: bool = False,
) -> Iterator[Session]:
    """With `follows_data`, a run whose DATA has changed is updated. `impatient` is as for `LazyPool`."""
    uri, run = tracking_uri(options), RunFolder(out)
    if listed.is_folder and run.location == listed.root:
        raise RaysglError("--out cannot be DATA itself. Give it a folder of its own.")
    with run.locked(waits=True):
        is_update = follows_data and not options.overwrite and _is_about(run, listed)
        _begin(run, listed, backbone, options, is_update=is_update)
        with (
            Tracker(uri, options.experiment, run.marker.id, progress) as tracker,
            open_pool(options, progress, run.location, impatient=impatient) as pool,
        ):
            params = _parameters(listed, backbone or listed.backbone, run, options)
            tracker.log(name=params["search"], params=params, tags={"out": str(run), "raysgl.version": __version__})
            tracker.mark_replaced(run.marker.replaces)
            yield Session(options, run, pool, tracker, progress, follows_data, is_update, params)


def _parameters(dataset: Dataset, backbone: Backbone | None, run: RunFolder, options: RunOptions) -> dict[str, Any]:
    """Every MLflow run of a command carries these, so that any of them can be told from another command's."""
    name = options.run_name or posixpath.basename(str(run))
    about = {"backbone": short_name(backbone), "fast": options.fast, "data": dataset.name}
    return {"search": name, "command": options.command, "seed": options.seed, **about}


def _is_about(run: RunFolder, dataset: Dataset) -> bool:
    """Whether the run was made from the same folder or file."""
    if dataset.source is None or (origin := run.marker.origin) is None:
        return False
    places = (origin.source, origin.seen_from(run.location).source)
    return any(same_place(shown_url(place), shown_url(dataset.source)) for place in places)


def _begin(
    run: RunFolder, dataset: Dataset, backbone: Backbone | None, options: RunOptions, *, is_update: bool
) -> None:
    backbone = backbone or dataset.backbone
    facts = {"command": options.command, **options.record(fixed_only=True), "backbone": short_name(backbone)}
    facts |= {"revision": backbone and backbone.revision, "fast": backbone and backbone.fast}
    listing = {"data_listing": dataset.listing_fingerprint()}
    run.recognise(dataset)
    run.begin(facts if is_update else facts | listing, overwrite=options.overwrite)
    run.marker.options = options_to_store(options, backbone)
    if dataset.source or dataset.root:
        source, root = shown_url(dataset.source or dataset.root or ""), shown_url(dataset.root or "")
        run.marker.origin = Origin.of(source, root, run.location, dataset.table["path"].tolist())
        run.marker.is_origin_guessed = False
    run.renew(listing)
