"""PCMCI against a plain implementation by regressions, and against known graphs."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from skconn.baselines import PCMCIConnectivity


def chain(n_frames, seed=0):
    """0 -> 1 at lag 1 and 1 -> 2 at lag 2, with region 3 apart. All are autocorrelated."""
    x = np.random.default_rng(seed).standard_normal((n_frames, 4))
    for t in range(2, n_frames):
        x[t] += 0.6 * x[t - 1] + [0, 0.7 * x[t - 1, 0], -0.7 * x[t - 2, 1], 0]
    return x


def by_regression(x, n_lags, max_conditions):
    n_regions = x.shape[1]
    ends = np.array([t for t in range(2 * n_lags, len(x)) if np.isfinite(x[t - 2 * n_lags : t + 1]).all()])

    def test(source, target, given):
        pair = np.column_stack([x[ends - source[1], source[0]], x[ends, target]])
        design = np.column_stack([np.ones(len(ends)), *(x[ends - lag, region] for region, lag in given)])
        rho = np.corrcoef((pair - design @ np.linalg.lstsq(design, pair)[0]).T)[0, 1]
        freedom = len(ends) - 2 - len(given)
        return rho, 2 * stats.t.sf(abs(rho) * np.sqrt(freedom / (1 - rho**2)), freedom)

    parents = []
    for target in range(n_regions):
        weakest = dict.fromkeys(product(range(n_regions), range(1, n_lags + 1)), 1)
        for size in range(max_conditions + 1):
            if len(weakest) > size:
                tests = {c: test(c, target, [other for other in weakest if other != c][:size]) for c in weakest}
                kept = {c: min(weakest[c], abs(rho)) for c, (rho, p) in tests.items() if p <= 0.2}
                weakest = dict(sorted(kept.items(), key=lambda item: -item[1]))
        parents.append(list(weakest)[:max_conditions])

    graph = np.zeros((n_regions, n_regions))
    for source, target, lag in product(range(n_regions), range(n_regions), range(n_lags + 1)):
        if source != target:
            given = {*parents[target], *((region, own + lag) for region, own in parents[source])} - {(source, lag)}
            rho, p = test((source, lag), target, given)
            if p <= 0.05 and abs(rho) > abs(graph[source, target]):
                graph[source, target] = rho
    return graph


@given(seed=st.integers(0, 1000), n_lags=st.integers(1, 3), max_conditions=st.integers(1, 6))
def test_equals_regressions_that_never_cross_a_censored_frame(seed, n_lags, max_conditions):
    x = chain(80, seed)
    x[:, 3] += 0.5 * x[:, 0]
    x[[20, 45, 46]] = np.nan
    found = PCMCIConnectivity(n_lags, max_conditions=max_conditions, ridge=0, output="matrix").fit_transform([x])
    np.testing.assert_allclose(found[0], by_regression(x, n_lags, max_conditions), atol=1e-8)


def test_finds_direct_links_with_their_signs_and_names():
    model = PCMCIConnectivity(n_lags=3, alpha=1e-4, ridge=0, output="vector")
    edges = model.fit_transform([chain(1000)])[0]
    found = {name: np.sign(edge) for name, edge in zip(model.get_feature_names_out(), edges, strict=True) if edge}
    assert found == {"0 -> 1": 1, "1 -> 2": -1}


def test_duplicate_regions_need_no_ridge():
    x = chain(200)[:, [0, 0, 1, 2]]
    assert np.abs(PCMCIConnectivity(ridge=0).fit_transform([x])).max() <= 1 + 1e-6


def test_refuses_a_scan_too_short_for_its_lags():
    with pytest.raises(ValueError, match="Scan 1 has 7 usable frames with 6 usable before them"):
        PCMCIConnectivity(n_lags=3).fit([chain(50), chain(13)])
