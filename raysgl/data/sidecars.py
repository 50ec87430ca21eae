"""Files that belong to a picture and go by its name: captions, annotations, arrays and masks."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from raysgl.data.splits import split_in

Folder = tuple[str, ...]
FolderOf = Callable[[str], Folder]  # from a directory to its folders, with each archive as a folder of its name

IMAGE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages", "photos", "pictures", "rgb"}
_MASK_WORDS = "mask|seg|segmentation|gt|depth"
_MASK_TAIL = re.compile(rf"[_.-](?:{_MASK_WORDS})(?:[_-]?\d+)?\.\w+$", re.IGNORECASE)
_WORD_TAIL = re.compile(rf"[_-](?:{_MASK_WORDS}|captions?|labels?|tags|meta|metadata)\.\w+$", re.IGNORECASE)
_MASK_FOLDERS = "masks?|annotations?|labels?|segmentation.*|seg|ground.?truths?|gt|trimaps?|depths?"
_MASK_FOLDER = re.compile(rf"(?P<prefix>.*[ _-])?(?:{_MASK_FOLDERS})", re.IGNORECASE)
_ROLE_FOLDER = re.compile(
    rf"(.*[ _-])?(?:{_MASK_FOLDERS}|captions?|texts?|txts?|xmls?|jsons?|tags|meta|metadata)", re.IGNORECASE
)


@dataclass(frozen=True)
class Sidecar:
    path: str
    tail: str  # what follows the picture's stem in its name, as in `_mask.png`
    by_whole_name: bool = False  # it follows the picture's suffix instead, as in `1.png.json`
    is_mask: bool = False  # a loader would take it for a picture

    def name_beside(self, picture_name: str) -> str:
        return (picture_name if self.by_whole_name else posixpath.splitext(picture_name)[0]) + self.tail


Sidecars = dict[str, list[Sidecar]]  # by the picture's path


@dataclass(frozen=True)
class Attached:
    sidecars: Sidecars
    lone_masks: set[str]  # in a folder of masks, and of no picture


def plain_folders(directory: str) -> Folder:
    return tuple(filter(None, directory.split("/")))


def attach(images: Sequence[str], others: Sequence[str], folder_of: FolderOf = plain_folders) -> Attached:
    """Find the picture of each file in `others`, and of each mask among `images`."""
    directories = set(map(posixpath.dirname, images))
    of_masks = _mask_directories(directories, folder_of)
    masks = [path for path in images if posixpath.dirname(path) in of_masks or _MASK_TAIL.search(path)]
    if not masks and not others:
        return Attached({}, set())

    not_pictures = set(masks)
    owners = _Owners([path for path in images if path not in not_pictures], masks, folder_of)
    sidecars: Sidecars = defaultdict(list)
    unowned = []
    for path in masks:
        directory = posixpath.dirname(path)
        is_apart = directory in of_masks or any(map(_MASK_FOLDER.fullmatch, folder_of(directory)[:-1]))
        found = owners.of(path, is_mask=True, look_elsewhere=is_apart)
        for picture, sidecar in found:
            sidecars[picture].append(sidecar)
        if not found:
            unowned.append(path)

    lone_masks = {path for path in unowned if posixpath.dirname(path) in of_masks}
    not_pictures -= set(unowned) - lone_masks  # such as surgical_mask.png
    owners = _Owners([path for path in images if path not in not_pictures], others, folder_of)
    for path in others:
        for picture, sidecar in owners.of(path, is_mask=False, look_elsewhere=True):
            sidecars[picture].append(sidecar)
    return Attached(dict(sidecars), lone_masks)


def paths_of(sidecars: Sidecars) -> set[str]:
    return {sidecar.path for own in sidecars.values() for sidecar in own}


def _mask_directories(directories: Collection[str], folder_of: FolderOf) -> set[str]:
    """`masks/` may be a category. It holds masks if it lies beside `images/`, or mirrors a folder of pictures."""
    folders = {directory: tuple(name.lower() for name in folder_of(directory)) for directory in directories}
    with_images = set(folders.values())
    beginnings = {folder[:depth] for folder in with_images for depth in range(1, len(folder) + 1)}

    def holds_masks(folder: Folder, depth: int) -> bool:
        if not (named := _MASK_FOLDER.fullmatch(folder[depth])):
            return False
        above, prefix = folder[:depth], named["prefix"] or ""
        siblings = {*IMAGE_FOLDERS, *(prefix + name for name in IMAGE_FOLDERS)}
        if split_in(prefix):
            siblings.add(prefix[:-1])
        mirrored = above + folder[depth + 1 :]
        is_mirror = bool(mirrored) and not prefix and mirrored in with_images
        return is_mirror or any((*above, sibling) in beginnings for sibling in siblings)

    return {
        directory
        for directory, folder in folders.items()
        if any(holds_masks(folder, depth) for depth in range(len(folder)))
    }


def _possible_names(path: str) -> Iterator[str]:
    """What its picture may be called, the longest first."""
    name = posixpath.basename(path)
    ends = {place for place, letter in enumerate(name) if letter == "."}
    ends |= {found.start() for pattern in (_MASK_TAIL, _WORD_TAIL) if (found := pattern.search(name))}
    if not ends:
        yield name
    yield from (name[:end] for end in sorted(ends, reverse=True) if end)


class _Owners:
    """The pictures that some files may be named after."""

    def __init__(self, pictures: Sequence[str], files: Iterable[str], folder_of: FolderOf) -> None:
        self._folder_of = folder_of
        wanted = {name for path in files for name in _possible_names(path)}
        self._by_name: dict[str, dict[str, list[str]]] = defaultdict(dict)  # and then by directory
        self._directories: set[str] = set()
        for path in pictures if wanted else ():
            directory, name = posixpath.split(path)
            self._directories.add(directory)
            for key in {name, posixpath.splitext(name)[0]} & wanted:
                self._by_name[key].setdefault(directory, []).append(path)
        self._with_folder: dict[str, set[str]] = defaultdict(set)
        for directory in self._directories:
            for name in folder_of(directory):
                self._with_folder[name].add(directory)
        self._parallel: dict[str, set[str]] = {}

    def of(self, path: str, *, is_mask: bool, look_elsewhere: bool) -> list[tuple[str, Sidecar]]:
        """1.jpg and 1.png share 1.txt. A file that pictures in two folders have a claim to belongs to neither."""
        directory, own_name = posixpath.split(path)
        for name in _possible_names(path):
            by_directory = self._by_name.get(name, {})
            home: str | None = directory
            if directory not in self._directories and look_elsewhere:
                home = self._one_of(by_directory, directory)
            if home is not None and home in by_directory:
                tail = own_name[len(name) :]
                return [
                    (picture, Sidecar(path, tail, posixpath.basename(picture) == name, is_mask))
                    for picture in by_directory[home]
                ]
        return []

    def _one_of(self, homes: Collection[str], directory: str) -> str | None:
        if directory not in self._parallel:
            self._parallel[directory] = self._parallel_to(self._folder_of(directory))
        fewer, more = sorted([homes, self._parallel[directory]], key=len)
        found = (home for home in fewer if home in more)
        first = next(found, None)
        return first if next(found, None) is None else None

    def _parallel_to(self, folder: Folder) -> set[str]:
        """The directories of pictures that a folder such as labels/train/ or blip/cat/ speaks of."""
        shared = [name for name in folder if name in self._with_folder]
        strange = [name for name in folder if name not in self._with_folder and not _ROLE_FOLDER.fullmatch(name)]
        found = set(self._directories) if not shared else set.intersection(*map(self._with_folder.__getitem__, shared))
        if len(strange) > 1:
            return set()
        if strange == [*folder[-1:]] != []:  # unless it stands for images/, it is a category that has lost its pictures
            depth = len(folder) - 1
            found = {home for home in found if IMAGE_FOLDERS & {*map(str.lower, self._folder_of(home)[depth:][:1])}}
        if split := _split_of(folder):
            found = {home for home in found if _split_of(self._folder_of(home)) in (split, "")}
        return found


def _split_of(folder: Folder) -> str:
    return next(filter(None, map(split_in, folder)), "")
