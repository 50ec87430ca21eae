import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.drivers import SEARCH, STAGES, Driver, actors, alive, assert_logged_once, assert_same, done_in, runs_of
from tests.helpers import ROOT, run, wait_for
from tests.line.lines import part, serving

slow = pytest.mark.slow


def test_an_actor_is_killed_in_each_stage(photos, undisturbed, server):
    driver = Driver(photos, "--workers", 1, "--tracking-uri", server.uri)
    for stage in STAGES:
        driver.reach(stage)
        wait_for(lambda: actors(driver.process))[0].kill()
    assert len(driver.finish()["workers"]) == 4
    assert_same("run", undisturbed)
    assert_logged_once(server.uri)


@slow
def test_a_node_is_removed_and_another_added(photos, undisturbed, server, cluster):
    node = cluster.add_node(num_cpus=2)
    driver = Driver(photos, "--address", cluster.address, "--tracking-uri", server.uri).reach("search")
    cluster.remove_node(node, allow_graceful=False)
    cluster.add_node(num_cpus=1)
    driver.finish()
    assert "A worker was lost" in driver.log.read_text()
    assert_same("run", undisturbed)
    assert_logged_once(server.uri)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=slow)])
def test_the_driver_is_killed_in_each_stage(workers, photos, undisturbed, server):
    options = ("--workers", workers, "--tracking-uri", server.uri)
    for stage in STAGES:
        driver = Driver(photos, *options).reach(stage)
        family = driver.process.children(recursive=True)
        driver.process.kill()
        driver.process.wait()
        # Ray's two agents try for 60 s to report the node's death before they end.
        wait_for(lambda family=family: not alive(family), 90)
    left = 12 - done_in("evaluate")
    driver = Driver(photos, *options)
    assert driver.finish()["candidates_trained"] == 0
    assert "900 images are in the cache" in driver.log.read_text()
    assert f"Evaluation: {left} models" in driver.log.read_text()
    assert_same("run", undisturbed)
    assert_logged_once(server.uri)


@pytest.mark.slow
def test_ctrl_c_and_a_second_driver(photos, undisturbed, server):
    driver = Driver(photos, "--tracking-uri", server.uri).reach("search")
    family = driver.process.children(recursive=True)
    listening = [c.laddr.ip for p in alive(family) for c in p.net_connections() if c.status == "LISTEN"]
    assert listening
    assert set(listening) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    driver.process.suspend()
    assert "Another raysgl" in run("search", photos, "--out", "run", *SEARCH, check=False).stderr
    driver.process.resume()
    driver.process.send_signal(signal.SIGINT)
    assert driver.process.wait(20) == 130
    wait_for(lambda: not alive(family), 5)
    usual = ("Read", "Starting Ray", "Embedding", "Search", "Error: Interrupted")
    assert [line for line in driver.log.read_text().split("\n") if line and not line.startswith(usual)] == []
    assert [run.info.status for run in runs_of(server.uri)] == ["KILLED"]
    Driver(photos, "--workers", 0, "--tracking-uri", server.uri).finish()
    assert_same("run", undisturbed)
    assert_logged_once(server.uri)


@slow
def test_the_server_is_down_until_the_end(photos, undisturbed, server):
    options = ("--workers", 0, "--tracking-uri", server.uri.replace("//", "//me:s3cr3t@"))
    driver = Driver(photos, *options).reach("embed")
    driver.process.suspend()
    server.stop()
    driver.process.resume()
    driver.finish()
    assert_same("run", undisturbed)
    assert "logs them later" in driver.log.read_text()
    server.start()
    assert not [path for path in [driver.log, *Path("run").rglob("*.*")] if b"s3cr3t" in path.read_bytes()]
    Driver(photos, *options).finish()
    assert_logged_once(server.uri)
    assert "s3cr3t" not in str([run.to_dictionary() for run in runs_of(server.uri)])


@slow
def test_the_server_is_down_for_a_while(photos, undisturbed, server):
    driver = Driver(photos, "--workers", 0, "--tracking-uri", server.uri).reach("search")
    driver.process.suspend()
    server.stop()
    driver.process.resume()
    driver.reach("evaluate").process.suspend()
    time.sleep(3)
    server.start()
    driver.process.resume()
    driver.finish()
    assert_same("run", undisturbed)
    assert_logged_once(server.uri)


def test_the_disk_fills(photos, undisturbed):
    os.mkdir("run")
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "tmpfs", "run"], capture_output=True).returncode:
        pytest.skip("cannot mount a small disk here")
    try:
        driver = Driver(photos, "--workers", 0, "--no-tracking")
        assert driver.process.wait(120) == 1
        assert driver.log.read_text().splitlines()[-1].endswith("No space left on device.")
        for path in Path("run").glob("models/*"):
            assert path.read_bytes() == (undisturbed / "models" / path.name).read_bytes()
        subprocess.run(["mount", "-o", "remount,size=100m", "run"], check=True)
        assert Driver(photos, "--workers", 0, "--no-tracking").finish()["candidates_trained"] == 0
        assert_same("run", undisturbed)
    finally:
        subprocess.run(["umount", "run"], check=True)


@slow
def test_four_commands_on_a_fresh_embedded_store(photos):
    for driver in [Driver(photos, "--workers", 0, out=f"run{number}") for number in range(4)]:
        driver.finish()
        assert_logged_once(f"sqlite:///{Path.cwd()}/mlflow.db", driver.out.name)


@slow
def test_a_line_loses_no_picture_with_a_node(inspected, cluster):
    node = cluster.add_node(num_cpus=1)
    Path("inbox").mkdir()
    options = ["--config", ROOT / "jobs/line.yaml", "--address", cluster.address, "--watch", "inbox"]
    with serving(inspected.out, "--out", "line", *options) as line, ThreadPoolExecutor(4) as cameras:
        first = line.inspect(part(0))
        cluster.remove_node(node, allow_graceful=False)
        answers = cameras.map(line.inspect, [part(0)] * 8)
        cluster.add_node(num_cpus=1)
        assert [answer["score"] for answer in answers] == [first["score"]] * 8
