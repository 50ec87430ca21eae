import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import raysgl
from benchmarks.plain_loop import train_plainly, train_prototypes_plainly
from raysgl.detectors.adae import boost
from raysgl.detectors.scaling import Scaler
from raysgl.detectors.training import numba_engine, torch_engine
from raysgl.detectors.training.ensemble import Ensemble
from raysgl.detectors.training.network import Network, sparsity
from raysgl.detectors.training.plan import Job, Training
from raysgl.detectors.training.stack import train_stack
from tests.helpers import blobs, imported_by

ENGINES = [
    {"compiled": True},
    {"compiled": False},
    pytest.param({"device": "cuda"}, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def mixed_jobs():
    """Rows of several counts, with and without weights, targets and penalties."""
    rng = np.random.default_rng(0)
    rows = [Scaler.fit(raw)(raw) for raw in (blobs([count], 70, count)[0] for count in (50, 37, 9))]
    return [
        Job(rows=rows[0]),
        Job(rows=rows[0], lam=0.4, mu=0.8, seed=1),
        Job(rows=rows[1], lam=0.2, mu=0.1, weights=rng.dirichlet(np.ones(37))),
        Job(rows=rows[2], lam=0.1, targets=rows[2][::-1].copy()),
    ]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("relu_output", [False, True])
def test_engines_match_autograd(engine, relu_output):
    training = Training(hidden=6, epochs=4, batch_size=15, relu_output=relu_output)
    for job, ours in zip(mixed_jobs(), train_stack(mixed_jobs(), training, **engine), strict=True):
        reference = train_plainly(job, training)
        for name in ("encoder", "hidden_bias", "decoder", "output_bias"):
            np.testing.assert_allclose(getattr(ours, name), getattr(reference, name), atol=2e-4)
        assert sparsity([ours]) == pytest.approx(sparsity([reference]), abs=0.01)


@pytest.mark.parametrize("engine", ENGINES)
def test_outlier_exposure_matches_autograd(engine):
    rng = np.random.default_rng(1)
    negatives = rng.normal(size=(40, 70)).astype(np.float32)
    plain, sparse, weighted, _ = mixed_jobs()
    jobs = [
        replace(plain, negatives=negatives, exposure=1.0, hidden=3),
        replace(sparse, negatives=negatives[:7], exposure=8.0),
        replace(weighted, negatives=negatives, exposure=0.2, negative_weights=rng.dirichlet(np.ones(40)), hidden=9),
        plain,
    ]
    training = Training(hidden=6, epochs=4, batch_size=15)
    for job, ours in zip(jobs, train_stack(jobs, training, **engine), strict=True):
        reference = train_plainly(job, training)
        for name in ("encoder", "hidden_bias", "decoder", "output_bias"):
            np.testing.assert_allclose(getattr(ours, name), getattr(reference, name), atol=3e-4)


@pytest.mark.parametrize("engine", ENGINES)
def test_prototypes_match_autograd(engine):
    plain, sparse, weighted, _ = mixed_jobs()
    jobs = [plain, replace(sparse, lam=0.6, hidden=9), replace(weighted, lam=0.02)]
    training = Training(hidden=6, epochs=4, batch_size=15, learning_rate=0.3, winner_takes_all=True)
    for job, ours in zip(jobs, train_stack(jobs, training, **engine), strict=True):
        np.testing.assert_allclose(ours.decoder, train_prototypes_plainly(job, training), atol=3e-4)


def test_a_network_does_not_depend_on_its_stack():
    together = train_stack(mixed_jobs(), Training())
    np.testing.assert_array_equal(together[2].decoder, train_stack(mixed_jobs()[2:3], Training())[0].decoder)


def test_a_stack_that_runs_out_of_memory_is_split(monkeypatch):
    whole, run = train_stack(mixed_jobs(), Training(epochs=2), compiled=False), torch_engine._Stack.run

    def small_device(stack):
        if len(stack.group) > 1:
            raise torch.OutOfMemoryError
        return run(stack)

    monkeypatch.setattr(torch_engine._Stack, "run", small_device)
    for one, other in zip(whole, train_stack(mixed_jobs(), Training(epochs=2), compiled=False), strict=True):
        np.testing.assert_allclose(one.decoder, other.decoder, atol=1e-4)


def test_training_needs_no_compiler_on_the_machine_and_no_cluster_library():
    no_tools = os.environ | {"PATH": "", "NUMBA_CACHE_DIR": "empty"}
    assert not {"ray", "mlflow", "pymoo"} & imported_by("raysgl.ADAE().fit([[1], [2], [4]])", env=no_tools)


def test_proximal_step_by_hand():
    weights = torch.tensor([[[3.0, -4.0], [0.3, 0.4]]])
    torch_engine.proximal(weights, torch.tensor(0.5), torch.tensor(2.0), torch.tensor(1.0), dim=2)
    np.testing.assert_allclose(weights[0], [[3 * 0.8 - 0.5, -4 * 0.8 + 0.5], [0, 0]], rtol=1e-6)


@given(arrays(np.float32, 7, elements=st.floats(-5, 5, width=32)), st.floats(0, 3), st.floats(0, 3))
def test_proximal_steps_agree_and_only_shrink(before, group, lasso):
    stacked, compiled = torch.tensor(before)[None, None], before.copy()
    torch_engine.proximal(stacked, torch.tensor(1.0), torch.tensor(group), torch.tensor(lasso), dim=2)
    pull = np.full(7, group / max(float(np.linalg.norm(before)), 1e-15), np.float32)
    numba_engine.shrink(compiled, np.ones(7, np.float32), pull, np.float32(lasso))
    np.testing.assert_allclose(stacked[0, 0], compiled, atol=1e-5)
    assert (np.abs(compiled) <= np.abs(before)).all()
    assert (compiled * before >= 0).all()
    assert not compiled[np.abs(before) <= np.float32(lasso)].any()


def test_a_heavy_penalty_leaves_the_distance_to_the_mean():
    rows = blobs([80])[0]
    model = raysgl.SGLAutoencoder(lam=50, batch_size=80, random_state=0).fit(rows)
    assert model.sparsity_["weight_sparsity"] == model.sparsity_["neuron_sparsity"] == 1
    np.testing.assert_allclose(-model.score_samples(rows), (model.scaler_(rows) ** 2).sum(axis=1), rtol=0.02)


def test_pruning_drops_what_is_unused_and_changes_no_output():
    rng = np.random.default_rng(0)
    network = Network(
        rng.normal(size=(4, 5)), np.array([0.1, 0.7, 0.2, 0.3]), rng.normal(size=(4, 5)), rng.normal(size=5)
    )
    network.decoder[0] = network.encoder[1] = network.encoder[:, 3] = 0  # dead, constant, and an unused input
    pruned, rows = Ensemble.prune([network], [1]), rng.normal(size=(9, 5))
    assert (pruned.encoder.shape, pruned.decoder.shape) == ((2, 4), (2, 5))
    np.testing.assert_allclose(pruned.reconstruct(rows), network.reconstruct(rows))
    assert sparsity([network]) == pytest.approx(
        {"neuron_sparsity": 2 / 9, "weight_sparsity": 13 / 40, "input_sparsity": 0.2, "hidden_sparsity": 0.25}
    )


def test_boosting_step_by_hand():
    coefficient, weights = boost(np.array([1.0, 1, 1, 3]), np.full(4, 0.25), "minmax")  # a mean error of 1/4
    assert coefficient == pytest.approx(np.log(3))
    np.testing.assert_allclose(weights, np.array([1, 1, 1, 3]) / 6)
    assert boost(np.array([2.0, 2, 2, 3]), np.full(4, 0.25), "max")[0] == 0  # 3/4: it would be negative


def test_round_one_is_a_single_autoencoder_and_the_ensemble_is_never_empty():
    rows = np.random.default_rng(0).normal(size=(80, 300))  # all errors are alike, so every printed round fails
    ensemble = raysgl.ADAE(n_rounds=3, hidden=2, epochs=2, error_scaling="max", random_state=0).fit(rows)
    assert ensemble.coefficients_.tolist() == [1, 0, 0]
    single = raysgl.SGLAutoencoder(hidden=2, epochs=2, random_state=0).fit(rows)
    np.testing.assert_allclose(ensemble.score_samples(rows), single.score_samples(rows), rtol=1e-5)
