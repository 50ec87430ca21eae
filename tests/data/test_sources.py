import csv
import os
import unicodedata
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from raysgl import RaysglError
from raysgl.config import read_config
from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from raysgl.data.storage.csv_files import read_table, write_table
from raysgl.data.storage.user_csv import read_user_rows
from raysgl.searching.options import EvaluateOptions, SearchOptions
from tests.helpers import picture, save


def touch(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"x")


def listed(source):
    dataset = open_data(source, Reading())
    return dataset.table[["path", "category", "split"]].to_numpy().tolist(), dict(dataset.skipped)


def test_a_folder_as_people_have_it():
    litter = [
        ".DS_Store",
        "a/._1.jpg",
        "__MACOSX/a/1.jpg",
        "a/Thumbs.db",
        "a/.ipynb_checkpoints/1.jpg",
        "run/raysgl-run.json",
        "run/plots/x.png",
    ]
    touch(
        *(f"d/{name}" for name in ["a/1.JPG", "a/deep/er/2", "train/1.jpg", "loose.jpg", "a/notes.txt", *litter]),
        "elsewhere/3.jpg",
    )
    save(picture(0, 0), Path("d/a/deep/er/2"), format="PNG")
    touch("d/a/LICENSE", "d/a/.hidden.jpg")
    os.mkdir("d/empty")
    for link, target in {"d/a/loop": "..", "d/a/broken.jpg": "nowhere", "d/linked": "../elsewhere"}.items():
        os.symlink(target, link)
    os.mkfifo("d/a/pipe.jpg")
    touch(os.fsdecode(b"d/a/\xff.jpg"))
    rows, skipped = listed("d")
    assert rows == [
        ["a/1.JPG", "a", ""],
        ["a/deep/er/2", "a", ""],
        ["linked/3.jpg", "linked", ""],
        ["train/1.jpg", "train", ""],
    ]
    assert skipped == {
        "loose.jpg": "in no category",
        "a/notes.txt": "not an image",
        "a/LICENSE": "not an image",
        "a/.hidden.jpg": "hidden, since its name starts with a dot",
        "empty/": "an empty folder",
        "a/loop/": "a link that loops",
        "a/broken.jpg": "a broken link",
        "a/pipe.jpg": "not a regular file",
        "a/\\xff.jpg": "the name is not valid UTF-8",
    }


def test_splits_in_any_spelling_and_accents_in_either_form():
    composed, decomposed = "café", unicodedata.normalize("NFD", "café")
    touch(f"d/Train/{composed}/1.jpg", f"d/valid/{decomposed}/2.jpg", "d/unlabelled/3.jpg")
    rows, skipped = listed("d")
    assert [row[1:] for row in rows] == [[composed, "train"], [composed, "val"]]
    assert list(skipped) == ["unlabelled/3.jpg"]


def test_a_folder_of_images_is_one_category():
    touch("cats/1.jpg")
    assert listed("cats")[0] == [["1.jpg", "cats", ""]]


def test_any_fsspec_url():
    with zipfile.ZipFile("d.zip", "w") as archive:
        for name in ("d/a/1.jpg", "d/b/2.jpg", "d/__MACOSX/a/1.jpg"):
            archive.writestr(name, "x")
    assert listed("zip://d::d.zip")[0] == [["a/1.jpg", "a", ""], ["b/2.jpg", "b", ""]]


@pytest.mark.parametrize(
    "text",
    [
        "path,category\ni/a b.jpg,001\ni/é.jpg,NA\n",
        "\ufeffPath;LABEL\r\ni/a b.jpg;001\r\n;\r\n\r\ni/é.jpg;NA\r\n",
        "My photos, 2024\n\nclass\tnotes\tFile Name\n001\tx, y\ti\\a b.jpg\nNA\t\ti\\e\u0301.jpg",
        '"file", "category"\n"i/a b.jpg", "001"\n i/é.jpg , NA \ni/./a b.jpg,001\n',
    ],
)
def test_a_csv_as_people_save_it(text):
    touch("d/i/a b.jpg", "d/i/é.jpg")
    Path("d/list.csv").write_bytes(text.encode())
    assert listed("d/list.csv")[0] == [["i/a b.jpg", "001", ""], ["i/é.jpg", "NA", ""]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"a.jpg,cat\n", "no header"),
        (b"path,category\na,b.jpg,cat\n", "line 2 has more cells"),
        (b'path,category\n"a.jpg,cat\nb.jpg,dog\n', "not valid CSV"),
        (b"path,category,split\na.jpg,cat,later\n", "split 'later'"),
        (b"path,category\ncaf\xe9.jpg,cat\n", "not UTF-8"),
        (b"path,category\nC:\\photos\\a.jpg,cat\n", "Windows drive"),
    ],
)
def test_an_ambiguous_csv_names_the_cause(text, message):
    Path("list.csv").write_bytes(text)
    with pytest.raises(RaysglError, match=message):
        listed("list.csv")


