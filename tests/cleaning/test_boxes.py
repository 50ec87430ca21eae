"""Object-detection datasets: the findings, the review, and exports that other libraries read."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import supervision
import yaml
from playwright.sync_api import expect
from pycocotools.coco import COCO
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import raysgl
from raysgl.cleaning.checks.belonging.kernel_ridge import RIDGE
from raysgl.cleaning.checks.belonging.misfiling import as_memberships, pick
from raysgl.cleaning.checks.belonging.rows import Rows
from raysgl.cleaning.checks.boxes.classes import RidgeBySets
from raysgl.cleaning.checks.boxes.geometry import overlaps
from raysgl.data.annotations import CORNERS
from tests.cleaning import drawn_boxes as drawn
from tests.cleaning.reviewing import press
from tests.helpers import LOCAL, blobs, contents

FORMS = {"yolo": drawn.as_yolo, "coco": drawn.as_coco, "voc": drawn.as_voc, "table": drawn.as_table}
KINDS = ["wrong-class", "missing-box", "empty-box", "bad-box", "double-box"]


def dirty_set(form):
    """The true objects. Each of the first five pictures has one kind of fault."""
    truth = drawn.draw_scenes(Path("d"))
    scenes = {name: list(boxes) for name, boxes in truth.items()}
    kind, corners = scenes["0.png"][1]
    scenes["0.png"][1] = (drawn.CLASSES[drawn.CLASSES.index(kind) - 1], corners)
    del scenes["1.png"][2]
    free = min(set(range(12)) - {left // 50 + top // 50 * 4 for _, (left, top, _, _) in scenes["2.png"]})
    left, top = free % 4 * 50 + 10, free // 4 * 50 + 10
    scenes["2.png"].append(("leaf", (left, top, left + 30, top + 30)))
    scenes["3.png"].append(("sky", (40, 40, 40, 70)))
    scenes["4.png"].append(scenes["4.png"][0])
    FORMS[form](Path("d"), scenes)
    return truth


def clean(data="d", out="run", **options):
    return raysgl.clean(data, out=out, backbone="pixels", **LOCAL, **options)


def read_back(form, root):
    """By other people's loaders."""
    if form == "table":
        rows = pd.read_csv(root / "boxes.csv").groupby("filename")
        return {
            Path(name).name: list(zip(own["class"], own.iloc[:, 2:6].to_numpy(), strict=True)) for name, own in rows
        }
    images, loaders = str(root / "images"), supervision.DetectionDataset
    dataset = {
        "yolo": lambda: loaders.from_yolo(images, str(root / "labels"), str(root / "data.yaml")),
        "coco": lambda: loaders.from_coco(images, str(root / "annotations.json")),
        "voc": lambda: loaders.from_pascal_voc(images, str(root / "Annotations")),
    }[form]()
    return {
        Path(path).name: [(dataset.classes[kind], box) for kind, box in zip(found.class_id, found.xyxy, strict=True)]
        for path, found in dataset.annotations.items()
    }


@pytest.mark.parametrize("form", FORMS)
def test_each_fault_is_found_and_mended_only_on_request(form):
    truth = dirty_set(form)
    before, result = contents(Path("d")), clean("d/boxes.csv" if form == "table" else "d")
    found = result.findings[result.findings["kind"].isin(KINDS)]
    assert found.set_index("kind")["path"].to_dict() == {kind: f"images/{n}.png" for n, kind in enumerate(KINDS)}
    assert len(found) == len(KINDS)
    found = found.set_index("kind")
    assert (found["box"]["wrong-class"], found["related"]["wrong-class"]) == (1, truth["0.png"][1][0])
    assert (found["box"]["double-box"], found["related"]["double-box"]) == (5, "0")
    assert pd.isna(found["box"]["missing-box"])

    raysgl.export("run", to="same", refile=True, quiet=True)
    assert contents(Path("same")).keys() == before.keys()
    assert {name for name, data in contents(Path("same")).items() if data != before[name]} <= {"data.yaml", "boxes.csv"}
    raysgl.export("run", to="mended", kinds=KINDS, quiet=True)
    mended = read_back(form, Path("mended"))
    assert mended.keys() == truth.keys()
    for name, boxes in mended.items():
        shares = overlaps(np.array([box for _, box in truth[name]], float), np.array([box for _, box in boxes], float))
        assert len(boxes) == 5
        assert [boxes[nearest][0] for nearest in shares.argmax(axis=1)] == [kind for kind, _ in truth[name]]
        assert shares.max(axis=1).min() > (0.5 if name == "1.png" else 0.85)
    assert contents(Path("d")) == before
    with pytest.raises(raysgl.RaysglError, match="raysgl export"):
        raysgl.quarantine("run", apply=True)


def test_coco_keeps_all_that_was_not_changed():
    dirty_set("coco")
    clean()
    Path("typed.csv").write_text(
        "Path;Box;Decision;To\nimages/7.png;;reject;\nimages/8.png;2;reject;\nimages/9.png;0;refile;things\n"
    )
    raysgl.export("run", to="cleaned", decisions="typed.csv", quiet=True)
    old, new = COCO("d/annotations.json"), COCO("cleaned/annotations.json")
    assert set(old.imgs) - set(new.imgs) == {22}
    assert set(old.anns) - set(new.anns) == {*old.getAnnIds(22), 2502}
    assert [key for key, annotation in new.anns.items() if annotation != old.anns[key]] == [2800]
    assert new.anns[2800] == old.anns[2800] | {"category_id": 0}
    assert (new.cats, new.dataset["licenses"]) == (old.cats, old.dataset["licenses"])
    assert not Path("cleaned/images/7.png").exists()


