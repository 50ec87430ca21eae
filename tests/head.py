"""A Ray head from cluster/head.sh, on free ports."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import psutil

from tests.drivers import alive
from tests.helpers import ROOT, free_port, wait_for


@contextlib.contextmanager
def started_head(state, *options, port=None, **settings):
    port, dashboard = port or free_port(), free_port()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"RAYSGL_HEAD_STATE": str(state), "PATH": path} | settings
    options = ["--port", port, "--dashboard-port", dashboard, *options]
    subprocess.run([ROOT / "cluster/head.sh", "start", *map(str, options)], env=env, check=True)
    process = psutil.Process(int((state / "pid").read_text()))
    try:
        yield SimpleNamespace(address=f"127.0.0.1:{port}", dashboard=dashboard, env=env, process=process)
    finally:
        family = process.children(recursive=True)
        subprocess.run([ROOT / "cluster/head.sh", "stop"], env=env, check=True)
        if "RAY_FAKE_CLUSTER" in settings:  # the fake provider's nodes outlive their head
            for member in alive(family):
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
        wait_for(lambda: not alive(family), 30)
