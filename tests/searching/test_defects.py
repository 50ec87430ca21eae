"""The task `defects`, on drawn parts, and on a real product."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from sklearn.metrics import roc_auc_score

import raysgl
from benchmarks.frames import HARMLESS, UNUSABLE
from examples.drawn_parts import draw_part, draw_product
from raysgl import RaysglError
from raysgl.searching.defects import pixels
from tests.helpers import LOCAL, SMALL_PARTS, save
from tests.scoring.runtimes import onnx_outputs

QUICK = LOCAL | SMALL_PARTS


def test_it_finds_the_flaws_and_says_where(parts, inspected):
    means = inspected.means.set_index("method")
    assert list(means.index) == ["ensemble", "prototypes", "knn", "mahalanobis", "rocsvm"]
    assert means.loc["ensemble", ["auc", "pixel_auc", "aupro", "recall_at_threshold"]].min() > 0.85
    assert set(pd.read_csv(Path(inspected.out, "tables/defects.csv"))["defect"]) == {
        "scratch",
        "stain",
        "chip",
        "missing hole",
    }
    assert "It rests on 30 good parts, so expect" in repr(inspected)
    scores = raysgl.score(inspected.out, parts / "test/stain", maps="maps", workers=0).scores
    for row in scores.itertuples():
        mask = np.asarray(Image.open(parts / "ground_truth/stain" / row.path.replace(".jpg", "_mask.png")))
        heat = np.asarray(Image.open(f"maps/{row.path}.png"))
        assert np.hypot(*(np.argwhere(mask).mean(axis=0) - (row.y, row.x))) < 25
        assert heat[mask > 0].max() >= 128 > np.median(heat) * 2


@pytest.mark.parametrize("options", [pytest.param({}, marks=pytest.mark.slow), {"false_alarms": 0.4}], ids=str)
def test_every_way_gives_the_same_verdicts_and_maps(parts, inspected, options):
    shutil.copytree(inspected.out, "run")
    models_before = {path.name: path.stat().st_mtime_ns for path in Path("run/models").glob("*.safetensors")}
    tables = raysgl.search(parts, out="run", **options, **LOCAL).means.iloc[0]
    assert models_before == {path.name: path.stat().st_mtime_ns for path in Path("run/models").glob("*.safetensors")}
    scores = raysgl.score(inspected.out, parts / "test", maps="maps", workers=0, **options).scores
    is_good, paths = scores["path"].str.startswith("good"), [parts / "test" / path for path in scores["path"]]
    assert tables["false_alarms"] == pytest.approx(scores["outlier"][is_good].mean())
    assert tables["recall_at_threshold"] == pytest.approx(scores["outlier"][~is_good].mean())
    assert (tables["false_alarms"] > inspected.means["false_alarms"][0]) == bool(options)

    loaded = raysgl.load("run").score(paths, maps=True)
    exported = onnx_outputs(inspected.out, paths, **options)
    assert loaded["outlier"].tolist() == [one["flagged"][0] for one in exported] == scores["outlier"].tolist()
    for path, flagged, heat, one in zip(scores["path"], scores["outlier"], loaded["heatmap"], exported, strict=True):
        np.testing.assert_array_equal(heat, Image.open(f"maps/{path}.png"))
        np.testing.assert_allclose(one["heatmap"][0].astype(int), heat, atol=4)
        assert (heat.max() >= 128) == flagged


def test_neither_the_search_nor_the_threshold_sees_the_test(parts, inspected):
    shutil.copytree(parts, "plate")
    shutil.rmtree("plate/ground_truth")
    for path in Path("plate/test").glob("*/*"):
        Image.open(path).transpose(Image.Transpose.ROTATE_180).point(lambda level: level // 2).save(path)
    other = raysgl.search("plate", methods="ensemble", **QUICK)
    pd.testing.assert_frame_equal(other.candidates, inspected.candidates)
    ours, theirs = (next(iter(raysgl.load(run.out).entries.values())) for run in (other, inspected))
    assert (ours.calibration, ours.good_scores) == (theirs.calibration, theirs.good_scores)


def test_a_map_lies_on_a_turned_picture_and_a_broken_file_has_a_row(inspected):
    part, mask = draw_part(np.random.default_rng(5), "stain")
    exif = Image.Exif()
    exif[274] = 6
    save(part.resize((840, 672)).transpose(Image.Transpose.ROTATE_90), Path("new/turned.jpg"), exif=exif, quality=95)
    Path("new/broken.jpg").write_bytes(b"no picture")
    scores = raysgl.score(inspected.out, "new", out="new.csv", maps="maps", workers=0).scores.set_index("path")
    heat = np.asarray(Image.open("maps/turned.jpg.png"))
    assert heat.shape == (672, 840)
    assert np.hypot(*(np.argwhere(heat == heat.max()).mean(axis=0) - 2 * np.argwhere(mask).mean(axis=0))) < 50
    assert scores["outlier"].to_dict() == {"turned.jpg": 1, "broken.jpg": 1}
    assert len(raysgl.score(inspected.out, "new/turned.jpg", workers=0).scores) == 1
    with pytest.raises(RaysglError, match="inside DATA"):
        raysgl.score(inspected.out, "new", maps="new/maps", workers=0)


def test_good_pictures_alone_are_enough_and_a_stray_defect_is_named(parts):
    shutil.copytree(parts / "train/good", "good")
    for flaw in ("stain", "chip"):
        shutil.copy(parts / f"test/{flaw}/000.jpg", f"good/{flaw}.jpg")
    result = raysgl.evaluate("good", task="defects", out="run", methods="ensemble", **LOCAL, backbone="pixels")
    suspects = pd.read_csv("run/tables/suspects.csv").sort_values("score", ascending=False)["path"]
    assert set(suspects) == {"stain.jpg", "chip.jpg"}
    assert "no defects to test on" in repr(result)
    assert raysgl.load("run").score(sorted(parts.glob("test/stain/*")))["outlier"].all()


def test_several_products_with_real_defects_to_guide_them():
    for name, metal in {"steel": (176, 182, 190), "brass": (200, 160, 70)}.items():
        draw_product(Path("products", name), 10, 1, metal=metal)
        for number in range(3):
            save(draw_part(np.random.default_rng(50 + number), "stain", metal)[0], Path(f"bad/{name}/{number}.png"))
    result = raysgl.search("products", out="run", negatives="bad", methods="ensemble", **QUICK)
    assert result.metrics["category"].tolist() == ["brass", "steel"]
    assert "Of the 6 real defects that guided it" in repr(result)
    paths = [Path(f"products/{name}/test/good/000.jpg") for name in ("steel", "brass")]
    assert raysgl.load("run").score(paths)["suggested_category"].tolist() == ["steel", "brass"]
    assert [one["outlier"][0].tolist() for one in onnx_outputs("run", paths)] == [[True, False], [False, True]]


LAYOUTS = {
    "mvtec": ("train/good", "test/good", "test/crack", "ground_truth/crack/{}_mask.png"),
    "flat": ("OK", "OK", "crack", "mask/{}.png"),
    "beside": ("Train/Normal", "Test/Normal", "Test/crack", "Test/crack/{}_mask.png"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(layout):
    train, good, bad, masks = LAYOUTS[layout]
    for number, folder in enumerate([train] * 4 + [good, bad]):
        save(Image.new("RGB", (20, 20), (number, 0, 0)), Path("d", folder, f"{number}.png"))
    save(Image.new("L", (20, 20)), Path("d", masks.format(5)))
    found = raysgl.inspect("d", task="defects")
    assert sorted(found.images["defect"]) == [""] * 5 + ["crack"]
    assert found.sidecars[["path", "image"]].to_numpy().tolist() == [[masks.format(5), f"{bad}/5.png"]]
    assert raysgl.inspect("d").summary["task"] == ("categories" if layout == "flat" else "defects")


def test_a_table_and_its_errors(parts):
    rows = [f"{path};{'OK' if 'good' in path.parts else path.parent.name}" for path in sorted(parts.glob("t*/*/*"))]
    Path("parts.csv").write_text("Our parts\n\nImage;Defect\n" + "\n".join(rows))
    assert raysgl.inspect("parts.csv", task="defects").images["defect"].nunique() == 5
    with pytest.raises(RaysglError, match="only features"):
        raysgl.search(np.ones((20, 8)), task="defects", **LOCAL)
    with pytest.raises(RaysglError, match="is for --task categories"):
        raysgl.search(parts, repeats=2, **QUICK)


def test_pixel_measures_against_a_plain_count():
    rng = np.random.default_rng(0)
    mask = np.zeros((60, 60), bool)
    mask[5:9, 5:9] = mask[30:55, 20:50] = True
    heat = rng.normal(size=mask.shape) + 2 * mask - 1.5 * (np.arange(60) < 10)[:, None] * mask
    measured = pixels.by_pixel(pixels.histograms(heat, mask))
    assert measured["pixel_auc"] == pytest.approx(roc_auc_score(mask.ravel(), heat.ravel()), abs=1e-3)
    cuts = np.quantile(heat[~mask], 1 - np.linspace(0, 0.3, 600))
    overlaps = [np.mean([(region > cut).mean() for region in (heat[5:9, 5:9], heat[30:55, 20:50])]) for cut in cuts]
    assert measured["aupro"] == pytest.approx(np.mean(overlaps), abs=5e-3)


def test_the_report_follows_its_slider_and_score_agrees(parts, inspected, browser):
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.goto(Path(inspected.out, "report.html").as_uri())
    recall = inspected.means["recall_at_threshold"][0]
    expect(page.locator("h1")).to_contain_text(f"It catches {12 * recall:.0f} of 12 defects")
    page.locator("#threshold").fill("28")
    threshold = float(page.inner_text("#flag").removeprefix("--threshold "))
    scored = raysgl.score(inspected.out, parts / "test", threshold=threshold, report="scores.html", workers=0).scores
    flagged = set("test/" + scored["path"][scored["outlier"] == 1])
    false_alarms = page.locator("section", has_text="False alarms").locator(".path").all_inner_texts()
    assert set(false_alarms) == {path for path in flagged if "/good/" in path} != set()
    page.goto(Path("scores.html").absolute().as_uri())
    shown = page.locator("section").first.locator(".path").all_inner_texts()
    assert shown == scored[scored["outlier"] == 1].sort_values("score", ascending=False)["path"].tolist()
    assert page.locator(".card canvas").count() == len(scored)
    assert not problems


@pytest.mark.parametrize("backbone", ["dinov2-small", pytest.param("resnet18", marks=pytest.mark.slow)])
def test_a_wide_real_picture_is_seen_whole_in_tiles(backbone, real_data, need_backbone):
    need_backbone(backbone)
    sources = sorted(real_data.glob("defects/grid/train/good/*"))
    for number in range(5):
        strip = np.hstack([Image.open(path).convert("RGB").crop((0, 0, 400, 112)) for path in sources[number::30]])
        save(Image.fromarray(strip), Path(f"strips/{number}.png"))
    flawed = Image.open("strips/4.png")
    ImageDraw.Draw(flawed).ellipse((1550, 30, 1595, 75), "red")
    Path("strips/4.png").unlink()
    raysgl.evaluate("strips", task="defects", out="run", methods="ensemble", backbone=backbone, **LOCAL)
    verdict = raysgl.load("run").score(flawed, maps=True).iloc[0]
    assert abs(verdict["x"] - 1575) < 30
    (exported,) = onnx_outputs("run", [save(flawed, Path("flawed.png"))])
    np.testing.assert_allclose(exported["heatmap"][0].astype(int), verdict["heatmap"], atol=12)


@pytest.mark.slow
def test_the_auc_on_a_real_product(real_data, need_backbone):
    need_backbone("dinov2-small")
    options = {"sizes": 224, "population": 2, "generations": 1, "methods": "ensemble"}
    result = raysgl.search(real_data / "defects/bottle", **options, **LOCAL)
    means, good = result.means.iloc[0], Image.open(next(real_data.glob("defects/bottle/test/good/000*"))).convert("RGB")
    changed = raysgl.load(result.out).score([change(good) for change in (UNUSABLE | HARMLESS).values()])
    assert (changed["verdict"] == "unusable").tolist() == [True] * len(UNUSABLE) + [False] * len(HARMLESS)
    assert means["auc"] > 0.99
    assert means["recall_at_threshold"] > 0.9 > 0.1 >= means["false_alarms"]
