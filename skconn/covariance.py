"""Undirected connectivity of one scan: correlation, partial correlation and the tangent space."""

from collections.abc import Callable, Iterable

import numpy as np

from skconn.signals import standardize

SHRINKAGE = 0.3


def correlation(signals: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation over the usable frames, with zeros for dead regions."""
    scores, usable = standardize(signals)
    return scores.T @ scores / usable.sum()


def partial_correlation(signals: np.ndarray) -> np.ndarray:
    """Return partial correlations from the Ledoit-Wolf covariance, with zeros for dead regions."""
    from sklearn.covariance import ledoit_wolf

    scores, usable = standardize(signals)
    live = scores.any(axis=0)
    precision = np.linalg.pinv(ledoit_wolf(scores[np.ix_(usable, live)], assume_centered=True)[0], hermitian=True)
    scale = np.sqrt(np.diag(precision))
    partial = np.zeros((len(live), len(live)))
    partial[np.ix_(live, live)] = 2 * np.eye(len(scale)) - precision / np.outer(scale, scale)
    return partial


def map_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """Apply a function to a symmetric matrix through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


def robust_covariance(signals: np.ndarray) -> np.ndarray:
    """Return the shrunk covariance of frames scaled to equal length, so that no spike outweighs other frames."""
    scores, usable = standardize(signals)
    frames = scores[usable]
    frames /= np.sqrt(np.mean(frames**2, axis=1, keepdims=True)).clip(1e-12)
    return (1 - SHRINKAGE) * frames.T @ frames / len(frames) + SHRINKAGE * np.eye(frames.shape[1])


def fit_tangent(cohort: Iterable[np.ndarray]) -> np.ndarray:
    """Return the reference of a cohort's tangent space."""
    covariances = [robust_covariance(signals) for signals in cohort]
    return map_eigenvalues(lambda values: values**-0.5, np.mean(covariances, axis=0))


def tangent(signals: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return a scan's displacement from the cohort's reference."""
    return map_eigenvalues(np.log, reference @ robust_covariance(signals) @ reference)
