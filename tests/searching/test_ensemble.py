import json
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

import raysgl
from raysgl.detectors.negatives import split_negatives
from raysgl.searching.categories import trials
from raysgl.searching.categories.weights import choose_weights
from raysgl.searching.records import Trial, Validation
from raysgl.searching.report.labels import readable_labels
from tests.helpers import LOCAL, blobs

FEATURES, NAMES = blobs([80] * 5, apart=0.25)
QUICK = LOCAL | {"population": 8, "generations": 2, "rounds": 2, "epochs": 10}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return raysgl.search(FEATURES, NAMES, out=tmp_path_factory.mktemp("found"), **QUICK)


def test_the_ensemble_is_chosen_saved_and_announced(found):
    means = found.means.set_index("method")
    assert means["auc"]["ensemble"] >= means["auc"].max() - 0.005
    assert means["ensemble_weight"].sum() == pytest.approx(1, abs=0.01)
    assert set(means.index[means["saw_negatives"] == 1]) == {"ensemble", "adae-oe", "logistic", "kernel-ridge"}
    assert raysgl.load(found.out).method == "ensemble"
    assert repr(found).startswith("Chose ensemble")
    assert all(words in repr(found) for words in ("best plain baseline", "The defaults give", "Next: raysgl score"))
    assert set(pd.read_csv(Path(found.out, "tables/paired.csv"))["method"]) == {"ensemble"}


def test_every_method_is_saved_and_has_a_torch_form(found):
    rows = FEATURES[::9] + 0.01
    for method in found.means["method"]:
        model = raysgl.load(found.out, method=method)["c0"]
        np.testing.assert_allclose(
            model.to_torch()(torch.tensor(rows)).detach(), model.score(rows), rtol=2e-3, atol=2e-3, err_msg=method
        )
    by_knn = raysgl.score(found.out, rows, NAMES[::9], method="knn", workers=0)
    assert by_knn.summary["method"] == "knn"


def test_the_choice_never_sees_the_test_split():
    split = np.where(np.arange(len(NAMES)) % 3, "train", "test")
    other = np.where((split == "test")[:, None], FEATURES[::-1], FEATURES)
    runs = [
        raysgl.evaluate({"features": rows, "category": NAMES, "split": split}, methods="ensemble", **LOCAL)
        for rows in (FEATURES, other)
    ]
    assert runs[0].summary["ensemble"] == runs[1].summary["ensemble"]
    np.testing.assert_array_equal(*(raysgl.load(run.out)["c1"].probability(FEATURES) for run in runs))


def test_a_fold_hides_whole_kinds():
    kinds = np.arange(400) % 8
    for fold in split_negatives(kinds, 4, 0):
        assert len(set(kinds[fold.unseen])) == 2
        assert not set(kinds[fold.unseen]) & set(kinds[fold.learned])
        assert set(kinds[fold.seen]) <= set(kinds[fold.learned])
        assert not set(fold.seen) & set(fold.learned)


def test_weights_go_to_members_that_help():
    rng = np.random.default_rng(0)

    def trial(method, seen, unseen):
        return Trial(
            "c",
            method,
            0,
            0,
            validation=Validation(*(rng.normal(shift, size=200).tolist() for shift in (0, seen, unseen))),
        )

    assert set(choose_weights([trial("on seen", 4, 0), trial("on unseen", 0, 4), trial("noise", 0, 0)])) == {
        "on seen",
        "on unseen",
    }


def test_negatives_teach_the_autoencoder():
    rng = np.random.default_rng(0)
    rows = 3 + rng.normal(size=(400, 48)) + 0.4 * np.repeat(rng.normal(size=(5, 48)), 80, axis=0)
    own, others, test = rows[:50], rows[80::2], np.concatenate([rows[50:80], rows[81::2]])
    areas = [
        roc_auc_score(
            np.arange(len(test)) >= 30, -raysgl.ADAEOE(random_state=0).fit(own, negatives=given).score_samples(test)
        )
        for given in (None, others)
    ]
    assert 1 - areas[1] < (1 - areas[0]) / 1.5


def test_ranges_and_picks():
    Path("c.yaml").write_text("lambda-range: [0.05, 1.5]\nmu_range: 0.25\nhidden: 5\n")
    options = QUICK | {"config": "c.yaml", "methods": "adae-oe"}
    accurate = raysgl.search(FEATURES, NAMES, pick="accurate", **options)
    assert (set(accurate.candidates["mu"]), set(accurate.candidates["hidden"])) == ({0.25}, {5})
    assert accurate.candidates["lambda"].between(0.05, 1.5).all()
    assert accurate.knee["lambda"] == accurate.front["lambda"][accurate.front["error"].idxmin()]
    small = raysgl.search(FEATURES, NAMES, pick=0.3, **options)
    within = small.front[small.front["complexity"] <= 0.3]
    assert small.front["picked"].idxmax() == within["error"].idxmin()
    detector = raysgl.load(small.out)["c0"].detector
    assert (detector.lam, detector.hidden) == (small.knee["lambda"], 5)


