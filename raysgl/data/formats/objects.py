"""DATA as a Python object: a pandas table, a list of paths, or a dataset of torchvision or Hugging Face."""

import copy
import hashlib
import io
import itertools
import os
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from raysgl.data.containers.base import LABEL_NAMES
from raysgl.data.dataset import Dataset
from raysgl.data.formats.folders import read_container
from raysgl.data.formats.manifest import read_table
from raysgl.data.formats.tables import FrameTable
from raysgl.data.pixels.images import read_file
from raysgl.data.reading import Reading
from raysgl.data.splits import split_in
from raysgl.data.storage.csv_files import cell_text
from raysgl.data.storage.files import absolute, reaching
from raysgl.errors import RaysglError, unknown

PYTHON_DATASET = "a Python dataset"
_ROWS_IN_A_GROUP = 100


@dataclass(frozen=True)
class Images:
    """An object that holds or names images, with the labels that were given beside it."""

    data: Any
    category: Any = None


# A row of the shard that stands for a Python dataset: `image`, `label` and `split`, and any further columns.
_Sample = dict[str, bytes | str]


def holds_images(data: Any) -> bool:
    """Rather than features."""
    if isinstance(data, pd.DataFrame):
        return any(_is_location(value) for value in data.head(20).to_numpy().ravel())
    if isinstance(data, list | tuple | pd.Series) or (isinstance(data, np.ndarray) and data.ndim == 1):
        return _is_location(next(iter(data), None))
    return _is_of(data, "datasets") or _is_of(data, "torch.utils.data")


def read_images(images: Images, reading: Reading) -> Dataset:
    data = images.data
    if _is_of(data, "datasets"):
        return _spooled(_hugging_face_samples(data, reading), "dataset", reading)
    if _is_of(data, "torch.utils.data"):
        return _read_torch(data, reading)
    frame = data if isinstance(data, pd.DataFrame) else pd.DataFrame({"path": list(data)})
    if images.category is not None:
        if len(images.category) != len(frame):
            raise RaysglError(f"`category` has {len(images.category)} values, for {len(frame)} images.")
        frame = frame.assign(category=list(images.category))
    return read_table(FrameTable(frame, "The table"), absolute("."), "images", reading)


def _read_torch(data: Any, reading: Reading) -> Dataset:
    """Its transforms are left out."""
    positions = np.arange(len(data))
    while hasattr(data, "indices") and hasattr(data, "dataset"):  # a Subset
        positions, data = np.asarray(data.indices)[positions], data.dataset
    names = [str(name) for name in getattr(data, "classes", [])]
    if hasattr(data, "samples"):  # an ImageFolder
        rows = [(os.path.abspath(data.samples[at][0]), _name_of(data.samples[at][1], names)) for at in positions]
        frame = pd.DataFrame(rows, columns=["path", "category"])
        return read_table(FrameTable(frame, "The dataset"), absolute(os.fspath(data.root)), "dataset", reading)
    plain = copy.copy(data)
    plain.transform = plain.target_transform = plain.transforms = None
    pairs = (plain[int(at)] for at in positions)
    samples: Iterator[_Sample] = (
        {"image": _as_file(picture), "label": _name_of(label, names), "split": ""} for picture, label in pairs
    )
    return _spooled(samples, type(data).__name__, reading)


def _hugging_face_samples(data: Any, reading: Reading) -> Iterator[_Sample]:
    from datasets import ClassLabel
    from datasets import Image as ImageFeature

    for split, part in data.items() if isinstance(data, Mapping) else [("", data)]:
        features = part.features or {}
        pictures = [key for key, feature in features.items() if isinstance(feature, ImageFeature)]
        labels = [key for key in LABEL_NAMES if key in features]
        labels += [key for key, feature in features.items() if isinstance(feature, ClassLabel)]
        if not pictures:
            raise RaysglError(f"The dataset has no Image column. Its columns are: {', '.join(features)}.")
        picture, label = reading.path_column or pictures[0], reading.category_column or next(iter(labels), None)
        for column, known in ((picture, pictures), (label, features)):
            if column and column not in known:
                raise unknown("column", column, known)
        names = {key: getattr(feature, "names", []) for key, feature in features.items()}
        others = [key for key in features if key not in (picture, label)]
        for key in pictures:
            part = part.cast_column(key, ImageFeature(decode=False))
        for row in part.with_format(None):
            sample: _Sample = {
                "image": _bytes_of(row[picture]),
                "label": _name_of(row[label], names[label]) if label else "",
                "split": split_in(str(split)),
            }
            for key in others:
                heading = f"original_{key}" if key in sample else key
                sample[heading] = _bytes_of(row[key]) if key in pictures else _name_of(row[key], names[key])
            yield sample


def _spooled(samples: Iterator[_Sample], name: str, reading: Reading) -> Dataset:
    """Workers cannot be sent a Python dataset, so it is written to the cache as a shard, named by its content."""
    folder, total = reading.cache / "datasets", hashlib.sha256()
    partial = folder / f"{uuid.uuid4().hex}.partial"
    with reaching(f"write the dataset to {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            for group in _written(samples, partial):
                for sample in group:
                    for value in sample.values():
                        total.update((value if isinstance(value, bytes) else value.encode()) + b"\0")
            shard = folder / f"images-{total.hexdigest()[:20]}.parquet"
            if not shard.exists():
                partial.replace(shard)
        finally:
            partial.unlink(missing_ok=True)
    dataset = read_container(absolute(str(shard)), reading.without_columns())
    if dataset.unfiled:
        dataset.table["category"] = name
    dataset.account.form = PYTHON_DATASET
    return replace(dataset, name=name)


def _written(samples: Iterator[_Sample], path: Path) -> Iterator[list[_Sample]]:
    """Write the samples, and give them a group at a time. The first decides the columns."""
    empty: _Sample = {"image": b""}
    first = next(samples, empty)
    schema = pa.schema({key: pa.binary() if isinstance(value, bytes) else pa.string() for key, value in first.items()})
    samples = itertools.chain([first], samples)
    with pq.ParquetWriter(path, schema, compression="none") as writer:
        while group := list(itertools.islice(samples, _ROWS_IN_A_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))
            yield group


def _bytes_of(image: Mapping[str, Any] | None) -> bytes:
    try:
        return (image["bytes"] or read_file(image["path"])) if image else b""
    except Exception:  # it is then skipped as an empty file
        return b""


def _as_file(picture: Any) -> bytes:
    if not isinstance(picture, Image.Image):
        raise RaysglError(f"The dataset must give PIL images and labels. It gave {type(picture).__name__}.")
    file = io.BytesIO()
    picture.save(file, "TIFF" if picture.mode in ("CMYK", "F", "I") else "PNG", compress_level=1)
    return file.getvalue()


def _name_of(label: Any, names: list[str]) -> str:
    label = label.tolist() if hasattr(label, "tolist") else label
    if names and isinstance(label, int):
        return names[label] if 0 <= label < len(names) else ""
    return cell_text(label)


def _is_location(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and not _is_number(value))


def _is_number(text: str) -> bool:
    return bool(pd.notna(pd.to_numeric(text, errors="coerce")))


def _is_of(data: Any, package: str) -> bool:
    """Without importing the package."""
    return any(kind.__module__.startswith(f"{package}.") for kind in type(data).__mro__)
