"""DATA for finding defects: each picture's product, its split, and its kind of defect, which is "" for a good one."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from raysgl.data.dataset import category_name
from raysgl.data.formats.contents import Contents
from raysgl.data.formats.product_folders import Parts, is_bad, is_good, parts_of, product_folders, says_nothing_sure
from raysgl.data.formats.product_masks import MaskFinder
from raysgl.data.pixels.masks import Look
from raysgl.data.sidecars import IMAGE_FOLDERS, Folder, Sidecars, paths_of
from raysgl.data.splits import TEST, VAL
from raysgl.errors import some_of
from raysgl.options import Role

DEFECTIVE = "defective"  # the kind, where DATA only says that a picture is not good
UNLABELLED = "unlabelled: in the test split, and neither in a good folder nor in a defect's"
IN_DOUBT = "its folder may hold good pictures or defects"
OTHER_SENSOR = "another view of the pictures beside it, such as their depth"
WITHOUT_A_MASK = "unlabelled: the pictures beside it have a mask, and it has none"
MASKED_GOOD = "filed as good, but its mask marks a flaw"
UNUSED = "not used, as --roles says"
MOST_FOLDERS = 12  # in the table of roles, before those that differ only in a number are listed as one


class Filed(NamedTuple):
    product: str  # "" if DATA is one product
    split: str
    defect: str
    problem: str = ""


@dataclass
class FiledPictures:
    filed: dict[str, Filed]  # by picture
    masks: Sidecars = field(default_factory=dict)
    lone_masks: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def roles(self) -> dict[str, dict[str, int]]:
        """By folder, how many files have each role."""
        roles = {path: _role_in_words(place) for path, place in self.filed.items()}
        roles |= dict.fromkeys(paths_of(self.masks), "mask") | dict.fromkeys(self.lone_masks, "not used")
        is_crowded = len(set(map(posixpath.dirname, roles))) > MOST_FOLDERS
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for path, role in sorted(roles.items()):
            folder = posixpath.dirname(path) or "."
            counts[re.sub(r"\d+", "*", folder) if is_crowded else folder][role] += 1
        return {folder: dict(own) for folder, own in counts.items()}


def _role_in_words(place: Filed) -> str:
    if place.problem:
        return "not used"
    if place.defect:
        return "defect" if place.split == TEST else "defect, to learn from"
    return {TEST: "good test", VAL: "good, for the threshold"}.get(place.split, "training")


def file_products(contents: Contents) -> FiledPictures:
    """What is to be judged is never taken for a mask, unless its folder says so."""
    paths = sorted(entry.path for entry in contents.images)
    folders = {directory: contents.folder_of(directory) for directory in set(map(posixpath.dirname, paths))}
    by_folder = parts_of(set(folders.values()), contents.reading.roles or ())
    parts = {directory: by_folder[folder] for directory, folder in folders.items()}
    finder = MaskFinder(paths, parts, contents.locate)
    masks: Sidecars
    if contents.reading.every_file:
        masks, lone_masks = {}, [path for path in paths if parts[posixpath.dirname(path)].is_of_masks]
    else:
        masks, lone_masks = finder.find()

    pictures = sorted(set(paths) - paths_of(masks) - set(lone_masks))
    places = _Places({directory: parts[directory] for directory in map(posixpath.dirname, pictures)}, pictures)
    filing = FiledPictures({path: places.of(posixpath.dirname(path)) for path in pictures}, masks, lone_masks)
    _heed_masks(filing, finder, places.unnamed)
    in_doubt = {
        posixpath.dirname(path) for path, place in filing.filed.items() if place.problem in (IN_DOUBT, UNLABELLED)
    }
    if in_doubt and not contents.reading.every_file:
        filing.doubts.append(
            f"Not used, since nothing says whether they are good: {some_of(sorted(in_doubt))}. "
            f"To say so, add --roles '{min(in_doubt)}=good', or =defect, =train or =unused."
        )
    return filing


class _Places:
    """What its name says of each directory."""

    def __init__(self, parts: Mapping[str, Parts], pictures: Sequence[str]) -> None:
        self._parts = parts
        self._products = product_folders([part for part in parts.values() if part.role is not Role.UNUSED])
        self._of_other_sensors = _of_other_sensors(pictures)
        self.unnamed: set[str] = set()  # directories that say neither good nor defect
        self._with_good = {self._home_of(part) for part in parts.values() if any(map(is_good, part.names))}
        self._with_bad = {self._home_of(part) for part in parts.values() if any(map(is_bad, part.names))}
        self._with_splits = {self._home_of(part) for part in parts.values() if part.split == TEST and not part.role}
        self._filed = {directory: self._place(directory) for directory in parts}

    def of(self, directory: str) -> Filed:
        return self._filed[directory]

    def _home_of(self, part: Parts) -> Folder:
        homes = (part.names[:depth] for depth in range(len(part.names), -1, -1))
        return next((home for home in homes if home in self._products), ())

    def _place(self, directory: str) -> Filed:
        part = self._parts[directory]
        home = self._home_of(part)
        product, within = category_name(self._products.get(home, "")), part.names[len(home) :]
        if part.role is Role.UNUSED or (directory in self._of_other_sensors and not part.role):
            return Filed(product, part.split, "", UNUSED if part.role else OTHER_SENSOR)
        if part.role is Role.DEFECT:
            return Filed(product, part.split or TEST, category_name(within[0]) if within else DEFECTIVE)
        if any(map(is_good, within)):
            return Filed(product, part.split, "")
        if not within:
            self.unnamed.add(directory)
            return Filed(product, part.split, "", UNLABELLED if part.split == TEST else "")
        is_outside_the_splits = not part.split and home in self._with_splits
        is_beside_only_bad = home in self._with_bad - self._with_good
        if not any(map(is_bad, within)) and (
            says_nothing_sure(within[0]) or is_outside_the_splits or is_beside_only_bad
        ):
            return Filed(product, part.split, "", IN_DOUBT)
        return Filed(product, part.split or TEST, category_name(within[0]))


def _of_other_sensors(pictures: Sequence[str]) -> set[str]:
    """Directories such as `xyz` beside `rgb`, whose files have the same names."""
    stems = defaultdict(set)
    for path in pictures:
        stems[posixpath.dirname(path)].add(posixpath.splitext(posixpath.basename(path))[0])
    main = {posixpath.dirname(one): one for one in stems if posixpath.basename(one).lower() in IMAGE_FOLDERS}
    beside = {directory: main.get(posixpath.dirname(directory), directory) for directory in stems if directory}
    return {
        one
        for one, other in beside.items()
        if one != other and stems[one] == stems[other] and not is_good(posixpath.basename(one))
    }


def _heed_masks(filing: FiledPictures, finder: MaskFinder, unnamed: set[str]) -> None:
    """Where no folder gives a label, the mask does. Where one does, a mask that says otherwise is named."""
    finder.looks(paths_of(filing.masks))
    looks = {path: set(finder.looks(mask.path for mask in own)) for path, own in filing.masks.items()}
    by_masks = {path: own for path, own in looks.items() if posixpath.dirname(path) in unnamed}
    labelled_products = {filing.filed[path].product for path in by_masks}
    good_ones_have_masks = {Look.EMPTY_MASK} in by_masks.values()
    unmarked = []
    for path, place in filing.filed.items():
        is_flawed = path in looks and looks[path] != {Look.EMPTY_MASK}
        if posixpath.dirname(path) in unnamed and place.product in labelled_products:
            problem = WITHOUT_A_MASK if path not in looks and good_ones_have_masks else ""
            filing.filed[path] = Filed(place.product, place.split or TEST * is_flawed, DEFECTIVE * is_flawed, problem)
        elif place.defect and path in looks and not is_flawed:
            unmarked.append(path)
        elif not place.defect and not place.problem and Look.MASK in looks.get(path, ()):
            filing.filed[path] = place._replace(problem=MASKED_GOOD)
    if unmarked:
        filing.doubts.append(
            f"Filed as defects, but their masks are empty: {some_of(unmarked)}. They count as defects."
        )
    _join_numbered_items(filing, labelled_products)


def _join_numbered_items(filing: FiledPictures, products: set[str]) -> None:
    """Folders such as item01 and item02, with nothing but pictures and their masks, are parts of one product."""
    if len(products) > 2 and len({re.sub(r"\d+", "", name) for name in products}) == 1:
        for path, place in filing.filed.items():
            if place.product in products:
                filing.filed[path] = place._replace(product="")
