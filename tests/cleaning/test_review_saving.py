"""A review saves what it shows: with groups and boxes, on a slow and failing network, and from a file."""

import itertools
import random
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import raysgl
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.review.groups import GROUPED, Group, Member
from raysgl.data.annotations import CORNERS
from tests.cleaning.reviewing import on_disk, press
from tests.cleaning.test_boxes import clean, dirty_set
from tests.cleaning.test_report import download
from tests.helpers import LOCAL, photo_folder, wait_for

SHOWN = """() => [...document.querySelectorAll(".card[aria-selected=true]")].map((card) => ({
  id: card.dataset.id, members: [...card.querySelectorAll("figure")].map((figure) => figure.dataset.path) }))"""


@pytest.fixture
def reviewed(request):
    if request.getfixturevalue("kind_of_data") == "boxes":
        dirty_set("yolo")
        with open("d/labels/5.txt", "a") as file:
            file.write("oops\n")
        return clean()
    photo_folder(Path("photos"))
    for number in range(12):
        shutil.copy(f"photos/cat/cat{number}.png", f"photos/cat/cat{number} copy.png")
    shutil.copy("photos/dog/dog0.png", "photos/fox/misfiled.png")
    return raysgl.clean("photos", out="run", backbone="pixels", **LOCAL)


class Network:
    """It loses requests, and it loses answers to requests that have arrived."""

    def __init__(self, page, rng):
        self.rng, self.is_bad = rng, True
        page.route("**/api/decisions*", self.carry)

    def carry(self, route):
        fate = self.rng.choice(["fine", "lost", "answer lost"]) if self.is_bad else "fine"
        if fate == "fine":
            return route.continue_()
        if fate == "answer lost":
            route.fetch()
        return route.abort()


def choices_in(file):
    rows = pd.read_csv(file, encoding="utf-8-sig").dropna(subset="decision") if Path(file).exists() else pd.DataFrame()
    return sorted(rows["decision"]) if len(rows) else []


@pytest.mark.parametrize("is_served", [True, pytest.param(False, marks=pytest.mark.slow)], ids=["served", "file"])
@pytest.mark.parametrize(("kind_of_data", "queue"), [("boxes", "all"), ("groups", "copy")])
def test_a_random_reviewer_loses_nothing(open_page, kind_of_data, queue, is_served):
    rng, page = random.Random(0), open_page(view := f"#screen=queue&kind={queue}")
    if not is_served:
        page.goto(Path("run/report.html").absolute().as_uri() + view)
    network, model, steps = Network(page, rng), {}, []
    for _ in range(45):
        page.locator(".card").first.wait_for()
        move = rng.choices(["x", "k", "u", "reload"], [6, 5, 2, 1])[0]
        shown = page.evaluate(SHOWN)
        if move == "reload":
            page.reload()
            steps = []
        elif move == "u":
            page.keyboard.press("u")
            model = steps.pop() if steps else model
        elif shown:
            page.keyboard.press(move)
            (card,) = shown
            if move == "k":
                changes = (
                    {member: "keep" for member in card["members"] if member not in model}
                    if card["members"]
                    else {card["id"]: "keep"}
                )
            else:
                spare = [member for member in card["members"] if model.get(member) != "reject"][1:]
                spare = [member for member in spare if member.startswith("cat/")]  # the other pair is a conflict
                changes = dict.fromkeys(spare if card["members"] else [card["id"]], "reject")
            if changes:
                steps.append(model)
                model = model | changes
    network.is_bad = False
    expect(page.locator("#decided")).to_have_text(f"{len(model)} decided", timeout=30_000)
    expect(page.locator("#saving")).to_have_text("", timeout=30_000)
    if not is_served:
        download(page)
        raysgl.clean("d" if kind_of_data == "boxes" else "photos", out="run", decisions="decisions.csv", **LOCAL)
    assert choices_in("run/decisions.csv") == sorted(model.values()) != []
    assert kind_of_data == "boxes" or on_disk() == model


