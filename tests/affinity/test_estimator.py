"""AffinityConnectivity as users meet it."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline

from skconn import AffinityConnectivity, Scan
from skconn.connectivity import affinity
from skconn.data.scans import DeadRegionWarning

both_architectures = pytest.mark.parametrize("architecture", ["pooled", "paper"])


def coupled(n_scans=20, n_regions=8, n_frames=120, seed=0):
    """Return scans in which each region follows one source with a loading of the scan's own, and the loadings."""
    rng = np.random.default_rng(seed)
    loadings = rng.uniform(0.3, 0.9, (n_scans, 1, n_regions)) * rng.choice([-1, 1], (n_scans, 1, n_regions))
    noise = rng.standard_normal((n_scans, n_frames, n_regions))
    return loadings * rng.standard_normal((n_scans, n_frames, 1)) + np.sqrt(1 - loadings**2) * noise, loadings[:, 0]


def recovery(model, n_regions=8):
    """Return the correlation of the matrix output with the true coupling of new scans."""
    scans, loadings = coupled(n_regions=n_regions, seed=99)
    i, j = np.triu_indices(n_regions, 1)
    return np.corrcoef(model.transform(scans)[:, -1, i, j].ravel(), (loadings[:, i] * loadings[:, j]).ravel())[0, 1]


def quick(**params):
    return AffinityConnectivity(**{"n_channels": 3, "max_epochs": 1, "random_state": 0, **params})


def same_weights(first, second):
    return all(np.array_equal(array, second.weights_[name]) for name, array in first.weights_.items())


@pytest.fixture(scope="module")
def trained():
    return AffinityConnectivity(random_state=0).fit(coupled()[0])


def test_pretraining_learns_the_coupling_that_an_untrained_network_blurs(trained):
    untrained = AffinityConnectivity(max_epochs=0, random_state=0).fit(coupled()[0])
    assert recovery(trained) > 0.95
    assert 1 - recovery(trained) < 0.75 * (1 - recovery(untrained))
    assert trained.reconstruction_correlation_ > 0.4
    assert trained.history_[-1]["train_loss"] < trained.history_[0]["train_loss"]


def test_independent_signals_cannot_be_reconstructed(trained):
    noise = np.random.default_rng(0).standard_normal((30, 120, 8))
    assert abs(trained.reconstruct(noise).correlation.mean()) < 0.03


def test_the_paper_network_learns_to_reconstruct():
    scans = coupled(n_frames=175)[0].cumsum(axis=1)
    assert quick(architecture="paper", max_epochs=4).fit(scans).reconstruction_correlation_ > 0.3


@both_architectures
def test_the_three_outputs_agree(architecture):
    scans = [Scan(scan, region_names=list("abcd")) for scan in coupled(6, 4)[0]]
    model = quick(architecture=architecture).fit(scans)
    graphs = model.transform(scans)
    assert graphs.shape == (6, 4, 4, 4)
    assert not graphs.diagonal(axis1=2, axis2=3).any()
    assert np.allclose(graphs, graphs.swapaxes(2, 3), atol=1e-6) == (architecture == "pooled")
    assert_array_equal(model.set_params(output="matrix").transform(scans), graphs[:, -1])

    table = model.set_params(output="vector").set_output(transform="pandas").transform(scans)
    n_edges, link = (6, "--") if architecture == "pooled" else (12, "->")
    assert table.shape == (6, 3 * n_edges)
    assert_array_equal(table[f"b {link} d (channel 2)"], graphs[:, 2, 1, 3])

    edges = graphs[:, :, ~np.eye(4, dtype=bool)].swapaxes(1, 2).reshape(-1, 4)
    assert abs(np.corrcoef(PCA(1).fit_transform(edges[:, :3])[:, 0], edges[:, 3])[0, 1]) > 0.9999


