import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import raysgl
from raysgl.data import dataset
from raysgl.data.pixels import images
from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from raysgl.features import backbones, encoder
from raysgl.features.preprocessing import IMAGENET
from raysgl.numerics import unit_rows
from tests.helpers import LOCAL, contents, photo_folder, picture, save


def embed(data, backbone="pixels", **options):
    result = raysgl.embed(data, out="out.npz", backbone=backbone, workers=0, quiet=True, **options)
    return dict(np.load("out.npz")), result


def test_a_bad_file_shifts_no_row_and_data_is_not_written_to():
    data = photo_folder(Path("d"), count=15)
    whole, _ = embed(data)
    (data / "cat/cat10a.jpg").write_text("<html>")
    (data / "dog/dog0a.png").touch()
    before = contents(data)
    with_bad, result = embed(data, cache_dir="fresh")
    for key in ("path", "features", "category"):
        np.testing.assert_array_equal(with_bad[key], whole[key])
    assert (
        pd.read_csv("out.skipped.csv")["path"].tolist()
        == result.skipped["path"].tolist()
        == ["cat/cat10a.jpg", "dog/dog0a.png"]
    )
    assert contents(data) == before


def test_a_second_run_reads_only_what_changed(monkeypatch):
    data, read, original = photo_folder(Path("d"), count=3), [], images.read_file
    first, _ = embed(data)
    save(picture(9, 9), data / "dog/dog1.png")
    monkeypatch.setattr(images, "read_file", lambda location: read.append(Path(location).name) or original(location))
    second, _ = embed(data)
    assert read == ["dog1.png"]
    assert second["path"][(first["features"] != second["features"]).any(axis=1)].tolist() == ["dog/dog1.png"]


def test_large_features_live_on_disk(monkeypatch):
    in_memory, _ = embed(photo_folder(Path("d"), count=3))
    monkeypatch.setattr(dataset, "IN_MEMORY_BYTES", 100)
    assert isinstance(dataset.allocate(10, 10), np.memmap)
    np.testing.assert_array_equal(embed("d")[0]["features"], in_memory["features"])
    np.testing.assert_array_equal(open_data("out.npz", Reading()).features, in_memory["features"])


@pytest.mark.parametrize("backbone", ["resnet18", "dinov2-small"])
def test_features_match_the_reference(backbone, real_data, need_backbone):
    need_backbone(backbone)
    reference = np.load(real_data / "features" / f"caltech10-{backbone}.npz")
    pd.DataFrame(
        {"path": [real_data / "features" / path for path in reference["path"][::150]], "category": "x"}
    ).to_csv("list.csv")
    ours, _ = embed("list.csv", backbone, frame="centre")
    assert (unit_rows(ours["features"]) * unit_rows(reference["features"][::150].astype(np.float32))).sum(
        axis=1
    ).min() > 0.99


def test_vgg_gives_fc6_after_its_relu():
    import timm
    from safetensors.torch import save_file

    model = timm.create_model("vgg11", mlp_ratio=0.125).eval()
    Path("vgg").mkdir()
    save_file(model.state_dict(), "vgg/model.safetensors")
    Path("vgg/config.json").write_text(
        json.dumps(
            {"architecture": "vgg11", "model_args": {"mlp_ratio": 0.125}, "pretrained_cfg": {"classifier": "head.fc"}}
        )
    )
    seen, square = [], np.asarray(picture(0, 0).resize((224, 224)))
    model.pre_logits.act1.register_forward_hook(lambda *args: seen.append(args[2].detach().flatten(1)))
    scaled = (square / 255 - IMAGENET["mean"]) / IMAGENET["std"]
    model(torch.tensor(scaled, dtype=torch.float32).permute(2, 0, 1)[None])
    np.testing.assert_allclose(encoder.embed_squares(backbones.resolve("vgg"), [square]), seen[0], atol=1e-4)


def test_a_classifier_folder_gives_its_class_token_not_a_random_pooler():
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, image_size=32)
    (model := ViTForImageClassification(config).eval()).save_pretrained("vit")
    Path("vit/preprocessor_config.json").write_text(
        json.dumps({"size": 32, "image_mean": [0] * 3, "image_std": [1] * 3})
    )
    square = np.asarray(picture(0, 0).resize((32, 32)))
    token = model.vit(torch.tensor(square).permute(2, 0, 1)[None] / 255).last_hidden_state[:, 0].detach()
    np.testing.assert_allclose(encoder.embed_squares(backbones.resolve("vit"), [square]), token, atol=1e-4)


