import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, f1_score

import raysgl
from benchmarks.dirty import real_tasks
from raysgl.cleaning.checks.belonging.check import BelongingCheck
from tests.helpers import LOCAL, blobs, picture, save


def clean(features, names, **options):
    return raysgl.clean(features, names, out="run", **LOCAL | options).scores


def foreign(count, seed=9):
    return blobs([1] * count, seed=seed)[0]


def test_a_dirty_folder(cleaned):
    _, result = cleaned
    scores = result.scores.set_index("path")
    assert result.outliers.set_index("path")["suggested_category"].to_dict() == {
        "cat/really-a-dog.png": "dog",
        "dog/junk.png": "",
    }
    assert scores["duplicate_of"][scores["duplicate_of"] != ""].to_dict() == {"fox/copy.jpg": "fox/fox0.png"}
    kept = raysgl.clean("run/kept.csv", backbone="pixels", **LOCAL).scores
    assert (len(kept), kept["outlier"].sum()) == (len(scores) - 2, 0)


def test_thresholds_change_the_flags_without_judging_again(cleaned, monkeypatch):
    data, first = cleaned
    monkeypatch.setattr(BelongingCheck, "run", None)
    for options, flagged in [({"contamination": 0.2}, 15), ({"threshold": 0}, 75), ({"contamination": 0}, 0)]:
        scores = raysgl.clean(data, out="run", backbone="pixels", **LOCAL, **options).scores
        assert scores["outlier"].sum() == flagged
        pd.testing.assert_series_equal(scores["probability"], first.scores["probability"])


@pytest.mark.parametrize("apart", [1.0, 0.0], ids=["distinct", "overlapping"])
def test_a_clean_dataset_is_left_alone(apart):
    assert clean(*blobs([150] * 2, apart=apart))["outlier"].mean() <= 0.03


def test_two_names_for_one_category_are_left_alone():
    assert clean(blobs([300])[0], np.arange(300) % 2)["outlier"].mean() <= 0.03


@pytest.mark.parametrize(
    ("sizes", "outliers"),
    [
        ([100], foreign(10)),
        ([70, 70, 70], foreign(30)),
        ([25, 2500], foreign(2)),
        ([1500, 15], foreign(40)),
    ],
    ids=["alone", "30%", "small beside large", "large beside small"],
)
def test_the_cases_that_real_folders_bring(sizes, outliers):
    features, names = blobs(sizes)
    scores = clean(np.concatenate([features, outliers]), [*names, *["c0"] * len(outliers)])
    assert f1_score(scores.index >= len(features), scores["outlier"]) > 0.9


def test_a_lone_category_of_many_styles_gets_useful_flags(real_data):
    file = np.load(real_data / "features/imagenette-dinov2-small.npz")
    is_style = np.isin(file["category"], np.unique(file["category"])[:5])
    rows = np.concatenate([np.flatnonzero(is_style), np.flatnonzero(~is_style)[::20]])
    scores = clean(file["features"][rows], ["all"] * len(rows))
    assert f1_score(~is_style[rows], scores["outlier"]) > 0.4


def test_outliers_that_are_alike_come_first_and_most_are_flagged():
    features, names = blobs([100] * 3)
    scores = clean(np.concatenate([features, blobs([18], seed=9)[0]]), [*names, *["c0"] * 18])
    assert scores["probability"][300:].min() > scores["probability"][:300].max()
    assert scores["outlier"][300:].mean() > 0.5
    assert not scores["outlier"][:300].any()


def test_three_images_are_not_judged():
    scores = clean(*blobs([40, 40, 3])).tail(3)
    assert scores["probability"].isna().all()
    assert not scores["outlier"].any()
    assert scores["reason"].str.contains("too few images").all()


def test_a_dataset_with_nothing_to_judge_says_so():
    assert clean(*blobs([3, 2]))["reason"].str.startswith("not judged").all()


def test_copies_do_not_vouch_for_each_other():
    features, names = blobs()
    copies = foreign(1) + np.random.default_rng(0).normal(0, 0.003, (50, 48))
    scores = clean(np.concatenate([features, copies]), [*names, *["c0"] * 50])
    assert scores["outlier"].tail(50).all()
    assert (scores["duplicate_of"] != "").sum() == 49


def test_a_copy_in_the_wrong_category_leaves_the_original_unflagged():
    features, names = blobs()
    scores = clean(np.concatenate([features, features[:1]]), [*names, "c1"])
    assert scores.iloc[[0, -1]][["outlier", "suggested_category", "duplicate_of"]].to_numpy().tolist() == [
        [0, "", ""],
        [1, "c0", "0"],
    ]


def test_a_misfiled_row_finds_its_home_among_many_categories():
    features, names = blobs([20] * 25)
    filed = names.copy()
    filed[::50] = np.roll(names[::50], 3)
    scores = clean(features, filed)
    assert scores["suggested_category"][::50].tolist() == names[::50].tolist()


