"""Machines that are not ours: a GPU that does not work, little memory, and a cluster that grows."""

import json
import os
import time
from pathlib import Path

import psutil
import pytest
import ray
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FakeMultiNodeProvider

import raysgl
from raysgl.compute import connection, devices, ray_private
from raysgl.compute.progress import Progress
from raysgl.compute.work import Task
from tests.compute.test_pool import pool_of
from tests.head import started_head
from tests.helpers import TINY_SEARCH, blobs, free_port, wait_for


def test_a_device_counts_once_a_kernel_has_run():
    assert devices.tried_device("cpu") == ("cpu", "")
    assert devices.tried_device("cuda:99").name == "cpu"
    assert devices.tried_device("cuda:99").problem


@pytest.mark.slow
def test_a_gpu_that_torch_cannot_use_leaves_the_work_to_every_core(cluster, capsys):
    if devices.usable_device().name == "cuda":
        pytest.skip("the GPU here works")

    def nap(device):
        time.sleep(0.2)
        return os.getpid()

    def processes():
        return {pid for _, pid in pool.map([Task(number, nap, (), gpu=True) for number in range(6)])}

    cluster.add_node(num_cpus=2, num_gpus=1)
    with pool_of(address=cluster.address) as pool:
        assert not pool.gpu_works()
        wait_for(lambda: len(processes()) == 2)
        assert pool.gpu_workers() == 0
    assert capsys.readouterr().err.count("torch cannot use the GPU") == 1


@pytest.mark.slow
def test_an_actor_is_replaced_after_a_cuda_error(cluster):
    def fails_once(mark, device):
        if not Path(mark).exists():
            Path(mark).write_text(str(os.getpid()))
            raise RuntimeError("CUDA error: an illegal memory access was encountered")
        return os.getpid()

    cluster.add_node(num_cpus=0, num_gpus=1)
    with pool_of(address=cluster.address) as pool:
        ((_, pid),) = pool.map([Task("only", fails_once, (os.path.abspath("mark"),), gpu=True)])
    assert isinstance(pid, int)
    assert pid != int(Path("mark").read_text())


@pytest.mark.parametrize(("gibibytes", "actors"), [(0.5, 1), (5, 5), (64, 16)])
def test_free_memory_caps_the_actors(gibibytes, actors, monkeypatch):
    monkeypatch.setattr(connection.joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(ray_private, "free_memory", lambda: int(gibibytes * 2**30))
    assert connection.cores_with_memory(Progress(quiet=True)) == actors


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "a-token-for-this-test-run")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")


def growing_cluster(port):
    """Ray's own test helper is not used, since it stops every Ray on the machine."""
    fake = (
        f"{FakeMultiNodeProvider.__module__}.{FakeMultiNodeProvider.__name__}"  # its own type needs an unshipped file
    )
    provider = {"type": "external", "module": fake, "use_node_id_as_ip": True, "launch_multiple": True}
    provider |= {"disable_node_updaters": True, "disable_launch_config_check": True}
    provider |= {"head_node_id": FAKE_HEAD_NODE_ID, "gcs_address": f"127.0.0.1:{port}"}
    kinds = {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "core": {"resources": {"CPU": 1}, "node_config": {}, "min_workers": 0, "max_workers": 5},
    }
    config = {"cluster_name": "growing", "max_workers": 5, "provider": provider, "auth": {}}
    config |= {"available_node_types": kinds, "head_node_type": "ray.head.default", "idle_timeout_minutes": 5}
    commands = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{name}_commands": [] for name in commands} | {"file_mounts": {}, "cluster_synced_files": []}
    Path("growing.json").write_text(json.dumps(config))
    return Path("growing.json").absolute()


@pytest.mark.slow
def test_rays_autoscaler_goes_from_no_node_to_three(token, tmp_path):
    def node():
        time.sleep(0.2)
        return ray.get_runtime_context().get_node_id()

    settings = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1", "RAY_enable_autoscaler_v2": "1"}
    settings |= dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), FAKE_HEAD_NODE_ID)
    options = ["--num-cpus", 0, "--autoscaling-config", growing_cluster(port := free_port())]
    with (
        started_head(tmp_path, *options, port=port, **settings) as head,
        pool_of(address=head.address, workers=3) as pool,
    ):
        wait_for(lambda: len({at for _, at in pool.map([Task(n, node, ()) for n in range(9)])}) == 3, 150)
        assert ray.cluster_resources()["CPU"] == 3


@pytest.mark.slow
def test_ray_client(token, tmp_path, searched):
    with started_head(tmp_path, "--num-cpus", 1, "--ray-client-server-port", port := free_port()):
        wait_for(lambda: any(each.laddr.port == port for each in psutil.net_connections()))
        result = raysgl.search(*blobs(), **TINY_SEARCH, address=f"ray://127.0.0.1:{port}", tracking=False)
    assert result.front.equals(searched.front)


def test_a_containers_limit_counts(monkeypatch):
    assert 0 < ray_private.free_memory() <= psutil.virtual_memory().total
    monkeypatch.setattr(ray_private.utils, "get_system_memory", lambda: 2**20)
    assert connection.cores_with_memory(Progress(quiet=True)) == 1
