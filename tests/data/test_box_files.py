"""Files of boxes, as people save them."""

import json
from pathlib import Path

import pytest
from PIL import Image

from raysgl import RaysglError
from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from tests.helpers import save


def annotations_in(files):
    save(Image.new("RGB", (1200, 200)), Path("d/a.png"))
    for name, text in files.items():
        Path("d", name).write_text(text)
    return open_data("d", Reading(boxes=True)).annotations


def table_with(left, right):
    return {"boxes.csv": f"filename;class;xmin;ymin;xmax;ymax\na.png;cat;{left};20;{right};90\n"}


@pytest.mark.parametrize(("left", "right"), [("10,5", "110,125"), ("10.5", "110.125")])
def test_corners_take_either_decimal_mark(left, right):
    assert annotations_in(table_with(left, right)).boxes["a.png"][0].corners == (10.5, 20, 110.125, 90)


@pytest.mark.parametrize(
    ("left", "right"), [("10", "1,100"), ("10.5", "1,100.5"), ("10,5", "1.100"), ("10,5", "1.100,5"), ("10", "1 100")]
)
def test_corners_in_thousands_are_refused(left, right):
    with pytest.raises(RaysglError, match=f"line 2 has the corner '{right}'"):
        annotations_in(table_with(left, right))


def test_settings_that_cannot_be_parsed_are_named():
    found = annotations_in({"a.txt": "0 0.5 0.5 0.2 0.2\n", "data.yaml": "names:\n\t0: cat\n"})
    assert found.classes == ["0"]
    assert found.doubts == ["data.yaml is not valid YAML at line 2, so its names and splits are not read."]


def test_spaces_around_a_coco_name_are_not_part_of_it():
    document = {
        "images": [{"id": 1, "file_name": "a.png"}],
        "categories": [{"id": 1, "name": " cat "}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 2, 30, 40]}],
    }
    assert annotations_in({"boxes.json": json.dumps(document)}).classes == ["cat"]
