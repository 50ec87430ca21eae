"""DATA by name: scikit-learn's digits, and torchvision's datasets."""

import contextlib
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock

from raysgl.data.dataset import Dataset
from raysgl.data.formats.folders import read_folder
from raysgl.data.formats.vectors import from_arrays
from raysgl.data.reading import Reading
from raysgl.data.splits import TEST, TRAIN
from raysgl.data.storage.files import absolute, reaching


def read_digits() -> Dataset:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return from_arrays({"features": digits.data, "category": digits.target}, "digits")


def _as_files(root: Path, parts: Callable[[], Iterator[tuple[str, Any]]]) -> Path:
    """Write a dataset that comes as arrays as PNG files, once, so that workers read it like any folder."""
    folder, partial = root / "images", root / "images.partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        for split, part in parts():
            for number, (image, label) in enumerate(part):
                category = partial / split / part.classes[label]
                category.mkdir(parents=True, exist_ok=True)
                image.save(category / f"{number:05}.png", compress_level=1)
        partial.rename(folder)
    return folder


def _stl10(datasets: Any, root: Path) -> Path:
    return _as_files(
        root, lambda: ((split, datasets.STL10(root, split=split, download=True)) for split in (TRAIN, TEST))
    )


def _cifar10(datasets: Any, root: Path) -> Path:
    return _as_files(
        root, lambda: ((s, datasets.CIFAR10(root, train=s == TRAIN, download=True)) for s in (TRAIN, TEST))
    )


def _caltech101(datasets: Any, root: Path) -> Path:
    return Path(datasets.Caltech101(root, download=True).root) / "101_ObjectCategories"


def _imagenette(datasets: Any, root: Path) -> Path:
    datasets.Imagenette(root, size="320px", download=True)
    return root / "imagenette2-320"


DOWNLOADS = {"stl10": _stl10, "cifar10": _cifar10, "caltech101": _caltech101, "imagenette": _imagenette}


def read_download(name: str, reading: Reading) -> Dataset:
    from torchvision import datasets

    root = reading.cache / "datasets" / name
    with reaching(f"download {name} to {root}"):
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / ".lock"), contextlib.redirect_stdout(sys.stderr):
            dataset = read_folder(absolute(str(DOWNLOADS[name](datasets, root))), reading)
    dataset.name, dataset.is_folder = name, False  # nothing is quarantined from a download
    return dataset.without(dataset.table["category"] == "BACKGROUND_Google", "Caltech-101's background is no category")
