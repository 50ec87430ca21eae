"""Any number of small synthetic pictures, as files or as Parquet shards."""

import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from joblib import Parallel, delayed
from PIL import Image

SHARD, CATEGORY = 10_000, 1000  # pictures
COPY_EVERY, MISFILED_EVERY = 100, 50


def picture(number: int) -> bytes:
    """A category's pictures share a coarse pattern. Some are the one before, recompressed."""
    is_copy = number % COPY_EVERY == 1
    kind = number // CATEGORY + (number % MISFILED_EVERY == 7)
    pattern = np.random.default_rng([kind, 0]).integers(0, 128, (4, 4, 3), np.uint8).repeat(2, 0).repeat(2, 1)
    detail = np.random.default_rng([number - is_copy, 1]).integers(0, 128, (8, 8, 3), np.uint8)
    image = Image.fromarray(pattern + detail).resize((32, 32), Image.Resampling.BILINEAR)
    image.save(file := io.BytesIO(), "JPEG", quality=75 if is_copy else 90)
    return file.getvalue()


def write_files(folder: Path, count: int) -> Path:
    for number in range(count):
        (category := folder / f"kind{number // CATEGORY}").mkdir(parents=True, exist_ok=True)
        (category / f"{number}.jpg").write_bytes(picture(number))
    return folder


def write_shards(folder: Path, count: int) -> Path:
    folder.mkdir(parents=True)
    Parallel(-1)(delayed(_write_shard)(folder, start) for start in range(0, count, SHARD))
    return folder


def _write_shard(folder: Path, start: int) -> None:
    numbers = range(start, start + SHARD)
    columns = {
        "image": [{"bytes": picture(number), "path": None} for number in numbers],
        "label": [f"kind{number // CATEGORY}" for number in numbers],
    }
    schema = pa.schema({"image": pa.struct({"bytes": pa.binary(), "path": pa.string()}), "label": pa.string()})
    pq.write_table(pa.table(columns, schema), folder / f"part-{start // SHARD:05}.parquet", row_group_size=1000)
