"""What a line acts on: three verdicts, parts that count once, regions, and a threshold that knowledge cannot spoil."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw

import raysgl
from benchmarks.frames import UNUSABLE, with_noise
from examples.drawn_parts import draw_part
from raysgl import RaysglError
from raysgl.searching.defects.products import Why
from tests.helpers import LOCAL, SMALL_PARTS, picture, save
from tests.scoring.runtimes import onnx_outputs


def drawn(count, flaw="", seed=100, **look):
    return [draw_part(np.random.default_rng(seed + number), flaw, **look)[0] for number in range(count)]


def retrained(inspected, data, **options):
    options = {"task": "defects", "methods": "ensemble", "backbone": "pixels", "out": "run"} | options
    return raysgl.evaluate(data, from_run=inspected.out, **options, **LOCAL)


def left_out(why):
    table = pd.read_csv("run/tables/left_out.csv")
    return set(table["path"][table["why"] == why])


def test_what_cannot_be_judged_never_passes_by_any_way(inspected):
    (good,) = drawn(1)
    frames = {name: change(good) for name, change in UNUSABLE.items()} | {"another product": picture(1, 0, side=400)}
    paths = [save(frame, Path(f"frames/{name}.png")) for name, frame in frames.items()]
    Path("frames/no suffix").write_bytes(b"torn")
    Path("frames/raw.dng").write_bytes(b"torn")
    scores = raysgl.score(inspected.out, "frames", workers=0).scores.set_index("path")
    assert len(scores) == len(frames) + 2
    assert scores[["verdict", "probability", "outlier"]].drop_duplicates().to_numpy().tolist() == [["unusable", 1, 1]]
    assert scores["reason"][["tiny.png", "dark.png", "defocused.png"]].tolist() == [
        "too few pixels",
        "too dark",
        "out of focus",
    ]
    assert set(raysgl.load(inspected.out).score(paths)["verdict"]) == {"unusable"}
    assert all(one["unusable"][0] > 0 and one["flagged"][0] for one in onnx_outputs(inspected.out, paths))


def test_every_page_is_judged(inspected):
    drawn(1)[0].save("pages.tif", save_all=True, append_images=drawn(1, "stain"))
    (row,) = raysgl.score(inspected.out, "pages.tif", workers=0).scores.itertuples()
    assert (row.verdict, row.reason) == ("defect", "a defect, on page 2")


def test_a_region_fits_its_flaw_and_a_least_area_clears_it(inspected):
    part, mask = draw_part(np.random.default_rng(3), "missing hole")
    row = raysgl.load(inspected.out).score(part).iloc[0]
    np.testing.assert_allclose(
        row[["left", "top", "right", "bottom"]].tolist(), mask.getbbox(), atol=30
    )  # `pixels` sees a patch of 19 pixels with its neighbours
    assert 0.3 < row["area"] / np.count_nonzero(mask) < 3
    assert row["model"].startswith(Path(inspected.out).name)
    assert row["score"] >= row["threshold"]
    cleared = raysgl.load(inspected.out, min_area=20_000).score(part).iloc[0]
    assert (cleared["verdict"], cleared["regions"], cleared["probability"] < 0.5) == ("good", 0, True)
    with pytest.raises(RaysglError, match="min-area"):
        raysgl.export_model(inspected.out, out="model.onnx", min_area=50)


def test_frames_of_one_part_count_once_and_leaks_leave_the_test(parts, inspected):
    shutil.copytree(parts, "plate")
    for number, path in enumerate(sorted(parts.glob("train/good/*"))[:12]):
        save(with_noise(Image.open(path), number), Path(f"plate/train/good/again{number}.png"))
    shutil.copy("plate/test/good/000.jpg", "plate/train/good/leak.jpg")
    result = retrained(inspected, "plate")
    assert len(left_out(Why.SAME_PART)) == 12
    assert left_out(Why.LEAKED) == {"test/good/000.jpg"}
    assert "It rests on 31 good parts" in repr(result)
    assert raysgl.load("run").score(drawn(20))["outlier"].sum() <= 2


def test_glaring_defects_cost_no_recall(parts, inspected):
    for number, part in enumerate(drawn(3)):
        ImageDraw.Draw(part).ellipse((100, 120, 190, 210), "red")
        save(part, Path(f"bad/{number}.png"))
    result = retrained(inspected, parts, negatives="bad")
    assert result.means["recall_at_threshold"][0] >= inspected.means["recall_at_threshold"][0]


def test_a_variant_is_named_with_the_flag_that_keeps_it(parts, inspected):
    shutil.copytree(parts / "train/good", "good")
    brass = {"metal": (200, 160, 70)}
    for number, part in enumerate(drawn(3, **brass)):
        save(part, Path(f"good/brass{number}.png"))
    assert "--keep-variants" in repr(retrained(inspected, "good"))
    assert left_out(Why.VARIANT) == {f"brass{number}.png" for number in range(3)}
    new = drawn(5, seed=200, **brass)
    assert raysgl.load("run").score(new)["outlier"].all()
    retrained(inspected, "good", keep_variants=True)
    assert raysgl.load("run").score(new)["outlier"].sum() <= 2


def test_only_the_region_is_looked_at(parts, inspected):
    retrained(inspected, parts, region="40,40,210,300")
    inside, outside = drawn(1) + drawn(1)
    for part, x in ((inside, 110), (outside, 300)):
        ImageDraw.Draw(part).ellipse((x - 9, 160, x + 9, 178), (160, 100, 60))
    paths = [save(inside, Path("inside.png")), save(outside, Path("outside.png"))]
    scores = raysgl.load("run").score(paths, maps=True)
    assert scores["verdict"].tolist() == ["defect", "good"]
    assert abs(scores["x"][0] - 110) < 15
    for heat, one in zip(scores["heatmap"], onnx_outputs("run", paths), strict=True):
        np.testing.assert_allclose(one["heatmap"][0].astype(int), heat, atol=4)
    with pytest.raises(RaysglError, match="region"):
        retrained(inspected, parts, region="500,0,900,100", out="other")


def test_a_budget_is_kept_or_refused_with_the_least(parts):
    options = LOCAL | {key: value for key, value in SMALL_PARTS.items() if key != "sizes"} | {"methods": "ensemble"}
    with pytest.raises(RaysglError, match=r"The least --budget is (\d+)") as refusal:
        raysgl.search(parts, budget=0.1, **options)
    budget = 2 * int(str(refusal.value).split()[-1].rstrip("."))
    front = raysgl.search(parts, budget=budget, **options).front
    assert front["milliseconds"][front["picked"] == 1].item() <= budget


def test_new_masks_give_a_new_pixel_auc(parts, inspected):
    shutil.copytree(parts, "plate")
    before = retrained(inspected, "plate").means["pixel_auc"][0]
    for mask in Path("plate/ground_truth").glob("*/*"):
        Image.open(mask).transpose(Image.Transpose.ROTATE_180).save(mask)
    assert retrained(inspected, "plate").means["pixel_auc"][0] < before - 0.1
