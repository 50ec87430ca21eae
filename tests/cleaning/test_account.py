"""Whatever DATA holds is exported, removed or reported."""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import raysgl
from tests.helpers import LOCAL, contents, dirty_folder, picture, save


def clean(data, out="run", **options):
    return raysgl.clean(data, out=out, backbone="pixels", **LOCAL | options)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


FILES = [
    *("{d}/{n}.png", "{d}/{n}.jpg", "{d}/{n}.gif", "{d}/{n}", "{d}/deep/{n}.png", "{d}/.{n}.png", "{n}.png"),
    *("{d}/{n}_mask.png", "{d}/{n}.depth.png", "{d}/masks/{n}.png", "masks/{d}/{n}.png"),
    *("{d}/{n}.txt", "{d}/{n}.npy", "{d}/{n}.png.json", "labels/{n}.txt", "captions/{d}/{n}.txt"),
    *("{d}/broken{n}.jpg", "{d}/Thumbs.db", "LICENSE", "notes.md"),
]
trees = st.sets(
    st.builds(
        lambda form, folder, number: form.format(d=folder, n=number),
        st.sampled_from(FILES),
        st.sampled_from(["cat", "dog"]),
        st.sampled_from("012"),
    ),
    min_size=4,
    max_size=25,
)


@pytest.mark.parametrize("packing", ["", "zip", "gztar"])
@settings(max_examples=12)
@given(tree=trees)
def test_every_file_is_exported_removed_or_reported(packing, tree):
    work = Path(tempfile.mkdtemp(dir="."))
    for number, name in enumerate(sorted({"cat/0.png", "dog/1.png", *tree})):
        is_picture = Path(name).suffix in (".png", ".jpg", ".gif", "") and "broken" not in name and name != "LICENSE"
        if is_picture:
            save(picture(0, number), work / "d" / name, format=None if Path(name).suffix else "JPEG")
        else:
            write(work / "d" / name, name)
    files = contents(work / "d")
    data = shutil.make_archive(work / "d", packing, work / "d") if packing else work / "d"

    seen, result = raysgl.inspect(data), clean(data, work / "run")
    parts = [seen.images["path"], seen.sidecars["path"].unique(), seen.skipped["path"], seen.summary["hidden"]]
    assert sorted(path for part in parts for path in part) == sorted(files)
    assert {*result.scores["path"], *result.skipped["path"]} == {*seen.images["path"], *seen.skipped["path"]}

    exported = raysgl.export(work / "run", to=work / "out", quiet=True)
    written = {value for folder in work.glob("out*") for value in contents(folder).values()}
    gone = set(seen.images["path"]) - set(exported.metadata["source"])
    assert len(gone) == exported.summary["removed"]
    with_them = seen.sidecars["path"][seen.sidecars["image"].isin(gone)]
    accounted = {*gone, *with_them, *exported.unused["path"], *seen.summary["hidden"]}
    assert [path for path, value in files.items() if value not in written and path not in accounted] == []


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    return sorted(dirty_folder(tmp_path_factory.mktemp("table") / "photos").glob("*/*"))[::8]


cells = st.text(st.sampled_from('ab ,;"\né'), max_size=6).map("x{}y".format) | st.sampled_from(["", "-1.5", "007"])
headings = st.lists(st.sampled_from(["caption", "license", "a, b", "source", "mask_file_name"]), unique=True)


def as_parquet(table, path):
    table.assign(path=[{"bytes": Path(file).read_bytes(), "path": None} for file in table["path"]]).to_parquet(path)


def as_object(table):
    import datasets

    return datasets.Dataset.from_pandas(table).cast_column("path", datasets.Image())


FORMS = {
    "csv": lambda table, work: table.to_csv(work / "t.csv", index=False) or work / "t.csv",
    "jsonl": lambda table, work: table.to_json(work / "t.jsonl", orient="records", lines=True) or work / "t.jsonl",
    "parquet": lambda table, work: as_parquet(table, work / "t.parquet") or work / "t.parquet",
    "frame": lambda table, _: table,
    "hugging face": lambda table, _: as_object(table),
}


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=5)
@given(headings=headings, data=st.data())
def test_every_column_reaches_the_export(form, pictures, headings, data):
    work = Path(tempfile.mkdtemp(dir="."))
    table = pd.DataFrame({"path": list(map(str, pictures)), "label": [path.parent.name for path in pictures]})
    for heading in headings:
        table[heading] = ["some", *data.draw(st.lists(cells, min_size=len(table) - 1, max_size=len(table) - 1))]
    source = FORMS[form](table, work)
    assert raysgl.inspect(source).summary["columns"] == headings
    clean(source, work / "run")
    raysgl.export(work / "run", to=work / "out", quiet=True)
    exported = pd.read_csv(work / "out/metadata.csv", dtype=str, keep_default_na=False)
    assert exported.iloc[:, 3:].to_numpy().tolist() == table[headings].to_numpy().tolist()


