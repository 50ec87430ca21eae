"""Cleaning tasks from their images, with the quick engine and the whole frame, beside the stored exact features.

The real tasks also get the second look, DINOv2-base. Arguments choose among `real` and `planted`. The default is both.
"""

import itertools
import sys
from collections.abc import Sequence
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
from raysgl.options import CacheOptions


def files_of(task: dirty.DirtyTask) -> list[Path]:
    folders = {dirty.HUMAN: "real/cifar10n", dirty.SCRAPE: f"real/{task.dataset}/images", dirty.PLANTED: "features"}
    return [(data_folder() / folders[task.group] / path).resolve() for path in task.paths]


def quick_features(files: list[Path], name: str) -> np.ndarray:
    backbone = replace(backbones.with_whole_frame(backbones.resolve(name)), engine=backbones.QUICK)
    listed = open_data(Images(files), Reading())
    embedded = embed_dataset(listed, backbone, CacheOptions().cache, LocalPool(0), Progress(quiet=True))
    return embedded.take(np.arange(len(files)))


def measure(task: dirty.DirtyTask, features: np.ndarray, name: str) -> dict[str, object]:
    verdict = cleaning.ours(features, task.filed)
    return task.measure(verdict.strangeness, verdict.flags) | {"features": name}


def features_of(task: dirty.DirtyTask) -> dict[str, np.ndarray]:
    names = [backbones.DEFAULT] if task.group == dirty.PLANTED else [backbones.DEFAULT, "dinov2-base"]
    return {"stored": task.features} | {name: quick_features(files_of(task), name) for name in names}


def main(wanted: Sequence[str]) -> None:
    sources = {"real": dirty.real_tasks, "planted": dirty.fixed_tasks}
    tasks = [task for name in wanted for task in sources[name]()]
    tasks = [task for task in tasks if task.group != dirty.FINE and "resnet" not in task.name]
    for group, members in itertools.groupby(tasks, lambda task: task.group):
        jobs = [(task, features, name) for task in members for name, features in features_of(task).items()]
        table = pd.DataFrame(Parallel(-1)(delayed(measure)(*job) for job in jobs)).drop(columns=["group", "task"])
        show(group, table.pivot_table(index=["features", "dataset"]))
        show(f"{group}: means", table.drop(columns="dataset").pivot_table(index="features"))


if __name__ == "__main__":
    from benchmarks import quick  # so that the workers can import what they are sent

    quick.main(sys.argv[1:] or ["real", "planted"])
