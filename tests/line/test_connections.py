"""Folders, videos and cameras in; a webhook and a real Mosquitto out."""

import contextlib
import http.server
import io
import json
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from paho.mqtt import client as mqtt
from PIL import Image

import raysgl
from tests.helpers import contents, free_port, wait_for
from tests.line.lines import part, serving

SECRET = "hunter2-s3cret"


def files_with_the_secret():
    return [name for name, data in contents(Path("line")).items() if SECRET.encode() in data]


@contextlib.contextmanager
def web_server(port, **methods):
    handler = type("Handler", (http.server.BaseHTTPRequestHandler,), methods | {"log_message": lambda *_: None})
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def test_each_file_is_judged_once_across_kills_and_a_half_written_one_waits(inspected):
    inbox, whole = Path("inbox"), part(99)
    (inbox / "day 1").mkdir(parents=True)
    for number in range(60):
        (inbox / f"day 1/{number}.jpg").write_bytes(part(number))
    (inbox / "notes.txt").write_text("no picture")
    with serving(inspected.out, "--out", "line", "--watch", inbox) as line:
        token = line.token
        wait_for(line.verdicts)
        line.process.kill()
    with serving("line") as line:
        assert line.token == token
        (inbox / "slow.jpg").write_bytes(whole[:4000])
        wait_for(lambda: len(line.verdicts()) >= 60)
        time.sleep(1.5)
        (inbox / "slow.jpg").write_bytes(whole)
        (inbox / "day 1/0.jpg").touch()
        (inbox / "day 1/1.jpg").write_bytes(part(1, "stain"))
        before = contents(inbox)
        wait_for(lambda: len(line.verdicts()) >= 62)
        time.sleep(1)
        verdicts = line.verdicts()
    assert sorted(one["path"] for one in verdicts) == sorted([*(f"day 1/{n}.jpg" for n in [1, *range(60)]), "slow.jpg"])
    assert "unusable" not in {one["verdict"] for one in verdicts}
    assert contents(inbox) == before


def test_a_video_is_judged_frame_by_frame_by_score_and_by_a_line(inspected):
    video = cv2.VideoWriter("clip.avi", cv2.VideoWriter_fourcc(*"FFV1"), 10, (420, 336))
    for number, flaw in enumerate(["", "stain", ""]):
        video.write(np.asarray(Image.open(io.BytesIO(part(number, flaw))))[..., ::-1])
    video.release()
    scores = raysgl.score(inspected.out, "clip.avi", maps="maps", report="clip.html", workers=0).scores
    assert scores["path"].tolist() == ["clip.avi#0", "clip.avi#1", "clip.avi#2"]
    assert (scores["score"].idxmax(), len(list(Path("maps").iterdir()))) == (1, 3)
    for arguments in ([inspected.out, "--out", "line", "--camera", "clip.avi"], ["line"]):
        with serving(*arguments) as line:
            wait_for(lambda: len(line.verdicts()) >= 3)
            time.sleep(0.5)
            assert [one["score"] for one in line.verdicts()][::-1] == pytest.approx(scores["score"].tolist())


def test_a_camera_is_missed_and_found_again_and_no_secret_is_kept(inspected):
    port, hook, frame, received, is_on = free_port(), free_port(), part(0), [], threading.Event()

    def stream(request):
        request.send_response(200)
        request.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        request.end_headers()
        with contextlib.suppress(OSError):
            while is_on.is_set():
                header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(frame)}\r\n\r\n"
                request.wfile.write(header.encode() + frame + b"\r\n")
                time.sleep(0.003)

    def take(request):
        received.append(json.loads(request.rfile.read(int(request.headers["Content-Length"])))["id"])
        request.send_response(204)
        request.end_headers()

    camera, webhook = f"http://admin:{SECRET}@127.0.0.1:{port}/live", f"http://127.0.0.1:{hook}/hooks/{SECRET}"
    with (
        open("log.txt", "w") as log,
        serving(inspected.out, "--out", "line", "--camera", camera, "--webhook", webhook, log=log) as line,
        web_server(port, do_GET=stream),
    ):
        wait_for(lambda: "camera" in line.alarms())
        is_on.set()
        wait_for(lambda: line.get("/health").json()["skipped_frames"] and "sink" in line.alarms())
        assert "camera" not in line.alarms()
        shown = "".join(line.get(path).text for path in ("/", "/health", "/metrics", "/verdicts.csv", "/api/state"))
        is_on.clear()
        with web_server(hook, do_POST=take):
            wait_for(lambda: received == list(range(1, len(line.verdicts()) + 1)))
    assert SECRET not in shown + Path("log.txt").read_text()
    assert not files_with_the_secret()


@contextlib.contextmanager
def rtsp_camera(port):
    """MediaMTX, which plays an H.264 clip of its own where nobody publishes."""
    if not (program := shutil.which("mediamtx")):
        pytest.skip("MediaMTX is not installed")
    settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [{"user": "admin", "pass": SECRET, "permissions": [{"action": "read"}]}],
        "paths": {"live": {"alwaysAvailable": True, "alwaysAvailableTracks": [{"codec": "H264"}]}},
    }
    Path("mediamtx.yml").write_text(json.dumps(settings))
    with subprocess.Popen([program, "mediamtx.yml"]) as camera:
        try:
            yield camera
        finally:
            camera.kill()


@pytest.mark.slow
def test_an_rtsp_camera_that_freezes_is_an_alarm_and_is_found_again(inspected):
    port = free_port()
    address = f"rtsp://admin:{SECRET}@127.0.0.1:{port}/live"
    with open("log.txt", "w") as log, serving(inspected.out, "--out", "line", "--camera", address, log=log) as line:
        with rtsp_camera(port) as camera:
            wait_for(line.verdicts)
            camera.send_signal(signal.SIGSTOP)
            wait_for(lambda: "camera" in line.alarms())
        judged = len(line.verdicts())
        with rtsp_camera(port):
            wait_for(lambda: len(line.verdicts()) > judged and "camera" not in line.alarms())
        verdicts = line.verdicts()
    assert {(one["camera"], one["verdict"]) for one in verdicts} == {(f"rtsp://127.0.0.1:{port}/live", "unusable")}
    assert SECRET not in Path("log.txt").read_text()
    assert not files_with_the_secret()


@contextlib.contextmanager
def mosquitto(port):
    if not (program := shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")):
        pytest.skip("Mosquitto is not installed")
    Path("mosquitto.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with subprocess.Popen([program, "-c", "mosquitto.conf"], stderr=subprocess.PIPE) as broker:
        try:
            wait_for(lambda: b"running" in broker.stderr.readline(), 10)
            yield
        finally:
            broker.terminate()


def test_a_broker_gets_what_it_missed_after_a_restart_too(inspected):
    port, received = free_port(), []
    with serving(inspected.out, "--out", "line", "--mqtt", f"mqtt://127.0.0.1:{port}/hall/1") as line:
        missed = [line.inspect(part(number))["id"] for number in range(3)]
        wait_for(lambda: "sink" in line.alarms())
    with mosquitto(port):
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.on_message = lambda _, __, message: received.append(json.loads(message.payload)["id"])
        client.connect("127.0.0.1", port)
        client.subscribe("hall/1", qos=1)
        client.loop_start()
        with serving("line") as line:
            new = line.inspect(part(3))["id"]
            wait_for(lambda: len(received) >= 4)
        client.loop_stop()
    assert received == [*missed, new]
