"""Tables of URLs, against a server of our own that misbehaves as real ones do."""

import http.server
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import raysgl
from raysgl.data.pixels import images
from tests.helpers import free_port, picture, save, serving


def handler(together=None):
    data, asked = save(picture(0, 0), Path("a.png")).read_bytes(), Counter()

    class Handler(http.server.SimpleHTTPRequestHandler):
        protocol_version, times = "HTTP/1.1", []

        def do_HEAD(self):
            if together:
                together.wait(20)
            self.answer({"/only-get": 405, "/no-head": 404}.get(self.path) or self.status())

        def do_GET(self):
            if self.answer(self.status()) != 200:
                return
            if self.path == "/cut" or (self.path == "/cut-once" and asked[self.path] == 2):
                self.close_connection = True
                self.wfile.write(data[:100])
            elif self.path in ("/chunked", "/endless"):
                try:
                    for _ in range(1 if self.path == "/chunked" else 10**9):
                        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
                    self.wfile.write(b"0\r\n\r\n")
                except OSError:
                    self.close_connection = True
            else:
                self.wfile.write(data)

        def status(self):
            asked[self.path] += 1
            if self.path == "/busy":
                self.times.append(time.monotonic())
                return 429 if asked[self.path] == 1 else 200
            if self.path == "/slow":
                return 408 if asked[self.path] < 3 else 200
            return {"/gone": 404, "/private": 403}.get(self.path, 200)

        def answer(self, status):
            self.send_response(status)
            if status in (408, 429):
                self.send_header("Retry-After", "1" if status == 429 else "0.1")
            if self.path in ("/chunked", "/endless"):
                self.send_header("Transfer-Encoding", "chunked")
            else:
                self.send_header("Content-Length", str(len(data) * (status == 200)))
            self.end_headers()
            return status

    return Handler


def test_a_bad_link_is_a_skipped_row_with_its_cause(monkeypatch):
    monkeypatch.setattr(images, "MAX_FILE_BYTES", 2**20)
    with serving(".", server := handler()) as url:
        names = [
            "plain",
            "chunked",
            "busy",
            "only-get",
            "gone",
            "private",
            "cut",
            "endless",
            "cut-once",
            "slow",
            "no-head",
        ]
        links = [*(f"{url}/{name}" for name in names), f"http://127.0.0.1:{free_port()}/dead"]
        Path("list.csv").write_text("\n".join(["url", *links]))
        result = raysgl.embed("list.csv", out="f.npz", backbone="pixels", workers=0, quiet=True)
    reasons = {path.rpartition("/")[2]: reason for path, reason in result.skipped.to_numpy()}
    expected = {"gone": "404", "private": "403", "cut": "no answer", "endless": "over 1 MiB", "dead": "refused"}
    assert {name: words for name, words in expected.items() if words in reasons[name]} == expected
    assert result.summary["images"] == 7
    assert server.times[1] - server.times[0] >= 1


def test_rows_are_asked_for_side_by_side():
    with serving(".", handler(threading.Barrier(4))) as url:  # it answers only to four at once
        Path("list.csv").write_text("\n".join(["url", *(f"{url}/{number}" for number in range(8))]))
        assert raysgl.inspect(f"{Path('list.csv')}").summary["images"] == 8


def test_a_table_that_is_not_there():
    with serving(".") as url, pytest.raises(raysgl.RaysglError, match="HTTP 404"):
        raysgl.inspect(f"{url}/list.csv")


def test_a_listing_gives_the_names_that_people_wrote():
    for name in ("café noir/a b.png", "dog/50%.png"):
        save(picture(0, len(name)), Path("web", name))
    with serving("web") as url:
        raysgl.embed(f"{url}/", out="f.npz", backbone="pixels", workers=0, quiet=True)
    assert np.load("f.npz")["category"].tolist() == ["café noir", "dog"]
