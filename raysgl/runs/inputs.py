"""The first stage of every command that embeds: list DATA, and say how it was read."""

from typing import Any

from raysgl.compute.jobs import check_lasting
from raysgl.compute.progress import Progress
from raysgl.data.dataset import Dataset
from raysgl.data.inspect import describe_reading, describe_roles
from raysgl.data.reading import Reading
from raysgl.data.sources import Source, open_data
from raysgl.options import ReadingOptions, TaskOptions


def list_data(source: Source, options: ReadingOptions, progress: Progress, **reading: Any) -> Dataset:
    """`reading` has further fields of `Reading`."""
    if options.cache_dir:
        check_lasting(options.cache_dir, "--cache-dir", "/shared/cache")
    dataset = open_data(source, Reading.of(options, **reading))
    progress.info(describe_reading(dataset, names_task=isinstance(options, TaskOptions) and "task" not in reading))
    for line in describe_roles(dataset.account.roles):
        progress.info(f"  {line}")
    for doubt in dataset.account.doubts:
        progress.warn(doubt)
    spellings: dict[str, str] = {}
    for name in dataset.annotations.classes if dataset.annotations else dataset.table["category"].unique():
        if (other := spellings.setdefault(name.casefold().strip(), name)) != name:
            progress.warn(f"The categories {other!r} and {name!r} differ only in case or spaces. They are kept apart.")
    return dataset
