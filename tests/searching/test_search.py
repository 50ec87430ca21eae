import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import raysgl
from raysgl import RaysglError
from raysgl.searching.evolution.front import front_of
from tests.helpers import LOCAL, TINY, TINY_SEARCH, blobs, contents

FEATURES, NAMES = blobs()


def search(out, features=FEATURES, **options):
    return raysgl.search(features, NAMES, out=out, **TINY_SEARCH | LOCAL | options)


def evaluate(data, names=None, **options):
    return raysgl.evaluate(data, names, out="run", **TINY | LOCAL | {"methods": "knn"} | options)


def test_the_run_holds_what_the_result_shows(searched):
    run = Path(searched.out)
    front = pd.read_csv(run / "front.csv")
    assert front["knee"].sum() == 1
    assert len(front_of(front[["error", "complexity"]].to_numpy())) == len(front)
    assert (
        front[front["knee"] == 1][["lambda", "mu"]].iloc[0].to_dict()
        == json.loads((run / "summary.json").read_text())["knee"]
    )
    assert pd.read_csv(run / "candidates.csv")["generation"].tolist() == [0] * 6 + [1] * 6
    assert len(searched.metrics) == 3 * 4
    assert searched.metrics["auc"].min() > 0.95
    assert len(list(run.glob("models/*.safetensors"))) == 3 * 4
    assert "adae-plus" in repr(searched)
    assert "<table" in searched._repr_html_()


def test_the_search_never_sees_the_test_split():
    split = np.where(np.arange(len(NAMES)) % 3, "train", "test")
    other = np.where((split == "test")[:, None], FEATURES[::-1], FEATURES)
    runs = [
        raysgl.search({"features": rows, "category": NAMES, "split": split}, **TINY_SEARCH | LOCAL)
        for rows in (FEATURES, other)
    ]
    pd.testing.assert_frame_equal(runs[0].candidates, runs[1].candidates)
    assert runs[0].metrics["auc"].mean() > runs[1].metrics["auc"].mean()


def test_resuming_repeats_only_what_is_missing(searched):
    shutil.copytree(searched.out, run := Path("run"))
    for path in [run / "summary.json", run / "journal/generation-0001.json", next(run.glob("journal/trial-*"))]:
        path.unlink()
    assert search(run).summary["candidates_trained"] == 6
    for name in ("front.csv", "metrics.csv", "candidates.csv"):
        assert (run / name).read_bytes() == Path(searched.out, name).read_bytes()


def test_changes_are_refused_and_overwrite_spares_other_files(searched):
    shutil.copytree(searched.out, run := Path("run"))
    (run / "models/notes.txt").write_text("mine")
    before = contents(run)
    with pytest.raises(RaysglError, match="epochs 4, not 5"):
        search(run, epochs=5)
    with pytest.raises(RaysglError, match="other DATA"):
        search(run, FEATURES * 2)
    assert contents(run) == before
    search(run, methods="knn", overwrite=True)
    assert {path.name.rpartition("-")[2] for path in (run / "models").iterdir()} == {
        "notes.txt",
        "index.json",
        "knn.safetensors",
    }


def test_the_search_stops_when_the_hypervolume_does():
    volumes = search("run", generations=None, population=40, epochs=20, methods="knn", objectives="held-out").summary[
        "hypervolume"
    ]
    assert 3 < len(volumes) < 30
    assert volumes[-1] <= 1.001 * volumes[-4]


def test_evaluate_at_a_knee_repeats_the_searchs_last_stage(searched):
    again = evaluate(FEATURES, NAMES, from_run=searched.out, methods=TINY_SEARCH["methods"])
    pd.testing.assert_frame_equal(again.metrics, searched.metrics)


def test_a_small_category_is_skipped_and_a_test_only_one_supplies_outliers(capsys):
    features, names = blobs((40, 3, 20))
    result = evaluate({"features": features, "category": names, "split": np.where(names == "c2", "test", "")})
    assert result.metrics["category"].tolist() == ["c0"]
    assert len(result.skipped) == 3
    assert "'c1' has 2 training images" in capsys.readouterr().err


def test_one_category_that_always_raises_spares_the_others():
    features, split = FEATURES.copy(), np.where(np.arange(len(NAMES)) % 3, "train", "test")
    features[(NAMES == "c1") & (split == "train")] = np.tile([[3e38]] * 3 + [[-3e38]], (10, 1))  # centring overflows
    with pytest.raises(RaysglError, match="Failed on 'c1'"):
        evaluate({"features": features, "category": NAMES, "split": split}, methods="adae", normalize=False)
    assert pd.read_csv("run/metrics.csv")["category"].tolist() == ["c0", "c2"]


def test_the_paper_preset():
    options = {"preset": "paper", "methods": None, "rounds": None}
    result = search("run", np.abs(FEATURES), **options)
    assert result.means["method"].tolist() == ["adae", "ae", "ocsvm", "iforest", "ls", "lof", "adae-sgl"]
    assert result.front["complexity"].max() > 1  # Ω, not a share
    rounds = pd.read_csv("run/tables/rounds.csv").groupby("method")["coefficient"]
    assert rounds.size().tolist() == [20, 20]
    assert rounds.sum().tolist() == pytest.approx([1, 1])
    with pytest.raises(RaysglError, match="negative features"):
        search("signed", **options)


def test_planted_outliers_repeats_and_paired_tests():
    result = evaluate(*blobs([50] * 6, apart=0.3), methods="knn,rocsvm", train_outliers="0,0.2", repeats=3)
    curve = pd.read_csv("run/tables/train-outliers.csv").set_index(["method", "train_outliers"])
    assert curve.loc[("knn", 0.2), "auc"] < curve.loc[("knn", 0), "auc"] - 0.02
    trials = pd.read_csv("run/tables/trials.csv").query("method == 'knn' and train_outliers == 0.2")
    interval = np.clip(stats.ttest_1samp(trials.groupby("repeat")["auc"].mean(), 0).confidence_interval(), 0, 1)
    assert curve.loc[("knn", 0.2), ["auc_low", "auc_high"]].tolist() == pytest.approx(list(interval))
    areas = result.metrics.pivot(index="category", columns="method", values="auc")
    assert pd.read_csv("run/tables/paired.csv")["p_value"][0] == pytest.approx(
        stats.wilcoxon(areas["knn"], areas["rocsvm"]).pvalue
    )
    assert {"train-outliers.png", "boundaries.png"} <= {path.name for path in Path("run/plots").iterdir()}


def test_defaults_beat_nearest_neighbours_on_real_features(real_data):
    result = raysgl.evaluate(real_data / "features/scene15-resnet18.npz", methods="adae,adae-plus,knn", **LOCAL)
    areas = result.means.set_index("method")["auc"]
    # PyOD's figure. Two test rows equal a training row, which ours does not count as a neighbour.
    assert areas["knn"] == pytest.approx(0.9659, abs=3e-4)
    assert min(areas["adae"], areas["adae-plus"]) > areas["knn"]
