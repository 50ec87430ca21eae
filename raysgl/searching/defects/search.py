"""The task `defects`: read the pictures, choose a setting, then train and test a detector for every product."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from raysgl.compute.progress import Progress
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset
from raysgl.features import backbones
from raysgl.features.choosing import choose_backbone, quickest
from raysgl.features.embedding import embed_dataset
from raysgl.features.patches import for_patches, layer_choices
from raysgl.features.tokens import TokenStore
from raysgl.options import TaskName
from raysgl.runs.files import SKIPPED
from raysgl.runs.inputs import list_data
from raysgl.runs.outputs import report_skipped
from raysgl.runs.session import Session, open_session
from raysgl.runs.stored import recorded_backbone
from raysgl.scoring.store import Index
from raysgl.scoring.thresholds import DEFAULT_FALSE_ALARMS
from raysgl.searching import logs
from raysgl.searching.defects.augmentation import scratch_store
from raysgl.searching.defects.fanout import Fanout
from raysgl.searching.defects.methods import (
    DESCRIPTIONS,
    USUAL,
    Setting,
    check_methods,
    detector_for,
)
from raysgl.searching.defects.products import Product, products_of
from raysgl.searching.defects.results import Result, conclude, defects_table, gallery_of, suspects_table
from raysgl.searching.defects.tuning import VALIDATING_PRODUCTS, Tuner, setting_of, sizes_for
from raysgl.searching.evolution.generations import Search, validating_names
from raysgl.searching.options import DetectorOptions, EvaluateOptions, SearchOptions
from raysgl.searching.publishing import Outcome, check_any_trial, publish, summary_of_search
from raysgl.searching.results import SearchResult
from raysgl.searching.summaries import summarise
from raysgl.searching.task_defaults import FOR_DEFECTS


@dataclass(frozen=True)
class _Inputs:
    dataset: Dataset
    backbone: Backbone
    products: dict[str, Product]
    too_small: dict[str, str]
    skipped: pd.DataFrame
    store: TokenStore


def search(listed: Dataset, out: str, options: SearchOptions, progress: Progress) -> SearchResult:
    with _opened(listed, out, options, progress) as (session, inputs):
        sizes = options.sizes or sizes_for(list(inputs.products.values()), inputs.backbone.stride)
        usual = Setting(USUAL.lam, USUAL.mu, options.hidden, layer_choices(inputs.backbone)[0], sizes[0])
        with_defects = [name for name, product in inputs.products.items() if product.defects]
        trained = list(inputs.products) if options.search_categories else with_defects or list(inputs.products)
        names = validating_names(inputs.dataset, trained, options, VALIDATING_PRODUCTS)
        session.tracker.log(params={"search_categories": names})
        with session.stage("search"):
            products = [inputs.products[name] for name in names]
            found = Tuner(products, inputs.backbone, usual, sizes, options, session, inputs.store).tune()
        return _evaluate(session, inputs, options, setting_of(found.picked), found)


def evaluate(listed: Dataset, out: str, options: EvaluateOptions, progress: Progress) -> SearchResult:
    searched = Setting(**summary_of_search(options.from_run, options)["point"]) if options.from_run else None
    if searched:
        options = options.model_copy(update={"lam": searched.lam, "mu": searched.mu, "hidden": searched.hidden})
    with _opened(listed, out, options, progress) as (session, inputs):
        size, layers = (
            sizes_for(list(inputs.products.values()), inputs.backbone.stride)[0],
            layer_choices(inputs.backbone)[0],
        )
        setting = searched or Setting(options.lam, options.mu, options.hidden, layers, size)
        session.run.require({"size": setting.size, "layers": list(setting.layers)})
        return _evaluate(session, inputs, options, setting, None)


@contextmanager
def _opened(
    listed: Dataset, out: str, options: DetectorOptions, progress: Progress
) -> Iterator[tuple[Session, _Inputs]]:
    check_methods(options.methods or ())
    listed, negatives = listed.only(options.categories), _list_negatives(options, progress)
    products_of(listed, negatives, options.seed)  # it refuses a DATA with nothing to train on
    recorded = recorded_backbone(out, options)
    backbone = choose_backbone(listed, options, recorded)
    assert backbone is not None
    layer_choices(backbone)  # and this a backbone without patch tokens
    with open_session(listed, backbone, out, options, progress) as session, scratch_store(session) as store:
        with session.stage("read"):
            dataset = _read(listed, backbone, session)
            backbone = backbone if backbone == recorded else quickest(backbone, options, session.pool)
            session.record_backbone(backbone := backbone.with_decoding(dataset.decoding))
            negatives = negatives and _read(negatives, backbone, session)
        logs.log_options(session, options, FOR_DEFECTS.unused)
        session.record_data(dataset, {"data_negatives": negatives and negatives.fingerprint()})
        products, too_small = products_of(dataset, negatives, options.seed)
        dataset.skipped += negatives.skipped if negatives else []
        for name, reason in too_small.items():
            dataset.skipped += [(path, reason) for path in dataset.table["path"][dataset.table["category"] == name]]
            progress.warn(f"Not trained: {reason}.")
        skipped = report_skipped(dataset, f"{session.run}/{SKIPPED}", progress)
        yield (
            session,
            _Inputs(dataset, backbone, products, too_small, skipped, store),
        )


def _list_negatives(options: DetectorOptions, progress: Progress) -> Dataset | None:
    if options.negatives is None:
        return None
    return list_data(options.negatives, options.for_another_data(), progress, task=TaskName.DEFECTS)


def _read(listed: Dataset, backbone: Backbone, session: Session) -> Dataset:
    """Every file is decoded once, without the network: for its hash and size, and to skip those that cannot be used."""
    plain = backbones.resolve(backbones.PIXELS).with_decoding(backbone.decoding)
    return embed_dataset(listed, plain, session.options.cache, session.pool, session.progress, title="Reading")


def _evaluate(
    session: Session, inputs: _Inputs, options: DetectorOptions, setting: Setting, found: Search | None
) -> SearchResult:
    backbone = for_patches(inputs.backbone, setting.size, setting.layers)
    seen = {"layers": list(setting.layers), "size": setting.size}
    session.tracker.log(params={"lambda": setting.lam, "mu": setting.mu, "hidden": setting.hidden} | seen)
    with session.stage("evaluate"):
        fanout = Fanout(backbone, setting, options, session, inputs.store)
        tested = fanout.evaluate(list(inputs.products.values()))
    false_alarms = options.false_alarms or DEFAULT_FALSE_ALARMS
    results = [
        Result(inputs.products[name], method, by_method[method], false_alarms)
        for name, by_method in tested.items()
        for method in map(str, options.methods or ())
        if method in by_method
    ]
    trials = [result.trial(options) for result in results]
    check_any_trial(trials, fanout.failures)
    detectors = {str(method): detector_for(method, setting, options, "cpu") for method in options.methods or ()}
    for trial in trials:
        detector = detectors[trial.method]
        settings = logs.settings_of(detector) | logs.settings_of(detector.patch_detector) | seen
        logs.log_trials(session, len(tested), [trial], settings)

    saved = [result for result in results if result.tested.file]
    method = min((result.method for result in saved or results), key=lambda name: name != "ensemble")
    served = [result for result in results if result.method == method]
    tables = summarise(trials, {}, has_negatives=False, chosen=method)
    tables |= {"defects": defects_table(results), "suspects": suspects_table(served)}
    summary = session.summary(replace(inputs.dataset, backbone=backbone), fanout.failures) | {
        "knee": {"lambda": setting.lam, "mu": setting.mu},
        "method": method,
        "ensemble": {},
        "point": asdict(setting) | {"layers": list(setting.layers)},
        "false_alarms": false_alarms,
        "weights": max(result.tested.weights for result in served),
        "conclusion": conclude(served, tables, str(session.run)),
    }
    entries = {
        name: {result.method: result.entry() for result in saved if result.product.name == name} for name in tested
    }
    unjudged = {name: f"not judged: {why}" for name, why in inputs.too_small.items()}
    width = len(results[0].tested.centre)
    index = Index(entries if saved else {}, method, backbone, width, unjudged, task=TaskName.DEFECTS)
    seconds = float(np.mean([result.tested.seconds for result in served]))
    outcome = Outcome(summary, tables, trials, index, found, inputs.skipped, DESCRIPTIONS, gallery_of(served), seconds)
    return publish(session, outcome)
