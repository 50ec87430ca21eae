"""Marks, `learn`, `compare`, drift, and the operator's page."""

import io
import random
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

import raysgl
from benchmarks.frames import defocused, lit, moved
from examples.drawn_parts import FLAWS
from raysgl import RaysglError
from raysgl.line.drift import Drift
from raysgl.line.served import ServedRun
from raysgl.options import ModelOptions
from raysgl.scoring.defects import Verdict
from raysgl.scoring.inspector import Inspector
from tests.helpers import ROOT, contents, wait_for
from tests.line.lines import part, serving


def flagged(run, pictures):
    return raysgl.load(run).score(pictures)["outlier"].sum()


def test_a_new_lot_is_learnt_a_wrong_mark_is_named_and_one_can_be_taken_back(parts, inspected):
    lot = [part(number, stamped=True) for number in range(25)]
    defects = [part(40 + number, flaw) for number, flaw in enumerate(FLAWS * 3)]
    before = contents(Path(inspected.out))
    with serving(inspected.out, "--out", "line") as line:
        with pytest.raises(RaysglError, match="no marks"):
            raysgl.learn("line", out="second")
        verdicts = [line.mark(line.inspect(picture), "good") for picture in lot[:5]]
        line.mark(line.inspect(part(30, "stain")), "defect")
        wrong, blank = (line.mark(line.inspect(one), "good") for one in (part(31, "stain"), b"no picture"))
        result = raysgl.learn("line", out="second", tracking_uri="sqlite:///store.db", quiet=True)
        assert result.summary["left_out"].keys() == {wrong["id"], blank["id"]}
        assert flagged(inspected.out, lot[5:]) == 20
        assert flagged("second", lot[5:]) <= 1
        assert flagged("second", defects) >= flagged(inspected.out, defects)
        assert raysgl.compare(inspected.out, "second").summary["runs"] == result.summary["runs"]
        assert [run["missed"] for run in raysgl.compare(inspected.out, "second", parts).summary["runs"]] == [0, 0]

        line.post("/api/switch")
        for verdict in verdicts:
            line.mark(verdict, None)
        with pytest.raises(RaysglError, match="being served"):
            raysgl.learn("line", out="second", overwrite=True)
        raysgl.learn("line", out="third", tracking_uri="sqlite:///store.db", quiet=True)
        assert flagged("third", lot[5:]) == 20
    with serving(inspected.out, "--out", "line") as line:
        assert line.inspect(lot[9])["model"].startswith("second-")
    assert contents(Path(inspected.out)) == before

    import mlflow

    versions = mlflow.MlflowClient(f"sqlite:///{Path('store.db').absolute()}").search_model_versions()
    assert sorted((one.name, int(one.version)) for one in versions) == [(Path(inspected.out).name, n) for n in (1, 2)]


def test_a_run_of_the_last_release_needs_its_data():
    stored = ROOT / "tests/contract/stored/3"
    shutil.copytree(stored / "defects", "old")
    with serving("old", "--out", "line") as line:
        line.mark(line.inspect(next(stored.glob("parts/test/good/*")).read_bytes()), "good")
    with pytest.raises(RaysglError, match="needs its DATA"):
        raysgl.learn("line", out="new")
    raysgl.learn("line", out="new", data=stored / "parts", tracking_uri="sqlite:////proc/none/store.db", quiet=True)
    assert flagged("new", sorted(stored.glob("parts/test/stain/*"))) > 0


CHANGES = {
    "light": lambda image: lit(image, 0.7),
    "position": lambda image: moved(image, 0.05),
    "focus": lambda image: defocused(image, 0.006),
}


@pytest.mark.parametrize("change", CHANGES)
def test_drift_is_named_and_an_unchanged_line_has_none(inspected, change):
    run = ServedRun.open(inspected.out, ModelOptions())
    drift, pictures = Drift(run.references["plate"]), [Image.open(io.BytesIO(part(number))) for number in range(45)]
    for verdict in Inspector(run.judge).inspect(pictures):
        drift.add(verdict)
        assert not drift.findings()
    for verdict in Inspector(run.judge).inspect(map(CHANGES[change], pictures[:30])):
        drift.add(verdict)
    assert drift.findings().keys() & CHANGES.keys() == {change}


def test_variants_that_come_in_any_order_are_no_drift(inspected):
    run = ServedRun.open(inspected.out, ModelOptions())
    pictures = [lit(Image.open(io.BytesIO(part(number))), 1 if number % 9 < 5 else 0.7) for number in range(45)]
    verdicts = [replace(one, verdict=Verdict.GOOD) for one in Inspector(run.judge).inspect(pictures)]
    drift = Drift(None)
    for verdict in [*verdicts, *random.Random(0).choices(verdicts, k=500)]:
        drift.add(verdict)
        assert not drift.findings()


def test_an_operator_marks_learns_switches_and_goes_back(inspected, browser):
    with serving(inspected.out, "--out", "line") as line:
        page, problems = browser.new_page(viewport={"width": 1180, "height": 820}), []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(line.link)
        page.route("**/api/marks*", lambda route: route.abort())
        for number in range(5):
            verdict = line.inspect(part(number, stamped=True), serial="<b>lot</b>")
            expect(page.locator("#verdict")).to_contain_text(f"No. {verdict['id']} ")
            page.keyboard.press("f")
        expect(page.locator("#verdict")).to_contain_text("<b>lot</b>")
        expect(page.locator("#saving")).to_contain_text("5 not saved yet")
        page.unroute("**/api/marks*")
        page.reload()
        wait_for(lambda: page.wait_for_timeout(50) or len(line.verdicts(mark="good")) == 5, 20)

        flawed = line.inspect(part(9, "stain"))
        expect(page.locator("#verdict")).to_contain_text(f"No. {flawed['id']} ")
        box = page.locator("#stage rect").first.bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        (marked,) = wait_for(lambda: page.wait_for_timeout(50) or line.verdicts(mark="defect"), 20)
        assert flawed["left"] < marked["mark_x"] < flawed["right"]

        page.get_by_role("button", name="Learn").click()
        expect(page.locator("dialog")).to_contain_text("5 of 5", timeout=90_000)
        page.get_by_role("button", name="Switch").click()
        expect(page.locator("#model")).to_contain_text("learnt-1")
        assert line.inspect(part(20, stamped=True))["verdict"] == "good"
        page.get_by_role("button", name="Go back").click()
        expect(page.locator("#model")).to_have_text(flawed["model"])
        assert line.inspect(part(20, stamped=True))["verdict"] == "defect"
        page.keyboard.press("Escape")
    expect(page.locator("#verdict")).to_contain_text("No connection")
    assert not problems
