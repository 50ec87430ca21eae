"""Where a folder or an archive can be read in another way, the sentence that says so, and how to choose."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from raysgl.data.formats.contents import Contents

_TABLES = (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".mat", ".txt")
_LABEL_SIDECARS = (".cls", ".json")


def about_companions(paths: Sequence[str]) -> list[str]:
    """As in 1.jpg and 1.edges.png, throughout."""
    suffixes = defaultdict(list)
    for path in paths:
        folder, name = posixpath.split(path)
        sample, _, suffix = name.partition(".")
        suffixes[folder, sample].append(suffix)
    counts = Counter(suffix for own in suffixes.values() if len(own) > 1 for suffix in own if suffix[:1].isalpha())
    usual = sorted(suffix for suffix, count in counts.items() if count >= max(3, len(suffixes) / 2))
    if len(usual) < 2:
        return []
    names = " and ".join(f"*.{suffix}" for suffix in usual)
    return [
        f"Most samples have several images, {names}, and each is judged as a picture of its own. "
        f"To use one kind, leave out the others, as with --exclude '*.{max(usual, key=len)}'."
    ]


def about_one_category(contents: Contents, unused: Sequence[str]) -> list[str]:
    """Where the labels may be."""
    doubts = []
    tails = {sidecar.tail.lstrip(".") for own in contents.sidecars.values() for sidecar in own if not sidecar.is_mask}
    if contents.is_packed and (fields := [*contents.fields, *sorted(tails - {"json"})]):
        doubts.append(f"If the labels are in one of these, name it with --category-column: {', '.join(fields[:20])}.")
    elif holders := sorted(tail for tail in tails if f".{tail}".endswith(_LABEL_SIDECARS)):
        doubts.append(f"The .{holders[0]} files may hold labels, and were not read. Give a table of paths and labels.")
    if tables := [path for path in unused if path.lower().endswith(_TABLES)]:
        doubts.append(
            f"{', '.join(tables[:3])} may hold labels, and was not read. Give a table of paths and labels as DATA."
        )
    if len(archives := sorted(filter(None, contents.shards))) > 1 and contents.is_packed:
        depth = len(contents.unpacked_folder_of(archives[0]))
        doubts.append(f"If each archive is a category, add --category-depth {depth}.")
    return [f"All images are in one category. {doubt}" for doubt in doubts]
