import shutil
from pathlib import Path

import pytest

import raysgl
from raysgl.cleaning.options import CleanOptions
from tests.helpers import LOCAL, blobs


@pytest.mark.slow
def test_names_find_junk_that_is_alike_and_a_code_does_no_harm(real_data, need_backbone):
    for model in ("resnet18", CleanOptions().names_model):
        need_backbone(model)
    folders = {"church": [("church", 9), ("golf_ball", 5)], "n01440764": [("tench", 8)]}
    for folder, sources in folders.items():
        Path("photos", folder).mkdir(parents=True)
        for source, count in sources:
            for number, path in enumerate(sorted((real_data / "images/imagenette/train" / source).iterdir())[:count]):
                shutil.copy(path, Path("photos", folder, f"{source}{number}.jpg"))
    plain = raysgl.clean("photos", out="run", backbone="resnet18", **LOCAL)
    named = raysgl.clean("photos", out="run", names=True, **LOCAL)
    junk = {f"church/golf_ball{number}.jpg" for number in range(5)}
    assert set(plain.outliers.query("category == 'church'")["path"]) < junk
    assert set(named.outliers.query("category == 'church'")["path"]) == junk
    assert [note["categories"] for note in named.summary["notes"] if note["kind"] == "unused-names"] == [["n01440764"]]
    assert named.scores["probability"].tail(8).tolist() == plain.scores["probability"].tail(8).tolist()


def test_a_prompt_needs_a_place_for_the_name():
    with pytest.raises(raysgl.RaysglError, match="where the name goes"):
        raysgl.clean(*blobs(), prompt="a photo")


def test_names_need_the_images(need_backbone):
    need_backbone(CleanOptions().names_model)
    with pytest.raises(raysgl.RaysglError, match="only their features"):
        raysgl.clean(*blobs(), prompt="a photo of {}", **LOCAL)
