"""Real servers, on loopback. Each is stopped by its own process id."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drivers import SEARCH
from tests.helpers import ROOT, answers, free_port, photo_folder, run, wait_for


class TrackingServer:
    """mlflow/server.sh, with its own PostgreSQL."""

    def __init__(self, state):
        self.state, self.port, self.process = state, free_port(), None
        self.uri = f"http://127.0.0.1:{self.port}"

    def start(self):
        if self.process is None:
            settings = {"RAYSGL_MLFLOW_STATE": str(self.state), "MLFLOW_PORT": str(self.port), "MLFLOW_WORKERS": "1"}
            path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
            with open(self.state / "log", "a") as log:
                self.process = subprocess.Popen(
                    [ROOT / "mlflow/server.sh"], env=os.environ | settings | path, stdout=log, stderr=log
                )
            wait_for(lambda: answers(f"{self.uri}/health") or self.process.poll() is not None)
            assert self.process.poll() is None, (self.state / "log").read_text()
        return self

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait(60)
            self.process = None


@pytest.fixture(scope="session")
def stopped_or_running_server(tmp_path_factory):
    if not (shutil.which("initdb") or list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        pytest.skip("PostgreSQL is not installed")
    server = TrackingServer(tmp_path_factory.mktemp("mlflow"))
    yield server
    server.stop()


@pytest.fixture
def server(stopped_or_running_server):
    return stopped_or_running_server.start()


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """SeaweedFS, and the environment that points at it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS (weed) is not installed")
    import s3fs

    ports = {
        f"-{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        "weed",
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
    ]
    command += [f"-dir={tmp_path_factory.mktemp('s3')}", "-master.volumeSizeLimitMB=32", "-volume.max=30"]
    identities = [
        {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]},
        {"name": "anonymous", "actions": ["Read:bucket", "List:bucket"]},
    ]
    (config := tmp_path_factory.mktemp("s3") / "identities.json").write_text(json.dumps({"identities": identities}))
    command.append(f"-s3.config={config}")
    url = f"http://127.0.0.1:{ports['-s3.port']}"
    settings = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_ENDPOINT_URL": url,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for key, value in (
            settings | {"AWS_EC2_METADATA_DISABLED": "true", "WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        ).items():
            patch.setenv(key, value)
        process = subprocess.Popen(
            [*command, *(f"{flag}={port}" for flag, port in ports.items())], stderr=subprocess.DEVNULL
        )
        try:
            wait_for(lambda: process.poll() is not None or answers(f"{url}/healthz"))
            assert process.poll() is None, "SeaweedFS ended as it started"
            fs = s3fs.S3FileSystem(use_listings_cache=False)
            fs.mkdir("bucket")
            fs.pipe("bucket/first", b"1")  # makes the volume; many first writes at once would wait on each other
            yield fs
        finally:
            process.kill()
            process.wait()


@pytest.fixture
def cluster(monkeypatch):
    """A head without cores. Tests add the nodes."""
    import ray
    from ray.cluster_utils import Cluster

    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token-for-this-test-run")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 6}
    cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, "_system_config": quick}
    )
    yield cluster
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return photo_folder(tmp_path_factory.mktemp("photos"), tuple("abcdef"), 150)


@pytest.fixture(scope="session")
def undisturbed(photos, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    run("search", photos, "--out", out, *SEARCH, "--workers", 0, "--no-tracking")
    return out
