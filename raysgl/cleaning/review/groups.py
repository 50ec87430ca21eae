"""Pictures that are decided together: copies, and the shots that a leak or a look-alike links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.copies.check import CONFLICT, COPY, LEAK, LOOK_ALIKE
from raysgl.cleaning.decisions.decide import Action, Outcome
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.decisions.survivors import Disk, by_preference
from raysgl.data.copies.groups import components

GROUPED = (COPY.name, CONFLICT.name, LEAK.name, LOOK_ALIKE.name)


@dataclass(frozen=True)
class Member:
    id: int
    split: str
    is_reference: bool


@dataclass(frozen=True)
class Group:
    """The page has the same rule, in groups.js, since it must also work without a server."""

    kind: str
    members: Sequence[Member]  # the best to keep first

    def is_settled(self, decisions: Mapping[int, Decision]) -> bool:
        """Whether every member is decided that would have to go for the best remaining one."""
        remaining = [
            one for one in self.members if one.id not in decisions or decisions[one.id].choice is not Choice.REJECT
        ]
        spare = [one for one in remaining[1:] if self.kind != LEAK.name or one.split != remaining[0].split]
        return all(one.is_reference or one.id in decisions for one in spare)


def linked_sets(findings: pd.DataFrame) -> pd.Series:
    """For each item that these findings relate to another, a number that it shares with all that it is linked to."""
    ids, pairs = np.unique(findings[["item", "other"]].to_numpy(), return_inverse=True)
    return pd.Series(components(zip(*pairs.reshape(-1, 2).T, strict=True), len(ids)), ids)


def find_groups(outcome: Outcome, kind: str) -> dict[int, Group]:
    """By the id of each item with a finding of this kind. Every kind ranks the members as `decide` ranks copies."""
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
    by_set: dict[int, list[Member]] = {}
    for number, row in zip(sets[in_order.index].tolist(), in_order[["split", "reference"]].itertuples(), strict=True):
        by_set.setdefault(number, []).append(Member(*row))
    groups = {number: Group(kind, own) for number, own in by_set.items()}
    return {item: groups[number] for item, number in sets[found].items()}
