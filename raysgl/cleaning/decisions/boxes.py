"""Decisions on boxes: those that a person typed, and those on proposals, which a later `clean` draws a little anew."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.boxes.geometry import overlaps
from raysgl.cleaning.checks.boxes.kinds import MISSING_BOX
from raysgl.cleaning.checks.evidence import Evidence, with_boxes
from raysgl.cleaning.checks.findings import Findings
from raysgl.cleaning.decisions.log import Decision
from raysgl.data.annotations import CORNERS, NO_BOX
from raysgl.data.items import PICTURE_DIGITS, is_box, is_proposal, item_ids, pictures_among

SAME_OBJECT = 0.5  # intersection over union
NO_CONTENT = "0" * 64


def with_box_contents(decisions: Sequence[Decision], items: pd.DataFrame) -> Sequence[Decision]:
    """A typed row names a box by its number, or a proposal by its corners. Then it is never about the picture."""
    typed = {decision.path for decision in decisions if decision.place and not decision.content}
    if "box" not in items or not typed:
        return decisions
    boxes = items[is_box(items) & items["path"].isin(typed)]
    rows_of = boxes.groupby("path").indices

    def completed(decision: Decision) -> Decision:
        own = boxes.iloc[rows_of.get(decision.path, [])]
        named = (
            _on_the_object(own[is_proposal(own)], decision) if decision.proposed else own[own["box"] == decision.box]
        )
        return replace(decision, content=next(iter(named["content"]), NO_CONTENT))

    return [completed(one) if one.place and not one.content else one for one in decisions]


def with_decided_proposals(evidence: Evidence, decisions: Sequence[Decision]) -> Evidence:
    """A decided proposal stays as it was, in place of the new one, until DATA has a box of its class there."""
    items = evidence.items
    contents = set(items["content"].tolist()) if "box" in items else None
    lost = [one for one in decisions if one.proposed and one.content and contents and one.content not in contents]
    if not lost:
        return evidence
    pictures, boxes = pictures_among(items), items[is_box(items)]
    pictures_of = pictures.groupby(pictures["content"].str[:PICTURE_DIGITS]).groups
    rows_of = boxes.groupby("path").indices
    restored, replaced = [], []
    for decision in lost:
        copies = pictures.loc[pictures_of.get(decision.content[:PICTURE_DIGITS], [])]
        at_its_path = copies[copies["path"] == decision.path]
        for picture in (at_its_path if len(at_its_path) else copies[:1]).to_dict("records"):
            there = _on_the_object(boxes.iloc[rows_of.get(picture["path"], [])], decision)
            if not (there["category"][~is_proposal(there)] == (decision.to or decision.category)).any():
                replaced += there.index[is_proposal(there)].tolist()
                corners = dict(zip(CORNERS, decision.proposed or (), strict=True))
                restored.append(picture | corners | {"category": decision.category, "content": decision.content})
    if not restored:
        return evidence
    proposals = with_boxes(items[:0], pd.DataFrame(restored).assign(box=NO_BOX, size=0, pixels=0))
    proposals.index = item_ids(proposals)
    findings = evidence.findings[~evidence.findings["item"].isin(replaced)]
    findings = pd.concat([findings, Findings(MISSING_BOX, proposals.index.to_numpy()).table()], ignore_index=True)
    return replace(evidence, items=pd.concat([items.drop(replaced), proposals]), findings=findings)


def _on_the_object(boxes: pd.DataFrame, decision: Decision) -> pd.DataFrame:
    """The nearest first."""
    shares = overlaps(np.array([decision.proposed]), boxes[CORNERS].to_numpy(float))[0]
    order = np.argsort(-shares, kind="stable")
    return boxes.iloc[order[shares[order] >= SAME_OBJECT]]
