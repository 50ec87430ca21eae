"""A run acts only on the DATA that it describes."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import raysgl
from tests.helpers import LOCAL, contents, dirty_folder, picture, save, serving


def clean(data="photos", out="run", **options):
    return raysgl.clean(data, out=out, backbone="pixels", **LOCAL | options)


def export(run="run", **options):
    return raysgl.export(run, to="cleaned", quiet=True, **options)


def apply(run="run"):
    return raysgl.quarantine(run, apply=True)


def same_size(path):
    data = bytearray(path.read_bytes())
    data[-1] ^= 1
    path.write_bytes(data)


CHANGES = {
    "1 new": lambda data: save(picture(0, 77), data / "cat/new.png"),
    "1 gone": lambda data: (data / "cat/cat1.png").unlink(),
    "1 changed, such as cat/cat1": lambda data: save(picture(5, 5), data / "cat/cat1.png"),
    "1 changed, such as dog/junk": lambda data: same_size(data / "dog/junk.png"),
    "25 new": lambda data: (data / "cat").rename(data / "kitten"),
}


@pytest.mark.parametrize("words", CHANGES)
def test_a_changed_folder_is_refused_until_it_is_cleaned_again(words, cleaned):
    data, _ = cleaned
    CHANGES[words](data)
    before = contents(data)
    for command in (export, apply):
        with pytest.raises(raysgl.RaysglError, match=f"{words}.*Run `raysgl clean`"):
            command()
    assert (contents(data), Path("cleaned").exists()) == (before, False)
    assert clean().summary["flagged"] == len(apply()) == export().summary["removed"]


def test_a_change_that_only_the_bytes_show_stops_an_export(cleaned):
    same_size(cleaned[0] / "fox/fox9.png")
    with pytest.raises(raysgl.RaysglError, match=r"fox/fox9\.png: it has changed"):
        export()
    assert not list(Path().glob("*cleaned*"))


def table_of(data, prefix="photos"):
    paths = sorted(contents(data))
    return pd.DataFrame({"path": [f"{prefix}/{path}" for path in paths], "label": [path[:3] for path in paths]})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda table: table.replace({"label": {"fox": "wolf"}}), "25 relabelled"),
        (lambda table: table[1:], "1 gone"),
        (lambda table: table.assign(split="test"), "75 relabelled"),
    ],
)
def test_a_changed_table_is_refused(change, words):
    table = table_of(dirty_folder(Path("photos"))).assign(split="val")
    table.to_csv("list.csv", index=False)
    clean("list.csv")
    change(table).to_csv("list.csv", index=False)
    with pytest.raises(raysgl.RaysglError, match=words):
        export()


def test_a_new_split_gives_new_leaks():
    table = table_of(dirty_folder(Path("photos"))).assign(split="val")
    table.to_csv("list.csv", index=False)
    assert clean("list.csv").summary["findings"]["leak"] == 0
    table.loc[table["path"] == "photos/fox/copy.jpg", "split"] = "test"
    table.to_csv("list.csv", index=False)
    assert clean("list.csv").summary["findings"]["leak"] == 1


def test_a_link_that_has_died_is_reported_and_its_copy_stays():
    data = dirty_folder(Path("photos"))
    with serving(data) as url:
        table_of(data, url).to_csv("list.csv", index=False)
        clean("list.csv")
        (data / "fox/fox0.png").unlink()
        result = export(duplicates=True)
    assert Path("cleaned/fox/copy.jpg").exists()
    assert (
        result.summary["images"],
        f"{url}/fox/fox0.png" in set(result.unused["path"]) | set(result.skipped["path"]),
    ) == (72, True)


def test_files_that_were_deleted_from_quarantine_are_no_change(cleaned):
    for path in apply()["to"]:
        Path(path).unlink()
    assert export().summary["images"] == 73


@pytest.mark.parametrize(("old", "new"), [("copy/photos/cat", "copy/photos/kitten"), ("copy/photos", "copy/pictures")])
def test_a_copied_project_never_moves_the_originals_files(old, new):
    before = contents(dirty_folder(Path("project/photos")))
    clean("project/photos", "project/run")
    shutil.copytree("project", "copy")
    Path(old).rename(new)
    for folder in list(Path("copy/photos").glob("[df]*")):
        folder.rename(folder.with_name(folder.name.upper()))
    with pytest.raises(raysgl.RaysglError, match=r"project/photos.*copy/photos"):
        apply("copy/run")
    assert contents(Path("project/photos")) == before


def test_data_that_has_moved_alone_is_named_with_data(cleaned):
    cleaned[0].rename("elsewhere")
    with pytest.raises(raysgl.RaysglError, match=r"is not there.*--data"):
        export()
    assert export(data="elsewhere").summary["images"] == 73


def test_a_name_that_is_fetched_again_moves_again(cleaned):
    data, _ = cleaned
    junk = (data / "dog/junk.png").read_bytes()
    apply()
    for again in (lambda path: path.write_bytes(junk), lambda path: save(picture(8, 1), path)):
        again(data / "dog/junk.png")
        clean()
        assert apply().set_index("path")["status"]["dog/junk.png"] == "moved"
        assert not (data / "dog/junk.png").exists()
    assert len(list(Path("photos-quarantine").glob("*/dog/junk*.png"))) == 3


@pytest.mark.parametrize(
    "out", ["run/decisions.csv", "run/scores.csv", "run/tables/categories.csv", "run/../run/summary.json", "link.csv"]
)
def test_no_output_replaces_a_file_of_a_run(out, cleaned):
    Path("link.csv").symlink_to("run/scores.csv")
    before = contents(Path("run"))
    with pytest.raises(raysgl.RaysglError, match="one of the files of the run"):
        raysgl.score("run", "photos", out=out, workers=0)
    assert contents(Path("run")) == before
    assert raysgl.score("run", "photos", out="run/new.csv", workers=0).out == "run/new.csv"


def test_no_output_replaces_a_table_of_data(cleaned):
    Path("photos/metadata.csv").write_text("file_name,caption\ncat/cat1.png,A cat\n")
    with pytest.raises(raysgl.RaysglError, match="raysgl did not write it"):
        raysgl.score("run", "photos", out="photos/metadata.csv", workers=0)
