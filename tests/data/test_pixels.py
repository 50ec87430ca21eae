"""Deep, many-banded, transparent and profiled pictures are seen as a person would see them."""

import io
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw, PngImagePlugin

import raysgl
from raysgl.data.pixels.decoding import Decoding
from raysgl.data.pixels.images import decode
from tests.data.test_images import PICTURE, distance, encoded
from tests.helpers import LOCAL, picture, save


def features(data, **options):
    raysgl.embed(data, out="f.npz", backbone="pixels", workers=0, quiet=True, **options)
    return np.load("f.npz")["features"]


def shades(number):
    """From 0 to 1, but the first is dark."""
    values = np.asarray(picture(number, 0), float)
    return (values - values.min()) / np.ptp(values) * (0.2 if number == 0 else 1)


def png(path, values):
    Path(f"{path}.png").write_bytes(imagecodecs.png_encode(np.ascontiguousarray(values)))


def tiff(**settings):
    return lambda path, values: tifffile.imwrite(f"{path}.tif", values, **settings)


@pytest.mark.parametrize(
    ("write", "convert"),
    [
        (png, lambda rgb: (rgb[..., 0] * 4095).astype("u2")),
        (png, lambda rgb: (rgb * 4095).astype("u2")),
        (png, lambda rgb: (rgb * 65535).astype("u2")),
        (tiff(), lambda rgb: (rgb[..., 0] * 1.03).astype("f4")),
        (tiff(), lambda rgb: (rgb[..., 0] * 20 - 25).astype("f4")),
        (tiff(), lambda rgb: (rgb[..., 0] * 2000 - 1000).astype("i2")),
        (tiff(photometric="rgb"), lambda rgb: (rgb * 3000).astype("u2")),
        (tiff(photometric="rgb", compression="lzw"), lambda rgb: rgb.astype("f4")),
        (tiff(photometric="minisblack", planarconfig="contig"), lambda rgb: np.dstack([rgb, rgb]).astype("f8")),
        (
            tiff(photometric="minisblack", planarconfig="separate"),
            lambda rgb: (np.vstack([rgb.transpose(2, 0, 1)] * 2) * 3000).astype("u2"),
        ),
    ],
)
def test_deep_images_share_one_scale(write, convert):
    Path("deep").mkdir()
    for number in range(6):
        write(f"deep/{number}", values := convert(shades(number)))
        plain = shades(number)[..., 0] if values.ndim == 2 else shades(number)
        save(Image.fromarray((255 * plain).round().astype("u1")), Path(f"plain/{number}.png"))
    assert np.abs(features("deep") - features("plain")).mean(axis=1).max() < 0.03


def test_a_run_keeps_its_scale_and_the_cache_tells_scales_apart():
    def add(folder, numbers, white):
        Path(folder).mkdir(exist_ok=True)
        for number in numbers:
            png(f"{folder}/{number}", (shades(number)[..., 0] * white).astype("u2"))

    add("d", range(1, 11), 4095)
    first, alone = raysgl.clean("d", out="run", backbone="pixels", **LOCAL), features("d")
    assert first.summary["backbone"]["levels"] == {"integer": [0, 4095]}
    add("d", range(20, 40), 65535)
    assert raysgl.clean("d", out="run", **LOCAL).summary["backbone"] == first.summary["backbone"]
    assert features("d")[0].mean() == pytest.approx(alone[0].mean() / 16, rel=0.1)
    add("dim", [1], 400)
    model = raysgl.load("run")["d"]
    dim = np.asarray(decode(Path("dim/1.png").read_bytes(), 16, Decoding(levels={"integer": [0, 4095]})).image)
    assert dim.max() <= 25
    assert model.score("dim/1.png") == model.score(Image.fromarray(dim))


def test_missing_values_set_no_scale():
    values = shades(1)[..., 0].astype("f4")
    values[:8], values[8:12] = -3.4e38, np.nan
    seen = np.asarray(decode(encoded(Image.fromarray(values), "TIFF"), 16).image)
    assert np.abs(seen[12:, :, 0] / 255 - values[12:]).max() < 0.01


def test_a_white_icon_is_seen_and_a_dark_one_stays_on_white():
    for colour, ground in (("white", 0), ("navy", 255)):
        icon = Image.new("RGBA", (48, 48))
        ImageDraw.Draw(icon).ellipse([10, 10, 38, 38], colour)
        assert decode(encoded(icon, "PNG"), 16).image.getpixel((0, 0)) == (ground,) * 3
        assert decode(encoded(icon, "PNG"), 16, Decoding(1)).image.getpixel((0, 0)) == (255,) * 3


def test_a_colour_profile_is_applied_and_a_damaged_one_is_not():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
    profile = bytearray(srgb.tobytes())
    for entry in range(struct.unpack_from(">I", profile, 128)[0]):
        tag, start, _ = struct.unpack_from(">4sII", profile, 132 + 12 * entry)
        if tag.endswith(b"TRC"):
            profile[start : start + 16] = struct.pack(">4sIHHi", b"para", 0, 0, 0, round(1.6 * 65536))
    twin = ImageCms.profileToProfile(PICTURE, srgb, io.BytesIO(profile))
    assert distance(encoded(twin, "PNG", icc_profile=bytes(profile)), PICTURE) < 1
    assert distance(encoded(twin, "PNG", icc_profile=b"nonsense"), PICTURE) > 10
    assert decode(encoded(PICTURE, "PNG", icc_profile=srgb.tobytes()), 16).is_plain


def test_odd_metadata_harms_no_picture():
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<li>an edit</li>" * 80_000, zip=True)
    assert distance(encoded(PICTURE, "PNG", pnginfo=notes), PICTURE) == 0
    entries = struct.pack("<HHII", 274, 3, 1, 6) + struct.pack("<HHI4s", 282, 2, 3, b"72")  # a resolution as text
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + entries + bytes(4)
    assert distance(encoded(PICTURE.rotate(90), "JPEG", exif=exif, quality=95), PICTURE) < 3


def tiff_of(values, **settings):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **settings)
    return file.getvalue()


def test_thirteen_bands_as_tifffile_saves_them():
    bands = np.dstack([PICTURE] * 5)[..., :13]
    assert distance(tiff_of(bands), PICTURE) == 0
    assert distance(tiff_of(bands.astype("u2") * 257), PICTURE) == 0


def test_deep_ink_is_ink():
    ink = np.asarray(PICTURE.convert("CMYK")).astype("u2") * 257
    assert distance(tiff_of(ink, photometric="separated"), PICTURE) < 1
    assert distance(tiff_of(ink, photometric="separated", planarconfig="contig", compression="zstd"), PICTURE) < 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("bands", [slice(None), 0], ids=["colour", "grey"])
def test_a_deep_tiff_is_turned_as_one_of_8_bits_is(orientation, bands):
    values, tag = np.asarray(PICTURE)[:40, :, bands], [(274, "H", 1, orientation, False)]
    plain = decode(tiff_of(values, extratags=tag), None).image
    deep = decode(tiff_of(values.astype("u2") * 16, extratags=tag), None, Decoding(levels={"integer": [0, 4080]}))
    np.testing.assert_array_equal(deep.image, plain)
