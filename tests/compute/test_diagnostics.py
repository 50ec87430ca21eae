"""What is kept after a failure, what is left after an interrupt, and the adapters of private APIs."""

import os
import signal
from pathlib import Path

import pytest
import ray
from ray import tune

from raysgl.compute import ray_private
from raysgl.compute.pool import open_pool
from raysgl.compute.progress import Progress
from raysgl.compute.work import Task
from raysgl.options import MachineOptions
from tests.drivers import Driver, alive
from tests.helpers import wait_for


def test_a_workers_traceback_and_rays_logs_are_kept(capsys):
    Path("run").mkdir()
    with open_pool(MachineOptions.parse({"workers": 1}), Progress(), "run") as pool:
        ((_, failure),) = pool.map([Task("division", divmod, (1, 0))])
        assert ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"
    (folder,) = Path("run").iterdir()
    assert failure.message.startswith("ZeroDivisionError")
    assert "Traceback" in (folder / "tracebacks.txt").read_text()
    assert (folder / "ray/raylet.out").exists()
    assert f"Kept tracebacks and Ray's logs in {folder}" in capsys.readouterr().err.replace(f"{os.getcwd()}/", "")


@pytest.mark.parametrize("signals", [[signal.SIGTERM], [signal.SIGINT, signal.SIGINT]], ids=["term", "twice"])
def test_an_interrupt_while_ray_starts_leaves_nothing(signals, photos):
    driver = Driver(photos, "--no-tracking")
    command = wait_for(
        lambda: [word for child in driver.process.children() for word in child.cmdline() if "/session_" in word]
    )
    family = driver.process.children(recursive=True)
    for number in signals:
        driver.process.send_signal(number)
    assert driver.process.wait(60) == 130
    assert "Interrupted" in driver.log.read_text()
    assert not Path("/" + command[0].partition("/")[2].partition("/session_")[0]).exists()
    assert not alive(family)


def test_a_tune_space_is_flattened_and_nested_again():
    constants, domains, grids = ray_private.flatten_space({"a": {"b": tune.uniform(0, 1)}, "c": tune.grid_search([1])})
    assert (list(domains), list(grids)) == (["a/b"], ["c"])
    assert ray_private.nest({"a/b": 1, **constants})["a"] == {"b": 1}
