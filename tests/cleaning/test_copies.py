import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

import raysgl
from benchmarks import edits
from raysgl.cleaning.checks.copies import relations
from raysgl.data.copies.proposals import nearest_pairs
from tests.helpers import LOCAL, photo_folder, picture, save


def clean(data="photos", **options):
    return raysgl.clean(data, out="run", backbone="pixels", **LOCAL | options)


def found(result, *kinds):
    rows = result.findings[result.findings["kind"].isin(kinds)]
    return {row.path: (row.kind, row.related) for row in rows.itertuples()}


def photo(number, side=160):
    """With detail at several scales."""
    rng = np.random.default_rng(number)
    layers = [
        Image.fromarray(rng.integers(0, 255, (n, n, 3), np.uint8)).resize((side, side), Image.Resampling.BICUBIC)
        for n in (4, 10, 40)
    ]
    return Image.blend(Image.blend(layers[0], layers[1], 0.4), layers[2], 0.2)


@pytest.fixture
def photos():
    for number in range(20):
        save(photo(number), Path(f"photos/all/{number}.png"))
    return Path("photos/all")


def test_two_grades(photos):
    rng = np.random.default_rng(0)
    copies = {
        "small": photo(0).resize((90, 90)),
        "mirrored": ImageOps.mirror(photo(1)),
        "turned": photo(2).rotate(90),
        "trimmed": photo(3).crop((4, 6, 156, 158)),
    }
    alike = {
        "marked": edits.watermarked(photo(4), rng),
        "cut": photo(5).crop((20, 20, 144, 144)),
        "grey": photo(6).convert("L"),
    }
    for name, image in (copies | alike).items():
        save(image, photos / f"{name}.jpg", quality=85)
    expected = {
        f"all/{name}.jpg": ("copy" if name in copies else "look-alike", f"all/{n}.png")
        for n, name in enumerate(copies | alike)
    }
    assert found(clean(), "copy", "look-alike") == expected
    moves = raysgl.quarantine("run", duplicates=True).query("reason == 'a copy'")
    assert set(moves["path"]) <= {f"all/{name}.jpg" for name in copies}


def test_a_crop_never_stands_in_for_the_whole(photos):
    save(photo(3).crop((6, 6, 156, 156)).resize((400, 400)), photos / "large-crop.png")
    clean()
    assert "all/3.png" not in set(raysgl.quarantine("run", duplicates=True).query("reason == 'a copy'")["path"])


@pytest.mark.parametrize("name", ["documents", "jig", "camera", "pan"])
def test_shots_of_one_scene_are_no_copies_and_all_are_judged(name):
    rng = np.random.default_rng(0)
    sets = {
        "documents": edits.documents(16, rng),
        "jig": edits.parts_in_a_jig(16, rng),
        "camera": edits.fixed_camera(photo(0), 16, rng),
        "pan": edits.pan(photo(0), 16),
    }
    for number, image in enumerate(sets[name]):
        save(image, Path(f"photos/{name}/{number}.png"))
    result = clean()
    assert found(result, "copy", "look-alike") == {}
    assert result.scores["probability"].notna().all()
    assert [note["kind"] for note in result.summary["notes"]].count("one-scene") == 1


def test_many_versions_of_one_picture_are_one_group(photos):
    for number in range(30):
        save(photo(0).resize((100 + number,) * 2), photos / f"v{number}.jpg", quality=80 + number % 15)
    assert list(found(clean(), "copy").values()) == [("copy", "all/0.png")] * 30


def test_leaks(capsys):
    for number in range(24):
        save(photo(number), Path("photos", ["train", "train", "val", "test"][number % 4], "all", f"{number}.png"))
    save(photo(0).resize((120, 120)), Path("photos/test/all/copy.png"))
    save(photo(2).convert("L"), Path("photos/test/all/alike.png"))
    save(photo(3).resize((120, 120)), Path("photos/test/all/own.png"))
    assert found(clean(), "leak") == {
        "test/all/copy.png": ("leak", "train/all/0.png"),
        "test/all/alike.png": ("leak", "val/all/2.png"),
    }
    assert "22.2% of test has leaked" in capsys.readouterr().err
    removed = raysgl.quarantine("run", kinds="leak", duplicates=True)
    assert {"test/all/copy.png", "test/all/alike.png"} <= set(removed["path"])
    assert "train/all/0.png" not in set(removed["path"])


