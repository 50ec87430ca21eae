"""cluster/head.sh and `ray job`, as docs/cluster.md has them, and the files that cannot be run here."""

import json
import subprocess
import tomllib
from pathlib import Path

import kubernetes_validate
import numpy as np
import psutil
import pytest
import yaml
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.runtime_env import RuntimeEnv

import raysgl
from examples.drawn_parts import draw_product
from raysgl.cleaning.options import CleanOptions
from raysgl.config import read_config
from raysgl.searching.options import SearchOptions
from tests.drivers import SEARCH, actors, alive, assert_logged_once, assert_same, done_in, runs_of
from tests.head import started_head
from tests.helpers import ROOT, SMALL_PARTS, blobs, flags, run, wait_for


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    """Gives a function that runs `ray job …` on a head."""
    with started_head(tmp_path_factory.mktemp("head"), "--num-gpus", 2) as started:

        def job(verb, *args, **settings):
            command = ["ray", "job", verb, "--address", f"http://127.0.0.1:{started.dashboard}", *map(str, args)]
            return subprocess.run(command, env=started.env | settings, cwd=ROOT, capture_output=True, timeout=600)

        job.process = started.process
        yield job


def submit(head, *args, options=()):
    return head("submit", *options, "--working-dir", ".", "--", "python", "-m", "raysgl", "search", *args)


def test_the_documented_job(head, server, tmp_path):
    done = submit(head, "--config", "jobs/digits.yaml", "--out", tmp_path / "run", "--tracking-uri", server.uri)
    assert done.returncode == 0, done.stdout
    assert b"Joining Ray" in done.stdout
    assert b"\r" not in done.stdout
    assert len(runs_of(server.uri)) == 1 + 14 + 14 * 10


@pytest.mark.slow
def test_negatives_two_gpus_and_a_killed_actor(head, tmp_path):
    features, names = blobs([120] * 5)
    np.savez("data.npz", features=features[:480], category=names[:480])
    np.savez("negatives.npz", features=features[480:])
    options = {
        "negatives": tmp_path / "negatives.npz",
        "generations": 6,
        "population": 12,
        "methods": "ensemble,adae-oe",
        "tracking": False,
    }
    args = [tmp_path / "data.npz", "--out", tmp_path / "run", *flags(options)]
    submit(head, *args, options=["--no-wait", "--submission-id", "killed"])
    wait_for(lambda: done_in("search"))
    wait_for(lambda: actors(head.process))[0].kill()
    assert b"succeeded" in head("logs", "killed", "--follow").stdout + head("status", "killed").stdout
    workers = json.loads(Path("run/summary.json").read_text())["workers"]
    assert {tuple(worker["gpus"]) for worker in workers if "measure" in worker["tasks"]} == {("0",), ("1",)}
    assert sum(bool(worker["gpus"]) for worker in workers) == 3
    raysgl.search("data.npz", out="alone", workers=0, **options)
    assert_same("run", Path("alone"))


@pytest.mark.slow
def test_the_defects_job_survives_a_killed_actor_and_resumes(head, server, tmp_path):
    for name, metal in {"steel": (176, 182, 190), "brass": (200, 160, 70)}.items():
        draw_product(Path("products", name), 12, 1, metal=metal)
    options = SMALL_PARTS | {"generations": 2, "methods": "ensemble,knn", "cache_dir": tmp_path / "cache"}
    args = [tmp_path / "products", "--config", "jobs/defects.yaml", "--out", tmp_path / "run", *flags(options)]
    submit(head, *args, "--tracking-uri", server.uri, options=["--no-wait", "--submission-id", "defects"])
    wait_for(lambda: done_in("search"))
    wait_for(lambda: actors(head.process))[0].kill()
    assert b"succeeded" in head("logs", "defects", "--follow").stdout + head("status", "defects").stdout
    workers = json.loads(Path("run/summary.json").read_text())["workers"]
    assert {tuple(worker["gpus"]) for worker in workers if "validate" in worker["tasks"]} == {("0",), ("1",)}
    raysgl.search("products", out="alone", workers=0, tracking=False, **options)  # with the cache's timings
    assert_same("run", Path("alone"))

    for path in [Path("run/summary.json"), next(Path("run").glob("journal/tested-*"))]:
        path.unlink()
    done = submit(head, *args, "--tracking-uri", server.uri, "--workers", 0)
    assert b"Training: 2 models" in done.stdout
    assert_same("run", Path("alone"))
    assert len(runs_of(server.uri)) == 1 + 2 + 2 * 2


