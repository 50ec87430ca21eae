"""The numerics of `misfiled`, against scikit-learn."""

import numpy as np
import pytest
from sklearn.covariance import shrunk_covariance
from sklearn.kernel_ridge import KernelRidge as Reference
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from raysgl.cleaning.checks.belonging import kernel_ridge
from raysgl.cleaning.checks.belonging.confusion import Confusion, blend, likeliest_weights
from raysgl.cleaning.checks.belonging.discriminant import FOLDS, Discriminant
from raysgl.cleaning.checks.belonging.misfiling import as_memberships, pick
from raysgl.cleaning.checks.belonging.name_odds import spoken
from raysgl.cleaning.checks.belonging.rows import Rows
from tests.helpers import blobs


@pytest.fixture
def rows():
    features, _ = blobs([20, 20, 20])
    return Rows.prepare(features.__getitem__, np.split(np.arange(60), 3), normalize=True)


def scored(classifier, rows, *settings):
    labels = as_memberships(rows.labels[:, None], np.ones((60, 1)), 3)
    return pick(classifier.scores(labels, *settings), np.tile(np.arange(3), (60, 1)))


def test_leave_one_out_in_closed_form(rows):
    reference = Reference(alpha=kernel_ridge.RIDGE, kernel="rbf", gamma=1)
    expected = cross_val_predict(reference, rows.centred(np.arange(60)), np.eye(3)[rows.labels], cv=LeaveOneOut())
    np.testing.assert_allclose(scored(kernel_ridge.KernelRidge(rows), rows), expected, atol=1e-4)


def test_rows_past_the_anchors_are_predicted(rows, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "ANCHORS", 30)
    centred, learned = rows.centred(np.arange(60)), rows.rank < 10
    reference = Reference(alpha=kernel_ridge.RIDGE, kernel="rbf", gamma=1).fit(
        centred[learned], np.eye(3)[rows.labels[learned]]
    )
    np.testing.assert_allclose(
        scored(kernel_ridge.KernelRidge(rows), rows)[~learned], reference.predict(centred[~learned]), atol=1e-4
    )


def test_the_discriminant_leaves_a_fold_out(rows):
    centred, learned = rows.centred(np.arange(60)), np.arange(60) % FOLDS != 0
    means = np.stack([centred[learned & (rows.labels == label)].mean(axis=0) for label in range(3)])
    residuals = centred[learned] - means[rows.labels[learned]]
    precision = np.linalg.inv(shrunk_covariance(residuals.T @ residuals, 0.3))
    lengths = [np.sqrt(np.diag(part @ precision @ part.T)) for part in (centred[~learned], means)]
    expected = centred[~learned] @ precision @ means.T / np.outer(*lengths)
    np.testing.assert_allclose(scored(Discriminant(rows), rows, 0.3)[~learned], expected, atol=1e-3)


def test_the_likelihood_finds_the_noise_and_ignores_a_useless_classifier():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 20_000, 3)).astype(np.float32)
    true = (4 * scores[0] + rng.gumbel(size=(20_000, 3))).argmax(axis=1)
    filed = np.where((true == 0) & (rng.random(20_000) < 0.3), 1, true)
    candidates = (filed[:, None] + np.arange(3)) % 3
    scores = np.take_along_axis(scores, candidates[None], axis=2)
    confusion, weights = Confusion(candidates, np.bincount(filed), np.eye(3)), np.array([1, 1, 0, 0, 0])
    for _ in range(8):
        weights = likeliest_weights(scores, candidates, confusion.rates, weights)
        confusion.fit(blend(scores, candidates, weights))
    np.testing.assert_allclose(weights, [4, 0, 0, 0, 0], atol=0.25)
    np.testing.assert_allclose(confusion.rates[filed == 1][0], [1, 0, 0.3], atol=0.03)


def test_folder_names_are_spoken():
    names = ["02_TallBuilding", "n02085620-Chihuahua", "golf_ball", "17", "n01440764"]
    assert list(map(spoken, names)) == ["tall building", "chihuahua", "golf ball", "17", "n01440764"]
