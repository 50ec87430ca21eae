"""A real `raysgl serve`, and a client for it."""

import contextlib
import io
import os
import subprocess

import numpy as np
import requests
from PIL import ImageDraw

from examples.drawn_parts import draw_part
from tests.helpers import RAYSGL


def part(number, flaw="", *, stamped=False):
    """A new part's file. A stamp is harmless, and no training picture has one."""
    picture, file = draw_part(np.random.default_rng(1000 + number), flaw)[0], io.BytesIO()
    if stamped:
        ImageDraw.Draw(picture).rectangle((190, 62, 230, 84), (40, 110, 200))
    picture.save(file, "JPEG", quality=92)
    return file.getvalue()


class Line(requests.Session):
    def __init__(self, process):
        super().__init__()
        self.process, first_line = process, process.stdout.readline()
        assert first_line.startswith("Serving at http://127.0.0.1:"), first_line
        self.link = first_line.split()[-1]
        self.base, _, self.token = self.link.partition("/?token=")
        self.headers["Authorization"] = f"Bearer {self.token}"

    def request(self, method, path, **settings):
        return super().request(method, self.base + path, **{"timeout": 60} | settings)

    def inspect(self, picture, **query):
        answer = self.post("/inspect", data=picture, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def verdicts(self, **filters):
        return self.get("/verdicts", params={"limit": 100_000} | filters).json()["verdicts"]

    def mark(self, verdict, mark, **spot):
        return self.put(f"/verdicts/{verdict['id']}/mark", json={"mark": mark, **spot}).json()

    def alarms(self):
        return {alarm["kind"] for alarm in self.get("/health").json()["alarms"]}


@contextlib.contextmanager
def serving(*arguments, log=None, **environment):
    command = [*RAYSGL, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=log, text=True, env=os.environ | environment
    ) as process:
        try:
            yield Line(process)
        finally:
            process.terminate()
            process.wait(60)
