"""From the shape and the names of a tree of folders to each folder's split and category."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from raysgl.data.dataset import category_name
from raysgl.data.sidecars import IMAGE_FOLDERS, Folder
from raysgl.data.splits import are_alike, find_splits, plain_split, split_in

UNLABELLED = "_unlabeled"  # FiftyOne's folder for the images that have no label
NO_CATEGORY = IMAGE_FOLDERS | {"data", "dataset", "files", "all", "unknown", "unlabeled", "unlabelled"}
_PARTS = re.compile(r"(part|batch|fold|chunk|shard)[ _-]?\d+")
OUTSIDE = "beside the train and test folders, and in neither"


class Place(NamedTuple):
    split: str = ""
    category: str = ""
    problem: str = ""


@dataclass
class _Node:
    folder: Folder
    own: int = 0  # images in it
    total: int = 0  # in it and below
    children: dict[str, "_Node"] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.folder[-1] if self.folder else ""

    @property
    def only_child(self) -> "_Node | None":
        """The one subfolder, if it holds most of the images."""
        return next(iter(self.children.values())) if len(self.children) == 1 and 2 * self.own < self.total else None

    def splits(self) -> dict[str, str]:
        return find_splits({name: _unwrapped(child).children for name, child in self.children.items()})

    def below(self) -> Iterator["_Node"]:
        """Itself too."""
        yield self
        for child in self.children.values():
            yield from child.below()


class Layout:
    """`counts` has the number of images in each folder. `depth` is --category-depth."""

    def __init__(self, counts: Mapping[Folder, int], depth: int | None = None) -> None:
        self.places: dict[Folder, Place] = {}
        self.doubts: list[str] = []  # other likely readings, each with the option that chooses it
        self.pattern = ""  # such as photos/<split>/<category>/
        root = _tree(counts)
        top = _top(root)
        if splits := top.splits():
            self._read_splits(top, splits)
        else:
            self._read_categories(top, "")
            self._look_for_splits_within(top)
        if depth is None:
            self._doubt(root, top, has_splits=bool(splits))
        else:
            self._read_depth(root, depth)

    def place(self, folder: Folder) -> Place:
        return self.places.get(folder, Place())

    def _put(self, node: _Node, place: Place) -> None:
        self.places |= {below.folder: place for below in node.below()}

    def _read_splits(self, top: _Node, splits: dict[str, str]) -> None:
        inner = {name: _unwrapped(child) for name, child in top.children.items() if name in splits}
        has_categories = any(len(node.children) > 1 for node in inner.values())
        for name, child in sorted(top.children.items(), key=lambda item: item[1].total):
            self._put(child, Place(splits[name]) if name in splits else Place(problem=OUTSIDE))
            if name in splits and not (has_categories and _is_unlabelled(inner[name])):
                self._read_categories(inner[name], splits[name], top)

    def _read_categories(self, node: _Node, split: str, top: _Node | None = None) -> None:
        parts = list(node.children.values())
        is_in_parts = len(parts) > 1 and all(_PARTS.fullmatch(part.name.lower()) and part.children for part in parts)
        for parent in parts if is_in_parts else [node]:
            for name, child in parent.children.items():
                self._put(child, Place(split, "" if name == UNLABELLED else category_name(name)))
        levels = [*node.folder, *["*"] * is_in_parts, *["<category>"] * bool(parts)]
        if top:
            levels[len(top.folder) : len(node.folder)] = ["<split>"] * (len(node.folder) - len(top.folder))
        self.pattern = "".join(f"{level}/" for level in levels)

    def _look_for_splits_within(self, top: _Node) -> None:
        """As in cat/train and cat/test."""
        found = {name: child.splits() for name, child in top.children.items()}
        if found and all(
            splits.keys() == top.children[name].children.keys() != set() for name, splits in found.items()
        ):
            for name, child in top.children.items():
                for inner in child.children.values():
                    self._put(inner, Place(found[name][inner.name], category_name(name)))
            self.pattern += "<split>/"

    def _read_depth(self, root: _Node, depth: int) -> None:
        for node in root.below():
            is_deep_enough = 0 < depth <= len(node.folder)
            category = category_name(node.folder[depth - 1]) if is_deep_enough else ""
            split = self.place(node.folder).split
            self.places[node.folder] = Place("" if split and split_in(category) == split else split, category)
        self.pattern = "*/" * (depth - 1) + "<category>/" if depth else ""

    def _doubt(self, root: _Node, top: _Node, *, has_splits: bool) -> None:
        depth, children = len(top.folder), list(top.children.values())
        if has_splits or "*" in self.pattern or "<split>" in self.pattern:
            return
        if top is not root and top.name.lower() not in NO_CATEGORY:
            self.doubts.append(
                f"The categories are the folders in {'/'.join(top.folder)}/. "
                f"If {top.name!r} is itself the one category, add --category-depth {depth}."
            )
        if len(children) > 1 and all(are_alike(children[0].children, child.children) for child in children):
            upper, lower = (", ".join(list(node.children)[:3]) for node in (top, children[0]))
            self.doubts.append(
                f"The categories are taken to be {upper}…, but each holds the same subfolders: {lower}… "
                f"If those are the categories, add --category-depth {depth + 2}."
            )


def _tree(counts: Mapping[Folder, int]) -> _Node:
    root = _Node(())
    for folder, count in sorted(counts.items()):
        node = root
        node.total += count
        for name in folder:
            node = node.children.setdefault(name, _Node((*node.folder, name)))
            node.total += count
        node.own += count
    return root


def _top(root: _Node) -> _Node:
    """Below any wrappers: the first folder that has splits or several subfolders, or else the root."""
    node = root
    while (child := node.only_child) and not (plain_split(child.name) and not child.splits()):
        node = child
    is_branching = len(node.children) > 1 and 2 * node.own < node.total
    return node if is_branching or node.splits() else root


def _unwrapped(node: _Node) -> _Node:
    """Within a split, below folders such as train/train/ and train/images/ that hold the categories."""
    while (child := node.only_child) and child.children and _is_no_category(child):
        node = child
    return node


def _is_unlabelled(node: _Node) -> bool:
    child = node.only_child
    return child is not None and _is_no_category(child)


def _is_no_category(node: _Node) -> bool:
    is_doubled = node.name in node.folder[:-1]
    is_split_again = bool(plain_split(node.name)) and plain_split(node.name) == split_in(node.folder[-2])
    return is_doubled or is_split_again or node.name.lower() in NO_CATEGORY
