import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from raysgl.data.pixels.images import UnreadableError, decode
from raysgl.features.backbones import resolve
from raysgl.features.framing import square_for
from tests.helpers import ROOT, picture

PICTURE = picture(0, 0, 64)


def encoded(image, kind, **settings):
    file = io.BytesIO()
    image.save(file, kind, **settings)
    return file.getvalue()


def distance(data, twin):
    return np.abs(np.asarray(decode(data, 224)[0], dtype=float) - np.asarray(twin.convert("RGB"))).mean()


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("RGB", kind) for kind in ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP")]
    + [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("RGBA", "PNG")],
)
def test_formats_give_the_same_picture(mode, kind):
    assert distance(encoded(PICTURE.convert(mode), kind, **({} if kind == "TIFF" else {"quality": 95})), PICTURE) < 3


def test_heic():
    assert distance((ROOT / "tests/data/picture.heic").read_bytes(), picture(0, 0, 64, grain=0)) < 3


def test_palette_and_the_first_frame_of_an_animation():
    assert distance(encoded(PICTURE, "GIF", save_all=True, append_images=[picture(1, 0, 64)]), PICTURE) < 6


@pytest.mark.parametrize(
    ("kind", "convert"),
    [("PNG", lambda grey: grey.astype(np.uint16) * 257), ("TIFF", lambda grey: grey.astype(np.float32) / 255)],
)
def test_deep_grey_is_not_clipped(kind, convert):
    grey = PICTURE.convert("L")
    assert distance(encoded(Image.fromarray(convert(np.asarray(grey))), kind), grey) == 0


def test_what_is_transparent_is_white_whatever_hides_there():
    hidden = PICTURE.copy()
    hidden.putalpha(0)
    assert distance(encoded(hidden, "PNG"), Image.new("RGB", hidden.size, "white")) == 0


def test_exif_rotation():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert distance(encoded(PICTURE.rotate(90), "JPEG", exif=exif, quality=95), PICTURE) < 3


@pytest.mark.parametrize("size", [(1, 1), (60_000, 2), (3, 20_000)])
def test_extreme_shapes(size):
    square = square_for(
        replace(resolve("pixels"), side=224, crop=1.0), decode(encoded(Image.new("RGB", size, "red"), "PNG"), 224)[0]
    )
    assert square.shape == (224, 224, 3)
    assert (square == [255, 0, 0]).all()


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (encoded(picture(0, 0, 500), "JPEG")[:3000], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_leftovers_are_named(data, reason):
    with pytest.raises(UnreadableError, match=reason):
        decode(data, 224)


def test_real_png_types_and_rotations(real_data):
    suite = real_data / "formats" / "pngsuite"
    for path in suite.glob("*.png"):
        image = decode(path.read_bytes(), 224)[0]
        assert np.asarray(image).std() > 5, path.name
        if path.name.startswith("basi"):  # the same picture, interlaced
            assert distance((suite / path.name.replace("basi", "basn")).read_bytes(), image) == 0
    upright, *rotated = sorted((real_data / "formats" / "exif").glob("*.jpg"))
    assert max(distance(path.read_bytes(), decode(upright.read_bytes(), 224)[0]) for path in rotated) < 5
