"""Marking the breaks in time that censoring and joining leave, so that no lag window crosses one."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from skconn.data.checks import check_scans
from skconn.data.scans import Scan, Scans, as_scans
from skconn.io.files import check_size
from skconn.numerics.signals import live_regions, standardize


def restore_censored_frames(scan: Scan | ArrayLike, sample_mask: ArrayLike | None, n_frames: int | None = None) -> Scan:
    """Put the frames that nilearn's ``sample_mask`` removed back in, as NaN rows.

    Parameters
    ----------
    scan : Scan or array-like of shape (n_kept_frames, n_regions)
        What a masker returned.
    sample_mask : array-like or None
        The indices of the kept frames, or a Boolean for each frame. None, as in nilearn, means that all were kept.
    n_frames : int, optional
        The run's length. By default, it ends with the Boolean mask or at the last kept index.

    Returns
    -------
    Scan

    Examples
    --------
    >>> restore_censored_frames([[1, 2], [3, 4]], sample_mask=[0, 2]).signals
    array([[ 1.,  2.],
           [nan, nan],
           [ 3.,  4.]])
    """
    (scan,) = as_scans([scan])
    mask = np.arange(scan.shape[0]) if sample_mask is None else np.asarray(sample_mask)
    kept = np.flatnonzero(mask) if mask.dtype == bool else mask
    if mask.ndim != 1 or kept.dtype.kind not in "iu" or (kept < 0).any() or (kept[1:] <= kept[:-1]).any():
        raise ValueError("sample_mask must hold the rising indices of the kept frames, or a Boolean for each frame.")
    if len(kept) != scan.shape[0]:
        raise ValueError(
            f"sample_mask keeps {len(kept)} frames, but the scan has {scan.shape[0]}. "
            "Pass the signals that the masker returned for this mask."
        )
    needed = len(mask) if mask.dtype == bool else int(kept[-1]) + 1
    if n_frames is not None and n_frames < needed:
        raise ValueError(f"n_frames is {n_frames}, but sample_mask covers {needed} frames.")
    return replace(scan, signals=_spread(scan.signals, kept, n_frames or needed))


def join_runs(runs: Scans) -> Scan:
    """Join one subject's runs into one scan, with a censored frame between each two.

    Each run is z-scored first, since a step in level between runs would correlate all regions. A region that is
    dead in any run is dead in the result.

    Parameters
    ----------
    runs : list of scans

    Returns
    -------
    Scan
        With the first run's positions, subject and covariates.

    Examples
    --------
    >>> join_runs(np.random.default_rng(0).normal(size=(2, 100, 5))).shape
    (201, 5)
    """
    scans = check_scans(runs)
    for field in ("subject", "tr"):
        if len(values := {getattr(scan, field) for scan in scans} - {None}) > 1:
            raise ValueError(f"The runs differ in {field}: {sorted(map(str, values))}. Keep them as separate scans.")
    blocks = []
    for scan in scans:
        scores, usable = standardize(scan.signals)
        scores[~usable] = np.nan
        blocks += [scores, np.full((1, scan.shape[1]), np.nan)]
    signals = np.vstack(blocks[:-1])
    signals[:, ~np.all([live_regions(scan.signals) for scan in scans], axis=0)] = np.nan
    return replace(scans[0], signals=signals)


def space_frames(signals: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Put each row so many frames after the last, with NaN between."""
    check_size(8 * (steps.sum() - len(steps)) * signals.shape[1])
    return _spread(signals, np.concatenate([[0], steps.cumsum()]), steps.sum() + 1)


def _spread(signals: np.ndarray, frames: np.ndarray, n_frames: int) -> np.ndarray:
    spread = np.full((n_frames, signals.shape[1]), np.nan, signals.dtype)
    spread[frames] = signals
    return spread


def censor(signals: np.ndarray, outliers: np.ndarray, name: str) -> np.ndarray:
    """Make the outliers NaN rows, whether the pipeline interpolated or deleted them."""
    kept = np.flatnonzero(~outliers)
    if len(signals) not in (len(outliers), len(kept)):
        raise ValueError(
            f"it describes {len(outliers)} frames and keeps {len(kept)}, but {name} has {len(signals)}. "
            "Cut it to the scan's frames."
        )
    return _spread(signals[kept] if len(signals) == len(outliers) else signals, kept, len(outliers))


def censor_zeros(signals: np.ndarray) -> np.ndarray:
    """Make NaN rows of the frames that are zero in every region, as AFNI writes those that it censors."""
    suspects = np.flatnonzero(~(np.abs(signals[:, signals.shape[1] // 2]) > 0))
    if len(suspects):
        rows = signals[suspects]
        signals[suspects[(rows == 0).any(axis=1) & ~(np.abs(rows) > 0).any(axis=1)]] = np.nan
    return signals
