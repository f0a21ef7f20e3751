"""Signals that many regions share, such as the global signal, and their removal.

Frames are the graph's own signals plus ``factors @ loadings.T``. With a flat prior on the factors, the own signals are
missing along the loadings, and the graph says what to expect there: expectation-maximisation. Global signal regression
leaves the same gap, and is filled the same way.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from skconn.numerics.devices import like, namespace
from skconn.numerics.svar import tuning
from skconn.numerics.svar.families import regress, unit_filters
from skconn.numerics.svar.pools import Pools
from skconn.numerics.svar.search import search_structure

_N_STEPS = 4


class CommonSignals(NamedTuple):
    """Where the common signals lie, and how to estimate them."""

    loadings: np.ndarray  # (n_regions, n_signals)
    unmixing: np.ndarray  # (n_regions, n_signals): a frame times this is its factors
    variance: np.ndarray  # (n_signals, n_signals): of the own signals that are mistaken for factors

    @classmethod
    def under(cls, filters: np.ndarray, loadings: np.ndarray) -> CommonSignals:
        """Return the estimate under a graph, whose `filters` turn the own signals into residuals of unit variance."""
        whitened = filters.T @ loadings
        variance = np.linalg.pinv(whitened.T @ whitened, hermitian=True)
        return cls(loadings, filters @ whitened @ variance, variance)

    def from_frames(self, windows: np.ndarray) -> np.ndarray:
        """Return windows of frames without the common signals."""
        if not self.loadings.size:
            return windows
        frames = windows.reshape(-1, len(self.loadings))
        factors = frames @ self.unmixing.astype(frames.dtype)
        return (frames - factors @ self.loadings.T.astype(frames.dtype)).reshape(windows.shape)

    def from_covariance(self, covariance: Any) -> Any:
        """Return the expected lagged covariance of the own signals, for one scan or for a tensor of them."""
        if not self.loadings.size:
            return covariance
        xp, n_regions, batch = namespace(covariance), len(self.loadings), covariance.shape[:-2]
        lags = np.arange(covariance.shape[-1] // n_regions)
        loadings, unmixing = (like(_kronecker(np.eye(len(lags)), part), covariance) for part in self[:2])
        own_lags = covariance[..., :n_regions, :].reshape(*batch, n_regions, len(lags), n_regions)
        autocovariance = xp.einsum("...ili->...l", own_lags)
        autocorrelation = (autocovariance / autocovariance[..., :1])[..., np.abs(lags[:, np.newaxis] - lags)]
        cross = covariance @ unmixing
        cross -= loadings @ (unmixing.mT @ cross + _kronecker(autocorrelation, like(self.variance, covariance))) / 2
        loadings = xp.broadcast_to(loadings, cross.shape)
        removed = xp.concat([loadings, cross], axis=-1) @ xp.concat([cross, loadings], axis=-1).mT
        return xp.subtract(covariance, removed, out=removed)


def _kronecker(outer: Any, inner: Any) -> Any:
    """numpy's own takes longer than all else that is done to a scan's covariance, and takes no batch."""
    product = outer[..., :, None, :, None] * inner[:, None, :]
    return product.reshape(*outer.shape[:-2], outer.shape[-2] * len(inner), -1)


def find_common_signals(correlation: np.ndarray, n_effective: float) -> CommonSignals:
    """Return the common signals of a cohort, which may be none.

    All wide and strong components are suspects. A draft DAG is learned without them, and clears those that it explains.
    The rest stay if they fit clearly better than a DAG alone, since loops too can make a wide component.
    """
    n_regions = len(correlation)
    common = _excess_variance(correlation, np.eye(n_regions), tuning.COMMON_RATIO)
    for ratio in (tuning.DRAFT_COMMON_RATIO, tuning.COMMON_RATIO):
        if not common.loadings.size:
            return common
        own = common.from_covariance(correlation)
        parents = _draft(own, n_effective)
        for _ in range(_N_STEPS):
            filters = unit_filters(own, regress(own, parents))
            own = CommonSignals.under(filters, common.loadings).from_covariance(correlation)
        common = _excess_variance(correlation, filters, ratio)
    if _is_regressed(correlation) or not common.loadings.size:
        return common
    plain = _draft(correlation, n_effective)
    none = CommonSignals.under(filters, common.loadings[:, :0])
    gain = _cost(correlation, unit_filters(correlation, regress(correlation, plain)), none)
    return common if gain - _cost(correlation, filters, common) > tuning.MIN_COMMON_GAIN * n_regions else none


def refine_common_signals(correlation: np.ndarray, common: CommonSignals, weights: np.ndarray) -> CommonSignals:
    """Return the common signals that remain under a better graph."""
    return _excess_variance(
        correlation, unit_filters(common.from_covariance(correlation), weights), tuning.COMMON_RATIO
    )


def _is_regressed(correlation: np.ndarray) -> bool:
    """Tell whether the regions' mean is missing. That of a few regions can be small through negative edges alone."""
    return correlation.sum() / len(correlation) < tuning.REGRESSED_VARIANCE * min(len(correlation) / 15, 1)


def _draft(covariance: np.ndarray, n_effective: float) -> np.ndarray:
    """Return the parents of a DAG from one covariance alone."""
    scale = covariance.diagonal() ** -0.5
    correlation = (covariance * np.outer(scale, scale)).astype(np.float32)
    pool = Pools.of(correlation[np.newaxis], np.zeros_like(covariance), n_effective)
    return search_structure(pool, penalty=1.0, with_floor=True, rough=True).parents


def _cost(correlation: np.ndarray, filters: np.ndarray, common: CommonSignals) -> float:
    """Return twice the negative log-likelihood of a frame under a DAG and its common signals, with the edges' price."""
    ratios = np.sum(common.unmixing * (correlation @ common.unmixing), axis=0) / common.variance.diagonal()
    misfit = np.vdot(filters, correlation @ filters) - np.sum(ratios - 1 - np.log(ratios))
    return float(misfit - 2 * np.log(filters.diagonal()).sum() + tuning.DRAFT_EDGE_PRICE * np.count_nonzero(filters))


def _excess_variance(correlation: np.ndarray, filters: np.ndarray, ratio: float) -> CommonSignals:
    """Return the wide directions in which a graph's residuals have `ratio` times the variance that they should."""
    n_regions = len(correlation)
    most = min(n_regions // tuning.REGIONS_PER_COMMON, tuning.MAX_COMMON)
    residual = (filters.T @ correlation @ filters).astype(np.float32)
    _, axes = eigh(residual, subset_by_value=(ratio, np.inf), check_finite=False)
    spreads = 1 / np.sum(np.square(axes * axes), axis=0)
    axes = axes[:, spreads >= max(tuning.MIN_SPREAD, tuning.MIN_SPREAD_SHARE * n_regions)][:, ::-1][:, :most]
    if _is_regressed(correlation):
        mean = np.linalg.solve(correlation + 0.05 * np.eye(n_regions), np.ones(n_regions))
        axes = np.column_stack([axes, np.linalg.solve(filters, mean / np.linalg.norm(mean))])
    return CommonSignals.under(filters, np.linalg.solve(filters.T, axes))
