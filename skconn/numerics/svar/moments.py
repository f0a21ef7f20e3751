"""All that the solvers need of a scan: its lagged covariance, and how much evidence that holds."""

from typing import NamedTuple

import numpy as np

from skconn._utils.jit import compiled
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
    if not for_search:
        return Moments(windows.T @ windows, None, len(ends), np.nan)
    n_effective = len(ends) / redundancy(frames.scores, frames.usable, n_lags)
    return Moments(windows.T @ windows, coskewness(frames.scores) / frames.n_usable, len(ends), n_effective)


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
    acf /= acf[0]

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
