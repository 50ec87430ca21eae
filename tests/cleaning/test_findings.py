import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import raysgl
from raysgl.cleaning.checks import registry
from raysgl.cleaning.checks.base import Check
from raysgl.cleaning.checks.findings import Findings, Kind, Report
from raysgl.runs.session import Tracker
from tests.helpers import LOCAL, decide, photo_folder, picture, save


def clean(data="photos", **options):
    return raysgl.clean(data, out="run", backbone="pixels", **LOCAL | options)


def test_the_findings_table(cleaned):
    findings = cleaned[1].findings
    assert findings[["path", "kind", "related"]].to_numpy().tolist() == [
        ["cat/really-a-dog.png", "misfiled", "dog"],
        ["dog/junk.png", "off-topic", ""],
        ["fox/copy.jpg", "copy", "fox/fox0.png"],
    ]
    assert findings["detail"][2] == "It is a copy of fox/fox0.png."
    assert pd.read_csv("run/findings.csv")["path"].tolist() == findings["path"].tolist()
    marked = cleaned[1].scores.query("findings != ''")
    assert marked["action"].tolist() == ["remove", "remove", "keep"]


def test_a_new_kind_is_one_class_and_one_entry(monkeypatch):
    seventh = Kind("seventh", "Its name ends in 7", "It is a seventh.")

    class SeventhCheck(Check):
        kinds = (seventh,)

        def run(self, inspection):
            return Report([Findings(seventh, np.flatnonzero(inspection.images["path"].str.endswith("t7.png")))])

    logged = {}
    monkeypatch.setattr(Tracker, "log", lambda _, key=(), metrics=None, **__: key or logged.update(metrics or {}))
    photo_folder(Path("photos"))
    registry.CHECKS.append(SeventhCheck)
    try:
        result = clean()
        assert raysgl.quarantine("run", kinds="seventh")["path"].tolist() == ["cat/cat7.png"]
        assert raysgl.score("run", "photos", workers=0).findings["kind"].tolist() == ["seventh"]
    finally:
        registry.CHECKS.remove(SeventhCheck)
    assert result.categories.set_index("category")["seventh"]["cat"] == logged["seventh"] == 1
    assert "It is a seventh." in Path("run/report.html").read_text()


def test_blank_images_are_removed_and_never_refiled():
    data = photo_folder(Path("photos"))
    noise = np.random.default_rng(0).integers(0, 9, (300, 200, 3), np.uint8)
    blanks = [Image.new("RGB", (40 + n, 50), "black") for n in range(10)] + [Image.fromarray(250 - noise)]
    for number, image in enumerate(blanks):
        save(image, data / f"cat/blank{number}.png")
    page = Image.new("RGB", (600, 800), "white")
    ImageDraw.Draw(page).text((50, 50), "One line of text", fill="black")
    save(page, data / "dog/page.png")
    findings = clean().findings
    assert set(findings["path"][findings["kind"] == "blank"]) == {f"cat/blank{number}.png" for number in range(11)}
    moves = raysgl.quarantine("run", refile=True).set_index("path").filter(like="blank", axis=0)
    assert moves["to"].str.contains("quarantine").sum() == 11


def test_a_category_of_swatches_is_not_blank():
    data = photo_folder(Path("photos"))
    for number in range(10):
        save(Image.new("RGB", (9, 9), (255, 20 * number, 0)), data / f"swatches/{number}.png")
    assert "blank" not in set(clean().findings["kind"])


def test_models_learn_from_the_decisions(cleaned):
    _, result = cleaned
    rejected = {f"fox/fox{number}.png": "reject" for number in range(1, 6)}
    decide(result, rejected | {"cat/really-a-dog.png": "refile dog"})
    before = {name: len(model.detector.held_out_scores_) for name, model in raysgl.load("run").items()}
    clean(decisions="decisions.csv")
    after = {name: len(model.detector.held_out_scores_) for name, model in raysgl.load("run").items()}
    assert {name: after[name] - before[name] for name in before} == {"cat": 0, "dog": 1, "fox": -5}


def test_decisions_outlive_overwrite_and_bind_score(cleaned):
    decide(cleaned[1], {"dog/junk.png": "keep"})
    clean(decisions="decisions.csv")
    assert clean(overwrite=True).outliers["path"].tolist() == ["cat/really-a-dog.png"]
    assert "dog/junk.png" not in set(raysgl.score("run", "photos", workers=0).outliers["path"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cat/cat1.png,refile,", "does not say where"),
        ("cat/cat1.png,refile,dgo", "Did you mean 'dog'"),
        ("cat/cat1.png,maybe,", "Use keep, reject or refile"),
        ("cat/cat1.png,keep,\ncat/cat1.png,reject,", "contradicts"),
    ],
)
def test_a_decision_that_cannot_be_followed(row, message, cleaned):
    Path("decisions.csv").write_text(f"path,decision,to\n{row}\n")
    with pytest.raises(raysgl.RaysglError, match=message):
        raysgl.quarantine("run", decisions="decisions.csv")


def test_options_that_are_not_given_keep_their_stored_values():
    photo_folder(Path("photos"))
    clean(seed=3, contamination=0.1)
    again = raysgl.clean("photos", out="run", workers=0, quiet=True)
    assert (again.summary["config"]["seed"], again.summary["flagged"]) == (3, 7)
    assert raysgl.clean("photos", out="run", workers=0, threshold=0.8).summary["threshold"] == 0.8
    assert not Path("mlflow.db").exists()


def test_replaced_features_give_new_scores(cleaned):
    raysgl.embed("photos", out="f.npz", backbone="pixels", workers=0, quiet=True)
    before = raysgl.clean("f.npz", out="vectors", **LOCAL).outliers["path"]
    file = dict(np.load("f.npz"))
    np.savez("f.npz", **file | {"features": np.roll(file["features"], 1, axis=0)})
    assert set(raysgl.clean("f.npz", out="vectors", **LOCAL).outliers["path"]) - set(before)


def test_score_does_not_judge_a_category_that_was_too_small():
    data = photo_folder(Path("photos"))
    save(picture(8, 0), data / "owl/one.png")
    clean()
    row = raysgl.score("run", "photos", workers=0).scores.set_index("path").loc["owl/one.png"]
    assert (row["outlier"], np.isnan(row["probability"]), row["reason"][:10]) == (0, True, "not judged")


def test_a_category_with_a_space_at_its_end_survives_kept_csv():
    photo_folder(Path("photos"), ("cat ", "dog"))
    clean()
    assert set(raysgl.clean("run/kept.csv", backbone="pixels", **LOCAL).scores["category"]) == {"cat ", "dog"}


def test_a_model_carries_its_own_calibration(cleaned, monkeypatch):
    before = raysgl.load("run")["cat"].probability("photos/dog/dog1.png")
    monkeypatch.setattr("raysgl.scoring.calibration.CURVE", (0, 0, 0, 0))
    assert raysgl.load("run")["cat"].probability("photos/dog/dog1.png") == before
    assert json.loads(Path("run/models/index.json").read_text())["format"] == 4
