"""On the review page, a group is one decision, a badge is `decide`'s answer, and a plan is done as it was shown."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

import raysgl
from raysgl.cleaning.cleaned import Choices
from raysgl.cleaning.decisions.log import Choice
from raysgl.cleaning.review.state import Change, Review
from tests.cleaning.reviewing import on_disk, press
from tests.helpers import LOCAL, contents, picture, save

COPIES = {
    "train/cat/cat0.png": [f"train/cat/again{number}.png" for number in range(11)],
    "train/dog/dog0.png": ["test/dog/leaked.png"],
    "train/dog/dog1.png": ["train/fox/conflict.png"],
    "train/fox/junk.png": ["train/fox/junk-again.png"],
}


@pytest.fixture
def reviewed():
    for kind, name in enumerate(["cat", "dog", "fox"]):
        for number in range(28):
            save(picture(kind, number), Path(f"d/{'train' if number < 25 else 'test'}/{name}/{name}{number}.png"))
    save(picture(9, 0), Path("d/train/fox/junk.png"))
    for original, copies in COPIES.items():
        for copy in copies:
            shutil.copy(Path("d", original), Path("d", copy))
    return raysgl.clean("d", out="run", backbone="pixels", **LOCAL)


def test_removing_through_every_queue_leaves_one_of_each_picture(open_page):
    for kind, cards, decided in [("leak", 1, 1), ("conflict", 1, 2), ("copy", 4, 14)]:
        page = open_page(f"#screen=queue&kind={kind}")
        expect(page.locator(".card")).to_have_count(cards)
        page.locator(".card .words").first.click()
        press(page, *"x" * cards, decided=decided)
    for original, copies in COPIES.items():
        assert len({original, *copies} - set(on_disk())) == 1
    page = open_page("#screen=queue&search=dog/dog0")
    expect(page.locator(".card")).to_contain_text("It is the last of its copies.")
    press(page, "x", decided=15)
    expect(page.locator("#toast")).to_contain_text("That was its last copy.")


def test_a_chosen_survivor_stays_whatever_its_flags_and_keeps_its_refile(open_page):
    page = open_page("#screen=queue&search=again7")
    press(page, "r", "ArrowDown", "Enter", decided=1)
    page = open_page("#screen=queue&kind=copy")
    expect(page.locator("figure", has_text="junk-again")).to_contain_text("Will be removed")
    for name in ("again7", "junk-again"):
        page.locator("figure", has_text=name).get_by_role("button").click()
    press(page, decided=14)
    assert on_disk().pop("train/cat/again7.png") == "refile dog"
    assert on_disk()["train/fox/junk-again.png"] == "keep"
    expect(page.locator("figure", has_text="junk-again")).to_contain_text("Kept")
    press(page, "u", "u", decided=1)


def test_a_plan_that_has_changed_is_not_done(open_page):
    before, page = contents(Path("d")), open_page("#screen=plan")
    press(open_page("#screen=queue&search=cat5"), "x", decided=1)
    page.get_by_role("button", name="Apply").click()
    expect(page.locator("main")).to_contain_text("The plan has changed")
    expect(page.locator(".listing").last).to_be_visible()
    raysgl.clean("d", out="run", threshold=1e-9, **LOCAL)
    page.get_by_role("button", name="Export").click()
    expect(page.locator(".listing figure").nth(12)).to_be_visible()
    assert contents(Path("d")) == before
    assert not Path("cleaned").exists()

    listed = page.locator(".listing figure").count()
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".done")).to_contain_text(f"{listed} moved")


@pytest.mark.parametrize("taken", ["its own name", "its mask's name"])
def test_the_plan_gives_the_name_that_a_refiled_picture_will_get(open_page, taken):
    save(picture(1, 99), Path("d/train/dog", "cat5.png" if taken == "its own name" else "cat5_mask.png"))
    save(picture(0, 5).convert("1"), Path("d/train/cat/cat5_mask.png"))
    raysgl.clean("d", out="run", backbone="pixels", **LOCAL)
    press(open_page("#screen=queue&search=cat/cat5"), "r", *"dog", "Enter", decided=1)
    page = open_page("#screen=plan")
    caption = page.locator("figcaption", has_text="train/cat/cat5.png")
    promised = caption.inner_text().partition("Apply calls it ")[2]
    before = Path("d/train/cat/cat5.png").read_bytes()
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".done")).to_be_visible()
    assert Path("d/train/dog", promised).read_bytes() == before


def test_the_plan_tells_what_is_applied_and_what_comes_back(open_page):
    page = open_page("#screen=plan")
    page.get_by_label("Also remove: copy").check()
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_label("Also remove: copy")).to_be_disabled()
    expect(page.locator(".done")).to_be_visible()
    press(open_page("#screen=queue&search=again3"), "k", decided=1)
    page.reload()
    expect(page.get_by_label("Also remove: copy")).to_be_checked()
    expect(page.locator("h2:text('Coming back') + .step")).to_contain_text("again3.png")
    page.get_by_role("button", name="Export").dblclick()
    expect(page.locator(".done")).to_contain_text("Wrote")
    expect(page.get_by_role("button", name="Export")).to_be_enabled()
    expect(page.locator("[role=status] .notice")).to_have_count(0)


@pytest.mark.parametrize("options", [{}, {"contamination": 0.1}])
def test_a_badge_is_the_action_of_the_whole_plan(reviewed, options):
    raysgl.clean("d", out="run", **options, **LOCAL)
    review = Review("run")
    items = review.catalogue.items
    ids = st.sampled_from(items.index[(items["findings"] != "") | items["path"].isin(COPIES)].tolist())

    @settings(max_examples=12)
    @given(
        ids,
        st.sampled_from([Choice.KEEP, Choice.REJECT, Choice.NONE]),
        st.lists(ids, min_size=1),
        st.booleans(),
        st.sets(st.sampled_from(["copy", "leak", "conflict"])),
    )
    def check(item, choice, asked, refile, kinds):
        review.change([Change(item, choice)], {})
        choices = Choices(refile=refile, kinds=sorted(kinds))
        whole = review.cleaned.outcome(review.decided, review.cleaned.policy(choices)).items["action"]
        assert {item: one["action"] for item, one in review.standings(asked, choices).items()} == whole[asked].to_dict()

    check()
