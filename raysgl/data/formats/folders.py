"""DATA as a tree of files: a folder on a disk or at a URL, or an archive or shard."""

import posixpath
from collections import Counter

import pandas as pd

from raysgl.data import containers
from raysgl.data.annotations import Annotations
from raysgl.data.dataset import COLUMNS, Account, Dataset, Filing, category_name, hide_secrets
from raysgl.data.formats import doubts, product_folders, products
from raysgl.data.formats.boxes import forms, yolo_settings
from raysgl.data.formats.boxes.tree import Tree, split_of_path
from raysgl.data.formats.contents import Contents, contents_of_archive
from raysgl.data.formats.label_files import Labels, label_files, read_labels
from raysgl.data.formats.layout import OUTSIDE, Layout, Place
from raysgl.data.formats.listing import Entry, describe_file, list_files
from raysgl.data.formats.manifest import IN_SEVERAL
from raysgl.data.formats.tables import SEVERAL
from raysgl.data.reading import Reading
from raysgl.data.sidecars import Folder, FolderOf
from raysgl.errors import RaysglError
from raysgl.options import TaskName
from raysgl.urls import shown_url

NOT_AN_IMAGE = "not an image"
YAML = (".yaml", ".yml")


def read_folder(root: str, reading: Reading) -> Dataset:
    contents = Contents(root, reading)
    contents.add(list_files(root, reading.moved))
    contents.open_shards()
    if not contents.images and (settings := yolo_settings.leading_elsewhere(root, contents.others)):
        return _read_elsewhere(*settings, reading)
    dataset = _dataset(contents, category_name(containers.name_of(root) or "images"))
    dataset.is_folder = True
    dataset.locations |= reading.moved
    return dataset


def _read_elsewhere(settings: str, root: str, reading: Reading) -> Dataset:
    """A YOLO dataset whose YAML file lies apart from its pictures. It is read as if the file lay among them."""
    name = posixpath.basename(settings)
    contents = Contents(root, reading.model_copy(update={"moved": {**reading.moved, name: settings}}))
    contents.add(
        [*(entry for entry in list_files(root) if not entry.path.endswith(YAML)), describe_file(name, settings)]
    )
    dataset = _dataset(contents, category_name(containers.name_of(root)))
    dataset.is_folder = True
    dataset.locations[name] = settings
    return dataset


def read_yaml_file(location: str, reading: Reading) -> Dataset:
    folder, name = posixpath.split(location)
    settings = yolo_settings.leading_elsewhere(folder, [Entry(name)])
    return _read_elsewhere(*settings, reading) if settings else read_folder(folder, reading)


def read_picture(location: str, reading: Reading) -> Dataset:
    """One picture, which only a command that needs no categories can use."""
    if reading.need_categories:
        raise RaysglError(f"{location} is one picture. Give a folder of them, a table or an archive.")
    root, name = posixpath.split(location)
    entry = describe_file(name, location)
    table = pd.DataFrame([(name, "", "", entry.size, entry.stamp)], columns=COLUMNS)
    return Dataset(table, name, root=root or "/", unfiled=True, account=Account("one picture"))


def read_container(location: str, reading: Reading) -> Dataset:
    """`location` is an archive or a shard, or a folder within one."""
    name = containers.name_of(location)
    return _dataset(contents_of_archive(location, reading), category_name(containers.stem_of(name) or name))


