"""`inspect`: how DATA is read."""

import pandas as pd

from raysgl.data.reading import Reading
from raysgl.data.sources import Source, open_data
from raysgl.options import Options
from raysgl.progress import Progress
from raysgl.workflows import features
from raysgl.workflows.results import InspectResult


def inspect(source: Source, options: Options) -> InspectResult:
    dataset = open_data(source, Reading.of(vars(options))).only(options.categories)
    table, account = dataset.table, dataset.account
    skipped = features.report_skipped(dataset, None, Progress())
    rows = [(one.path, image, one.is_mask) for image, own in dataset.sidecars.items() for one in own]
    sidecars = pd.DataFrame(rows, columns=["path", "image", "is_mask"])
    summary = {
        "command": "inspect",
        "reading": features.describe_reading(dataset),
        "doubts": account.doubts,
        "images": len(table),
        "categories": table["category"].value_counts().sort_index().to_dict(),
        "splits": table["split"][table["split"] != ""].value_counts().to_dict(),
        "sidecars": sidecars["path"].nunique(),
        "label_files": account.label_files,
        "columns": account.columns,
        "hidden": account.hidden,
        "excluded": account.excluded,
        "skipped": len(skipped),
    }
    images = table[["path", "category", "split"]].reset_index(drop=True)
    return InspectResult(out=None, summary=summary, skipped=skipped, images=images, sidecars=sidecars)
