"""Whether `adae-oe` would help `clean`: the curve of `calibration.py`, with and without its error as one more term."""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks import calibration, dirty
from benchmarks.common import show
from raysgl.cleaning.checks.belonging import odds
from raysgl.detectors.exposure import ADAEOE

DOUBTED_SHARE = 0.25  # of each category, by the other signals. It learns from the rest
NEGATIVES = 400


def reach_of_errors(features: np.ndarray, labels: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Out of sample. As for the other signals, 0 is the dataset's typical image and 1 a typical negative."""
    is_core = pd.Series(doubt).groupby(labels).rank(pct=True).to_numpy() <= 1 - DOUBTED_SHARE
    errors, negative_errors = np.empty(len(labels)), []
    for label in np.unique(labels):
        own = labels == label
        others = np.random.default_rng(label).permutation(np.flatnonzero(is_core & ~own))[:NEGATIVES]
        model = ADAEOE(novelty=False, random_state=0)
        model.fit(features[own & is_core], negatives=features[others], kinds=labels[others])
        errors[own & is_core] = -model.held_out_scores_
        errors[own & ~is_core] = -model.set_params(novelty=True).score_samples(features[own & ~is_core])
        negative_errors.append(-np.concatenate([model.seen_scores_, model.unseen_scores_]))
    typical = np.median(errors[is_core])
    return (errors - typical) / (np.median(np.concatenate(negative_errors)) - typical)


def with_errors(task: dirty.DirtyTask) -> calibration.Case:
    case = calibration.prepare(replace(task, paths=np.arange(len(task.filed))))
    doubt = odds.contrasted_odds(case.found, case.labels)
    reach = reach_of_errors(task.features[case.task.paths], case.labels, doubt)
    return replace(case, terms=np.column_stack([case.terms, reach]))


def main() -> None:
    tasks = [*dirty.real_tasks(), *dirty.fixed_tasks(), *dirty.made_tasks(0)]
    cases = Parallel(-1)(delayed(with_errors)(task) for task in tasks)
    start, added = (*odds.OFF_TOPIC_CURVE, 0), len(odds.OFF_TOPIC_CURVE)
    curves = {"without": calibration.fit(cases, start, without=added), "with": calibration.fit(cases, start)}
    tables = {name: calibration.figures(cases, [curve] * len(cases)) for name, curve in curves.items()}
    show(f"The curve with the errors: {curves['with'].round(2)}", pd.concat(tables, axis=1), 3)


if __name__ == "__main__":
    from benchmarks import autoencoders  # so that the workers can import what they are sent

    autoencoders.main()