def _dataset(contents: Contents, name: str) -> Dataset:
    _refuse_arrow_files(contents)
    if _holds_products(contents):
        return _products(contents, name)
    contents.find_sidecars()
    pictures, others = ([entry.path for entry in entries] for entries in (contents.images, contents.others))
    tree = Tree(pictures, others, contents.sidecars, contents.locate)
    annotations = None if contents.reading.boxes is False else forms.load(tree)
    if annotations:
        return _with_boxes(contents, annotations, name)
    if contents.reading.boxes:
        plain = f"{name} has no boxes as YOLO, COCO, Pascal VOC or a table. Leave out --boxes."
        raise RaysglError(next(iter(doubts.about_unread_boxes(tree)), plain))
    layout, places = _places(contents)
    labels = _labels(contents, places)
    table, unplaced = _table(contents, places, labels)
    unused = [entry.path for entry in contents.loose_files() if entry.path not in labels.tables]
    skipped = [*contents.skipped, *((path, NOT_AN_IMAGE) for path in unused), *labels.skipped, *unplaced]

    account = contents.account
    account.label_files += labels.tables
    account.listed_by = labels.listed_by
    account.columns += labels.columns
    account.form = _form(layout, labels)
    account.doubts = [*labels.doubts, *doubts.about_companions(table["path"].tolist())]
    account.doubts += [*doubts.about_unread_boxes(tree), *doubts.about_good_folders(contents, places)]
    is_by_table = bool(labels.categories) and not labels.only_adds
    if not is_by_table:
        account.doubts += layout.doubts
    if table["category"].nunique() <= 1 and contents.reading.category_depth is None and not labels.doubts:
        account.doubts += doubts.about_one_category(contents, unused)

    if unfiled := bool((table["category"] == "").all()):
        table["category"] = name
    return Dataset(
        table,
        name,
        root=contents.root,
        unfiled=unfiled,
        filing=Filing.PACKED if contents.is_packed else Filing.TABLE if is_by_table else Filing.FOLDERS,
        account=account,
        sidecars=contents.sidecars,
        skipped=[(shown_url(path), problem) for path, problem in skipped],
        broken=contents.broken,
        locations=hide_secrets(table) if contents.is_packed else {},
    ).without_lone_sidecars()


def _with_boxes(contents: Contents, annotations: Annotations, name: str) -> Dataset:
    """The classes are the boxes', so all pictures are in one category."""
    rows = [
        (path, name, annotations.splits.get(path) or split_of_path(posixpath.dirname(path)), size, stamp)
        for path, size, stamp, _ in contents.images
    ]
    account = contents.account
    account.form, account.doubts = annotations.form, annotations.doubts
    account.label_files += annotations.used
    unused = [entry.path for entry in contents.loose_files() if entry.path not in annotations.used]
    skipped = [*contents.skipped, *((path, NOT_AN_IMAGE) for path in unused)]
    skipped += [(path, "annotated, but no such file") for path in annotations.missing]
    return Dataset(
        pd.DataFrame(rows, columns=COLUMNS),
        name,
        root=contents.root,
        unfiled=True,
        filing=Filing.PACKED if contents.is_packed else Filing.TABLE,
        account=account,
        sidecars=contents.sidecars,
        skipped=[(shown_url(path), problem) for path, problem in skipped],
        broken=contents.broken,
        annotations=annotations,
    )


def _holds_products(contents: Contents) -> bool:
    """Several products in MVTec's layout have no other reading, whatever the command."""
    reading = contents.reading
    if reading.task is TaskName.DEFECTS:
        return not contents.categories  # labels in shards are read as a table's are
    if reading.task is TaskName.CATEGORIES or reading.category_depth is not None or contents.categories:
        return False
    directories = {posixpath.dirname(entry.path) for entry in contents.images}
    folders = list(map(contents.folder_of, directories))
    if reading.may_mean_defects and (reading.roles or product_folders.are_products_with_masks(folders)):
        return True
    count = product_folders.products_of_mvtec(folders)
    return count > 1 or (count == 1 and (reading.may_mean_defects or reading.every_file))


def _products(contents: Contents, name: str) -> Dataset:
    entries = sorted(contents.images)
    filing = products.file_products(contents)
    filed, masks, lone_masks = filing.filed, filing.masks, filing.lone_masks
    contents.images = [entry for entry in entries if entry.path in filed]
    contents.sidecars = masks
    contents.find_sidecars()
    rows, skipped = [], [*contents.skipped, *((path, "a mask without its image") for path in lone_masks)]
    for path, size, stamp, _ in contents.images:
        product, split, defect, problem = filed[path]
        if problem and not contents.reading.every_file:
            skipped.append((path, problem))
        else:
            rows.append((path, product or name, split, size, stamp, defect))
    skipped += [(entry.path, NOT_AN_IMAGE) for entry in contents.loose_files()]
    contents.account.form, contents.account.doubts = "products", filing.doubts
    contents.account.roles = {} if contents.reading.every_file else filing.roles()
    return Dataset(
        pd.DataFrame(rows, columns=[*COLUMNS, "defect"]),
        name,
        root=contents.root,
        filing=Filing.PACKED if contents.is_packed else Filing.TABLE,
        account=contents.account,
        sidecars=contents.sidecars,
        skipped=skipped,
        broken=contents.broken,
    ).without_lone_sidecars()


