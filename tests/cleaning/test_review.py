"""`raysgl review`, with a real server and a real browser."""

import json
import shutil
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from selenium import webdriver

import raysgl
from raysgl.cleaning.decisions.log import Choice
from raysgl.cleaning.review.catalogue import View
from raysgl.cleaning.review.state import Change, Review
from tests.cleaning.reviewing import on_disk, press
from tests.helpers import LOCAL, blobs, contents, decide, picture, save, wait_for


def test_one_key_for_each_picture_and_a_kill_loses_nothing(review_server, open_page):
    page, other = open_page("#screen=queue"), open_page("#screen=queue")
    paths = [card.get_attribute("data-path") for card in page.locator(".card").all()]
    press(page, "x", "k", "k", "x", decided=4)
    press(page, "u", decided=3)
    press(page, "r", "Enter", decided=4)
    expect(other.locator(".card > .verdict")).to_have_count(4)
    press(page, "Shift+ArrowRight", "Shift+ArrowRight", "k", decided=7)
    review_server.kill()
    assert list(on_disk()) == paths[:7]
    assert [on_disk()[path] for path in paths[:3]] == ["reject", "keep", "keep"]
    page.keyboard.press("x")
    expect(page.locator("#saving")).to_contain_text("1 not saved yet. The server does not answer.")
    expect(page.locator(".card > .verdict")).to_have_count(7)


def test_from_the_overview_to_the_export(cleaned, open_page):
    before, page = contents(cleaned[0]), open_page()
    page.locator(".tile", has_text="misfiled").click()
    expect(page.locator(".reason")).to_contain_text("It looks like dog.")
    page.keyboard.press(" ")
    expect(page.locator(".viewer h3")).to_have_text(["Typical of cat", "Typical of the suggested dog"])
    page.reload()
    page.locator(".viewer").wait_for()
    press(page, "s", "Escape", decided=1)
    page.go_back()
    page.locator(".tile", has_text="The same picture").click()
    expect(page.locator("[data-stays=true] figcaption")).to_have_text(["fox/fox0.png", "fox/copy.jpg"])
    page.locator("figure", has_text="copy.jpg").get_by_role("button").click()
    expect(page.locator("[data-stays=true] figcaption")).to_have_text(["fox/copy.jpg"])

    page.get_by_role("link", name="Plan and export").click()
    for button, words in {"Export": "Wrote 73 images", "Apply": "3 moved", "Restore": "3 restored"}.items():
        page.get_by_role("button", name=button).click()
        expect(page.locator(".done")).to_contain_text(words)
    assert Path("cleaned/dog/really-a-dog.png").exists()
    assert contents(cleaned[0]) == before


def test_any_image_can_be_found_and_a_rejection_offers_its_like(open_page):
    page = open_page("#screen=queue&search=FOX17")
    press(page, "x", decided=1)
    page.get_by_role("button", name="most like it").click()
    expect(page.locator("h1")).to_have_text("Most like that picture")
    assert page.locator(".card").first.get_attribute("data-path").startswith("fox/")
    expect(page.locator(".title img")).to_have_attribute("alt", "fox/fox17.png")
    page.keyboard.press("a")
    selected = page.locator(".card[aria-selected=true]").count()
    assert 4 <= selected <= 12
    press(page, "k", decided=1 + selected)


def test_the_server_answers_only_its_own_page(review_server):
    base, token = review_server.link.split("/?")
    item = Review("run").queue(View())[0]

    def status(path, body=None, **headers):
        request = urllib.request.Request(
            base + path, body and json.dumps(body).encode(), headers | {"Content-Type": "application/json"}
        )
        try:
            return urllib.request.urlopen(request).status
        except urllib.error.HTTPError as error:
            return error.code

    assert status(f"/image/{item}?{token}") == status(f"/image/{item}?{token}", Host="localhost:9") == 200
    assert status("/") == status("/image/0") == status("/api/overview?token=wrong") == 403
    assert status(f"/image/{item}?{token}", Host="other.example") == 403
    assert status(f"/api/actions/apply?{token}", {"refile": True}, Origin="http://other.example") == 403
    assert {status(f"/image/{name}?{token}") for name in ("-1", "9999", "..%2F..%2Fphotos")} <= {404, 422}
    assert status(f"/api/decisions?{token}", {"changes": [{"id": 0, "choice": "reject"}]}) == 400


def test_decisions_are_labels():
    features, names = blobs([80] * 3)
    style = features[:80].mean(axis=0) + 0.7 * blobs([14], seed=5)[0]
    data = {"features": np.concatenate([features, style]), "category": [*names, *["c0"] * 14]}
    before = raysgl.clean(data, out="run", **LOCAL).scores["probability"]
    review = Review("run")
    ids = review.catalogue.items.index
    review.change([Change(item, Choice.REJECT) for item in ids[240:245]], {})
    assert set(review.queue(View(undecided=True))[:9]) == set(ids[245:254])
    after = raysgl.clean(data, out="run", **LOCAL).scores["probability"]
    assert (after[245:] > 3 * before[245:]).all()
    assert after[:240].max() < 0.5


def test_an_update_keeps_the_ids_and_marks_what_is_new(cleaned):
    data, first = cleaned
    decide(first, {"dog/junk.png": "keep"})
    raysgl.clean(data, out="run", decisions="decisions.csv", **LOCAL)
    save(picture(0, 70), data / "cat/later.png")
    save(picture(8, 0), data / "fox/later-junk.png")
    before = Review("run").catalogue.items["path"]
    result = raysgl.clean(data, out="run", **LOCAL)
    assert set(result.outliers["path"]) == {"cat/really-a-dog.png", "fox/later-junk.png"}
    review = Review("run")
    assert review.catalogue.items["path"][before.index].equals(before)
    assert review.catalogue.items["path"][review.queue(View(new=True))].tolist() == [
        "fox/later-junk.png",
        "cat/later.png",
    ]


def test_a_batch_is_judged_against_a_cleaned_dataset(cleaned):
    batch = {"cat/good": picture(0, 80), "cat/wrong": picture(2, 80), "dog/again": picture(1, 3).resize((96, 96))}
    for name, image in batch.items():
        save(image, Path(f"batch/{name}.png"))
    result = raysgl.clean("batch", against="run", out="second", **LOCAL)
    assert result.scores["probability"].notna().all()
    assert result.findings.query("kind != 'blurry'")[["path", "kind", "related"]].to_numpy().tolist() == [
        ["cat/wrong.png", "misfiled", "fox"],
        ["dog/again.png", "copy", str(cleaned[0] / "dog/dog3.png")],
    ]
    before = contents(cleaned[0])
    raysgl.quarantine("second", apply=True, refile=True, duplicates=True)
    assert set(contents(Path("batch"))) == {"cat/good.png", "fox/wrong.png"}
    assert contents(cleaned[0]) == before


@pytest.mark.slow
def test_firefox(review_server):
    """Playwright drives only its own build of Firefox."""
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("Firefox or geckodriver is not installed")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as firefox:
        firefox.get(f"{review_server.link}#screen=queue")
        wait_for(lambda: firefox.execute_script("return document.querySelector('.card img')?.naturalWidth"), 30)
        webdriver.ActionChains(firefox).send_keys("xk ").perform()
        wait_for(
            lambda: firefox.execute_script("return document.querySelector('#decided').textContent") == "2 decided", 30
        )
        wait_for(lambda: firefox.execute_script("return document.querySelector('.viewer img')?.naturalWidth"), 30)
        firefox.save_screenshot("firefox.png")
    assert list(on_disk().values()) == ["reject", "keep"]
