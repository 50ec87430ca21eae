"""Nothing is removed, or called poor, without evidence."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import raysgl
from tests.cleaning.test_copies import photo
from tests.helpers import LOCAL, photo_folder, picture, save

BLACK = Image.new("RGB", (48, 48))


def clean(data="photos", **options):
    return raysgl.clean(data, out="run", **{"backbone": "pixels"} | LOCAL | options)


def test_one_frame_of_many_removes_nothing():
    data = photo_folder(Path("photos"))
    for suffix in ("gif", "tif", "png", "webp"):
        save(BLACK, data / f"cat/fading.{suffix}", save_all=True, append_images=[picture(0, 60)])
    for number in range(2):
        save(picture(0, 3), data / f"cat/stack{number}.tif", save_all=True, append_images=[picture(0, 70 + number)])
        tifffile.imwrite(data / f"dog/bands{number}.tif", np.dstack([picture(1, 80), *[picture(1, 81 + number)] * 2]))
    shutil.copy(data / "cat/stack0.tif", data / "cat/stack0 - Copy.tif")
    result = clean()
    assert result.findings.query("kind != 'look-alike'")[["path", "kind"]].to_numpy().tolist() == [
        ["cat/stack0 - Copy.tif", "copy"]
    ]
    assert "frames" in {note["kind"] for note in result.summary["notes"]}
    assert raysgl.export("run", to="cleaned", duplicates=True, refile=True, quiet=True).summary["removed"] == 1


@pytest.mark.parametrize("start", [0, 12, 24])
def test_a_few_good_photographs_are_left_alone(start, real_data):
    file = np.load(real_data / "features/imagenette-dinov2-small.npz")
    parts = [np.flatnonzero(file["category"] == name)[start : start + 12] for name in ("church", "parachute", "tench")]
    rows = np.concatenate(parts)
    assert raysgl.clean(file["features"][rows], file["category"][rows], **LOCAL).outliers.empty


def test_a_plain_border_and_a_vivid_colour_are_no_faults():
    for number in range(20):
        save(photo(number), Path(f"photos/{number}.png"))
    for colour in ("white", "black"):
        save(ImageOps.expand(photo(len(colour) + ord(colour[0])), 400, colour), Path(f"photos/{colour}.jpg"))
    for number, colour in enumerate(("blue", "red")):
        save(ImageOps.colorize(photo(30 + number).convert("L"), "black", colour), Path(f"photos/{colour}.png"))
    save(ImageOps.colorize(photo(32).convert("L"), "yellow", "white"), Path("photos/yellow.png"))
    save(photo(40).point(lambda level: level // 6), Path("photos/dark.png"))
    findings = clean().findings
    assert findings[findings["kind"].isin(["dark", "bright"])]["path"].tolist() == ["dark.png"]


CAPPED = """
import resource, psutil
from raysgl.cleaning.checks.blank import are_blank
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.copies.comparison import compare_files
cap = psutil.Process().memory_info().vms + 300 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
print(are_blank(["huge.png"], Decoding()), compare_files([("huge.png", "huge.png", None)], Decoding()))
"""


def test_a_picture_that_is_too_large_for_a_check_stops_nothing():
    Image.new("1", (13_000, 13_000)).save("huge.png")
    assert subprocess.check_output([sys.executable, "-c", CAPPED], text=True).startswith("[False] [<Relation.NONE")
