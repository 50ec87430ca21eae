"""What Windows does differently, as far as any system can show it."""

import ntpath
import os
import posixpath
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from raysgl.data import dataset
from raysgl.data.storage import files
from raysgl.runs import origin
from raysgl.runs.tracking import stores
from tests.helpers import RAYSGL


@pytest.fixture
def windows_paths(monkeypatch):
    for module in (files, origin, dataset, stores):
        monkeypatch.setattr(module, "os", SimpleNamespace(path=ntpath, fspath=os.fspath, environ={}))


def test_locations_have_forward_slashes(windows_paths):
    table = files.absolute(r"C:\Users\me\data\..\list.csv")
    root, name = posixpath.split(table)
    assert (root, name) == ("C:/Users/me", "list.csv")
    assert dataset.join(root, "cat/1.jpg") == "C:/Users/me/cat/1.jpg"
    assert dataset.join(root, "D:/1.jpg") == "D:/1.jpg"
    assert files.filesystem(r"\\server\share\run")[1] == "//server/share/run"


def test_a_moved_project_and_data_on_another_drive(windows_paths):
    moved = origin.Relocation("C:/old/run", "C:/new/run")
    assert [moved("C:/old/photos"), moved("D:/photos")] == ["C:/new/photos", "D:/photos"]


def test_a_store_on_a_drive(windows_paths):
    assert stores.resolve_uri(r"C:\work\mlflow.db") == r"sqlite:///C:\work\mlflow.db"


def test_help_in_a_western_code_page():
    shown = subprocess.check_output([*RAYSGL, "search", "--help"], env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert (
        shown.index(b"--out") < shown.index(b"Searching:") < shown.index(b"--lambda-range") < shown.index(b"Machines:")
    )


NEW_STORE = """
import os, psutil
from raysgl.runs.tracking import writer
replace = os.replace

def as_windows_does(source, target):
    assert not [file for file in psutil.Process().open_files() if file.path == os.path.realpath(source)]
    replace(source, target)

os.replace = as_windows_does
writer.connect(writer.SQLITE + os.path.abspath("mlflow.db"), "raysgl")
"""


def test_a_new_store_is_closed_before_it_is_renamed():
    subprocess.run([sys.executable, "-c", NEW_STORE], env=stores.environment(), check=True)
    assert Path("mlflow.db").stat().st_size
