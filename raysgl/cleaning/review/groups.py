"""Pictures that are decided together: copies, and the shots that a leak or a look-alike links."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.copies.check import CONFLICT, COPY, LEAK, LOOK_ALIKE, SPLIT_ORDER
from raysgl.cleaning.decisions.decide import Action, Outcome
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.decisions.survivors import Disk, by_preference
from raysgl.data.copies.groups import components

GROUPED = (COPY.name, CONFLICT.name, LEAK.name, LOOK_ALIKE.name)


@dataclass(frozen=True)
class Member:
    id: int
    split: str
    category: str
    is_reference: bool


@dataclass(frozen=True)
class Group:
    """report.html has no server, so groups.js has `spare` and `is_settled` too. One table tests both."""

    kind: str
    members: Sequence[Member]  # the best to keep first

    def spare(self, rejected: Collection[int]) -> list[Member]:
        """Those that have to go for the best remaining one. Among copies, a conflict of labels is left to its queue."""
        remaining = [one for one in self.members if one.id not in rejected]
        if self.kind == LEAK.name:
            spare = [one for one in remaining if one.split != remaining[0].split]
        elif self.kind == COPY.name:
            spare = [
                one
                for place, one in enumerate(remaining)
                if one.category in (other.category for other in remaining[:place])
            ]
        else:
            spare = remaining[1:]
        return [one for one in spare if not one.is_reference]

    def is_settled(self, decisions: Mapping[int, Decision]) -> bool:
        rejected = {one.id for one in self.members if one.id in decisions and decisions[one.id].choice is Choice.REJECT}
        return all(one.id in decisions for one in self.spare(rejected))


def linked_sets(findings: pd.DataFrame) -> pd.Series:
    """For each item that these findings relate to another, a number that it shares with all that it is linked to."""
    ids, pairs = np.unique(findings[["item", "other"]].to_numpy(), return_inverse=True)
    return pd.Series(components(zip(*pairs.reshape(-1, 2).T, strict=True), len(ids)), ids)


def find_groups(outcome: Outcome, kind: str) -> dict[int, Group]:
    """By the id of each item with a finding of this kind. The members are ranked as `decide` would keep them."""
    findings = outcome.findings
    found = findings["item"][findings["kind"] == kind]
    if found.empty:
        return {}
    sets = linked_sets(findings[findings["kind"].isin([COPY.name, kind])])
    members = outcome.items[outcome.items.index.isin(sets.index[sets.isin(sets[found])])]
    members = members.assign(
        leaves=members["action"] == Action.REMOVE.value,
        flagged=members["outlier"] == 1,
        partial=members.index.isin(findings["item"][findings["partial"]]),
    )
    in_order = members.loc[by_preference(members, Disk())]
    if kind == LEAK.name:
        in_order = in_order.sort_values("split", key=lambda splits: splits.map(SPLIT_ORDER), kind="stable")
    by_set: dict[int, list[Member]] = {}
    for number, row in zip(
        sets[in_order.index].tolist(), in_order[["split", "category", "reference"]].itertuples(), strict=True
    ):
        by_set.setdefault(number, []).append(Member(*row))
    groups = {number: Group(kind, own) for number, own in by_set.items()}
    return {item: groups[number] for item, number in sets[found].items()}
