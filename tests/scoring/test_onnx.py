import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import raysgl
from tests.helpers import LOCAL, blobs, photo_folder, picture, run

# Nothing but onnxruntime and NumPy can be imported.
RUNNER = """
import json, sys
sys.modules.update(raysgl=None, torch=None, onnx=None, PIL=None)
import numpy, onnxruntime
session = onnxruntime.InferenceSession("model.onnx")
outputs = [session.run(None, {session.get_inputs()[0].name: batch}) for batch in numpy.load("inputs.npz").values()]
about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items() if "." not in key}
print(json.dumps([about, *(numpy.concatenate(parts).tolist() for parts in zip(*outputs))]))
"""


def check_matches(out, batches, inputs, threshold=0.5):
    np.savez("inputs.npz", *batches)
    about, probability, outlier, flagged = json.loads(subprocess.check_output([sys.executable, "-c", RUNNER]))
    models = raysgl.load(out)
    expected = np.stack([models[name].probability(inputs) for name in about["categories"]], axis=1)
    np.testing.assert_allclose(probability, expected, atol=0.01)
    np.testing.assert_array_equal(outlier, np.array(probability) >= threshold)
    assert flagged == models.score(inputs, threshold=threshold)["outlier"].tolist()
    assert expected.min() < 0.1 < 0.9 < expected.max()


@pytest.mark.slow
def test_from_pictures_of_any_size():
    raysgl.evaluate(photo_folder(Path("photos")), out="run", backbone="pixels", methods="ensemble,adae-oe", **LOCAL)
    run("export-model", "run", "--out", "model.onnx", "--threshold", "0.3")
    pictures = [
        Image.blend(picture(0, 50), picture(1, 50), n / 9).resize((40 + 37 * n, 300 - 25 * n)) for n in range(10)
    ]
    check_matches("run", [np.asarray(image)[None] for image in pictures], pictures, 0.3)


def test_with_the_quick_engine(real_data, need_backbone):
    need_backbone("dinov2-small")
    files = {name: sorted((real_data / "images/caltech10/train" / name).iterdir())[:32] for name in ("ketch", "watch")}
    known = [path for paths in files.values() for path in paths[:30]]
    cleaned = raysgl.clean(known, [path.parent.name for path in known], out="run", **LOCAL)
    assert cleaned.summary["backbone"]["engine"]
    raysgl.export_model("run", out="model.onnx")
    new = [path for paths in files.values() for path in paths[30:]]
    check_matches("run", [np.asarray(Image.open(path).convert("RGB"))[None] for path in new], new)


def test_from_features(searched):
    raysgl.export_model(searched.out, out="model.onnx")
    check_matches(searched.out, [blobs()[0][::20]], blobs()[0][::20])


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["resnet18", "dinov2-small"])
def test_with_a_backbone(backbone, real_data, need_backbone):
    need_backbone(backbone)
    files = {name: sorted((real_data / "images/caltech10/train" / name).iterdir())[:24] for name in ("ketch", "watch")}
    Path("list.csv").write_text(
        "path,category\n" + "".join(f"{path},{name}\n" for name in files for path in files[name][:20])
    )
    raysgl.evaluate("list.csv", out="run", backbone=backbone, methods="ensemble", **LOCAL)
    raysgl.export_model("run", out="model.onnx")
    new = [path for paths in files.values() for path in paths[20:]]
    check_matches("run", [np.asarray(Image.open(path).convert("RGB"))[None] for path in new], new)
