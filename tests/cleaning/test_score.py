import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import raysgl
from tests.helpers import blobs, imported_by, picture, save

HERE = {"workers": 0, "quiet": True}


@pytest.fixture
def new_photos(cleaned):
    for name, kind in {"cat/good": 0, "cat/misfiled": 2, "birds/dog": 1, "loose": 2, "birds/junk": 8}.items():
        save(picture(kind, 200 + len(name)), Path("new", f"{name}.png"))
    return raysgl.score("run", "new", out="new.csv", **HERE).scores.set_index("path")


def test_filed_and_unfiled_images(new_photos):
    assert new_photos[["outlier", "suggested_category", "reason"]].drop("birds/junk.png").T.to_dict("list") == {
        "birds/dog.png": [0, "dog", ""],
        "cat/good.png": [0, "", ""],
        "cat/misfiled.png": [1, "fox", "misfiled"],
        "loose.png": [0, "fox", ""],
    }
    assert new_photos.loc["birds/junk.png", "reason"] == "fits no category"
    assert pd.read_csv("new.csv")["outlier"].sum() == 2
    assert raysgl.score("run", "new", **HERE).categories["misfiled"].sum() == 1


def test_loaded_models_score_as_the_command_does(new_photos):
    model, expected = raysgl.load("run")["cat"], new_photos.loc[["cat/good.png", "cat/misfiled.png"]]
    pictures = [Image.open(f"new/{path}") for path in expected.index]
    np.testing.assert_allclose(model.score(pictures), expected["score"], rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(model.probability(pictures), expected["probability"], atol=1e-3)
    raysgl.embed("new/cat", out="cat.npz", backbone="pixels", **HERE)
    np.testing.assert_allclose(
        model.to_torch()(torch.tensor(np.load("cat.npz")["features"])).detach(), expected["score"], rtol=1e-3, atol=1e-2
    )


def test_loading_imports_neither_ray_nor_mlflow(searched):
    assert not {"ray", "mlflow"} & imported_by(f"raysgl.load({searched.out!r})['c0'].score([1.0] * 48)")


def test_a_search_runs_models_give_the_best_category(searched):
    features, names = blobs()
    assert raysgl.load(searched.out).method == "adae-plus"
    assert raysgl.score(searched.out, features, **HERE).scores["category"].tolist() == names.tolist()


def test_other_features_are_refused(cleaned, searched):
    data, _ = cleaned
    raysgl.embed(data, out="f.npz", backbone="pixels", **HERE)
    file = dict(np.load("f.npz"))
    np.savez("f.npz", **file | {"raysgl": file["raysgl"].item().replace('"side": 16', '"side": 17')})
    for run, source, message in [
        ("run", "f.npz", "side 17, not 16"),
        ("run", np.eye(5), "take 768 features"),
        (searched.out, data, "unrecorded backbone"),
    ]:
        with pytest.raises(raysgl.RaysglError, match=message):
            raysgl.score(run, source, **HERE)


def test_an_index_cannot_point_out_of_its_run(cleaned):
    raysgl.load("run")
    index = json.loads((path := Path("run/models/index.json")).read_text())
    index["categories"]["cat"]["adae-plus"]["file"] = "../../photos/cat/cat0.png"
    path.write_text(json.dumps(index))
    with pytest.raises(raysgl.RaysglError, match="leads out of"):
        raysgl.load("run")["cat"]


def test_a_file_that_cannot_be_judged_has_a_flagged_row(cleaned):
    save(picture(0, 200), Path("new/good.png"))
    Path("new/cut.jpg").write_text("hello")
    Path("new/link.jpg").symlink_to("nowhere")
    Path("new/README.md").touch()
    raysgl.score("run", "new", out="new.csv", **HERE)
    assert pd.read_csv("new.csv").set_index("path")["outlier"].to_dict() == {"good.png": 0, "cut.jpg": 1, "link.jpg": 1}
    loaded = raysgl.load("run").score(["new/good.png", b"hello", "new/good.png"])
    assert loaded[["outlier", "reason"]].to_numpy().tolist() == [[0, ""], [1, "unreadable: not an image"], [0, ""]]
