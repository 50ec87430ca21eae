"""Shards and archives, as their own libraries write them."""

import gzip
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import inflate64
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysgl
from raysgl.data.containers import tars
from raysgl.data.pixels.images import read_file
from tests.helpers import LOCAL, contents, dirty_folder, serving


def hugging_face(paths):
    import datasets

    images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
    whole = datasets.Dataset.from_dict({"image": images, "label": [path.parent.name for path in paths]})
    whole = whole.cast_column("image", datasets.Image()).class_encode_column("label")
    for number in range(2):
        whole.shard(2, number).to_parquet(f"d/data/train-0000{number}-of-00002.parquet", batch_size=16)
    Path("d/README.md").touch()
    return "d"


def web_dataset(paths):
    import webdataset

    Path("d").mkdir()
    with webdataset.ShardWriter("d/shard-%06d.tar", maxcount=30, verbose=0) as shards:
        for number, path in enumerate(paths):
            label = {"cls": path.parent.name.encode()} if number % 2 else {"json": {"label": path.parent.name}}
            shards.write({"__key__": path.stem, path.suffix[1:]: path.read_bytes(), **label})
    return "d"


def tar_for_each_category(paths):
    for name in ("cat", "dog", "fox"):
        shutil.make_archive(f"d/{name}", "tar", f"photos/{name}")
    return "d"


def archive(kind):
    return lambda _: shutil.make_archive("d", kind, ".", "photos")


def by_content(result):
    return result.scores.set_index("content").sort_index()[["category", "outlier", "suggested_category", "findings"]]


@pytest.mark.parametrize("pack", [hugging_face, web_dataset, tar_for_each_category, archive("zip"), archive("gztar")])
def test_packed_images_are_cleaned_and_exported_as_a_folder_is(pack, cleaned):
    folder, plain = cleaned
    result = raysgl.clean(pack(sorted(folder.glob("*/*"))), out="packed", backbone="pixels", **LOCAL)
    assert by_content(result).equals(by_content(plain))
    assert len(zipfile.ZipFile("packed/thumbnails.zip").namelist()) == len(result.scores)
    exports = []
    for run in ("run", "packed"):
        table = raysgl.export(run, to=f"from-{run}", refile=True, duplicates=True, quiet=True).metadata
        exports.append({(row.label, Path(f"from-{run}", row.file_name).read_bytes()) for row in table.itertuples()})
    assert exports[0] == exports[1]
    assert raysgl.inspect("packed/kept.csv").summary["images"] == len(result.scores) - 2
    with pytest.raises(raysgl.RaysglError, match="Use `raysgl export`"):
        raysgl.quarantine("packed", apply=True)


def test_an_archive_by_url():
    shutil.make_archive("web/d", "zip", dirty_folder(Path("photos")))
    with serving("web") as url:
        for data in (f"{url}/d.zip", f"zip://::{Path('web/d.zip').absolute()}"):
            assert raysgl.embed(data, out="f.npz", backbone="pixels", workers=0, quiet=True).summary["images"] == 75


def test_a_bad_shard_stops_nothing():
    web_dataset(sorted(dirty_folder(Path("photos")).glob("*/*")))
    Path("d/shard-000000.tar").write_text("<html>")
    Path("d/shard-000001.tar").write_bytes(Path("d/shard-000001.tar").read_bytes()[:40_000])
    result = raysgl.embed("d", out="f.npz", backbone="pixels", workers=0, quiet=True)
    assert 15 < result.summary["images"] < 45
    assert {"shard-000000.tar", "shard-000001.tar"} <= set(result.skipped["path"])


def test_a_leftover_archive_beside_images_is_not_opened():
    shutil.make_archive("backup", "zip", dirty_folder(Path("photos")))
    shutil.move("backup.zip", "photos")
    assert raysgl.inspect("photos").summary["images"] == 75


