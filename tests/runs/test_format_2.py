"""Promise 2, for format 2. The files in stored/ are never written again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysgl
from tests.helpers import LOCAL, ROOT, contents


@pytest.fixture(autouse=True)
def stored(in_own_folder):
    """Made in another folder, with one image refiled and one rejected by a decision, and a copy in quarantine."""
    shutil.copytree(ROOT / "tests/contract/stored/2", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("run", ["search", "clean"])
def test_models_and_feature_files_give_the_scores_they_gave(run):
    scores, then = raysgl.score(run, "features.npz", workers=0).scores, pd.read_csv(f"{run}-scores.csv")
    np.testing.assert_allclose(scores[["score", "probability"]], then[["score", "probability"]], atol=2e-3)


def test_the_evidence_and_the_decisions_give_the_export():
    raysgl.export("clean", to="cleaned", duplicates=True, quiet=True)
    assert set(contents(Path("cleaned"))) == {"metadata.csv", *contents(Path("photos"))}
    assert Path("cleaned/dog/really-a-dog.png").exists()


def test_quarantine_is_restored_and_the_cache_is_rebuilt():
    assert raysgl.restore("clean")["status"].tolist() == ["restored"] * 3
    raysgl.embed("photos", out="again.npz", backbone="pixels", cache_dir="cache", workers=0)
    np.testing.assert_array_equal(np.load("again.npz")["features"], np.load("features.npz")["features"])


def test_a_search_is_resumed_without_training():
    before = pd.read_csv("search/metrics.csv").drop(columns="f1_at_threshold")  # it is now for the served one
    assert raysgl.search("features.npz", out="search", **LOCAL).summary["candidates_trained"] == 0
    pd.testing.assert_frame_equal(pd.read_csv("search/metrics.csv")[before.columns], before)
    file = np.load("features.npz")
    for row in pd.read_csv("search/metrics.csv").itertuples():
        others = file["features"][file["category"] != row.category]
        caught = raysgl.load("search", method=row.method)[row.category].probability(others) >= 0.5
        assert row.recall_at_threshold == pytest.approx(caught.mean(), abs=0.2)
