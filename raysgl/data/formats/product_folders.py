"""What the names of a product's folders say."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatch
from typing import NamedTuple

from raysgl.data.sidecars import IMAGE_FOLDERS, Folder
from raysgl.data.splits import TEST, TRAIN, plain_split, split_in
from raysgl.data.storage.user_csv import plain_heading
from raysgl.errors import RaysglError
from raysgl.options import Role

GOOD = "good"
_FLAWED = r"def(ect(s|ive)?)?|anomal(y|ies|ous)|damaged?|faulty|broken|crack(s|ed)?|scratch(es|ed)?"
_GOOD = re.compile(rf"good|gut|ok|io|normal|nominal|pass(ed)?|intact|(no[nt]?|un|without)({_FLAWED})|({_FLAWED})?free")
_BAD = re.compile(rf"bad|schlecht|ng|nok|ko|nio|no?t?(ok|good)|abnormal|(fail|reject)(s|ed)?|{_FLAWED}")
_EITHER = re.compile(r"(posi|nega)tives?")  # some call the good ones so, and some the defects
_WORD = re.compile(r"[^\W\d_]+")
_UNSAID = re.compile(
    r"un(labell?ed|known|sorted|sure|checked|used)|misc|inbox|todo|te?mp|private|backup|old|new(folder)?|extras?"
    r"|results?|outputs?|previews?|thumb(nail)?s|heatmaps?|overlays?|calibration|examples?|samples?"
)
_WRAPPERS = IMAGE_FOLDERS | {"data", "dataset"}
_MASK_FOLDER = re.compile(r"masks?|groundtruths?|gt|annotations?|segmentations?")


class Parts(NamedTuple):
    """A folder, without the names that say nothing of a product or a defect."""

    names: Folder
    split: str
    is_of_masks: bool
    role: Role | None = None  # as --roles gives it


def is_good(name: str) -> bool:
    return bool(_GOOD.fullmatch(plain_heading(name)))


def is_bad(name: str) -> bool:
    return bool(_BAD.fullmatch(plain_heading(name)))


def says_nothing_sure(name: str) -> bool:
    """As `unsorted` and `good_old`."""
    is_unsaid = _UNSAID.fullmatch(plain_heading(name)) or _EITHER.fullmatch(plain_heading(name))
    return not is_bad(name) and (bool(is_unsaid) or any(map(is_good, _WORD.findall(name))))


def _is_a_condition(name: str) -> bool:
    """One that is not plainly good. It is no product's name."""
    return is_bad(name) or bool(_EITHER.fullmatch(plain_heading(name)))


def _good_by_contrast(folders: Collection[Folder]) -> set[Folder]:
    """As `ok_front` beside `def_front`: the two differ in one word, which is good in one and bad in the other."""
    by_the_rest: dict[tuple[Folder, Folder, Folder], dict[Folder, str]] = defaultdict(dict)
    for folder in _with_parents(folders):
        words = tuple(_WORD.findall(folder[-1].lower()))
        for place, word in enumerate(words if len(words) > 1 and not split_in(folder[-1]) else ()):
            by_the_rest[folder[:-1], words[:place], words[place + 1 :]][folder] = word
    contrasted = [group for group in by_the_rest.values() if any(map(is_bad, group.values()))]
    return {folder for group in contrasted for folder, word in group.items() if is_good(word)}


def _with_parents(folders: Iterable[Folder]) -> set[Folder]:
    return {folder[:depth] for folder in folders for depth in range(1, len(folder) + 1)}


def parts_of(folders: Collection[Folder], roles: Sequence[str] = ()) -> dict[Folder, Parts]:
    """Beside `train`, a name that mentions a split is one, as `test_public` is."""
    with_training = {
        folder[:depth] for folder in folders for depth, name in enumerate(folder) if plain_split(name) == TRAIN
    }
    given, good = _given_roles(folders, roles), _good_by_contrast(folders)

    def parts(folder: Folder) -> Parts:
        names, split, is_of_masks, role = [], "", False, None
        for depth, name in enumerate(folder):
            own_split = split_in(name) if folder[:depth] in with_training else plain_split(name)
            own_role = given.get(folder[: depth + 1])
            is_mask = own_role is Role.MASK or (not own_role and bool(_MASK_FOLDER.fullmatch(plain_heading(name))))
            split, is_of_masks, role = split or own_split, is_of_masks or is_mask, own_role or role
            if own_role in (Role.TRAIN, Role.GOOD) or (not own_role and folder[: depth + 1] in good):
                names.append(GOOD)
            elif not own_split and not is_mask and name.lower() not in _WRAPPERS:
                names.append(name)
        split = {Role.TRAIN: TRAIN, Role.GOOD: TEST}.get(role, split) if role else split
        return Parts(tuple(names), split, is_of_masks, role)

    return {folder: parts(folder) for folder in folders}


def _given_roles(folders: Collection[Folder], roles: Sequence[str]) -> dict[Folder, Role]:
    """A name or a glob may match at any depth."""
    given: dict[Folder, Role] = {}
    known = _with_parents(folders)
    for glob, _, role in (one.rpartition("=") for one in roles):
        matched = [folder for folder in known if fnmatch(f"/{'/'.join(folder)}".lower(), f"*/{glob}".lower())]
        if not matched:
            raise RaysglError(f"--roles names {glob}, and DATA has no such folder with pictures.")
        given |= dict.fromkeys(matched, Role(role))
    return given


def products_of_mvtec(folders: Iterable[Folder]) -> int:
    """How many products there are, if each has good training pictures and no others. Else 0."""
    training = {part.names for part in parts_of(set(folders)).values() if part.split == TRAIN and not part.is_of_masks}
    homes = {_above(names, is_good) for names in training}
    return 0 if None in homes else len(homes)


def are_products_with_masks(folders: Iterable[Folder]) -> bool:
    """Several, each with a good folder and with masks, as in VisA."""
    parts = parts_of(set(folders)).values()
    homes = {_above(part.names, is_good) for part in parts if not part.is_of_masks} - {None, ()}
    masked = {part.names[:depth] for part in parts if part.is_of_masks for depth in range(len(part.names) + 1)}
    return len(homes) > 1 and homes <= masked


def product_folders(parts: Sequence[Parts]) -> dict[Folder, str]:
    """Each with its name. It is where a good or a bad folder lies; else a top folder."""
    folders = {home for part in parts if (home := _above(part.names, is_good)) is not None}

    def is_placed(part: Parts) -> bool:
        return any(part.names[:depth] in folders for depth in range(len(part.names) + 1))

    for part in parts:
        home = part.names[:-1] if part.role is Role.DEFECT else _above(part.names, _is_a_condition)
        if home is not None and not is_placed(part):
            folders.add(home)
    for part in sorted(parts, key=lambda part: (part.split != TRAIN, len(part.names))):
        if not is_placed(part):
            folders.add(part.names[:1])
    by_last_name = defaultdict(list)
    for folder in folders:
        by_last_name[folder[-1:]].append(folder)
    return {folder: "/".join(folder[-1:] if len(by_last_name[folder[-1:]]) == 1 else folder) for folder in folders}


def _above(names: Folder, is_wanted: Callable[[str], bool]) -> Folder | None:
    return next((names[:depth] for depth, name in enumerate(names) if is_wanted(name)), None)
