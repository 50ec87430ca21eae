"""The lowest versions that pyproject.toml allows. This installs several gigabytes, so it needs a package index."""

import os
import re
import subprocess
import tomllib
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT

USE = """
from pathlib import Path

import ray.tune
import raysgl
import raysgl.cleaning.review.server
from tests.helpers import LOCAL, TINY, dirty_folder

photos = dirty_folder(Path("photos"))
for backbone in ("pixels", "resnet18", "dinov2-small"):
    result = raysgl.clean(photos, out=backbone, backbone=backbone, **LOCAL)
    assert len(result.scores) == 75
    assert raysgl.embed(photos, backbone=backbone, workers=0).summary["images"] == 75
assert raysgl.export("pixels", to="cleaned").summary["images"] == 73
found = raysgl.search(photos, out="search", backbone="pixels", population=4, generations=1, workers=0, **TINY)
assert found.summary["mlflow_run_id"]
for run in ("search", "resnet18", "dinov2-small"):
    raysgl.export_model(run, out=f"{run}.onnx")
"""


def lowest_requirements():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return [re.sub(r">=([^,]+).*", r"==\1", requirement) for requirement in dependencies]


@pytest.mark.slow
def test_the_lowest_allowed_versions_install_and_work(need_backbone):
    for backbone in ("resnet18", "dinov2-small"):
        need_backbone(backbone)
    venv.create("lowest", with_pip=True)
    python = Path("lowest/bin/python").absolute()
    if subprocess.run([python, "-m", "pip", "download", "--retries", "0", "--no-deps", "tqdm"]).returncode:
        pytest.skip("no package index can be reached")
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *lowest_requirements()], check=True)
    subprocess.run([python, "-c", USE], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
