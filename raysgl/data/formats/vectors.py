"""DATA as ready-made vectors: a feature file, or arrays in memory."""

import hashlib
import json
import math
import posixpath
import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd
from numpy.lib import format as npy

from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset, allocate, category_name, hide_secrets
from raysgl.data.pixels import measures
from raysgl.data.pixels.images import SIGNATURE_SIZE
from raysgl.data.splits import SPLITS
from raysgl.data.storage.files import open_bytes, reaching
from raysgl.errors import RaysglError, check_format
from raysgl.numerics import EMBEDDING_WIDTH
from raysgl.urls import shown_url, without_query

FORMAT = 2
MAX_UNPACKED_BYTES = 64 * 2**30
MAX_PACKING = 200  # past 256 MiB; real features pack by a few times at most
MAX_WIDTH = 65_536
_MEMBERS = ("category", "split", "path", "content", "pixels", "frames", "signature", "measures", "raysgl")


def read_feature_file(location: str) -> Dataset:
    with reaching(f"read {location} as a feature file"), open_bytes(location) as file, zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy").lower(): info for info in archive.infolist()}
        unpacked = sum(info.file_size for info in members.values())
        packed = sum(info.compress_size for info in members.values())
        if unpacked > MAX_UNPACKED_BYTES or unpacked > max(2**28, MAX_PACKING * packed):
            raise RaysglError(
                f"{location} unpacks to {unpacked / 2**30:.1f} GiB. The limit is {MAX_UNPACKED_BYTES // 2**30} GiB, "
                f"and {MAX_PACKING} times its own size. Split it, or save it uncompressed."
            )
        if "features" not in members:
            raise RaysglError(f"{location} has no `features` array, only {', '.join(members)}. {_how_to_save()}")
        if "category" not in members and (
            near := {"categories", "label", "labels", "class", "classes", "y"} & set(members)
        ):
            raise RaysglError(f"{location} has `{near.pop()}` but no `category`. {_how_to_save()}")
        arrays = {
            key: _read_array(archive, members[key], location) for key in (*_MEMBERS, "features") if key in members
        }
        about: Any = json.loads(arrays.pop("raysgl").item()) if "raysgl" in arrays else {"format": FORMAT}
        check_format(location, about.get("format"), FORMAT)
        if about["format"] == 1 and about.get("backbone"):  # it did not name the first decoder
            about["backbone"].setdefault("decoder", 1)
        backbone = Backbone.from_json(about.get("backbone"))
    folder, name = posixpath.split(without_query(location))
    dataset = from_arrays(arrays, name)
    dataset.backbone = backbone
    dataset.root = about.get("root", folder) if "path" in arrays else None
    return dataset


