"""What a structure is learned from: one scan's moments, or those of a cohort dealt into pools.

Each pool gets its own weights in the score. Averaging g scans divides the variance of an edge's weight by g and
multiplies the frames by g, so an edge that varies between scans, even in sign, shows in a pool as clearly as in a scan.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from skconn.numerics.signals import live_regions, standardize, usable_frames
from skconn.numerics.svar.moments import Moments

# More pools see more of what varies between scans, and cost the search as much as more regions do.
_MIN_POOLS, _MAX_POOLS, _POOLED_REGIONS = 16, 48, 1600
# In larger pools, what varies would be diluted below the least share of variance that a parent must explain.
_MAX_POOL_SCANS = 32
_MAX_POOLED_ENTRIES = 2**27
_JITTER = 1e-3  # keeps duplicate regions and band-passed signals invertible in float32
_MAX_RIDGE = 1.5


class Evidence(NamedTuple):
    """Lagged covariances of pools of about equal size, and what else a solver needs to know."""

    covariances: np.ndarray  # (n_pools, n_columns, n_columns), float32, with `ridge` on the diagonal
    correlation: np.ndarray  # (n_regions, n_regions), over all pools
    coskewness: np.ndarray  # (n_regions, n_regions), over all pools
    n_effective: float  # independent frames in a pool
    ridge: float = 0.0

    @property
    def n_regions(self) -> int:
        return len(self.correlation)

    @property
    def precision(self) -> float:
        """One over the variance of a pool's correlation between unrelated columns, which the ridge shrinks."""
        return self.n_effective * (1 + self.ridge) ** 2

    @property
    def max_parents(self) -> int:
        return max(int(self.n_effective / 3), 1)

    def with_ridge(self, ridge: float) -> "Evidence":
        """Return the same evidence under another ridge."""
        if ridge == self.ridge:
            return self
        change = np.float32(ridge - self.ridge) * np.eye(self.covariances.shape[1], dtype=np.float32)
        return self._replace(covariances=self.covariances + change, ridge=ridge)


def deal(cohort: Sequence[np.ndarray], n_lags: int) -> tuple[np.ndarray, list[int]]:
    """Return the scans' indices, and a pool for each that balances the frames, whatever the order of the scans.

    Of a cohort that overfills the pools, a pseudo-random sample is dealt.
    """
    keys, lengths = zip(*map(_fingerprint, cohort), strict=True)
    n_regions = cohort[0].shape[1]
    n_pools = min(
        round(sum(lengths) / max(lengths)),
        int(np.clip(_POOLED_REGIONS // n_regions, _MIN_POOLS, _MAX_POOLS)),
        max(_MAX_POOLED_ENTRIES // (n_regions * (n_lags + 1)) ** 2, 2),
    )
    # Shuffled, because dealing in turn would give each pool the same mix of scans, and cancel their differences.
    indices = np.random.default_rng(0).permutation(np.argsort(keys, kind="stable"))[: n_pools * _MAX_POOL_SCANS]
    sizes, pools = np.zeros(n_pools), []
    for index in indices:
        pools.append(int(sizes.argmin()))
        sizes[pools[-1]] += lengths[index]
    return indices, pools


def cohort_evidence(moments: Iterable[Moments], pools: Sequence[int], shrinkage: float) -> Evidence:
    """Average a stream of scans' moments within their pools."""
    n_frames, n_effective = np.zeros((2, max(pools) + 1))
    for index, (scan, pool) in enumerate(zip(moments, pools, strict=True)):
        assert scan.coskewness is not None
        if index == 0:
            covariances = np.zeros((len(n_frames), *scan.covariance.shape), np.float32)
            coskewness = np.zeros(scan.coskewness.shape)
        covariances[pool] += np.float32(scan.n_frames) * scan.covariance
        coskewness += scan.n_frames * scan.coskewness
        n_frames[pool] += scan.n_frames
        n_effective[pool] += scan.n_effective
    covariances /= n_frames.astype(np.float32)[:, np.newaxis, np.newaxis]
    evidence = _evidence(covariances, coskewness / n_frames.sum(), 1 / np.mean(1 / n_effective))
    return evidence.with_ridge(shrinkage * _ridge(evidence.correlation, n_frames.sum() / n_effective.sum()))


def _ridge(correlation: np.ndarray, redundancy: float) -> float:
    """Return a strong ridge for signals that are both band-passed and widely correlated, and none for others.

    Exact conditioning leaves next to nothing of such a signal, and the parents that it picks do not replicate.
    """
    overlap = np.sum(correlation**2) / len(correlation) - 1  # a few under a sparse graph, and over 10 in a brain
    return float(_MAX_RIDGE * np.interp(redundancy, [1.5, 2.5], [0, 1]) * np.interp(overlap, [4, 7], [0, 1]))


def scan_evidence(scan: Moments) -> Evidence:
    """Return one scan as a single pool."""
    assert scan.coskewness is not None
    return _evidence(scan.covariance[np.newaxis].copy(), scan.coskewness, scan.n_effective)


def _evidence(covariances: np.ndarray, coskewness: np.ndarray, n_effective: float) -> Evidence:
    n_regions = len(coskewness)
    correlation = covariances[:, :n_regions, :n_regions].sum(axis=0) / np.float32(len(covariances))
    np.einsum("pii->pi", covariances)[:] += _JITTER
    return Evidence(covariances, correlation, coskewness, float(n_effective))


def _fingerprint(signals: np.ndarray) -> tuple[float, int]:
    """Return a number that ignores the regions' units and order, and the number of usable frames."""
    usable = np.flatnonzero(usable_frames(signals, live_regions(signals)))
    return float(np.abs(standardize(signals[usable[:8]])[0]).sum()), len(usable)
