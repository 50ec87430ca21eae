"""All that raysgl knows of older runs. Each module takes the files of its format to the next one.

A release may have rewritten only some files of an older run, so each step goes by the format of each file.
"""

from raysgl.data.storage.files import reaching
from raysgl.runs.files import FORMAT, INDEX, MARKER, Folder


def upgraded_files(location: str, *, with_journal: bool = False) -> dict[str, bytes]:
    """The files that differ in today's format. Nothing is written."""
    run = Folder(location)
    first = next(filter(run.exists, (MARKER, INDEX)), None)  # MLflow's copy of a run has only the models
    if first is None or run.read_json(first, FORMAT)["format"] == FORMAT:
        return {}
    from raysgl.runs.migrations import format_1, format_2, format_3

    with reaching(f"read {run}, which an older raysgl wrote"), run.in_memory():
        format_1.upgrade(run)
        if with_journal:
            format_1.upgrade_journal(run)
        format_2.upgrade(run)
        format_3.upgrade(run)
    return run.memory


def upgrade_on_disk(location: str) -> None:
    """In one step, so a kill leaves the old run or the new one. The caller holds the lock."""
    run = Folder(location)
    if run.exists(MARKER) and (upgraded := upgraded_files(location, with_journal=True)):
        with run.change():
            for name, data in upgraded.items():
                run.write(name, data)
