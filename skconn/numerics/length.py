"""The bias that a scan's length leaves in its features, and its removal.

A smooth function of a sample covariance is biased in proportion to that covariance's sampling variance. The slope is
learned without labels, by halving a few scans: the jackknife of Quenouille (1949), pooled over a cohort.
"""

from collections.abc import Callable, Sequence

import numpy as np

from skconn.numerics.frames import Frames
from skconn.numerics.signals import window_ends

_N_HALVED = 6
_MIN_HALF = 8


def halving_sample(cohort: Sequence[Frames]) -> list[Frames]:
    """Return the scans to halve, spread over the cohort's sampling variances whatever its order."""
    ranked = sorted([one for one in cohort if one.live.all()] or cohort, key=lambda frames: frames.variance)
    return [ranked[place] for place in np.unique((2 * np.arange(_N_HALVED) + 1) * len(ranked) // (2 * _N_HALVED))]


def fit_length_bias(
    measure: Callable[[Frames], tuple[np.ndarray, float]],
    sample: Sequence[Frames],
    denoise: Callable[[np.ndarray, np.ndarray], np.ndarray],
    n_lags: int = 0,
) -> dict[str, np.ndarray]:
    """Return the features' slope on the sampling variance, and the typical variance, at which they stay as they are.

    `measure` gives a scan's features and sampling variance. A few scans cannot tell each feature's own slope, so
    ``denoise(slope, mean_features)`` keeps its part in the few directions that a bias takes.
    """
    wholes, changes, steps = [], [], []
    for frames in sample:
        wholes.append(measure(frames))
        halves = frames.halves()
        long_enough = min(len(window_ends(half.usable, n_lags)) for half in halves) >= _MIN_HALF
        if long_enough and all(np.array_equal(half.live, frames.live) for half in halves):
            changes.append((measure(halves[0])[0] + measure(halves[1])[0]) / 2 - wholes[-1][0])
            steps.append(wholes[-1][1])  # halving doubles the variance
    features, variances = zip(*wholes, strict=True)
    mean = np.mean(features, axis=0)
    slope = denoise(np.sum(changes, axis=0) / sum(steps), mean) if steps else np.zeros_like(mean)
    return {"slope": slope.astype(np.float32), "variance": np.asarray(np.mean(variances))}


def remove_length_bias(features: np.ndarray, variance: float, bias: dict[str, np.ndarray] | None) -> np.ndarray:
    """Return features as a scan of the typical length is expected to give them."""
    return features if bias is None else features - float(variance - bias["variance"]) * bias["slope"]


def in_eigenbasis(matrices: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Keep the part of symmetric matrices that is a function of a covariance, given its eigenvalues and vectors.

    A sample covariance's noise favours no other axes.
    """
    ties = np.isclose(values[:, np.newaxis], values, rtol=1e-5)
    diagonal = (vectors * (matrices @ vectors)).sum(axis=-2, keepdims=True) @ (ties / ties.sum(axis=0))
    return (vectors * diagonal.astype(vectors.dtype)) @ vectors.T
