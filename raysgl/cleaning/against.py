"""`clean --against RUN`: a new batch is checked together with the images that a cleaned dataset keeps."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.copies.check import COPY, LEAK, LOOK_ALIKE
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.cleaned import open_cleaned
from raysgl.cleaning.decisions.decide import Action
from raysgl.cleaning.decisions.following import EarlierRun
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.compute.progress import Progress
from raysgl.data.backbone import Backbone
from raysgl.data.dataset import Dataset, stacked
from raysgl.errors import RaysglError
from raysgl.features import backbones
from raysgl.runs.folder import RunFolder
from raysgl.runs.matrix import FEATURES, MEASURES, read_matrix

TYPICAL = 6


@dataclass(frozen=True)
class Reference:
    run: RunFolder
    dataset: Dataset  # its paths are locations
    earlier: EarlierRun
    verdicts: list[Decision]  # the user's rejections and refilings


def read_reference(location: str, progress: Progress) -> Reference:
    with open_cleaned(location, progress, writing=False) as cleaned:
        if "box" in cleaned.evidence.items:
            raise RaysglError(f"{cleaned.run} judged boxes, and --against needs a run that judged pictures.")
        decided = cleaned.decided()
        outcome = cleaned.outcome(decided, cleaned.policy())
        images = outcome.items[outcome.items["readable"]].reset_index(drop=True)  # by their rows in the matrices
        features, measures = (read_matrix(cleaned.run, name, len(images)) for name in (FEATURES, MEASURES))
        if features is None:
            raise RaysglError(f"{cleaned.run} does not hold its features. Run `raysgl clean` on its DATA once more.")
        kept = images[images["action"] != Action.REMOVE.value]
        paths = list(map(cleaned.locator(), kept["path"].tolist()))
        table = kept[["split", "content", "size", "pixels", "frames"]].assign(path=paths, category=kept["destination"])
        backbone = Backbone.from_json(cleaned.summary["backbone"])
        dataset = Dataset(table, "reference", features=features, signatures=measures, backbone=backbone)
        # To reject one of several copies says nothing against the picture.
        staying = set(kept["content"].tolist())
        verdicts = [
            decision
            for decision in [*decided.by_item.values(), *decided.unmatched]
            if decision.choice is Choice.REFILE
            or (decision.choice is Choice.REJECT and decision.content not in staying)
        ]
        return Reference(cleaned.run, dataset, cleaned.as_earlier(), [one for one in verdicts if one.content])


def joined(batch: Dataset, reference: Dataset) -> Dataset:
    """The reference's images first, so that of two alike, the new one is the copy."""
    if batch.backbone and reference.backbone:
        backbones.check_same(reference.backbone, batch.backbone)
    if batch.width != reference.width:
        raise RaysglError(f"DATA has {batch.width} features a row, and the run of --against has {reference.width}.")
    parts = (reference, batch)
    widths = {None if part.signatures is None else part.signatures.shape[1] for part in parts}
    signatures = stacked(parts, "signatures", np.uint8) if None not in widths and len(widths) == 1 else None
    table = pd.concat(
        [part.table.reindex(columns=reference.table.columns, fill_value=0) for part in parts], ignore_index=True
    )
    return replace(batch, table=table, features=stacked(parts, "features"), signatures=signatures)


def about_the_batch(evidence: Evidence, references: int) -> Evidence:
    """Only the batch's images keep findings. The references that those name follow them, and some typical ones."""
    items, findings = evidence.items, evidence.findings
    old, new = items.index[:references], items.index[references:]
    is_of_old = findings["item"].isin(old)
    is_old_about_new = is_of_old & findings["other"].isin(new)
    # What a new image does to an old one is said of the new one.
    turned = findings[is_old_about_new & findings["kind"].isin([LEAK.name, LOOK_ALIKE.name])]
    turned = turned.assign(item=turned["other"], other=turned["item"])
    is_copy_of_new = is_old_about_new & (findings["kind"] == COPY.name)
    findings = pd.concat([findings[~is_of_old | is_copy_of_new], turned]).drop_duplicates(["item", "kind"])

    named = old[old.isin(findings["item"]) | old.isin(findings["other"]) | old.isin(_typical(evidence, old, new))]
    items = pd.concat([items.loc[new], items.loc[named].assign(reference=True, readable=False)])
    notes = [note for note in evidence.notes if note.kind in ("not-checked", "unused-names")]
    return replace(evidence, items=items, findings=findings.reset_index(drop=True), notes=notes, shares={})


def _typical(evidence: Evidence, old: pd.Index, new: pd.Index) -> pd.Index:
    """Of the categories that the batch has, or may belong in."""
    findings, items = evidence.findings, evidence.items
    names = {*items["category"][new], *findings["related"][findings["item"].isin(new)]}
    calmest = items.loc[old].sort_values("score", kind="stable")
    return calmest[calmest["category"].isin(names)].groupby("category").head(TYPICAL).index
