"""Features whose expectation follows neither a scan's length nor its dead regions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import logm
from scipy.signal import lfilter
from scipy.stats import ortho_group
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from benchmarks.length import CHANGES
from skconn import AffinityConnectivity, FunctionalConnectivity, SignedGCNClassifier, SVARDagConnectivity
from skconn.benchmark import make_model
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups
from skconn.numerics.covariance import complete_covariance
from skconn.numerics.frames import Frames
from skconn.numerics.matrices import whitened_log

pytestmark = pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")


@pytest.fixture(scope="module")
def cohort():
    scans = make_cohort(100, 40, 160, kind="bold", effect_size=0, random_state=0).scans
    return np.array(scans) * np.random.default_rng(1).lognormal(np.linspace(0, 1.5, 40), 0.2, (100, 1, 40))


def test_sampling_variance_is_bartletts_however_frames_were_lost():
    rng = np.random.default_rng(0)
    signals, kept = lfilter([1], [1, -0.6], rng.normal(size=(3000, 40)), axis=0), np.flatnonzero(rng.random(3000) < 0.7)
    for frames in (np.arange(3000), kept):
        expected = np.mean(0.36 ** np.abs(frames[:, np.newaxis] - frames))
        assert Frames(signals[frames]).variance == pytest.approx(expected, rel=0.07)


@pytest.mark.parametrize("change", ["cut", "single", "blocks"])
@pytest.mark.parametrize("transformer", [SVARDagConnectivity(), AffinityConnectivity(2, random_state=0)], ids=str)
def test_losing_a_quarter_of_the_frames_moves_no_channel_along_its_mean(cohort, transformer, change):
    rng = np.random.default_rng(0)
    whole = np.asarray(transformer.fit_transform(cohort))
    changed = np.asarray(transformer.transform([CHANGES[change](scan, rng) for scan in cohort]))
    before, after = (np.einsum("scij,cij->sc", graphs, whole.mean(axis=0)) for graphs in (whole, changed))
    assert np.abs((after - before).mean(axis=0) / before.std(axis=0)).max() < 0.5


@pytest.mark.parametrize("structure", ["cohort", "scan"])
@pytest.mark.parametrize("change", ["cut", "single", "dead"])
def test_no_classifier_reads_lost_frames_or_a_dead_region(cohort, change, structure):
    rng = np.random.default_rng(0)
    y = rng.permutation(100) % 2
    X = [CHANGES[change](scan, rng) if label else scan for scan, label in zip(cohort, y, strict=True)]
    model = make_model("tbds", 0).set_params(connectivity__structure=structure)
    assert cross_val_score(model, X, y, cv=3, scoring="roc_auc").mean() < 0.65


@pytest.mark.parametrize("network", [True, "always"])
def test_neither_path_reads_a_fifth_of_the_regions_being_dead(cohort, network):
    y = np.random.default_rng(0).permutation(100) % 2
    X = [CHANGES["many dead"](scan, None) if label else scan for scan, label in zip(cohort, y, strict=True)]
    model = make_model("tbds", 0).set_params(classifier__network=network, classifier__max_epochs=30)
    assert cross_val_score(model, X, y, cv=3, scoring="roc_auc").mean() < 0.65


def test_regions_that_many_scans_lack_change_no_other_node_feature(cohort):
    lacking = [CHANGES["many dead"](scan, None) for scan in cohort]
    model = FunctionalConnectivity("robust tangent", output="matrix").fit([*cohort[:50], *lacking[50:]])
    whole, partial = (np.asarray(model.transform(scans)) for scans in (cohort, lacking))
    assert_allclose(partial[:, :32, :32], whole[:, :32, :32], atol=0.02)
    usual = np.asarray(model.fit_transform(cohort))
    changes = [(graphs - graphs.mean(axis=0))[:, 32:].ravel() for graphs in (whole, usual)]
    assert np.corrcoef(changes)[0, 1] > 0.8


def test_regions_that_many_scans_lack_change_no_other_affinity(cohort):
    lacking = [CHANGES["many dead"](scan, None) for scan in cohort[:10]]
    model = AffinityConnectivity(2, output="matrix", random_state=0).fit([*cohort[10:30], *lacking])
    whole, partial = (np.asarray(model.transform(scans)) for scans in (cohort[:10], lacking))
    assert_allclose(partial[:, :32, :32], whole[:, :32, :32], atol=1e-4)
    assert whole[:, 32:, :32].all()


def test_groups_whose_lengths_do_not_overlap_are_refused_where_graphs_follow_frames(cohort):
    y = np.arange(100) % 2
    X = [scan[: 150 - 30 * label - index // 4] for index, (scan, label) in enumerate(zip(cohort, y, strict=True))]
    with pytest.raises(ValueError, match="usable frames"):
        compare_groups(FunctionalConnectivity("partial correlation").fit_transform(X), y)


def test_a_region_at_the_edge_of_coverage_does_not_swamp_the_block_with_amplitudes(cohort):
    X, rng = cohort.copy(), np.random.default_rng(0)
    X[:, :, 7] *= rng.lognormal(0, 1, (100, 1)) * (rng.random((100, 1)) < 0.8)
    block = SVARDagConnectivity().fit_transform(X).blocks["covariances"].filled()
    variances = block.layout.unpack(block.values).var(axis=0).sum(axis=1)
    assert variances[7] < 3 * np.median(variances)


def test_a_narrow_range_of_lengths_in_training_is_not_extrapolated(cohort):
    X, y = [scan[index % 2 :] for index, scan in enumerate(cohort)], np.random.default_rng(0).permutation(100) % 2
    model = make_pipeline(FunctionalConnectivity("partial correlation"), SignedGCNClassifier(random_state=0))
    assert model.fit(X[:70], y[:70]).predict_proba([scan[:120] for scan in X[70:]]).max(axis=1).mean() < 0.7


def test_a_dead_region_hands_no_weight_to_its_neighbours():
    rng = np.random.default_rng(0)
    scans = rng.exponential(size=(200, 200, 3)) @ np.linalg.inv(np.eye(3) - np.triu(np.full((3, 3), 0.6), 1))
    model = SVARDagConnectivity(output="matrix").fit(scans)
    whole = model.transform(scans).mean(axis=0)
    scans[:, :, 1] = 0
    assert abs(whole[0, 2] + whole[2, 0]) > 0.1
    assert_allclose(model.transform(scans).mean(axis=0)[::2, ::2], whole[::2, ::2], atol=0.02)


def test_completing_the_cohorts_own_covariance_restores_it():
    values = np.random.default_rng(0).normal(size=(30, 6))
    covariance, dead = values.T @ values, np.arange(6) % 3 == 1
    completed = complete_covariance(covariance * np.outer(~dead, ~dead), dead, np.linalg.inv(covariance))
    assert_allclose(completed, covariance)


@given(st.integers(2, 90), st.floats(0.1, 6), st.floats(-2, 2), st.integers(0, 100))
def test_the_fast_logarithm_equals_scipys(size, reach, centre, seed):
    rng = np.random.default_rng(seed)
    vectors = ortho_group.rvs(size, random_state=rng)
    matrix = vectors * np.exp(centre + reach * rng.uniform(-1, 1, size) ** 3) @ vectors.T
    assert_allclose(whitened_log(matrix.astype(np.float32)), logm(matrix).real, atol=1e-3)