def test_the_head_needs_its_token_and_listens_on_loopback(head):
    assert head("list", RAY_AUTH_TOKEN="wrong").returncode != 0
    ports = [
        c.laddr
        for process in alive(head.process.children(recursive=True))
        for c in process.net_connections()
        if c.status == "LISTEN"
    ]
    assert {port.ip for port in ports} - {"::ffff:127.0.0.1", "::1"} == {"127.0.0.1"}, ports


@pytest.mark.parametrize(("out", "remedy"), [("runs/x", b"--out /shared"), (None, b"--tracking-uri http")])
def test_nothing_is_left_in_the_working_directory_and_the_job_fails(out, remedy, head, tmp_path):
    done = submit(head, "digits", "--out", out or tmp_path / "run")
    assert done.returncode != 0
    assert remedy in done.stdout


@pytest.mark.slow
def test_a_stopped_job_is_marked_killed_and_resumes(head, server, photos, undisturbed, tmp_path):
    args = [photos, "--out", tmp_path / "run", *SEARCH, "--tracking-uri", server.uri]
    submit(head, *args, options=["--no-wait", "--submission-id", "stopped"])
    wait_for(lambda: Path("run/raysgl-run.json").exists() and runs_of(server.uri))
    ours = [
        p
        for p in head.process.children(recursive=True)
        if alive([p]) and {"raysgl", "raysgl.runs.tracking.helper"} & set(p.cmdline())
    ]
    head("stop", "stopped")
    assert not [process.cmdline() for process in alive(psutil.wait_procs(ours, timeout=10)[1])]
    assert ours
    assert {run.info.status for run in runs_of(server.uri) if run.data.tags["level"] == "run"} == {"KILLED"}
    run("search", *args, "--workers", 0)
    assert_same("run", undisturbed)
    assert_logged_once(server.uri)


def loaded(name):
    return yaml.safe_load((ROOT / name).read_text())


@pytest.mark.parametrize(
    ("name", "command"),
    [("digits", SearchOptions), ("paper", SearchOptions), ("defects", SearchOptions), ("clean", CleanOptions)],
)
def test_job_files_hold_valid_options(name, command):
    given = read_config(ROOT / f"jobs/{name}.yaml", command)
    assert len(given) == len(loaded(f"jobs/{name}.yaml"))
    assert given.pop("data")
    assert command.parse(given).experiment != "raysgl"


def test_the_runtime_environment_lists_our_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = {
        name for name in project["dependencies"] + project["optional-dependencies"]["s3"] if not name.startswith("ray[")
    }
    assert set(RuntimeEnv(**loaded("jobs/runtime-env.yaml")).pip_config()["packages"]) == wanted


def test_the_machines_file_fits_rays_schema():
    config = prepare_config(loaded("cluster/machines.yaml"))
    validate_config(config)
    assert config["auth_mode"] == "token"


def test_the_rayjob_fits_the_autoscaler_and_kubernetes():
    spec = loaded("cluster/rayjob.yaml")["spec"]["rayClusterSpec"]
    for group in [spec["headGroupSpec"], *spec["workerGroupSpecs"]]:
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **group["template"]}
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)
    workers = _derive_autoscaling_config_from_ray_cr({"metadata": {"name": "a", "namespace": "b"}, "spec": spec})[
        "available_node_types"
    ]["gpu"]
    assert (workers["resources"]["GPU"], workers["min_workers"], workers["max_workers"]) == (1, 0, 8)
    assert (spec["authOptions"]["mode"], spec["headGroupSpec"]["serviceType"]) == ("token", "ClusterIP")


def test_the_rayjob_can_write_to_its_claim_and_reach_mlflow():
    job = loaded("cluster/rayjob.yaml")["spec"]
    groups = [job["rayClusterSpec"]["headGroupSpec"], *job["rayClusterSpec"]["workerGroupSpecs"]]
    (group_id,) = {group["template"]["spec"]["securityContext"]["fsGroup"] for group in groups}
    assert f"--uid {group_id} " in (ROOT / "cluster/Dockerfile").read_text()
    allowed = loaded("mlflow/compose.yaml")["services"]["mlflow"]["environment"]["MLFLOW_SERVER_ALLOWED_HOSTS"]
    assert job["entrypoint"].rpartition("http://")[2] in allowed.rstrip("}").split(",")
