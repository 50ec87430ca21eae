"""Input past a limit is refused by a process that could not have held it."""

import os
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

from numpy.lib import format as npy

from tests.helpers import picture, save

SCRIPT = """
import resource, sys, psutil
from raysgl import RaysglError
from raysgl.config import read_config
from raysgl.data.pixels import images
from raysgl.searching.options import SearchOptions
from raysgl.data.formats.vectors import read_feature_file
cap = psutil.Process().memory_info().vms + 150 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
readers = {
    "png": lambda path: images.decode(images.read_file(path), 224),
    "npz": read_feature_file,
    "yaml": lambda path: read_config(path, SearchOptions),
}
for name in sys.argv[1:]:
    try:
        readers[name.split(".")[1]](name)
    except (RaysglError, images.UnreadableError) as error:
        print(error)
"""


def test_refusals_under_a_cap_on_memory():
    data = bytearray(save(picture(0, 0), Path("pixels.png")).read_bytes())
    data[16:24] = struct.pack(">II", 30_000, 30_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("pixels.png").write_bytes(data)
    for name in ("size.png", "size.yaml"):
        Path(name).touch()
        os.truncate(name, 2**30)
    for name, blocks in {"bomb.npz": 300, "liar.npz": 0}.items():
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive, archive.open("features.npy", "w") as member:
            npy.write_array_header_1_0(member, {"descr": "<f4", "fortran_order": False, "shape": (300 * 1024, 256)})
            member.writelines([bytes(2**20)] * blocks)
    Path("deep.yaml").write_text("methods: " + "[" * 100_000)
    Path("alias.yaml").write_text("methods: &a [x, y]\ncategories: [*a, *a]")

    expected = {
        "pixels.png": "175 megapixels",
        "size.png": "512 MiB",
        "size.yaml": "256 KiB",
        "bomb.npz": "unpacks to",
        "liar.npz": "cut short",
        "deep.yaml": "nested",
        "alias.yaml": "nested",
    }
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT, *expected], text=True, timeout=60).splitlines()
    for line, words in zip(lines, expected.values(), strict=True):
        assert words in line