def test_no_name_leads_outside_the_export():
    with zipfile.ZipFile("d.zip", "w") as packed:
        for path in dirty_folder(Path("photos")).glob("*/*"):
            packed.write(path, path.relative_to("photos"))
        for name in ("../../out.png", "/tmp/out.png", "cat/../../out.png", "dog\\..\\..\\out.png"):
            packed.writestr(zipfile.ZipInfo(name), path.read_bytes())
    result = raysgl.clean("d.zip", out="run", backbone="pixels", **LOCAL)
    assert result.skipped["reason"].tolist() == ["its name leads outside the archive"] * 4
    before = set(contents(Path()))
    raysgl.export("run", to="deep/er/cleaned", quiet=True)
    assert all(name.startswith("deep/er/cleaned/") for name in set(contents(Path())) - before)


CAPPED = """
import resource, sys, psutil
from raysgl.data.containers import Columns, base, list_members
base.MAX_MEMBERS = 1000
cap = psutil.Process().memory_info().vms + 400 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for name in sys.argv[1:]:
    try:
        list_members(name, Columns())
    except OSError as error:
        print(error.strerror)
"""


def test_limits_under_a_cap_on_memory():
    with (
        zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed,
        packed.open("a.png", "w") as file,
    ):
        file.writelines([bytes(2**20)] * 1100)
    header = tarfile.TarInfo("a.png")
    header.size = 2**32
    Path("bomb.tgz").write_bytes(gzip.compress(header.tobuf() + bytes(2**16)))
    with zipfile.ZipFile("many.zip", "w") as zipped, tarfile.open("many.tar", "w") as tarred:
        for number in range(1001):
            zipped.writestr(f"{number}.png", "")
            tarred.addfile(tarfile.TarInfo(f"{number}.png"), io.BytesIO())
    pq.write_table(pa.table({"image": [b"x"] * 1001}), "many.parquet")
    expected = dict.fromkeys(["bomb.zip", "bomb.tgz"], "unpacks to")
    expected |= dict.fromkeys(["many.zip", "many.tar", "many.parquet"], "members")
    lines = subprocess.check_output([sys.executable, "-c", CAPPED, *expected], text=True, timeout=60).splitlines()
    assert [words in line for line, words in zip(lines, expected.values(), strict=True)] == [True] * 5


def tar_of(members, path="d.tar"):
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))
    return path


def samples(*suffixes, label="cls", key="{kind}{number}"):
    return [
        (f"{key.format(kind=kind, number=number)}.{suffix}", kind.encode() if suffix == label else b"x" * 600)
        for kind in ("cat", "dog")
        for number in range(4)
        for suffix in (label, *suffixes)
    ]


@pytest.mark.parametrize(
    ("members", "sidecars"),
    [
        (samples("jpg", key="{number}"), 0),
        (samples("jpg", key="{kind}.{number}"), 0),
        (samples("input.jpg", label="output.cls"), 0),
        (samples("jpg", "json.gz", "depth.png"), 16),
    ],
    ids=["repeated keys", "dotted names", "the last suffix", "companions"],
)
def test_a_shards_samples(members, sidecars):
    summary = raysgl.inspect(tar_of(members)).summary
    assert (summary["categories"], summary["sidecars"], summary["skipped"]) == ({"cat": 4, "dog": 4}, sidecars, 0)


def test_what_a_shard_leaves_open_is_named_with_its_option():
    assert "--exclude '*.right.jpg'" in raysgl.inspect(tar_of(samples("left.jpg", "right.jpg"))).summary["doubts"][0]
    assert "--category-column: kind" in raysgl.inspect(tar_of(samples("jpg", label="kind"))).summary["doubts"][0]
    assert len(raysgl.inspect("d.tar", category_column="kind").summary["categories"]) == 2
    pq.write_table(pa.table({"image": [b"x"] * 2, "breed": ["a", "b"]}), "d.parquet")
    assert "--category-column: breed" in raysgl.inspect("d.parquet").summary["doubts"][0]


