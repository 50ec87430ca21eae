"""What the search for defects earns, on the eight products.

Arguments choose among `objective`, `budget`, `real`, `dirty`, `small` and `boosting`. The default is all.
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy.optimize import lsq_linear
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

import raysgl
from benchmarks.common import IN_PROCESS, kept_between_runs, product_folders, show
from benchmarks.products import (
    OPTIONS,
    by_product,
    coarse_run,
    figures,
    kept_tokens,
    retrained,
    searched,
    some_defects,
    tested,
)
from raysgl.detectors import prototypes
from raysgl.detectors.defects import log_of_worst
from raysgl.detectors.members import fused
from raysgl.features.patches import embed_views, layer_choices
from raysgl.searching.defects.methods import ensemble_of, recipe_for, weights_of
from raysgl.searching.defects.objective import WEIGHTS, log_error_ratio
from raysgl.searching.defects.tuning import MOST_TIME, Tuner


class _MeasuredError(Exception):
    """It ends a search that has given what was wanted."""


def _settings_table(tuner: Any, product: Path) -> pd.DataFrame:
    """Nine lone members and four blends: their traits, their times, and the AUC of their patches on the test."""
    usual, views = tuner._space.usual, tuner._views
    depths = layer_choices(views.backbones[usual.backbone])
    members = [replace(usual, size=size, layers=layers) for size in tuner._space.sizes[-3:] for layers in depths]
    deep = members[:: len(depths)]
    ensembles = [ensemble_of(some) for count in (2, 3) for some in itertools.combinations(deep, count)]
    ensembles += [(member,) for member in members]
    tuner._validate(members)

    test, errors = sorted(product.glob("test/*/*")), {}
    train, flawed = views.plain(tuner._products[0].train[:60]), tuner._plans[0].learned_flaws
    views.embed(members, train)
    for member in members:
        recipe = replace(recipe_for(member, tuner._options), has_layout=False)
        (fitted,) = recipe.fit(
            views.patches(member, train), views.flawed_tokens(member, flawed), [np.arange(len(train))]
        )
        seen = (embed_views([member.embedded_by(views.backbones)], [Image.open(path).convert("RGB")]) for path in test)
        errors[member] = [fitted.log_errors(view) for ((view,),) in seen]

    rows, (evidence,) = [], tuner._evidence
    for ensemble in ensembles:
        maps = [fused(own, weights_of(ensemble)).patches for own in zip(*map(errors.get, ensemble), strict=True)]
        area = roc_auc_score([path.parent.name != "good" for path in test], [log_of_worst(m.ravel(), 5) for m in maps])
        drawn = log_error_ratio(evidence.areas(ensemble)[0], evidence.areas((usual,))[0])
        time = tuner._timings.milliseconds(ensemble) / tuner._usual_time
        rows.append(tuner._traits(ensemble) | {"drawn_error": drawn, "auc": area, "time": time})
    table = pd.DataFrame(rows)
    usual_area = table["auc"][ensembles.index((usual,))]
    return table.assign(log_error=np.log((1.005 - table["auc"]) / (1.005 - usual_area)))


def _instead_of_tuning(product: Path, measure: Callable[[Tuner], Any]) -> Any:
    def stop(tuner: Tuner) -> None:
        raise _MeasuredError(measure(tuner))

    with tempfile.TemporaryDirectory() as run, kept_tokens(), mock.patch.object(Tuner, "tune", stop):
        try:
            raysgl.search(product, out=run, **OPTIONS)
        except _MeasuredError as measured:
            return measured.args[0]
    raise AssertionError


@kept_between_runs
def settings_of(product: Path) -> pd.DataFrame:
    return _instead_of_tuning(product, lambda tuner: _settings_table(tuner, product))


def objective() -> None:
    """The weights keep their signs, and are fitted without the product that they are judged on."""
    tables, traits = {name: settings_of(folder) for name, folder in product_folders().items()}, list(WEIGHTS)
    bounds = np.array([(-np.inf, 0) if weight < 0 else (0, np.inf) for weight in WEIGHTS.values()]).T

    def fitted(names: list[str]) -> np.ndarray:
        rows = pd.concat([tables[name] for name in names])
        return lsq_linear(rows[traits], rows["log_error"], tuple(bounds)).x

    results = {}
    for name, table in tables.items():
        error = table[traits] @ fitted([other for other in tables if other != name])
        is_quick = table["time"] <= MOST_TIME
        results[name] = {
            "rank correlation": spearmanr(-error, table["auc"]).statistic,
            "of the drawn flaws alone": spearmanr(-table["drawn_error"], table["auc"]).statistic,
            "the best, less the pick": table["auc"][is_quick].max() - table["auc"][error[is_quick].idxmin()],
        }
    table = pd.DataFrame(results)
    show("The objective", table.assign(mean=table.mean(axis=1)))
    show("Its weights, from all products", pd.Series(fitted(list(tables)), traits), 2)


def budget() -> None:
    """Times are the search's own. `benchmarks/serving.py budget` checks them against the clock."""

    def measure(product: Path, seed: int) -> dict[str, float]:
        usual, areas = _instead_of_tuning(product, lambda tuner: tuner._usual_time), {}
        for share in (1, 0.25):
            run = searched(product, seed, budget=round(share * usual))
            areas[f"AUC with {share} of the usual time"] = figures(tested(run))["auc"]
            print(json.loads((run / "summary.json").read_text())["point"]["members"])
        return areas

    show("Within a budget", by_product(measure))


