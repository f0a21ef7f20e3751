"""What the graphs of SVARDagConnectivity show, and what they do not depend on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, filtfilt, lfilter
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from benchmarks.cohorts import load_cohort
from skconn import SVARDagConnectivity
from tests.svar.processes import f1, is_acyclic, random_dag, simulate

pytestmark = pytest.mark.filterwarnings("ignore::skconn.data.scans.DeadRegionWarning")
structures = pytest.mark.parametrize("structure", ["cohort", "scan"])


def decompose(scans, **parameters):
    return SVARDagConnectivity(output="matrix", **parameters).fit(scans).decompose(scans)


def band_pass(signals):
    return filtfilt(*butter(3, [0.01, 0.1], "bandpass", fs=0.5), signals, axis=0)


@structures
@given(
    seed=st.integers(0, 10**6),
    n_scans=st.integers(1, 5),
    n_frames=st.integers(24, 60),
    n_regions=st.integers(2, 70),
    n_lags=st.integers(0, 3),
    smooth=st.booleans(),
)
def test_any_signals_give_a_finite_dag(structure, seed, n_scans, n_frames, n_regions, n_lags, smooth):
    rng = np.random.default_rng(seed)
    scans = rng.standard_normal((n_scans, n_frames, 4)) @ rng.standard_normal((4, n_regions))
    scans += rng.choice([0, 0.3, 3]) * rng.standard_normal(scans.shape)
    scans = np.array([band_pass(scan) for scan in scans]) if smooth else scans
    scans[:, :, -1] = scans[:, :, 0]
    scans[0, :, 1] = np.nan
    scans[-1, 7] = np.nan
    parts = decompose(scans, structure=structure, n_lags=n_lags)
    assert all(np.isfinite(part).all() for part in parts.values())
    assert np.abs(parts.contemporaneous).max() < 20
    assert all(map(is_acyclic, parts.contemporaneous))
    weights = np.abs(parts.contemporaneous[0]) + np.abs(parts.lagged[0]).sum(axis=0)
    assert weights[1].sum() == weights[:, 1].sum() == parts.noise_variances[0, 1] == 0


@structures
@given(seed=st.integers(0, 10**6), n_regions=st.integers(2, 20), n_lags=st.integers(0, 2))
def test_graphs_ignore_units_and_the_order_of_regions_and_scans(structure, seed, n_regions, n_lags):
    rng = np.random.default_rng(seed)
    dag = random_dag(n_regions, rng)
    scans = np.array([simulate(dag, 80, rng, lagged=0.2) for _ in range(3)])
    order, units = rng.permutation(n_regions), 10 ** rng.uniform(-4, 4, n_regions)
    first = decompose(scans, structure=structure, n_lags=n_lags)
    second = decompose(((scans + 100) * units)[::-1, :, order], structure=structure, n_lags=n_lags)
    for name in ("contemporaneous", "lagged"):
        np.testing.assert_allclose(second[name][::-1], first[name][..., order, :][..., order], atol=1e-4)


def test_pools_ignore_the_order_of_scans(rng):
    scans = np.array([simulate(random_dag(6, rng), 40, rng) for _ in range(120)])
    first, second = (SVARDagConnectivity(output="matrix").fit(X) for X in (scans, rng.permutation(scans)))
    assert first.dag_.any()
    np.testing.assert_array_equal(first.parents_, second.parents_)


@structures
def test_a_long_scan_gives_the_true_model(structure, rng):
    dag, lagged = random_dag(8, rng), 0.3 * np.eye(8)
    lagged[2, 5] = -0.3
    scan = simulate(dag, 20_000, rng, lagged)
    parts, scale = decompose([scan], structure=structure), scan.std(axis=0)
    np.testing.assert_array_equal(parts.contemporaneous[0] != 0, dag != 0)
    np.testing.assert_allclose(parts.contemporaneous[0], dag * scale[:, None] / scale, atol=0.03)
    np.testing.assert_allclose(parts.lagged[0, 0], lagged * scale[:, None] / scale, atol=0.03)
    np.testing.assert_allclose(parts.noise_variances[0], scale**-2, rtol=0.05)


def test_more_regions_than_frames(rng):
    dag = random_dag(150, rng, degree=2)
    assert f1(decompose([simulate(dag, 120, rng)], structure="scan").contemporaneous[0], dag) > 0.85


@structures
def test_censoring_leaves_a_lag_weight_unbiased(structure, rng):
    scans = lfilter([1], [1, -0.6], rng.standard_normal((20, 1000, 4)), axis=1)
    scans[rng.random((20, 1000)) < 0.25] = np.nan
    parts = decompose(scans, structure=structure)
    # Closing the gaps would give 0.53, and filling them with zeros 0.45.
    assert np.einsum("sii->si", parts.lagged[:, 0]).mean() == pytest.approx(0.6, abs=0.015)
    assert parts.n_frames.mean() == pytest.approx(1000 * 0.75**2, rel=0.03)


@pytest.mark.parametrize("n_scans", [20, 300])
@pytest.mark.parametrize("pattern", [[0.5, 0, 0, 0, 0], [0.4, -0.4]], ids=["a fifth", "either sign"])
def test_an_edge_that_varies_shows_in_the_scans_that_have_it(n_scans, pattern, rng):
    dag, scans, weights = np.zeros((6, 6)), [], np.resize(pattern, n_scans)
    dag[0, 1] = dag[1, 2] = dag[3, 4] = 0.6
    for dag[4, 2] in weights:
        scans.append(simulate(dag, 150, rng))
    found = decompose(scans).contemporaneous[:, 4, 2]
    assert (found * np.sign(weights))[weights != 0].min() > 0.1
    assert np.corrcoef(found, weights)[0, 1] > 0.8


def test_time_reversal_shows_in_the_lagged_channel(rng):
    dag = random_dag(8, rng)
    y = np.arange(40) % 2
    scans = [simulate(dag, 200, rng)[:: 1 - 2 * label] for label in y]
    edges = SVARDagConnectivity().fit_transform(scans)[:, :2].reshape(40, -1)
    assert cross_val_score(LogisticRegression(), edges, y, scoring="roc_auc").mean() > 0.95


def test_skew_orients_a_chain_that_covariances_cannot(rng):
    dag = 0.5 * np.eye(10, k=1)
    scans = [simulate(dag, 200, rng, lagged=0, noise=rng.exponential) for _ in range(10)]
    np.testing.assert_array_equal(decompose(scans).contemporaneous[0] != 0, dag != 0)


@pytest.mark.parametrize("noise", ["uniform", "negative skew"])
def test_other_noise_does_not_turn_arrows_around(noise, rng):
    draw = {"uniform": lambda size: rng.uniform(-1, 1, size), "negative skew": lambda size: -rng.exponential(size=size)}
    dag = random_dag(20, rng)
    assert f1(decompose([simulate(dag, 200, rng, noise=draw[noise]) for _ in range(20)]).contemporaneous[0], dag) > 0.9


def test_a_band_passed_sparse_cohort_keeps_its_arrows(rng):
    dag = random_dag(20, rng)
    found = decompose([band_pass(simulate(dag, 200, rng)) for _ in range(30)]).contemporaneous[0]
    assert (found[dag != 0] != 0).mean() > 0.8


def test_the_penalty_thins_the_graph(rng):
    scans = [simulate(random_dag(20, rng), 100, rng)]
    counts = [np.count_nonzero(decompose(scans, penalty=penalty).contemporaneous) for penalty in (0.3, 1, 4, 1e9)]
    assert counts[0] > counts[1] > counts[2] > counts[3] == 0


def test_without_shrinkage_the_weights_are_least_squares(rng):
    scan = simulate(random_dag(5, rng), 60, rng)
    model = SVARDagConnectivity(shrinkage=0, output="vector").fit([scan])
    scores = (scan - scan.mean(axis=0)) / scan.std(axis=0)
    windows = np.hstack([scores[1:], scores[:-1]])
    expected = [np.linalg.lstsq(windows[:, row[row >= 0]], windows[:, j])[0] for j, row in enumerate(model.parents_)]
    np.testing.assert_allclose(model.transform([scan])[0], np.concatenate(expected), atol=1e-3)


@pytest.mark.parametrize("name", ["netsim2", "netsim4"])
def test_netsim_is_recovered(name, shared):
    scans, columns = load_cohort(shared / "data", name)
    for structure, least in [("cohort", 0.9), ("scan", 0.69)]:
        graphs = decompose(scans, structure=structure).contemporaneous
        assert np.mean([f1(graph, columns["truth"]) for graph in graphs]) > least
