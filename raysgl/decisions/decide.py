"""From findings, a policy and the user's decisions to what becomes of each image. Nothing here reads or writes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pandas as pd

from raysgl.checks.belonging import MISFILED
from raysgl.checks.copies import COPY
from raysgl.checks.evidence import Evidence
from raysgl.checks.findings import NO_IMAGE, UNLIKE
from raysgl.checks.registry import all_kinds
from raysgl.decisions.log import Choice, Decision
from raysgl.decisions.policy import Policy
from raysgl.decisions.survivors import Disk, by_preference

FITS_NONE = "fits no category"
FIRST_FRAME_ONLY = "not flagged: only its first frame was seen"
REASONS = {Choice.KEEP: "kept by you", Choice.REJECT: "rejected by you", Choice.REFILE: "refiled by you"}


class Action(StrEnum):
    KEEP = "keep"
    REMOVE = "remove"
    REFILE = "refile"


@dataclass(frozen=True)
class Outcome:
    """`images` has the evidence's columns, and these:

    probability, outlier, suggested_category, duplicate_of, reason, findings, action: as in scores.csv.
    destination: the category that it ends in, if it stays.
    why: the reason for its action.
    keeper: the position of an image that must stay for this one to be removed, or NO_IMAGE.
    """

    images: pd.DataFrame
    findings: pd.DataFrame  # those that are raised, with `related` filled in
    threshold: float  # the policy's, or the one that its contamination amounts to

    def with_action(self, action: Action) -> pd.DataFrame:
        return self.images[self.images["action"] == action.value]


def decide(evidence: Evidence, decisions: Mapping[int, Decision], policy: Policy, disk: Disk | None = None) -> Outcome:
    decider = _Decider(evidence, policy, disk or Disk())
    decider.flag()
    decider.obey(decisions)
    decider.remove_chosen_kinds()
    decider.keep_one_of_each_group()
    return decider.outcome()


class _Decider:
    def __init__(self, evidence: Evidence, policy: Policy, disk: Disk) -> None:
        self.images, self.policy, self.disk = evidence.images, policy, disk
        self.kinds = all_kinds()
        is_graded = evidence.findings["kind"].isin([name for name, kind in self.kinds.items() if kind.removed])
        self.graded = evidence.findings[is_graded]
        self.raised = evidence.findings[~is_graded]
        count = len(self.images)
        self.probability = np.full(count, np.nan)
        self.flagged = np.zeros(count, dtype=bool)
        self.decided = np.zeros(count, dtype=bool)
        self.action = np.full(count, Action.KEEP.value, dtype=object)
        self.suggestion = self.images["best"].to_numpy(dtype=object, copy=True)
        self.reason = self.images["unjudged"].to_numpy(dtype=object, copy=True)
        self.why = np.full(count, "", dtype=object)
        self.keeper = np.full(count, NO_IMAGE)
        self.threshold = policy.threshold

    def flag(self) -> None:
        """An image's likeliest finding among the kinds that are removed by default decides its flag."""
        ranked = self.graded.sort_values("score", kind="stable")
        likeliest = ranked.drop_duplicates("image", keep="last")
        self.probability[likeliest["image"]] = likeliest["score"]
        is_over = self._over_threshold()
        has_frames = self.images["frames"].to_numpy() > 1
        self.flagged = is_over & ~has_frames
        self.reason[is_over & has_frames] = FIRST_FRAME_ONLY
        causes = likeliest[self.flagged[likeliest["image"]]]
        self.raised = pd.concat([causes, self.raised], ignore_index=True)

        flagged = causes["image"].to_numpy()
        reasons = causes["kind"].map(self._reason_of).to_numpy(dtype=object)
        reasons[(self.suggestion[flagged] != "") & (reasons == UNLIKE)] = FITS_NONE
        self.reason[flagged] = self.why[flagged] = reasons
        self.action[flagged] = Action.REMOVE.value
        placed = causes[(causes["kind"] == MISFILED.name) & (causes["related"] != "")]
        self.suggestion[placed["image"]] = placed["related"].to_numpy()
        if self.policy.refile:
            self.action[placed["image"]] = Action.REFILE.value

    def _over_threshold(self) -> np.ndarray:
        if self.policy.contamination is None:
            return self.probability >= self.threshold
        judged = np.flatnonzero(~np.isnan(self.probability))
        strangeness = self.images["score"].fillna(np.inf).to_numpy()
        order = judged[np.lexsort([-strangeness[judged], -self.probability[judged]])]
        chosen = order[: round(self.policy.contamination * len(judged))]
        self.threshold = float(self.probability[chosen].min(initial=1))
        return np.isin(np.arange(len(self.images)), chosen)

    def obey(self, decisions: Mapping[int, Decision]) -> None:
        actions = {Choice.KEEP: Action.KEEP, Choice.REJECT: Action.REMOVE, Choice.REFILE: Action.REFILE}
        for image, decision in decisions.items():
            self.decided[image] = True
            self.flagged[image] = decision.choice is not Choice.KEEP
            self.action[image] = actions[decision.choice].value
            self.reason[image] = self.why[image] = REASONS[decision.choice]
            self.suggestion[image] = decision.to or self.suggestion[image]

    def remove_chosen_kinds(self) -> None:
        """No image goes for being like another that is gone, or is going."""
        findings = self.raised[self.raised["kind"].isin(self.policy.kinds - {COPY.name})]
        findings = findings[~self.decided[findings["image"]]]
        self._remove(findings[findings["other"] == NO_IMAGE])
        is_gone = self._leaves() | self.images.index.isin(self.disk.missing)
        relative = findings[findings["other"] != NO_IMAGE]
        self._remove(relative[~is_gone[relative["other"]]])

    def _remove(self, findings: pd.DataFrame) -> None:
        findings = findings[~self._leaves()[findings["image"]]]
        self.action[findings["image"]] = Action.REMOVE.value
        self.why[findings["image"]] = findings["kind"].map(self._reason_of).to_numpy()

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
        self._refile_each_picture_once(members)
        copies = copies[~copies["reference"]]
        findings = copies[["score", "partial"]].assign(image=copies["position"], other=copies["survivor"])
        findings = findings.assign(kind=COPY.name, related="", detail="")
        self.raised = pd.concat([self.raised[~is_copy], findings], ignore_index=True)

    def _members(self, copies: pd.DataFrame) -> pd.DataFrame:
        others = copies[["image", "other", "score", "partial"]].rename(columns={"image": "position", "other": "group"})
        groups = np.unique(copies["other"])
        representatives = pd.DataFrame({"position": groups, "group": groups, "score": 1.0, "partial": False})
        members = pd.concat([representatives, others]).set_index("position", drop=False).rename_axis(None).sort_index()
        members = members.join(self.images.drop(columns="score"))
        return members.assign(leaves=self._leaves()[members.index], flagged=self.flagged[members.index])

    def _refile_each_picture_once(self, members: pd.DataFrame) -> None:
        """The rule does not refile a picture into a category that has it."""
        staying = members[~self._leaves()[members.index] & ~members.index.isin(self.disk.missing)]
        staying = staying.assign(destination=self._destinations()[staying.index])
        by_rule = (self.action[staying.index] == Action.REFILE) & ~self.decided[staying.index]
        ordered = pd.concat([staying[~by_rule], staying[by_rule]])
        first = ordered.groupby(["group", "destination"])["position"].transform("first")
        arriving = staying.index[by_rule]
        second = arriving[first[arriving] != arriving]
        self._remove_copies(second.to_numpy(), first[second].to_numpy())

    def _remove_copies(self, copies: np.ndarray, keepers: np.ndarray) -> None:
        undecided = ~self.decided[copies] & ~self.images["reference"].to_numpy()[copies]
        self.action[copies[undecided]] = Action.REMOVE.value
        self.why[copies[undecided]] = COPY.reason
        self.keeper[copies[undecided]] = keepers[undecided]

    def outcome(self) -> Outcome:
        findings = self._with_related(self.raised)
        copies = findings[findings["kind"] == COPY.name]
        duplicate_of = np.full(len(self.images), "", dtype=object)
        duplicate_of[copies["image"]] = copies["related"].to_numpy()
        texts = {
            "suggested_category": self.suggestion,
            "duplicate_of": duplicate_of,
            "reason": self.reason,
            "findings": self._kinds_of_each_image(findings),
            "action": self.action,
            "destination": self._destinations(),
            "why": self.why,
        }
        images = self.images.assign(
            probability=self.probability,
            outlier=self.flagged.astype(int),
            keeper=self.keeper,
            **{name: pd.Series(values, dtype=str) for name, values in texts.items()},
        )
        return Outcome(images, findings, self.threshold)

    def _with_related(self, findings: pd.DataFrame) -> pd.DataFrame:
        related = findings["related"].to_numpy(dtype=object, copy=True)
        has_other = (findings["other"] != NO_IMAGE).to_numpy()
        related[has_other] = self.images["path"].iloc[findings["other"][has_other]].to_numpy()
        return findings.assign(related=related).sort_values("image", kind="stable", ignore_index=True)

    def _kinds_of_each_image(self, findings: pd.DataFrame) -> np.ndarray:
        names = np.full(len(self.images), "", dtype=object)
        for kind in self.kinds:
            found = findings["image"][findings["kind"] == kind].unique()
            names[found] = [f"{earlier} {kind}".lstrip() for earlier in names[found]]
        return names

    def _leaves(self) -> np.ndarray:
        return self.action == Action.REMOVE.value

    def _destinations(self) -> np.ndarray:
        return np.where(self.action == Action.REFILE.value, self.suggestion, self.images["category"].to_numpy(object))

    def _reason_of(self, kind: str) -> str:
        return self.kinds[kind].reason or kind