def test_numbered_archives_may_be_categories():
    Path("d").mkdir()
    for number in range(2):
        tar_of([("a.jpg", b"x"), ("b.jpg", b"x")], f"d/{number}.tar")
    assert "--category-depth 1" in raysgl.inspect("d").summary["doubts"][0]
    assert raysgl.inspect("d", category_depth=1).summary["categories"] == {"0": 2, "1": 2}


def test_a_bad_header_is_reported_and_the_rest_is_read():
    data = bytearray(Path(tar_of([(f"{number}.jpg", b"x" * 100) for number in range(40)])).read_bytes())
    data[25 * 1024 : 25 * 1024 + 8] = b"damaged!"
    Path("d.tar").write_bytes(data)
    found = raysgl.inspect("d.tar")
    assert (len(found.images), found.skipped["reason"][0][:24]) == (39, "damaged from byte 25,600")


def test_a_compressed_tar_is_unpacked_once_and_within_its_limit(monkeypatch):
    names = [f"{number}.jpg" for number in range(50)]
    tar_of([(name, name.encode() * 1000) for name in reversed(names)], "d.tgz")
    rewinds, rewind = [], gzip._GzipReader._rewind
    monkeypatch.setattr(gzip._GzipReader, "_rewind", lambda reader: rewinds.append(1) or rewind(reader))
    assert [read_file(f"d.tgz/{name}") for name in names] == [name.encode() * 1000 for name in names]
    assert len(rewinds) <= 1
    monkeypatch.setattr(tars, "MAX_UNPACKED", 100_000)
    with pytest.raises(raysgl.RaysglError, match="limit for a compressed tar"):
        raysgl.inspect("d.tgz")


def test_zips_as_other_programs_write_them(monkeypatch):
    picture = b"a picture " * 500
    deflater = inflate64.Deflater()
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 0)  # so that it has Zip64's end record
    with zipfile.ZipFile("d.zip", "w") as packed:
        packed.writestr("cafXX/1.jpg", deflater.deflate(picture) + deflater.flush())
        (info,) = packed.infolist()
        info.compress_type, info.file_size, info.CRC = 9, len(picture), zlib.crc32(picture)
    data = bytearray(Path("d.zip").read_bytes().replace(b"cafXX", "café".encode()))
    data[-10:-2] = b"\xff" * 8
    Path("d.zip").write_bytes(data)
    assert raysgl.inspect("d.zip").images["path"].tolist() == ["café/1.jpg"]
    assert read_file("d.zip/café/1.jpg") == picture


def test_parquet_rows_that_only_name_their_file_and_a_second_image(cleaned):
    paths = sorted(cleaned[0].glob("*/*"))
    images = [
        {"bytes": path.read_bytes() if number % 2 else None, "path": str(path.relative_to(Path.cwd()))}
        for number, path in enumerate(paths)
    ]
    masks = [{"bytes": paths[0].read_bytes(), "path": None}] * len(paths)
    pq.write_table(
        pa.table({"image": images, "seg": masks, "label": [path.parent.name for path in paths]}), "d.parquet"
    )
    assert by_content(raysgl.clean("d.parquet", out="packed", backbone="pixels", **LOCAL)).equals(
        by_content(cleaned[1])
    )
    raysgl.export("packed", to="cleaned", quiet=True)
    assert set(contents(Path("cleaned-masks")).values()) == {paths[0].read_bytes()}
    assert len(list(Path("cleaned-masks").glob("*/*_seg.png"))) == 73


def test_hugging_faces_arrow_files_are_refused_by_name():
    import datasets

    datasets.DatasetDict(train=datasets.Dataset.from_dict({"image": [b"x"]})).save_to_disk("d")
    with pytest.raises(raysgl.RaysglError, match="save_to_disk"):
        raysgl.inspect("d")
