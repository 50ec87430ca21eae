"""An export's tables, and all else that makes `ImageFolder` and Hugging Face's `imagefolder` read it rightly."""

import io
import json
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from raysgl.data.splits import TEST, TRAIN, VAL, plain_split
from raysgl.data.storage import csv_files
from raysgl.urls import without_secrets

METADATA, SPLIT_METADATA = FILES = ("metadata.csv", "metadata.parquet")
_OWN_COLUMNS = ("file_name", "label", "source", "image")  # the last is the one that Hugging Face adds
# Hugging Face takes these words, in the name of any folder or file, for splits.
_SPLIT_WORDS = {TRAIN: "train|training", VAL: "validation|valid|dev|val", TEST: "test|testing|eval|evaluation"}


def write_metadata(images: pd.DataFrame, folder: Path, final: Path) -> tuple[pd.DataFrame, list[str]]:
    """Gives metadata.csv, and remarks on how to load `final`, where `folder` will be.

    `images` has `file_name`, `folder` (its category's), `destination`, `category`, `split`, `path` and `cells`.
    """
    images = images.reset_index(drop=True)
    table = pd.DataFrame({"file_name": images["file_name"], "label": images["destination"], "source": images["path"]})
    table = table.join(_further_columns(images))
    with open(folder / METADATA, "wb") as file:
        csv_files.write_table(table, file)
    remarks = _renamed_categories(images)
    if (images["split"] == "").all():
        return table, [*remarks, *_false_splits(images, final), *_misread_labels(images, final)]
    _write_split_tables(table, images, folder)
    return table, [*remarks, *_false_splits(images, final), *_even_out_classes(images, folder, final)]


def _further_columns(images: pd.DataFrame) -> pd.DataFrame:
    """DATA's own columns, but for those that only repeat the category or the split."""
    cells = pd.DataFrame(images["cells"].tolist(), index=images.index, dtype=str).fillna("")
    columns: dict[str, pd.Series] = {}
    for heading, values in cells.items():
        repeats = (values == images["category"]) | (values.map(plain_split).replace("", None) == images["split"])
        if (repeats | (values == "")).all():
            continue
        name = re.sub(r"_file_name(s?)$", r"_file\1", str(heading))  # Hugging Face would load those files
        while name in (*_OWN_COLUMNS, "file_names", *columns):
            name = f"original_{name}".replace("_file_name", "_file")
        columns[name] = values.map(without_secrets)
    return pd.DataFrame(columns, index=images.index)


def _write_split_tables(table: pd.DataFrame, images: pd.DataFrame, folder: Path) -> None:
    """Hugging Face takes a split's rows from its table, and Parquet keeps their types and the class numbers."""
    classes = images.drop_duplicates("folder").sort_values("folder")["destination"].tolist()
    features = {name: {"dtype": "string", "_type": "Value"} for name in table.columns}
    about = json.dumps({"info": {"features": features | {"label": {"names": classes, "_type": "ClassLabel"}}}})
    types = {name: pa.int64() if name == "label" else pa.string() for name in table.columns}
    numbered = table.assign(label=table["label"].map({name: number for number, name in enumerate(classes)}))
    for split, rows in numbered.groupby(images["split"]):
        rows = rows.assign(file_name=rows["file_name"].str.removeprefix(f"{split}/"))
        part = pa.Table.from_pydict(rows.to_dict("list"), pa.schema(types, {"huggingface": about}))
        pq.write_table(part, folder / str(split) / SPLIT_METADATA)


def _even_out_classes(images: pd.DataFrame, folder: Path, final: Path) -> list[str]:
    """`ImageFolder` numbers a split's folders in order, so a missing one would shift all that follow it."""
    classes = set(images["folder"])
    empty = []
    for split, own in images.groupby("split")["folder"]:
        empty += [f"{split}/{name}" for name in sorted(classes - set(own)) if name < own.max()]
    for name in empty:
        (folder / name).mkdir()
    if not empty:
        return []
    return [
        f"{_listed(empty)} has no image. It is an empty folder, so that every split has the same class numbers: "
        f"load it with ImageFolder('{final / empty[0].partition('/')[0]}', allow_empty=True)."
    ]


def _renamed_categories(images: pd.DataFrame) -> list[str]:
    renamed = images[images["folder"] != images["destination"]].drop_duplicates("folder")
    pairs = [f"{row.destination!r} is {row.folder!r}" for row in renamed.itertuples()]
    return [f"Not every category can name a folder, so for ImageFolder {_listed(pairs)}."] if pairs else []


def _false_splits(images: pd.DataFrame, final: Path) -> list[str]:
    """It looks at the files' names only if no folder's has such a word."""
    splits = sorted(set(images["split"]) - {""})
    names = images["folder"].drop_duplicates() + "/" if splits else images["file_name"]
    words = "|".join(pattern for split, pattern in _SPLIT_WORDS.items() if split not in splits)
    found = names[names.str.contains(rf"(?:^|[-._ /0-9])(?:{words})[-._ /0-9]")] if words else names[:0]
    if found.empty:
        return []
    patterns = {split: f"{final}/{split}/**" for split in splits} or f"{final}/**"
    return [
        f"Hugging Face would take {found.iloc[0]} for a split. "
        f"Load the export with load_dataset('imagefolder', data_files={patterns!r})."
    ]


def _misread_labels(images: pd.DataFrame, final: Path) -> list[str]:
    """It reads metadata.csv with pandas' defaults, by which NA is missing and 01 is 1."""
    labels = pd.DataFrame({"label": images["destination"].unique()})
    file = io.BytesIO()
    csv_files.write_table(labels, file)
    read = pd.read_csv(io.BytesIO(file.getvalue()), skip_blank_lines=False)["label"]
    misread = [repr(label) for label, seen in zip(labels["label"], read, strict=True) if label != str(seen)]
    if not misread:
        return []
    return [
        f"Hugging Face would misread the labels {_listed(misread)} in {METADATA}. "
        f"To take them from the folders, use load_dataset('imagefolder', data_files='{final}/*/*')."
    ]


def _listed(names: Iterable[str]) -> str:
    first = list(names)
    return ", ".join(first[:5]) + (", …" if len(first) > 5 else "")
