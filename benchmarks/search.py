"""A whole search against Ray Tune with Optuna's NSGA-II and the plain loop; and two workers against one.

Every run is a new process, so start-up is counted.
"""

import copyreg
import json
import subprocess
import sys
import tempfile
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import clusters, feature_files
from benchmarks.timing import in_turns, show_ratio, spread, timed
from raysgl.searching.evolution.front import hypervolume

CANDIDATES, EPOCHS, CATEGORIES = 400, 50, ("church", "golf_ball", "parachute")
REFERENCE = np.array([1.1, 1.1])


def tune_search(data: str, out: str) -> None:
    """The baseline: the same rows, ranges and objectives."""
    import optuna
    import ray
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch
    from raysgl.searching.categories.space import LAMBDAS

    from benchmarks.plain_loop import train_plainly
    from raysgl.data.formats.vectors import read_feature_file
    from raysgl.detectors.training.network import sparsity
    from raysgl.detectors.training.plan import Job, Training
    from raysgl.numerics import squared_norms
    from raysgl.searching.categories.protocol import Protocol
    from raysgl.searching.categories.tuning import validation_sets_of
    from raysgl.searching.options import EvolutionOptions

    def trial(config: dict[str, float], validation_sets: list[Any]) -> dict[str, float]:
        networks = [
            train_plainly(Job(rows=validation.learn, **config), Training(epochs=EPOCHS))
            for validation in validation_sets
        ]
        errors = [
            net.errors(j.check).mean() / squared_norms(j.check).mean()
            for net, j in zip(networks, validation_sets, strict=True)
        ]
        return {"error": float(np.mean(errors)), "complexity": 1 - sparsity(networks)["weight_sparsity"]}

    dataset = read_feature_file(data)
    validation_sets = list(
        validation_sets_of(
            dataset, Protocol.of(dataset, 0), EvolutionOptions(search_categories=CATEGORIES, objectives="held-out")
        ).values()
    )
    ray.init("local", include_dashboard=False)
    copyreg.pickle(type(threading.Lock()), lambda _: (threading.Lock, ()))  # Tune pickles the sampler, which holds one
    searcher = OptunaSearch(
        metric=["error", "complexity"],
        mode=["min", "min"],
        sampler=optuna.samplers.NSGAIISampler(population_size=40, seed=0),
    )
    results = tune.Tuner(
        tune.with_parameters(trial, validation_sets=validation_sets),
        param_space={"lam": tune.loguniform(*LAMBDAS["held-out"]), "mu": tune.uniform(0, 1)},
        tune_config=tune.TuneConfig(
            search_alg=searcher, num_samples=CANDIDATES, reuse_actors=True, max_concurrent_trials=2
        ),
        run_config=tune.RunConfig(storage_path=out, verbose=0),
    ).fit()
    objectives = np.array([[result.metrics["error"], result.metrics["complexity"]] for result in results])
    Path(out, "summary.json").write_text(json.dumps({"hypervolume": [hypervolume(objectives, REFERENCE)]}))


def launch(*args: object) -> dict[str, Any]:
    """Run a module with a fresh folder as its last argument, and give its summary with the wall time."""
    with tempfile.TemporaryDirectory() as out:
        wall = timed(
            lambda: subprocess.run([sys.executable, "-m", *map(str, args), out], check=True, capture_output=True)
        )
        return json.loads(Path(out, "summary.json").read_text()) | {"wall": wall}


def against_tune(store: str) -> None:
    data, volumes = feature_files()["imagenette-resnet18"], {}
    ours = ["raysgl", "search", data, "--epochs", EPOCHS, "--generations", CANDIDATES // 40, "--methods", "knn"]
    ours += ["--objectives", "held-out"]
    ours += ["--categories", ",".join(CATEGORIES), "--workers", 0]
    commands = {
        "Tune": ["benchmarks.search", data],
        "logged to MLflow": [*ours, "--tracking-uri", store, "--out"],
        "with --no-tracking, as the baseline is": [*ours, "--no-tracking", "--out"],
    }

    def side(name: str) -> float:
        summary = launch(*commands[name])
        volumes.setdefault(name, []).append(1000 * summary["hypervolume"][-1])
        return summary["wall"]

    launch(*commands["logged to MLflow"])  # creates the store, which happens once
    seconds = in_turns({name: partial(side, name) for name in commands}, 5)
    for name in list(commands)[1:]:
        show_ratio(f"A whole search, {name}", seconds["Tune"], seconds[name])
    print("Hypervolume in thousandths:", {name: spread(values) for name, values in volumes.items()})


def two_workers(folder: str) -> None:
    features, category = clusters(12, 400)
    np.savez(data := f"{folder}/clusters.npz", features=features, category=category)

    def side(workers: int) -> float:
        summary = launch("raysgl", "search", data, "--generations", 10, "--no-tracking", "--workers", workers, "--out")
        return summary["seconds"]["search"] + summary["seconds"]["evaluate"]

    seconds = in_turns({"one": partial(side, 1), "two": partial(side, 2)}, 5)
    show_ratio("A search and its fan-out, two workers against one", seconds["one"], seconds["two"])


if __name__ == "__main__":
    if len(sys.argv) == 3:
        tune_search(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            two_workers(scratch)
            against_tune(f"sqlite:///{scratch}/mlflow.db")
