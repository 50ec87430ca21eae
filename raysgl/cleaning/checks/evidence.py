"""All that the checks found in a dataset, before any threshold or decision. A run stores it as one file."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.base import Check, Inspection
from raysgl.cleaning.checks.findings import Note
from raysgl.cleaning.checks.registry import CHECKS
from raysgl.data.annotations import NO_BOX
from raysgl.data.items import ids_at, item_ids
from raysgl.runs.archive import read_archive, write_archive
from raysgl.runs.files import EVIDENCE
from raysgl.runs.folder import RunFolder

FORMAT = 3


@dataclass
class Evidence:
    """`items` is indexed by id. It has the columns of `Inspection.images`, and those that `gather` adds.

    An item is new if the run's last command on other items did not have it. A reference is an item of the run that
    this one was judged against, and is only there to be related to.

    `findings` has the columns of `Findings.table`, with ids under `item` and `other`.
    """

    items: pd.DataFrame
    findings: pd.DataFrame
    categories: list[str]  # all of DATA's, also those that --categories left out
    shares: dict[str, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    basis: str = ""  # changes with anything that the checks read
    unasked_from: float = 0  # as in `Judgement`


def gather(inspection: Inspection, categories: list[str], checks: Sequence[type[Check]] = CHECKS) -> Evidence:
    """Run the checks."""
    reports = [inspection.report_of(check) for check in checks]
    (judgement,) = [report.judgement for report in reports if report.judgement]
    images = inspection.images
    unreadable = len(images) - len(inspection.readable)
    images = images.assign(
        score=np.concatenate([judgement.score, np.full(unreadable, np.nan)]),
        best=pd.Series([*judgement.best, *[""] * unreadable], dtype=str),
        unjudged=images["category"].map(defaultdict(str, judgement.unjudged)).astype(str),
        readable=images.index < len(inspection.readable),
        new=False,
        reference=False,
    )
    for report in reports:
        if report.boxes is not None and report.sizes is not None:
            width, height = np.pad(report.sizes, ((0, unreadable), (0, 0))).T
            images = with_boxes(images.assign(box=NO_BOX, width=width, height=height, vector=b""), report.boxes)
    ids = item_ids(images)
    found = pd.concat([findings.table() for report in reports for findings in report.findings], ignore_index=True)
    return Evidence(
        images.set_index(ids),
        found.assign(item=ids_at(ids, found["item"]), other=ids_at(ids, found["other"])),
        categories,
        shares=judgement.shares,
        notes=[note for report in reports for note in report.notes],
        failures={name: message for report in reports for name, message in report.failures.items()},
        unasked_from=judgement.unasked_from,
    )


def with_boxes(items: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """A box is not `readable`: that is said of pictures, which have a row in the run's matrices."""
    boxes = boxes.assign(score=np.nan, best="", unjudged="", readable=False, new=False, reference=False)
    return pd.concat([items, boxes], ignore_index=True)


def write_evidence(run: RunFolder, evidence: Evidence) -> None:
    about = {
        "format": FORMAT,
        "categories": evidence.categories,
        "shares": evidence.shares,
        "notes": [asdict(note) for note in evidence.notes],
        "failures": evidence.failures,
        "basis": evidence.basis,
        "unasked_from": evidence.unasked_from,
    }
    items = evidence.items.assign(id=evidence.items.index)
    write_archive(run, EVIDENCE, about, items=items, findings=evidence.findings)


def read_evidence(run: RunFolder) -> Evidence:
    about, tables = read_archive(run, EVIDENCE, FORMAT)
    notes = [Note(**note) for note in about["notes"]]
    items = tables["items"].set_index("id").rename_axis(None)
    return Evidence(
        items,
        tables["findings"],
        about["categories"],
        about["shares"],
        notes,
        about["failures"],
        about["basis"],
        about.get("unasked_from", 0),  # from format 3 on
    )
