"""Censored frames, dead regions and standardisation of one scan's signals."""

from collections.abc import Sequence

import numpy as np

_SMOOTHNESS_MARGIN = 0.2
_N_SAMPLED = 8
_MIN_SIDE = 8


def live_regions(signals: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that vary; the others are constant or all NaN."""
    return np.fmax.reduce(signals, axis=0) > np.fmin.reduce(signals, axis=0)


def usable_frames(signals: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Return a mask of the frames that are not censored. In a checked scan, any live region tells."""
    return ~np.isnan(signals[:, live.argmax()])


def window_ends(usable: np.ndarray, n_lags: int) -> np.ndarray:
    """Return the indices of the usable frames whose `n_lags` previous frames are usable too."""
    censored_so_far = np.concatenate([[0], np.cumsum(~usable)])
    return n_lags + np.flatnonzero(censored_so_far[n_lags + 1 :] == censored_so_far[: -n_lags - 1])


def standardize(signals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Z-score each region of a checked scan over its usable frames.

    Returns
    -------
    scores : ndarray of shape (n_frames, n_regions)
        A float64 copy, with zeros in censored frames and dead regions.
    usable : ndarray of shape (n_frames,)
        False for a censored frame.
    """
    live = live_regions(signals)
    usable = usable_frames(signals, live)
    n_usable = usable.sum()
    scores = np.array(signals, dtype=np.float64, order="C")
    scores[:, ~live] = 0
    scores[~usable] = 0
    scores -= scores.sum(axis=0) / n_usable
    scores[~usable] = 0
    scores /= np.where(live, np.sqrt(np.einsum("ti,ti->i", scores, scores) / n_usable), 1)
    return scores, usable


def looks_transposed(cohort: Sequence[np.ndarray]) -> bool:
    """Tell whether scans are much smoother along their rows than down their columns, as BOLD is over time."""
    sizeable = [signals for signals in cohort if min(signals.shape) >= _MIN_SIDE]
    gaps = [_smoothness_gap(signals) for signals in sizeable[:: max(len(sizeable) // _N_SAMPLED, 1)]]
    return bool(gaps and np.median(gaps) > _SMOOTHNESS_MARGIN)


def _smoothness_gap(signals: np.ndarray) -> float:
    """Compare columns with rows in smoothness, without the regions' units and the global signal."""
    values = signals[np.ix_(live_regions(signals.T), live_regions(signals))].astype(float)
    if min(values.shape) < _MIN_SIDE or not np.isfinite(values).all():
        return 0.0
    values = (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-150)
    values -= values.mean(axis=1, keepdims=True)
    return _smoothness(values.T) - _smoothness(values)


def _smoothness(rows: np.ndarray) -> float:
    """Return a low quantile of neighbours' correlations: nearly all frames are like the next, but only some regions."""
    lengths = np.linalg.norm(rows, axis=1).clip(1e-150)
    return max(np.quantile(np.vecdot(rows[1:], rows[:-1]) / lengths[1:] / lengths[:-1], 0.2), 0)