@pytest.mark.parametrize("kind_of_data", ["groups"])
def test_groups(open_page, kind_of_data):
    page = open_page("#screen=queue&kind=conflict")
    expect(page.locator(".card")).to_contain_text("It is filed as dog and as fox")
    assert raysgl.quarantine("run", kinds="conflict")["path"].tolist() == ["fox/misfiled.png"]
    page.locator("figure[data-path='fox/misfiled.png'] button").click()
    expect(page.locator("#decided")).to_have_text("2 decided")
    assert raysgl.quarantine("run", kinds="conflict,copy")["path"].str.contains("misfiled").sum() == 0

    cases = itertools.product(GROUPED, itertools.product(["", "keep", "reject"], repeat=3), ["aab", "aba"], [0, 1])
    for kind, choices, sorts, references in cases:
        members = [Member(number, sort, sort, number < references) for number, sort in enumerate(sorts)]
        decisions = {number: Decision("", "", Choice(choice)) for number, choice in enumerate(choices) if choice}
        cards = [
            vars(one) | {"reference": one.is_reference, "decision": {"choice": choices[one.id]}} for one in members
        ]
        script = """async ([cards, kind]) => { const { spare, isSettled } = await import("groups");
          return [spare(cards, kind).map((card) => card.id), isSettled(cards, kind)] }"""
        group, rejected = Group(kind, members), [number for number in decisions if choices[number] == "reject"]
        assert page.evaluate(script, [cards, kind]) == [
            [one.id for one in group.spare(rejected)],
            group.is_settled(decisions),
        ]


def drag_a_corner(page, x):
    page.locator(".viewer circle").first.hover()
    page.mouse.down()
    page.mouse.move(x, 0)
    page.mouse.up()


@pytest.mark.parametrize("kind_of_data", ["boxes"])
def test_an_answer_that_comes_during_a_drag_does_not_end_it(open_page, kind_of_data):
    page, held = open_page("#screen=queue&kind=missing-box"), []
    page.route("**/api/boxes/*", lambda route: held.append(route))
    with page.expect_request("**/api/boxes/*"):
        page.keyboard.press(" ")
    page.locator(".viewer circle").first.hover()
    page.mouse.down()
    with page.expect_request_finished(lambda request: "api/boxes" in request.url):
        held[0].continue_()
    page.wait_for_timeout(300)
    page.mouse.move(0, 0)
    page.mouse.up()
    expect(page.locator(".stage .clickable rect")).to_have_count(5)
    press(page, "k", decided=1)
    expect(page.locator("#saving")).to_have_text("")
    assert pd.read_csv("run/decisions.csv")[CORNERS[:2]].iloc[-1].tolist() == [0, 0]


@pytest.mark.parametrize("kind_of_data", ["boxes"])
def test_a_decision_on_a_box_is_one_value(open_page, kind_of_data):
    page = open_page("#screen=queue&kind=bad-box&search=5.png")
    assert page.get_by_role("button", name="Class…").count() == 0
    press(page, "x", decided=1)
    assert raysgl.export("run", to="out", quiet=True).summary["boxes"]["remove"] == 1
    assert open_page("#screen=queue&kind=double-box").locator(".card rect.twin").count() == 1

    page = open_page("#screen=queue&kind=missing-box")
    press(page, "r", "2", decided=2)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press(" ")
    expect(page.locator(".stage .clickable rect")).to_have_count(5)

    def saved():
        expect(page.locator("#saving")).to_have_text("")
        return pd.read_csv("run/decisions.csv").iloc[-1][["decision", "to", *CORNERS]].tolist()

    before = saved()
    drag_a_corner(page, 0)
    assert saved()[:4] == [*before[:2], 0, 0]
    page.keyboard.press("u")
    assert saved() == before
    expect(page.locator(".stage .own")).to_have_attribute("x", f"{before[2]:g}")

    page.locator(".stage rect.other").first.click()
    press(page, "x", decided=3)
    page.locator(".stage .picture").click(position={"x": 400, "y": 20})
    press(page, "x", decided=4)
    exported = raysgl.export("run", to="second", quiet=True).summary
    assert (exported["removed"], exported["boxes"]) == (1, {"remove": 1, "refile": 0, "add": 0})
    page = open_page("#screen=plan")
    expect(page.locator(".title")).to_contain_text("Boxes removed: 1")
    page.get_by_label("Also mend: wrong-class").check()
    expect(page.locator(".listing rect.own")).to_have_count(2)
    page.reload()
    expect(page.get_by_label("Also mend: wrong-class")).to_be_checked()


@pytest.mark.parametrize("kind_of_data", ["groups"])
def test_a_second_report_starts_afresh_and_a_found_file_gets_the_keys(open_page, kind_of_data):
    page = open_page("#screen=queue")
    page.get_by_label("Find a file").fill("fox7")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(1)
    press(page, "x", decided=1)
    wait_for(lambda: on_disk() == {"fox/fox7.png": "reject"}, 10)

    report = Path("run/report.html").absolute().as_uri() + "#screen=queue&kind=copy&category=cat"
    for _ in range(2):
        page.goto(report + "&undecided=true")
        page.reload()
        page.locator(".card").first.wait_for()
        page.keyboard.press("x")
        assert sum(bool(row["decision"]) for row in download(page)) == 1
        raysgl.clean("photos", out="run", decisions="decisions.csv", **LOCAL)
    assert len(on_disk()) == 3
