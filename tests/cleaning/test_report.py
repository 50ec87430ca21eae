"""report.html, in Chromium, without a network."""

import csv
import html
from pathlib import Path

import pytest
from playwright.sync_api import expect

import raysgl
from raysgl.cleaning.review import offline
from tests.helpers import LOCAL, decide, photo_folder, picture, save

NASTY = "=<img src=x onerror=alert(1)>'\"$x^$<!--<script>"


@pytest.fixture
def open_report(browser):
    context, problems = browser.new_context(offline=True), []

    def open_page(run, view="", file="report.html"):
        page = context.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("requestfailed", lambda request: problems.append(request.url))
        page.goto(Path(run, file).absolute().as_uri() + view)
        return page

    yield open_page
    context.close()
    assert not problems


def download(page):
    with page.expect_download() as started:
        page.get_by_text("Download decisions").click()
    started.value.save_as("decisions.csv")
    with open("decisions.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_two_tabs_agree_and_their_decisions_reach_quarantine(cleaned, open_report):
    tabs = [open_report("run", f"#screen=queue&kind={kind}") for kind in ("off-topic", "misfiled")]
    for tab, key in zip(tabs, "ks", strict=True):
        tab.locator(".card").wait_for()
        tab.keyboard.press(key)
        tab.locator(".verdict").wait_for()
    tabs[0].reload()
    expect(tabs[0].locator("#decided")).to_have_text("2 decided")
    assert {(row["decision"], row["to"]) for row in download(tabs[0])} == {("keep", ""), ("refile", "dog")}
    moves = raysgl.quarantine("run", decisions="decisions.csv")
    assert moves[["path", "reason"]].to_numpy().tolist() == [["cat/really-a-dog.png", "refiled by you"]]


def test_a_decision_of_the_run_is_not_cleared_in_silence(cleaned, open_report):
    Path("typed.csv").write_text("path,decision\ncat/really-a-dog.png,keep\n")
    raysgl.clean("photos", out="run", decisions="typed.csv", **LOCAL)
    page = open_report("run", "#screen=queue&kind=misfiled")
    page.locator(".verdict").wait_for()
    page.keyboard.press("c")
    expect(page.get_by_role("alert")).to_contain_text("only raysgl review can clear it")
    expect(page.locator("#decided")).to_have_text("1 decided")


def test_names_stay_text(open_report):
    data = photo_folder(Path("d"), (NASTY, "dog"))
    save(picture(7, 0), data / NASTY / f"{NASTY}.png")
    raysgl.clean(data, out="run", backbone="pixels", **LOCAL)
    page = open_report("run", "#screen=queue")
    expect(page.locator(".card b").first).to_have_text(NASTY)
    page.locator(".card .keep").first.click()
    page.locator(".verdict").wait_for()
    assert [(row["path"], row["category"]) for row in download(page)] == [(f"./{NASTY}/{NASTY}.png", f"'{NASTY}")]
    assert raysgl.quarantine("run")["path"].tolist() == [f"{NASTY}/{NASTY}.png"]
    assert raysgl.quarantine("run", decisions="decisions.csv").empty
    raysgl.evaluate(data, out="evaluated", backbone="pixels", methods="knn", **LOCAL)
    assert NASTY in open_report("evaluated").text_content("main")


def test_every_listed_card_has_its_picture_and_no_path_of_this_machine(open_report, monkeypatch):
    monkeypatch.setattr(offline, "MOST_BYTES", 30_000)
    data = photo_folder(Path("d").absolute(), ("cat", "dog"), 60)
    Path("list.csv").write_text(
        "path,category\n" + "".join(f"{path},{path.parent.name}\n" for path in data.glob("*/*"))
    )
    raysgl.clean("list.csv", out="run", backbone="pixels", threshold=0, **LOCAL)
    data.rename("gone")
    assert str(Path.cwd()) not in Path("run/report.html").read_text()
    page = open_report("run")
    expect(page.locator(".tile").first).to_contain_text("This file holds")
    page.get_by_role("link", name="All images").click()
    page.locator(".card").first.wait_for()
    page.wait_for_function("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator(".card img").count() == page.locator(".card").count() > 10


def test_in_a_frame_like_mlflows_it_says_that_it_cannot_save(cleaned, open_report):
    report = html.escape(Path("run/report.html").read_text())
    Path("run/framed.html").write_text(
        f'<meta charset="utf-8"><iframe sandbox="allow-scripts" width=900 height=700 srcdoc="{report}"></iframe>'
    )
    frame = open_report("run", file="framed.html").frame_locator("iframe")
    expect(frame.locator("#notice")).to_contain_text("neither saved nor downloaded")
    frame.locator(".tile").first.click()
    frame.locator(".card .keep").click()
    frame.locator(".verdict").wait_for()
    frame.get_by_role("button", name="Copy decisions").click()
    assert "really-a-dog.png" in frame.locator("textarea").input_value()


def test_the_search_page(searched, open_report):
    page = open_report(searched.out)
    assert page.inner_text(".conclusion").startswith("Chose adae-plus")
    assert page.get_by_alt_text("The front and its knee").evaluate("image => image.naturalWidth") > 0
    assert set(page.locator("table").first.locator("td:first-child").all_inner_texts()) == set(searched.means["method"])


def test_a_colleagues_file_holds_only_their_decisions(cleaned, open_report):
    raysgl.clean("photos", out="run", decisions=decide(cleaned[1], {"cat/cat1.png": "reject"}), **LOCAL)
    page = open_report("run", "#screen=queue&kind=off-topic")
    page.locator(".card .keep").click()
    page.locator(".verdict").wait_for()
    assert [(row["path"], row["decision"]) for row in download(page)] == [("dog/junk.png", "keep")]
