"""The task `defects`: choose an ensemble, then train and test it on every product."""

import posixpath
from dataclasses import replace

import numpy as np

from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.detectors.registry import ENSEMBLE
from raysgl.features.backbones import short_name
from raysgl.features.patches import layer_choices
from raysgl.options import TaskName
from raysgl.runs.session import Session
from raysgl.scoring.gallery.records import Sample
from raysgl.scoring.store import Index
from raysgl.scoring.thresholds import DEFAULT_FALSE_ALARMS
from raysgl.searching import logs
from raysgl.searching.defects import sizes
from raysgl.searching.defects.augmentation import Views
from raysgl.searching.defects.conclusion import answer, conclude
from raysgl.searching.defects.fanout import Fanout
from raysgl.searching.defects.inputs import Inputs, opened
from raysgl.searching.defects.methods import DESCRIPTIONS, PROTOTYPES, Ensemble, Setting, baseline_recipe, recipe_for
from raysgl.searching.defects.results import Result, gallery_of, tables_of
from raysgl.searching.defects.space import Space
from raysgl.searching.defects.timing import Timings
from raysgl.searching.defects.tuning import VALIDATING_PRODUCTS, Tuner
from raysgl.searching.evolution.generations import Search, validating_names
from raysgl.searching.options import DetectorOptions, EvaluateOptions, SearchOptions
from raysgl.searching.publishing import Outcome, check_any_trial, publish, summary_of_search
from raysgl.searching.results import SearchResult
from raysgl.searching.summaries import summarise
from raysgl.searching.task_defaults import FOR_DEFECTS


def search(listed: Dataset, out: str, options: SearchOptions, progress: Progress) -> SearchResult:
    with opened(listed, out, options, options.also_backbones or (), progress) as (session, inputs):
        names = validating_names(inputs.dataset, _fit_to_validate(inputs, options), options, VALIDATING_PRODUCTS)
        session.tracker.log(params={"search_categories": names})
        with session.stage("search"):
            slowest = max(inputs.products.values(), key=lambda product: product.side)
            timings = Timings(inputs.views(0), slowest.typical, options.rounds, session)
            space = _space(inputs, options, timings, session)
            views = inputs.views(max(space.sizes))
            products = [inputs.products[name] for name in names]
            found, ensemble = Tuner(products, space, views, timings, options, session).tune()
        return _evaluate(session, inputs, views, options, ensemble, found)


def evaluate(listed: Dataset, out: str, options: EvaluateOptions, progress: Progress) -> SearchResult:
    ensemble: Ensemble = ()
    if options.from_run:
        ensemble = tuple(map(Setting.from_json, summary_of_search(options.from_run, options)["point"]["members"]))
        options = options.model_copy(
            update={"lam": ensemble[0].lam, "mu": ensemble[0].mu, "hidden": ensemble[0].hidden}
        )
    with opened(listed, out, options, _further_backbones(ensemble, options), progress) as (session, inputs):
        usual = _usual(inputs, options.lam, options.mu, options.hidden)
        ensemble = tuple(
            one if one.backbone in inputs.backbones else replace(one, backbone=usual.backbone) for one in ensemble
        )
        ensemble = ensemble or (usual,)
        session.run.require({"size": ensemble[0].size, "layers": list(ensemble[0].layers)})
        return _evaluate(session, inputs, inputs.views(ensemble[0].size), options, ensemble, None)


def _further_backbones(ensemble: Ensemble, options: EvaluateOptions) -> list[str]:
    """Those of a search's members, unless --backbone is to stand in for them."""
    return [] if options.backbone else sorted({member.backbone for member in ensemble})


def _fit_to_validate(inputs: Inputs, options: SearchOptions) -> list[str]:
    """Products with real defects, if there are any."""
    with_defects = [name for name, product in inputs.products.items() if product.defects]
    return list(inputs.products) if options.search_categories else with_defects or list(inputs.products)


def _usual(inputs: Inputs, lam: float, mu: float, hidden: int) -> Setting:
    backbone = inputs.backbone
    size = sizes.usual_size(inputs.side, backbone.stride)
    return Setting(short_name(backbone), size, layer_choices(backbone)[0], lam, mu, hidden)


