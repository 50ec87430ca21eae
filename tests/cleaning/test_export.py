import ast
import errno
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image
from torchvision.datasets import ImageFolder

import raysgl
from raysgl.cleaning.checks.belonging.unasked import PLAINLY_WRONG, PLAINLY_WRONG_ALONE
from tests.helpers import (
    LOCAL,
    blobs,
    contents,
    decide,
    dirty_folder,
    photo_folder,
    picture,
    run,
    save,
    serving,
)


def clean(data, **options):
    return raysgl.clean(data, out="run", backbone="pixels", **LOCAL | options)


def hugging_face(folder=None, **settings):
    import datasets

    return datasets.load_dataset("imagefolder", data_dir=folder, cache_dir="hf", **settings)


def as_remarked(remark):
    return hugging_face(data_files=ast.literal_eval(re.search(r"data_files=(.*)\)", remark)[1]))


def labels_by_split(loaded):
    return {split: Counter(rows.features["label"].int2str(list(rows["label"]))) for split, rows in loaded.items()}


def split_folder(names, counts):
    for split, count in counts.items():
        for kind, name in enumerate(names):
            for number in range(count):
                save(picture(kind, 100 * count + number), Path("photos", split, name, f"{number}.png"))
    return Path("photos")


def test_the_command_leaves_data_alone(cleaned):
    data, _ = cleaned
    before = contents(data)
    assert "Wrote 73 images" in run("export", "run", "--to", "cleaned", "--refile", "--duplicates").stdout
    after = contents(Path("cleaned"))
    assert set(before) - set(after) == {"cat/really-a-dog.png", "dog/junk.png", "fox/copy.jpg"}
    assert set(after) - set(before) == {"dog/really-a-dog.png", "metadata.csv"}
    for name in after:
        Path("cleaned", name).write_text("resized in place")
    assert contents(data) == before
    run("export", "run", "--to", "linked", "--link")
    assert os.path.samefile("linked/cat/cat0.png", data / "cat/cat0.png")


def test_both_loaders_read_every_image():
    data = dirty_folder(Path("photos"))
    save(picture(0, 50), data / "cat/animation.gif")
    save(picture(0, 51), data / "cat/no-extension", format="JPEG")
    save(picture(0, 52), data / "cat/deep/CAT0.png")
    (data / "cat/page.jpg").write_text("<html>")
    clean(data)
    exported = raysgl.export("run", to="cleaned", refile=True, quiet=True)
    counts = {"cat": 27, "dog": 25, "fox": 25}
    folder = ImageFolder("cleaned")
    assert pd.Series([folder.classes[label] for _, label in folder]).value_counts().to_dict() == counts
    rows = hugging_face("cleaned")["train"]
    assert pd.Series([row["label"] for row in rows if row["image"].size]).value_counts().to_dict() == counts
    assert len(exported.metadata) == 77


def test_splits_are_kept_apart():
    split_folder(["cat", "dog"], {"training": 12, "valid": 3, "test": 4})
    clean("photos", threshold=1)
    raysgl.export("run", to="cleaned", quiet=True)
    assert hugging_face("cleaned").num_rows == {"train": 24, "validation": 6, "test": 8}
    assert len(ImageFolder("cleaned/val")) == 6


def test_images_that_are_aside_are_found(cleaned):
    raysgl.quarantine("run", apply=True, refile=True)
    decide(cleaned[1], {"dog/junk.png": "keep"})
    raysgl.export("run", to="cleaned", decisions="decisions.csv", copy=True, quiet=True)
    assert {"dog/junk.png", "dog/really-a-dog.png"} <= set(contents(Path("cleaned")))
    assert os.stat("cleaned/dog/junk.png").st_nlink == 1


def test_a_list_of_urls_with_a_password_and_awkward_categories():
    data = photo_folder(Path("photos"), ("cat", "dog"))
    with serving(data) as url:
        names = {"cat": "../up", "dog": "=AC/DC"}
        rows = [f"{url}/{path}?token=hunter2,{names[path[:3]]}" for path in contents(data)]
        Path("list.csv").write_text("\n".join(["path,category", *rows]))
        clean("list.csv")
        raysgl.export("run", to="deep/cleaned", quiet=True)
    exported = contents(Path("deep"))
    assert {path.split("/")[1] for path in exported} == {"_._up", "=AC_DC", "metadata.csv"}
    assert len(exported) == 49
    assert not any(b"hunter2" in value for value in [*exported.values(), *contents(Path("run")).values()])


