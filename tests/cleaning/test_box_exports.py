"""Boxes go in as their owner meant them, and come out as their own tools read them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import raysgl
from raysgl import RaysglError
from raysgl.cleaning.checks.boxes.doubles import find_doubles
from raysgl.data.annotations import CORNERS
from raysgl.data.formats.boxes import yolo
from tests.cleaning import drawn_boxes as drawn
from tests.cleaning.test_boxes import FORMS, clean, read_back

CHECK = """
import json, sys
from ultralytics.data.dataset import YOLODataset
from ultralytics.data.utils import check_det_dataset

found = {}
for file in sys.argv[1:]:
    data = check_det_dataset(file, autodownload=False)
    loaded = {split: YOLODataset(data[split], data=data, augment=False) for split in ("train", "val")}
    found[file] = {split: {one["im_file"]: len(one["cls"]) for one in own.labels} for split, own in loaded.items()}
open("found.json", "w").write(json.dumps(found))
"""
SETTINGS = {
    "nc": "path: {root}\ntrain: images/a\nval: images/b\nnc: 3\n",
    "alias": "path: {root}\n# my note\ntrain: &own images/a\nval: images/b\ntest: *own\nnames: [a, b, c]\n",
    "indented": "  path: {root}\n  train: >-\n    images/a\n  val: [images/b]\n  names: {{0: a, 1: b, 2: c}}\n",
    "lists": "train: {root}/lists/a.txt\nval: lists/b.txt\nnames: [apple, leaf, sky]\n",
}


def two_batches(root):
    scenes = drawn.draw_scenes(root, 6)
    drawn.as_yolo(root, scenes)
    for number in range(6):
        for folder, suffix in {"images": "png", "labels": "txt"}.items():
            (root / folder / "aaaabb"[number]).mkdir(exist_ok=True)
            (root / f"{folder}/{number}.{suffix}").rename(root / folder / "aaaabb"[number] / f"{number}.{suffix}")
    for batch in "ab":
        drawn.write(root / f"lists/{batch}.txt", "".join(f"{path}\n" for path in root.glob(f"images/{batch}/*")))


def test_splits_that_come_after_the_run_are_a_change():
    root = Path("set").absolute()
    two_batches(root)
    (root / "data.yaml").write_text("names: [apple, leaf, sky]\n")
    assert set(clean(root).scores["split"]) == {""}
    (root / "data.yaml").write_text("train: images/a\nval: images/b\nnames: [apple, leaf, sky]\n")
    with pytest.raises(RaysglError, match="has changed since the run"):
        raysgl.export("run", to="cleaned")


def test_ultralytics_reads_the_export_and_never_the_data():
    Path("typed.csv").write_text(
        "path,box,decision,category,left,top,right,bottom\nimages/a/0.png,,reject\nimages/a/1.png,0,reject\n"
    )
    for name, text in SETTINGS.items():
        two_batches(root := Path(name).absolute())
        shutil.copytree(root / "labels", root / "labels_old")
        (root / "data.yaml").write_text(text.format(root=root))
        assert raysgl.inspect(name).summary["splits"] == {"train": 4, "val": 2}
        clean(name, f"run-{name}")
        raysgl.export(f"run-{name}", to=f"out-{name}", decisions="typed.csv", quiet=True)
    assert "# my note" in Path("out-alias/data.yaml").read_text()
    own = Path("ultralytics-settings").absolute()
    (own / "Ultralytics").mkdir(parents=True)
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):  # else it would download them
        (own / "Ultralytics" / font).touch()
    files = [str(Path(f"out-{name}/data.yaml").absolute()) for name in SETTINGS]
    environment = os.environ | {"YOLO_OFFLINE": "true", "YOLO_CONFIG_DIR": str(own), "YOLO_AUTOINSTALL": "false"}
    subprocess.run([sys.executable, "-c", CHECK, *files], env=environment, check=True)
    for file, splits in json.loads(Path("found.json").read_text()).items():
        counts = {os.path.relpath(path, Path(file).parent): count for path, count in splits["train"].items()}
        assert counts == {"images/a/1.png": 4, "images/a/2.png": 5, "images/a/3.png": 5}
        assert len(splits["val"]) == 2


def test_a_yaml_file_apart_from_its_pictures():
    two_batches(root := Path("far/set").absolute())
    drawn.write(Path("settings/mine.yaml"), SETTINGS["nc"].format(root=root))
    clean("settings/mine.yaml")
    raysgl.export("run", to="cleaned", quiet=True)
    assert raysgl.inspect("cleaned").summary["splits"] == {"train": 4, "val": 2}
    assert "far" not in Path("cleaned/mine.yaml").read_text()


def test_masks_keypoints_and_captions_follow_the_decisions():
    scenes = drawn.draw_scenes(Path("d"))
    del scenes["1.png"][2]
    drawn.as_coco(Path("d"), scenes)
    document = json.loads(Path("d/annotations.json").read_text())
    Path("d/annotations.json").unlink()
    last = document["annotations"][-1]
    runs = coco_masks.merge(coco_masks.frPyObjects(last["segmentation"], drawn.HEIGHT, drawn.WIDTH))
    last |= {"segmentation": runs | {"counts": runs["counts"].decode()}, "bbox": []}
    with_points = [entry | {"keypoints": [5, 5, 2], "num_keypoints": 1} for entry in document["annotations"]]
    captions = [{"id": image["id"], "image_id": image["id"], "caption": "fruit"} for image in document["images"]]
    for name, entries in {
        "instances": document["annotations"],
        "person_keypoints": with_points,
        "captions": captions,
    }.items():
        own = {"images": document["images"]} if name == "captions" else document
        drawn.write(Path(f"d/{name}_train.json"), json.dumps(own | {"annotations": entries}))
    assert "bad-box" not in set(clean().findings["kind"])
    Path("typed.csv").write_text("path,box,decision\nimages/7.png,,reject\nimages/8.png,2,reject\n")
    raysgl.export("run", to="out", decisions="typed.csv", kinds="missing-box", quiet=True)
    instances, keypoints, captions = (
        COCO(f"out/{name}_train.json") for name in ("instances", "person_keypoints", "captions")
    )
    assert len(instances.imgs) == len(keypoints.imgs) == len(captions.anns) == 23
    assert len(instances.anns) == len(keypoints.anns) == 23 * 5 - 1
    assert all(instances.annToMask(entry).any() for entry in instances.anns.values())
    assert {len(entry["keypoints"]) for entry in keypoints.anns.values()} == {3}


def test_a_table_keeps_its_own_cells_and_separator():
    scenes = drawn.draw_scenes(Path("d"), 3)
    rows = [
        f"images/{name};{kind};{box[0]},5;{box[1]};{box[2]};{box[3]}\r\n"
        for name in scenes
        for kind, (_, box) in zip(["+", "-ve"], scenes[name], strict=False)
    ]
    head = "\ufeffOur boxes\r\nFile;Class;XMin;YMin;XMax;YMax\r\n"
    Path("d/boxes.csv").write_bytes((head + "".join(rows)).encode())
    clean("d/boxes.csv")
    Path("typed.csv").write_text("path,box,decision,to\nimages/0.png,0,refile,-ve\nimages/0.png,1,reject,\n")
    raysgl.export("run", to="out", decisions="typed.csv", quiet=True)
    assert Path("out/boxes.csv").read_bytes().decode() == head + "".join([rows[0].replace("+", "-ve"), *rows[2:]])


@pytest.fixture(scope="module", params=FORMS)
def run_of_form(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("form")
    FORMS[request.param](root / "d", scenes := drawn.draw_scenes(root / "d", 5))
    clean(root / "d", root / "run")
    return request.param, root, scenes


CHOICES = st.sampled_from(["reject", "keep", *(f"refile,{name}" for name in drawn.CLASSES)])


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.dictionaries(st.tuples(st.integers(0, 4), st.integers(0, 3)), CHOICES), st.sets(st.integers(1, 4)))
def test_an_export_is_its_decisions(run_of_form, tmp_path_factory, on_boxes, gone):
    (form, root, scenes), to = run_of_form, tmp_path_factory.mktemp("out")
    rows = [f"images/{picture}.png,{box},{choice}" for (picture, box), choice in on_boxes.items()]
    Path("typed.csv").write_text("\n".join(["path,box,decision,to", *rows, *(f"images/{n}.png,,reject" for n in gone)]))
    raysgl.export(root / "run", to=to, decisions="typed.csv", quiet=True)
    exported = read_back(form, to)
    assert exported.keys() == {f"{number}.png" for number in set(range(5)) - gone}
    for name, boxes in exported.items():
        choices = [on_boxes.get((int(name[0]), number), "keep") for number in range(5)]
        wanted = [
            (choice.partition(",")[2] or kind, box)
            for choice, (kind, box) in zip(choices, scenes[name], strict=True)
            if choice != "reject"
        ]
        assert [kind for kind, _ in boxes] == [kind for kind, _ in wanted]
        np.testing.assert_allclose(np.array([box for _, box in boxes], float), [box for _, box in wanted], atol=1.1)


def test_an_export_that_differs_from_its_plan_is_not_written(monkeypatch):
    drawn.as_yolo(Path("d"), drawn.draw_scenes(Path("d"), 3))
    clean()
    Path("typed.csv").write_text("path,box,decision\nimages/1.png,0,reject\n")
    monkeypatch.setattr(yolo, "rewritten", lambda *_: iter(()))
    with pytest.raises(RaysglError, match=r"differs from its plan: the boxes of images/1\.png"):
        raysgl.export("run", to="out", decisions="typed.csv", quiet=True)
    assert not Path("out").exists()


def test_contradictions_are_named_and_cost_no_box():
    scenes = drawn.draw_scenes(Path("d"), 12)
    drawn.as_coco(Path("d"), scenes)
    document = json.loads(Path("d/annotations.json").read_text())
    document["images"][0] |= {"width": 4 * drawn.WIDTH, "height": 4 * drawn.HEIGHT}
    document["images"][1]["width"] = float("inf")
    for entry in document["annotations"][:5]:
        entry["bbox"] = [4 * value for value in entry["bbox"]]
    rod = document["annotations"][-1] | {"bbox": [40, 70, 120, 10]}
    document["annotations"] += [rod | {"id": degrees, "attributes": {"rotation": degrees}} for degrees in (45, 135)]
    document["annotations"] += [document["annotations"][20] | {"id": 10**6 + number} for number in range(1000)]
    Path("d/annotations.json").write_text(json.dumps(document))
    result = clean()
    found = result.findings.query("kind in ['bad-box', 'double-box']")
    assert found.groupby(["path", "kind"]).size().to_dict() == {("images/4.png", "double-box"): 1000}
    assert "images/0.png, since their annotations state another size" in str(result.summary["notes"])


def test_keypoints_are_known_without_their_shape_and_other_forms_are_named():
    drawn.as_yolo(Path("d"), drawn.draw_scenes(Path("d"), 3))
    for file in Path("d/labels").iterdir():
        file.write_text(file.read_text().replace("\n", " 0.5 0.5 2 0.6 0.6 2\n"))
    assert "bad-box" not in set(clean().findings["kind"])
    for file in Path("d/labels").iterdir():
        file.write_text("10 10 40 10 40 40 10 40 apple 0\n")
    assert "boxes as DOTA's text, a form that is not read" in raysgl.inspect("d").summary["doubts"][0]


def test_a_vest_on_a_person_is_no_double():
    rows = [
        (n, name, *box) for n in range(12) for name, box in [("person", (0, 0, 40, 100)), ("vest", (2, 20, 38, 60))]
    ]
    rows += [(12, name, 0, 0, 50, 50) for name in ("person", "vest")] + [
        (13, name, 0, 0, 50, 50) for name in ("person", "cone")
    ]
    boxes = pd.DataFrame(rows, columns=["picture", "category", *CORNERS])
    assert boxes["category"][find_doubles(boxes, pd.Series(dtype=float), {})["spare"]].tolist() == ["cone"]
