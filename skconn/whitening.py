"""Partial whitening by a cohort's mean correlation, which tones down what all its scans share."""

from collections.abc import Iterable

import numpy as np

from skconn.covariance import correlation, map_eigenvalues
from skconn.signals import standardize

# The rest of the whitened matrix is the identity, so that directions which hold little but noise are barely amplified.
COHORT_SHARE = 0.125


def cohort_correlation(cohort: Iterable[np.ndarray]) -> np.ndarray:
    """Return the scans' mean correlation, less the structure that they do not agree on.

    The mean is shrunk toward its average over all orders of the regions, by the ratio of its sampling variance to
    its distance from that average (Ledoit and Wolf's rule, with scans as samples). Little changes for an atlas.
    Where columns do not correspond across scans, as with random patches, only the global signal remains.
    """
    total: np.ndarray = np.zeros(())
    squares, n_scans = 0.0, 0
    for signals in cohort:
        matrix = correlation(signals)
        total, squares, n_scans = total + matrix, squares + np.sum(matrix**2), n_scans + 1
    mean = total / n_scans
    diagonal = np.eye(len(mean), dtype=bool)
    unordered = np.where(diagonal, mean[diagonal].mean(), mean[~diagonal].mean())
    variance = (squares / n_scans - np.sum(mean**2)) / (n_scans - 1) if n_scans > 1 else np.inf
    distance = np.sum((mean - unordered) ** 2)
    return unordered if distance <= max(variance, 0) else mean + variance / distance * (unordered - mean)


def fit_whitener(cohort: Iterable[np.ndarray]) -> np.ndarray:
    """Return the symmetric matrix that partly whitens the cohort's frames. Each region stays close to itself."""
    return map_eigenvalues(lambda values: (1 + COHORT_SHARE * (values - 1)) ** -0.5, cohort_correlation(cohort))


def whiten(signals: np.ndarray, whitener: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Like `standardize`, but with the frames passed through `whitener`, if there is one."""
    scores, usable = standardize(signals)
    if whitener is None:
        return scores, usable
    mixed = scores @ whitener
    scale = np.sqrt(np.einsum("ti,ti->i", mixed, mixed) / usable.sum()).clip(1e-12)
    return mixed * (scores.any(axis=0) / scale), usable
