import subprocess
import sys

import pytest
from ray import tune

from raysgl.tune import NSGA2Searcher
from tests.helpers import ROOT

SPACE = {
    "x": tune.uniform(0, 1),
    "net": {"rate": tune.loguniform(1e-4, 1), "size": tune.qrandint(8, 64, 8)},
    "kind": tune.choice(["a", "b"]),
    "fixed": 7,
}


def searcher(seed=0):
    return NSGA2Searcher(SPACE, metric=["low", "high"], mode=["min", "max"], population=8, seed=seed)


def drive(search, trials):
    configs = []
    for trial in map(str, trials):
        configs.append(config := search.suggest(trial))
        search.on_trial_complete(
            trial, {"low": config["x"], "high": config["x"] - config["net"]["rate"]}, error=config["kind"] == "b"
        )
    return configs


def test_it_stays_in_the_space_and_learns():
    configs = drive(searcher(), range(80))
    assert all(
        c["net"]["size"] in range(8, 65, 8) and 1e-4 <= c["net"]["rate"] <= 1 and c["fixed"] == 7 for c in configs
    )
    failing = [sum(config["kind"] == "b" for config in part) for part in (configs[:8], configs[-8:])]
    assert failing[1] < failing[0]


def test_save_and_restore_in_mid_generation():
    drive(first := searcher(), range(19))
    first.save("state.json")
    (second := searcher(seed=5)).restore("state.json")
    assert drive(second, range(19, 40)) == drive(first, range(19, 40))


def test_a_generation_waits_for_its_trials():
    search = searcher()
    assert [search.suggest(str(trial)) is None for trial in range(9)] == [False] * 8 + [True]


def test_an_unbounded_space_is_refused():
    with pytest.raises(ValueError, match="bounded"):
        NSGA2Searcher({"x": tune.randn()}, metric=["a", "b"])


@pytest.mark.slow
def test_the_example(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "local")
    assert "The knee of 18 trials" in subprocess.check_output(
        [sys.executable, ROOT / "examples/tune_forest.py"], text=True, timeout=240
    )


def test_a_trial_without_its_metric_is_ranked_last():
    def suggestions(failed):
        search, configs = searcher(), []
        for trial in range(16):
            configs.append(config := search.suggest(str(trial)))
            search.on_trial_complete(str(trial), {"low": config["x"], "high": failed if trial % 2 else 1})
        return configs

    assert suggestions(None) == suggestions(float("nan"))