@given(n_frames=st.integers(8, 400), seed=st.integers(0, 99))
def test_the_network_treats_regions_alike_at_any_length_and_scale(trained, n_frames, seed):
    rng = np.random.default_rng(seed)
    scans, order = coupled(3, 5, n_frames, seed)[0], rng.permutation(5)
    moved = (scans * rng.uniform(0.1, 100, 5) + 1000)[:, :, order]
    expected = AffinityConnectivity(pretrained=trained).fit_transform(scans)[:, :, order][..., order]
    assert_allclose(AffinityConnectivity(pretrained=trained).fit_transform(moved), expected, atol=1e-4)


def test_frames_that_are_censored_before_and_after_a_scan_change_next_to_nothing(trained):
    scan, gap = coupled(1)[0][0], np.full((3, 8), np.nan)
    graphs = trained.transform([scan, np.vstack([gap, scan, gap])])
    assert_allclose(graphs[0, :-1], graphs[1, :-1], atol=0.1)


@both_architectures
def test_ragged_censored_scans_with_dead_and_duplicate_regions(architecture):
    scans = [scan[:length] for scan, length in zip(coupled(4, 5, 400)[0], [400, 176, 40, 8], strict=True)]
    scans[0][::2], scans[0][:, 1], scans[1][:, 0], scans[2][:, 4] = np.nan, np.nan, 7, scans[2][:, 3]
    model = quick(architecture=architecture, prior=np.eye(5))
    with pytest.warns(DeadRegionWarning) as caught:
        graphs = model.fit_transform(scans)
    assert len(caught) == 1
    assert np.isfinite(graphs).all()
    assert not graphs[0, :, 1].any()
    assert not graphs[0, :, :, 1].any()

    with pytest.warns(DeadRegionWarning):
        result = model.reconstruct(scans)
    assert [signals.shape for signals in result.reconstructed] == [scan.shape for scan in scans]
    assert_array_equal(np.isnan(result.reconstructed[0]), np.isnan(scans[0]))
    expected = pd.DataFrame(result.measured[0]).corrwith(pd.DataFrame(result.reconstructed[0]))
    assert_allclose(result.correlation[0], expected)


@both_architectures
def test_one_scan_of_two_regions_is_enough_to_fit(architecture):
    model = quick(architecture=architecture)
    assert np.isfinite(model.fit_transform(coupled(1, 2)[0])).all()
    assert np.isnan(model.reconstruction_correlation_)


