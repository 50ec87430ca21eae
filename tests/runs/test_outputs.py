"""No output replaces a file that raysgl did not write."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import raysgl
from raysgl import RaysglError
from raysgl.runs.ownership import may_be_replaced
from tests.helpers import ROOT, contents


def test_a_users_files_stay_and_our_own_are_replaced(parts, inspected):
    shutil.copytree(parts / "test/stain", "new")
    Path("maps").mkdir()
    Image.open("new/000.jpg").convert("L").save("maps/001.jpg.png")
    for name in ("mine.csv", "other.skipped.csv", "mine.html"):
        Path(name).write_text("path,category\nmine,mine\n")
    np.savez("mine.npz", features=np.ones(3))
    before, run = contents(Path()), inspected.out
    for command in [
        lambda: raysgl.export_model(run, out="new/000.jpg"),
        lambda: raysgl.score(run, "new/001.jpg", out="new/000.jpg"),
        lambda: raysgl.score(run, "new", out="mine.csv"),
        lambda: raysgl.score(run, "new", out="other.csv"),
        lambda: raysgl.score(run, "new", report="mine.html"),
        lambda: raysgl.score(run, "new", maps="maps"),
        lambda: raysgl.embed("new", out="mine.npz"),
    ]:
        with pytest.raises(RaysglError, match="raysgl did not write it"):
            command()
    with pytest.raises(RaysglError, match="inside DATA"):
        raysgl.score(run, "new/000.jpg", maps="new")
    assert contents(Path()) == before

    Path("empty.csv").touch()
    for _ in range(2):
        raysgl.score(run, "new", out="empty.csv", report="ours.html", maps="ours", workers=0)
        raysgl.export_model(run, out="ours.onnx")
        raysgl.embed("new", out="ours.npz", backbone="pixels", workers=0)


def test_files_of_earlier_releases_are_known():
    stored = ROOT / "tests/contract/stored"
    files = [*stored.glob("[13]/*-scores.csv"), *stored.glob("*/*.onnx"), *stored.glob("*/*/report.html")]
    assert len(files) > 6
    assert [file for file in files if not may_be_replaced(str(file))] == []
