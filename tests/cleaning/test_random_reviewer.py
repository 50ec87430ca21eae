"""A seeded reviewer who steps off the straight path, against a model of what decisions.csv must hold."""

import random
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import raysgl
from tests.cleaning.reviewing import on_disk
from tests.helpers import LOCAL, photo_folder, picture, save, wait_for

# It runs before the page's own listener, so it sees what was on the screen when the key came.
SPY = """
window.presses = [];
addEventListener("keydown", (event) => {
  const selected = [...document.querySelectorAll(".card[aria-selected=true]")];
  const places = selected.map((card) => card.querySelector(".picture").getBoundingClientRect());
  const isInSight = places.some(({ top, bottom }) => top + bottom > 0 && top + bottom < 2 * innerHeight);
  const chosen = isInSight || document.querySelector(".viewer[open]") ? selected.map((card) => card.dataset.path) : [];
  queueMicrotask(() => window.presses.push({ chosen, event }));
}, true);
"""
LAST_PRESS = "(({ chosen, event }) => (event.defaultPrevented ? chosen : null))(window.presses.at(-1))"


@pytest.fixture
def reviewed():
    return raysgl.clean(photo_folder(Path("photos"), count=40), out="run", backbone="pixels", **LOCAL)


class Tab:
    def __init__(self, page, model):
        self.page, self.model, self.steps = page, model, []
        page.add_init_script(SPY)
        page.evaluate(SPY)

    def press(self, key):
        """The cards that were selected and in sight, or None if the page let the key pass."""
        self.page.keyboard.press(key)
        return self.page.evaluate(LAST_PRESS)

    def decide(self, key, choice):
        if paths := self.press(key):
            self.steps.append([(path, self.model.get(path), choice) for path in paths])
            self.model.update(dict.fromkeys(paths, choice))
        else:
            self.page.wait_for_timeout(100)  # or a queue that is being drawn would use up the reviewer's keys

    def undo(self):
        if self.press("u") is not None and self.steps:
            for path, before, after in self.steps.pop():
                self.model[path] = before if self.model[path] == after else self.model[path]

    def settle(self):
        """The disk alone cannot tell: it also matches before a key and its undo are saved."""
        expect(self.page.locator("#saving")).to_be_empty(timeout=20_000)
        assert on_disk() == {path: choice for path, choice in self.model.items() if choice}
        self.page.wait_for_load_state("networkidle")

    def reload(self):
        self.settle()
        self.page.reload()
        self.page.locator(".card, .end button").first.wait_for()
        self.steps = []

    def type_a_filter(self, text):
        self.page.get_by_label("category").focus()
        for key in [*text, "Escape"]:
            assert self.press(key) is None


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_decisions_hold_what_was_on_the_screen(open_page, seed):
    rng, model = random.Random(seed), {}
    tab, other = (Tab(open_page("#screen=queue&undecided=true"), model) for _ in range(2))
    for step in range(140):
        move = rng.choices(["x", "k", "skip", "undo", "range", "large", "rare"], [9, 9, 3, 4, 1, 1, 2])[0]
        if move in ("x", "k"):
            tab.decide(move, {"x": "reject", "k": "keep"}[move])
        elif move == "undo":
            tab.undo()
        elif move != "rare":
            tab.press({"skip": "ArrowRight", "range": "Shift+ArrowRight", "large": " "}[move])
        else:
            tab.settle()
            tab.page.keyboard.press("Escape")
            aside = rng.choice(["reload", "filter", "other tab", "clean"])
            if aside == "reload":
                tab.reload()
            elif aside == "filter":
                tab.type_a_filter(rng.choice(["foxku", "dogx", "All"]))
            elif aside == "other tab":
                tab, other = other, tab
            else:
                save(picture(0, 100 + step), Path(f"photos/cat/0-{step}.png"))
                raysgl.clean("photos", out="run", **LOCAL)
    tab.settle()
    assert len(on_disk()) > 25


def test_every_picture_comes_once_whatever_is_skipped(open_page):
    page, seen = open_page("#screen=queue&undecided=true"), []
    tab = Tab(page, {})
    for number in range(120):
        page.locator(".card[aria-selected=true]").wait_for()
        seen += tab.press("ArrowRight" if number == 5 else "kx"[number % 7 == 0])
    assert len(set(seen)) == 120
    wait_for(lambda: set(on_disk()) == set(seen) - {seen[5]}, 60)


def test_cards_that_come_while_the_cursor_waits_are_scrolled_to(open_page):
    page, held = open_page("#screen=queue&undecided=true"), []
    page.set_viewport_size({"width": 420, "height": 500})
    page.route("**/api/queue*", lambda route: held.append(route))
    tab, selected = Tab(page, {}), page.locator(".card[aria-selected=true]")
    while selected.count():
        tab.decide("k", "keep")
    page.evaluate("scrollTo(0, 0)")
    wait_for(lambda: page.wait_for_timeout(50) or held, 60)
    held[0].continue_()
    expect(selected).to_be_in_viewport(timeout=30_000)
    tab.decide("x", "reject")
    wait_for(lambda: on_disk() == tab.model, 60)


def test_only_what_is_seen_is_decided(open_page):
    page = open_page("#screen=queue")
    tab = Tab(page, {})
    for key in (" ", "a"):
        tab.press(key)
    tab.decide("x", "reject")
    tab.press("Escape")
    for _ in range(15):  # the key is held
        page.keyboard.down("k")
    page.keyboard.up("k")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    page.keyboard.press("x")
    page.keyboard.press("u")
    page.keyboard.press("k")
    wait_for(lambda: list(on_disk().values()) == ["reject", "keep"], 20)


def test_a_picture_that_left_the_run_takes_no_other_with_it(open_page):
    page = open_page("#screen=queue")
    first = page.locator(".card").first.get_attribute("data-path")
    shutil.move(Path("photos", first), "away.png")
    raysgl.clean("photos", out="run", **LOCAL)
    page.keyboard.press("x")
    page.get_by_text("No longer in the run").wait_for()
    assert on_disk() == {}
