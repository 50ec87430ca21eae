"""A cleaning run's models are fitted when they are first needed."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysgl
from raysgl.runs.lock import locked
from tests.helpers import LOCAL, contents, decide, picture, save


def probabilities():
    return raysgl.load("run").score([picture(kind, 300) for kind in range(4)], ["cat"] * 4)["probability"]


def test_clean_trains_nothing_and_the_first_use_stores_the_models(cleaned):
    assert not Path("run/models").exists()
    first = probabilities()
    assert (first >= 0.5).tolist() == [False, True, True, True]
    stored = {path: path.stat().st_mtime_ns for path in Path("run/models").iterdir()}
    raysgl.clean("photos", out="run", threshold=0.9, **LOCAL)
    np.testing.assert_array_equal(probabilities(), first)
    assert {path: path.stat().st_mtime_ns for path in Path("run/models").iterdir()} == stored


def test_a_run_that_cannot_be_written_gives_the_same_models_from_its_own_features(cleaned):
    cleaned[0].rename("elsewhere")
    with locked(str(Path("run").absolute())):
        before = contents(Path("run"))
        in_memory = probabilities()
        assert contents(Path("run")) == before
    np.testing.assert_array_equal(probabilities(), in_memory)


def test_a_later_decision_fits_its_category_again_and_no_other(cleaned):
    raysgl.load("run")
    before = contents(Path("run/models"))
    decide(cleaned[1], {"cat/cat3.png": "reject"}, "run/decisions.csv")
    models = raysgl.load("run")
    changed = {name for name, data in contents(Path("run/models")).items() if data != before[name]}
    assert changed == {"index.json", models.index.entries["cat"]["adae-plus"].file}


def test_loaded_models_give_the_columns_of_score(cleaned):
    images = {"cat/good": 0, "cat/misfiled": 2, "cat/junk": 8, "birds/dog": 1, "birds/junk": 9}
    paths = [save(picture(kind, 200), Path("new", f"{name}.png")) for name, kind in sorted(images.items())]
    loaded = raysgl.load("run").score(paths, [path.parent.name for path in paths])
    scored = raysgl.score("run", "new", workers=0, quiet=True).scores
    assert loaded["reason"].nunique() == 4
    pd.testing.assert_frame_equal(loaded, scored[loaded.columns], check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("option", ["rounds", "hidden", "epochs", "batch_size", "lam", "mu", "from_run"])
def test_clean_takes_no_training_option(option):
    with pytest.raises(raysgl.RaysglError, match=f"Unknown option for clean: '{option}'"):
        raysgl.clean("digits", **{option: 1})
