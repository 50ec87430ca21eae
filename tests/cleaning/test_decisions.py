"""A decision is about a picture, whatever happens to its file."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image, ImageFilter, PngImagePlugin

import raysgl
from raysgl.cleaning.decisions.log import Choice
from raysgl.cleaning.review.catalogue import View
from raysgl.cleaning.review.state import Change, Review
from tests.helpers import LOCAL, decide, picture, save


def clean(data="photos", out="run", **options):
    return raysgl.clean(data, out=out, backbone="pixels", **LOCAL | options)


def rejected(result):
    return set(result.scores["path"][result.scores["reason"] == "rejected by you"])


def new_paths(run="run"):
    review = Review(run)
    return set(review.catalogue.items["path"].loc[review.queue(View(new=True))])


def save_again(path, to=None):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("saved", "again")
    image = Image.open(path).copy()
    path.unlink()
    image.save(to or path, pnginfo=notes, quality=92)


@pytest.mark.parametrize(("name", "options"), [("fox5.png", {}), ("fox5.png", {"overwrite": True}), ("other.jpg", {})])
def test_a_decision_outlives_a_new_save(name, options, cleaned):
    data, result = cleaned
    clean(decisions=decide(result, {"fox/fox5.png": "reject", "dog/junk.png": "keep"}))
    save_again(data / "fox/fox5.png", data / "fox" / name)
    save_again(data / "dog/junk.png")
    assert set(clean(**options).outliers["path"]) == {"cat/really-a-dog.png", f"fox/{name}"}


def test_a_mended_picture_is_a_new_question_and_the_lapse_is_counted(cleaned, capsys):
    save(picture(2, 5).filter(ImageFilter.GaussianBlur(2)), cleaned[0] / "fox/fox5.png")
    clean(decisions=decide(clean(), {"fox/fox5.png": "reject"}))
    save(picture(2, 5), cleaned[0] / "fox/fox5.png")
    assert rejected(clean()) == set()
    assert "1 decisions match no image here, and are not used: fox/fox5.png" in capsys.readouterr().err


@pytest.mark.parametrize("fetch", [shutil.copy, lambda old, new: Image.open(old).save(new, "JPEG", quality=95)])
@pytest.mark.parametrize("is_aside", [False, True])
def test_a_rejected_picture_that_is_fetched_again(fetch, is_aside, cleaned):
    data, result = cleaned
    Path("batch/fox").mkdir(parents=True)
    fetch(data / "fox/fox5.png", "batch/fox/again.png")
    clean(decisions=decide(result, {"fox/fox5.png": "reject"}))
    raysgl.quarantine("run", apply=is_aside)
    assert rejected(clean("batch", "of-batch", against="run")) == new_paths("of-batch") == {"fox/again.png"}
    shutil.copy("batch/fox/again.png", data / "fox")
    assert rejected(clean()) == {"fox/fox5.png", "fox/again.png"}
    assert new_paths() == {"fox/again.png"}


@pytest.mark.parametrize(
    "then",
    [
        lambda stayer: None,
        lambda stayer: stayer.rename(stayer.with_stem("renamed")),
        lambda stayer: save_again(stayer, stayer.with_stem("renamed")),
        lambda stayer: shutil.copy(stayer, stayer.with_stem("third")),
    ],
)
@pytest.mark.parametrize("is_deleted", [False, True])
def test_rejecting_a_copy_never_rejects_the_one_that_stays(then, is_deleted, cleaned):
    data, _ = cleaned
    shutil.copy(data / "fox/fox3.png", data / "fox/twin.png")
    clean()
    Path("run/decisions.csv").write_text("path,decision\nfox/twin.png,reject\n")
    if is_deleted:
        (data / "fox/twin.png").unlink()
    then(data / "fox/fox3.png")
    for _ in range(2):
        removed = rejected(clean())
        assert removed.isdisjoint({"fox/fox3.png", "fox/renamed.png"})
        assert ("fox/twin.png" in removed) != is_deleted


def test_a_batchs_decisions_carry_over_and_spare_the_datasets_own_copy(cleaned):
    data, _ = cleaned
    save(picture(8, 3), Path("batch/fox/odd.png"))
    shutil.copy(data / "fox/fox3.png", "batch/fox/twin.png")
    batch = clean("batch", "of-batch", against="run")
    assert "--decisions" in repr(batch)
    clean("batch", "of-batch", decisions=decide(batch, {"fox/odd.png": "keep", "fox/twin.png": "reject"}))
    shutil.move("batch/fox/odd.png", data / "fox/merged.png")
    assert set(clean(decisions="of-batch/decisions.csv").outliers["path"]) == {"cat/really-a-dog.png", "dog/junk.png"}


def test_typed_paths_are_matched_and_notes_stay(cleaned):
    rows = ['cat\\cat1.png,reject,"dull, dark"', "photos/cat/cat2.png,reject,", f"{cleaned[0]}/CAT/cat3.PNG,reject,"]
    rows += ["cat/cat4.png,,ask Kim", "backup/cat/cat5.png,reject,elsewhere"]
    Path("run/decisions.csv").write_text("\n".join(["path,decision,Note", *rows]))
    assert rejected(clean()) == {"cat/cat1.png", "cat/cat2.png", "cat/cat3.png"}
    review = Review("run")
    review.change([Change(review.catalogue.items.index[1], Choice.KEEP)], {})
    clean()
    notes = pd.read_csv("run/decisions.csv").set_index("path")["Note"].dropna().to_dict()
    assert notes == {"cat/cat1.png": "dull, dark", "cat/cat4.png": "ask Kim", "backup/cat/cat5.png": "elsewhere"}


def test_what_a_file_overrules_is_listed(cleaned, capsys):
    clean(decisions=decide(cleaned[1], {"dog/junk.png": "keep", "cat/cat1.png": "keep"}))
    clean(decisions=decide(cleaned[1], {"dog/junk.png": "refile fox", "cat/cat1.png": "keep"}))
    assert [line for line in capsys.readouterr().err.splitlines() if "overrules" in line] == [
        "The given file overrules the run's decision on dog/junk.png: keep becomes refile to fox."
    ]