def _space(inputs: Inputs, options: SearchOptions, timings: Timings, session: Session) -> Space:
    """With --sizes, the largest is the usual one. Sizes that follow from timings are journalled."""
    usual, stride = (
        _usual(inputs, FOR_DEFECTS.values["lam"], FOR_DEFECTS.values["mu"], options.hidden),
        inputs.backbone.stride,
    )
    if options.sizes and max(options.sizes) < usual.size > sizes.USUAL_SIZE:
        session.progress.warn(
            f"Without --sizes, these pictures are seen at {usual.size} pixels and more. Yours are smaller."
        )
    usual = replace(usual, size=max(options.sizes or [usual.size]))
    useful = sizes.useful_size(inputs.side, usual.size)
    space = Space.of(usual, useful, inputs.backbones, options.sizes or sizes.ladder(usual.size, stride), options)
    if options.budget is None:
        return space
    if (journalled := session.run.recall("sizes", "0000")) is not None:
        return replace(space, sizes=journalled)

    def milliseconds(size: int) -> float:
        return timings.milliseconds((replace(space.usual, size=size),))

    least = space if options.sizes else replace(space, sizes=[sizes.smallest_size(stride)])
    sizes.check_budget(options.budget, [timings.milliseconds((member,)) for member in least.cheapest_members()])
    if not options.sizes:
        space = replace(space, sizes=sizes.ladder_for(options.budget, usual.size, useful, stride, milliseconds))
    session.run.remember("sizes", "0000", space.sizes)
    return space


def _evaluate(
    session: Session, inputs: Inputs, views: Views, options: DetectorOptions, ensemble: Ensemble, found: Search | None
) -> SearchResult:
    finest, members = ensemble[0], [member.embedded_by(inputs.backbones) for member in ensemble]
    seen = {"layers": list(finest.layers), "size": finest.size}
    about = {"lambda": finest.lam, "mu": finest.mu, "hidden": finest.hidden, "ensemble": " + ".join(map(str, ensemble))}
    session.tracker.log(params=about | seen)
    with session.stage("evaluate"):
        fanout = Fanout(ensemble, options, session, views)
        evaluated = fanout.evaluate(list(inputs.products.values()))
    false_alarms, min_area = options.false_alarms or DEFAULT_FALSE_ALARMS, options.min_area or 0
    results = [
        Result(inputs.products[name], method, of_product, false_alarms, min_area)
        for name, of_product in evaluated.items()
        for method in of_product.by_method
    ]
    trials = [result.trial(options) for result in results]
    check_any_trial(trials, fanout.failures)
    for trial in trials:
        logs.log_trials(session, len(evaluated), [trial], _settings_of(trial.method, finest, options) | seen)

    saved = [result for result in results if result.tested.file]
    method = min((result.method for result in saved or results), key=lambda name: name != ENSEMBLE)
    served = [result for result in results if result.method == method]
    tables = summarise(trials, {}, has_negatives=False, chosen=method) | tables_of(results, served)
    seconds = float(np.mean([result.evaluated.seconds for result in served]))
    summary = session.summary(replace(inputs.dataset, backbone=members[0]), fanout.failures) | {
        "knee": {"lambda": finest.lam, "mu": finest.mu},
        "method": method,
        "ensemble": {},
        "point": finest.to_json() | {"members": [member.to_json() for member in ensemble]},
        "false_alarms": false_alarms,
        "weights": max(result.tested.weights for result in served),
        "conclusion": conclude(served, tables, found, str(session.run)),
        "answer": answer(served, seconds),
    }
    entries = {name: {one.method: one.entry() for one in saved if one.product.name == name} for name in evaluated}
    index = Index(
        entries if saved else {},
        method,
        members[0],
        len(served[0].evaluated.centre),
        {name: f"not judged: {why}" for name, why in inputs.too_small.items()},
        task=TaskName.DEFECTS,
        name=f"{posixpath.basename(session.run.location)}-{session.run.marker.id[:8]}",
        members=members,
        region=inputs.region,
        min_area=min_area,
        picture_size=inputs.picture_size,
    )
    box = inputs.region and np.divide(inputs.region.box, inputs.region.frame * 2).tolist()
    gallery = gallery_of(served, Sample(served[0].product.typical.location, inputs.picture_size, box or None))
    outcome = Outcome(summary, tables, trials, index, found, inputs.skipped, DESCRIPTIONS, gallery, seconds)
    return publish(session, outcome)


def _settings_of(method: str, finest: Setting, options: DetectorOptions) -> dict[str, object]:
    if method in (ENSEMBLE, PROTOTYPES):
        return logs.settings_of(recipe_for(finest, options).detector)
    own = next(one for one in options.methods or () if str(one) == method)
    return logs.settings_of(baseline_recipe(own, options.seed).detector)
