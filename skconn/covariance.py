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


def fit_tangent(cohort: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
    """Return the reference of a cohort's robust tangent space: its shrunk mean covariance, and that one's whitening.

    Band-passed scans are close to singular, and Ledoit-Wolf, which takes frames as independent, shrinks too little.
    """
    mean = np.zeros(())
    for count, signals in enumerate(cohort, start=1):
        scores, usable = standardize(signals)
        live = live_regions(signals)
        mean = mean + (live.sum() * _scatter_of_directions(scores[usable]) + np.diag(~live) - mean) / count
    shrunk = (1 - SHRINKAGE) * mean + SHRINKAGE * np.eye(len(mean))
    return {"mean": shrunk, "whitening": inverse_root(shrunk)}


def tangent(signals: np.ndarray, reference: dict[str, np.ndarray]) -> np.ndarray:
    """Return the logarithm of a scan's whitened and shrunk covariance, among its live regions alone."""
    scores, usable = standardize(signals)
    live = live_regions(signals)
    among_live = np.ix_(live, live)
    whitening = reference["whitening"] if live.all() else inverse_root(reference["mean"][among_live])
    floor = SHRINKAGE * (whitening @ whitening.T)
    scatter = _scatter_of_directions(scores[usable][:, live] @ whitening)
    features = np.zeros_like(reference["mean"])
    features[among_live] = map_eigenvalues(np.log, (len(floor) - floor.trace()) * scatter + floor)
    return features


def _scatter_of_directions(frames: np.ndarray) -> np.ndarray:
    """Return the covariance of frames scaled to unit length, so that no spike outweighs the rest."""
    directions = frames / np.linalg.norm(frames, axis=1, keepdims=True).clip(1e-9)
    return directions.T @ directions / len(directions)
