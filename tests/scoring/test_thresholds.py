"""The threshold's promise, against distributions whose tails are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from raysgl.scoring.thresholds import expected_false_alarms, threshold_for


@pytest.mark.parametrize(
    "good", [stats.norm(), stats.gumbel_r(scale=0.8), stats.expon()], ids=lambda one: one.dist.name
)
def test_two_percent_is_about_two_percent_from_fifty_pictures(good):
    samples = good.rvs((400, 50), random_state=0)
    shares = np.array([good.sf(threshold_for(scores, 0.02)) for scores in samples])
    assert 0.003 < shares.mean() < 0.03
    ranges = np.array([expected_false_alarms(scores, threshold_for(scores, 0.02)) for scores in samples])
    assert np.mean((ranges[:, 0] <= shares) & (shares <= ranges[:, 1])) > 0.9


@given(st.integers(20, 300), st.integers(0, 100), st.floats(4, 1000))
def test_no_one_picture_decides_it(count, seed, odd_score):
    scores = np.random.default_rng(seed).normal(size=count)
    assert threshold_for([*scores, odd_score], 0.02) == pytest.approx(threshold_for([*scores, scores.max()], 0.02))


@given(st.integers(3, 300), st.integers(0, 100))
def test_a_stricter_share_never_lowers_it(count, seed):
    scores = np.random.default_rng(seed).normal(size=count)
    assert threshold_for(scores, 0.001) >= threshold_for(scores, 0.02) >= threshold_for(scores, 0.5)