def test_a_folders_table_keeps_its_captions_and_stops_a_quarantine():
    data = dirty_folder(Path("photos"))
    rows = [{"file_name": path, "text": f"=A {path}", "tags": [1, 2]} for path in [*contents(data), "cat/gone.png"]]
    write(data / "metadata.jsonl", "\n".join(map(json.dumps, rows)))
    assert clean(data).skipped.to_numpy().tolist() == [["metadata.jsonl line 76", "cat/gone.png: no such file"]]
    with pytest.raises(raysgl.RaysglError, match=r"metadata\.jsonl lists"):
        raysgl.quarantine("run", apply=True)
    raysgl.export("run", to="cleaned", quiet=True)
    first = pd.read_csv("cleaned/metadata.csv").iloc[0]
    assert (first["text"], first["tags"]) == ("'=A cat/cat0.png", "[1, 2]")


def test_a_list_that_was_not_read_stops_a_quarantine_until_it_is_excluded(cleaned):
    write(cleaned[0] / "train_list.txt", "dog/junk.png 1\n")
    with pytest.raises(raysgl.RaysglError, match=r"--exclude train_list\.txt"):
        raysgl.quarantine("run", apply=True)
    clean("photos", exclude="train_list.txt")
    assert set(raysgl.quarantine("run", apply=True)["status"]) == {"moved"}


LAYOUTS = {
    "beside": ("{c}/{n}", "{c}/{s}_mask.png", "{c}/{s}.txt"),
    "parallel": ("images/{c}/{n}", "masks/{c}/{s}.png", "captions/{c}/{s}.txt"),
    "within": ("{c}/images/{n}", "{c}/masks/{s}.png", "{c}/labels/{s}.txt"),
    "flat": ("images/{c}/{n}", "masks/{s}.png", "blip/{s}.txt"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_masks_and_captions_go_with_their_picture(layout):
    def paths(category, name):
        return [Path("d", form.format(c=category, n=name, s=Path(name).stem)) for form in LAYOUTS[layout]]

    for number, path in enumerate(sorted(dirty_folder(Path("photos")).glob("*/*"))):
        image, mask, caption = paths(path.parent.name, path.name)
        image.parent.mkdir(parents=True, exist_ok=True)
        path.rename(image)
        save(picture(5, number), mask)
        write(caption, path.stem)
    before = contents(Path("d"))
    assert len(clean("d").scores) == 75
    raysgl.export("run", to="cleaned", refile=True, quiet=True)
    assert Path("cleaned/dog/really-a-dog.txt").read_text() == "really-a-dog"
    (mask,) = Path("cleaned-masks/dog").glob("really-a-dog*.png")
    assert mask.read_bytes() == paths("cat", "really-a-dog.png")[1].read_bytes()
    assert (len(contents(Path("cleaned"))), len(contents(Path("cleaned-masks")))) == (2 * 74 + 1, 74)

    raysgl.quarantine("run", apply=True, refile=True)
    assert all(path.exists() for path in paths("dog", "really-a-dog.png"))
    assert not any(path.exists() for path in paths("dog", "junk.png"))
    raysgl.export("run", to="again", quiet=True)
    assert contents(Path("again-masks")) == contents(Path("cleaned-masks"))
    raysgl.restore("run")
    assert contents(Path("d")) == before


def test_the_caption_of_a_deleted_picture_is_not_given_to_its_namesake():
    for name in ("cat/1.png", "dog/2.png"):
        save(picture(0, 0), Path("d", name))
    write(Path("d/fox/1.txt"), "a fox")
    assert raysgl.inspect("d").skipped["path"].tolist() == ["fox/1.txt"]


def test_captions_in_a_folder_of_labels_are_no_boxes():
    for number in range(9):
        save(picture(0, number), Path(f"d/images/{number}.png"))
        write(Path(f"d/labels/{number}.txt"), "2 cats on 1 mat\n")
    clean("d")
    assert raysgl.export("run", to="cleaned").summary["sidecars"] == 9
