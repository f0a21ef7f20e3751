"""The kernels, against least squares and brute force."""

from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.signal import lfilter

from skconn.numerics.svar.moments import scan_moments
from skconn.numerics.svar.pools import Pools, single_pool
from skconn.numerics.svar.prices import Prices
from skconn.numerics.svar.search import search_structure
from skconn.numerics.svar.selection import make_workspace, select_all
from tests.svar.processes import random_dag, simulate


def pools_of(moments):
    return Pools.of(np.array([one.covariance for one in moments]), 0 * moments[0].coskewness, moments[0].n_effective)


def family_score(covariances, odds, region, parents):
    family = [region, *parents]
    precisions = np.linalg.inv(covariances[:, family][:, :, family].astype(float))
    return np.log(odds[region, list(parents)]).sum() - np.log(precisions[:, 0, 0]).sum()


def best_score_over_all_orders(covariances, odds):
    n_regions, n_columns = odds.shape
    scores = [
        {
            frozenset(parents): family_score(covariances, odds, region, parents)
            for size in range(n_columns)
            for parents in combinations(set(range(n_columns)) - {region}, size)
        }
        for region in range(n_regions)
    ]

    def score_in_order(order):
        return sum(
            min(score for parents, score in scores[region].items() if parents.isdisjoint(order[place:]))
            for place, region in enumerate(order)
        )

    return min(map(score_in_order, permutations(range(n_regions))))


@pytest.mark.parametrize(("n_regions", "n_lags", "n_pools"), [(3, 1, 1), (4, 1, 1), (4, 1, 3), (5, 0, 1), (6, 0, 1)])
def test_search_reaches_the_optimum_of_brute_force(n_regions, n_lags, n_pools, rng, monkeypatch):
    monkeypatch.setattr(Prices, "adapt", lambda self, draft: None)  # so that one fixed score is compared
    gaps = []
    for _ in range(10):
        dag = random_dag(n_regions, rng, degree=2)
        moments = [scan_moments(simulate(dag, 500, rng, 0.3 * n_lags), n_lags) for _ in range(n_pools)]
        pools = pools_of(moments)
        odds = Prices(pools, 1).odds
        found = sum(
            family_score(pools.covariances, odds, region, parents[parents >= 0])
            for region, parents in enumerate(search_structure(pools, 1).parents)
        )
        gaps.append(found - best_score_over_all_orders(pools.covariances, odds))
    assert min(gaps) > -1e-6
    assert np.sum(np.array(gaps) < 1e-4) >= 9  # a local search may miss


@pytest.mark.parametrize("n_pools", [1, 4])
def test_selection_reports_the_scores_and_partial_correlations_of_its_parents(n_pools, rng):
    dag = random_dag(12, rng, degree=4)
    pools = pools_of([scan_moments(simulate(dag, 150, rng), 1) for _ in range(n_pools)])
    odds = Prices(pools, 1).odds
    selection = select_all(pools.covariances, np.zeros(12, np.int64), odds, 2.0, make_workspace(n_pools, 24, 12))
    assert (selection.tried >= 0).sum() > (selection.parents >= 0).sum() + 12  # the backward steps ran
    for region, row in enumerate(selection.parents):
        family = [region, *row[row >= 0]]
        precisions = np.linalg.inv(pools.covariances[:, family][:, :, family].astype(float))
        scale = np.sqrt(np.einsum("pii->pi", precisions))
        partials = -precisions[:, 0, 1:] / scale[:, :1] / scale[:, 1:]
        np.testing.assert_allclose(selection.partials[region, row >= 0], partials.T, atol=1e-4)
        expected = family_score(pools.covariances, odds, region, family[1:])
        assert selection.scores[region] == pytest.approx(expected, abs=1e-4)


def test_windows_skip_censored_frames(rng):
    signals = rng.standard_normal((40, 3))
    signals[[5, 6, 20]] = np.nan
    scores = (signals - np.nanmean(signals, axis=0)) / np.nanstd(signals, axis=0)
    windows = np.hstack([scores[2:], scores[1:-1], scores[:-2]])
    windows = windows[~np.isnan(windows).any(axis=1)]
    moments = scan_moments(signals, 2)
    assert moments.n_frames == len(windows) == 31
    np.testing.assert_allclose(moments.covariance, windows.T @ windows / 31, atol=1e-5)


def test_effective_frames_follow_bartlett(rng):
    signals = lfilter([1], [1, -0.6], rng.standard_normal((5000, 10)), axis=0)
    assert scan_moments(signals, 0).n_effective == pytest.approx(5000 * (1 - 0.36) / (1 + 0.36), rel=0.03)
    assert scan_moments(signals, 1).n_effective == pytest.approx(5000, rel=0.01)


def test_white_noise_gives_next_to_no_edges(rng):
    structures = [search_structure(single_pool(scan_moments(x, 0)), 1) for x in rng.standard_normal((10, 100, 60))]
    assert sum((structure.parents >= 0).sum() for structure in structures) < 20  # of 17,700 pairs
