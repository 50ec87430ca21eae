"""The files that a form is looked for in."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from raysgl.data.formats.listing import Entry
from raysgl.data.formats.lookup import ImageIndex
from raysgl.data.pixels.images import read_file
from raysgl.data.sidecars import Sidecars, paths_of
from raysgl.data.splits import split_in
from raysgl.data.storage.files import reaching

SAMPLE = 40  # files that are looked at, to tell whether they hold boxes
ENOUGH = 3  # of those
USUAL_ROLES = ("labels", "annotations")


@dataclass
class Tree:
    pictures: Sequence[str]
    others: Sequence[str]
    sidecars: Sidecars
    locate: Callable[[str], str]

    def read(self, path: str) -> bytes:
        with reaching(f"read {path}"):
            return read_file(self.locate(path))

    def text(self, path: str) -> str:
        """Comments in another encoding do no harm."""
        return self.read(path).decode("utf-8-sig", errors="replace")

    def loose(self, *suffixes: str) -> list[str]:
        """The files that go with no picture, the shallowest first."""
        found = [path for path in self.others if path.lower().endswith(suffixes) and path not in self._sidecar_paths]
        return sorted(found, key=lambda path: (path.count("/"), path))

    def label_files(self, suffix: str, holds_boxes: Callable[[bytes], bool]) -> dict[str, str]:
        """By picture, from the folders where a sample of the files holds boxes. Others may hold captions.

        A folder that repeats the pictures of `labels`, or of a larger one, is a backup.
        """
        by_folder: dict[str, dict[str, str]] = {}
        for picture, sidecars in self.sidecars.items():
            for sidecar in sidecars:
                if sidecar.tail.lower() == suffix:
                    is_beside = posixpath.dirname(sidecar.path) == posixpath.dirname(picture)
                    by_folder.setdefault("" if is_beside else _role(sidecar.path, picture), {})[picture] = sidecar.path
        found: dict[str, str] = {}
        for role in sorted(
            by_folder, key=lambda role: (role.lower() not in USUAL_ROLES, -len(by_folder[role]), len(role))
        ):
            files = by_folder[role]
            if 2 * len(files.keys() & found.keys()) > min(len(files), len(found)):
                continue
            paths = list(files.values())
            sample = [data for path in paths[:: len(paths) // SAMPLE + 1] if (data := self.read(path)).strip()]
            if sample and sum(map(holds_boxes, sample)) >= min(ENOUGH, len(sample) / 2):
                found = files | found
        return found

    def picture_named(self, written: str, file: str) -> str | None:
        """The one that a name in this file means."""
        name = written.strip().replace("\\", "/")
        for path in (posixpath.join(posixpath.dirname(file), name), name):
            if (path := posixpath.normpath(path)) in self._picture_paths:
                return path
        found = self._index.find(name, "", split_of_path(file))
        return None if found.problem else found.path

    @cached_property
    def _sidecar_paths(self) -> set[str]:
        return paths_of(self.sidecars)

    @cached_property
    def _picture_paths(self) -> set[str]:
        return set(self.pictures)

    @cached_property
    def _index(self) -> ImageIndex:
        return ImageIndex(map(Entry, self.pictures))


def split_of_path(path: str) -> str:
    """The last that its names mention."""
    return next(filter(None, map(split_in, reversed(path.split("/")))), "")


def label_file_for(picture: str, files: dict[str, str], suffix: str) -> str:
    """Where a picture without one gets its own: as for the picture that lies nearest."""
    example = max(files, key=lambda other: len(posixpath.commonprefix([other, picture])))
    renamed = dict(zip(example.split("/")[:-1], files[example].split("/")[:-1], strict=False))
    *folders, name = picture.split("/")
    if posixpath.dirname(example) == posixpath.dirname(picture):
        folders = files[example].split("/")[:-1]
    else:
        folders = [renamed.get(folder, folder) for folder in folders]
    return "/".join([*folders, posixpath.splitext(name)[0] + suffix])


def _role(path: str, picture: str) -> str:
    """What its folders have that the picture's lack, such as `labels`."""
    return "/".join(name for name in path.split("/")[:-1] if name not in picture.split("/"))
