"""A cohort as both directed estimators see it: pooled moments and a sample of frames, without common signals."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skconn.numerics.frames import Frames
from skconn.numerics.matrices import inverse
from skconn.numerics.signals import window_ends
from skconn.numerics.svar import tuning
from skconn.numerics.svar.common import CommonSignals, find_common_signals, refine_common_signals
from skconn.numerics.svar.families import parents_of, regress, unit_filters
from skconn.numerics.svar.moments import redundancy
from skconn.numerics.svar.orientation import coskewness
from skconn.numerics.svar.pools import JITTER, Pools
from skconn.numerics.svar.prices import link_floors

_RIDGE = 0.01  # on a cohort's correlations before they are inverted
_MAX_REDUNDANCY_SCANS = 32


@dataclass(frozen=True, eq=False)
class PooledCohort:
    """What was measured, and from it the regions' own signals, at unit variance.

    Of those, all but `lagged_covariance` have `n_columns`, which hold the lags only where some regions lead others.
    """

    measured_pools: np.ndarray  # (n_pools, n_all_columns, n_all_columns)
    measured_mean: np.ndarray  # (n_all_columns, n_all_columns)
    measured_windows: np.ndarray  # (n_frames, n_columns), a sample
    innovations: np.ndarray  # (n_regions, n_regions): the covariance given any lags among the columns
    common: CommonSignals
    n_effective: float  # independent frames in all pools
    n_skew: float  # and in the sample, for third moments
    n_scan_effective: float  # and in a typical scan, given its lags

    @property
    def n_regions(self) -> int:
        return len(self.innovations)

    @property
    def n_columns(self) -> int:
        return self.measured_windows.shape[1]

    @cached_property
    def scale(self) -> np.ndarray:
        """The own signal's share of each column's deviation."""
        own = self.common.from_covariance(self.measured_mean[: self.n_regions, : self.n_regions])
        return np.resize(np.sqrt(own.diagonal().clip(JITTER)), len(self.measured_mean)).astype(np.float32)

    @cached_property
    def lagged_covariance(self) -> np.ndarray:
        return self.common.from_covariance(self.measured_mean) / np.outer(self.scale, self.scale)

    @cached_property
    def covariance(self) -> np.ndarray:
        return self.lagged_covariance[: self.n_columns, : self.n_columns] + JITTER * np.eye(self.n_columns)

    @cached_property
    def windows(self) -> np.ndarray:
        return self.common.from_frames(self.measured_windows) / self.scale[: self.n_columns]

    @cached_property
    def partial_correlations(self) -> np.ndarray:
        """Each column's with each region, given all other columns."""
        ridge = max(_RIDGE, self.n_columns / self.n_effective)
        precision = inverse(self.covariance + ridge * np.eye(self.n_columns))
        partials = np.eye(self.n_columns) - precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
        return partials[:, : self.n_regions]

    @cached_property
    def pools(self) -> Pools:
        columns = slice(self.n_columns)
        covariances = np.array([self.common.from_covariance(pool[columns, columns]) for pool in self.measured_pools])
        covariances /= np.outer(self.scale[columns], self.scale[columns])
        return Pools.of(covariances, self._coskewness(), self.n_effective / len(covariances))

    def excess(self, correlations: np.ndarray) -> float:
        """Return a graph's misfit: the sum of a region's squared residual `correlations`, beyond chance."""
        return max(
            float(np.sum(correlations[: self.n_regions] ** 2)) / self.n_regions - self.n_regions / self.n_effective, 0
        )

    def refined(self, weights: np.ndarray) -> PooledCohort:
        """Return the cohort with its common signals estimated again, under a graph's weights."""
        if not self.common.loadings.size:
            return self
        scale = self.scale[: self.n_regions]
        weights = weights[: self.n_regions] * scale / scale[:, np.newaxis]
        return replace(self, common=refine_common_signals(self.innovations, self.common, weights))

    def _coskewness(self) -> np.ndarray:
        """Return the `coskewness`, with the residuals' skewness on its diagonal, given the parents that it suggests.

        Saturation can skew a strongly driven region negatively. It is the residuals' skew that tells the direction.
        """
        n_regions, windows = self.n_regions, self.windows
        skew, partials = coskewness(windows[:, :n_regions]) / len(windows), self.partial_correlations
        drives = np.abs(partials) > max(0.1, tuning.EDGE_ERRORS / np.sqrt(self.n_effective))
        drives[:n_regions] &= partials[:n_regions] * (skew - skew.T) > 0
        filters = unit_filters(self.covariance, regress(self.covariance, parents_of(drives)))
        residuals = windows @ filters.astype(np.float32)
        np.fill_diagonal(skew, np.einsum("ti,ti->i", residuals * residuals, residuals) / len(windows))
        return skew


class CohortGraph(NamedTuple):
    """Weights (n_columns, n_regions), which are exactly zero where there is no edge, and the cohort that they fit."""

    weights: np.ndarray
    cohort: PooledCohort
    converged: bool

    @property
    def edges(self) -> np.ndarray:
        return self.weights[: self.cohort.n_regions] != 0


