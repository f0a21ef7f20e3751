"""Undirected connectivity of one scan: correlation, partial correlation and the tangent space."""

from collections.abc import Callable, Iterable

import numpy as np

from skconn.signals import live_regions, standardize

SHRINKAGE = 0.3


def correlation(signals: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation over the usable frames, with zeros for dead regions."""
    scores, usable = standardize(signals)
    return scores.T @ scores / usable.sum()


def partial_correlation(signals: np.ndarray) -> np.ndarray:
    """Return partial correlations from the Ledoit-Wolf covariance, with zeros for dead regions."""
    from sklearn.covariance import ledoit_wolf

    scores, usable = standardize(signals)
    live = live_regions(signals)
    precision = np.linalg.pinv(ledoit_wolf(scores[np.ix_(usable, live)], assume_centered=True)[0], hermitian=True)
    scale = np.sqrt(np.diag(precision))
    partial = np.zeros((len(live), len(live)))
    partial[np.ix_(live, live)] = 2 * np.eye(len(scale)) - precision / np.outer(scale, scale)
    return partial


def map_eigenvalues(function: Callable[[np.ndarray], np.ndarray], matrix: np.ndarray) -> np.ndarray:
    """Apply a function to a symmetric matrix through its eigenvalues."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Return the symmetric matrix that whitens a covariance."""
    return map_eigenvalues(lambda values: values**-0.5, matrix)


def displacement(whitening: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return a covariance in the tangent space at the reference that `whitening` whitens."""
    return map_eigenvalues(np.log, whitening @ covariance @ whitening)


def robust_covariance(signals: np.ndarray) -> np.ndarray:
    """Return the shrunk covariance of z-scored frames scaled to equal length, so that no spike outweighs the rest.

    Band-passed scans are close to singular, and Ledoit-Wolf, which takes frames as independent, shrinks too little.
    """
    scores, usable = standardize(signals)
    frames, live = scores[usable], live_regions(signals)
    frames /= np.sqrt(np.sum(frames**2, axis=1, keepdims=True) / live.sum()).clip(1e-12)
    return (1 - SHRINKAGE) / len(frames) * (frames.T @ frames) + np.diag(np.where(live, SHRINKAGE, 1))


def fit_tangent(cohort: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the reference of a cohort's robust tangent space: its mean covariance, and that one's whitening."""
    mean = np.zeros(())
    for count, signals in enumerate(cohort, start=1):
        mean = mean + (robust_covariance(signals) - mean) / count
    return {"mean": mean, "whitening": inverse_root(mean)}


def tangent(signals: np.ndarray, reference: dict[str, np.ndarray]) -> np.ndarray:
    """Return a scan's robust displacement from the cohort's reference, among its live regions alone."""
    covariance, live = robust_covariance(signals), live_regions(signals)
    if live.all():
        return displacement(reference["whitening"], covariance)
    among_live = np.ix_(live, live)
    features = np.zeros_like(covariance)
    features[among_live] = displacement(inverse_root(reference["mean"][among_live]), covariance[among_live])
    return features
