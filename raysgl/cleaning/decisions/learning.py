"""Decisions are labels: what they say about the images that are not yet decided."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from raysgl.cleaning.checks.belonging.check import MISFILED, OFF_TOPIC
from raysgl.cleaning.checks.belonging.learning import Pictures, relearn
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.numerics import unit_rows

GRADED = (MISFILED.name, OFF_TOPIC.name)
MOST_RANKED = 10_000  # the most doubtful images are ranked again
Features = Callable[[np.ndarray], np.ndarray]  # of some rows of the run's matrix, which is in the items' order


def probabilities_after(evidence: Evidence, features: Features, decisions: Mapping[int, Decision]) -> pd.Series:
    """By id, for the items that were judged. A rejected copy or blurry picture may be rightly filed: it is no label."""
    is_graded = evidence.findings["kind"].isin(GRADED)
    unlearned = evidence.findings[is_graded].set_index("item")["unlearned"].reindex(evidence.items.index).dropna()
    has_other_fault = set(evidence.findings.loc[~is_graded, ["item", "other"]].to_numpy().ravel().tolist())
    labels = {
        item: decision.choice is not Choice.KEEP
        for item, decision in decisions.items()
        if item in unlearned.index and not (decision.choice is Choice.REJECT and item in has_other_fault)
    }
    if not labels:
        return unlearned
    categories = evidence.items["category"].factorize()[0]

    def pictures(ids: pd.Index) -> Pictures:
        rows = evidence.items.index.get_indexer(ids)
        return Pictures(features(rows), categories[rows], logit(unlearned[ids].to_numpy().clip(1e-11, 1 - 1e-11)))

    ranked = unlearned.drop(list(decisions), errors="ignore").nlargest(MOST_RANKED).index
    centre = unit_rows(pictures(unlearned.index[:: len(unlearned) // 2000 + 1]).features).mean(axis=0)
    log_odds = relearn(pictures(pd.Index(labels)), np.array(list(labels.values())), pictures(ranked), centre)
    learned = unlearned.copy()
    learned[ranked] = expit(log_odds).round(11)
    return learned


def rerank(evidence: Evidence, features: Features, decisions: Mapping[int, Decision]) -> Evidence:
    findings = evidence.findings
    learned = findings["item"].map(probabilities_after(evidence, features, decisions))
    return replace(
        evidence, findings=findings.assign(score=findings["score"].mask(findings["kind"].isin(GRADED), learned))
    )
