"""Whatever the user does to their files between two commands, no picture is lost."""

import errno
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import raysgl
from raysgl.cli import main
from tests.helpers import LOCAL, contents, decide, dirty_folder, photo_folder, picture, save

MISFILED = "cat/really-a-dog.png"


@pytest.fixture
def data():
    return dirty_folder(Path("photos").absolute())


def clean(data="photos", out="run", **options):
    return raysgl.clean(data, out=out, backbone="pixels", **LOCAL | options)


def apply(run="run", **options):
    return statuses(raysgl.quarantine(run, apply=True, **options))


def statuses(moves):
    return dict(zip(moves["path"], moves["status"], strict=True))


def with_splits(*splits):
    for number, split in enumerate(splits):
        for kind, name in enumerate(["cat", "dog"]):
            for image in range(12):
                save(picture(kind, 100 * number + image), Path("photos", split, name, f"{image}.png"))
    return Path("photos")


def test_two_names_for_one_file_are_not_two_copies(data):
    clean()
    apply(refile=True)
    for path in (data / "cat").iterdir():
        path.rename(data / "dog" / path.name)
    (data / "cat").rmdir()
    (data / "cat").symlink_to("dog")
    assert statuses(raysgl.restore("run"))[MISFILED] == "in place"
    assert (data / "dog/really-a-dog.png").is_file()


def test_a_linked_split_moves_nothing_real():
    data = with_splits("train", "test")
    (data / "val").symlink_to("test")
    before = contents(data / "test")
    clean()
    apply(duplicates=True)
    assert contents(data / "test") == before


def test_of_a_link_and_its_target_the_link_goes(data):
    (data / "cat/best.png").symlink_to("cat5.png")
    before = contents(data)
    clean()
    assert apply(duplicates=True)["cat/best.png"] == "moved"
    assert (data / "cat/cat5.png").read_bytes() == before["cat/cat5.png"]
    raysgl.restore("run")
    assert os.readlink(data / "cat/best.png") == "cat5.png"


def test_a_link_from_the_right_category_stays_readable(data):
    (data / "dog/link.png").symlink_to(f"../{MISFILED}")
    clean()
    assert apply()[MISFILED] == "left: a link that stays points to it"
    assert (data / "dog/link.png").is_file()


def test_an_unmounted_quarantine_is_a_refusal(data):
    before = contents(data)
    clean()
    apply(to="usb/q")
    os.rename("usb", "unplugged")
    for command in (raysgl.restore, apply):
        with pytest.raises(raysgl.RaysglError, match="Mount it"):
            command("run")
    os.rename("unplugged", "usb")
    raysgl.restore("run")
    assert contents(data) == before


@pytest.mark.parametrize("fate", [Path.unlink, lambda path: save(picture(5, 5), path)], ids=["deleted", "replaced"])
def test_the_last_copy_stays(fate, data):
    clean()
    fate(data / "fox/fox0.png")
    with pytest.raises(raysgl.RaysglError, match="has changed since the run"):
        apply(duplicates=True)
    clean()
    assert "fox/copy.jpg" not in apply(duplicates=True)


def test_a_copy_comes_back_when_its_keeper_is_deleted(data):
    clean()
    apply(duplicates=True)
    (data / "fox/fox0.png").unlink()
    clean()
    assert apply()["fox/copy.jpg"] == "restored"


def test_a_kept_copy_stays(data):
    decide(clean(), {"fox/copy.jpg": "keep"})
    assert set(apply(duplicates=True, decisions="decisions.csv")) == {MISFILED, "dog/junk.png"}


@pytest.mark.parametrize("rejected", ["fox/fox3.png", "fox/twin.png"])
def test_one_of_two_files_with_the_same_bytes_is_rejected(rejected, data):
    shutil.copy(data / "fox/fox3.png", data / "fox/twin.png")
    decide(clean(), {rejected: "reject"})
    assert set(apply(duplicates=True, decisions="decisions.csv")) & {"fox/fox3.png", "fox/twin.png"} == {rejected}
    later = clean(out="later", decisions="run/decisions.csv")
    assert later.outliers.empty