def test_held_out_subjects_never_reach_training():
    signals = coupled(10)[0]
    scans = [Scan(scan, subject=index // 2) for index, scan in enumerate(signals)]
    reference = quick().fit(scans)
    unused = []
    for subject in range(5):
        changed = [replace(scan, signals=scan.signals**3) if scan.subject == subject else scan for scan in scans]
        model = quick().fit(changed)
        if same_weights(model, reference):
            unused.append(model.reconstruction_correlation_)
    assert len(unused) == 1
    assert unused[0] != reference.reconstruction_correlation_


@both_architectures
def test_positions_count_only_if_pretraining_saw_some(architecture):
    plain, positions = coupled(5)[0], np.random.default_rng(0).uniform(-60, 60, (8, 3))
    placed = [Scan(scan, positions=positions) for scan in plain]
    model = quick(architecture=architecture).fit(placed)
    assert_allclose(model.transform(plain), model.transform(placed), atol=1e-6)
    assert not np.allclose(model.transform([Scan(plain[0], positions=-positions)]), model.transform(placed[:1]))

    transfer = AffinityConnectivity(pretrained=quick(architecture=architecture).fit(plain))
    assert_array_equal(transfer.fit_transform(placed), transfer.fit_transform(plain))


def test_a_prior_over_patches_shapes_the_affinities_of_shared_patches():
    """The signals are noise, so only the prior can tell the network that a hemisphere's patches belong together."""
    rng = np.random.default_rng(0)

    def patches(sides):
        positions = np.column_stack([40 * sides, rng.uniform(-20, 20, (len(sides), 2))])
        names = tuple(np.where(sides < 0, "left", "right"))
        return Scan(rng.standard_normal((60, len(sides))), positions=positions, covariates={"atlas_regions": names})

    scans = [patches(rng.choice([-1, 1], 10)) for _ in range(10)]
    prior = pd.DataFrame(np.eye(2), index=["left", "right"], columns=["left", "right"])
    sides = np.repeat([-1, 1], 6)
    pairs = np.triu_indices(12, 1)

    def agreement(prior_weight):
        pretrained = quick(prior=prior, prior_weight=prior_weight, max_epochs=5).fit(scans)
        matrix = AffinityConnectivity(pretrained=pretrained, output="matrix").fit_transform([patches(sides)])[0]
        return abs(np.corrcoef(matrix[pairs], np.outer(sides, sides)[pairs])[0, 1])

    assert agreement(1) > 0.9 > 0.5 > agreement(0)


def test_a_prior_of_weight_zero_changes_nothing():
    scans = coupled(5)[0]
    assert_array_equal(quick(prior=np.eye(8), prior_weight=0).fit_transform(scans), quick().fit_transform(scans))


def test_a_pretrained_network_serves_another_atlas_in_cross_validation_without_training(trained, monkeypatch):
    monkeypatch.delattr(affinity, "pretrain")
    scans, loadings = coupled(100, 5, 70, seed=1)
    pipeline = make_pipeline(AffinityConnectivity(pretrained=trained, output="vector"), RidgeClassifier())
    labels = loadings[:, 0] * loadings[:, 1] > 0
    results = cross_validate(pipeline, scans, labels, cv=2, scoring="roc_auc", return_estimator=True)
    assert results["test_score"].mean() > 0.95
    assert all(same_weights(fitted[0], trained) for fitted in results["estimator"])
    assert trained.n_features_in_ == 8
    assert recovery(AffinityConnectivity(pretrained=trained).fit(coupled(n_regions=14)[0]), 14) > 0.93


def test_a_grid_takes_pretrained_models_only_if_frozen(trained):
    scans, labels = coupled(8)[0], np.arange(8) % 2
    pipeline = make_pipeline(AffinityConnectivity(output="vector"), RidgeClassifier())

    def search(candidate):
        grid = {"affinityconnectivity__pretrained": [candidate]}
        return GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(scans, labels)

    assert same_weights(search(FrozenEstimator(trained)).best_estimator_[0], trained)
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        search(trained)


def test_the_pretrained_model_decides_the_network():
    scans = coupled(5)[0]
    pretrained = quick(architecture="paper").fit(scans)
    assert_array_equal(
        clone(AffinityConnectivity(pretrained=pretrained)).fit_transform(scans), pretrained.transform(scans)
    )


@both_architectures
def test_results_follow_the_seed_alone(architecture):
    scans, state = coupled(5)[0], torch.get_rng_state()
    graphs = quick(architecture=architecture).fit_transform(scans)
    assert_array_equal(quick(architecture=architecture, n_jobs=2).fit_transform(scans), graphs)
    assert not np.allclose(quick(architecture=architecture, random_state=1).fit_transform(scans), graphs)
    assert torch.equal(torch.get_rng_state(), state)


def test_memory_beyond_the_result_does_not_grow_with_the_cohort(trained):
    scans = coupled(60, 40)[0]
    model = AffinityConnectivity(pretrained=trained).fit(scans)

    def overhead(n_scans):
        tracemalloc.start()
        result = model.transform(scans[:n_scans])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - result.nbytes

    assert overhead(60) < 1.5 * overhead(6)


def test_a_missing_device_is_named():
    with pytest.raises(ValueError, match="device='cuda:99' is not available"):
        quick(device="cuda:99").fit(coupled(3)[0])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@both_architectures
def test_the_gpu_agrees_with_the_cpu(architecture):
    scans = [Scan(scan, positions=np.arange(24).reshape(8, 3)) for scan in coupled()[0]]
    cpu, gpu = (quick(architecture=architecture, prior=np.eye(8), device=name).fit(scans) for name in ("cpu", "cuda"))
    assert_allclose(gpu.transform(scans), cpu.transform(scans), atol=0.02)
    assert gpu.reconstruction_correlation_ == pytest.approx(cpu.reconstruction_correlation_, abs=0.01)
