import os
from pathlib import Path

import pandas as pd
import pytest
from torchvision.datasets import ImageFolder

import raysgl
from tests.helpers import LOCAL, contents, decide, dirty_folder, photo_folder, picture, run, save, serving


def clean(data, **options):
    return raysgl.clean(data, out="run", backbone="pixels", **LOCAL | options)


def hugging_face(folder):
    import datasets

    return datasets.load_dataset("imagefolder", data_dir=folder, cache_dir="hf")


def test_the_command_leaves_data_alone(cleaned):
    data, _ = cleaned
    before = contents(data)
    assert "Wrote 73 images" in run("export", "run", "--to", "cleaned", "--refile", "--duplicates").stdout
    after = contents(Path("cleaned"))
    assert set(before) - set(after) == {"cat/really-a-dog.png", "dog/junk.png", "fox/copy.jpg"}
    assert set(after) - set(before) == {"dog/really-a-dog.png", "metadata.csv"}
    assert contents(data) == before
    assert os.path.samefile("cleaned/cat/cat0.png", data / "cat/cat0.png")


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
    for split, count in {"training": 12, "valid": 3, "test": 4}.items():
        for kind, name in enumerate(["cat", "dog"]):
            for number in range(count):
                save(picture(kind, 100 * count + number), Path("photos", split, name, f"{number}.png"))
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


def test_a_changed_image_is_reported_and_left_out(cleaned):
    save(picture(5, 5), cleaned[0] / "cat/cat1.png")
    done = run("export", "run", "--to", "cleaned", check=False)
    assert (done.returncode, "cat/cat1.png: changed since the run" in done.stderr) == (1, True)
    assert len(ImageFolder("cleaned")) == 72