def test_a_placeholder_under_five_categories_is_flagged_in_all():
    data = photo_folder(Path("photos"), tuple("abcde"))
    for name in "abcde":
        save(Image.blend(picture(0, 99), picture(9, 0), 0.45), data / name / "missing.png")
    result = clean()
    assert set(result.outliers["path"]) == set(found(result, "conflict")) == {f"{name}/missing.png" for name in "abcde"}


def test_look_alikes_do_not_vouch_for_each_other():
    data = photo_folder(Path("photos"), count=40)
    for number in range(9):
        save(Image.eval(photo(1), lambda level, n=number: level * (1 - 0.07 * n)), data / f"cat/junk{number}.png")
    result = clean()
    assert found(result, "copy") == {}
    assert set(result.outliers["path"]) == {f"cat/junk{number}.png" for number in range(9)}


def test_poor_pictures_are_named(photos):
    for number, (kind, edit) in enumerate(edits.POOR.items()):
        save(edit(photo(30 + number), np.random.default_rng(0)), photos / f"{kind}.png")
    assert {path: kind for path, (kind, _) in found(clean(), *edits.POOR).items()} == {
        f"all/{kind}.png": kind for kind in edits.POOR
    }


def test_a_dataset_that_is_all_dark_and_small_has_no_poor_picture():
    for number in range(20):
        save(Image.eval(photo(number).resize((24, 24)), lambda level: level // 6), Path(f"photos/all/{number}.png"))
    assert found(clean(), *edits.POOR) == {}


def test_a_feature_file_carries_what_the_checks_need(photos, capsys):
    save(photo(0).resize((90, 90)), photos / "small.png")
    save(Image.eval(photo(40), lambda level: level // 8), photos / "dark.png")
    raysgl.embed("photos", out="f.npz", backbone="pixels", workers=0)
    assert found(clean("f.npz"), "copy", "dark").keys() == {"all/small.png", "all/dark.png"}
    shutil.rmtree("photos")
    result = clean("f.npz", overwrite=True)
    assert {kind for kind, _ in found(result, "copy", "look-alike", "dark").values()} == {"look-alike", "dark"}
    assert "not-checked" in [note["kind"] for note in result.summary["notes"]]


def test_a_second_run_aligns_only_the_pairs_that_matched(photos, monkeypatch):
    aligned, match_sketches = [], relations.match_sketches

    def counting(first, second):
        aligned.append(len(first))
        return match_sketches(first, second)

    monkeypatch.setattr(relations, "match_sketches", counting)
    original = min(Path("photos").glob("*/*"))
    ImageOps.mirror(Image.open(original)).save(original.with_name("mirrored.png"))
    first = clean(cache_dir="cache")
    at_first = sum(aligned)
    second = clean(cache_dir="cache", overwrite=True)
    assert sum(aligned) - at_first == 1 < at_first
    assert second.findings.equals(first.findings)
    assert len(second.findings.query("kind == 'copy'")) == 1


def test_a_large_search_proposes_twins_and_large_groups_and_little_else():
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((5000, 64)).astype(np.float32)
    rows[100:200] = rows[:100] + 0.3 * rng.standard_normal((100, 64))
    rows[200:300] = rows[200] + 0.01 * rng.standard_normal((100, 64))
    everyone = np.arange(len(rows))
    pairs = nearest_pairs(rows.__getitem__, everyone, everyone, relations.BY_FEATURES)
    assert sum([number, number + 100] in pairs.tolist() for number in range(100)) >= 98
    assert set(range(200, 300)) <= set(pairs.ravel())
    assert len(pairs) < len(rows) / 2


@pytest.mark.parametrize("scale", [1, 1e6])
def test_a_large_index_takes_any_scale_and_keeps_faiss_out_of_this_process(scale):
    rows = np.random.default_rng(0).normal(size=(5000, 32)).astype(np.float32) * scale
    rows[-1] = rows[7] * 1.001
    everyone = np.arange(len(rows))
    assert [7, 4999] in nearest_pairs(rows.__getitem__, everyone, everyone, relations.BY_FEATURES).tolist()
    assert "faiss" not in sys.modules
