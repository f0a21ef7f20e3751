"""All that the solvers need of a scan: its lagged covariance, and how much evidence that holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from skconn._utils.jit import compiled
from skconn.numerics.devices import namespace, padded
from skconn.numerics.frames import Frames, as_frames
from skconn.numerics.signals import window_ends
from skconn.numerics.svar.orientation import coskewness

_RESIDUAL_LAGS = 6


class Moments(NamedTuple):
    """Moments of standardised signals, over the windows that no censored frame interrupts."""

    covariance: np.ndarray  # (n_columns, n_columns), float32
    coskewness: np.ndarray | None  # (n_regions, n_regions); only the search needs it
    n_frames: int
    n_effective: float  # likewise; NaN where it was not asked for


def scan_moments(scan: Frames | np.ndarray, n_lags: int, for_search: bool = True) -> Moments:
    """Return the moments of one checked scan."""
    frames = as_frames(scan)
    ends = window_ends(frames.usable, n_lags)
    windows = frames.scores[ends[:, np.newaxis] - np.arange(n_lags + 1)].reshape(len(ends), -1)
    windows *= np.float32(len(ends) ** -0.5)
    covariance = windows.T @ windows if n_lags < 2 else _by_diagonals(windows, frames.scores, ends)
    if not for_search:
        return Moments(covariance, None, len(ends), np.nan)
    n_effective = len(ends) / redundancy(frames.scores, frames.usable, n_lags)
    return Moments(covariance, coskewness(frames.scores) / frames.n_usable, len(ends), n_effective)


def batch_moments(batch: Sequence[Frames], n_lags: int, device: str) -> tuple[Any, list[int]]:
    """Return some scans' lagged covariances as one tensor on a device, and their numbers of windows."""
    scores, ends = padded([one.scores for one in batch], device), [window_ends(one.usable, n_lags) for one in batch]
    weights = padded([np.bincount(some, minlength=scores.shape[1]) * len(some) ** -0.5 for some in ends], device)
    windows = namespace(scores).concat([scores.roll(lag, 1) for lag in range(n_lags + 1)], axis=-1) * weights[..., None]
    return windows.mT @ windows, list(map(len, ends))


def _by_diagonals(windows: np.ndarray, scores: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the windows' Gram matrix. Along a diagonal, its blocks differ only at the ends of each run of windows."""
    n_regions, n_columns = scores.shape[1], windows.shape[1]
    gram = np.empty((n_columns, n_columns), np.float32)
    np.matmul(windows[:, :n_regions].T, windows, out=gram[:n_regions])
    gram[n_regions:, :n_regions] = gram[:n_regions, n_regions:].T
    breaks = ends[1:] - ends[:-1] > 1
    gained, lost = ends[np.append(True, breaks)] - 1, ends[np.append(breaks, True)]
    edges = scores[np.append(gained, lost)[:, np.newaxis] - np.arange(n_columns // n_regions - 1)].reshape(
        2 * len(lost), -1
    )
    signed = edges * (np.repeat(np.array([1, -1], np.float32), len(lost)) / len(ends))[:, np.newaxis]
    for start in range(0, n_columns - n_regions, n_regions):
        rows, next_rows = slice(start, start + n_regions), slice(start + n_regions, start + 2 * n_regions)
        np.add(gram[rows, :-n_regions], signed[:, rows].T @ edges, out=gram[next_rows, n_regions:])
    return gram


@compiled
def redundancy(scores: np.ndarray, usable: np.ndarray, n_lags: int) -> float:
    """Return how many frames hold the evidence of one independent frame.

    This is Bartlett's factor for what an autoregression of order `n_lags` leaves of the average region.
    It is 1 where the model holds, and more for smooth or filtered signals.
    """
    flat, width = scores.ravel(), scores.shape[1]
    acf = np.zeros(n_lags + _RESIDUAL_LAGS + 1)
    for lag in range(min(len(acf), len(scores))):
        n_pairs = 0
        for frame in range(lag, len(scores)):
            n_pairs += usable[frame] and usable[frame - lag]
        # Tapered as if no frame were censored, which keeps the sequence close to positive definite.
        acf[lag] = np.dot(flat[lag * width :], flat[: len(flat) - lag * width]) * (len(scores) - lag) / max(n_pairs, 1)
    for lag in range(len(acf) - 1, -1, -1):
        acf[lag] /= acf[0]

    taps, error = np.zeros(n_lags + 1), 1.0
    taps[0] = 1
    for order in range(1, n_lags + 1):  # Levinson's recursion
        reflection = 0.0
        for lag in range(order):
            reflection -= taps[lag] * acf[order - lag] / error
        reflection = min(max(reflection, -0.999), 0.999)
        previous = taps.copy()
        for lag in range(order + 1):
            taps[lag] += reflection * previous[order - lag]
        error *= 1 - reflection**2

    residual = np.zeros(_RESIDUAL_LAGS + 1)
    for lag in range(len(residual)):
        for first in range(len(taps)):
            for second in range(len(taps)):
                residual[lag] += taps[first] * taps[second] * acf[abs(lag + first - second)]
    factor = 1.0
    for lag in range(1, len(residual)):
        factor += 2 * min((residual[lag] / max(residual[0], 1e-6)) ** 2, 1.0)
    return factor