def test_a_decision_in_a_category_that_is_left_out(data):
    shutil.copy(data / "cat/cat3.png", data / "dog/cat3.png")
    decide(clean(), {"dog/cat3.png": "reject"})
    outliers = clean(out="part", categories="cat,fox", decisions="decisions.csv").outliers
    assert "cat/cat3.png" not in set(outliers["path"])


def test_rejected_junk_is_not_refiled(data):
    decide(clean(), {MISFILED: "reject"})
    assert apply(refile=True, decisions="decisions.csv")[MISFILED] == "moved"
    assert not (data / "dog/really-a-dog.png").exists()


def test_a_category_does_not_get_a_picture_twice(data):
    shutil.copy(data / "dog/dog3.png", data / "cat/stray.png")
    clean()
    assert apply(refile=True)["cat/stray.png"] == "moved"
    assert not (data / "dog/stray.png").exists()


def test_the_rightly_filed_and_plainly_named_copy_stays(data):
    (data / "_unsorted").mkdir()
    for name in ("cat/cat3 - Copy.png", "_unsorted/cat3.png"):
        shutil.copy(data / "cat/cat3.png", data / name)
    clean()
    assert {path for path in apply(duplicates=True) if "cat3" in path} == {"cat/cat3 - Copy.png", "_unsorted/cat3.png"}


def test_the_test_image_stays_and_an_emptied_category_is_announced(capsys):
    data = with_splits("train", "test")
    shutil.copy(data / "test/cat/3.png", data / "train/cat/leak.png")
    (data / "val/cat").mkdir(parents=True)
    shutil.copy(data / "test/cat/4.png", data / "val/cat/only.png")
    clean()
    assert set(raysgl.quarantine("run", duplicates=True)["path"]) == {"train/cat/leak.png", "val/cat/only.png"}
    assert "leaves no image in val/cat" in capsys.readouterr().err


def test_a_refiled_image_stays_in_its_split():
    data = with_splits("train", "validation", "testing")
    save(picture(1, 999), data / "validation/cat/wrong.png")
    assert set(clean().scores["split"]) == {"train", "val", "test"}
    apply(refile=True)
    assert (data / "validation/dog/wrong.png").is_file()


def test_sidecars_go_with_their_image(data):
    (data / "cat/really-a-dog.txt").write_text("its own")
    (data / "cat/really-a-dog.png.json").write_text("{}")
    (data / "dog/really-a-dog.txt").write_text("another's")
    before = contents(data)
    clean()
    apply(refile=True)
    (image,) = data.glob("dog/really-a-dog*.png")
    assert image.with_suffix(".txt").read_text() == "its own"
    assert image.with_suffix(".png.json").exists()
    raysgl.restore("run")
    assert contents(data) == before


def test_a_relative_link_in_a_subfolder_is_refiled(data):
    save(picture(1, 77), Path("store/one.png"))
    (data / "cat/deep").mkdir()
    (data / "cat/deep/one.png").symlink_to("../../../store/one.png")
    clean()
    apply(refile=True)
    assert (data / "dog/one.png").read_bytes() == Path("store/one.png").read_bytes()
    raysgl.restore("run")
    assert os.readlink(data / "cat/deep/one.png") == "../../../store/one.png"


def test_an_image_that_is_kept_later_comes_back(data):
    result = clean()
    apply()
    decide(result, {"dog/junk.png": "keep", MISFILED: "refile fox"})
    moves = raysgl.quarantine("run", apply=True, decisions="decisions.csv")
    assert moves["status"].tolist() == ["restored", "restored", "moved"]
    assert (data / "dog/junk.png").exists()
    assert (data / "fox/really-a-dog.png").exists()


def project():
    dirty_folder(Path("project/photos"))
    clean("project/photos", "project/run")
    return contents(Path("project/photos"))


def test_a_copied_project_moves_its_own_files():
    before = project()
    shutil.copytree("project", "copy")
    apply("copy/run")
    assert contents(Path("project/photos")) == before
    assert len(contents(Path("copy/photos"))) == len(before) - 2


