"""The cache saves time, and never gives a stale or a lost result."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import raysgl
from raysgl.data.pixels import images
from raysgl.features import encoder
from tests.helpers import photo_folder, picture, save, serving


def embed(data="d"):
    raysgl.embed(data, out="out.npz", backbone="pixels", cache_dir="cache", workers=0, quiet=True)
    return np.load("out.npz")["features"]


@pytest.fixture(autouse=True)
def data(in_own_folder):
    return photo_folder(Path("d"), count=14)


def out_of_memory(*_):
    raise MemoryError


@pytest.mark.parametrize(
    ("module", "name", "fault"),
    [
        (images, "decode", out_of_memory),
        (encoder, "embed_squares", lambda _, squares, __: np.full((len(squares), 768), np.inf)),
    ],
)
def test_a_passing_fault_is_tried_again(module, name, fault, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(raysgl.RaysglError, match="no usable images"):
        patch.setattr(module, name, fault)
        embed()
    assert len(embed()) == 42


def test_features_are_found_by_content(data, monkeypatch):
    before = embed()
    data.rename("renamed")
    for path in Path("renamed").rglob("*.png"):
        path.chmod(0o600)
    monkeypatch.setattr(images, "decode", None)
    np.testing.assert_array_equal(embed("renamed"), before)


@pytest.mark.parametrize("start", [0, 4096, 40_960, 81_920])
def test_zeroed_pages(start):
    before = embed()
    with open(next(Path("cache/features").glob("*.sqlite")), "r+b") as file:
        file.seek(start)
        file.write(bytes(16_384))
    np.testing.assert_array_equal(embed(), before)


def test_a_changed_vector_is_noticed():
    before = embed()
    with closing(sqlite3.connect(next(Path("cache/features").glob("*.sqlite")))) as database, database:
        database.execute(
            "UPDATE batches SET records = CAST(? || substr(records, 5) AS BLOB)", [np.float32(7).tobytes()]
        )
    np.testing.assert_array_equal(embed(), before)


def test_the_cache_is_deleted_during_a_run(monkeypatch):
    signature = images.signature
    monkeypatch.setattr(images, "signature", lambda image: shutil.rmtree("cache", True) or signature(image))
    assert len(embed()) == 42


def test_a_url_whose_image_is_replaced_by_one_of_the_same_size():
    save(picture(0, 0), Path("web/a.bmp"))
    with serving("web") as url:
        Path("list.csv").write_text(f"path\n{url}/a.bmp\n")
        before = embed("list.csv")
        save(picture(1, 0), Path("web/a.bmp"))
        assert not np.array_equal(embed("list.csv"), before)
