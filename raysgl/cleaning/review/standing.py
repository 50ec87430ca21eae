"""What will become of some items. It is `decide`'s own answer, on just the evidence that bears on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from raysgl.cleaning.checks.copies.check import COPY
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.checks.registry import all_kinds
from raysgl.cleaning.decisions.decide import WITH_ITS_PICTURE, Action, Outcome, decide
from raysgl.cleaning.decisions.log import Decision
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.decisions.survivors import Disk
from raysgl.cleaning.review.groups import linked_sets
from raysgl.data.items import NO_ITEM

Json = dict[str, Any]


class Foresight:
    def __init__(self, evidence: Evidence, policy: Policy, disk_of: Callable[[Evidence], Disk]) -> None:
        self._evidence, self._disk_of = _with_fixed_flags(evidence, policy), disk_of
        self._sets = linked_sets(evidence.findings[evidence.findings["other"] != NO_ITEM])

    def outcome(self, ids: Sequence[int], decisions: Mapping[int, Decision], policy: Policy) -> Outcome:
        items, findings = self._evidence.items, self._evidence.findings
        linked = self._sets.index[self._sets.isin(self._sets[self._sets.index.isin(ids)])]
        part = items.iloc[np.unique(items.index.get_indexer([*ids, *linked]))]
        if "box" in items:  # a picture and its boxes bear on each other
            part = items[items["path"].isin(part["path"])]
        is_within = findings["item"].isin(part.index) & findings["other"].isin([NO_ITEM, *part.index])
        evidence = replace(self._evidence, items=part, findings=findings[is_within])
        own = {item: decisions[item] for item in part.index.tolist() if item in decisions}
        return decide(evidence, own, replace(policy, contamination=None), self._disk_of(evidence))


def standings(outcome: Outcome, ids: Sequence[int], decisions: Mapping[int, Decision]) -> dict[int, Json]:
    """`alone` says that a picture has copies, and that none of them stays."""
    copies = linked_sets(outcome.findings[outcome.findings["kind"] == COPY.name])
    stays = outcome.items["action"][copies.index] != Action.REMOVE.value
    alone = set(copies.index[stays.groupby(copies).transform("sum") == stays].tolist())
    rows = outcome.items.loc[list(ids), ["action", "destination", "why"]].itertuples()
    return {
        item: {
            "decision": described(decisions.get(item)),
            "action": action,
            "destination": destination,
            "why": why,
            "alone": item in alone,
            "isMoot": why == WITH_ITS_PICTURE,
        }
        for item, action, destination, why in rows
    }


def described(decision: Decision | None) -> Json:
    if decision is None:
        return {"choice": "", "to": "", "corners": None}
    return {"choice": decision.choice.value, "to": decision.to, "corners": decision.proposed}


def _with_fixed_flags(evidence: Evidence, policy: Policy) -> Evidence:
    """A share of a part is not that part's share of the whole, so its flags become scores that any threshold keeps."""
    if policy.contamination is None:
        return evidence
    findings, keys = evidence.findings, ["item", "kind"]
    raised = decide(evidence, {}, policy).findings.set_index(keys).index
    is_graded = findings["kind"].isin([name for name, kind in all_kinds().items() if kind.removed or kind.graded])
    scores = findings["score"].mask(is_graded, np.where(findings.set_index(keys).index.isin(raised), 1.0, -1.0))
    return replace(evidence, findings=findings.assign(score=scores))
