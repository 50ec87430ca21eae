import io

import joblib
import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from sklearn.covariance import LedoitWolf
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import raysgl
from raysgl.detectors import registry
from raysgl.detectors.base import Detector
from raysgl.detectors.registry import METHODS, create
from tests.helpers import blobs

QUICK = {"n_rounds": 2, "epochs": 5, "hidden": 3, "random_state": 0}
CLASSES = {name: cls for name, cls in registry.CLASSES.items() if issubclass(cls, Detector)}
ROWS, NAMES = blobs((300, 40))
TRAIN, TEST, OUTLIER = ROWS[:200], ROWS[200:], NAMES[200:] == "c1"


def quick(cls, **settings):
    return cls(**{key: value for key, value in QUICK.items() if key in cls().get_params()} | settings)


@parametrize_with_checks(
    [quick(cls) for cls in CLASSES.values() if cls is not raysgl.IForest] + [quick(raysgl.ADAE, novelty=False)]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([quick(raysgl.IForest)])
def test_scikit_learn_contract_of_the_forest(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", METHODS)
def test_finds_outliers_and_spares_new_normal_rows(method):
    detector = create(method, {"random_state": 0, "n_rounds": 3}).fit(TRAIN)
    assert roc_auc_score(OUTLIER, -detector.score_samples(TEST)) > 0.98
    flagged = detector.predict(TEST) == -1
    assert flagged[OUTLIER].mean() > 0.9
    assert flagged[~OUTLIER].mean() < 0.25


def test_threshold_comes_from_rows_that_the_autoencoder_has_not_memorised():
    rows = np.random.default_rng(0).normal(size=(1060, 100))
    model = raysgl.SGLAutoencoder(epochs=100, contamination=0.1, random_state=0).fit(rows[:60])
    assert (model.score_samples(rows[60:]) < np.quantile(model.score_samples(rows[:60]), 0.1)).mean() > 0.9
    assert (model.predict(rows[60:]) == -1).mean() < 0.2


def test_without_novelty_the_training_rows_are_judged():
    detector = quick(raysgl.ADAE, novelty=False, contamination=0.02)
    assert np.flatnonzero(detector.fit_predict(ROWS[152:303]) == -1).tolist() == [148, 149, 150]
    assert not hasattr(detector, "predict")


@pytest.mark.parametrize("cls", CLASSES.values())
def test_saving_and_joblib_keep_the_scores(cls, tmp_path):
    detector, file = quick(cls).fit(TRAIN), io.BytesIO()
    detector.save(tmp_path / "model.safetensors")
    joblib.dump(detector, file)
    for copy in (cls.load(tmp_path / "model.safetensors"), joblib.load(io.BytesIO(file.getvalue()))):
        np.testing.assert_array_equal(copy.decision_function(TEST), detector.decision_function(TEST))


@pytest.mark.parametrize(
    ("old", "new", "message"), [('\\"format\\": 1', '\\"format\\": 9', "format 9"), ("KNN", "os_", "not a whole")]
)
def test_a_foreign_model_file_is_refused(old, new, message, tmp_path):
    quick(raysgl.KNN).fit(TRAIN).save(path := tmp_path / "model")
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    with pytest.raises(raysgl.RaysglError, match=message):
        raysgl.KNN.load(path)


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), quick(raysgl.ADAE))
    split = [(np.arange(200), np.arange(200, len(ROWS)))]
    search = GridSearchCV(pipeline, {"adae__lam": [0, 0.3]}, scoring="roc_auc", cv=split, error_score="raise").fit(
        ROWS, NAMES == "c0"
    )
    assert search.best_score_ > 0.9


