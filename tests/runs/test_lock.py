"""A review holds the run for a moment after each decision, and a command may start just then."""

import threading
from pathlib import Path

import filelock
import pytest

import raysgl
from raysgl.runs import lock
from tests.helpers import LOCAL, contents

COMMANDS = {
    "clean": lambda: raysgl.clean("photos", out="run", **LOCAL),
    "quarantine": lambda: raysgl.quarantine("run", apply=True),
}


@pytest.fixture
def holder(cleaned):
    with filelock.FileLock(Path("run", lock.NAME), thread_local=False) as held:
        yield held


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_waits_for_a_brief_holder(holder, command):
    threading.Timer(2, holder.release).start()
    COMMANDS[command]()
    assert not holder.is_locked


@pytest.mark.parametrize("command", COMMANDS)
def test_a_holder_that_stays_refuses_a_command(holder, command, monkeypatch):
    monkeypatch.setattr(lock, "LONGEST_WAIT", 0.1)
    before = contents(Path("photos")), contents(Path("run"))
    with pytest.raises(raysgl.RaysglError, match="Another raysgl"):
        COMMANDS[command]()
    assert (contents(Path("photos")), contents(Path("run"))) == before
