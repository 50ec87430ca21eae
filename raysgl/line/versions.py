"""Which run a line serves: Learn, Switch and Go back."""

import itertools
import os
import subprocess
import sys
import threading
from typing import Any

from raysgl.errors import RaysglError
from raysgl.line.options import ServeOptions
from raysgl.line.record import Serving
from raysgl.line.served import ServedRun
from raysgl.line.station import Station

CANDIDATE = "candidate"  # the setting in which `learn` leaves its run and its comparison


class Versions:
    def __init__(self, station: Station, options: ServeOptions) -> None:
        self._station, self._record, self._options = station, station.record, options
        self._changing, self._learning = threading.Lock(), threading.Lock()
        self._learner: subprocess.Popen[str] | None = None
        self._problem = ""

    def start(self, given: ServedRun | None) -> None:
        """A command that is only repeated, as a supervisor does, does not undo a Switch."""
        current = self._record.serving()
        if given and (current is None or given.judge.model != self._record.setting("given")):
            self._serve(given, current and current.id)
            self._record.set("given", given.judge.model)
        elif current is None:
            raise RaysglError(f"{self._record.folder} has never served a run. Give RUN, and this folder as --out.")
        elif given and given.judge.model == current.model:
            self._station.take(self._station.warm_up(given))
        else:
            self._station.take(self._station.warm_up(self._reopened(current)))
            self._station.progress.info(f"The line goes on with {current.model}, in {current.run}.")

    def state(self) -> dict[str, Any]:
        current, candidate = self._current(), self._record.setting(CANDIDATE)
        earlier = self._record.serving(current.back_to) if current.back_to else None
        return {
            "model": current.model,
            "earlier": earlier and earlier.model,
            "candidate": candidate if candidate and candidate["from"] == current.model else None,
            "learning": self._learning.locked(),
            "problem": self._problem,
        }

    def learn(self) -> None:
        """In a process of its own, so that nothing it does can stop the verdicts."""
        if not self._learning.acquire(blocking=False):
            raise RaysglError("It is learning already.")
        self._problem = ""
        threading.Thread(target=self._learn, daemon=True).start()

    def switch(self) -> None:
        with self._changing:
            if not (candidate := self.state()["candidate"]):
                raise RaysglError("There is no new run to switch to. Learn first.")
            self._serve(self._reopened(Serving(0, candidate["run"], candidate["model"], None)), self._current().id)

    def go_back(self) -> None:
        with self._changing:
            back_to = self._current().back_to
            if not (earlier := back_to and self._record.serving(back_to)):
                raise RaysglError("This is the line's first run.")
            self._serve(self._reopened(earlier), earlier.back_to)

    def close(self) -> None:
        if self._learner:
            self._learner.terminate()

    def _current(self) -> Serving:
        current = self._record.serving()
        assert current is not None
        return current

    def _reopened(self, serving: Serving) -> ServedRun:
        run = ServedRun.open(serving.run, self._options)
        if run.judge.model.rpartition("-")[2] != serving.model.rpartition("-")[2]:
            raise RaysglError(f"{serving.run} no longer holds {serving.model}. To serve what it holds, give it as RUN.")
        return run

    def _serve(self, run: ServedRun, back_to: int | None) -> None:
        self._station.warm_up(run)
        self._record.start_serving(run.location, run.judge.model, back_to)
        self._station.take(run)

    def _learn(self) -> None:
        try:
            folders = (os.path.join(self._record.folder, "runs", f"learnt-{number}") for number in itertools.count(1))
            out = next(folder for folder in folders if not os.path.exists(folder))
            command = [sys.executable, "-m", "raysgl", "learn", self._record.folder, "--out", out, "--quiet"]
            self._learner = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            lines = self._learner.communicate()[1].splitlines() or ["It was stopped."]
            self._problem = lines[-1].removeprefix("Error: ") if self._learner.returncode else ""
        finally:
            self._learning.release()