names = st.text(st.sampled_from("=+-@'\",;\t\n /.a1é猫"), min_size=1, max_size=6)


@given(st.lists(st.tuples(names.filter(lambda name: not name.startswith("./")), names), min_size=1, max_size=5))
def test_names_stay_text_and_come_back_unchanged(rows):
    table = pd.DataFrame(rows, columns=["path", "category"]).assign(score=1)
    with open("out.csv", "wb") as file:
        write_table(table, file)
    with open("out.csv", newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "@", "-")) and not cell[1:].isdigit()]
    assert read_table(Path("out.csv").read_bytes()).to_numpy().tolist() == table.to_numpy().tolist()
    if all(name == name.strip() for row in rows for name in row):
        read = read_user_rows("out.csv", {"path": ["path"], "category": ["category"]}, ["path"])
        assert [tuple(row.cells.values()) for row in read] == rows


@given(
    st.sampled_from([np.float16, np.float32, np.float64, ">f4"]),
    st.sampled_from("CF"),
    st.sampled_from([np.savez, np.savez_compressed]),
)
def test_feature_files_of_any_type_and_layout(dtype, order, write):
    features = np.arange(120).reshape(3, 40) * [[1], [0], [1]]
    write("f.npz", features=features.astype(dtype, order=order), category=np.array([7, 7, 8]))
    dataset = open_data("f.npz", Reading())
    np.testing.assert_array_equal(np.concatenate(list(dataset.chunks())), features[[0, 2]])
    assert dataset.table["category"].tolist() == ["7", "8"]
    assert dataset.skipped == [("1", "all its features are zero")]


def test_a_feature_file_without_categories_is_one():
    np.savez("birds.npz", features=np.eye(3))
    assert {row[1] for row in listed("birds.npz")[0]} == {"birds"}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": [[1, 2], [np.nan, 1]]}, "Row 1 of f.npz holds NaN"),
        ({"features": np.eye(2), "category": np.array(["a", None])}, "pickled.*np.savez"),
        ({"features": np.eye(2), "category": ["a"]}, "each of the 2 rows"),
        ({"features": np.eye(2), "labels": [0, 1]}, "`labels` but no `category`"),
        ({"x": np.eye(2)}, "no `features`"),
        ({"features": np.ones(2)}, "a row per image"),
        ({"features": np.eye(2), "raysgl": '{"format": 3}'}, "format 3"),
    ],
)
def test_a_bad_feature_file_names_the_cause(arrays, message):
    np.savez("f.npz", **arrays)
    with pytest.raises(RaysglError, match=message):
        listed("f.npz")


@pytest.mark.parametrize(
    "text",
    [
        "lambda: 0.001\nbatch_size: 32\ncategories: ['001', 'no']\nmethods: [adae, knn]\n",
        "\ufeffLambda: 1e-3\r\nbatch-size: '32'\r\ncategories:\r\n  - 001\r\n  - no\r\nmethods: ADAE, "
        "knn\r\npopulation: 9\r\nseed:\r\n",
    ],
)
def test_yaml_as_people_type_it(text):
    Path("c.yaml").write_bytes(text.encode())
    options = EvaluateOptions.parse(read_config("c.yaml", EvaluateOptions))
    assert (options.lam, options.batch_size, options.categories, options.methods) == (
        0.001,
        32,
        ("001", "no"),
        ("adae", "knn"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs: 3", "Did you mean 'epochs'"),
        ("epochs: 3\nepochs: 4", "twice"),
        ("model:\n  epochs: 3", "nested at line 2"),
        ("epochs: [3", "not valid YAML"),
        ("epochs: many", "whole number from 1 to 10000. Got 'many'"),
    ],
)
def test_bad_yaml_names_the_cause(text, message):
    Path("c.yaml").write_text(text)
    with pytest.raises(RaysglError, match=message):
        SearchOptions.parse(read_config("c.yaml", SearchOptions))
