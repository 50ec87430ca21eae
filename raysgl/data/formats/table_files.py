"""DATA as a file with a table: of pictures, or of their boxes."""

import posixpath
from dataclasses import replace

import pandas as pd

from raysgl.data.annotations import Changes
from raysgl.data.containers import name_of
from raysgl.data.dataset import Dataset, shown_paths
from raysgl.data.formats.boxes.table import BoxTable, annotations_of, rewritten_table
from raysgl.data.formats.manifest import files_of, images_folder, read_table
from raysgl.data.formats.tables import CsvTable, FrameTable, open_table
from raysgl.data.reading import Reading
from raysgl.errors import RaysglError
from raysgl.urls import without_query

MAY_BE_BOXES = "Each picture has one row, so the classes are taken for the pictures'. To judge the boxes, add --boxes."


def read_table_file(location: str, reading: Reading) -> Dataset:
    root, name, table = (
        posixpath.dirname(without_query(location)),
        name_of(location),
        open_table(location, reading.columns),
    )
    boxes = None if reading.boxes is False else BoxTable.of(name, table, reading.columns)
    if boxes is None and reading.boxes:
        raise RaysglError(f"{name} has no columns of corners, such as xmin, ymin, xmax and ymax. Leave out --boxes.")
    if boxes is None:
        return read_table(table, root, name, reading)
    written = [row.cells["path"] for row in boxes.rows()]
    if reading.boxes or len(set(written)) < len(written):
        return _with_boxes(boxes, images_folder(reading.images) if reading.images else root, reading)
    dataset = read_table(table, root, name, reading)
    dataset.account.doubts.append(MAY_BE_BOXES)
    return dataset


def rewritten_table_file(dataset: Dataset, reading: Reading, changes: Changes) -> tuple[str, bytes]:
    """The name and the bytes of DATA's table of boxes, for an export."""
    assert dataset.source and dataset.root and dataset.annotations
    boxes = BoxTable.of(dataset.name, open_table(dataset.source, reading.columns), reading.columns)
    assert boxes is not None
    paths = _paths(boxes, dataset.root, shown=True)
    data = rewritten_table(boxes, lambda row: paths[row.cells["path"]], dataset.annotations, changes, is_moved=True)
    return dataset.name if isinstance(boxes.table, CsvTable) else f"{posixpath.splitext(dataset.name)[0]}.csv", data


def _with_boxes(boxes: BoxTable, root: str, reading: Reading) -> Dataset:
    paths = _paths(boxes, root, shown=True)
    annotations = annotations_of([boxes], lambda _, row: paths[row.cells["path"]])
    whole = dict(zip(paths.values(), _paths(boxes, root, shown=False).values(), strict=True))
    pictures = pd.DataFrame({"path": list(whole.values()), "split": [annotations.splits[path] for path in whole]})
    plain = reading.without_columns().model_copy(update={"category_depth": 0, "images": None})
    dataset = read_table(FrameTable(pictures, boxes.table.name), root, boxes.file, plain)
    columns = [name for name in boxes.meaning.further(boxes.table) if name not in boxes.geometry.headings]
    return replace(
        dataset, annotations=annotations, account=replace(dataset.account, form=annotations.form, columns=columns)
    )


def _paths(boxes: BoxTable, root: str, *, shown: bool) -> dict[str, str]:
    """From each path as it is written to its picture's, which if `shown` has no secrets."""
    rows = list({row.cells["path"]: row for row in boxes.rows()}.values())
    paths = {row.cells["path"]: entry.path for row, entry in files_of(rows, boxes.table.name, root)}
    hidden = shown_paths(paths.values()) if shown else {}
    return {written: hidden.get(path, path) for written, path in paths.items()}
