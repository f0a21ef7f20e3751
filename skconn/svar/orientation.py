"""Evidence on direction from the skew of BOLD signals, after Hyvärinen and Smith (2013)."""

import numpy as np

_NULL_DEVIATION = 0.22
W = [4.0, 0.0]


def coskewness(scores: np.ndarray) -> np.ndarray:
    """Return the sum over frames of ``g(x_i) x_j``, where g is a square of the positive part that outliers can't sway."""
    peaks = np.sqrt(1 + np.maximum(scores, 0) ** 2) - 1
    return peaks.T @ scores


def skew_evidence(
    coskewness: np.ndarray, covariance: np.ndarray, n_effective: float, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return twice the log-likelihood ratio of source -> target against the reverse, for each edge."""
    correlation = covariance[sources, targets]
    asymmetry = np.sign(correlation) * (coskewness[sources, targets] - coskewness[targets, sources])
    z = asymmetry * np.sqrt(n_effective / np.maximum(1 - correlation**2, 0.01)) / _NULL_DEVIATION
    strength = np.sqrt(max(z @ z / max(len(z), 1) - 1, 0))
    return (W[0] * strength + W[1]) * z