def real() -> None:
    """Ten defects, without masks. For unseen kinds, they come from half of the kinds."""

    def measure(product: Path, seed: int) -> dict[str, float]:
        before = tested(coarse_run(product, seed))
        kinds = sorted(set(before["defect"]) - {""})
        errors = {}
        for title, shown in {"any kind": kinds, "unseen kinds": kinds[::2]}.items():
            judged = kinds if title == "any kind" else kinds[1::2]
            if not judged:
                continue
            given = some_defects(before[before["defect"].isin(shown)], 10, seed)
            added = {f"val/flaw/{number}{Path(path).suffix}": product / path for number, path in enumerate(given)}
            after = retrained(product, seed, added, given)
            after = after[after["defect"].isin(["", *judged])]
            errors[f"{title}: before"] = 1 - figures(before.loc[after.index])["auc"]
            errors[f"{title}: after"] = 1 - figures(after)["auc"]
        return errors

    show("1 − AUC, with ten real defects", by_product(measure))


def dirty() -> None:
    def measure(product: Path, seed: int) -> dict[str, float]:
        before = tested(coarse_run(product, seed))
        planted = some_defects(before, round(len(list(product.glob("train/good/*"))) / 9), seed)
        added = {f"train/good/x{number}{Path(path).suffix}": product / path for number, path in enumerate(planted)}
        after = retrained(product, seed, added, planted)
        return {"change of the AUC": figures(after)["auc"] - figures(before.loc[after.index])["auc"]}

    show("With a tenth of the training pictures defective", by_product(measure))


def small(size: int = 2800, train: int = 8, test: int = 8) -> None:
    """Each picture is 4,000 × 3,000 pixels of `grid`'s good pictures, side by side. A flaw is a blot of 12 pixels."""
    sources, rng = sorted(product_folders()["grid"].glob("train/good/*")), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for sort, count in {"train/good": train, "test/good": test, "test/blot": test}.items():
            pool = sources[: len(sources) // 2] if sort == "train/good" else sources[len(sources) // 2 :]
            Path(folder, "mesh", sort).mkdir(parents=True)
            for number in range(count):
                picture = Image.new("RGB", (4000, 3000))
                for left, top in itertools.product(range(0, 4000, 1000), range(0, 3000, 1000)):
                    picture.paste(Image.open(rng.choice(pool)).convert("RGB").resize((1000, 1000)), (left, top))
                if sort == "test/blot":
                    x, y = rng.integers(50, 2950, 2).tolist()
                    ImageDraw.Draw(picture).ellipse((x, y, x + 12, y + 12), (20, 20, 20))
                picture.save(Path(folder, "mesh", sort, f"{number}.jpg"), quality=95)
        options = {"sizes": size, "backbone": "resnet18", "methods": "ensemble", "population": 2, "generations": 1}
        result = raysgl.search(f"{folder}/mesh", out=f"{folder}/run", **options, **IN_PROCESS)
        print(f"Flaws of 12 pixels in 12 megapixels, at {size} pixels: an AUC of {result.means['auc'][0]:.3f}")


def boosting() -> None:
    variants = {"no boosting": ("BOOST", 0), "milder boosting": ("BOOST", 2), "a smaller ridge": ("RIDGE", 0.1)}

    def measure(product: Path, seed: int) -> dict[str, float]:
        areas = {"defaults": figures(tested(coarse_run(product, seed)))["auc"]}
        for title, (name, value) in variants.items():
            with mock.patch.object(prototypes, name, value):
                areas[title] = figures(retrained(product, seed, {}))["auc"]
        return areas

    show("The AUC with other constants", by_product(measure))


if __name__ == "__main__":
    from benchmarks import ensembles  # so that what is kept has one name, however this is started

    for name in sys.argv[1:] or ("objective", "budget", "real", "dirty", "small", "boosting"):
        getattr(ensembles, name)()
