"""For defects, no folder's role is guessed in silence."""

from pathlib import Path

import pytest
from PIL import Image, ImageDraw

import raysgl
from raysgl import RaysglError
from tests.helpers import picture, save


def lay_out(*entries):
    """Each is a pattern and a count. A name with `!` is a mask with a flaw, and one with `?` an empty mask."""
    for kind, (pattern, count) in enumerate(entries):
        for number in range(count):
            image = Image.new("L", (48, 48)) if {"!", "?"} & set(pattern) else picture(kind, number)
            if "!" in pattern:
                ImageDraw.Draw(image).ellipse((10, 10, 20, 20), 255)
            save(image, Path("d", pattern.strip("!?").format(number)))


def counts(**options):
    found = raysgl.inspect("d", **{"task": "defects"} | options)
    images = found.images
    by_role = images.groupby([images["split"], images["defect"] != ""]).size().to_dict()
    return images["category"].nunique(), by_role, len(found.sidecars), len(found.skipped)


LAYOUTS = {
    "MVTec AD 2": (
        [("p/train/good/{}.png", 4), ("p/test_public/good/{}.png", 2), ("p/test_public/bad/{}.png", 2),
         ("p/test_public/ground_truth/bad/{}_mask.png!", 2), ("p/test_private/{}.png", 3)],
        (1, {("train", False): 4, ("test", False): 2, ("test", True): 2}, 2, 3),
    ),
    "MVTec 3D": (
        [("train/good/rgb/{}.png", 4), ("train/good/xyz/{}.tiff", 4), ("test/good/rgb/{}.png", 2),
         ("test/good/gt/{}.png?", 2), ("test/hole/rgb/{}.png", 2), ("test/hole/xyz/{}.tiff", 2),
         ("test/hole/gt/{}.png!", 2)],
        (1, {("train", False): 4, ("test", False): 2, ("test", True): 2}, 4, 6),
    ),
    "Real-IAD": (
        [("p/OK/S{0}/ok{0}.jpg", 4), ("p/NG/AK/S{0}/ng{0}.jpg", 2), ("p/NG/AK/S{0}/ng{0}.png!", 2)],
        (1, {("", False): 4, ("test", True): 2}, 2, 0),
    ),
    "Kolektor": (
        [("kos{}/Part0.jpg", 3), ("kos{}/Part0_label.bmp?", 3), ("kos{}/Part1.jpg", 3), ("kos{}/Part1_label.bmp!", 3)],
        (1, {("", False): 3, ("test", True): 3}, 6, 0),
    ),
    "Kolektor 2": (
        [("train/1{}.png", 4), ("train/1{}_GT.png?", 4), ("train/2{}.png", 1), ("train/2{}_GT.png!", 1),
         ("test/3{}.png", 2), ("test/3{}_GT.png!", 2), ("test/4{}.png", 1)],
        (1, {("train", False): 4, ("train", True): 1, ("test", True): 2}, 7, 1),
    ),
    "masks in a folder of any name": (
        [("train/good/{}.png", 4), ("test/crack/{}.png", 2), ("truth/crack/{}.png!", 2)],
        (1, {("train", False): 4, ("test", True): 2}, 2, 0),
    ),
    "a photograph of a label, and a dead frame with a training picture's name": (
        [("train/good/{}.png", 4), ("train/good/{}_label.png", 4), ("test/dead/{}.png?", 2)],
        (1, {("train", False): 8, ("test", True): 2}, 0, 0),
    ),
}  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_as_they_are_downloaded(layout):
    entries, expected = LAYOUTS[layout]
    lay_out(*entries)
    assert counts() == expected


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("ok_front", "def_front"),
        ("Non-cracked", "Cracked"),
        ("MT_Free", "MT_Crack"),
        ("intact", "damaged"),
        ("iO", "niO"),
    ],
)
def test_a_good_folder_is_known_beside_its_opposite(good, bad):
    lay_out((good + "/a{}.png", 4), (bad + "/b{}.png", 2))
    assert counts() == (1, {("", False): 4, ("test", True): 2}, 0, 0)


def test_positive_and_negative_may_each_mean_either():
    lay_out(("Negative/a{}.png", 4), ("Positive/b{}.png", 2))
    with pytest.raises(RaysglError, match="--roles"):
        counts()
    assert counts(roles="Negative=train,Positive=defect") == (1, {("train", False): 4, ("test", True): 2}, 0, 0)


def test_visa_by_its_folder_and_by_its_table():
    for name in "ab":
        lay_out(
            *[
                (f"{name}/Data/{folder}", 2)
                for folder in ("Images/Normal/{}.JPG", "Images/Anomaly/{}.JPG", "Masks/Anomaly/{}.png!")
            ]
        )
    rows = [f"a,test,anomaly,a/Data/Images/Anomaly/{n}.JPG,a/Data/Masks/Anomaly/{n}.png" for n in range(2)]
    Path("d/split_csv").mkdir()
    Path("d/split_csv/1cls.csv").write_text(
        "\n".join(["object,split,label,image,mask", "a,train,normal,a/Data/Images/Normal/0.JPG,", *rows])
    )
    assert counts(task=None)[:3] == (2, {("", False): 4, ("test", True): 4}, 4)
    assert "2 defective" in raysgl.inspect("d/split_csv/1cls.csv").summary["reading"]


def defects_in(*rows):
    lay_out(("p{}.png", 4), ("flaw.png!", 1), ("empty.png?", 1))
    Path("d/table.csv").write_text("\n".join(rows))
    return raysgl.inspect("d/table.csv", task="defects")


@pytest.mark.parametrize("more", ["", ",label"])
def test_in_a_table_without_labels_the_masks_say_what_is_good(more):
    rows = ["p0.png,None", "p1.png,empty.png", "p2.png,flaw.png"]
    images = defects_in(f"image,mask{more}", *(row + "," * bool(more) for row in rows)).images
    assert images[["split", "defect"]].to_numpy().tolist() == [["", ""], ["", ""], ["test", "defective"]]


def test_a_row_that_its_mask_contradicts_is_named_and_a_product_is_one_in_any_letter_case():
    rows = ["p0.png,Cap,good,", "p1.png,cap,good,empty.png", "p2.png,cap,good,flaw.png", "p3.png,CAP,crack,"]
    found = defects_in("image,product,label,mask", *rows)
    assert found.images[["path", "category"]].to_numpy().tolist() == [[f"p{n}.png", "cap"] for n in (0, 1, 3)]
    assert "its mask marks a flaw" in found.skipped.set_index("path").loc["p2.png"].item()
    with pytest.raises(RaysglError, match="column of labels is empty"):
        defects_in("image,label", "p0.png,", "p1.png,")


def test_a_folder_in_doubt_is_named_until_its_role_is_given():
    lay_out(
        ("train/good/{}.png", 4), ("test/crack/{}.png", 2), ("ground_truth/crack/{}.png?", 1), ("monday/m{}.png", 3)
    )
    summary = raysgl.inspect("d").summary
    assert summary["roles"]["monday"] == {"not used": 3}
    assert "their masks are empty: test/crack/0.png" in summary["doubts"][0]
    assert "--roles 'monday=good'" in summary["doubts"][1]
    assert counts(roles="monday=good")[1]["test", False] == 3
    assert counts(roles={"Monday": "Defect"})[1]["test", True] == 5
    assert counts(roles="monday=train,crack=unused")[1] == {("train", False): 7}
    for roles, cause in {"monday=fine": "FOLDER=ROLE", "tuesday=good": "no such folder"}.items():
        with pytest.raises(RaysglError, match=cause):
            counts(roles=roles)
