"""Labels in a table, and images in Python objects."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import raysgl
from tests.data.test_sources import touch
from tests.helpers import LOCAL, contents, dirty_folder, photo_folder

LABELS = {f"{number:03}": ("cat", "dog", "fox")[number % 3] for number in range(9)}


def write(path, header, line):
    Path(path).write_text("\n".join([header, *(line(name, label) for name, label in LABELS.items())]) + "\n")


def read(data, **options):
    images = raysgl.inspect(data, **options).images
    return {Path(path).stem: category for path, category in zip(images["path"], images["category"], strict=True)}


def one_hot(name, label):
    return ", ".join([f"{name}.jpg", *(str(int(label == other)) for other in ("cat", "dog", "fox"))])


@pytest.fixture
def images():
    touch(*(f"d/train_images/{name}.jpg" for name in LABELS))


@pytest.mark.parametrize(
    ("file", "header", "line"),
    [
        ("train_images/metadata.csv", "file_name,label", "{}.jpg,{}".format),
        (
            "train_images/metadata.jsonl",
            "",
            lambda name, label: json.dumps({"file_name": f"{name}.jpg", "label": label}),
        ),
        ("train_images/_classes.csv", "filename, cat, dog, fox", one_hot),
        ("train.csv", "image_id,label", "{}.jpg,{}".format),
        ("labels.csv", "id,breed", "{},{}".format),
        ("labels.csv", "My dogs\n\nID;Diagnosis", "{};{}".format),
        ("train.tsv", "photo\tage\tspecies", "{}.JPG\t3\t{}".format),
        ("train.csv", "path,category", "/kaggle/input/train_images/{}.jpg,{}".format),
    ],
)
def test_a_table_and_its_folder_give_the_labels(images, file, header, line):
    write(f"d/{file}", header, line)
    assert read(f"d/{file}") == read("d") == LABELS


def test_ids_that_two_splits_share(images):
    touch(*(f"d/test_images/{name}.jpg" for name in LABELS))
    write("d/train.csv", "id,label", "{},{}".format)
    assert set(raysgl.inspect("d/train.csv").images["path"].str[:5]) == {"train"}
    assert read("d/train.csv", images="d/test_images") == LABELS


def test_unknown_columns_are_listed_and_can_be_named(images):
    write("list.csv", "Foto,Art,Ort", "{},{},Kiel".format)
    with pytest.raises(raysgl.RaysglError, match=r"columns are: Foto, Art, Ort. Give --path-column"):
        read("list.csv")
    with pytest.raises(raysgl.RaysglError, match="Give --category-column"):
        read("list.csv", path_column="foto")
    with pytest.raises(raysgl.RaysglError, match="no column 'Sorte'"):
        read("list.csv", path_column="Foto", category_column="Sorte")
    assert read("list.csv", path_column="Foto", category_column="Art", images="d/train_images") == LABELS


def test_paths_alone_are_one_category(images):
    write("d/pets.csv", "path", "train_images/{}.jpg".format)
    assert set(read("d/pets.csv").values()) == {"pets"}


def test_a_missing_file_is_not_replaced_by_its_namesake(images):
    Path("d/list.csv").write_text("path,category\ntrain_images/000.jpg,cat\nother/001.jpg,dog\n")
    assert raysgl.inspect("d/list.csv").skipped.to_numpy().tolist() == [["other/001.jpg", "no such file"]]


def test_a_row_in_several_categories_is_skipped(images):
    write(
        "d/train_images/_classes.csv", "filename,cat,dog,fox", lambda *row: one_hot(*row).replace("1, 0, 0", "1, 1, 0")
    )
    assert set(raysgl.inspect("d").skipped["reason"]) == {"in several categories"}


def test_folders_win_over_a_table_that_disagrees_and_both_are_named():
    touch("d/a/1.jpg", "d/b/2.jpg")
    Path("d/metadata.csv").write_text("file_name,label\na/1.jpg,cat\nb/2.jpg,dog\n")
    assert read("d") == {"1": "a", "2": "b"}
    assert "--category-column" in raysgl.inspect("d").summary["doubts"][0]
    assert read("d", category_column="label") == {"1": "cat", "2": "dog"}


def test_labels_in_a_table_are_refiled_by_export_only():
    rows = [
        (path.rename(Path("d", path.name)).name, path.parent.name) for path in list(dirty_folder(Path("d")).glob("*/*"))
    ]
    pd.DataFrame(rows, columns=["file_name", "label"]).to_csv("d/metadata.csv", index=False)
    raysgl.clean("d", out="run", backbone="pixels", **LOCAL)
    before = contents(Path("d"))
    with pytest.raises(raysgl.RaysglError, match="labels are in a table"):
        raysgl.quarantine("run", apply=True, refile=True)
    raysgl.export("run", to="cleaned", refile=True, quiet=True)
    assert Path("cleaned/dog/really-a-dog.png").exists()
    assert contents(Path("d")) == before


def test_python_objects_give_the_folders_features():
    import datasets
    import torch
    from torchvision import transforms
    from torchvision.datasets import ImageFolder

    class Unfiled(torch.utils.data.Dataset):
        classes, transform = ("cat", "dog", "fox"), transforms.ToTensor()

        def __len__(self):
            return len(folder)

        def __getitem__(self, position):
            picture, label = folder[position]
            return self.transform(picture) if self.transform else picture, label

    def embedded(data):
        raysgl.embed(data, out="f.npz", backbone="pixels", workers=0, quiet=True)
        return np.load("f.npz")["category"].tolist(), np.load("f.npz")["features"].tolist()

    paths = sorted(photo_folder(Path("d"), count=3).glob("*/*"))
    names, folder = [path.parent.name for path in paths], ImageFolder("d")
    hub = datasets.Dataset.from_dict({"image": list(map(str, paths)), "label": names})
    hub = hub.cast_column("image", datasets.Image()).class_encode_column("label")
    expected = embedded("d")
    for data in (
        pd.DataFrame({"file": paths, "label": names}),
        ImageFolder("d", transforms.ToTensor()),
        Unfiled(),
        hub,
    ):
        assert embedded(data) == expected, type(data)
    assert embedded(paths)[1] == expected[1]
    assert raysgl.inspect(paths, names).images["category"].tolist() == names
    assert raysgl.inspect(torch.utils.data.Subset(folder, [0, 8])).summary["categories"] == {"cat": 1, "fox": 1}
    assert raysgl.inspect(datasets.DatasetDict(train=hub, validation=hub)).summary["splits"] == {"train": 9, "val": 9}
    assert raysgl.inspect(pd.DataFrame(np.eye(3))).summary["images"] == 3


def test_fiftyones_labels_and_its_folder_without_any(images):
    classes = ["cat", "dog", "fox"]
    labels = {name: classes.index(label) for name, label in LABELS.items()}
    Path("d/labels.json").write_text(json.dumps({"classes": classes, "labels": labels}))
    assert read("d") == LABELS
    Path("d/labels.json").rename("d/classes.json")
    assert "classes.json may hold labels" in raysgl.inspect("d").summary["doubts"][0]
    touch("e/cat/1.jpg", "e/dog/2.jpg", "e/_unlabeled/3.jpg")
    assert raysgl.inspect("e").skipped.to_numpy().tolist() == [["_unlabeled/3.jpg", "in no category"]]


def test_spaces_around_a_label_make_no_category(images):
    write("d/metadata.jsonl", "", lambda name, label: json.dumps({"file_name": name, "label": f" {label} "}))
    assert read("d") == read("d/metadata.jsonl") == LABELS