def prepare_cohort(covariances: np.ndarray, n_frames: np.ndarray, scans: Iterable[Frames], n_lags: int) -> PooledCohort:
    """Return a cohort from its pools' covariances and frames, and its scans in the order in which to sample them."""
    n_regions = covariances.shape[1] // (n_lags + 1)
    mean = covariances.mean(axis=0).astype(np.float64)
    np.fill_diagonal(mean, np.where(mean.diagonal() > 0, mean.diagonal(), 1))  # a region that is dead in all scans
    innovations = mean[:n_regions, :n_regions]
    if with_lags := bool(n_lags) and _some_regions_lead(covariances, innovations):
        innovations = innovations - mean[:n_regions, n_regions:] @ _lag_weights(mean, n_regions)
        innovations /= innovations.diagonal().mean()
    windows, frames_per_one, n_scan_effective = _sample(scans, n_regions, n_lags, with_lags)
    n_effective = float(len(n_frames) / np.mean(1 / n_frames) / frames_per_one)
    n_skew = len(windows) / frames_per_one**0.75  # products of three signals forget their past sooner than those of two
    common = find_common_signals(innovations, n_effective)
    return PooledCohort(covariances, mean, windows, innovations, common, n_effective, n_skew, n_scan_effective)


def all_edges(graph: CohortGraph, penalty: float) -> np.ndarray:
    """Return a graph's edges at all lags, as a mask. One that was learned without lags gets those that it leaves."""
    cohort, covariance, n_regions = graph.cohort, graph.cohort.lagged_covariance, graph.cohort.n_regions
    if len(covariance) == len(graph.weights):
        return graph.weights != 0
    filters, sizes = unit_filters(cohort.covariance, graph.weights), np.abs(graph.weights)
    weights = _lag_weights(covariance, n_regions) @ filters
    noise = (1 - np.sum(weights * (covariance[n_regions:, :n_regions] @ filters), axis=0)).clip(_RIDGE)
    precision = inverse(covariance[n_regions:, n_regions:] + _RIDGE * np.eye(len(weights))).diagonal()
    partials = np.abs(weights) / np.sqrt(np.outer(precision, noise))
    floors = np.tile(link_floors(np.maximum(sizes, sizes.T))[1], (len(weights) // n_regions, 1))
    chance = (1 + tuning.EDGE_ERRORS) / np.sqrt(max(cohort.n_effective - len(weights), 1))
    return np.vstack([graph.edges, partials > np.sqrt(penalty) * np.maximum(floors, chance)])


def _lag_weights(covariance: np.ndarray, n_regions: int) -> np.ndarray:
    """Return the weights of a plain vector autoregression."""
    past = covariance[n_regions:, n_regions:]
    return np.linalg.solve(past + _RIDGE * np.eye(len(past)), covariance[n_regions:, :n_regions])


def _some_regions_lead(covariances: np.ndarray, correlation: np.ndarray) -> bool:
    """Tell whether the cohort would look different run backwards in time.

    If not, its lags hold only the smoothness of BOLD, and conditioning on them leaves mostly noise. The asymmetry of
    one half of the pools is multiplied by that of the other, so chance adds nothing.
    """
    if len(covariances) == 1:
        return True
    n_regions = len(correlation)
    whitening = np.linalg.inv(np.linalg.cholesky(correlation + 0.05 * np.eye(n_regions))).astype(np.float32)
    halves = [covariances[start::2, n_regions:, :n_regions].mean(axis=0) for start in (0, 1)]
    first, second = whitening @ np.reshape(halves, (2, -1, n_regions, n_regions)) @ whitening.T
    asymmetry = np.vdot(first - first.mT, second - second.mT) / 4
    return bool(asymmetry > tuning.MIN_LEAD_LAG * max(np.vdot(first, second), 0.05 * n_regions))


def _sample(scans: Iterable[Frames], n_regions: int, n_lags: int, with_lags: bool) -> tuple[np.ndarray, float, float]:
    """Return the first scans' windows, how many of those are worth one, and a scan's effective frames given lags."""
    wanted = int(np.clip(tuning.SAMPLED_VALUES // n_regions, tuning.MIN_FRAMES, tuning.MAX_FRAMES))
    lags, windows, redundancies, n_effective = np.arange(1 + n_lags * with_lags), [], [], []
    for count, scan in enumerate(scans):
        ends = window_ends(scan.usable, n_lags)
        windows.append(scan.scores[ends[:wanted, np.newaxis] - lags].reshape(-1, n_regions * len(lags)))
        if count < _MAX_REDUNDANCY_SCANS:
            redundancies.append(redundancy(scan.scores, scan.usable, len(lags) - 1))
            n_effective.append(len(ends) / redundancy(scan.scores, scan.usable, n_lags))
        if (wanted := wanted - len(ends)) <= 0:
            break
    sample = np.concatenate(windows)
    return sample - sample.mean(axis=0), float(np.mean(redundancies)), float(np.mean(n_effective))
