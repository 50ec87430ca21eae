"""Decisions are labels: what they say about the images that are not yet decided."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from raysgl.checks.belonging import MISFILED, OFF_TOPIC
from raysgl.checks.evidence import Evidence
from raysgl.decisions.log import Choice, Decision
from raysgl.judging.learning import Pictures, relearn
from raysgl.numerics import unit_rows

MOST_RANKED = 10_000  # the most doubtful images are ranked again
Features = Callable[[np.ndarray], np.ndarray]  # of the images at some positions


class Learner:
    def __init__(self, evidence: Evidence, features: Features) -> None:
        self._features = features
        self._is_graded = evidence.findings["kind"].isin([MISFILED.name, OFF_TOPIC.name]).to_numpy()
        graded = evidence.findings[self._is_graded]
        self.unlearned = np.full(len(evidence.images), np.nan)
        self.unlearned[graded["image"]] = graded["unlearned"]
        self._categories = evidence.images["category"].factorize()[0]
        others = evidence.findings[~self._is_graded]
        self._has_other_fault = evidence.images.index.isin([*others["image"], *others["other"]])
        self._judged = np.flatnonzero(~np.isnan(self.unlearned))

    def probabilities(self, decisions: Mapping[int, Decision]) -> np.ndarray:
        """A rejected copy or blurry picture may be rightly filed, so it teaches nothing."""
        labels = {
            image: decision.choice is not Choice.KEEP
            for image, decision in decisions.items()
            if not np.isnan(self.unlearned[image])
            and not (decision.choice is Choice.REJECT and self._has_other_fault[image])
        }
        if not labels:
            return self.unlearned
        undecided = self._judged[~np.isin(self._judged, list(decisions))]
        ranked = np.sort(undecided[np.argsort(-self.unlearned[undecided])[:MOST_RANKED]])
        centre = unit_rows(self._features(self._judged[:: len(self._judged) // 2000 + 1])).mean(axis=0)
        log_odds = relearn(
            self._pictures(np.array(list(labels))), np.array(list(labels.values())), self._pictures(ranked), centre
        )
        probabilities = self.unlearned.copy()
        probabilities[ranked] = expit(log_odds).round(11)
        return probabilities

    def taught(self, evidence: Evidence, decisions: Mapping[int, Decision]) -> Evidence:
        scores = evidence.findings["score"].to_numpy(copy=True)
        scores[self._is_graded] = self.probabilities(decisions)[evidence.findings["image"][self._is_graded]]
        return replace(evidence, findings=evidence.findings.assign(score=scores))

    def _pictures(self, images: np.ndarray) -> Pictures:
        return Pictures(
            self._features(images), self._categories[images], logit(self.unlearned[images].clip(1e-11, 1 - 1e-11))
        )
