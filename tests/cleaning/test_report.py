import csv
from pathlib import Path

import pytest

import raysgl
from raysgl.report import gallery
from tests.helpers import LOCAL, photo_folder, picture, save

NASTY = "=<img src=x onerror=alert(1)>'\"$x^$<!--<script>"


@pytest.fixture
def open_report(browser):
    context, problems = browser.new_context(offline=True), []

    def open_page(run):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("requestfailed", lambda request: problems.append(request.url))
        page.goto(Path(run, "report.html").absolute().as_uri())
        return page

    yield open_page
    context.close()
    assert not problems


def download(page):
    with page.expect_download() as started:
        page.click("#download")
    started.value.save_as("decisions.csv")
    with open("decisions.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def pictures_load(page):
    page.wait_for_function("[...document.images].filter(image => image.y < 600).every(image => image.naturalWidth > 0)")
    return page.locator("img").count()


def test_decisions_survive_a_reload_and_reach_quarantine(cleaned, open_report):
    page = open_report("run")
    assert page.locator("#categories span").all_inner_texts()[-1] == "fox"
    assert page.inner_text("#pairs tbody").split() == ["cat", "dog", "1"]
    page.get_by_role("button", name="dog").click()
    assert pictures_load(page) > 8
    page.locator(".flagged .keep").click()
    page.locator("#strange .reject").nth(3).click()
    page.reload()
    assert (page.inner_text("#total"), page.inner_text("#decided")) == ("2", "2")
    rejected = next(row["path"] for row in download(page) if row["decision"] == "reject")
    assert set(raysgl.quarantine("run", decisions="decisions.csv")["path"]) == {"cat/really-a-dog.png", rejected}


def test_the_threshold_moves_the_flags_and_the_download(cleaned, open_report):
    page = open_report("run")
    line = page.get_attribute("#histogram line", "x1")
    page.fill("#threshold", "1")
    below = (cleaned[1].outliers["probability"] < 1).sum()
    assert below
    assert page.inner_text("#total") == str(2 - below)
    assert [row["decision"] for row in download(page)] == ["keep"] * below
    page.click("#reset")
    assert (page.inner_text("#total"), page.get_attribute("#histogram line", "x1")) == ("2", line)


def test_names_stay_text(open_report):
    data = photo_folder(Path("d"), (NASTY, "dog"))
    save(picture(7, 0), data / NASTY / f"{NASTY}.png")
    raysgl.clean(data, out="run", backbone="pixels", **LOCAL)
    page = open_report("run")
    assert page.inner_text("#name") == NASTY
    page.locator(".flagged .keep").click()
    assert [(row["path"], row["category"]) for row in download(page)] == [(f"./{NASTY}/{NASTY}.png", f"'{NASTY}")]
    assert raysgl.quarantine("run")["path"].tolist() == [f"{NASTY}/{NASTY}.png"]
    assert raysgl.quarantine("run", decisions="decisions.csv").empty
    raysgl.evaluate(data, out="evaluated", backbone="pixels", methods="knn", **LOCAL)
    assert NASTY in open_report("evaluated").text_content("main")


def test_past_the_size_limit_pictures_are_paged_from_a_folder(open_report, monkeypatch):
    monkeypatch.setattr(gallery, "EMBEDDED_BYTES", 5000)
    raysgl.clean(photo_folder(Path("d"), ("cat", "dog"), 60), out="run", backbone="pixels", threshold=0, **LOCAL)
    page = open_report("run")
    page.click("#next")
    assert (page.inner_text("#page"), pictures_load(page)) == ("2 of 2", 12)
    assert len(list(Path("run/thumbnails").iterdir())) > 100


def test_the_search_page(searched, open_report):
    page = open_report(searched.out)
    assert page.get_by_alt_text("The front and its knee").evaluate("image => image.naturalWidth") > 0
    assert set(page.locator("table").first.locator("td:first-child").all_inner_texts()) == set(searched.means["method"])
