"""Undirected connectivity of one scan: correlation, partial correlation and the tangent space."""

from collections.abc import Callable, Iterable

import numpy as np

from skconn.numerics.signals import live_regions, standardize

MAX_SHRINKAGE = 0.4
DEGREES_OF_FREEDOM = 30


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
    """Return the reference of a cohort's robust tangent space: a shrinkage, the shrunk mean, and its whitening.

    Shrinkage grows with the regions for each independent frame. Ledoit-Wolf counts every frame as independent, and
    so shrinks band-passed scans too little.
    """
    total, n_independent = np.zeros(()), []
    for signals in cohort:
        scores, usable = standardize(signals)
        live = live_regions(signals)
        total = total + _robust_covariance(scores[usable], live.sum()) + np.diag(~live)
        autocorrelation = np.vdot(scores[1:], scores[:-1]) / np.vdot(scores, scores)
        n_independent.append(usable.sum() * (1 - autocorrelation**2) / (1 + autocorrelation**2))
    shrinkage = np.asarray(MAX_SHRINKAGE * len(total) / (len(total) + np.mean(n_independent)))
    mean = (1 - shrinkage) * total / len(n_independent) + shrinkage * np.eye(len(total))
    return {"shrinkage": shrinkage, "mean": mean, "whitening": inverse_root(mean)}


def tangent(signals: np.ndarray, reference: dict[str, np.ndarray]) -> np.ndarray:
    """Return the logarithm of a scan's whitened and shrunk covariance, among its live regions alone."""
    scores, usable = standardize(signals)
    live = live_regions(signals)
    among_live = np.ix_(live, live)
    whitening = reference["whitening"] if live.all() else inverse_root(reference["mean"][among_live])
    floor = reference["shrinkage"] * (whitening @ whitening.T)
    frames = np.sqrt(1 - reference["shrinkage"]) * (scores[usable][:, live] @ whitening)
    features = np.zeros_like(reference["mean"])
    features[among_live] = map_eigenvalues(np.log, _robust_covariance(frames, len(floor) - floor.trace()) + floor)
    return features


def _robust_covariance(frames: np.ndarray, typical_square: float) -> np.ndarray:
    """Weight frames as Student's t does, so that no spike outweighs the rest. With many regions, lengths equalise."""
    n_frames, n_regions = frames.shape
    distances = np.einsum("ti,ti->t", frames, frames) * n_regions / typical_square
    weighted = frames * np.sqrt((DEGREES_OF_FREEDOM + n_regions) / (DEGREES_OF_FREEDOM + distances))[:, np.newaxis]
    return weighted.T @ weighted / n_frames
