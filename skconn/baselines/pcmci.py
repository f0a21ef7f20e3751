"""PCMCI with partial correlation tests (Runge et al. 2019), from one covariance matrix of lagged signals.

Variable ``lag * n_regions + region`` is a region's signal `lag` frames ago.
"""

from numbers import Real
from typing import Any

import numpy as np

from skconn._utils.jit import compiled
from skconn._utils.params import NON_NEGATIVE, POSITIVE_COUNT, Interval
from skconn.connectivity.base import ConnectivityTransformer
from skconn.data.blocks import Layout
from skconn.data.checks import check_scans
from skconn.data.scans import Scan, Scans
from skconn.numerics.covariance import correlation, critical_correlation
from skconn.numerics.signals import standardize, window_ends

_LEVEL = [Interval(Real, 0, 1, closed="right")]
_NO_VARIANCE = 1e-10


class PCMCIConnectivity(ConnectivityTransformer):
    """Each scan's PCMCI graph (Runge et al. 2019), with Pearson rows as node features.

    Entry [i, j] is the significant partial correlation of largest magnitude between i, at any lag, and j. Links at
    lag 0 have no direction and fill both entries, so the graph need not be acyclic. The diagonal is zero.

    Parameters
    ----------
    n_lags : int, default=1
        The longest lag. A frame counts only with ``2 * n_lags`` uncensored frames before it.
    alpha : float, default=0.05
        The level of the tests of links, without correction for their number.
    parent_alpha : float, default=0.2
        The level of the tests that select each region's parents.
    max_conditions : int, default=4
        The most parents of one region that a test is conditioned on.
    ridge : float, default=0.01
        Added to the diagonal of the lagged correlation matrix, which band-passed signals leave nearly singular.
    output : {"graph", "matrix", "vector"}, default="graph"
    n_jobs : int, optional
    verbose : int, default=0

    Examples
    --------
    >>> scan = np.random.default_rng(0).standard_normal((300, 2))
    >>> scan[1:, 1] += scan[:-1, 0]
    >>> PCMCIConnectivity(alpha=0.001, output="matrix").fit_transform([scan])[0] != 0
    array([[False,  True],
           [False, False]])
    """

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        "n_lags": POSITIVE_COUNT,
        "alpha": _LEVEL,
        "parent_alpha": _LEVEL,
        "max_conditions": POSITIVE_COUNT,
        "ridge": NON_NEGATIVE,
    }

    def __init__(
        self,
        n_lags: int = 1,
        *,
        alpha: float = 0.05,
        parent_alpha: float = 0.2,
        max_conditions: int = 4,
        ridge: float = 0.01,
        output: str = "graph",
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_lags = n_lags
        self.alpha = alpha
        self.parent_alpha = parent_alpha
        self.max_conditions = max_conditions
        self.ridge = ridge
        self.output = output
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_scans(self, X: Scans, *, reset: bool) -> list[Scan]:
        return check_scans(X, self, reset=reset, n_lags=2 * self.n_lags)

    def _fit(self, scans: list[Scan]) -> None:
        """Each scan's graph is its own."""

    def _layouts(self) -> dict[str, Layout]:
        edges = {"edges": Layout.where(~np.eye(self.n_features_in_, dtype=bool))}
        return edges | {"nodes": Layout.triangle(self.n_features_in_)} if self.output == "graph" else edges

    def _traits(self) -> dict[str, Any]:
        return {"follows_frames": True}  # a longer scan has more significant links

    def _connect(self, scan: Scan) -> dict[str, np.ndarray]:
        links = self._links(scan.signals)
        matrix = np.take_along_axis(links, np.abs(links).argmax(axis=0)[np.newaxis], axis=0)[0]
        return {"edges": matrix, "nodes": correlation(scan.signals)}

    def _links(self, signals: np.ndarray) -> np.ndarray:
        """Return the significant partial correlations, of shape (n_lags + 1, n_regions, n_regions)."""
        scores, usable = standardize(signals)
        ends = window_ends(usable, 2 * self.n_lags)
        covariance = correlation(np.hstack([scores[ends - lag] for lag in range(2 * self.n_lags + 1)]))
        covariance[np.diag_indices_from(covariance)] += self.ridge
        max_conditions = min(self.max_conditions, (len(ends) - 3) // 2)
        freedom = len(ends) - 2 - np.arange(2 * max_conditions + 1)
        parent_limits = critical_correlation(self.parent_alpha, freedom[: max_conditions + 1])
        parents = _select_parents(covariance, scores.shape[1], self.n_lags, parent_limits)
        return _test_links(covariance, parents, self.n_lags, critical_correlation(self.alpha, freedom))


@compiled
def _select_parents(covariance: np.ndarray, n_regions: int, n_lags: int, limits: np.ndarray) -> np.ndarray:
    """Return each region's strongest lagged parents, padded with -1. `limits[q]` is critical under q conditions."""
    max_conditions = len(limits) - 1
    parents = np.full((n_regions, max_conditions), -1)
    variables = np.empty(max_conditions + 2, np.int64)
    factor = np.empty((len(variables), len(variables)))
    for target in range(n_regions):
        candidates = np.arange(n_regions, (n_lags + 1) * n_regions)
        weakest = np.ones(len(candidates))
        for n_conditions in range(max_conditions + 1):
            if len(candidates) <= n_conditions:
                break
            for rank, candidate in enumerate(candidates):
                for slot in range(n_conditions):
                    variables[slot] = candidates[slot + (slot >= rank)]
                variables[n_conditions], variables[n_conditions + 1] = target, candidate
                strength = abs(_partial_correlation(covariance, variables, n_conditions, factor))
                weakest[rank] = min(weakest[rank], strength) if strength >= limits[n_conditions] else 0
            order = np.argsort(-weakest, kind="mergesort")[: np.count_nonzero(weakest)]
            candidates, weakest = candidates[order], weakest[order]
        parents[target, : len(candidates)] = candidates[:max_conditions]
    return parents


@compiled
def _test_links(covariance: np.ndarray, parents: np.ndarray, n_lags: int, limits: np.ndarray) -> np.ndarray:
    """Test each link given the parents of both its ends: the momentary conditional independence test."""
    n_regions = len(parents)
    links = np.zeros((n_lags + 1, n_regions, n_regions))
    variables = np.empty(len(limits) + 1, np.int64)
    factor = np.empty((len(variables), len(variables)))
    for target in range(n_regions):
        for source in range(target + 1, (n_lags + 1) * n_regions):
            lag, region = divmod(source, n_regions)
            count = _add_conditions(variables, 0, parents[target], 0, source)
            count = _add_conditions(variables, count, parents[region], lag * n_regions, source)
            variables[count], variables[count + 1] = target, source
            value = _partial_correlation(covariance, variables, count, factor)
            if abs(value) >= limits[count]:
                links[lag, region, target] = value
    links[0] += links[0].T.copy()
    return links


@compiled
def _add_conditions(variables: np.ndarray, count: int, parents: np.ndarray, shift: int, source: int) -> int:
    for parent in parents:
        is_new = parent >= 0 and parent + shift != source
        for slot in range(count):
            is_new &= variables[slot] != parent + shift
        if is_new:
            variables[count] = parent + shift
            count += 1
    return count


@compiled
def _partial_correlation(covariance: np.ndarray, variables: np.ndarray, n_conditions: int, factor: np.ndarray) -> float:
    """Correlate the two variables that follow the conditions, by elimination that skips redundant conditions."""
    size = n_conditions + 2
    for i in range(size):
        for j in range(i, size):
            factor[i, j] = covariance[variables[i], variables[j]]
    for pivot in range(n_conditions):
        if factor[pivot, pivot] > _NO_VARIANCE:
            inverse = 1 / factor[pivot, pivot]
            for i in range(pivot + 1, size):
                slope = factor[pivot, i] * inverse
                for j in range(i, size):
                    factor[i, j] -= slope * factor[pivot, j]
    first, second = factor[size - 2, size - 2], factor[size - 1, size - 1]
    return factor[size - 2, size - 1] / np.sqrt(first * second) if min(first, second) > _NO_VARIANCE else 0.0
