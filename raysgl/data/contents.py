"""What a folder or an archive holds: images, sidecars and other files, with shards opened where they are the data."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from raysgl.data import containers
from raysgl.data.dataset import category_name, join
from raysgl.data.layout import Folder
from raysgl.data.listing import IMAGE_SUFFIXES, NOT_IMAGES, SIDECAR_SUFFIXES, Entry, is_litter, member_stamp
from raysgl.data.reading import Reading
from raysgl.data.splits import plain_split, split_in

FEW = 8  # so few loose images beside shards are previews
_MASK = re.compile(r"[_.-](?:mask|seg|segmentation|gt)(?:[_-]?\d+)?\.\w+$", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"(?:^|[-_.])\d+(?:-of-\d+)?(?:-[0-9a-f]{16})?$|^(?:shard|part|data)\d+$")
_SHARD_NAMES = ("", "shard", "shards", "part", "data")
_BESIDE_SHARD_FOLDERS = (".parquet", "_stats.json")


@dataclass
class Contents:
    images: list[Entry] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)  # by path, for the images whose shard labels them
    splits: dict[str, str] = field(default_factory=dict)
    # By their paths, the shards and archives as the layout sees them: as a folder of this name, or "" for none.
    shards: dict[str, str] = field(default_factory=dict)
    is_packed: bool = False
    sidecars: int = 0
    excluded: int = 0

    def add(self, entries: Iterable[Entry], reading: Reading) -> None:
        for entry in entries:
            if reading.excludes(entry.path):
                self.excluded += 1
            elif entry.problem:
                self.skipped.append((entry.path, entry.problem))
            else:
                (self.others if entry.path.lower().endswith(NOT_IMAGES) else self.images).append(entry)

    def open_shards(self, root: str, reading: Reading) -> None:
        """Beside images, an archive is a leftover, and is not opened."""
        packed = [entry for entry in self.others if containers.stem_of(entry.path) is not None]
        loose = [entry for entry in self.images if entry.path.lower().endswith(IMAGE_SUFFIXES)]
        if not packed or len(loose) >= FEW or len({posixpath.dirname(entry.path) for entry in loose}) > 1:
            return
        before = len(self.images)
        for entry in packed:
            self.add_members(join(root, entry.path), entry, reading)
        self.others = [entry for entry in self.others if entry.path not in self.shards]
        if self.is_packed:
            self.skipped += [(entry.path, "beside the shards") for entry in self.images[:before]]
            del self.images[:before]

    def add_members(self, location: str, container: Entry, reading: Reading, within: str = "") -> None:
        """`within` chooses one of its folders, and `container.path` is put before the names."""
        prefix = f"{container.path}/" * bool(container.path)
        try:
            members = containers.list_members(location, reading.columns)
        except (OSError, MemoryError) as error:
            members = containers.Members([], [], problems=[getattr(error, "strerror", None) or "too large to list"])
        if not members.names and not members.problems:
            return
        self.skipped += [(container.path or posixpath.basename(location), problem) for problem in members.problems]
        stem = containers.stem_of(posixpath.basename(location)) or ""
        name = _SHARD_NUMBER.sub("", stem)
        self.shards[container.path] = "" if name.lower() in _SHARD_NAMES else name
        self.is_packed |= bool(members.names)
        named_split = next(filter(None, map(split_in, reversed([*container.path.split("/"), stem]))), "")
        entries = []
        for number, (member, size) in enumerate(zip(members.names, members.sizes, strict=True)):
            path = prefix + member.removeprefix(within)
            if member.startswith("/") or ".." in member.split("/"):
                self.skipped.append((path, "its name leads outside the archive"))
            elif member.startswith(within) and not any(map(is_litter, member.split("/"))):
                entries.append(Entry(path, size, member_stamp(size, container)))
                if members.labels:
                    self.categories[path] = category_name(members.labels[number])
                    self.splits[path] = plain_split(members.splits[number]) if members.splits else named_split
        self.add(entries, reading)

    def set_sidecars_aside(self) -> None:
        """Captions, annotations and masks that go by an image's name, and the files that mark numbered shards."""
        folders = {posixpath.dirname(entry.path) for entry in self.images}
        marks = {
            entry.path: folder
            for entry in self.others
            for suffix in _BESIDE_SHARD_FOLDERS
            if (folder := entry.path.removesuffix(suffix)) != entry.path and posixpath.basename(folder).isdecimal()
        }
        self.shards |= {folder: "" for folder in marks.values() if folder in folders}
        masks = self._masks()
        self.images = [entry for entry in self.images if entry.path not in masks]
        names = {_stem(entry.path) for entry in self.images} if self.others else set()
        others = [
            entry
            for entry in self.others
            if entry.path not in marks
            and not (
                entry.path.lower().endswith(SIDECAR_SUFFIXES) and {_stem(entry.path), _stem(_stem(entry.path))} & names
            )
        ]
        self.sidecars += len(masks) + len(self.others) - len(others)
        self.others = others

    def _masks(self) -> set[str]:
        named = {
            entry.path: entry.path[: found.start()] for entry in self.images if (found := _MASK.search(entry.path))
        }
        stems = {posixpath.splitext(entry.path)[0] for entry in self.images} if named else set()
        return {path for path, image in named.items() if image in stems}

    def folder_of(self, directory: str) -> Folder:
        parts = directory.split("/") if directory else []
        names = [self.shards.get("/".join(parts[: depth + 1]), part) for depth, part in enumerate(parts)]
        return tuple(filter(None, names))


def _stem(path: str) -> str:
    """Without its folder too, since labels/1.txt goes with images/1.jpg."""
    return posixpath.splitext(posixpath.basename(path))[0]
