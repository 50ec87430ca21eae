"""What is wrong with a line right now."""

import threading

from raysgl.compute.progress import Progress

KINDS = ("record", "disk", "judging", "folder", "camera", "sink", "light", "focus", "position", "look", "rejects")


class Alarms:
    """Each has a kind and a subject, such as a camera. Its start and its end go to the log."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._lock = progress, threading.Lock()
        self._messages: dict[tuple[str, str], str] = {}

    def set(self, kind: str, subject: str, message: str) -> None:
        """An empty message ends it."""
        with self._lock:
            earlier = self._messages.pop((kind, subject), "") if not message else self._messages.get((kind, subject))
            if message:
                self._messages[kind, subject] = message
        if message and not earlier:
            self._progress.warn(f"Alarm: {message}")
        elif earlier and not message:
            self._progress.info(f"Over: {earlier}")

    def current(self) -> list[dict[str, str]]:
        with self._lock:
            return [{"kind": kind, "message": message} for (kind, _), message in self._messages.items()]