def test_decisions_follow_the_content_into_a_grown_folder(cleaned):
    data, first = cleaned
    content = first.scores.set_index("path")["content"]
    Path("decisions.csv").write_text(
        f"Decision;content;category\nKEEP;{content['dog/junk.png']};dog\nreject;{content['fox/fox5.png']};fox\n"
    )
    shutil.move(data / "dog/junk.png", data / "dog/renamed.png")
    save(picture(0, 50), data / "cat/new.png")
    again = raysgl.clean(data, out="later", backbone="pixels", decisions="decisions.csv", **LOCAL)
    assert set(again.outliers["path"]) == {"cat/really-a-dog.png", "fox/fox5.png"}
    assert again.scores.set_index("path")["reason"]["dog/renamed.png"] == "kept by you"


def test_a_run_inside_data_is_not_data(cleaned):
    data, first = cleaned
    for _ in range(2):
        assert len(raysgl.clean(data, out=data / "runs/a", backbone="pixels", **LOCAL).scores) == len(first.scores)


def test_a_real_task(real_data):
    file, task = (
        np.load(real_data / "features/scene15-resnet18.npz"),
        pd.read_csv(real_data / "dirty/scene15-misfiled-20.csv"),
    )
    rows = pd.Series(range(len(file["path"])), file["path"])[task["path"]]
    scores = clean(file["features"][rows], task["category"])
    assert average_precision_score(task["truth"], scores["probability"]) > 0.95
    assert f1_score(task["truth"], scores["outlier"]) > 0.88


def real_task(group, name):
    return next(task for task in real_tasks() if (task.group, task.name) == (group, name))


@pytest.mark.parametrize(
    ("group", "name", "precision", "f1"),
    [
        ("human noise", "cifar10n random1", 0.9, 0.8),
        ("scrape", "vegetables", 0.7, 0.6),
        ("fine-grained", "rsscn7", 0.9, 0.78),
    ],
)
def test_real_mistakes(group, name, precision, f1, real_data, monkeypatch):
    monkeypatch.setenv("RAYSGL_DATA", str(real_data))
    task = real_task(group, name)
    scores = clean(task.features, task.filed)
    figures = task.measure(scores["probability"].to_numpy(), scores["outlier"].to_numpy() == 1)
    assert (figures["AP"] > precision, figures["F1"] > f1) == (True, True), figures


def test_junk_is_off_topic_and_gets_no_suggestion():
    features, names = blobs([80] * 4)
    scores = clean(np.concatenate([features, foreign(16)]), [*names, *["c0", "c1"] * 8]).tail(16)
    assert (set(scores["findings"]), set(scores["suggested_category"])) == ({"off-topic"}, {""})


def test_a_rare_style_is_spared():
    features, names = blobs([100] * 3)
    style = 0.8 * features[:100].mean(axis=0) + 0.6 * blobs([10], seed=5)[0]
    assert not clean(np.concatenate([features, style]), [*names, *["c0"] * 10])["outlier"].any()


def notes(features, names):
    result = raysgl.clean(features, names, **LOCAL)
    return {(note["kind"], *note["categories"]) for note in result.summary["notes"]} - {("not-checked",)}, result.scores


def test_a_clean_dataset_gets_no_note():
    assert notes(*blobs())[0] == set()


def test_two_categories_that_cannot_be_told_apart(capsys):
    features, names = blobs([200, 100, 100])
    names[:100] = "cx"
    found, scores = notes(features, names)
    assert found == {("alike", "c0", "cx")}
    assert not scores["outlier"].any()
    assert "Merge them" in capsys.readouterr().err


def test_a_category_that_is_mostly_wrong():
    features, names = blobs([40, 80, 80, 80])
    assert ("mostly-wrong", "c0") in notes(np.concatenate([features, foreign(40)]), [*names, *["c0"] * 40])[0]


def test_a_category_that_is_two_things():
    features, names = blobs([50, 50, 80, 80])
    assert notes(features, np.where(names == "c1", "c0", names))[0] == {("mixed", "c0")}


def test_features_too_weak_for_the_categories():
    rng, labels = np.random.default_rng(0), np.arange(960) % 12
    found, scores = notes(2 + 0.35 * rng.normal(size=(12, 48))[labels] + rng.normal(size=(960, 48)), labels)
    assert found == {("weak-backbone",)}
    assert scores["outlier"].mean() < 0.03


def test_rows_whose_length_matters():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal([3, 3], 0.4, (80, 2)), rng.normal([9, 9], 0.4, (80, 2)), [[9, 9], [3, 30]]])
    scores = clean(points, ["near"] * 80 + ["far"] * 80 + ["near"] * 2)
    assert scores.index[scores["outlier"] == 1].tolist() == [160, 161]
    assert scores["suggested_category"][160] == "far"