def test_yolo_as_people_leave_it():
    scenes = drawn.draw_scenes(Path("d"))
    drawn.as_yolo(Path("d"), scenes)
    drawn.as_voc(Path("d"), dict(list(scenes.items())[:5]))
    drawn.turn_on_its_side(Path("d/images/3.png"))
    with open("d/data.yaml", "ab") as file:
        file.write("# 类别\n".encode("gbk"))
    with open("d/labels/5.txt", "a") as file:
        file.write("oops\n7 0.5 0.5 0.1 0.1\n0 3 3 0.1 0.1\n")
    kind, (left, top, right, bottom) = scenes["6.png"][0]
    polygon = np.array([left, top, right, top, right, bottom, left, bottom]) / ([drawn.WIDTH, drawn.HEIGHT] * 4)
    lines = Path("d/labels/6.txt").read_text().splitlines()
    Path("d/labels/6.txt").write_text(
        "\r\n".join([" ".join(map(str, [drawn.CLASSES.index(kind), *polygon])), *lines[1:]])
    )
    Path("d/labels/7.txt").unlink()
    assert raysgl.inspect("d").summary["boxes"] == 23 * 5 + 3
    found = clean().findings.query("kind in @KINDS")
    assert found.groupby(["path", "kind"]).size().to_dict() == {
        ("images/5.png", "bad-box"): 3,
        ("images/7.png", "missing-box"): 5,
    }

    exported = raysgl.export("run", to="cleaned", kinds="bad-box,missing-box", quiet=True)
    assert [len(Path(f"cleaned/labels/{n}.txt").read_text().splitlines()) for n in (5, 7)] == [5, 5]
    assert Path("cleaned/labels/6.txt").read_bytes() == Path("d/labels/6.txt").read_bytes()
    assert yaml.safe_load(Path("cleaned/data.yaml").read_text("latin-1")) == {"train": "images", "names": drawn.CLASSES}
    assert exported.unused["path"].tolist() == [f"Annotations/{n}.xml" for n in range(5)]

    Path("d/labels/9.txt").write_text("")
    with pytest.raises(raysgl.RaysglError, match=r"1 with other boxes, such as images/9\.png"):
        raysgl.export("run", to="stale")


def test_augmented_siblings_leak_and_the_copy_with_boxes_stays():
    scenes = drawn.draw_scenes(Path("d"), 12)
    names = {"train/images/a_jpg.rf." + "1" * 32: 0, "test/images/a_jpg.rf." + "2" * 32: 0, "test/images/bare": 1}
    for name, number in (names | {f"train/images/{number}": number for number in range(1, 12)}).items():
        image = drawn.Image.open(f"d/images/{number}.png")
        drawn.save(image.rotate(7) if name.endswith("22") else image, Path(f"set/{name}.png"))
        if "bare" not in name:
            drawn.as_yolo(Path("set", name.partition("/")[0]), {f"{Path(name).name}.png": scenes[f"{number}.png"]})
    found = clean("set").findings
    assert sorted(found.query("kind == 'leak'")["path"].str[:13]) == ["test/images/a", "test/images/b"]
    assert found.query("kind == 'copy'")["path"].tolist() == ["test/images/bare.png"]


def test_no_box_vouches_for_another_of_its_picture():
    features, _ = blobs([20, 20, 20])
    sets = np.arange(60) % 7
    rows = Rows.prepare(features.__getitem__, np.split(np.arange(60), 3), normalize=True, alike_sets=sets)
    scores = RidgeBySets(rows).scores(as_memberships(rows.labels[:, None], np.ones((60, 1)), 3))
    reference = KernelRidge(alpha=RIDGE, kernel="rbf", gamma=1)
    targets = np.eye(3)[rows.labels]
    expected = cross_val_predict(reference, rows.centred(np.arange(60)), targets, groups=sets, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(pick(scores, np.tile(np.arange(3), (60, 1))), expected, atol=1e-4)


@pytest.fixture
def reviewed():
    truth = dirty_set("coco")
    clean()
    return truth


def test_a_dragged_proposal_is_exported_and_outlives_an_update(reviewed, open_page):
    press(open_page("#screen=queue&kind=wrong-class"), "s", decided=1)
    page = open_page("#screen=queue&kind=missing-box")
    page.keyboard.press(" ")
    expect(page.locator(".stage rect")).to_have_count(5)
    page.locator(".viewer circle").first.hover()
    page.mouse.down()
    page.mouse.move(0, 0)
    page.mouse.up()
    press(page, "k", decided=2)
    assert pd.read_csv("run/decisions.csv")[CORNERS[:2]].iloc[-1].tolist() == [0, 0]

    shutil.copy("d/images/9.png", "d/images/later.png")
    clean()
    exported = raysgl.export("run", to="cleaned", quiet=True)
    assert exported.summary["boxes"] == {"remove": 0, "refile": 1, "add": 1}
    boxes = read_back("coco", Path("cleaned"))
    assert boxes["0.png"][1][0] == reviewed["0.png"][1][0]
    assert (boxes["1.png"][-1][0], *boxes["1.png"][-1][1][:2]) == (reviewed["1.png"][2][0], 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bccd", "ppe", "iotkits", "danish"])
def test_real_datasets_come_back_as_they_were(real_data, name):
    (data,) = (real_data / "boxes").glob(f"{name}*/")
    clean(data)
    raysgl.export("run", to="cleaned", quiet=True)
    before, after = contents(data), contents(Path("cleaned"))
    assert after.keys() == before.keys()
    assert not [
        path for path in before if after[path] != before[path] and not path.endswith((".yaml", ".data", ".txt"))
    ]
    assert json.dumps(raysgl.inspect("cleaned").summary["categories"]) == json.dumps(
        raysgl.inspect(data).summary["categories"]
    )
