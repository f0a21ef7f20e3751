"""Evidence on direction from the skew of BOLD signals, after Hyvärinen and Smith (2013)."""

import numpy as np

_NULL_DEVIATION = 0.2
W = [8.0, 6.0, 0.15]


def coskewness(scores: np.ndarray) -> np.ndarray:
    """Return the sum over frames of ``g(x_i) x_j``, where g is a square of the positive part that outliers can't sway."""
    sharp = scores.copy()
    sharp[1:] -= np.float32(W[2]) * scores[:-1]
    sharp[:-1] -= np.float32(W[2]) * scores[1:]
    return np.maximum(scores - np.float32(0.5), 0).T @ sharp


def skew_evidence(
    coskewness: np.ndarray, covariance: np.ndarray, n_effective: float, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return twice the log-likelihood ratio of source -> target against the reverse, for each edge."""
    correlation = covariance[sources, targets]
    asymmetry = np.sign(correlation) * (coskewness[sources, targets] - coskewness[targets, sources])
    z = asymmetry * np.sqrt(n_effective / np.maximum(4 * (1 - correlation) * (1 - correlation + correlation**2), 0.01)) / _NULL_DEVIATION
    strength = np.sqrt(max(z @ z / max(len(z), 1) - 1, 0))
    return (W[0] * strength + W[1]) * z
