"""Finding masks by what they are: pictures of few levels, with another picture's name."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from raysgl.data.formats.product_folders import Parts, is_good
from raysgl.data.pixels.masks import Look, looks_of
from raysgl.data.sidecars import Sidecar, Sidecars
from raysgl.data.splits import TEST, TRAIN

_TAIL = re.compile(r"[_.-][A-Za-z]+([_-]?\d+)?$")
_MASK_TAIL = re.compile(r"[_.-](mask|gt|label)([_-]?\d+)?$", re.IGNORECASE)
SAMPLE = 5  # files that tell what a folder holds


class MaskFinder:
    """`parts` is by directory. A file is read only if its name makes it a candidate, and then once."""

    def __init__(self, paths: Sequence[str], parts: Mapping[str, Parts], locate: Callable[[str], str]) -> None:
        self._paths, self._parts, self._locate = paths, parts, locate
        self._looks: dict[str, Look] = {}

    def looks(self, paths: Iterable[str]) -> list[Look]:
        paths = list(paths)
        if new := [path for path in paths if path not in self._looks]:
            self._looks |= zip(new, looks_of(map(self._locate, new)), strict=True)
        return [self._looks[path] for path in paths]

    def find(self) -> tuple[Sidecars, list[str]]:
        """Each picture's masks, and the masks of no picture."""
        apart = [path for path in self._paths if self._parts_of(path).is_of_masks]
        rest = [path for path in self._paths if not self._parts_of(path).is_of_masks]
        owners = self._beside_their_pictures(rest)
        rest = [path for path in rest if path not in owners]
        owners |= self._in_folders_of_any_name(rest)
        by_stem = _by_stem(path for path in rest if path not in owners)
        owners |= {mask: owner for mask in apart if (owner := self._owner_of(mask, by_stem))}
        sidecars: Sidecars = defaultdict(list)
        for mask, picture in sorted(owners.items()):
            sidecars[picture].append(Sidecar(mask, f"_mask{posixpath.splitext(mask)[1]}", is_mask=True))
        return dict(sidecars), [mask for mask in apart if mask not in owners]

    def _parts_of(self, path: str) -> Parts:
        return self._parts[posixpath.dirname(path)]

    def _beside_their_pictures(self, paths: list[str]) -> dict[str, str]:
        """As 1.png beside 1.jpg, or 1_GT.png beside 1.png."""
        by_name = defaultdict(list)
        for path in paths:
            by_name[posixpath.splitext(path)[0]].append(path)
        candidates = {}
        for name, own in by_name.items():
            for path in own:
                namesakes = [*own, *by_name.get(_TAIL.sub("", name), ())]
                if others := [other for other in namesakes if other != path]:
                    candidates[path] = others[0]
        masks = [
            path for path, look in zip(candidates, self.looks(candidates), strict=True) if look is not Look.PHOTOGRAPH
        ]
        unsure = [mask for mask in masks if not _MASK_TAIL.search(posixpath.splitext(mask)[0])]
        of_owners = dict(zip(unsure, self.looks(map(candidates.__getitem__, unsure)), strict=True))
        return {mask: candidates[mask] for mask in masks if of_owners.get(mask, Look.PHOTOGRAPH) is Look.PHOTOGRAPH}

    def _in_folders_of_any_name(self, paths: list[str]) -> dict[str, str]:
        """All their files have a namesake in the same split, and some of them mark something."""
        owners: dict[str, str] = {}
        by_stem, by_directory = _by_stem(paths), defaultdict(list)
        for path in paths:
            by_directory[posixpath.dirname(path)].append(path)
        for directory, own in by_directory.items():
            parts = self._parts[directory]
            if parts.role or parts.names[-1:] == () or not all(self._namesakes(path, by_stem) for path in own):
                continue
            looks = self.looks(own[:: len(own) // SAMPLE + 1])
            if Look.PHOTOGRAPH in looks or Look.MASK not in self.looks(own):
                continue
            nearest = {
                mask: max(self._namesakes(mask, by_stem), key=lambda one: self._nearness(mask, one)) for mask in own
            }
            if self.looks(list(nearest.values())[:1]) == [Look.PHOTOGRAPH]:
                owners |= nearest
        return owners

    def _namesakes(self, path: str, by_stem: Mapping[str, list[str]]) -> list[str]:
        split, directory = self._parts_of(path).split or TEST, posixpath.dirname(path)
        others = [*by_stem.get(_stem(path), ()), *by_stem.get(_MASK_TAIL.sub("", _stem(path)), ())]
        return [
            one
            for one in others
            if posixpath.dirname(one) != directory and (self._parts_of(one).split or TEST) == split
        ]

    def _nearness(self, mask: str, picture: str) -> tuple[int, bool]:
        names = self._parts_of(picture).names
        return len(set(names) & set(self._parts_of(mask).names)), not any(map(is_good, names))

    def _owner_of(self, mask: str, by_stem: Mapping[str, list[str]]) -> str | None:
        """It goes by its picture's name, or lies in a folder of that name. Its folders say which picture is meant."""
        names, split, *_ = self._parts_of(mask)
        ways = [(names[-1], names[:-1])] if names else []
        ways += [(_stem(mask), names), (_TAIL.sub("", _stem(mask)), names)]
        for stem, folder in ways:
            found = {path: self._parts_of(path) for path in by_stem.get(stem, ())}
            found = {path: parts for path, parts in found.items() if parts.names[: len(folder)] == folder}
            if split != TRAIN:
                found = {
                    path: parts for path, parts in found.items() if parts.split != TRAIN or not _is_filed_good(parts)
                }
            found = {path: parts for path, parts in found.items() if (parts.split or TEST) == (split or TEST)} or found
            found = {path: parts for path, parts in found.items() if not _is_filed_good(parts)} or found
            found = {path: parts for path, parts in found.items() if parts.names == folder} or found
            if len(found) == 1:
                return next(iter(found))
        return None


def _is_filed_good(parts: Parts) -> bool:
    return any(map(is_good, parts.names))


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    by_stem = defaultdict(list)
    for path in paths:
        by_stem[_stem(path)].append(path)
    return by_stem


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
