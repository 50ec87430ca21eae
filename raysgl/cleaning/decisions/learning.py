"""Decisions are labels: what they say about the images that are not yet decided."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from raysgl.cleaning.checks.belonging.check import MISFILED, OFF_TOPIC
from raysgl.cleaning.checks.belonging.learning import Pictures, relearn
from raysgl.cleaning.checks.boxes.kinds import EMPTY_BOX, MISSING_BOX, WRONG_CLASS
from raysgl.cleaning.checks.evidence import Evidence
from raysgl.cleaning.decisions.log import Choice, Decision
from raysgl.data.items import box_vectors
from raysgl.numerics import unit_rows

# Kinds that are learned together, and the choices that bear their findings out.
CONFIRMING_CHOICES = {
    (MISFILED.name, OFF_TOPIC.name): (Choice.REJECT, Choice.REFILE),
    (WRONG_CLASS.name,): (Choice.REFILE,),
    (EMPTY_BOX.name,): (Choice.REJECT,),
    (MISSING_BOX.name,): (Choice.KEEP, Choice.REFILE),
}
GRADED = [kind for kinds in CONFIRMING_CHOICES for kind in kinds]
MOST_RANKED = 10_000  # the most doubtful images are ranked again
Features = Callable[[np.ndarray], np.ndarray]  # of some rows of the run's matrix, which is in the items' order


def probabilities_after(evidence: Evidence, features: Features, decisions: Mapping[int, Decision]) -> pd.Series:
    """By id, for the items that were judged."""
    findings = rerank(evidence, features, decisions).findings
    graded = findings[findings["kind"].isin(GRADED)]
    return graded.groupby("item")["score"].max()


def rerank(evidence: Evidence, features: Features, decisions: Mapping[int, Decision]) -> Evidence:
    """A rejected copy or blurry picture may be rightly filed, so it is no label."""
    findings, scores = evidence.findings, evidence.findings["score"]
    is_graded = findings["kind"].isin(GRADED)
    has_other_fault = set(findings.loc[~is_graded, ["item", "other"]].to_numpy().ravel().tolist())
    informative = {
        item: decision.choice
        for item, decision in decisions.items()
        if not (decision.choice is Choice.REJECT and item in has_other_fault)
    }
    for kinds, confirming in CONFIRMING_CHOICES.items():
        if not (is_own := findings["kind"].isin(kinds)).any():
            continue
        learned = findings[is_own].set_index("item")["unlearned"].reindex(evidence.items.index).dropna()
        embedded = learned[evidence.items["vector"][learned.index] != b""] if "vector" in evidence.items else learned
        if labels := {item: choice in confirming for item, choice in informative.items() if item in embedded.index}:
            ranked = embedded.drop(list(decisions), errors="ignore").nlargest(MOST_RANKED).index
            learned[ranked] = _updated_probabilities(evidence.items, features, embedded, labels, ranked)
        scores = scores.mask(is_own, findings["item"].map(learned))
    return replace(evidence, findings=findings.assign(score=scores))


def _updated_probabilities(
    items: pd.DataFrame, features: Features, unlearned: pd.Series, labels: Mapping[int, bool], ranked: pd.Index
) -> np.ndarray:
    categories = items["category"].factorize()[0]

    def pictures(ids: pd.Index) -> Pictures:
        rows = items.index.get_indexer(ids)
        vectors = box_vectors(items.iloc[rows]) if "vector" in items else features(rows)
        return Pictures(vectors, categories[rows], logit(unlearned[ids].to_numpy().clip(1e-11, 1 - 1e-11)))

    if ranked.empty:
        return np.empty(0)
    centre = unit_rows(pictures(unlearned.index[:: len(unlearned) // 2000 + 1]).features).mean(axis=0)
    log_odds = relearn(pictures(pd.Index(labels)), np.array(list(labels.values())), pictures(ranked), centre)
    return expit(log_odds).round(11)