def _how_to_save() -> str:
    return "Save it with np.savez(file, features=np.asarray(x, dtype='float32'), category=np.asarray(y, dtype=str))."


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, location: str) -> np.ndarray:
    """Like np.load, but a large matrix goes to disk a part at a time, and a header cannot claim more than is there."""
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise RaysglError(f"{member.filename} in {location} is pickled, which could run code. {_how_to_save()}")
        if math.prod(shape) * dtype.itemsize > member.file_size:
            raise RaysglError(f"{member.filename} in {location} is cut short. Write the file again.")
        flat = allocate(math.prod(shape), 1, dtype).reshape(-1)
        for start in range(0, len(flat), step := max(1, 2**24 // max(dtype.itemsize, 1))):
            flat[start : start + step] = np.frombuffer(file.read(step * dtype.itemsize), dtype)
    return flat.reshape(shape, order="F" if fortran else "C")


def from_arrays(arrays: Mapping[str, Any], name: str) -> Dataset:
    features = np.asarray(arrays["features"])
    if features.ndim != 2 or features.dtype.kind not in "fiub" or not features.size or features.shape[1] > MAX_WIDTH:
        raise RaysglError(
            f"The features of {name} must be numbers, a row per image and at most {MAX_WIDTH} columns. "
            f"Got {features.dtype} of shape {features.shape}."
        )
    count = len(features)
    columns = {"path": [str(row) for row in range(count)], "category": name.removesuffix(".npz"), "split": ""}
    for key in columns:
        if arrays.get(key) is not None:
            columns[key] = _texts(arrays[key], key, count, name)
    table = pd.DataFrame(columns)
    table["category"] = table["category"].map({value: category_name(value) for value in table["category"].unique()})
    if strange := set(table["split"].str.lower().unique()) - {"", *SPLITS}:
        raise RaysglError(f"{name} has the split {strange.pop()!r}. Use train, test or val.")
    table["split"] = table["split"].str.lower().map(SPLITS | {"": ""})
    dataset = Dataset(table, name, features=features, unfiled=arrays.get("category") is None)

    contents: list[str] = []
    blank = []
    with np.errstate(over="ignore"):
        for chunk in dataset.chunks():
            if not (finite := np.isfinite(chunk).all(axis=1)).all():
                row = len(contents) + int(finite.argmin())
                raise RaysglError(f"Row {row} of {name} holds NaN or infinity. Remove such rows, or embed them again.")
            contents += [hashlib.sha256(row.tobytes()).hexdigest() for row in chunk]
            blank.append(~chunk.any(axis=1))
    dataset.locations = hide_secrets(table)
    table["content"] = _texts(arrays["content"], "content", count, name) if "content" in arrays else contents
    if np.shape(arrays.get("frames", ())) == (count,):
        table["frames"] = arrays["frames"]
    if "pixels" in arrays and np.shape(arrays.get("signature", ())) == (count, SIGNATURE_SIZE):
        table["pixels"], dataset.signatures = arrays["pixels"], arrays["signature"]
        if np.shape(arrays.get("measures", ())) == (count, measures.SIZE - SIGNATURE_SIZE):
            dataset.signatures = np.hstack([arrays["signature"], arrays["measures"]]).astype(np.uint8)
    # Among embeddings, a row of zeros is what a failed extraction leaves. In a few columns it is an ordinary point.
    return dataset.without(np.concatenate(blank) & (dataset.width >= EMBEDDING_WIDTH), "all its features are zero")


def _texts(values: Any, key: str, count: int, name: str) -> list[str]:
    array = np.asarray(values)
    if array.size != count or len(array.shape) == 0 or len(array) != count:
        raise RaysglError(
            f"`{key}` of {name} must have one value for each of the {count} rows. Got shape {array.shape}."
        )
    items = array.reshape(count).tolist()
    return [_text(item) for item in items]


def _text(item: Any) -> str:
    if isinstance(item, str):
        return item
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    if pd.isna(item):
        return ""
    return str(int(item) if isinstance(item, float) and item.is_integer() else item)


def write_feature_file(dataset: Dataset, file: IO[bytes]) -> None:
    table = dataset.table
    about = {
        "format": FORMAT,
        "backbone": dataset.backbone and dataset.backbone.record(),
        "root": dataset.root and shown_url(dataset.root),
    }
    columns = ["path", "category", "content"]
    if (table["split"] != "").any():
        columns.append("split")
    arrays = {key: np.array(table[key].tolist(), dtype=str) for key in columns}
    arrays["raysgl"] = np.array(json.dumps(about))
    if "frames" in table:
        arrays["frames"] = table["frames"].to_numpy()
    if dataset.signatures is not None:
        signature, rest = np.hsplit(dataset.signatures[table.index], [SIGNATURE_SIZE])
        arrays |= {"pixels": table["pixels"].to_numpy(), "signature": signature} | (
            {"measures": rest} if rest.size else {}
        )
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, allow_pickle=False)
        with archive.open("features.npy", "w", force_zip64=True) as member:
            npy.write_array_header_1_0(
                member, {"descr": "<f4", "fortran_order": False, "shape": (len(table), dataset.width)}
            )
            for chunk in dataset.chunks():
                member.write(chunk.tobytes())
