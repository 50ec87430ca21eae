"""What a search or an evaluation comes to, in a few sentences."""

import shlex
from collections.abc import Mapping

import numpy as np
import pandas as pd

from raysgl.detectors.registry import ENSEMBLE, METHODS
from raysgl.searching.categories.fanout import Evaluation


def conclude(evaluation: Evaluation, chosen: str, tables: Mapping[str, pd.DataFrame], out: str) -> list[str]:
    means = tables["means"].set_index("method")
    members = sorted(evaluation.weights.items(), key=lambda member: -member[1])
    blend = f" ({', '.join(f'{weight:.0%} {name}' for name, weight in members)})" if chosen == ENSEMBLE else ""
    if np.isnan(area := means.loc[chosen, "auc"]):
        lines = [f"Chose {chosen}{blend}. Nothing was tested, since there are no outliers: add --negatives for that."]
    else:
        lines = [f"Chose {chosen}{blend}, with a test AUC of {area:.4f}."]
        lines += _against_others(chosen, means["auc"]) + _against_defaults(evaluation)
    if evaluation.models:
        lines.append(f"Next: raysgl score {shlex.quote(out)} NEW_DATA --out scores.csv")
    return lines


def _against_others(chosen: str, areas: pd.Series) -> list[str]:
    lines = []
    baselines = areas[[name for name in areas.index if name != chosen and name in METHODS and METHODS[name].baseline]]
    if len(baselines):
        gain = areas[chosen] - baselines.max()
        lines.append(
            f"The best plain baseline, {baselines.idxmax()}, has {baselines.max():.4f}: a gain of {gain:+.4f}."
        )
    if areas.max() > areas[chosen] + 5e-5:
        lines.append(f"{areas.idxmax()} tested higher, at {areas.max():.4f}. The choice does not look at the test.")
    return lines


def _against_defaults(evaluation: Evaluation) -> list[str]:
    if not evaluation.at_defaults:
        return []
    first = evaluation.at_defaults[0]
    method = first.method.partition(" ")[0]
    searched = [trial for trial in evaluation.trials if (trial.method, trial.setting) == (method, first.setting)]
    found, usual = (
        pd.DataFrame([trial.measures for trial in trials]).mean() for trials in (searched, evaluation.at_defaults)
    )
    if found.empty:
        return []
    return [
        f"The search gave {method} an AUC of {found['auc']:.4f} with {found['weight_sparsity']:.2%} zero weights. "
        f"The defaults give {usual['auc']:.4f} with {usual['weight_sparsity']:.2%}."
    ]
