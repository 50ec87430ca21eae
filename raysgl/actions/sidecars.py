"""Captions and annotations that lie beside an image, under its name."""

import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from raysgl.data.listing import SIDECAR_SUFFIXES


@dataclass(frozen=True)
class Sidecar:
    """`0001.txt` goes by its image's stem, and `0001.png.json` by its whole name."""

    suffix: str
    by_whole_name: bool

    def name_beside(self, image_name: str) -> str:
        return (image_name if self.by_whole_name else os.path.splitext(image_name)[0]) + self.suffix


class Folders:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._by_stem: dict[Path, dict[str, list[str]]] = {}

    def names_with_stem(self, folder: Path, stem: str) -> list[str]:
        """In any letter case, since many file systems do not tell."""
        if folder not in self._by_stem:
            self._by_stem[folder] = defaultdict(list)
            for name in os.listdir(folder) if folder.is_dir() else []:
                self.claim(folder, name)
        return self._by_stem[folder].get(stem.casefold(), [])

    def claim(self, folder: Path, name: str) -> None:
        self.names_with_stem(folder, "")
        self._by_stem[folder][os.path.splitext(name)[0].casefold()].append(name)

    def is_free(self, folder: Path, name: str) -> bool:
        """A name whose stem is in use would take over another image's sidecars."""
        return not self.names_with_stem(folder, os.path.splitext(name)[0]) and not self.names_with_stem(folder, name)

    def sidecars_of(self, image: Path) -> list[Sidecar]:
        found = []
        for stem, by_whole_name in ((image.stem, False), (image.name, True)):
            for name in self.names_with_stem(image.parent, stem):
                suffix = os.path.splitext(name)[1]
                if name == stem + suffix and suffix.lower() in SIDECAR_SUFFIXES:
                    found.append(Sidecar(suffix, by_whole_name))
        return found

    def shares_stem(self, image: Path) -> bool:
        """Whether another image, such as 0001.jpg beside 0001.png, has a claim to the same sidecars."""
        names = self.names_with_stem(image.parent, image.stem)
        return any(name != image.name and not name.lower().endswith(SIDECAR_SUFFIXES) for name in names)