def test_one_category_with_and_without_negatives():
    np.savez("others.npz", features=FEATURES[80:])
    options = QUICK | {"methods": "ensemble,adae-oe"}
    taught = raysgl.search(FEATURES[:80], negatives="others.npz", **options)
    assert taught.means["auc"][0] > 0.9
    assert list(raysgl.load(taught.out)) == ["array"]
    alone = raysgl.search(FEATURES[:60], **options)
    assert "Nothing was tested" in repr(alone)
    scores = raysgl.load(alone.out)["array"].score(FEATURES[60:])
    assert roc_auc_score(NAMES[60:] != "c0", scores) > 0.85


class LikePyOD:
    def fit(self, rows):
        self.decision_scores_ = self.decision_function(rows)

    def decision_function(self, rows):
        return np.linalg.norm(rows, axis=1)


def test_the_users_own_detectors():
    methods = [LocalOutlierFactor(), "sklearn.svm:OneClassSVM", LikePyOD(), "lof"]
    result = raysgl.evaluate(*blobs(), out="run", methods=methods, **LOCAL)
    assert result.means["method"].tolist() == ["own-localoutlierfactor", "own-oneclasssvm", "own-likepyod", "lof"]
    assert result.means["auc"].min() > 0.95
    assert "sklearn" not in json.dumps(result.summary) + Path("run/raysgl-run.json").read_text()
    with pytest.raises(raysgl.RaysglError, match="Give --methods again"):
        raysgl.evaluate(*blobs(), out="run", **LOCAL)
    with pytest.raises(raysgl.RaysglError, match="is no detector"):
        raysgl.evaluate(*blobs(), methods="os:getcwd", **LOCAL)


def test_long_and_foreign_names_stay_readable():
    names = [f"a very long name of a category that only differs at its very end {n}" for n in (1, 2)] + ["猫", "犬"]
    labels, _ = readable_labels(names)
    assert len(set(labels)) == 4
    assert max(len(line) for label in labels for line in label.splitlines()) <= 28


@pytest.mark.parametrize("options", [pytest.param({}, marks=pytest.mark.slow), {"false_alarms": 0.2}], ids=str)
def test_the_tables_are_for_the_served_threshold(options):
    features, names = blobs([200] * 3, apart=0.1)
    is_test = np.arange(600) % 2 == 0
    data = {"features": features, "category": names, "split": np.where(is_test, "test", "train")}
    raysgl.evaluate(data, out="first", methods="ensemble,knn", **LOCAL)
    shutil.copytree("first", "run")
    with mock.patch.object(trials, "fit_together", side_effect=AssertionError("It trains again")):
        metrics = raysgl.evaluate(data, out="run", **options, **LOCAL).metrics.set_index(["method", "category"])
    rows, is_own = features[is_test], names[is_test] == "c1"
    scored = raysgl.score("first", rows, ["c1"] * len(rows), workers=0, **options).scores["outlier"].to_numpy()
    session = onnxruntime.InferenceSession(raysgl.export_model("first", out="model.onnx", **options))
    np.testing.assert_array_equal(session.run(["outlier"], {"features": rows})[0][:, 1], scored)
    np.testing.assert_array_equal(raysgl.load("run")["c1"].probability(rows) >= 0.5, scored)
    shares = metrics.loc[("ensemble", "c1"), ["false_alarms", "recall_at_threshold"]]
    assert shares.tolist() == pytest.approx([scored[is_own].mean(), scored[~is_own].mean()])
    if options:
        assert metrics["false_alarms"].mean() == pytest.approx(0.2, abs=0.06)


def test_a_wide_gap_to_the_negatives_does_not_let_unseen_kinds_pass(real_data):
    caltech, scenes = (np.load(real_data / f"features/{name}-dinov2-small.npz") for name in ("caltech10", "scene15"))
    is_chosen = np.isin(caltech["category"], ["airplanes", "faces", "ketch", "motorbikes"])
    data = {key: caltech[key][is_chosen] for key in ("features", "category", "split")}
    faces = raysgl.load(raysgl.evaluate(data, out="run", methods="ensemble", **LOCAL).out)["faces"]
    offices = scenes["features"][np.char.lower(scenes["category"]) == "office"]
    own = data["features"][(data["category"] == "faces") & (data["split"] == "test")]
    assert np.mean(faces.probability(offices) < 0.5) < 0.1
    assert np.mean(faces.probability(own) < 0.5) > 0.9