def test_nothing_is_overwritten(cleaned):
    for to, message in [("run", "never overwrites"), ("photos/new", "inside DATA"), ("s3://b/c", "on disk")]:
        with pytest.raises(raysgl.RaysglError, match=message):
            raysgl.export("run", to=to)


def test_hugging_face_gets_the_exact_splits_labels_and_class_numbers():
    names = ["01", "NA", "test tube", "train"]
    data = split_folder(names, {"train": 9, "test": 3})
    for path in list(data.rglob("0.png")):
        path.with_name("0.png.json").write_text("{}")
    clean(data, threshold=1)
    assert raysgl.export("run", to="cleaned", quiet=True).summary["remarks"] == []
    loaded = hugging_face("cleaned")
    assert labels_by_split(loaded) == {"train": dict.fromkeys(names, 9), "test": dict.fromkeys(names, 3)}
    assert all(row["image"].size for rows in loaded.values() for row in rows)
    assert loaded["test"].features["label"].names == ImageFolder("cleaned/test").classes
    assert raysgl.inspect("cleaned").summary["skipped"] == 0


@pytest.mark.parametrize("counts", [{"": 9}, {"train": 9, "val": 3}], ids=["no splits", "no test split"])
def test_a_split_that_hugging_face_would_invent_comes_with_the_way_to_load(counts):
    clean(split_folder(["cat", "test tube"], counts), threshold=1)
    (remark,) = raysgl.export("run", to="cleaned", quiet=True).summary["remarks"]
    loaded = as_remarked(remark)
    assert loaded.num_rows == {split or "train": 2 * count for split, count in counts.items()}


def test_labels_that_read_csv_would_change_come_with_the_way_to_load():
    clean(photo_folder(Path("photos"), ("01", "02", "NA"), 9), threshold=1)
    (remark,) = raysgl.export("run", to="cleaned", quiet=True).summary["remarks"]
    assert "'01', '02', 'NA'" in remark
    loaded = as_remarked(remark)
    assert labels_by_split(loaded) == {"train": {"01": 9, "02": 9, "NA": 9}}


def test_a_category_that_leaves_a_split_keeps_its_number():
    result = clean(split_folder(["ant", "bee", "cow"], {"train": 9, "val": 1}), threshold=1)
    exported = raysgl.export("run", to="cleaned", decisions=decide(result, {"val/ant/0.png": "reject"}))
    assert "allow_empty=True" in exported.summary["remarks"][0]
    assert ImageFolder("cleaned/val", allow_empty=True).class_to_idx == ImageFolder("cleaned/train").class_to_idx
    assert labels_by_split(hugging_face("cleaned"))["validation"] == {"bee": 1, "cow": 1}


def test_names_match_contents_and_nothing_is_lost_in_silence(capsys):
    data = photo_folder(Path("photos"), ("cat",), 9)
    clear = picture(0, 51)
    clear.putalpha(Image.linear_gradient("L").resize(clear.size))
    save(picture(0, 50), data / "cat/moving.gif", save_all=True, append_images=[picture(0, 52), picture(0, 53)])
    save(clear, data / "cat/clear.avif")
    save(picture(0, 54), data / "cat/camera.jfif", format="JPEG")
    save(picture(0, 55), data / "cat/liar.png", format="JPEG")
    tifffile.imwrite(data / "cat/bands.tif", np.dstack([picture(0, 56)] * 4), planarconfig="contig")
    clean(data, threshold=1)
    raysgl.export("run", to="cleaned", quiet=True)

    assert len([image.size for image, _ in ImageFolder("cleaned")]) == 14
    assert all(
        Image.registered_extensions()[path.suffix] == Image.open(path).format for path in Path("cleaned").glob("*/*")
    )
    assert Image.open("cleaned/cat/moving.png").n_frames == 3
    assert Image.open("cleaned/cat/clear.png").getchannel("A").getextrema()[0] < 10
    assert Path("cleaned/cat/camera.jpg").read_bytes() == (data / "cat/camera.jfif").read_bytes()
    converted = ("cat/moving.gif", "cat/clear.avif", "cat/bands.tif")
    assert contents(Path("cleaned-originals")) == {name: (data / name).read_bytes() for name in converted}
    assert "3 images were converted" in capsys.readouterr().err


def with_masks(cleaned):
    for name in ("cat/cat1", "dog/dog1"):
        save(picture(4, 0), cleaned[0] / f"{name}_mask.png")
    raysgl.export("run", to="whole", quiet=True)
    return contents(Path("whole")), contents(Path("whole-masks"))


