"""What the user has said about how to read DATA."""

import fnmatch
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic import Field

from raysgl.data.containers.base import Columns
from raysgl.options import BoxOptions, ReadingOptions, TaskName, TaskOptions


class Reading(ReadingOptions):
    task: TaskName | None = None
    may_mean_defects: bool = False  # without a task, MVTec's layout does
    boxes: bool | None = False  # None reads them if there are any
    need_categories: bool = True
    every_file: bool = False  # whatever might be a picture is listed as one, and none is taken for a mask
    keep_cells: bool = False  # the values of a table's further columns, which only an export needs
    moved: Mapping[str, str] = Field(default_factory=dict)  # where the files that quarantine moved are now

    @classmethod
    def of(cls, options: ReadingOptions, **rest: Any) -> "Reading":
        if isinstance(options, TaskOptions):
            rest = {
                "task": options.task,
                "may_mean_defects": True,
                "keep_cells": options.task is TaskName.DEFECTS,
            } | rest
        if isinstance(options, BoxOptions):
            rest = {"boxes": options.boxes} | rest
        return cls(**{key: getattr(options, key) for key in ReadingOptions.model_fields}, **rest)

    def without_columns(self) -> "Reading":
        """For a table that raysgl wrote, whose columns have fixed names."""
        return self.model_copy(update={"path_column": None, "category_column": None})

    @property
    def columns(self) -> Columns:
        return Columns(self.path_column, self.category_column, self.keep_cells)

    def excludes(self, path: str) -> bool:
        return bool(self.exclude and self._excluded.match(path))

    @cached_property
    def _excluded(self) -> re.Pattern[str]:
        """A glob may match a file or a folder, at any depth."""
        globs = [
            glob.replace("\\", "/").removeprefix("./").removeprefix("**/").strip("/") for glob in self.exclude or ()
        ]
        forms = [form.format(glob) for glob in globs for form in ("{}", "{}/*", "*/{}", "*/{}/*")]
        return re.compile("|".join(map(fnmatch.translate, forms)), re.IGNORECASE)
