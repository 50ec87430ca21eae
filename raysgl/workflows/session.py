"""What `search`, `evaluate` and `clean` share: the locked RUN, the pool, the tracker, and the summary."""

import importlib.metadata
import posixpath
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from raysgl import __version__
from raysgl.data.backbones import Backbone, short_name
from raysgl.data.dataset import Dataset
from raysgl.errors import RaysglError
from raysgl.options import DEFAULT_PENALTY, Options, Point
from raysgl.progress import Progress
from raysgl.runtime.jobs import check_lasting
from raysgl.runtime.pool import LazyPool, open_pool
from raysgl.storage import files
from raysgl.storage.lock import locked
from raysgl.storage.origin import Origin, same_place
from raysgl.storage.run import FORMAT, SUMMARY, RunFolder
from raysgl.tracking.stores import embedded_path, resolve_uri
from raysgl.tracking.tracker import Tracker
from raysgl.urls import shown_url
from raysgl.workflows.features import choose_backbone, quickest, with_features
from raysgl.workflows.stored import options_to_store, recorded_backbone

LIBRARIES = ("torch", "numpy", "numba", "scikit-learn", "pymoo", "ray", "mlflow", "timm", "transformers", "pillow")


def with_penalty(options: Options) -> Options:
    """The options with λ and μ settled: given, from a search's knee, or the defaults."""
    if options.from_run:
        summary = RunFolder(options.from_run).summary()
        point = Point(**summary["point"]) if summary.get("point") else None
        return replace(options, lam=summary["knee"]["lambda"], mu=summary["knee"]["mu"], point=point)
    lam, mu = DEFAULT_PENALTY
    return replace(
        options, lam=lam if options.lam is None else options.lam, mu=mu if options.mu is None else options.mu
    )


def tracking_uri(options: Options) -> str | None:
    if not options.tracking:
        return None
    uri = resolve_uri(options.tracking_uri)
    if path := embedded_path(uri):
        check_lasting(str(path), "--tracking-uri", "http://127.0.0.1:5000")
        files.check_writable(str(path), folder=False)
    return uri


