"""What a folder or an archive holds: images, sidecars and other files, with shards opened where they are the data."""

import posixpath
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from raysgl.data import containers
from raysgl.data.dataset import Account, BrokenImage, category_name, join
from raysgl.data.formats.listing import (
    HIDDEN,
    IMAGE_SUFFIXES,
    NOT_IMAGES,
    REQUESTS,
    Entry,
    describe_file,
    describe_files,
    is_litter,
    member_stamp,
)
from raysgl.data.pixels.images import is_picture
from raysgl.data.reading import Reading
from raysgl.data.sidecars import Folder, Sidecar, Sidecars, attach, paths_of, plain_folders
from raysgl.data.splits import plain_split, split_in
from raysgl.urls import is_url

FEW = 8  # so few loose images beside shards are previews
_SHARD_NUMBER = re.compile(r"(?:^|[-_.])\d+(?:-of-\d+)?(?:-[0-9a-f]{16})?$|^(?:shard|part|data)\d+$")
_SHARD_NAMES = ("", "shard", "shards", "part", "data")
_BESIDE_SHARD_FOLDERS = (".parquet", "_stats.json")


@dataclass
class Contents:
    """Every file ends in one place: `images`, `sidecars`, `others`, `skipped`, or a part of `account`."""

    root: str
    reading: Reading
    images: list[Entry] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)  # with the sidecars that are no masks
    sidecars: Sidecars = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    broken: list[BrokenImage] = field(default_factory=list)  # among the skipped
    account: Account = field(default_factory=Account)
    # By path, what shards say of their images.
    categories: dict[str, str] = field(default_factory=dict)
    splits: dict[str, str] = field(default_factory=dict)
    cells: dict[str, dict[str, str]] = field(default_factory=dict)
    fields: list[str] = field(default_factory=list)  # of the shards' samples, which may hold labels
    # By their paths, the shards and archives as the layout sees them: as a folder of this name, or "" for none.
    shards: dict[str, str] = field(default_factory=dict)
    is_packed: bool = False

    def locate(self, path: str) -> str:
        return self.reading.moved.get(path) or join(self.root, path)

    def add(self, entries: Iterable[Entry], *, are_pictures: bool = False) -> None:
        unknown: list[Entry] = []
        for entry in entries:
            name = entry.path.lower()
            if self.reading.excludes(entry.path):
                self.account.excluded += 1
            elif entry.problem:
                self._set_aside(entry, is_picture=are_pictures or name.endswith(IMAGE_SUFFIXES))
            elif are_pictures or name.endswith(IMAGE_SUFFIXES):
                self.images.append(entry)
            else:
                of_no_known_kind = self.images if self.reading.every_file else unknown
                (self.others if name.endswith(NOT_IMAGES) else of_no_known_kind).append(entry)
        if unknown:
            self._add_by_content(unknown)

    def _set_aside(self, entry: Entry, *, is_picture: bool) -> None:
        if entry.problem != HIDDEN:
            self.skipped.append((entry.path, entry.problem))
            if is_picture:
                self.broken.append(BrokenImage(entry.path, "", "", "", entry.problem))
        elif is_picture and re.match(r"\.(?!_)", posixpath.basename(entry.path)):
            self.skipped.append((entry.path, "hidden, since its name starts with a dot"))
        else:
            self.account.hidden.append(entry.path)

    def _add_by_content(self, entries: list[Entry]) -> None:
        """Beside 1.jpg, a camera's 1.dng is a sidecar, though it starts as a TIFF file does."""
        stems = {posixpath.splitext(entry.path)[0] for entry in self.images}

        def is_image(entry: Entry) -> bool:
            stem, suffix = posixpath.splitext(entry.path)
            return not (suffix[1:2].isalpha() and stem in stems) and is_picture(self.locate(entry.path))

        with ThreadPoolExecutor(REQUESTS) as threads:
            answers = (threads.map if is_url(self.root) else map)(is_image, entries)
            for entry, answer in zip(entries, answers, strict=True):
                (self.images if answer else self.others).append(entry)

    def open_shards(self) -> None:
        """Beside images, an archive is a leftover, and is not opened."""
        packed = [entry for entry in self.others if containers.stem_of(entry.path) is not None]
        loose_folders = {posixpath.dirname(entry.path) for entry in self.images}
        if not packed or len(self.images) >= FEW or len(loose_folders) > 1:
            return
        before = len(self.images)
        for entry in packed:
            self.add_members(self.locate(entry.path), entry)
        self.others = [entry for entry in self.others if entry.path not in self.shards]
        if self.is_packed:
            self.skipped += [(entry.path, "beside the shards") for entry in self.images[:before]]
            del self.images[:before]

    def add_members(self, location: str, container: Entry, within: str = "") -> None:
        """`within` chooses one of its folders, and `container.path` is put before the names."""
        try:
            members = containers.list_members(location, self.reading.columns)
        except (OSError, MemoryError) as error:
            members = containers.Members([], [], problems=[getattr(error, "strerror", None) or "too large to list"])
        if not members.names and not members.problems:
            return
        file_name = containers.name_of(location)
        stem = containers.stem_of(file_name) or ""
        name = _SHARD_NUMBER.sub("", stem)
        self.shards[container.path] = "" if name.lower() in _SHARD_NAMES else name
        self.is_packed |= bool(members.names)
        self.fields = list(dict.fromkeys([*self.fields, *members.fields]))
        self.account.columns = list(dict.fromkeys([*self.account.columns, *members.columns]))

        def path_of(member: str) -> str:
            return f"{container.path}/{member}" if container.path else member.removeprefix(within)

        self.skipped += [(container.path or file_name, problem) for problem in members.problems]
        self.skipped += [(path_of(member), problem) for member, problem in members.skipped]
        self.account.label_files += map(path_of, members.label_files)
        named_split = next(filter(None, map(split_in, reversed([*container.path.split("/"), stem]))), "")
        beside = posixpath.dirname(location)
        linked = dict(
            zip(members.links, describe_files([join(beside, to) for to in members.links.values()]), strict=True)
        )
        entries = []
        for number, (member, size) in enumerate(zip(members.names, members.sizes, strict=True)):
            if not member.startswith(within):
                continue
            entry = linked.get(member) or _member_entry(member, path_of(member), size, container)
            entries.append(entry)
            if members.labels:
                self.categories[entry.path] = category_name(members.labels[number].strip())
            if members.labels or members.splits:
                self.splits[entry.path] = plain_split(members.splits[number]) if members.splits else named_split
            if members.cells:
                self.cells[entry.path] = members.cells[number]
            if masks := members.masks.get(member):
                self.sidecars[entry.path] = [
                    Sidecar(path_of(mask), f"_{column}", is_mask=True) for column, mask in masks.items()
                ]
        self.add(entries, are_pictures=members.are_pictures)

    def find_sidecars(self) -> None:
        """Masks leave `images`. Numbered folders are shards if their tables lie beside them."""
        if self.reading.every_file:
            self.images.sort()
            return
        folders = {posixpath.dirname(entry.path) for entry in self.images}
        for entry in self.others:
            for suffix in _BESIDE_SHARD_FOLDERS:
                folder = entry.path.removesuffix(suffix)
                if folder in folders and posixpath.basename(folder).isdecimal():
                    self.shards[folder] = ""
        images, others = ([entry.path for entry in entries] for entries in (self.images, self.others))
        attached = attach(images, others, self.folder_of)
        for picture, own in attached.sidecars.items():
            self.sidecars.setdefault(picture, []).extend(own)
        masks = paths_of(attached.sidecars) | attached.lone_masks
        self.images = sorted(entry for entry in self.images if entry.path not in masks)
        self.skipped += [(path, "a mask without its image") for path in sorted(attached.lone_masks)]

    def loose_files(self) -> list[Entry]:
        """Those that are no images, and belong to none."""
        sidecars = paths_of(self.sidecars)
        return [entry for entry in self.others if entry.path not in sidecars]

    def folder_of(self, directory: str) -> Folder:
        parts = directory.split("/")
        names = [self.shards.get("/".join(parts[: depth + 1]), part) for depth, part in enumerate(parts)]
        return tuple(filter(None, names)) if directory else ()

    def unpacked_folder_of(self, directory: str) -> Folder:
        """With every archive as a folder, numbered ones too."""
        return tuple(containers.stem_of(part) or part for part in plain_folders(directory))


def _member_entry(member: str, path: str, size: int, container: Entry) -> Entry:
    parts = member.split("/")
    if member.startswith("/") or ".." in parts:
        return Entry(path, problem="its name leads outside the archive")
    if any(map(is_litter, parts)):
        return Entry(path, problem=HIDDEN)
    return Entry(path, size, member_stamp(size, container))


def contents_of_archive(location: str, reading: Reading) -> Contents:
    """`location` is an archive or a shard, or a folder within one."""
    container, folder = containers.member_at(location) or (location, "")
    contents = Contents(location, reading)
    contents.add_members(container, describe_file("", container), f"{folder}/" if folder else "")
    return contents
