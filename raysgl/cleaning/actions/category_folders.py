"""Which folder a refiled image goes to, whatever DATA's layout."""

import posixpath
from typing import Any

import pandas as pd

from raysgl.data.dataset import category_name
from raysgl.data.sidecars import IMAGE_FOLDERS
from raysgl.data.splits import split_in


class CategoryFolders:
    """A category's folder within an image's own split. A `row` is an image, with its `destination`."""

    def __init__(self, images: pd.DataFrame) -> None:
        self._names: dict[str, str] = {}
        self._by_parent: dict[tuple[str, str], str] = {}
        directories = images["path"].str.replace(r"/?[^/]*$", "", regex=True)
        for _, fellows in images.assign(directory=directories).groupby(["split", "category"]):
            row = next(fellows.itertuples())
            parent, name = _around_category(row)
            inner = posixpath.basename(row.directory)
            is_inner = row.directory == posixpath.join(parent, name, inner) and fellows["directory"].nunique() == 1
            if is_inner and inner.lower() in {*IMAGE_FOLDERS, name.lower()}:  # as in cat/images/ or cat/cat/
                name = f"{name}/{inner}"
            self._names[row.category] = self._by_parent[parent, row.category] = name

    def for_refiling(self, row: Any) -> str:
        parent, own = _around_category(row)
        below = row.path.removeprefix(posixpath.join(parent, own, "")).split("/")[:-1]
        folder = posixpath.join(parent, self._name(parent, row.destination))
        is_split_below = row.split and below and split_in(below[0]) == row.split  # as in cat/train/
        return f"{folder}/{below[0]}" if is_split_below and not split_in(parent) else folder

    def mirrored(self, folder: str, row: Any) -> str:
        """From a folder such as masks/cat/ to the same for the image's new category."""
        parent, own = _around_category(row)
        name = self._name(parent, row.destination).partition("/")[0]
        return "/".join(name if own and part == own else part for part in folder.split("/"))

    def _name(self, parent: str, category: str) -> str:
        return self._by_parent.get((parent, category)) or self._names.get(category) or category


def _around_category(row: Any) -> tuple[str, str]:
    """The folders above an image's category folder, and that folder's name."""
    folders = row.path.split("/")[:-1]
    first = 1 if row.split and len(folders) > 1 and split_in(folders[0]) == row.split else 0
    for depth in range(first, len(folders)):
        if category_name(folders[depth]) == row.category:
            return "/".join(folders[:depth]), folders[depth]
    return "/".join(folders), ""
