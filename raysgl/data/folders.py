"""DATA as a tree of files: a folder on a disk or at a URL, or an archive or shard."""

import posixpath
from collections import Counter

import pandas as pd

from raysgl.data import containers
from raysgl.data.contents import Contents
from raysgl.data.dataset import COLUMNS, Account, Dataset, Filing, category_name
from raysgl.data.label_files import Labels, label_files, read_labels
from raysgl.data.layout import MASK, OUTSIDE, Layout, Place
from raysgl.data.listing import describe_file, list_files
from raysgl.data.manifest import IN_SEVERAL
from raysgl.data.reading import Reading
from raysgl.data.tables import SEVERAL
from raysgl.errors import redact


def read_folder(root: str, reading: Reading) -> Dataset:
    contents = Contents()
    contents.add(list_files(root, reading.moved), reading)
    contents.open_shards(root, reading)
    name = category_name(posixpath.basename(redact(root)) or "images")
    dataset = _dataset(contents, root, name, reading)
    dataset.is_folder, dataset.locations = True, dict(reading.moved)
    return dataset


def read_container(location: str, reading: Reading) -> Dataset:
    """`location` is an archive or a shard, or a folder within one."""
    container, folder = containers.member_at(location) or (location, "")
    contents = Contents()
    contents.add_members(container, describe_file("", container), reading, f"{folder}/" * bool(folder))
    name = posixpath.basename(redact(location))
    return _dataset(contents, location, category_name(containers.stem_of(name) or name), reading)


def _dataset(contents: Contents, root: str, name: str, reading: Reading) -> Dataset:
    contents.set_sidecars_aside()
    contents.images.sort()
    layout, places = _places(contents, reading)
    labels = _labels(contents, root, places, reading)
    account = Account(doubts=labels.doubts, sidecars=contents.sidecars, excluded=contents.excluded)
    skipped = contents.skipped + [
        (entry.path, "not an image") for entry in contents.others if entry.path not in labels.tables
    ]
    rows = []
    for path, size, stamp, _ in contents.images:
        split, category, problem = places[posixpath.dirname(path)]
        if labels.categories and (path in labels.categories or not labels.only_adds):
            category, split = labels.categories.get(path, ""), labels.splits.get(path) or split
            problem = IN_SEVERAL if category == SEVERAL else "" if category and problem == OUTSIDE else problem
        if problem == MASK:
            account.sidecars += 1
        elif problem:
            skipped.append((path, problem))
        else:
            rows.append((path, category, split, size, stamp))
    table = pd.DataFrame(rows, columns=COLUMNS)
    if unfiled := bool((table["category"] == "").all()):
        table["category"] = name

    sources = [", ".join(labels.tables[:3]) or "the shards"] if labels.categories else []
    by_folders = [layout.pattern or "one folder"] if labels.only_adds or not labels.categories else []
    account.form = ", ".join([*by_folders, *(f"labels from {source}" for source in sources)])
    account.doubts += layout.doubts if by_folders else []
    is_by_table = bool(labels.categories) and not labels.only_adds
    filing = Filing.PACKED if contents.is_packed else Filing.TABLE if is_by_table else Filing.FOLDERS
    return Dataset(table, name, root=root, unfiled=unfiled, skipped=skipped, filing=filing, account=account)


def _places(contents: Contents, reading: Reading) -> tuple[Layout, dict[str, Place]]:
    """The place of each directory that has images."""
    directories = Counter(posixpath.dirname(entry.path) for entry in contents.images)
    folders = {directory: contents.folder_of(directory) for directory in directories}
    counts: Counter[tuple[str, ...]] = Counter()
    for directory, count in directories.items():
        counts[folders[directory]] += count
    layout = Layout(counts, reading.category_depth)
    return layout, {directory: layout.place(folder) for directory, folder in folders.items()}


def _labels(contents: Contents, root: str, places: dict[str, Place], reading: Reading) -> Labels:
    """Where the folders give categories, a table labels only the images that are in none."""
    if reading.category_depth is not None:
        return Labels()
    if contents.categories:
        return Labels(contents.categories, contents.splits)
    has_categories = len({place.category for place in places.values()} - {""}) > 1
    is_asked_for = bool(reading.category_column or reading.path_column)
    tables = label_files(contents.others, guess=is_asked_for or not has_categories)
    labels = read_labels(root, tables, contents.images, reading)
    if is_asked_for or not has_categories:
        return labels
    filed = {path: places[posixpath.dirname(path)].category for path in labels.categories}
    differing = {labels.categories[path] for path, category in filed.items() if category} - set(filed.values())
    doubt = (
        f"The categories are the folders, but {', '.join(labels.tables[:3])} has other labels, such as "
        f"{min(differing, default='')!r}. To use those, give --category-column with their column."
    )
    unfiled = {path: labels.categories[path] for path, category in filed.items() if not category}
    return Labels(unfiled, labels.splits, labels.tables, [doubt] if differing else [], only_adds=True)
