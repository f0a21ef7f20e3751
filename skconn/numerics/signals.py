"""Censored frames, dead regions and standardisation of one scan's signals."""

from collections.abc import Sequence

import numpy as np

_SMOOTHNESS_MARGIN = 0.2
_N_SAMPLED = 8
_MIN_SIDE = 8
# Raw regions' levels differ by many times what any of them moves over time.
_LEVEL_RATIO = 3
_MIN_PATCHY_SCANS, _MIN_PATCHY_SHARE = 5, 0.05


def live_regions(signals: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that vary; the others are all NaN, or constant up to rounding.

    Rounding shows beside a region's own level, or, once cleaning has removed that, beside the other regions' ranges.
    """
    glimpse = signals[:: len(signals) // _N_SAMPLED + 1]
    if glimpse.size and np.isfinite(glimpse).all():  # in most scans, a few frames show that all regions vary
        ranges = glimpse.max(axis=0) - glimpse.min(axis=0)
        if ranges.min() > 1e-2 * ranges.max() + 1e-5 * np.abs(glimpse[0]).max():
            return np.ones(len(ranges), bool)
    eps = float(np.finfo(np.float32 if signals.itemsize < 8 else np.float64).eps)
    highest = np.fmax.reduce(signals, axis=0).astype(float)
    with np.errstate(invalid="ignore"):
        ranges = np.fmax(highest - np.fmin.reduce(signals, axis=0), 0)
    typical = np.sort(ranges)[3 * (len(ranges) - 1) // 4] if len(ranges) > 2 else ranges.max(initial=0)
    return ranges > np.maximum(4 * eps * np.abs(highest), eps ** (2 / 3) * typical)


def patchy_regions(live: np.ndarray) -> np.ndarray:
    """Return the regions, half at most, that are dead in enough scans to mark a group. `live` has a row a scan."""
    n_dead = np.count_nonzero(~live, axis=0)
    return (n_dead >= max(_MIN_PATCHY_SCANS, _MIN_PATCHY_SHARE * len(live))) & (n_dead > np.median(n_dead))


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
    return z_scores(signals, live, usable, np.float64)[0], usable


def z_scores(signals: np.ndarray, live: np.ndarray, usable: np.ndarray, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of `standardize` in a given precision, and the regions' standard deviations."""
    centred, n_usable = np.array(signals, dtype=np.float64, order="C"), usable.sum()
    centred[:, ~live] = centred[~usable] = 0
    centred -= centred.sum(axis=0) / n_usable
    centred[~usable] = 0
    deviations = np.sqrt(np.einsum("ti,ti->i", centred, centred) / n_usable)
    centred *= 1 / np.where(live, deviations, 1)
    return centred.astype(dtype, copy=False), deviations


def looks_transposed(cohort: Sequence[np.ndarray]) -> bool:
    """Tell whether scans' rows behave as regions: each has a level of its own, or is smooth as BOLD is over time."""
    sample = [_filled(signals) for signals in cohort[:: max(len(cohort) // _N_SAMPLED, 1)]]
    levels = [_rows_have_levels(values) for values in sample if values.shape[1] >= _MIN_SIDE and len(values) > 3]
    gaps = [_smoothness_gap(values) for values in sample if min(values.shape) >= _MIN_SIDE]
    return 2 * sum(levels) > len(levels) or bool(gaps and np.median(gaps) > _SMOOTHNESS_MARGIN)


def _filled(signals: np.ndarray) -> np.ndarray:
    """Return the rows and columns that vary, or nothing if those have gaps."""
    values = signals[np.ix_(live_regions(signals.T), live_regions(signals))].astype(float)
    return values if np.isfinite(values).all() else values[:0]


def _rows_have_levels(values: np.ndarray) -> bool:
    """Tell whether intensities jump from most rows to the next, in all columns alike. Drifts and spikes do not."""
    levels = values.mean(axis=1)
    jump = np.median(np.abs(np.diff(levels)))
    rest = np.median((values - levels[:, np.newaxis]).std(axis=1))
    return bool(levels.min() > 0 and jump > _LEVEL_RATIO * rest)


def _smoothness_gap(values: np.ndarray) -> float:
    """Compare columns with rows in smoothness, without the regions' units and the global signal."""
    values = (values - values.mean(axis=0)) / values.std(axis=0).clip(1e-150)
    values -= values.mean(axis=1, keepdims=True)
    return _smoothness(values.T) - _smoothness(values)


def _smoothness(rows: np.ndarray) -> float:
    """Return a low quantile of neighbours' correlations: nearly all frames are like the next, but only some regions."""
    lengths = np.linalg.norm(rows, axis=1).clip(1e-150)
    return max(np.quantile(np.vecdot(rows[1:], rows[:-1]) / lengths[1:] / lengths[:-1], 0.2), 0)
