"""Shards and archives, as their own libraries write them."""

import gzip
import io
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import raysgl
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
    result = raysgl.clean(pack(sorted(folder.glob("*/*"))), out="packed", backbone="pixels", rounds=1, **LOCAL)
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
    result = raysgl.clean("d.zip", out="run", backbone="pixels", rounds=1, **LOCAL)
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
