"""Promise 2: what a released raysgl stored still opens. The files in stored/ are never written again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysgl
from tests.helpers import LOCAL, ROOT


@pytest.fixture(autouse=True)
def stored(in_own_folder):
    """Format 1, made in /example from `photos`, with one image in quarantine."""
    shutil.copytree(ROOT / "tests/contract/stored/1", ".", dirs_exist_ok=True)
    for path in (Path("clean/summary.json"), Path("clean/quarantine.json")):
        path.write_text(path.read_text().replace("/example", str(Path.cwd())))


@pytest.mark.parametrize("run", ["search", "clean"])
def test_models_and_feature_files_give_the_scores_they_gave(run):
    scores, then = raysgl.score(run, "features.npz", workers=0).scores, pd.read_csv(f"{run}-scores.csv")
    np.testing.assert_allclose(scores[["score", "probability"]], then[["score", "probability"]], atol=2e-3)


def test_a_journal_is_replayed():
    config = json.loads(Path("search/summary.json").read_text())["config"]
    options = {key: config[key] for key in ("population", "generations", "rounds", "epochs", "hidden", "methods")}
    before = pd.read_csv("search/metrics.csv").drop(columns="f1_at_threshold")  # it is now for the served one
    assert raysgl.search("features.npz", out="search", **options, **LOCAL).summary["candidates_trained"] == 0
    pd.testing.assert_frame_equal(pd.read_csv("search/metrics.csv")[before.columns], before)


def test_quarantine_is_restored():
    assert raysgl.restore("clean")[["path", "status"]].to_numpy().tolist() == [["cat/really-a-dog.png", "restored"]]


def test_the_cache_is_rebuilt():
    raysgl.embed("photos/cat", out="again.npz", backbone="pixels", cache_dir="cache", workers=0)
    np.testing.assert_array_equal(np.load("again.npz")["features"][0], np.load("features.npz")["features"][0])


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("clean/summary.json", lambda: raysgl.restore("clean")),
        ("clean/quarantine.json", lambda: raysgl.restore("clean")),
        ("clean/models/index.json", lambda: raysgl.load("clean")),
        ("search/raysgl-run.json", lambda: raysgl.search("features.npz", out="search", **LOCAL)),
    ],
)
def test_a_newer_format_is_refused_by_name(file, use):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | {"format": 99}))
    with pytest.raises(raysgl.RaysglError, match=f"{Path(file).name}.* has format 99"):
        use()


def test_a_newer_cache_is_refused_by_name():
    raysgl.embed("photos", backbone="pixels", cache_dir="new", workers=0)
    with closing(sqlite3.connect(next(Path("new/features").glob("*.sqlite")))) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(raysgl.RaysglError, match=r"feature cache.* has format 99"):
        raysgl.embed("photos", backbone="pixels", cache_dir="new", workers=0)


def test_a_clean_run_is_updated_with_its_decisions_and_its_image_aside():
    scores = pd.read_csv("clean/scores.csv")
    scores.loc[scores["path"] == "dog/dog1.png", ["outlier", "reason"]] = [1, "rejected by you"]
    scores.to_csv("clean/scores.csv", index=False)
    result = raysgl.clean("photos", out="clean", workers=0, quiet=True)
    assert result.scores["path"].tolist() == scores["path"].tolist()
    assert result.scores.set_index("path")["reason"]["dog/dog1.png"] == "rejected by you"
    test_quarantine_is_restored()


def test_a_clean_run_is_exported_with_its_image_aside():
    raysgl.export("clean", to="cleaned", refile=True, quiet=True)
    assert Path("cleaned/dog/really-a-dog.png").exists()


def test_a_project_that_was_renamed_with_its_image_aside():
    for path in (Path("clean/summary.json"), Path("clean/quarantine.json")):
        path.write_text(path.read_text().replace(str(Path.cwd()), "/no/longer/there"))
    test_quarantine_is_restored()
