"""A cohort as both directed estimators see it: pooled moments and a sample of frames, without common signals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from skconn.numerics.frames import Frames
from skconn.numerics.signals import window_ends
from skconn.numerics.svar import tuning
from skconn.numerics.svar.common import CommonSignals, find_common_signals
from skconn.numerics.svar.families import unit_filters
from skconn.numerics.svar.moments import redundancy
from skconn.numerics.svar.orientation import coskewness
from skconn.numerics.svar.pools import Pools
from skconn.numerics.svar.prices import link_floors

_RIDGE = 0.01  # on a cohort's correlations before they are inverted
_MAX_REDUNDANCY_SCANS = 32


class Cohort(NamedTuple):
    """The regions' own signals, at unit variance. Columns hold lags only where some regions lead others."""

    pools: Pools
    covariance: np.ndarray  # (n_columns, n_columns), over all pools
    windows: np.ndarray  # (n_frames, n_columns), a sample
    n_skew: float  # independent frames in that sample, for third moments
    correlation: np.ndarray  # (n_regions, n_regions), as measured, with the common signals
    common: CommonSignals
    scale: np.ndarray  # (n_regions,): the own signals' share of each region's deviation
    lagged_covariance: np.ndarray  # like `covariance`, but always with the lags
    n_scan_effective: float  # independent frames in a typical scan, given the lags

    @property
    def n_effective(self) -> float:
        return len(self.pools.covariances) * self.pools.n_effective


class CohortGraph(NamedTuple):
    """A cohort's weights (n_columns, n_regions), which are exactly zero where there is no edge."""

    weights: np.ndarray
    converged: bool

    @property
    def edges(self) -> np.ndarray:
        return self.weights[: self.weights.shape[1]] != 0


def prepare_cohort(covariances: np.ndarray, n_frames: np.ndarray, scans: Iterable[Frames], n_lags: int) -> Cohort:
    """Return a cohort from its pools' covariances and frames, and its scans in the order in which to sample them."""
    n_regions = covariances.shape[1] // (n_lags + 1)
    windows, (plain_redundancy, lagged_redundancy, n_scan_effective) = _sample(scans, n_regions, n_lags)
    mean = covariances.mean(axis=0, dtype=np.float64)
    np.fill_diagonal(mean, np.where(mean.diagonal() > 0, mean.diagonal(), 1))  # a region that is dead in all scans
    n_columns, frames_per_one = n_regions, plain_redundancy
    innovations = mean[:n_regions, :n_regions]
    if n_lags and _some_regions_lead(covariances, innovations):
        n_columns, frames_per_one = len(mean), lagged_redundancy
        innovations = innovations - mean[:n_regions, n_regions:] @ _lag_weights(mean, n_regions)
        innovations /= innovations.diagonal().mean()
    n_effective = 1 / np.mean(1 / n_frames) / frames_per_one

    common = find_common_signals(innovations, len(n_frames) * n_effective)
    own = common.from_covariance(mean)
    scale = np.sqrt(own.diagonal()[:n_regions].clip(1e-3))
    gains = np.tile(1 / scale, n_lags + 1).astype(np.float32)
    own, gains = own * np.outer(gains, gains), gains[:n_columns]
    covariance = own[:n_columns, :n_columns] + 1e-3 * np.eye(n_columns)
    covariances = np.array([common.from_covariance(pool[:n_columns, :n_columns]) for pool in covariances])
    covariances *= np.outer(gains, gains)
    windows = common.from_frames(windows[:, :n_columns] - windows[:, :n_columns].mean(axis=0)) * gains

    # Saturation can skew a strongly driven region negatively. It is the residuals' skew that tells the direction.
    skew = coskewness(windows[:, :n_regions]) / len(windows)
    residuals = windows @ np.linalg.inv(covariance + _RIDGE * np.eye(n_columns))[:, :n_regions].astype(np.float32)
    squares = residuals * residuals
    np.fill_diagonal(skew, np.einsum("ti,ti->i", squares, residuals) / len(windows) / (squares.mean(0) + 1e-9) ** 1.5)
    pools = Pools.of(covariances, skew, n_effective)
    # Products of three signals forget their past sooner than products of two.
    n_skew, correlation = len(windows) / frames_per_one**0.75, mean[:n_regions, :n_regions]
    return Cohort(pools, covariance, windows, n_skew, correlation, common, scale, own, n_scan_effective)


def all_edges(cohort: Cohort, graph: CohortGraph, penalty: float) -> np.ndarray:
    """Return a graph's edges at all lags, as a mask. One that was learned without lags gets those that it leaves."""
    covariance, n_regions = cohort.lagged_covariance, len(graph.edges)
    if len(covariance) == len(graph.weights):
        return graph.weights != 0
    filters, sizes = unit_filters(cohort.covariance, graph.weights), np.abs(graph.weights)
    weights = _lag_weights(covariance, n_regions) @ filters
    noise = (1 - np.sum(weights * (covariance[n_regions:, :n_regions] @ filters), axis=0)).clip(_RIDGE)
    precision = np.linalg.inv(covariance[n_regions:, n_regions:] + _RIDGE * np.eye(len(weights))).diagonal()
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


def _sample(scans: Iterable[Frames], n_regions: int, n_lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first scans' windows, and their mean redundancy without lags and with, and mean effective frames."""
    wanted = int(np.clip(tuning.SAMPLED_VALUES // n_regions, tuning.MIN_FRAMES, tuning.MAX_FRAMES))
    windows: list[np.ndarray] = []
    redundancies: list[list[float]] = []
    for scan in scans:
        ends = window_ends(scan.usable, n_lags)
        windows.append(
            scan.scores[ends[:wanted, np.newaxis] - np.arange(n_lags + 1)].reshape(-1, n_regions * (n_lags + 1))
        )
        if len(redundancies) < _MAX_REDUNDANCY_SCANS:
            plain, lagged = (redundancy(scan.scores, scan.usable, order) for order in (0, n_lags))
            redundancies.append([plain, lagged, len(ends) / lagged])
        if (wanted := wanted - len(ends)) <= 0:
            break
    return np.concatenate(windows), np.mean(redundancies, axis=0)
