"""What the quick engine costs: each cleaning task that has images, beside the same task on exact features."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import cleaning, dirty
from benchmarks.common import data_folder, show
from raysgl.compute.local import LocalPool
from raysgl.compute.progress import Progress
from raysgl.data.formats.objects import Images
from raysgl.data.reading import Reading
from raysgl.data.sources import open_data
from raysgl.features import backbones
from raysgl.features.embedding import embed_dataset
from raysgl.numerics import unit_rows
from raysgl.options import CacheOptions


def files_of(task: dirty.DirtyTask) -> list[Path]:
    folders = {dirty.HUMAN: "real/cifar10n", dirty.SCRAPE: f"real/{task.dataset}/images", dirty.PLANTED: "features"}
    return [(data_folder() / folders[task.group] / path).resolve() for path in task.paths]


def quick_features(files: list[Path]) -> np.ndarray:
    backbone = replace(backbones.with_whole_frame(backbones.resolve(backbones.DEFAULT)), engine=backbones.QUICK)
    listed = open_data(Images(files), Reading())
    embedded = embed_dataset(listed, backbone, CacheOptions().cache, LocalPool(0), Progress(quiet=True))
    return embedded.take(np.arange(len(files)))


def measure(task: dirty.DirtyTask, features: np.ndarray, engine: str) -> dict[str, object]:
    verdict = cleaning.ours(features, task.filed)
    cosine = (unit_rows(features) * unit_rows(task.features)).sum(axis=1).mean()
    return task.measure(verdict.strangeness, verdict.flags) | {"engine": engine, "cosine": cosine}


def main() -> None:
    tasks = itertools.chain(dirty.real_tasks(), dirty.fixed_tasks())
    tasks = [task for task in tasks if task.group != dirty.FINE and "resnet" not in task.name]
    results = []
    for group, members in itertools.groupby(tasks, lambda task: task.group):
        jobs = [
            (task, features, engine)
            for task in members
            for engine, features in {"exact": task.features, "quick": quick_features(files_of(task))}.items()
        ]
        results.append(pd.DataFrame(Parallel(-1)(delayed(measure)(*job) for job in jobs)))
        show(group, results[-1].drop(columns=["group", "task"]).pivot_table(index="dataset", columns="engine"))
    everything = pd.concat(results).drop(columns=["dataset", "task"])
    show("By group", everything.pivot_table(index="group", columns="engine", margins=True))


if __name__ == "__main__":
    from benchmarks import quick  # so that the workers can import what they are sent

    quick.main()
