"""A cleaning run's models: an ADAE+ for each category, fitted when first needed, on the images that stay."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np

from raysgl.cleaning.checks.belonging.check import MIN_IMAGES
from raysgl.cleaning.cleaned import CleanedRun
from raysgl.cleaning.decisions.decide import decide
from raysgl.cleaning.decisions.policy import Policy
from raysgl.compute.progress import Progress
from raysgl.compute.work import Failure, Pool, Shared, Task
from raysgl.data.backbone import Backbone
from raysgl.detectors.base import MIN_ROWS
from raysgl.detectors.registry import create
from raysgl.detectors.saving import to_bytes
from raysgl.errors import RaysglError
from raysgl.runs.files import INDEX
from raysgl.runs.folder import RunFolder
from raysgl.runs.marker import models_basis
from raysgl.runs.matrix import FEATURES, read_matrix
from raysgl.sampling import digest, rng_for
from raysgl.scoring import store

METHOD = "adae-plus"
SETTINGS = {"n_rounds": 3, "epochs": 15}
MODEL_ROWS = 2000  # a model learns from at most this many
NEGATIVE_CATEGORIES = 50

TrainingSets = Mapping[str, np.ndarray]  # by category, rows of the run's features in random order


def with_fitted_models(location: str, pool: Pool, progress: Progress) -> RunFolder:
    """The models are brought up to date, and stored if RUN can be written just now."""
    run = RunFolder(location)
    summary = run.summary()
    if not summary["config"]["against"] and run.exists(FEATURES):
        earlier = store.read_index(run) if run.exists(INDEX) else None
        if earlier is None or earlier.basis != models_basis(run):
            with run.in_memory():
                _fit(CleanedRun(run, summary, progress), earlier, pool)
            _store(run)
    return run


def fit_model(block: tuple[np.ndarray, np.ndarray], settings: Mapping[str, object]) -> store.Packed:
    """A worker's task."""
    rows, negatives = block
    detector = create(METHOD, settings).fit(rows)
    return store.Packed(to_bytes(detector), store.calibrated(detector, rows, negatives))


def _fit(cleaned: CleanedRun, earlier: store.Index | None, pool: Pool) -> None:
    """A category whose images are the same keeps its earlier model."""
    run, basis, items = cleaned.run, models_basis(cleaned.run), cleaned.evidence.items
    if "box" in items:
        raise RaysglError(f"{run} judged boxes, and has no model of pictures. Run `raysgl clean` on the new ones.")
    features = read_matrix(run, FEATURES, int(items["readable"].sum()))
    if features is None:
        raise RaysglError(f"{run} has changed while it was read. Run this again.")
    sets = _training_sets(cleaned)
    given_features = run.marker.started_with.get("data_features")
    learned_from = {name: digest(items.index[rows].tolist(), given_features) for name, rows in sets.items()}
    entries = {
        name: saved
        for name, saved in (earlier.entries.items() if earlier else ())
        if earlier and name in sets and earlier.learned_from.get(name) == learned_from[name]
    }
    unjudged = dict.fromkeys(cleaned.evidence.categories, "not judged: the run has no model of its category")
    unjudged |= items[items["unjudged"] != ""].groupby("category")["unjudged"].first().to_dict()

    config = cleaned.summary["config"]
    settings = SETTINGS | {"normalize": config["normalize"], "random_state": config["seed"]}
    tasks = []
    for name in sets.keys() - entries.keys():
        block = Shared(partial(_block, features, sets, name, config["seed"]))
        seconds = 0.1 + min(len(sets[name]), MODEL_ROWS) / 3000
        tasks.append(Task(name, fit_model, (block, settings), len(sets[name]), seconds=seconds))
    with cleaned.progress.bar("Models", len(tasks), "categories") as advance:
        for name, outcome in pool.map(tasks):
            if isinstance(outcome, Failure):
                cleaned.progress.warn(f"No model could be fitted for {name!r}: {outcome.message}")
            else:
                entries[name] = {METHOD: store.write_model(run, name, METHOD, outcome)}
            advance(1)
    if not entries:
        raise RaysglError(f"{run} has no category with {MIN_IMAGES} distinct images, which a model needs.")
    unjudged = {name: reason for name, reason in unjudged.items() if name not in entries}
    backbone = Backbone.from_json(cleaned.summary["backbone"])
    entries = dict(sorted(entries.items()))
    store.write_index(run, store.Index(entries, METHOD, backbone, features.shape[1], unjudged, basis, learned_from))


def _training_sets(cleaned: CleanedRun) -> TrainingSets:
    """By the default flags and the decisions, so that another threshold trains nothing. Copies count once."""
    evidence, seed = cleaned.evidence, cleaned.summary["config"]["seed"]
    staying = decide(evidence, cleaned.decided().by_item, Policy()).staying
    pictures = staying["duplicate_of"].where(staying["duplicate_of"] != "", staying["path"])
    distinct = staying.assign(picture=pictures).drop_duplicates(["destination", "picture"])
    return {
        str(name): rng_for(seed, name).permutation(evidence.items.index.get_indexer(ids))
        for name, ids in distinct.groupby("destination").groups.items()
        if len(ids) >= (MIN_ROWS if name in evidence.shares else MIN_IMAGES)
    }


def _block(features: np.ndarray, sets: TrainingSets, name: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A category's rows, and an equal part of some other categories as negatives."""
    others = [other for other in sets if other != name]
    chosen = rng_for(seed, name, "others").permutation(len(others))[:NEGATIVE_CATEGORIES]
    each = -(-store.REFERENCE_ROWS // max(len(chosen), 1))
    negatives = np.concatenate([np.empty(0, dtype=int), *(sets[others[number]][:each] for number in chosen)])
    return np.asarray(features[sets[name][:MODEL_ROWS]], np.float32), np.asarray(features[negatives], np.float32)


def _store(fitted: RunFolder) -> None:
    run = RunFolder(fitted.location)
    with suppress(RaysglError), run.locked(), run.change():
        for name, data in fitted.memory.items():
            if name.startswith("models/"):
                run.write(name, data)