def _refuse_arrow_files(contents: Contents) -> None:
    names = {posixpath.basename(entry.path) for entry in contents.others}
    if not contents.images and "state.json" in names and any(name.endswith(".arrow") for name in names):
        raise RaysglError(
            f"{contents.root} holds Arrow files from Hugging Face's `save_to_disk`. Write each split with "
            "`to_parquet` and give their folder, or in Python give `datasets.load_from_disk(folder)` as DATA."
        )


def _table(contents: Contents, places: dict[str, Place], labels: Labels) -> tuple[pd.DataFrame, list[tuple[str, str]]]:
    """The images that have a place, and why the others have none."""
    rows, unplaced = [], []
    for path, size, stamp, _ in contents.images:
        split, category, problem = places[posixpath.dirname(path)]
        split = labels.splits.get(path) or split
        if labels.categories and (path in labels.categories or not labels.only_adds):
            category = labels.categories.get(path, "")
            if category == SEVERAL:
                problem = IN_SEVERAL
            elif category and problem == OUTSIDE:
                problem = ""
        if problem and not contents.reading.every_file:
            unplaced.append((path, problem))
        else:
            rows.append((path, category, split, size, stamp))
    table = pd.DataFrame(rows, columns=COLUMNS)
    if contents.reading.keep_cells:
        table["cells"] = [contents.cells.get(path, {}) | labels.cells.get(path, {}) for path in table["path"].tolist()]
    return table, unplaced


def _form(layout: Layout, labels: Labels) -> str:
    parts = []
    if labels.only_adds or not labels.categories:
        parts.append(layout.pattern or "one folder")
    if labels.categories:
        parts.append(f"labels from {', '.join(labels.tables[:3]) or 'the shards'}")
    return ", ".join(parts)


def _places(contents: Contents) -> tuple[Layout, dict[str, Place]]:
    """The place of each directory that has images. Numbered archives are a level only where one is asked for."""
    layout, places = _places_by(contents, contents.folder_of)
    if contents.reading.category_depth and len({place.category for place in places.values()}) < 2:
        return _places_by(contents, contents.unpacked_folder_of)
    return layout, places


def _places_by(contents: Contents, folder_of: FolderOf) -> tuple[Layout, dict[str, Place]]:
    directories = Counter(posixpath.dirname(entry.path) for entry in contents.images)
    folders = {directory: folder_of(directory) for directory in directories}
    counts: Counter[Folder] = Counter()
    for directory, count in directories.items():
        counts[folders[directory]] += count
    layout = Layout(counts, contents.reading.category_depth)
    return layout, {directory: layout.place(folder) for directory, folder in folders.items()}


def _labels(contents: Contents, places: dict[str, Place]) -> Labels:
    """Where the folders give categories, a table labels only the images that are in none."""
    reading = contents.reading
    if contents.categories and reading.category_depth is None:
        return Labels(contents.categories, contents.splits)
    has_categories = len({place.category for place in places.values()} - {""}) > 1
    is_asked_for = bool(reading.category_column or reading.path_column)
    may_guess = reading.category_depth is None and (is_asked_for or not has_categories)
    tables = label_files(contents.loose_files(), guess=may_guess)
    labels = read_labels(contents.root, tables, contents.images, reading, wanted=may_guess)
    labels.splits |= contents.splits
    if may_guess:
        return labels

    labels.only_adds = True
    filed = {path: places[posixpath.dirname(path)].category for path in labels.categories}
    differing = [path for path, category in filed.items() if category and labels.categories[path] not in ("", category)]
    if reading.category_depth is not None:
        labels.categories = {}
        return labels
    if differing:
        labels.doubts.append(
            f"The categories are the folders, but {', '.join(labels.tables[:3])} has other labels for {len(differing)} "
            f"images, such as {labels.categories[differing[0]]!r} for {differing[0]}. "
            "To use those, give --category-column with their column."
        )
    labels.categories = {path: labels.categories[path] for path, category in filed.items() if not category}
    return labels
