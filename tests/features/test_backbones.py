"""Small models with random weights, each against its own processor and its own output; and the quick engine."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hub
from safetensors.torch import load_file, save_file

import raysgl
from raysgl.features import backbones, encoder, networks
from raysgl.features.framing import square_for
from raysgl.features.patches import embed_patches, for_patches
from raysgl.features.tracing import Traced
from raysgl.numerics import unit_rows
from raysgl.scoring.onnx.categories import prepared_picture
from tests.cleaning.test_copies import photo
from tests.helpers import LOCAL, photo_folder
from tests.scoring.test_onnx_resizing import compiled

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
VIT = SMALL | {"image_size": 64, "patch_size": 16, "initializer_range": 0.3}
SQUARE = {"height": 64, "width": 64}
PICTURE = photo(0, 240).crop((0, 0, 240, 160))


def clip():
    model = hub.CLIPModel(hub.CLIPConfig(vision_config=VIT, text_config=SMALL))
    processor = hub.CLIPImageProcessor(size={"shortest_edge": 64}, crop_size=SQUARE)
    return model, processor, lambda pixels: model.vision_model(pixels).pooler_output


def without_a_crop():
    model = hub.ViTForImageClassification(hub.ViTConfig(**VIT))
    processor = hub.DeiTImageProcessor(size=SQUARE, crop_size={"height": 32, "width": 32}, do_center_crop=False)
    return model, processor, lambda pixels: model.vit(pixels).last_hidden_state[:, 0]


def squashed_and_cropped():
    model = hub.DeiTModel(hub.DeiTConfig(**VIT))
    processor = hub.DeiTImageProcessor(size={"height": 80, "width": 80}, crop_size=SQUARE)
    return model, processor, lambda pixels: model(pixels).pooler_output


def mobile_vit():
    sizes = {"hidden_sizes": [16] * 3, "neck_hidden_sizes": [8] * 7, "image_size": 64, "initializer_range": 0.2}
    model = hub.MobileViTModel(hub.MobileViTConfig(**sizes))
    processor = hub.MobileViTImageProcessor(size={"shortest_edge": 72}, crop_size=SQUARE)
    return model, processor, lambda pixels: model(pixels).pooler_output


def convnext():
    model = hub.ConvNextModel(hub.ConvNextConfig(hidden_sizes=[16] * 4, depths=[1] * 4))
    return model, hub.ConvNextImageProcessor(size={"shortest_edge": 64}), lambda pixels: model(pixels).pooler_output


def masked_autoencoder():
    model = hub.ViTMAEModel(hub.ViTMAEConfig(**VIT))

    def unmasked(pixels):
        model.config.mask_ratio = 0.0
        return model(pixels).last_hidden_state[:, 0]

    return model, hub.ViTImageProcessor(size=SQUARE), unmasked


def ijepa():
    model = hub.IJepaModel(hub.IJepaConfig(**VIT))
    return model, hub.ViTImageProcessor(size=SQUARE), lambda pixels: model(pixels).last_hidden_state.mean(dim=1)


def saved(make):
    torch.manual_seed(0)
    model, processor, own_output = make()
    model.eval().save_pretrained("model")
    processor.save_pretrained("model")
    return processor, own_output


@pytest.mark.parametrize(
    "make", [clip, without_a_crop, squashed_and_cropped, mobile_vit, convnext, masked_autoencoder, ijepa]
)
def test_a_model_gives_its_own_output(make):
    processor, own_output = saved(make)
    if make is clip:  # as a whole CLIPProcessor is saved
        settings = Path("model/preprocessor_config.json").rename("settings.json").read_text()
        Path("model/processor_config.json").write_text(json.dumps({"image_processor": json.loads(settings)}))
    backbone = backbones.resolve("model")
    ours = encoder.embed_squares(backbone, [square_for(backbone, PICTURE)])
    with torch.inference_mode():
        theirs = own_output(processor(PICTURE, return_tensors="pt")["pixel_values"]).numpy()
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs)


@pytest.mark.parametrize(
    "framing", [{}, {"crop_mode": "squash"}, {"crop_mode": "border"}, {"input_size": (3, 160, 96)}], ids=str
)
def test_a_timm_model_gives_its_own_output(framing):
    import timm

    model = timm.create_model("test_convnext", num_classes=0, pretrained_cfg_overlay=framing).eval()
    Path("model").mkdir()
    save_file(model.state_dict(), "model/model.safetensors")
    settings = {key: value for key, value in model.pretrained_cfg.items() if key not in ("url", "hf_hub_id")}
    Path("model/config.json").write_text(json.dumps({"architecture": "test_convnext", "pretrained_cfg": settings}))
    backbone = backbones.resolve("model")
    square = square_for(backbone, PICTURE)
    prepared = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(PICTURE)
    assert np.abs((square / 255 - backbone.mean) / backbone.std - prepared.permute(1, 2, 0).numpy()).mean() < 0.02
    in_onnx = compiled(
        lambda graph, one: graph.Unsqueeze(prepared_picture(Traced(graph, one, np.asarray(PICTURE)), backbone), [0]),
        np.float32,
    )
    with torch.inference_mode():
        theirs = model(prepared[None]).numpy()
        for_onnx = networks.load_network(backbone)(torch.tensor(in_onnx(np.asarray(PICTURE)))).numpy()
    for ours in (encoder.embed_squares(backbone, [square]), for_onnx):
        assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def timm_folder(architecture):
    import timm

    model = timm.create_model(architecture).eval()
    Path("model").mkdir()
    save_file(model.state_dict(), "model/model.safetensors")
    Path("model/config.json").write_text(json.dumps({"architecture": architecture, "pretrained_cfg": {}}))
    return model, for_patches(backbones.resolve("model"), 112, (2, 3))


def test_stages_with_their_channels_last_give_a_token_for_each_patch():
    model, backbone = timm_folder("test_mambaout")
    (bands,) = embed_patches(backbone, [PICTURE])
    assert bands.tokens.shape == (1, 7, 10, sum(stage["num_chs"] for stage in model.feature_info[2:]))


def test_a_network_for_one_size_is_refused_for_patches():
    with pytest.raises(raysgl.RaysglError, match="some sizes only"):
        networks.load_network(timm_folder("maxvit_pico_rw_256")[1])


def test_a_backbone_knows_its_stride_its_layers_and_its_cost():
    hub.Dinov2Model(hub.Dinov2Config(**SMALL | {"num_hidden_layers": 6}, patch_size=16)).save_pretrained("model")
    backbone = backbones.resolve("model")
    shallow, deep = (for_patches(backbone, 320, layers) for layers in [(1, 2), (3, 4)])
    assert embed_patches(deep, [PICTURE])[0].tokens.shape == (1, 16, 24, 32)
    assert (backbone.stride, backbone.depth, deep.seconds) == (16, 6, pytest.approx(2 * shallow.seconds))


def test_a_checkpoint_with_other_keys_is_refused():
    saved(without_a_crop)
    weights = {f"module.{key}": value for key, value in load_file("model/model.safetensors").items()}
    save_file(weights, "model/model.safetensors", {"format": "pt"})
    with pytest.raises(raysgl.RaysglError, match="checkpoint lacks"):
        networks.load_network(backbones.resolve("model"))


def test_naflex_is_refused_by_name():
    hub.Siglip2VisionModel(hub.Siglip2VisionConfig(**SMALL)).save_pretrained("model")
    with pytest.raises(raysgl.RaysglError, match="NaFlex"):
        backbones.resolve("model")


def test_dinov2_without_its_processor_runs_at_224():
    hub.Dinov2Model(hub.Dinov2Config(**SMALL, image_size=518, patch_size=14)).save_pretrained("model")
    assert backbones.resolve("model").side == 224


def test_a_run_keeps_its_preprocessing():
    saved(without_a_crop)
    first = raysgl.clean(photo_folder(Path("d"), count=9), out="run", backbone="model", **LOCAL)
    hub.ViTImageProcessor(size=SQUARE, image_mean=[0] * 3).save_pretrained("model")
    assert raysgl.clean("d", out="run", **LOCAL).summary["backbone"] == first.summary["backbone"]
    assert len(raysgl.score("run", "d", workers=0, quiet=True).scores) == 27


def test_a_gpu_batch_is_halved_and_an_overflow_is_done_again():
    def forward(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return batch.mean(dim=(2, 3)) @ torch.full((3, 1), 6e4)  # float16 ends at 65504

    squares = np.stack([np.full((4, 4, 3), level, np.uint8) for level in (0, 0, 255, 0, 255)])
    features = networks.features_in_float16(forward, backbones.resolve("pixels"), squares, "cpu")
    assert features.ravel().tolist() == [0, 0, 18e4, 0, 18e4]


@pytest.mark.slow
def test_the_quick_engine_follows_the_larger_network_too(need_backbone):
    need_backbone("dinov2-base")
    exact, squares = backbones.resolve("dinov2-base"), [np.asarray(photo(seed, 224)) for seed in range(2)]
    rows = [unit_rows(encoder.embed_squares(one, squares, "cpu")) for one in (exact, replace(exact, engine="int8"))]
    assert (rows[0] * rows[1]).sum(axis=1).min() > 0.98


@pytest.mark.parametrize("layers", [(), (3, 4)])
def test_a_loaded_model_gets_the_exact_features_without_torch(layers, need_backbone, monkeypatch):
    need_backbone("dinov2-small")
    exact, squares = replace(backbones.resolve("dinov2-small"), layers=layers), [np.asarray(photo(0, 224))]
    by_torch = encoder.embed_squares(exact, squares, "cpu")
    monkeypatch.delattr("raysgl.features.networks.run_network")
    served = encoder.embed_squares(exact, squares, encoder.EVERY_CORE)
    np.testing.assert_allclose(served.reshape(by_torch.shape), by_torch, atol=1e-3)


def test_clean_is_quick_unless_exact_and_its_run_remembers(real_data, need_backbone):
    need_backbone("dinov2-small")
    Path("d").mkdir()
    for path in sorted((real_data / "images/caltech10/train/ketch").iterdir())[:9]:
        shutil.copy(path, "d")
    quick = raysgl.clean("d", out="quick", **LOCAL)
    exact = raysgl.clean("d", out="exact", exact=True, **LOCAL)
    assert [result.summary["backbone"]["engine"] for result in (quick, exact)] == [backbones.QUICK, ""]
    assert raysgl.clean("d", fast=False, **LOCAL).summary["backbone"] == quick.summary["backbone"]
    raysgl.embed("d", out="f.npz", workers=0, quiet=True)
    rows = [unit_rows(np.load(f"{run}/features.npy").astype("f4")) for run in ("quick", "exact")]
    np.testing.assert_allclose(rows[1], unit_rows(np.load("f.npz")["features"]), atol=1e-3)
    assert 0.98 < (rows[0] * rows[1]).sum(axis=1).min() < 0.9999

    for result in (quick, exact):
        assert raysgl.clean("d", out=result.out, **LOCAL).summary["backbone"] == result.summary["backbone"]
        assert raysgl.clean("d", against=result.out, **LOCAL).summary["backbone"] == result.summary["backbone"]
    assert len(raysgl.score("quick", "f.npz", workers=0).scores) == 9
    with pytest.raises(raysgl.RaysglError, match="embedded without --exact"):
        raysgl.clean("d", out="quick", exact=True, **LOCAL)
