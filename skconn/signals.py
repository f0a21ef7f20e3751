"""Censored frames, dead regions and standardisation of one scan's signals."""

import numpy as np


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
