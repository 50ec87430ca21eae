import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pymoo.indicators.hv import HV
from sklearn.metrics import roc_auc_score

from raysgl.searching import metrics
from raysgl.searching.evolution.front import front_of, hypervolume, knee_of
from raysgl.searching.evolution.nsga import Nsga2

points = arrays(float, st.tuples(st.integers(1, 12), st.just(2)), elements=st.integers(0, 8).map(float))


@pytest.mark.parametrize(
    ("objectives", "knee"),
    [
        ([[0, 100], [1, 20], [5, 10], [10, 0]], 1),
        ([[3, 3]], 0),
        ([[1, 0], [0, 1]], 1),
        ([[0, 4], [1, 3], [2, 2], [3, 1], [4, 0]], 2),
        ([[np.nan, 0], [2, 2], [2, 2], [3, 3]], 1),
    ],
)
def test_knee_by_hand(objectives, knee):
    assert knee_of(np.array(objectives, dtype=float)) == knee


@given(points)
def test_the_knee_is_undominated_and_ignores_units_and_order(objectives):
    knee = objectives[knee_of(objectives)]
    assert not ((objectives <= knee).all(axis=1) & (objectives < knee).any(axis=1)).any()
    np.testing.assert_array_equal(objectives[::-1][knee_of(objectives[::-1] * [4, 0.5] + 16)], knee)


@given(points)
def test_hypervolume_matches_pymoo(objectives):
    assert hypervolume(objectives, np.array([7.0, 10.0])) * 70 == pytest.approx(HV(ref_point=[7, 10])(objectives))


def test_diverged_candidates_are_ranked_last_and_the_front_survives():
    nsga = Nsga2(variables=2, population=20, seed=0)
    for _ in range(8):
        x = nsga.ask()
        nsga.tell(np.where(x[:, 1:] > 0.7, np.nan, np.column_stack([x[:, 0], 1 - x[:, 0] + x[:, 1]])))
    x = nsga.survivors()
    assert x[:, 1].max() <= 0.7
    assert len(front_of(np.column_stack([x[:, 0], 1 - x[:, 0] + x[:, 1]]))) > 10


@given(points)
def test_auc_matches_scikit_learn(scores):
    assert metrics.auc(*scores.T) == pytest.approx(roc_auc_score(np.tile([0, 1], len(scores)), scores.ravel()))


def test_f1_by_hand():
    found = metrics.quality(np.array([1, 2, 3, 6.0]), np.array([4, 5, 7, 8.0]), 6.5, 1, np.random.default_rng(0))
    assert found == pytest.approx(
        {"auc": 14 / 16, "f1": 8 / 9, "precision": 0.8, "recall": 1, "f1_at_threshold": 2 / 3}
        | {"recall_at_threshold": 0.5, "false_alarms": 0}
    )


@pytest.mark.parametrize("ratio", [0.25, 1, 50])
def test_f1_uses_the_stated_ratio_of_outliers(ratio):
    found = metrics.quality(np.zeros(20), np.zeros(100), -1, ratio, np.random.default_rng(0))
    assert found["precision"] == pytest.approx(ratio / (1 + ratio))
