"""All that the checks found in a dataset, before any threshold or decision. A run stores it as one file."""

import io
import json
import zipfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

import numpy as np
import pandas as pd

from raysgl.checks.base import Check, Inspection
from raysgl.checks.findings import Note
from raysgl.checks.registry import CHECKS
from raysgl.errors import check_format
from raysgl.storage.files import reaching
from raysgl.storage.run import RunFolder

FORMAT = 1
EVIDENCE = "evidence.zip"


@dataclass
class Evidence:
    """`images` has the columns of `Inspection.images`, and those that `gather` adds.

    An image is new if the run's last command on other images did not have it. A reference is an image of the run that
    this one was judged against, and is only there to be related to.

    `findings` has those of `Findings.table`.
    """

    images: pd.DataFrame
    findings: pd.DataFrame
    categories: list[str]  # all of DATA's, also those that --categories left out
    shares: dict[str, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    basis: str = ""  # changes with anything that the checks read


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
    tables = [findings.table() for report in reports for findings in report.findings]
    return Evidence(
        images,
        pd.concat(tables, ignore_index=True),
        categories,
        shares=judgement.shares,
        notes=[note for report in reports for note in report.notes],
        failures={name: message for report in reports for name, message in report.failures.items()},
    )


def write_evidence(run: RunFolder, evidence: Evidence) -> None:
    about = {
        "format": FORMAT,
        "categories": evidence.categories,
        "shares": evidence.shares,
        "notes": [asdict(note) for note in evidence.notes],
        "failures": evidence.failures,
        "basis": evidence.basis,
    }
    with run.writing(EVIDENCE) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("about.json", json.dumps(about))
        archive.writestr("images.parquet", evidence.images.to_parquet(index=False))
        archive.writestr("findings.parquet", evidence.findings.to_parquet(index=False))


def read_evidence(run: RunFolder) -> Evidence:
    with reaching(f"read {EVIDENCE} in {run}"), zipfile.ZipFile(io.BytesIO(run.read(EVIDENCE))) as archive:
        about = json.loads(archive.read("about.json"))
        check_format(f"{EVIDENCE} in {run}", about.pop("format", None), FORMAT)
        images = pd.read_parquet(io.BytesIO(archive.read("images.parquet")))
        images["frames"] = images.get("frames", 1)
        findings = pd.read_parquet(io.BytesIO(archive.read("findings.parquet")))
        notes = [Note(**note) for note in about.pop("notes")]
        return Evidence(images, findings, notes=notes, **about)
