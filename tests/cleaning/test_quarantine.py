import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import raysgl
from tests.helpers import LOCAL, contents, decide, run


def statuses(moves):
    return dict(zip(moves["path"], moves["status"], strict=True))


def test_plan_apply_and_restore_from_the_command_line(cleaned):
    data, _ = cleaned
    before = contents(data)
    assert "2 files would be moved" in run("quarantine", "run").stdout
    assert contents(data) == before
    run("quarantine", "run", "--apply")
    assert set(before) - set(contents(data)) == {"cat/really-a-dog.png", "dog/junk.png"}
    assert next(Path("photos-quarantine").glob("*/dog/junk.png")).read_bytes() == before["dog/junk.png"]
    with pytest.raises(raysgl.RaysglError, match="images in quarantine"):
        raysgl.clean(data, out="run", backbone="pixels", overwrite=True, **LOCAL)
    run("restore", "run")
    assert contents(data) == before
    assert not Path("photos-quarantine").exists()


def test_refile_duplicates_and_decisions(cleaned):
    data, result = cleaned
    before, content = contents(data), result.scores.set_index("path")["content"]
    Path("decisions.csv").write_text(f"content,decision\n{content['dog/junk.png']},keep\n")
    raysgl.quarantine("run", apply=True, refile=True, duplicates=True, decisions="decisions.csv")
    assert set(before) ^ set(contents(data)) == {"cat/really-a-dog.png", "dog/really-a-dog.png", "fox/copy.jpg"}
    assert statuses(raysgl.quarantine("run", apply=True)) == {
        "cat/really-a-dog.png": "moved before",
        "fox/copy.jpg": "moved before",
    }
    raysgl.restore("run")
    assert contents(data) == before


def test_nothing_is_overwritten(cleaned):
    data, _ = cleaned
    raysgl.quarantine("run", apply=True, decisions=decide(cleaned[1], {"cat/really-a-dog.png": "keep"}))
    (data / "dog/junk.png").write_text("new")
    assert statuses(raysgl.restore("run")) == {"dog/junk.png": "left: another file has its name"}
    (data / "dog/junk.png").unlink()
    assert statuses(raysgl.restore("run")) == {"dog/junk.png": "restored"}


def test_a_kill_halfway(cleaned):
    data, _ = cleaned
    before = contents(data)
    script = "import os, pathlib, raysgl\n"
    script += "pathlib.Path.rename = lambda a, b: (os.rename(a, b), os.kill(os.getpid(), 9))\n"
    script += "raysgl.quarantine('run', apply=True)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert len(contents(data)) == len(before) - 1
    raysgl.restore("run")
    assert contents(data) == before


def test_a_quarantine_on_another_disk(cleaned, monkeypatch):
    data, _ = cleaned
    before = contents(data)

    def rename(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        os.rename(source, target)

    monkeypatch.setattr(Path, "rename", rename)
    assert set(raysgl.quarantine("run", apply=True, to="disk")["status"]) == {"moved"}
    (data / "dog/junk.png").write_bytes(before["dog/junk.png"])  # as if killed between the copy and the removal
    raysgl.restore("run")
    assert contents(data) == before
    assert not Path("disk").exists()


@pytest.mark.parametrize(
    "change", [{"path": "../stolen"}, {"to": "../../private/file"}, {"to": "link/file"}, {"folder": "private"}]
)
def test_somebody_elses_record_reaches_nothing_outside(change, cleaned):
    Path("private").mkdir()
    Path("private/file").write_text("secret")
    raysgl.quarantine("run", apply=True)
    record = json.loads((path := Path("run/quarantine.json")).read_text())
    os.symlink(Path("private").absolute(), Path(record["folder"], "link"))
    record["moves"] = [record["moves"][0] | ({"to": "file"} if "folder" in change else change)]
    path.write_text(json.dumps(record | {"folder": change.get("folder", record["folder"])}))
    if "folder" in change:
        with pytest.raises(raysgl.RaysglError, match="not this run's quarantine folder"):
            raysgl.restore("run")
    else:
        assert raysgl.restore("run")["status"].tolist() == ["left: outside DATA"]
    assert Path("private/file").exists()
    assert not Path("stolen").exists()


def test_the_quarantine_folder_is_outside_data(cleaned):
    with pytest.raises(raysgl.RaysglError, match="apart from DATA"):
        raysgl.quarantine("run", apply=True, to=cleaned[0] / "aside")