@pytest.mark.parametrize(
    "detector",
    [quick(raysgl.ADAE, lam=0.3), quick(raysgl.ADAEPlus), quick(raysgl.ADAE, center=False, relu_output=True)],
)
def test_torch_module_and_last_stage_give_the_scores(detector):
    scores = detector.fit(np.abs(TRAIN)).score_samples(np.abs(TEST))
    np.testing.assert_allclose(detector.to_torch()(torch.tensor(np.abs(TEST))).detach(), -scores, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(list(detector.staged_score_samples(np.abs(TEST)))[-1], scores, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("rows", [20, 200])
def test_mahalanobis_matches_scikit_learn(rows):
    train, test = TRAIN[:rows].astype(float), TEST.astype(float)
    ours = raysgl.Mahalanobis(normalize=False).fit(train)
    np.testing.assert_allclose(-ours.score_samples(test), LedoitWolf().fit(train).mahalanobis(test), rtol=1e-6)


def test_knn_is_the_mean_of_the_two_nearest_by_cosine():
    ours = raysgl.KNN().fit(TRAIN)
    chords = np.sqrt(2 * np.sort(cdist(TEST, TRAIN, "cosine"))[:, :2]).mean(axis=1)
    np.testing.assert_allclose(-ours.score_samples(TEST) * ours.scaler_.scale, chords, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_identical_rows_give_finite_scores(method):
    detector = create(method, QUICK).fit(np.ones((12, 40)))
    assert np.isfinite(detector.score_samples(TEST[:, :40])).all()


def test_a_bad_parameter_is_named_with_its_range():
    with pytest.raises(ValueError, match=r"'mu'.*\[0.*1.*\].*Got 2"):
        raysgl.ADAE(mu=2).fit(TRAIN)


def test_rounds_before_the_first_that_counts_repeat_it():
    model = raysgl.ADAE(n_rounds=3, epochs=2, random_state=0).fit(TRAIN)
    model.coefficients_ = np.array([0, 0.4, 0.6])
    model.ensemble_.coefficients[:] = model.coefficients_
    first, second, third = model.staged_score_samples(TEST)
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(third, model.score_samples(TEST), rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in raysgl.__all__ if name[0].isupper() and name != "RaysglError"])
@pytest.mark.parametrize("width", [5, 40])
def test_identical_training_rows_are_no_outliers(name, width):
    rows = np.full((20, width), 0.3)
    assert (getattr(raysgl, name)(random_state=0).fit(rows).predict(rows) == 1).all()
    assert (getattr(raysgl, name)(random_state=0, novelty=False).fit_predict(rows) == 1).all()


def patches_with_rare_kinds(count, seed):
    """Nearly all rows are of a few common kinds, and one in fifty is of a rare, harmless one."""
    kinds, rng = np.random.default_rng(0).normal(size=(44, 40)), np.random.default_rng(seed)
    is_rare = rng.random(count) < 0.02
    return kinds[np.where(is_rare, rng.integers(4, 44, count), rng.integers(0, 4, count))] + rng.normal(
        0, 0.2, (count, 40)
    ), is_rare


def test_boosting_learns_the_rare_patches():
    (train, _), (test, is_rare) = patches_with_rare_kinds(8000, 1), patches_with_rare_kinds(4000, 2)
    boosted, single = (
        -raysgl.PatchADAE(n_rounds=rounds, hidden=160 // rounds, lam=0, random_state=0).fit(train).score_samples(test)
        for rounds in (4, 1)
    )
    assert 2 * boosted[is_rare].mean() / np.median(boosted) < single[is_rare].mean() / np.median(single)


def test_the_group_lasso_prunes_whole_prototypes():
    rows, _ = patches_with_rare_kinds(3000, 1)
    counts = [len(raysgl.PatchADAE(hidden=60, lam=lam, mu=1, random_state=0).fit(rows).prototypes_) for lam in (0, 6)]
    assert counts[1] < 0.7 * counts[0]


def test_rows_of_one_picture_stay_together_in_the_folds():
    rng = np.random.default_rng(0)
    groups = np.arange(400) // 20
    rows = rng.normal(size=(20, 40))[groups] + rng.normal(0, 0.05, (400, 40))
    apart, mixed = (
        raysgl.PatchADAE(random_state=0).fit(rows, groups=given).held_out_scores_ for given in (groups, None)
    )
    assert np.median(-apart) > 3 * np.median(-mixed)
