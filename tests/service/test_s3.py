import json
import os

import pytest

import raysgl
from raysgl.runs import lock
from tests.helpers import LOCAL, dirty_folder, run


@pytest.mark.slow
def test_data_and_run_on_s3_through_ray(s3, tmp_path):
    s3.put(str(dirty_folder(tmp_path / "photos")), "bucket/photos", recursive=True)
    options = {"backbone": "pixels", "tracking": False, "quiet": True}
    remote = raysgl.clean("s3://bucket/photos", out="s3://bucket/run", workers=1, **options)
    assert remote.scores.equals(raysgl.clean("photos", backbone="pixels", **LOCAL).scores)
    assert s3.exists("bucket/run/report.html")
    assert (
        raysgl.clean("s3://bucket/photos", out="s3://bucket/run", **options).summary["workers"] == []
    )  # all is journalled
    assert raysgl.score("s3://bucket/run", "s3://bucket/run/kept.csv", workers=0).scores["outlier"].sum() == 0
    with pytest.raises(raysgl.RaysglError, match="folders on disk"):
        raysgl.quarantine("s3://bucket/run")


def test_a_live_lease_refuses_and_a_dead_one_does_not(s3, monkeypatch):
    monkeypatch.setattr(lock, "PATIENCE", 4)
    with (
        lock.locked("s3://bucket/locked"),
        pytest.raises(raysgl.RaysglError, match="Another raysgl"),
        lock.locked("s3://bucket/locked"),
    ):
        pass
    s3.pipe("bucket/locked/.lock", b'{"host": "gone", "pid": 1}')
    with lock.locked("s3://bucket/locked"):
        assert b"gone" not in s3.cat("bucket/locked/.lock")
    assert not s3.exists("bucket/locked/.lock")


def test_missing_data_is_one_line(s3):
    with pytest.raises(raysgl.RaysglError, match="s3://bucket/nothing does not exist"):
        raysgl.clean("s3://bucket/nothing", **LOCAL)


def test_a_public_bucket_needs_no_credentials(s3):
    s3.pipe({f"bucket/public/{name}/1.jpg": b"x" for name in "ab"})
    keyless = {key: value for key, value in os.environ.items() if not key.endswith(("_ACCESS_KEY_ID", "_ACCESS_KEY"))}
    assert json.loads(run("inspect", "s3://bucket/public", "--json", env=keyless).stdout)["images"] == 2
