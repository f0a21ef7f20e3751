"""Graphs with loops, common signals, and the verdicts on arrows."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import skew

from benchmarks.cohorts import load_cohort
from skconn import (
    DeadRegionWarning,
    FeedbackConnectivity,
    SVARDagConnectivity,
    TaskAwareDagPipeline,
    TaskAwareDagRegressor,
)
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups
from skconn.io import load_model, save_model
from skconn.numerics.frames import Frames
from skconn.numerics.svar.cohort import prepare_cohort
from skconn.numerics.svar.common import CommonSignals
from skconn.numerics.svar.feedback import Likelihood
from skconn.numerics.svar.gradient import dense_objective
from skconn.numerics.svar.moments import scan_moments
from tests.svar.processes import f1, random_dag, simulate

both = pytest.mark.parametrize("estimator", [SVARDagConnectivity, FeedbackConnectivity])


def fit(estimator, scans, **parameters):
    model = estimator(output="matrix", random_state=0, **parameters).fit(scans)
    return model, model.dag_ if estimator is SVARDagConnectivity else model.edges_


def two_way_link(forward=0.5, back=0.3):
    """0 -> 1 <-> 2 <- 3, and 2 -> 4."""
    weights = np.zeros((5, 5))
    weights[[0, 1, 2, 3, 2], [1, 2, 1, 2, 4]] = 0.6, forward, back, 0.6, 0.5
    return weights


def cohort_of(scan):
    moments = scan_moments(scan, 1)
    return prepare_cohort(moments.covariance[np.newaxis], np.array([moments.n_frames]), [Frames(scan)], 1)


def test_the_likelihood_is_the_papers_for_gaussian_residuals_and_has_its_gradient(rng):
    weights = rng.uniform(-0.2, 0.2, (10, 5)) * (1 - np.eye(10, 5))
    targets, sources = map(np.ascontiguousarray, np.nonzero(weights.T))
    values, cohort = weights[sources, targets], cohort_of(simulate(two_way_link(), 16_000, rng))
    paper = dense_objective(torch.tensor(weights), torch.tensor(cohort.covariance), None, 0).item()
    assert Likelihood(cohort, np.zeros(5), 0).loss(values, sources, targets)[0] == pytest.approx(paper, abs=3e-3)

    cohort = cohort_of(simulate(two_way_link(), 500, rng, noise=rng.exponential))
    loss, step = Likelihood(cohort, np.full(5, 1.5), 0.3).loss, 1e-3 * rng.standard_normal(len(values))
    change = loss(values + step, sources, targets)[0] - loss(values - step, sources, targets)[0]
    assert change == pytest.approx(2 * loss(values, sources, targets)[1] @ step, rel=0.01)


def test_the_likelihood_measures_slight_skewness(rng):
    cohort, none = cohort_of(rng.gamma(40, size=(16_000, 3))), np.empty(0, int)
    skewness = Likelihood(cohort, np.zeros(3), 0).loss(np.empty(0), none, none)[2]
    np.testing.assert_allclose(skewness, skew(cohort.windows[:, :3]), atol=0.03)


@pytest.mark.parametrize("noise", ["skewed", "negatively skewed", "heavy-tailed", "light-tailed"])
def test_the_residuals_shape_orients_a_cycle_and_a_lone_two_way_link(noise, rng):
    draw = {
        "skewed": rng.exponential,
        "negatively skewed": lambda size: -rng.exponential(size=size),
        "heavy-tailed": rng.laplace,
        "light-tailed": lambda size: rng.uniform(-1, 1, size),
    }
    weights = np.zeros((6, 6))
    weights[[0, 1, 2, 3, 4, 5], [1, 2, 3, 0, 5, 4]] = 0.5, 0.5, 0.5, 0.5, 0.4, 0.3
    _, edges = fit(FeedbackConnectivity, [simulate(weights, 300, rng, 0, draw[noise]) for _ in range(20)])
    np.testing.assert_array_equal(edges, weights != 0)


@pytest.mark.parametrize("lagged", [0, 0.2])
def test_each_scan_gets_its_own_true_weights_where_regression_is_biased(lagged, rng):
    model, edges = fit(
        FeedbackConnectivity, [simulate(two_way_link(), 300, rng, lagged) for _ in range(20)], shrinkage=0
    )
    np.testing.assert_array_equal(edges, two_way_link() != 0)
    weights = two_way_link(0.2, 0.55)
    scan = simulate(weights, 30_000, rng, lagged)
    scale = scan.std(axis=0)
    scan[rng.random(len(scan)) < 0.1] = np.nan
    parts = model.decompose([scan])
    np.testing.assert_allclose(parts.contemporaneous[0], weights * scale[:, None] / scale, atol=0.025)
    np.testing.assert_allclose(parts.lagged[0, 0], lagged * np.eye(5), atol=0.025)
    np.testing.assert_allclose(parts.noise_variances[0], scale**-2, rtol=0.06)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), n_scans=st.integers(1, 5), n_regions=st.integers(2, 40), n_lags=st.integers(0, 2))
def test_any_signals_give_a_finite_graph(seed, n_scans, n_regions, n_lags):
    rng = np.random.default_rng(seed)
    scans = rng.standard_normal((n_scans, 40, 4)) @ rng.standard_normal((4, n_regions))
    scans += rng.choice([0, 0.3, 3]) * rng.standard_normal(scans.shape)
    scans[:, :, -1] = scans[:, :, 0]
    scans[0, :, 1] = scans[-1, 7] = np.nan
    model, edges = fit(FeedbackConnectivity, scans, n_lags=n_lags)
    parts = model.decompose(scans)
    assert all(np.isfinite(part).all() for part in parts.values())
    assert np.abs(parts.contemporaneous).max() < 20
    assert not (model.decided_ & ~edges).any()
    assert not parts.contemporaneous[0, 1].any()


def test_loops_ignore_units_and_the_order_of_regions_and_scans(rng):
    scans = np.array([scan.signals for scan in make_cohort(20, 12, loops=0.3, random_state=0).scans])
    order = rng.permutation(12)
    changed = ((scans + 100) * 10 ** rng.uniform(-3, 3, 12))[::-1, :, order]
    first, second = (np.asarray(fit(FeedbackConnectivity, X)[0].transform(X)) for X in (scans, changed))
    np.testing.assert_allclose(second[::-1], first[:, order][:, :, order], atol=0.01)


def test_removing_common_signals_is_the_conditional_expectation(rng):
    filters, loadings = np.eye(6) - random_dag(6, rng), rng.standard_normal((6, 2))
    own = np.linalg.inv(filters @ filters.T)
    common = CommonSignals.under(filters, loadings)
    np.testing.assert_allclose(common.from_covariance(own + 9 * loadings @ loadings.T), own, atol=1e-8)
    np.testing.assert_allclose(common.from_frames(loadings.T), 0, atol=1e-8)


@both
@pytest.mark.parametrize(("n_signals", "regressed"), [(0, False), (1, False), (2, False), (1, True)])
def test_common_signals_are_counted_and_kept_out_of_edges_and_weights(estimator, n_signals, regressed, rng):
    dag = 0.7 * np.abs(random_dag(40, rng))
    own = np.array([simulate(dag, 150, rng, 0) for _ in range(30)])
    loadings = np.array([rng.uniform(0.4, 0.9, 40), 0.6 * rng.choice([-1, 1], 40)])[:n_signals]
    scans = own + rng.standard_normal((30, 150, n_signals)) @ loadings
    if regressed:
        mean = scans.mean(axis=2, keepdims=True)
        scans -= mean @ np.linalg.pinv(mean) @ scans
    model, edges = fit(estimator, scans, shrinkage=0)
    assert n_signals <= len(model.common_loadings_) <= n_signals + regressed
    assert f1(edges | edges.T, dag + dag.T) > 0.95
    scale, one_way = scans.std(axis=(0, 1)), edges & ~edges.T & (dag != 0)
    errors = np.mean(model.transform(scans), axis=0) - dag * scale[:, None] / scale
    assert abs(errors[one_way].mean()) < 0.03


@both
@pytest.mark.parametrize("noise", [(0.5, 1), (1, 1), (0.2, 1.5)])
def test_two_noisy_copies_of_a_skewed_source_are_undecided(estimator, noise, rng):
    sources = np.repeat(rng.standard_exponential((30, 200, 10)), 2, axis=2)
    model, edges = fit(estimator, sources + np.tile(noise, 10) * rng.standard_normal(sources.shape))
    assert np.diagonal(edges | edges.T, 1)[::2].all()
    assert not model.decided_.any()


@both
def test_a_chain_is_decided_only_after_a_collider(estimator, rng):
    dag = np.zeros((9, 9))
    dag[[0, 1, 2, 3, 5, 6, 7], [2, 2, 3, 4, 6, 7, 8]] = 0.6
    model, _ = fit(estimator, [simulate(dag, 200, rng, 0) for _ in range(20)])
    np.testing.assert_array_equal(model.decided_[:5], dag[:5] != 0)
    assert not model.decided_[5:].any()


def test_a_dag_leaves_its_arrow_on_a_two_way_link_undecided(rng):
    weights = np.kron(np.eye(5), [[0, 0.35], [0.35, 0]])
    model, edges = fit(SVARDagConnectivity, [simulate(weights, 200, rng, 0, rng.exponential) for _ in range(20)])
    assert edges.sum() == 5
    assert not model.decided_.any()


@both
def test_verdicts_reach_saved_models_and_tables(estimator, tmp_path):
    cohort = make_cohort(16, 20, 80, kind="bold", loops=0.2, common=0.8, random_state=0)
    model, edges = fit(estimator, cohort.scans)
    save_model(model, tmp_path / "model.skops")
    graphs = load_model(tmp_path / "model.skops").transform(cohort.scans)
    np.testing.assert_array_equal(graphs, model.transform(cohort.scans))
    assert 0 < model.decided_.sum() < edges.sum()
    tables = [compare_groups(graphs, cohort.labels, n_permutations=20), model.edge_stability(cohort.scans, 20)]
    for table in tables:
        decided = table[~table["undecided"]]
        expected = {(f"region_{i}", f"region_{j}") for i, j in np.argwhere(model.decided_)}
        assert set(zip(decided["source"], decided["target"], strict=True)) == expected


def test_lags_are_scored_only_where_regions_lead(rng):
    def n_columns(scans):
        covariances = np.array([scan_moments(scan, 1).covariance for scan in scans])
        return prepare_cohort(covariances, np.full(len(scans), 199), map(Frames, scans), 1).n_columns

    dag = random_dag(10, rng)
    smooth = [simulate(0 * dag, 200, rng, 0.7) @ np.linalg.inv(np.eye(10) - dag) for _ in range(10)]
    assert (n_columns(smooth), n_columns([simulate(dag, 200, rng) for _ in range(10)])) == (10, 20)


def test_a_lagged_edge_is_found_where_lags_are_not_scored(rng):
    lagged = 0.7 * np.eye(40)
    lagged[3, 9] = 0.25
    model, _ = fit(
        SVARDagConnectivity, [simulate(np.kron(np.eye(20), [[0, 0.01], [0, 0]]), 200, rng, lagged) for _ in range(20)]
    )
    assert 40 + 3 in model.parents_[9]


def test_the_task_aware_loop_takes_a_graph_with_loops():
    cohort = make_cohort(40, 8, 100, loops=0.3, effect_size=3, random_state=0)
    for model, y in [(TaskAwareDagPipeline, cohort.labels), (TaskAwareDagRegressor, cohort.labels * 1.0)]:
        fitted = model(FeedbackConnectivity(), mu=50, random_state=0).fit(cohort.scans[:28], y[:28])
        assert np.corrcoef(fitted.predict(cohort.scans[28:]), y[28:])[0, 1] > 0.5
        np.testing.assert_array_equal(np.any(fitted.transform(cohort.scans[28:]), axis=0), fitted.connectivity_.edges_)


@pytest.mark.parametrize("name", ["feedback3_amp", "feedback5_cont", "feedback7_amp", "netsim14", "netsim15"])
def test_published_networks_are_recovered(name, shared):
    scans, columns = load_cohort(shared / "data", name)
    model, edges = fit(FeedbackConnectivity, scans)
    assert f1(edges, columns["truth"]) > 0.8
    assert columns["truth"][model.decided_].mean() >= 0.8


@both
def test_arrows_of_a_real_site_are_not_decided_against_another_sites(estimator, shared):
    scans, columns = load_cohort(shared / "data", "abide_ho")
    sites = [[scans[i] for i in np.flatnonzero(columns["site"] == site)] for site in ("UCLA_1", "PITT")]
    with pytest.warns(DeadRegionWarning):
        (model, _), (_, other) = (fit(estimator, site) for site in sites)
    assert not (model.decided_ & other.T & ~other).any()


@both
def test_weights_that_vary_in_time_leave_wrong_arrows_undecided(estimator, shared):
    scans, columns = load_cohort(shared / "data", "netsim22")
    assert not (fit(estimator, scans)[0].decided_ & ~columns["truth"]).any()
