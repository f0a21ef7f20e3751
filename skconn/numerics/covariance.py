"""One scan's covariance and correlations, and what a cohort's have in common."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import stdtrit

from skconn.numerics.devices import namespace
from skconn.numerics.signals import live_regions, standardize, usable_frames


def correlation(signals: np.ndarray) -> np.ndarray:
    """Return Pearson's correlation over the usable frames, with zeros for dead regions."""
    scores, usable = standardize(signals)
    return scores.T @ scores / usable.sum()


def ledoit_wolf_covariance(signals: np.ndarray) -> np.ndarray:
    """Return the covariance of the usable frames, in the signals' own units."""
    from sklearn.covariance import ledoit_wolf

    live = live_regions(signals)
    covariance = ledoit_wolf(np.where(live, signals[usable_frames(signals, live)], 0).astype(np.float64))[0]
    # Ledoit-Wolf does not shrink where all frames are alike up to sign, and the logarithm needs a positive spectrum.
    return covariance + 1e-12 * covariance.trace() * np.eye(len(covariance))


def partial_correlation(signals: np.ndarray) -> np.ndarray:
    """Return partial correlations from the Ledoit-Wolf covariance, with zeros for dead regions."""
    scores, usable = standardize(signals)
    live = live_regions(signals)
    return partial_of(ledoit_wolf_covariance(scores[np.ix_(usable, live)]), live)


def partial_of(covariance: np.ndarray, live: np.ndarray) -> np.ndarray:
    """Return all regions' partial correlations, given the covariance of the live ones."""
    precision = np.linalg.inv(covariance)
    scale = np.sqrt(np.diag(precision))
    partial = np.zeros((len(live), len(live)))
    partial[np.ix_(live, live)] = 2 * np.eye(len(scale)) - precision / np.outer(scale, scale)
    return partial


def critical_correlation(level: float, freedom: Any) -> Any:
    """Return the size beyond which a correlation is significant in a two-sided test."""
    t = stdtrit(freedom, level / 2)
    return np.sqrt(t**2 / (t**2 + freedom))


def student_weights(frames: Any, typical_square: float, freedom: float) -> Any:
    """Return a column that scales frames as Student's t does, so that no spike outweighs the rest."""
    n_regions = frames.shape[-1]
    distances = namespace(frames).linalg.vecdot(frames, frames) * float(n_regions / typical_square)
    return ((freedom + n_regions) / (freedom + distances))[..., None] ** 0.5


def live_mean(covariances: Iterable[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Average each entry over the scans in which both its columns are live, given each covariance with that mask.

    A column that is never live has unit variance. The result need not be positive definite.
    """
    total = np.zeros(())
    masks: list[np.ndarray] = []
    for covariance, live in covariances:
        total = np.add(total, covariance, out=total if masks else None, dtype=np.float64)
        masks.append(live)
    lives = np.array(masks, np.float32)
    counts = lives.T @ lives
    return np.where(counts > 0, total / counts.clip(1), np.eye(len(total)))


def complete_covariance(covariance: np.ndarray, dead: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Fill in the dead columns as the cohort's `precision` expects them, given the live ones.

    Left at zero, they would hand their weights on to their neighbours.
    """
    unexplained = np.linalg.inv(precision[np.ix_(dead, dead)])
    slopes = -unexplained @ (precision[dead] * ~dead)
    completed = covariance.copy()
    completed[dead] = cross = slopes @ covariance
    completed[:, dead] = cross.T
    completed[np.ix_(dead, dead)] = cross @ slopes.T + unexplained
    return completed
