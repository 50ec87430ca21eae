"""From findings, a policy and the user's decisions to what becomes of each image. Nothing here reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from raysgl.cleaning.checks.belonging.check import MISFILED, OFF_TOPIC
from raysgl.cleaning.checks.belonging.unasked import PLAINLY_WRONG_ALONE
from raysgl.cleaning.checks.boxes.kinds import MISSING_BOX, WRONG_CLASS
from raysgl.cleaning.checks.copies.check import CONFLICT, COPY
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.checks.registry import all_kinds
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.cleaning.decisions.policy import Policy
from raysgl.cleaning.decisions.survivors import Disk, by_preference
from raysgl.data.annotations import CORNERS
from raysgl.data.items import NO_ITEM, box_counts, ids_at, is_box, is_proposal
from raysgl.options import DEFAULT_THRESHOLD
from raysgl.scoring.reasons import FITS_NONE, UNLIKE

FIRST_FRAME_ONLY = "not flagged: only its first frame was seen"
HAS_BOXES = "not flagged: it has boxes"
UNSURE = "flagged, but not plainly wrong"
WITH_ITS_PICTURE = "its picture is removed"
REASONS = {Choice.KEEP: "kept by you", Choice.REJECT: "rejected by you", Choice.REFILE: "refiled by you"}


class Action(StrEnum):
    KEEP = "keep"
    REMOVE = "remove"
    REFILE = "refile"
    ADD = "add"  # a proposed box


ACTION_BY_KIND = {WRONG_CLASS.name: Action.REFILE, MISSING_BOX.name: Action.ADD}  # any other kind is mended by removal
ACTION_BY_CHOICE = {Choice.KEEP: Action.KEEP, Choice.REJECT: Action.REMOVE, Choice.REFILE: Action.REFILE}
ACTION_ON_A_PROPOSAL = {Choice.KEEP: Action.ADD, Choice.REJECT: Action.KEEP, Choice.REFILE: Action.ADD}


@dataclass(frozen=True)
class Outcome:
    """`items` has the evidence's index and columns, and these:

    probability, outlier, suggested_category, duplicate_of, reason, findings, action: as in scores.csv.
    destination: the category that it ends in, if it stays.
    boxes: how many a picture has. An added box has the corners that the user gave it.
    why: the reason for its action.
    keeper: the id of an item that must stay for this one to be removed, or NO_ITEM.
    """

    items: pd.DataFrame
    findings: pd.DataFrame  # those that are raised, with `related` filled in
    threshold: float  # the policy's, or the one that its contamination amounts to

    @property
    def staying(self) -> pd.DataFrame:
        return self.items[(self.items["action"] != Action.REMOVE.value) & self.items["readable"]]

    def with_action(self, action: Action) -> pd.DataFrame:
        return self.items[self.items["action"] == action.value]


def decide(evidence: Evidence, decisions: Mapping[int, Decision], policy: Policy, disk: Disk | None = None) -> Outcome:
    decider = _Decider(evidence, policy, disk or Disk())
    decider.flag()
    decider.apply_decisions(decisions)
    decider.apply_chosen_kinds()
    decider.keep_one_of_each_group()
    decider.leave_boxes_of_removed_pictures()
    return decider.outcome()


def _unasked_from(evidence: Evidence, policy: Policy) -> float:
    """The probability from which a flagged picture goes without a review. A cut that the user chose needs none."""
    if policy.contamination is not None or policy.threshold != DEFAULT_THRESHOLD:
        return 0
    return PLAINLY_WRONG_ALONE if len(evidence.categories) == 1 else evidence.unasked_from


class _Decider:
    """It works on arrays, so within it an item is a position. Ids come in, and go out."""

    def __init__(self, evidence: Evidence, policy: Policy, disk: Disk) -> None:
        self.ids, self.items, self.policy = evidence.items.index, evidence.items.reset_index(drop=True), policy
        self.items["boxes"], self.is_proposal = box_counts(self.items), is_proposal(self.items)
        position_of = self.ids.get_indexer
        self.disk = Disk(frozenset(position_of(list(disk.missing))), frozenset(position_of(list(disk.links))))
        findings = evidence.findings
        findings = findings.assign(item=position_of(findings["item"]), other=position_of(findings["other"]))
        self.kinds = all_kinds()
        is_graded = findings["kind"].isin([name for name, kind in self.kinds.items() if kind.removed or kind.graded])
        self.graded = findings[is_graded]
        self.raised = findings[~is_graded]
        count = len(self.items)
        self.probability = np.full(count, np.nan)
        self.flagged = np.zeros(count, dtype=bool)
        self.decided = np.zeros(count, dtype=bool)
        self.action = np.full(count, Action.KEEP.value, dtype=object)
        self.suggestion = self.items["best"].to_numpy(dtype=object, copy=True)
        self.reason = self.items["unjudged"].to_numpy(dtype=object, copy=True)
        self.why = np.full(count, "", dtype=object)
        self.keeper = np.full(count, NO_ITEM)
        self.threshold = policy.threshold
        self.unasked_from = _unasked_from(evidence, policy)

    def flag(self) -> None:
        """An item's likeliest graded finding decides its flag. No box, and no picture with boxes, is flagged."""
        ranked = self.graded.sort_values("score", kind="stable")
        likeliest = ranked.drop_duplicates("item", keep="last")
        self.probability[likeliest["item"]] = likeliest["score"]
        is_over = self._over_threshold()
        has_frames = self.items["frames"].to_numpy() > 1
        self.flagged = is_over & ~has_frames
        self.reason[is_over & has_frames] = FIRST_FRAME_ONLY
        causes = likeliest[self.flagged[likeliest["item"]]]
        self.raised = pd.concat([causes, self.raised], ignore_index=True)
        has_boxes = self.items["boxes"].to_numpy() > 0
        self.reason[self.flagged & has_boxes] = HAS_BOXES
        self.flagged &= ~has_boxes & ~is_box(self.items)
        relabelled = causes[causes["kind"] == WRONG_CLASS.name]
        self.suggestion[relabelled["item"]] = relabelled["related"].to_numpy()
        causes = causes[self.flagged[causes["item"]]]

        flagged = causes["item"].to_numpy()
        reasons = causes["kind"].map(self._reason_of).to_numpy(dtype=object)
        reasons[(self.suggestion[flagged] != "") & (reasons == UNLIKE)] = FITS_NONE
        self.reason[flagged] = self.why[flagged] = reasons
        self.action[flagged] = Action.REMOVE.value
        placed = causes[(causes["kind"] == MISFILED.name) & (causes["related"] != "")]
        self.suggestion[placed["item"]] = placed["related"].to_numpy()
        if self.policy.refile:
            self.action[placed["item"]] = Action.REFILE.value
        self._spare_the_unsure(causes)

    def _spare_the_unsure(self, causes: pd.DataFrame) -> None:
        is_unsure = causes["kind"].isin([MISFILED.name, OFF_TOPIC.name]) & (causes["score"] < self.unasked_from)
        unsure = causes["item"][is_unsure & self._is_removed()[causes["item"]]]
        self.action[unsure], self.why[unsure] = Action.KEEP.value, UNSURE

    def _over_threshold(self) -> np.ndarray:
        if self.policy.contamination is None:
            return self.probability >= self.threshold
        judged = np.flatnonzero(~np.isnan(self.probability))
        strangeness = self.items["score"].fillna(np.inf).to_numpy()
        order = judged[np.lexsort([-strangeness[judged], -self.probability[judged]])]
        chosen = order[: round(self.policy.contamination * len(judged))]
        self.threshold = float(self.probability[chosen].min(initial=1))
        return np.isin(np.arange(len(self.items)), chosen)

    def apply_decisions(self, decisions: Mapping[int, Decision]) -> None:
        for item, decision in zip(self.ids.get_indexer(list(decisions)), decisions.values(), strict=True):
            self.decided[item] = True
            self.flagged[item] = decision.choice is not Choice.KEEP
            self.action[item] = ACTION_BY_CHOICE[decision.choice].value
            self.reason[item] = self.why[item] = REASONS[decision.choice]
            self.suggestion[item] = decision.to or self.suggestion[item]
            if self.is_proposal[item]:
                self.action[item] = ACTION_ON_A_PROPOSAL[decision.choice].value
                self.why[item] = "accepted by you"
                if decision.proposed:
                    self.items.loc[item, CORNERS] = decision.proposed

    def apply_chosen_kinds(self) -> None:
        """No image goes for being like another that is gone, or is going."""
        findings = self.raised[self.raised["kind"].isin(self.policy.kinds - {COPY.name, CONFLICT.name})]
        findings = findings[~self.decided[findings["item"]]]
        for kind, action in ACTION_BY_KIND.items():
            mended = findings["item"][findings["kind"] == kind]
            self.action[mended], self.why[mended] = action.value, kind
        findings = findings[~findings["kind"].isin(list(ACTION_BY_KIND))]
        self._remove(findings[findings["other"] == NO_ITEM])
        is_gone = self._is_removed() | self.items.index.isin(self.disk.missing)
        relative = findings[findings["other"] != NO_ITEM]
        self._remove(relative[~is_gone[relative["other"]]])

    def _remove(self, findings: pd.DataFrame) -> None:
        findings = findings[~self._is_removed()[findings["item"]]]
        self.action[findings["item"]] = Action.REMOVE.value
        self.why[findings["item"]] = findings["kind"].map(self._reason_of).to_numpy()

    def keep_one_of_each_group(self) -> None:
        """Every other member of a group becomes a copy of its survivor."""
        is_copy = self.raised["kind"] == COPY.name
        if not is_copy.any():
            return
        members = self._members(self.raised[is_copy])
        members = members.loc[by_preference(members, self.disk)]
        members["survivor"] = members.groupby("group")["position"].transform("first")
        copies = members[members["position"] != members["survivor"]]
        survivors = members.loc[copies["survivor"]]
        can_stand_in = ~(survivors["leaves"] | survivors["partial"] | survivors.index.isin(self.disk.missing))
        if self.policy.duplicates:
            spare = copies[can_stand_in.to_numpy() & ~copies["leaves"]]
            self._remove_copies(spare["position"].to_numpy(), spare["survivor"].to_numpy())
        if CONFLICT.name in self.policy.kinds:
            is_filed_otherwise = copies["category"].to_numpy() != survivors["category"].to_numpy()
            is_spare = can_stand_in.to_numpy() & is_filed_otherwise & ~self._is_removed()[copies.index]
            self._remove_copies(
                copies["position"].to_numpy()[is_spare], copies["survivor"].to_numpy()[is_spare], CONFLICT.name
            )
        self._refile_each_picture_once(members)
        copies = copies[~copies["reference"]]
        findings = copies[["score", "partial"]].assign(item=copies["position"], other=copies["survivor"])
        findings = findings.assign(kind=COPY.name, related="", detail="")
        self.raised = pd.concat([self.raised[~is_copy], findings], ignore_index=True)

    def _members(self, copies: pd.DataFrame) -> pd.DataFrame:
        others = copies[["item", "other", "score", "partial"]].rename(columns={"item": "position", "other": "group"})
        groups = np.unique(copies["other"])
        representatives = pd.DataFrame({"position": groups, "group": groups, "score": 1.0, "partial": False})
        members = pd.concat([representatives, others]).set_index("position", drop=False).rename_axis(None).sort_index()
        members = members.join(self.items.drop(columns="score"))
        rows = members.index
        return members.assign(
            leaves=self._is_removed()[rows], flagged=self.flagged[rows], probability=self.probability[rows]
        )

    def _refile_each_picture_once(self, members: pd.DataFrame) -> None:
        """The rule does not refile a picture into a category that has it."""
        staying = members[~self._is_removed()[members.index] & ~members.index.isin(self.disk.missing)]
        staying = staying.assign(destination=self._destinations()[staying.index])
        by_rule = (self.action[staying.index] == Action.REFILE) & ~self.decided[staying.index]
        ordered = pd.concat([staying[~by_rule], staying[by_rule]])
        first = ordered.groupby(["group", "destination"])["position"].transform("first")
        arriving = staying.index[by_rule]
        second = arriving[first[arriving] != arriving]
        self._remove_copies(second.to_numpy(), first[second].to_numpy())

    def _remove_copies(self, copies: np.ndarray, keepers: np.ndarray, why: str = COPY.reason) -> None:
        undecided = ~self.decided[copies] & ~self.items["reference"].to_numpy()[copies]
        self.action[copies[undecided]] = Action.REMOVE.value
        self.why[copies[undecided]] = why
        self.keeper[copies[undecided]] = keepers[undecided]

    def leave_boxes_of_removed_pictures(self) -> None:
        if "box" in self.items:
            gone = self.items["path"][self._is_removed() & ~is_box(self.items)]
            is_left = is_box(self.items) & self.items["path"].isin(gone).to_numpy()
            self.action[is_left], self.why[is_left] = Action.KEEP.value, WITH_ITS_PICTURE

    def outcome(self) -> Outcome:
        findings = self._with_related(self.raised)
        copies = findings[findings["kind"] == COPY.name]
        duplicate_of = np.full(len(self.items), "", dtype=object)
        duplicate_of[copies["item"]] = copies["related"].to_numpy()
        texts = {
            "suggested_category": self.suggestion,
            "duplicate_of": duplicate_of,
            "reason": self.reason,
            "findings": self._kinds_of_each_image(findings),
            "action": self.action,
            "destination": self._destinations(),
            "why": self.why,
        }
        items = self.items.assign(
            probability=self.probability,
            outlier=self.flagged.astype(int),
            keeper=ids_at(self.ids, self.keeper),
            **{name: pd.Series(values, dtype=str) for name, values in texts.items()},
        )
        findings = findings.assign(item=ids_at(self.ids, findings["item"]), other=ids_at(self.ids, findings["other"]))
        return Outcome(items.set_index(self.ids), findings, self.threshold)

    def _with_related(self, findings: pd.DataFrame) -> pd.DataFrame:
        related = findings["related"].to_numpy(dtype=object, copy=True)
        has_other = (findings["other"] != NO_ITEM).to_numpy()
        others = self.items.iloc[findings["other"][has_other]]
        related[has_other] = np.where(is_box(others), others.get("box", others["path"]).astype(str), others["path"])
        return findings.assign(related=related).sort_values("item", kind="stable", ignore_index=True)

    def _kinds_of_each_image(self, findings: pd.DataFrame) -> np.ndarray:
        names = np.full(len(self.items), "", dtype=object)
        for kind in self.kinds:
            found = findings["item"][findings["kind"] == kind].unique()
            names[found] = [f"{earlier} {kind}".lstrip() for earlier in names[found]]
        return names

    def _is_removed(self) -> np.ndarray:
        return self.action == Action.REMOVE.value

    def _destinations(self) -> np.ndarray:
        is_moved = (self.action == Action.REFILE.value) | (self.is_proposal & (self.suggestion != ""))
        return np.where(is_moved, self.suggestion, self.items["category"].to_numpy(object))

    def _reason_of(self, kind: str) -> str:
        return self.kinds[kind].reason or kind
