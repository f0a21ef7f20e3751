"""Partial whitening by a cohort's mean correlation, which tones down what all its scans share."""

from collections.abc import Iterable

import numpy as np

from skconn.numerics.covariance import student_weights
from skconn.numerics.frames import Frames, as_frames
from skconn.numerics.matrices import inverse_root
from skconn.numerics.signals import z_scores

# The rest of the whitened matrix is the identity, so that directions which hold little but noise are barely amplified.
COHORT_SHARE = 0.125
# Frames are weighted as under Student's t: to about equal length with many regions, and more gently with few.
DEGREES_OF_FREEDOM = 10


def cohort_correlation(cohort: Iterable[Frames | np.ndarray]) -> np.ndarray:
    """Return the scans' mean correlation, less the structure that they do not agree on.

    The mean is shrunk toward its average over all orders of the regions, by the ratio of its sampling variance to
    its distance from that average (Ledoit and Wolf's rule, with scans as samples). Little changes for an atlas.
    Where columns do not correspond across scans, as with random patches, only the global signal remains.
    """
    total: np.ndarray = np.zeros(())
    squares, n_scans = 0.0, 0
    for frames in map(as_frames, cohort):
        matrix = (frames.kept.T @ frames.kept).astype(float) / frames.n_usable
        total, squares, n_scans = total + matrix, squares + np.vdot(matrix, matrix), n_scans + 1
    mean = total / n_scans
    diagonal = np.eye(len(mean), dtype=bool)
    unordered = np.where(diagonal, mean[diagonal].mean(), mean[~diagonal].mean())
    variance = (squares / n_scans - np.sum(mean**2)) / (n_scans - 1) if n_scans > 1 else np.inf
    distance = np.sum((mean - unordered) ** 2)
    return unordered if distance <= max(variance, 0) else mean + variance / distance * (unordered - mean)


def fit_whitener(cohort: Iterable[Frames | np.ndarray]) -> np.ndarray:
    """Return the symmetric matrix that partly whitens the cohort's frames. Each region stays close to itself."""
    mean = cohort_correlation(cohort)
    return inverse_root(COHORT_SHARE * mean + (1 - COHORT_SHARE) * np.eye(len(mean)))


def whiten(frames: Frames, whitener: np.ndarray | None) -> np.ndarray:
    """Return a scan's z-scores; with a `whitener`, those of whitened frames, weighted so that no spike dominates."""
    if whitener is None:
        return frames.scores
    whitened = frames.scores @ whitener.astype(np.float32)
    whitened *= frames.live
    whitened *= student_weights(whitened, len(whitener), DEGREES_OF_FREEDOM)
    return z_scores(whitened, frames.live, frames.usable, np.float32)[0]
