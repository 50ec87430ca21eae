"""A line over HTTP."""

import io
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

import raysgl
from raysgl import RaysglError
from tests.helpers import wait_for
from tests.line.lines import part, serving


@pytest.fixture(scope="module")
def line(inspected, tmp_path_factory):
    with serving(inspected.out, "--out", tmp_path_factory.mktemp("line")) as served:
        yield served


def test_a_verdict_is_that_of_score_raw_or_as_a_form(line, inspected):
    Path("stain.jpg").write_bytes(picture := part(0, "stain"))
    expected = raysgl.score(inspected.out, "stain.jpg", workers=0).scores.iloc[0]
    raw = line.inspect(picture, serial="A1", camera="top")
    form = line.post("/inspect", files={"file": picture}, data={"serial": "A2"}).json()
    assert set(expected.index) <= raw.keys()
    for column in ("verdict", "score", "probability", "model", "threshold", "left", "area", "content"):
        assert raw[column] == form[column] == pytest.approx(expected[column])
    assert line.verdicts(serial="A1") == [raw]
    assert [one["serial"] for one in line.verdicts(limit=2)] == ["A2", "A1"]
    assert [line.inspect(junk)["verdict"] for junk in (b"", b"no picture", picture[:3000])] == ["unusable"] * 3


def test_it_wants_its_token_and_its_own_origin(line):
    assert {requests.get(line.base + path).status_code for path in ("/", "/health", "/metrics", "/verdicts")} == {403}
    assert line.get("/health", headers={"Origin": "http://elsewhere.test"}).status_code == 403
    assert line.get("/health", headers={"Host": "elsewhere.test"}).status_code == 403
    assert requests.get(line.link).status_code == 200


def test_marks_the_table_and_the_metrics(line):
    verdict = line.inspect(part(1, "chip"), serial="=cmd()")
    assert line.mark(verdict, "defect", x=200, y=40)["mark_x"] == 200
    assert "within the picture" in line.mark(verdict, "defect", x=2000, y=40)["detail"]
    assert "good" in line.mark(verdict, "fine")["detail"]
    assert [one["id"] for one in line.verdicts(mark="defect")] == [verdict["id"]]
    table = pd.read_csv(io.StringIO(line.get("/verdicts.csv").text))
    assert table.iloc[0][["serial", "mark"]].tolist() == ["'=cmd()", "defect"]
    assert (
        line.put(f"/verdicts/{verdict['id']}/mark", data="null", headers={"Content-Type": "application/json"}).json()[
            "mark"
        ]
        is None
    )
    assert line.put("/verdicts/999999/mark", json={"mark": None}).status_code == 404
    samples = [
        sample for family in text_string_to_metric_families(line.get("/metrics").text) for sample in family.samples
    ]
    assert sum(sample.value for sample in samples if sample.name == "raysgl_verdicts_total") == len(table)


def test_too_much_load_is_refused_at_once_and_nothing_is_stored_for_it(line):
    before, address = len(line.verdicts()), ("127.0.0.1", int(line.base.rpartition(":")[2]))
    slow = [socket.create_connection(address) for _ in range(4 * psutil.cpu_count() + 8)]
    for one in slow:
        one.sendall(
            f"POST /inspect?token={line.token} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n".encode()
        )
    wait_for(lambda: "raysgl_refused_total 0.0" not in line.get("/metrics").text, 10)
    refused = line.post("/inspect", data=b"x")
    assert (refused.status_code, "verdict" in refused.json()) == (503, False)
    for one in slow:
        one.close()
    wait_for(lambda: line.post("/inspect", data=b"x").status_code == 200, 10)
    with ThreadPoolExecutor(4) as threads:
        answers = list(threads.map(lambda number: line.inspect(part(number)), range(12)))
    assert len({answer["id"] for answer in answers}) == 12 == len(line.verdicts()) - before - 1


def test_it_loads_no_heavy_library(line):
    loaded = " ".join(part.path for part in psutil.Process(line.process.pid).memory_maps())
    assert "numpy" in loaded
    assert not [name for name in ("/torch/", "/ray/", "/mlflow/") if name in loaded]


def test_a_full_disk_is_an_alarm_and_no_verdict(inspected):
    with serving(inspected.out, "--out", "line") as line:
        line.inspect(part(0))
        server = psutil.Process(line.process.pid)
        limits = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (Path("line/record.db-wal").stat().st_size, limits[1]))
        assert line.post("/inspect", data=part(1)).status_code == 503
        assert (line.get("/health").status_code, line.alarms()) == (503, {"record"})
        server.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert (line.inspect(part(1))["id"], line.alarms()) == (2, set())


def test_refusals(inspected, searched):
    Path("mine").mkdir()
    Path("mine/notes.txt").write_text("mine")
    for arguments, cause in [
        ({"out": "mine"}, "not a line"),
        ({}, "--out LINE"),
        ({"out": "line", "watch": "nowhere"}, "no folder"),
        ({"out": "line", "watch": "."}, "holds LINE"),
        ({"out": "line", "camera": "nothing.mp4"}, "video file"),
        ({"out": "line", "mqtt": "broker"}, "mqtt://"),
    ]:
        with pytest.raises(RaysglError, match=cause):
            raysgl.serve(inspected.out, **arguments)
    with pytest.raises(RaysglError, match="no run for defects"):
        raysgl.serve(searched.out, out="line")
    assert not Path("line").exists()
