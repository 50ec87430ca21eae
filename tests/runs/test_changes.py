"""A run changes in one step, wherever the command is cut short."""

import contextlib
import itertools
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import raysgl
from raysgl.cleaning.review.state import Review
from tests.helpers import LOCAL, ROOT, contents, picture, save


class Killed(BaseException):
    pass


def cut_short(step, command):
    """From that rename on, nothing is renamed or removed, as if the process had died. Gives whether it ended."""
    renames = 0

    def unless_dead(function):
        def guarded(*args, **settings):
            nonlocal renames
            renames += function.__name__ == "replace"
            if renames > step:
                raise Killed
            return function(*args, **settings)

        return guarded

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for name in ("replace", "unlink", "remove", "rmdir"):
            patch.setattr(os, name, unless_dead(getattr(os, name)))
        command()
    return renames <= step


def each_cut(folder, command):
    """Leaves `folder` as a kill at each of the command's renames would."""
    shutil.copytree(folder, "before")
    for step in itertools.count():
        shutil.rmtree(folder)
        shutil.copytree("before", folder)
        is_done = cut_short(step, command)
        yield
        if is_done:
            return


@pytest.mark.slow
def test_no_reader_sees_new_findings_with_an_old_summary(cleaned):
    save(picture(8, 0), Path("photos/fox/later-junk.png"))
    raysgl.embed("photos", backbone="pixels", workers=0, quiet=True)
    seen = set()
    for _ in each_cut("run", lambda: raysgl.clean("photos", out="run", **LOCAL)):
        if Path("run/summary.json").exists():
            summary = json.loads(Path("run/summary.json").read_text())
            assert len(pd.read_csv("run/findings.csv")) == sum(summary["findings"].values())
            assert len(pd.read_csv("run/scores.csv")) == summary["data"]["images"]
        review = Review("run")
        assert len(review.catalogue.items) == review.cleaned.summary["data"]["images"]
        seen.add((len(review.catalogue.items), Path("run/summary.json").exists()))
    assert seen == {(75, True), (76, True), (76, False)}


def test_a_decision_reaches_the_summary_with_the_tables(cleaned):
    Path("run/decisions.csv").write_text("path,decision\ncat/cat1.png,reject\n")
    raysgl.quarantine("run", apply=True)
    assert (
        json.loads(Path("run/summary.json").read_text())["flagged"]
        == pd.read_csv("run/scores.csv")["outlier"].sum()
        == 3
    )


@pytest.fixture(params=["1", "2"])
def old_project(request):
    shutil.copytree(ROOT / "tests/contract/stored" / request.param, "project")
    return Path("project")


def test_reading_an_old_run_writes_nothing(old_project):
    before = contents(old_project)
    raysgl.export("project/clean", to="cleaned", quiet=True)
    raysgl.quarantine("project/clean")
    raysgl.score("project/clean", "project/features.npz", workers=0, quiet=True)
    raysgl.load("project/search")
    assert len(Review("project/clean").catalogue.items) > 20
    assert contents(old_project) == before


@pytest.mark.slow
def test_a_kill_during_a_migration_loses_nothing(old_project):
    then = pd.read_csv("project/clean-scores.csv")["probability"]
    for _ in each_cut("project", lambda: raysgl.restore("project/clean")):
        raysgl.restore("project/clean")
        assert Path("project/photos/cat/really-a-dog.png").exists()
        assert json.loads(Path("project/clean/raysgl-run.json").read_text())["format"] == 4
        scores = raysgl.score("project/clean", "project/features.npz", workers=0, quiet=True).scores
        assert scores["probability"].tolist() == pytest.approx(then.tolist(), abs=2e-3)
    assert "knee" not in json.loads(Path("project/clean/summary.json").read_text())
