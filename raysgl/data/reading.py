"""What the user has said about how to read DATA."""

import fnmatch
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from raysgl.data.cache import cache_folder
from raysgl.data.containers.base import Columns


@dataclass(frozen=True)
class Reading:
    """The first fields are the options of the same names."""

    exclude: tuple[str, ...] | None = None
    category_depth: int | None = None
    path_column: str | None = None
    category_column: str | None = None
    images: str | None = None
    cache_dir: str | None = None
    need_categories: bool = True
    keep_cells: bool = False  # the values of a table's further columns, which only an export needs
    moved: Mapping[str, str] = field(default_factory=dict)  # where the files that quarantine moved are now

    @classmethod
    def of(cls, options: Mapping[str, Any], **rest: Any) -> "Reading":
        return cls(**{item.name: options[item.name] for item in fields(cls) if item.name in options}, **rest)

    @property
    def cache(self) -> Path:
        return cache_folder(self.cache_dir)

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