@pytest.mark.parametrize("is_mount", [False, True])
def test_a_full_disk_leaves_nothing(is_mount, cleaned, monkeypatch):
    def full(table, file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    whole, _ = with_masks(cleaned)
    Path("disk/cleaned").mkdir(parents=True)
    monkeypatch.setattr(os.path, "ismount", lambda _: is_mount)
    with monkeypatch.context() as patch, pytest.raises(raysgl.RaysglError, match="No space left on device"):
        patch.setattr("raysgl.data.storage.csv_files.write_table", full)
        raysgl.export("run", to="disk/cleaned", quiet=True)
    assert list(Path("disk").rglob("*")) == [Path("disk/cleaned")]
    raysgl.export("run", to="disk/cleaned", quiet=True)
    assert contents(Path("disk/cleaned")) == whole


KILLED = """
import os, pathlib, sys, raysgl
os.path.ismount, renames = lambda _: sys.argv[1] == "True", iter(range(int(sys.argv[2])))
rename = pathlib.Path.rename
pathlib.Path.rename = lambda *ends: rename(*ends) if next(renames, None) is not None else os.kill(os.getpid(), 9)
raysgl.export("run", to="disk/cleaned", quiet=True)
"""


@pytest.mark.parametrize(("is_mount", "renames"), [(False, 1), (True, 3)])
def test_a_kill_leaves_no_dataset_and_a_retry_works(is_mount, renames, cleaned, monkeypatch):
    whole, masks = with_masks(cleaned)
    Path("disk/cleaned").mkdir(parents=True)
    assert subprocess.run([sys.executable, "-c", KILLED, str(is_mount), str(renames)]).returncode == -9
    assert not Path("disk/cleaned/metadata.csv").exists()
    monkeypatch.setattr(os.path, "ismount", lambda _: is_mount)
    raysgl.export("run", to="disk/cleaned", quiet=True)
    assert (contents(Path("disk/cleaned")), contents(Path("disk/cleaned-masks"))) == (whole, masks)
    assert sorted(os.listdir("disk")) == ["cleaned", "cleaned-masks"]


def test_a_folder_of_masks_is_not_overwritten(cleaned):
    with_masks(cleaned)
    shutil.rmtree("whole")
    with pytest.raises(raysgl.RaysglError, match="whole-masks exists"):
        raysgl.export("run", to="whole", quiet=True)
    assert not Path("whole").exists()


def test_an_export_says_which_leaks_and_doubts_it_holds():
    for split, numbers in {"train": range(90), "test": [0, 1, 90]}.items():
        for number in numbers:
            save(picture(0, number), Path(f"d/{split}/cat/{number}.png"))
    save(picture(7, 0), Path("d/train/cat/odd.png"))
    scores = raysgl.clean("d", out="run", backbone="pixels", **LOCAL).scores.set_index("path")
    unsure = scores.index[(scores["outlier"] == 1) & (scores["probability"] < PLAINLY_WRONG_ALONE)]
    exported = raysgl.export("run", to="out", quiet=True)
    assert "It still holds 2 leaks" in repr(exported)
    assert set(unsure) <= set(exported.metadata["source"])
    strict = raysgl.export("run", to="strict", kinds="leak,off-topic", quiet=True).summary
    assert (strict["leaks"], strict["unsure"], strict["removed"]) == (0, 0, 2 + scores["outlier"].sum())


def rare_styles(size):
    """Three categories. A tenth of each lies ever farther from the rest."""
    features, names = blobs([size] * 3)
    rare = np.arange(0, len(names), 10)
    foreign, share = np.random.default_rng(1).normal(size=(len(rare), 48)), np.linspace(0.4, 0.9, len(rare))[:, None]
    features[rare] += share * (foreign - features[rare])
    return features, names


def test_a_small_dataset_loses_only_the_plainly_wrong_and_the_likeliest_few():
    features, names = rare_styles(40)
    scores = raysgl.clean(features, names, out="run", **LOCAL).scores
    is_plain = scores["probability"] >= PLAINLY_WRONG
    goes = is_plain | (scores["probability"].rank(ascending=False) <= 3)
    assert 0 < goes.sum() < scores["outlier"].sum()
    assert (scores["action"] == "remove").equals(goes)
    chosen = raysgl.clean(features, names, out="run", threshold=0.51, **LOCAL).scores
    assert (chosen["action"] == "remove").equals(chosen["outlier"] == 1)


def test_a_larger_dataset_loses_all_that_is_flagged():
    scores = raysgl.clean(*rare_styles(80), out="run", **LOCAL).scores
    assert scores["probability"].between(0.5, PLAINLY_WRONG).any()
    assert (scores["action"] == "remove").equals(scores["outlier"] == 1)
