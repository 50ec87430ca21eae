import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import ray
from ray._raylet import AuthenticationTokenLoader

import raysgl
from raysgl.compute import actors, ray_private
from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.compute.work import Failure, Task
from raysgl.options import MachineOptions
from tests.drivers import Driver, alive, assert_same
from tests.helpers import ROOT, TINY_SEARCH, blobs, free_port, photo_folder, wait_for


def pool_of(**options):
    return open_pool(MachineOptions.parse(options), Progress())


def test_two_embedded_workers_give_the_same_run(photos, undisturbed):
    assert len(Driver(photos, "--workers", 2, "--no-tracking").finish()["workers"]) == 2
    assert_same("run", undisturbed)


def test_one_process_starts_ray_twice():
    for _ in range(2):
        with pool_of(workers=1) as pool:
            ((_, worker),) = pool.map([Task("pid", os.getpid, ())])
            assert ray.is_initialized()
            assert worker != os.getpid()


def test_the_token_is_right_though_a_thread_reads_it_as_soon_as_it_is_forgotten(monkeypatch):
    Path("token").write_text("the-users-own")
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(Path("token").absolute()))
    loader, forget = AuthenticationTokenLoader.instance(), AuthenticationTokenLoader.reset_cache

    def forget_and_read_at_once(self):
        forget(self)
        loader.get_raw_token()

    monkeypatch.setattr(AuthenticationTokenLoader, "reset_cache", forget_and_read_at_once)
    with ray_private.token_read_afresh(default="ours"):
        assert loader.get_raw_token() == "ours"
    assert loader.get_raw_token() == "the-users-own"
    forget(loader)


def test_an_embedded_ray_that_refuses_its_driver_is_started_again(monkeypatch):
    folders, init_in = [], ray_private.init_in

    def init_with_a_stale_token_at_first(folder, **settings):
        if not folders:
            with monkeypatch.context() as patch:
                patch.setenv("RAY_AUTH_TOKEN", "an-earlier-rays")
                assert AuthenticationTokenLoader.instance().get_raw_token() == "an-earlier-rays"
        folders.append(folder)
        init_in(folder, **settings)

    monkeypatch.setattr(ray_private, "init_in", init_with_a_stale_token_at_first)
    with pool_of(workers=1) as pool:
        assert dict(pool.map([Task("sum", sum, ([1, 2],))])) == {"sum": 3}
        refused, _ = folders
        assert not Path(refused).exists()
        assert not [child for child in alive(psutil.Process().children()) if refused in str(child.cmdline())]


def test_two_declared_gpus_share_every_generation_and_hold_no_svm(cluster, searched):
    cluster.add_node(num_cpus=1, num_gpus=2)
    ray.init(cluster.address)
    result = raysgl.search(*blobs(), **TINY_SEARCH, tracking=False)
    *_, first, second = workers = sorted(result.summary["workers"], key=lambda worker: worker["gpus"])
    assert [worker["gpus"] for worker in workers] == [[], ["0"], ["1"]]
    assert first["tasks"]["measure"] == second["tasks"]["measure"] == TINY_SEARCH["generations"]
    assert (
        workers[0]["tasks"]["run_trials"] == first["tasks"]["run_trials"] + second["tasks"]["run_trials"]
    )  # two methods each
    assert result.front.equals(searched.front)
    assert ray.is_initialized()


def test_scheduling(cluster):
    def nap(seconds, device=None):
        time.sleep(seconds)
        return ray.get_gpu_ids()

    cluster.add_node(num_cpus=1, num_gpus=1)
    ray.init(cluster.address)
    with pool_of(gpus=2, gpus_per_worker=0.5) as pool:
        assert [key for key, _ in pool.map([Task(cost, nap, (0,), cost) for cost in (1, 3, 2)])] == [3, 2, 1]

        # Two actors share the GPU. A node with three more joins, and one of those is used.
        assert pool.gpu_workers() == 2
        cluster.add_node(num_cpus=0, num_gpus=3)
        wait_for(
            lambda: list(pool.map([Task(n, nap, (0.2,), gpu=True) for n in range(8)])) and len(pool.workers()) == 5
        )
        assert ray.available_resources()["GPU"] == 2

        # The GPUs go back while the last CPU work still runs.
        for key, _ in pool.map(
            [Task("gpu", nap, (0,), gpu=True), Task("cpu", nap, (3,), 2), Task("later", nap, (0,))], last=True
        ):
            if key == "cpu":
                assert ray.available_resources()["GPU"] == 4


@pytest.mark.slow
def test_work_that_kills_every_worker_is_given_up(cluster):
    cluster.add_node(num_cpus=1)
    with pool_of(address=cluster.address) as pool:
        outcomes = dict(pool.map([Task("bad", os._exit, (1,), 2), Task("good", abs, (-1,))]))
    assert isinstance(outcomes["bad"], Failure)
    assert outcomes["good"] == 1


def test_a_request_that_cannot_be_met_is_reported(cluster, monkeypatch, capsys):
    monkeypatch.setattr(actors, "NOTICE", 1)
    with pytest.raises(raysgl.RaysglError, match="No worker got a core in 3 s"):
        raysgl.search(*blobs(), address=cluster.address, gpus=4, wait=3, tracking=False)
    said = capsys.readouterr().err
    assert "no GPU" in said
    assert "Waiting for a free core" in said


@pytest.mark.slow
def test_two_jobs_share_one_core_and_one_gpu(cluster, photos, undisturbed):
    cluster.add_node(num_cpus=1, num_gpus=1)
    for driver in [Driver(photos, "--address", cluster.address, "--no-tracking", out=name) for name in ("one", "two")]:
        driver.finish()
        assert_same(driver.out, undisturbed)


def test_a_worker_that_cannot_see_data_says_so(cluster):
    cluster.add_node(num_cpus=1)
    photo_folder(Path("private"), count=1)
    with pytest.raises(raysgl.RaysglError, match="A worker cannot see DATA"):  # to each process, this is its own folder
        os.chdir("private")
        raysgl.embed("/proc/self/cwd", backbone="pixels", address=cluster.address, cache_dir="../empty")


def test_a_dead_address_is_reported_at_once():
    with pytest.raises(raysgl.RaysglError, match=r"Cannot join Ray at 127\.0\.0\.1:\d+"):
        raysgl.search(*blobs(), address=f"127.0.0.1:{free_port()}", tracking=False)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_python_functions_change_no_global_state(workers):
    script = ROOT / "tests/service/global_state.py"
    photo_folder(Path("photos"), count=9)
    assert subprocess.check_output([sys.executable, script, str(workers)], text=True) == "[]\n"
