"""The kernel detectors against general-purpose solvers, on problems small enough for them."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel

import raysgl
from raysgl.detectors.ramp import solve_ramp
from raysgl.searching.report.shapes import SHAPES, noisy_shape
from tests.helpers import blobs


def toy(seed, count=8):
    points = np.random.default_rng(seed).normal(0, 0.4, (count, 2))
    points[0] += 3
    return points


def kernel_of(detector, points):
    return rbf_kernel(detector.scaler_(points), gamma=1 / detector.width_)


def dual(kernel, limits, total):
    """The α that minimises αᵀKα/2 within the limits, with Σα = total, and that minimum."""
    fit = minimize(
        lambda a: a @ kernel @ a / 2,
        limits * total / limits.sum(),
        jac=lambda a: kernel @ a,
        bounds=[(0, limit) for limit in limits],
        constraints={"type": "eq", "fun": lambda a: a.sum() - total},
        options={"ftol": 1e-13, "maxiter": 500},
    )
    return fit.x, fit.fun


def subsets(count, sizes):
    return [np.isin(range(count), chosen) for size in sizes for chosen in itertools.combinations(range(count), size)]


def ramp_objective(kernel, alpha, rho, nu, r):
    return alpha @ kernel @ alpha / 2 - rho + np.clip(rho - kernel @ alpha, 0, (1 - r) * rho).sum() / (nu * len(kernel))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("nu", "r"), [(0.3, 0.69), (0.4, 0.5), (0.6, 0.39)])
def test_ramp_solver_against_brute_force_over_its_set(seed, nu, r):
    kernel = rbf_kernel(toy(seed), gamma=0.1)
    optima = {  # by duality, for each set S
        tuple(s): -dual(kernel, ~s / (nu * 8), 1 - (1 - r) * s.sum() / (nu * 8))[1] for s in subsets(8, range(4))
    }
    alpha, rho, saturated = solve_ramp(kernel, nu, r)
    assert tuple(saturated) == min(optima, key=optima.get)
    assert saturated[0]
    assert ramp_objective(kernel, alpha, rho, nu, r) == pytest.approx(min(optima.values()), abs=1e-4)


def test_an_unbounded_ramp_is_refused():
    with pytest.raises(ValueError, match=r"below 1 - nu = 0\.6"):
        raysgl.RampOCSVM(nu=0.4, r=0.6).fit(toy(0))


def test_weighted_svm_solves_its_dual():
    points = toy(1, 15)
    model = raysgl.WeightedOCSVM(nu=0.4, width=1).fit(points)
    kernel = kernel_of(model, points)
    alpha, _ = dual(kernel, model.weights_, 0.4 * model.weights_.sum())
    assert model.weights_.argmin() == 0
    np.testing.assert_allclose(model.score_samples(points) * model.rho_, kernel @ alpha, atol=1e-3)


def test_eta_svm_finds_the_best_rows_to_leave_out():
    points = toy(2, 10)
    model = raysgl.EtaOCSVM(nu=0.6, width=1, contamination=0.1).fit(points)
    kernel = kernel_of(model, points)
    solutions = [(dual(kernel, 1.0 * ~out, 0.6 * 9), out) for out in subsets(10, [1])]
    (alpha, _), out = max(solutions, key=lambda solution: solution[0][1])
    assert model.removed_.tolist() == np.flatnonzero(out).tolist()
    np.testing.assert_allclose(model.score_samples(points) * model.rho_, kernel @ alpha, atol=1e-3)


def test_least_squares_is_a_ridge_regression_of_ones():
    points = toy(3, 30)
    model = raysgl.LeastSquares().fit(points)
    kernel = kernel_of(model, points)
    np.testing.assert_allclose(
        model.score_samples(points), Ridge(1, fit_intercept=False).fit(kernel, np.ones(30)).predict(kernel)
    )


def test_the_ramp_is_active_on_embeddings():
    rows = np.concatenate([blobs([190], 384)[0], blobs([1] * 10, 384, seed=1)[0]])
    model = raysgl.ROCSVM(contamination=0.05, random_state=0).fit(rows)
    assert model.removed_.tolist() == list(range(190, 200))
    assert set(model.saturated_) >= set(model.removed_)


@pytest.mark.parametrize("shape", SHAPES)
def test_rocsvm_resists_noise_better_than_the_ordinary_svm(shape):
    gains = []
    for rng in map(np.random.default_rng, range(4)):
        (train, _), (test, noise) = noisy_shape(shape, 300, 0.05, rng), noisy_shape(shape, 1000, 0.5, rng)
        areas = [
            roc_auc_score(~noise, cls(random_state=0).fit(train).score_samples(test))
            for cls in (raysgl.ROCSVM, raysgl.OCSVM)
        ]
        gains.append(areas[0] - areas[1])
    assert np.mean(gains) > 0
