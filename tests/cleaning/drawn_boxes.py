"""Small drawn scenes with known objects, written in each form of boxes."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tests.helpers import picture, save

COLOURS = {"apple": (220, 30, 30), "leaf": (30, 190, 40), "sky": (40, 60, 230)}
CLASSES = list(COLOURS)
WIDTH, HEIGHT = 200, 150


def draw_scenes(root, count=24):
    """By file name, each object's class and corners."""
    rng, scenes = np.random.default_rng(0), {}
    for number in range(count):
        image = picture(20 + number, number).convert("L").convert("RGB").resize((WIDTH, HEIGHT))
        scenes[name := f"{number}.png"] = []
        for cell, kind in zip(rng.permutation(12)[:5].tolist(), rng.choice(CLASSES, 5).tolist(), strict=True):
            left, top = (np.array([cell % 4, cell // 4]) * 50 + rng.integers(4, 14, 2)).tolist()
            corners = (left, top, left + 30, top + 30)
            ImageDraw.Draw(image).ellipse(corners, tuple(COLOURS[kind] + rng.integers(-20, 20, 3)))
            scenes[name].append((kind, corners))
        save(image, root / "images" / name)
    return scenes


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def as_yolo(root, scenes):
    write(root / "data.yaml", f"path: C:\\work\\set  # mine\ntrain: /home/someone/set/images\nnames: {CLASSES}\n")
    for name, boxes in scenes.items():
        lines = [
            f"{CLASSES.index(kind)} {(left + right) / 2 / WIDTH} {(top + bottom) / 2 / HEIGHT} "
            f"{(right - left) / WIDTH} {(bottom - top) / HEIGHT}\n"
            for kind, (left, top, right, bottom) in boxes
        ]
        write(root / "labels" / Path(name).with_suffix(".txt"), "".join(lines))


def as_coco(root, scenes):
    """With gaps in its ids, an unused parent class, polygons and attributes."""
    images = [{"id": 3 * n + 1, "file_name": name, "width": WIDTH, "height": HEIGHT} for n, name in enumerate(scenes)]
    annotations = [
        {
            "id": 100 * image["id"] + number,
            "image_id": image["id"],
            "category_id": 2 * CLASSES.index(kind) + 1,
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "iscrowd": 0,
            "segmentation": [[left, top, right, top, right, bottom]],
            "attributes": {"ripe": True},
        }
        for image in images
        for number, (kind, (left, top, right, bottom)) in enumerate(scenes[image["file_name"]])
    ]
    categories = [{"id": 0, "name": "things"}, *({"id": 2 * n + 1, "name": name} for n, name in enumerate(CLASSES))]
    document = {"licenses": [{"id": 1, "name": "CC0"}], "images": images, "annotations": annotations}
    write(root / "annotations.json", json.dumps(document | {"categories": categories}))


def as_voc(root, scenes):
    for name, boxes in scenes.items():
        objects = "".join(
            f"<object><name>{kind}</name><difficult>1</difficult><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for kind, (left, top, right, bottom) in boxes
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        text = f"<annotation><filename>{name}</filename>{size}{objects}</annotation>"
        write(root / "Annotations" / Path(name).with_suffix(".xml"), text)


def as_table(root, scenes):
    rows = [f"images/{name},{kind},{','.join(map(str, box))},seen" for name in scenes for kind, box in scenes[name]]
    write(root / "boxes.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax,note", *rows, ""]))


def turn_on_its_side(path):
    """It looks the same to a viewer that follows EXIF."""
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
