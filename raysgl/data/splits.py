"""Which folders are splits, by their names and by what they hold."""

import re
from collections.abc import Collection, Mapping

TRAIN, VAL, TEST = "train", "val", "test"
SPLITS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}
_WORDS = SPLITS | {"dev": VAL, "eval": VAL, "evaluation": VAL, "holdout": TEST}
_FILLERS = ("set", "sets", "data", "dataset", "images", "image", "imgs", "img", "split", "files", "folder", "dir")
_GLUED = re.compile(f"({'|'.join(_WORDS)})({'|'.join(_FILLERS)})")
ALIKE = 0.7  # of the smaller one's subfolders, the share that two splits have in common


def split_in(name: str) -> str:
    """The split that a name mentions, as `seg_train` does; or ""."""
    return next((_WORDS[word] for word in _words(name) if word in _WORDS), "")


def plain_split(name: str) -> str:
    """The split that a name means and nothing else, as `training_set` does; or ""."""
    return "" if _other_words(name) else split_in(name)


def find_splits(subfolders: Mapping[str, Collection[str]]) -> dict[str, str]:
    """The splits among some folders, given each one's subfolders. `train` beside `car` is a category."""
    exact = {name: SPLITS[name.lower()] for name in subfolders if name.lower() in SPLITS}
    if len(exact) == len(subfolders):
        return exact
    mentioned = {name: split for name in subfolders if (split := split_in(name))}
    trains = sorted((name for name, split in mentioned.items() if split == TRAIN), key=len)
    if not trains:
        is_plain = all(plain_split(name) and subfolders[name] for name in subfolders)
        return mentioned if is_plain else {}
    train = trains[0]
    splits = {
        name: split
        for name, split in mentioned.items()
        if _other_words(name) in ([], _other_words(train)) or are_alike(subfolders[name], subfolders[train])
    }
    if len(set(splits.values())) > 1 or (len(subfolders) == 1 and plain_split(train)):
        return splits
    others = [name for name in subfolders if name != train]
    if len(others) == 1 and len(subfolders[train]) > 2 and are_alike(subfolders[train], subfolders[others[0]]):
        return {train: TRAIN, others[0]: TEST}
    return {}


def are_alike(one: Collection[str], other: Collection[str]) -> bool:
    shared = len(set(one) & set(other))
    return shared >= max(2, ALIKE * min(len(one), len(other)))


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+", _GLUED.sub(r"\1 \2", spaced))


def _other_words(name: str) -> list[str]:
    return [word for word in _words(name) if word not in _WORDS and word not in _FILLERS]