@pytest.mark.parametrize("move", [os.rename, shutil.copytree])
def test_a_project_is_moved_with_images_aside(move):
    before = project()
    apply("project/run", refile=True)
    move("project", "elsewhere")
    raysgl.restore("elsewhere/run")
    assert contents(Path("elsewhere/photos")) == before
    assert move is os.rename or len(contents(Path("project/photos"))) == len(before) - 1


def test_other_data_is_refused_while_images_are_aside(data):
    shutil.copytree(data, "backup")
    clean()
    apply()
    with pytest.raises(raysgl.RaysglError, match="images in quarantine"):
        clean("backup")
    raysgl.restore("run")
    assert contents(data) == contents(Path("backup"))


def test_the_quarantine_folder_restores_without_its_run(data):
    before = contents(data)
    clean()
    apply(refile=True)
    shutil.rmtree("run")
    raysgl.restore("photos-quarantine")
    assert contents(data) == before
    assert not Path("photos-quarantine").exists()


def test_two_runs_are_restored_in_the_wrong_order(data):
    before = contents(data)
    clean()
    apply(refile=True)
    decide(clean(out="second"), {"dog/really-a-dog.png": "reject"})
    apply("second", decisions="decisions.csv")
    for run in ("run", "second", "run"):
        raysgl.restore(run)
    assert contents(data) == before


def test_a_quarantine_folder_is_no_category(data):
    decide(clean("photos/cat", "one"), {"cat1.png": "reject"})
    apply("one", decisions="decisions.csv")
    assert set(clean().scores["category"]) == {"cat", "dog", "fox"}


@pytest.mark.parametrize("next_command", [raysgl.restore, apply])
def test_an_interrupt_while_empty_folders_are_removed(next_command, data, monkeypatch):
    clean()
    apply()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rmdir", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        raysgl.restore("run")
    next_command("run")
    assert (data / MISFILED).exists() == (next_command is raysgl.restore)


def test_a_name_that_ends_in_a_carriage_return(data):
    (data / "dog/junk.png").rename(data / "dog/junk.png\r")
    decide(clean(), {"dog/junk.png\r": "reject"})
    assert apply(decisions="decisions.csv")["dog/junk.png\r"] == "moved"
    assert statuses(raysgl.restore("run"))["dog/junk.png\r"] == "restored"


def test_a_full_disk_is_a_failure(data, monkeypatch, capsys):
    def full(source, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    clean()
    monkeypatch.setattr(Path, "rename", full)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with pytest.raises(SystemExit) as ending:
        main(args=["quarantine", "run", "--apply"])
    assert ending.value.code == 1
    assert "left: No space left on device" in capsys.readouterr().out


def test_kept_csv_stays_true_after_a_move(data):
    clean()
    apply(refile=True, duplicates=True)
    kept = pd.read_csv("run/kept.csv").set_index("path")["category"]
    assert set(kept.index) == {str(path) for path in data.rglob("*.*")}
    assert kept[str(data / "dog/really-a-dog.png")] == "dog"
    raysgl.restore("run")
    assert all(map(os.path.exists, pd.read_csv("run/kept.csv")["path"]))


def test_a_run_follows_its_folder_with_images_aside(data):
    decide(clean(), {"fox/fox5.png": "reject"})
    apply(refile=True, decisions="decisions.csv")
    save(picture(8, 0), data / "fox/new-junk.png")
    assert set(clean().outliers["path"]) == {MISFILED, "dog/junk.png", "fox/fox5.png", "fox/new-junk.png"}
    assert apply()["fox/new-junk.png"] == "moved"


def test_unreadable_files_go_only_when_asked():
    data = photo_folder(Path("photos"))
    (data / "cat/page.jpg").write_text("<html>")
    (data / "cat/empty.jpg").touch()
    assert set(clean().findings["kind"]) == {"unreadable"}
    assert apply() == {}
    assert apply(kinds="unreadable") == {"cat/empty.jpg": "moved", "cat/page.jpg": "moved"}
    with pytest.raises(raysgl.RaysglError, match="Did you mean 'unreadable'"):
        apply(kinds="unreadabel")
