"""What a structure is learned from: one scan's moments, or those of a cohort dealt into pools.

Each pool gets its own weights in the score. Averaging g scans divides the variance of an edge's weight by g and
multiplies the frames by g, so an edge that varies between scans, even in sign, shows in a pool as clearly as in a scan.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from skconn.signals import standardize
from skconn.svar.moments import Moments

MAX_POOLS = 16
_MAX_POOLED_ENTRIES = 2**27
# Keeps duplicate regions and band-passed signals invertible in float32.
JITTER = 1e-3


class Evidence(NamedTuple):
    """Lagged covariances of pools of about equal size."""

    covariances: np.ndarray  # (n_pools, n_columns, n_columns), float32
    coskewness: np.ndarray  # (n_regions, n_regions)
    n_effective: float  # independent frames in a pool
    redundancy: float  # frames for each independent one


def deal(cohort: Sequence[np.ndarray], n_lags: int) -> list[tuple[int, int]]:
    """Return (scan, pool) pairs that balance the pools' frames, whatever the order of the scans."""
    keys, lengths = zip(*map(_fingerprint, cohort), strict=True)
    n_columns = cohort[0].shape[1] * (n_lags + 1)
    n_pools = min(round(sum(lengths) / max(lengths)), MAX_POOLS, max(_MAX_POOLED_ENTRIES // n_columns**2, 2))
    sizes, pairs = np.zeros(n_pools), []
    # Shuffled, because dealing in turn would give each pool the same mix of scans, and cancel their differences.
    for scan in np.random.default_rng(0).permutation(np.argsort(keys, kind="stable")):
        pairs.append((int(scan), int(sizes.argmin())))
        sizes[sizes.argmin()] += lengths[scan]
    return pairs


def pool(moments: Iterable[Moments], pools: Sequence[int]) -> Evidence:
    """Average a stream of scans' moments within their pools."""
    n_frames, n_effective = np.zeros((2, max(pools) + 1))
    for index, (scan, label) in enumerate(zip(moments, pools, strict=True)):
        assert scan.coskewness is not None
        if index == 0:
            covariances = np.zeros((len(n_frames), *scan.covariance.shape), np.float32)
            coskewness = np.zeros(scan.coskewness.shape)
        covariances[label] += np.float32(scan.n_frames) * scan.covariance
        coskewness += scan.n_frames * scan.coskewness
        n_frames[label] += scan.n_frames
        n_effective[label] += scan.n_effective
    covariances /= n_frames.astype(np.float32)[:, np.newaxis, np.newaxis]
    harmonic_mean = 1 / np.mean(1 / n_effective)
    return Evidence(
        _jittered(covariances), coskewness / n_frames.sum(), harmonic_mean, n_frames.sum() / n_effective.sum()
    )


def alone(scan: Moments) -> Evidence:
    """Return one scan's evidence, in the memory of its moments."""
    assert scan.coskewness is not None
    covariances = _jittered(scan.covariance[np.newaxis])
    return Evidence(covariances, scan.coskewness, scan.n_effective, scan.n_frames / scan.n_effective)


def _jittered(covariances: np.ndarray) -> np.ndarray:
    np.einsum("pii->pi", covariances)[:] += JITTER
    return covariances


def _fingerprint(signals: np.ndarray) -> tuple[float, int]:
    """Return a number that ignores the regions' units and order, and the number of usable frames."""
    frames = signals[~np.isnan(np.fmax.reduce(signals, axis=1))]
    return float(np.abs(standardize(frames[:8])[0]).sum()), len(frames)
