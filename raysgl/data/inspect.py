"""`inspect`: how DATA is read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from raysgl.data.dataset import Dataset
from raysgl.data.reading import Reading
from raysgl.data.sidecars import paths_of
from raysgl.data.sources import Source, open_data
from raysgl.errors import some_of
from raysgl.options import ReadingOptions, TaskName
from raysgl.results import Result

MOST_ROLES = 30


@dataclass(repr=False, kw_only=True)
class InspectResult(Result):
    """From `inspect`. `images` has each image's `path`, `category` and `split`, and `sidecars` each sidecar's image."""

    images: pd.DataFrame
    sidecars: pd.DataFrame

    def _opening(self) -> list[str]:
        return [self.summary["reading"], *self.summary["doubts"]]

    def _overview(self) -> pd.DataFrame:
        if self.summary["boxes"]:
            return pd.DataFrame(self.summary["categories"].items(), columns=["class", "boxes"])
        counts = pd.crosstab(self.images["category"], self.images["split"].replace("", "images"))
        counts = counts[[split for split in ("train", "val", "test", "images") if split in counts]]
        if "defect" in self.images:
            counts["defective"] = (self.images["defect"] != "").groupby(self.images["category"]).sum()
        examples = self.images.groupby("category")["path"].first()
        return counts.rename_axis(columns=None).assign(example=examples).reset_index()

    def _lines(self) -> list[str]:
        lines = describe_roles(self.summary["roles"])
        for title, key in (("Labels from", "label_files"), ("Further columns", "columns"), ("Hidden", "hidden")):
            if names := self.summary[key]:
                lines.append(f"{title}: {some_of(names)}")
        for reason, count in self.skipped["reason"].value_counts().head(10).items():
            paths = self.skipped["path"][self.skipped["reason"] == reason].tolist()
            lines.append(f"Skipped {count}: {reason} ({some_of(paths)})")
        return lines


def inspect(source: Source, options: ReadingOptions) -> InspectResult:
    dataset = open_data(source, Reading.of(options)).only(options.categories)
    table, account = dataset.table, dataset.account
    skipped = pd.DataFrame(dataset.skipped, columns=["path", "reason"])
    rows = [(one.path, image, one.is_mask) for image, own in dataset.sidecars.items() for one in own]
    sidecars = pd.DataFrame(rows, columns=["path", "image", "is_mask"])
    summary = {
        "command": "inspect",
        "reading": describe_reading(dataset, names_task=True),
        "task": task_of(dataset).value,
        "doubts": account.doubts,
        "roles": account.roles,
        "images": len(table),
        "boxes": dataset.annotations.count if dataset.annotations else 0,
        "categories": _counts(dataset),
        "splits": table["split"][table["split"] != ""].value_counts().to_dict(),
        "sidecars": sidecars["path"].nunique(),
        "label_files": account.label_files,
        "columns": account.columns,
        "hidden": account.hidden,
        "excluded": account.excluded,
        "skipped": len(skipped),
    }
    images = table[table.columns.intersection(["path", "category", "split", "defect"])].reset_index(drop=True)
    return InspectResult(out=None, summary=summary, skipped=skipped, images=images, sidecars=sidecars)


def _counts(dataset: Dataset) -> dict[str, int]:
    """Of each category's pictures, or each class's boxes."""
    if dataset.annotations is None:
        names = Counter(dataset.table["category"].tolist())
    else:
        names = Counter(box.category for own in dataset.annotations.boxes.values() for box in own if box.category)
    return dict(sorted(names.items()))


def describe_roles(roles: Mapping[str, Mapping[str, int]]) -> list[str]:
    """A line for each folder. Of many, those that are not used come first."""
    shown = sorted(roles, key=lambda folder: len(roles) > MOST_ROLES and "not used" not in roles[folder])[:MOST_ROLES]
    lines = [f"{folder}: {'; '.join(f'{count} {role}' for role, count in roles[folder].items())}" for folder in shown]
    return [*lines, f"… and {len(roles) - len(shown)} more folders, which `inspect --json` lists"][: len(roles)]


def task_of(dataset: Dataset) -> TaskName:
    return TaskName.DEFECTS if dataset.has_defects else TaskName.CATEGORIES


def describe_reading(dataset: Dataset, *, names_task: bool) -> str:
    table, account = dataset.table, dataset.account
    categories = len(dataset.category_names())
    splits = table["split"][table["split"] != ""].value_counts()
    one, several = ("product", "products") if dataset.has_defects else ("category", "categories")
    line = f"Read {dataset.name} as {account.form}: "
    if dataset.annotations:
        line += f"{dataset.annotations.count} boxes of {len(_counts(dataset))} classes in {len(table)} images"
    else:
        line += f"{len(table)} images in {categories} {one if categories == 1 else several}"
    if len(splits):
        line += f" ({', '.join(f'{count} {split}' for split, count in splits.items())})"
    others = {
        "defective": int((table["defect"] != "").sum()) if dataset.has_defects else 0,
        "sidecars and masks": len(paths_of(dataset.sidecars)),
        "further columns": len(account.columns),
        "excluded": account.excluded,
        "hidden": len(account.hidden),
        "skipped": len(dataset.skipped),
    }
    line += "".join(f", {count} {what}" for what, count in others.items() if count)
    return f"{line}. The task is {task_of(dataset)}." if names_task and not dataset.annotations else line