def test_a_model_never_runs_its_own_code():
    Path("model").mkdir()
    Path("model/own.py").write_text("open('ran', 'w')")
    Path("model/model.safetensors").touch()
    Path("model/config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}})
    )
    with pytest.raises(raysgl.RaysglError, match="Cannot load the backbone"):
        embed(photo_folder(Path("d"), count=1), "model")
    assert not Path("ran").exists()


def fake_stl10(root):
    (root := root / "stl10_binary").mkdir(parents=True)
    (root / "class_names.txt").write_text("airplane\nbird\n")
    for split in ("train", "test"):
        np.stack([np.asarray(picture(n, 0, 96)).T for n in range(2)]).tofile(root / f"{split}_X.bin")
        np.array([1, 2], np.uint8).tofile(root / f"{split}_y.bin")


def fake_cifar10(root):
    (root := root / "cifar-10-batches-py").mkdir(parents=True)
    (root / "batches.meta").write_bytes(pickle.dumps({"label_names": ["airplane", "bird"]}))
    data = np.stack([np.asarray(picture(n, 0, 32)).transpose(2, 0, 1).ravel() for n in range(2)])
    for name in ["test_batch", *(f"data_batch_{n}" for n in range(1, 6))]:
        (root / name).write_bytes(pickle.dumps({"data": data, "labels": [0, 1]}))


def fake_caltech101(root):
    for name in ("airplane", "bird", "BACKGROUND_Google"):
        save(picture(0, 0), root / "caltech101/101_ObjectCategories" / name / "image_0001.jpg")


def fake_imagenette(root):
    for folder in ("train/n01440764", "val/n02102040"):
        save(picture(0, 0), root / "imagenette2-320" / folder / "a.JPEG")


@pytest.mark.parametrize(
    ("fake", "count"), [(fake_stl10, 4), (fake_cifar10, 12), (fake_caltech101, 2), (fake_imagenette, 2)]
)
def test_named_datasets_in_their_real_formats(fake, count, monkeypatch):
    from torchvision import datasets

    name = fake.__name__.removeprefix("fake_")
    fake(Path("cache/datasets", name))
    for module in (datasets.stl10, datasets.cifar):  # small files cannot have the real checksums
        monkeypatch.setattr(module, "check_integrity", lambda *_: True)
    file, _ = embed(name, cache_dir="cache")
    assert (len(file["features"]), len(set(file["category"]))) == (count, 2)
    assert name == "caltech101" or set(file["split"]) == {"train", "val" if name == "imagenette" else "test"}


def test_decoding_in_processes_gives_the_same_in_order():
    files = [str(save(picture(0, number), Path(f"{number}.png")).absolute()) for number in range(40)]
    Path(files[17]).write_bytes(b"broken")
    backbone = backbones.resolve("pixels")
    here, there = (encoder.embed_files(backbone, files, device=device) for device in ("cpu", "cuda"))
    assert here.records.tobytes() == there.records.tobytes()
    assert list(there.not_embedded) == [17]


def test_a_new_run_sees_the_whole_frame_and_a_stored_one_keeps_its_own():
    for number in range(30):
        save(picture(0, number).resize((192, 48)), Path(f"good/{number}.png"))
    holed = picture(0, 99).resize((192, 48))
    holed.paste("black", (5, 5, 60, 43))
    for run, frame in {"whole": None, "centre": "centre"}.items():
        raysgl.clean("good", out=run, backbone="pixels", frame=frame, **LOCAL)
        raysgl.clean("good", out=run, **LOCAL)
        assert raysgl.load(run).score(holed)["outlier"][0] == (run == "whole")
    raysgl.embed("good", out="good.npz", backbone="pixels", workers=0)
    with pytest.raises(raysgl.RaysglError, match="Embed with --frame centre"):
        raysgl.score("centre", "good.npz", workers=0)
    with pytest.raises(raysgl.RaysglError, match="embedded with --frame centre"):
        raysgl.clean("good", out="centre", frame="whole", **LOCAL)
