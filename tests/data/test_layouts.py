"""Trees of folders, as downloads and other tools leave them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raysgl
from raysgl.data.formats.layout import Layout
from tests.data.test_sources import touch
from tests.helpers import LOCAL, dirty_folder, run

KINDS = ("cat", "dog", "fox")


def tree(*folders):
    touch(*{f"d/{folder.format(kind)}/{kind}{n}.jpg" for folder in folders for kind in KINDS for n in range(2)})
    return raysgl.inspect("d")


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["{}"], {}),
        (["photos/{}"], {}),
        (["archive/v2/images/{}"], {}),
        (["{0}/{0}"], {}),
        (["{}/images"], {}),
        (["part1/{}", "part2/{}"], {}),
        (["train/{}"], {"train": 6}),
        (["training_set/{}", "test_set/{}"], {"train": 6, "test": 6}),
        (["TrainData/{}", "validationset/{}"], {"train": 6, "val": 6}),
        (["data/train2017/{}", "data/val2017/{}"], {"train": 6, "val": 6}),
        (["seg_train/seg_train/{}", "seg_test/seg_test/{}", "seg_pred/seg_pred"], {"train": 6, "test": 6}),
        (["train/images/{}", "valid/images/{}"], {"train": 6, "val": 6}),
        (["train/{}", "unseen/{}"], {"train": 6, "test": 6}),
        (["{}/train", "{}/test"], {"train": 6, "test": 6}),
        (["train/{}", "test"], {"train": 6}),
        (["train/{}/images", "test/images"], {"train": 6}),
        (["train/{}", "test/test"], {"train": 6}),
        (["{}/images", "{}/masks"], {}),
        (["images/{}", "masks/{}"], {}),
    ],
    ids=str,
)
def test_the_same_categories_in_any_layout(folders, splits):
    found = tree(*folders)
    assert found.summary["splits"] == splits
    assert set(found.summary["categories"]) == set(KINDS)
    assert [Path(path).stem[:3] for path in found.images["path"]] == found.images["category"].tolist()
    assert not found.images["path"].str.contains("masks").any()


@pytest.mark.parametrize(
    "names",
    [["train", "car"], ["train_station", "test_tube"], ["mask", "no_mask"], ["00000", "00001"], ["images", "a"]],
)
def test_names_that_are_only_categories(names):
    assert set(tree(*names).summary["categories"]) == set(names)


def test_numbered_folders_beside_their_tables_are_shards():
    touch("d/00000_stats.json", "d/00001.parquet", "d/00000/cat0.txt", "d/00000/cat0.json")
    summary = tree("00000", "00001").summary
    assert (summary["categories"], summary["sidecars"], summary["skipped"]) == ({"d": 12}, 2, 2)


def test_one_good_category_and_its_defects():
    found = tree("train/good", "test/good", "test/crack", "ground_truth/crack")
    assert found.summary["categories"] == {"d": 18}
    assert raysgl.inspect("d", task="categories").summary["categories"] == {"crack": 6, "good": 12}


def test_masks_by_name_are_counted_with_the_sidecars():
    touch("d/cat/cat0_mask.png", "d/cat/cat1.xml", "d/cat/surgical_mask.png")
    summary = tree("{}").summary
    assert (summary["categories"]["cat"], summary["sidecars"], summary["skipped"]) == (3, 2, 0)


@pytest.mark.parametrize(
    ("folders", "first", "depth", "second"),
    [(["real/{}", "fake/{}"], {"real", "fake"}, 2, set(KINDS)), (["pets/{}"], set(KINDS), 1, {"pets"})],
)
def test_two_likely_readings_are_both_named(folders, first, depth, second):
    summary = tree(*folders).summary
    assert set(summary["categories"]) == first
    assert f"--category-depth {depth}" in summary["doubts"][0]
    assert set(raysgl.inspect("d", category_depth=depth).summary["categories"]) == second


def test_exclude_and_the_command():
    tree("{}", "{}/thumbs")
    summary = json.loads(run("inspect", "d", "--json", "--exclude", "thumbs", "--exclude", "fox/*1.JPG").stdout)
    assert (summary["images"], summary["splits"], summary["excluded"]) == (5, {}, 7)
    assert summary["categories"] == {"cat": 2, "dog": 2, "fox": 1}


@pytest.mark.parametrize("inner", ["images", "train"])
def test_a_refiled_image_lands_beside_its_fellows(inner, capsys):
    for path in list(dirty_folder(Path("flat")).glob("*/*")):
        (folder := Path("d/photos", path.parent.name, inner)).mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    raysgl.clean("d", out="run", backbone="pixels", **LOCAL | {"quiet": False})
    assert "Read d as photos/<category>/" in capsys.readouterr().err
    raysgl.quarantine("run", apply=True, refile=True)
    assert Path("d/photos/dog", inner, "really-a-dog.png").exists()


folder_names = st.sampled_from(["train", "test_set", "images", "masks", "a", "b", "part1", "part2", "data"])


@given(st.dictionaries(st.lists(folder_names, max_size=4).map(tuple), st.integers(1, 9), min_size=1, max_size=8))
def test_any_tree_gives_each_folder_a_category_from_its_own_path(counts):
    layout = Layout(counts)
    assert all(layout.place(folder).category in ("", *folder) for folder in counts)
