"""Promise 2, for format 3. The files in stored/ are never written again."""

import base64
import shutil
from pathlib import Path

import mlflow
import numpy as np
import onnx
import pandas as pd
import pytest

import raysgl
from tests.helpers import LOCAL, ROOT, contents

SCORED = {
    "defects-ensemble": ("defects", {}),
    "defects-mahalanobis": ("defects", {"method": "mahalanobis"}),
    "defects-dinov2": ("defects-dinov2", {}),
}


@pytest.fixture(autouse=True)
def stored(in_own_folder):
    """Made in another folder. The boxes have a refiled, a rejected and an added one, and a rejected picture."""
    shutil.copytree(ROOT / "tests/contract/stored/3", ".", dirs_exist_ok=True)


def assert_as_then(scores, name, atol=2e-3):
    then = pd.read_csv(f"{name}-scores.csv")
    np.testing.assert_allclose(scores[["score", "probability"]], then[["score", "probability"]], atol=atol)
    assert scores["outlier"].tolist() == then["outlier"].tolist()


@pytest.mark.parametrize("name", SCORED)
def test_models_for_defects_give_the_scores_they_gave(name, need_backbone):
    run, options = SCORED[name]
    if "dinov2" in run:
        need_backbone("dinov2-small")
    before = contents(Path(run))
    scores = raysgl.score(run, "parts/test", workers=0, **options).scores
    assert_as_then(scores, name, 0.15 if "dinov2" in run else 5e-3)  # 8-bit products round otherwise on each processor
    assert contents(Path(run)) == before


@pytest.mark.parametrize("data", ["photos", "features.npz"])
def test_models_for_categories_give_the_scores_they_gave(data):
    assert_as_then(raysgl.score("categories", data, workers=0).scores, "categories")


@pytest.mark.parametrize("name, folder", [("defects-ensemble", "parts/test"), ("categories", "photos")])
def test_logged_models_still_predict(name, folder):
    then = pd.read_csv(f"{name}-scores.csv")
    files = [base64.b64encode(Path(folder, path).read_bytes()).decode() for path in then["path"]]
    model = mlflow.pyfunc.load_model(f"{name.removesuffix('-ensemble')}-model")
    assert_as_then(model.predict(pd.DataFrame({"image": files, "category": then["category"]})), name, 5e-3)


def test_decisions_on_boxes_give_the_export_they_gave_after_an_update_too():
    for to in ("at-once", "updated"):
        raysgl.export("boxes", to=to, quiet=True)
        assert contents(Path(to, "labels")) == contents(Path("boxes-exported-labels"))
        raysgl.clean("scenes", out="boxes", **LOCAL)


def test_a_search_for_categories_is_resumed_without_training():
    before = pd.read_csv("categories/metrics.csv")
    assert raysgl.search("photos", out="categories", **LOCAL).summary["candidates_trained"] == 0
    pd.testing.assert_frame_equal(pd.read_csv("categories/metrics.csv"), before)


def test_a_portable_file_takes_its_size_from_the_pictures_or_is_told():
    def input_shape(**options):
        graph = onnx.load(raysgl.export_model("defects", out="new.onnx", portable=True, **options)).graph
        return [length.dim_value for length in graph.input[0].type.tensor_type.shape.dim[1:]]

    assert input_shape() == [168, 210, 3]
    shutil.rmtree("parts")
    assert input_shape(size="100 x 80") == [80, 100, 3]
    with pytest.raises(raysgl.RaysglError, match="--size 1280x960"):
        input_shape()