@dataclass
class Session:
    command: str
    options: Options
    run: RunFolder
    pool: LazyPool
    tracker: Tracker
    progress: Progress
    backbone: Backbone | None
    listed: Dataset
    may_update: bool  # whether RUN follows a change of DATA, rather than refusing it
    is_backbone_recorded: bool
    fingerprint: str = ""
    features_fingerprint: str = ""
    seconds: dict[str, float] = field(default_factory=dict)
    shared_params: dict[str, Any] = field(default_factory=dict)  # repeated on every MLflow run, for the compare view

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a stage. Starting Ray, which happens within the first that needs it, is counted apart."""
        start, starting = time.perf_counter(), self.pool.seconds_starting
        yield
        self.seconds[name] = round(time.perf_counter() - start - (self.pool.seconds_starting - starting), 3)

    def embed(self) -> Dataset:
        with self.stage("embed"):
            if self.backbone and self.command == "clean" and not self.is_backbone_recorded:
                self.backbone = quickest(self.backbone, self.options, self.pool)
            self._record_backbone()
            dataset = with_features(self.listed, self.backbone, self.options, self.pool, self.progress)
            self.backbone = self.backbone and dataset.backbone  # with the levels of any deep images
            self._record_backbone()
        self.fingerprint = dataset.fingerprint()
        facts = {"data_content": self.fingerprint}
        if self.backbone is None:  # a file's features can be replaced, under the same names and hashes
            facts["data_features"] = self.features_fingerprint = dataset.features_fingerprint()
        (self.run.renew if self.may_update else self.run.require)(facts)
        self.tracker.log(
            params={"fingerprint": self.fingerprint, "images": len(dataset.table), "features": dataset.width}
        )
        self.tracker.log_dataset(dataset.name, self.fingerprint, shown_url(dataset.source or dataset.name))
        return dataset

    def _record_backbone(self) -> None:
        self.run.marker.backbone = self.backbone.record() if self.backbone else None
        self.run.save_marker()

    def settle_penalty(self, lam: float | None, mu: float | None, point: Point | None) -> None:
        self.options = replace(self.options, lam=lam, mu=mu, point=point)
        self.shared_params |= {"lambda": lam, "mu": mu}
        self.tracker.log(params=self.shared_params)

    def summary(self, dataset: Dataset, failures: Mapping[str, str], **facts: Any) -> dict[str, Any]:
        data = {
            "name": dataset.name,
            "location": dataset.root and shown_url(dataset.root),
            "is_folder": dataset.is_folder,
            "form": dataset.account.form,
            "filing": dataset.filing.value,
            "images": len(dataset.table),
            "categories": int(dataset.table["category"].nunique()),
            "fingerprint": self.fingerprint,
        }
        return {
            "format": FORMAT,
            "command": self.command,
            "id": self.run.marker.id,
            "config": self.options.record(self.command) | {"backbone": self.shared_params["backbone"]},
            "versions": {"raysgl": __version__} | {name: importlib.metadata.version(name) for name in LIBRARIES},
            "data": data,
            "backbone": dataset.backbone and dataset.backbone.record(),
            "knee": {"lambda": self.options.lam, "mu": self.options.mu},
            "candidates_trained": 0,
            "failed": dict(failures),
            **facts,
        }

    def finish(self, summary: dict[str, Any], artifacts: list[str], *, has_models: bool) -> None:
        """Write summary.json, which marks the run as finished, and wait for MLflow. Failed categories then raise."""
        workers = [asdict(worker) for worker in self.pool.workers()]
        summary |= {"seconds": self.seconds, "workers": workers, "mlflow_run_id": None}
        self.seconds["start_ray"] = round(self.pool.seconds_starting, 3)
        self.run.write_json(SUMMARY, summary)
        self.tracker.attach(self.run.location, [*artifacts, "report.html", "skipped.csv", SUMMARY], model=has_models)
        self.pool.close()
        with self.stage("log"):
            summary["mlflow_run_id"] = self.tracker.finish(failed=bool(summary["failed"]))
        self.run.write_json(SUMMARY, summary)
        if failed := summary["failed"]:
            names, first = ", ".join(map(repr, list(failed)[:10])), next(iter(failed.values()))
            raise RaysglError(
                f"Failed on {names} ({first.rstrip('.')}). The other categories' results are in {self.run}."
            )


@contextmanager
def open_session(
    command: str, dataset: Dataset, out: str, options: Options, progress: Progress, model: Backbone | None = None
) -> Iterator[Session]:
    """`model` is the backbone of another run, whose features this one's must match."""
    uri = tracking_uri(options)
    recorded = model or (None if options.overwrite else recorded_backbone(RunFolder(out), options))
    backbone = choose_backbone(dataset, options, recorded)
    if backbone and backbone.engine and options.exact:
        raise RaysglError(
            f"{options.against or out} was embedded without --exact. Leave that out, or start again with --overwrite."
        )
    run = RunFolder(out)
    if dataset.is_folder and run.location == dataset.root:
        raise RaysglError("--out cannot be DATA itself. Give it a folder of its own.")
    with locked(run.location):
        may_update = command == "clean" and not options.overwrite and _is_about(run, dataset)
        _begin(run, command, dataset, backbone or dataset.backbone, options, may_update=may_update)
        is_recorded = bool(recorded and backbone and recorded.key == backbone.key)
        with (
            Tracker(uri, options.experiment, run.marker.id, progress) as tracker,
            open_pool(options, progress, run.location, impatient=command == "clean") as pool,
        ):
            session = Session(
                command, options, run, pool, tracker, progress, backbone, dataset, may_update, is_recorded
            )
            session.shared_params = _parameters(command, dataset, backbone or dataset.backbone, run, options)
            tracker.log(
                name=session.shared_params["search"],
                params=session.shared_params,
                tags={"out": str(run), "raysgl.version": __version__},
            )
            tracker.mark_replaced(run.marker.replaces)
            yield session


def _parameters(
    command: str, dataset: Dataset, backbone: Backbone | None, run: RunFolder, options: Options
) -> dict[str, Any]:
    """Every MLflow run of a command carries these, so that any of them can be told from another command's."""
    training = {key: value for key, value in options.record(command, training_only=True).items() if value is not None}
    name = options.run_name or posixpath.basename(str(run))
    about = {"backbone": short_name(backbone), "fast": options.fast, "data": dataset.name}
    return {"search": name, "command": command, **training, **about}


def _is_about(run: RunFolder, dataset: Dataset) -> bool:
    """Whether the run was made from the same folder or file."""
    if dataset.source is None:
        return False
    if origin := run.marker.origin:
        places = (origin.source, origin.seen_from(run.location).source)
        return any(same_place(place, shown_url(dataset.source)) for place in places)
    if not run.exists(SUMMARY):
        return False
    data = run.summary()["data"]  # format 1
    return data["name"] == dataset.name and same_place(data["location"] or "", shown_url(dataset.root or ""))


def _begin(
    run: RunFolder, command: str, dataset: Dataset, backbone: Backbone | None, options: Options, *, may_update: bool
) -> None:
    facts = {"command": command, **options.record(command, training_only=True), "backbone": short_name(backbone)}
    facts |= {"revision": backbone and backbone.revision, "fast": backbone and backbone.fast}
    listing = {"data_listing": dataset.listing_fingerprint()}
    run.begin(facts if may_update else facts | listing, overwrite=options.overwrite)
    run.marker.options = options_to_store(options, command, backbone.name if backbone else None)
    if dataset.source or dataset.root:
        source, root = shown_url(dataset.source or dataset.root or ""), shown_url(dataset.root or "")
        run.marker.origin = Origin.of(source, root, run.location, dataset.table["path"].tolist())
    run.renew(listing)
