"""What a structure is learned from: one scan's moments, or those of a cohort divided into pools.

Each pool gets its own weights in the score. Averaging g scans divides the variance of an edge's weight by g and
multiplies the frames by g, so an edge that varies between scans, even in sign, shows in a pool as clearly as in a scan.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from skconn.numerics.signals import live_regions, standardize, usable_frames
from skconn.numerics.svar import tuning
from skconn.numerics.svar.moments import Moments

_MAX_POOLED_ENTRIES = 2**27
JITTER = 1e-3  # keeps duplicate regions and band-passed signals invertible in float32


class Pools(NamedTuple):
    """Lagged covariances of pools of about equal size, and what else a solver needs to know."""

    covariances: np.ndarray  # (n_pools, n_columns, n_columns), float32
    correlation: np.ndarray  # (n_regions, n_regions), over all pools
    coskewness: np.ndarray  # (n_regions, n_regions), over all pools
    n_effective: float  # independent frames in a pool

    @classmethod
    def of(cls, covariances: np.ndarray, coskewness: np.ndarray, n_effective: float) -> Pools:
        """Return the pools that have these covariances, which it takes over."""
        n_regions = len(coskewness)
        correlation = covariances[:, :n_regions, :n_regions].sum(axis=0) / np.float32(len(covariances))
        np.einsum("pii->pi", covariances)[:] += JITTER
        return cls(covariances, correlation, coskewness, float(n_effective))

    @property
    def n_regions(self) -> int:
        return len(self.correlation)

    @property
    def max_parents(self) -> int:
        return max(int(self.n_effective / 3), 1)


def assign_pools(cohort: Sequence[np.ndarray], n_lags: int) -> tuple[np.ndarray, list[int]]:
    """Return the scans' indices, and a pool for each that balances the frames, whatever the order of the scans.

    Of a cohort that overfills the pools, a pseudo-random sample is taken.
    """
    keys, lengths = zip(*map(_fingerprint, cohort), strict=True)
    n_regions = cohort[0].shape[1]
    n_pools = min(
        round(sum(lengths) / max(lengths)),
        int(np.clip(tuning.POOLED_REGIONS // n_regions, tuning.MIN_POOLS, tuning.MAX_POOLS)),
        max(_MAX_POOLED_ENTRIES // (n_regions * (n_lags + 1)) ** 2, 2),
    )
    # Shuffled, because taking turns would give each pool the same mix of scans, and cancel their differences.
    shuffled = np.random.default_rng(0).permutation(np.argsort(keys, kind="stable"))
    indices, sizes, pools = shuffled[: n_pools * tuning.MAX_POOL_SCANS], np.zeros(n_pools), []
    for index in indices:
        pools.append(int(sizes.argmin()))
        sizes[pools[-1]] += lengths[index]
    return indices, pools


def pool_moments(moments: Iterable[Moments], pools: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Average a stream of scans' covariances within their pools. Return those, and the pools' numbers of frames."""
    n_frames = np.zeros(max(pools) + 1, np.float32)
    for index, (scan, pool) in enumerate(zip(moments, pools, strict=True)):
        if index == 0:
            covariances = np.zeros((len(n_frames), *scan.covariance.shape), np.float32)
        blas.saxpy(scan.covariance.ravel(), covariances[pool].ravel(), a=scan.n_frames)  # in place, with no copy
        n_frames[pool] += scan.n_frames
    covariances /= n_frames[:, np.newaxis, np.newaxis]
    return covariances, n_frames


def single_pool(scan: Moments) -> Pools:
    """Return one scan as a single pool."""
    assert scan.coskewness is not None
    return Pools.of(scan.covariance[np.newaxis].copy(), scan.coskewness, scan.n_effective)


def _fingerprint(signals: np.ndarray) -> tuple[float, int]:
    """Return a number that ignores the regions' units and order, and the number of usable frames."""
    usable = np.flatnonzero(usable_frames(signals, live_regions(signals)))
    return float(np.abs(standardize(signals[usable[:8]])[0]).sum()), len(usable)
