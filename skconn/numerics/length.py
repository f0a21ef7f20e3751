"""The bias that a scan's length leaves in its features, and its removal.

A smooth function of a sample covariance is biased in proportion to that covariance's sampling variance. The slope is
learned without labels, by halving a few scans: the jackknife of Quenouille (1949), pooled over a cohort.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skconn.numerics.frames import Frames
from skconn.numerics.signals import window_ends

_N_HALVED = 6
_MIN_HALF = 8

#: From a scan to its features and their sampling variance.
Measure = Callable[[Frames], tuple[np.ndarray, float]]


def halving_sample(cohort: Sequence[Frames]) -> list[Frames]:
    """Return the scans to halve, spread over the cohort's sampling variances whatever its order."""
    ranked = sorted([one for one in cohort if one.live.all()] or cohort, key=lambda frames: frames.variance)
    return [ranked[place] for place in np.unique((2 * np.arange(_N_HALVED) + 1) * len(ranked) // (2 * _N_HALVED))]


def fit_length_bias(
    measure: Measure,
    sample: Sequence[Frames],
    denoise: Callable[[np.ndarray, np.ndarray], np.ndarray],
    n_lags: int | None = None,
) -> dict[str, Any]:
    """Return the features' slope on the sampling variance, and the typical variance, at which they stay as they are.

    A few scans cannot tell each feature's own slope, so ``denoise(slope, mean_features)`` keeps its part in the few
    directions that a bias takes. Give `n_lags` for features of windows, whose variance already counts the gaps.
    """
    wholes, changes, steps = [], [], []
    for frames in sample:
        wholes.append(measure(frames))
        halves = frames.halves()
        long_enough = min(len(window_ends(half.usable, n_lags or 0)) for half in halves) >= _MIN_HALF
        if long_enough and all(np.array_equal(half.live, frames.live) for half in halves):
            changes.append((measure(halves[0])[0] + measure(halves[1])[0]) / 2 - wholes[-1][0])
            steps.append(wholes[-1][1])  # halving doubles the variance
    features, variances = zip(*wholes, strict=True)
    mean = np.mean(features, axis=0)
    slope = denoise(np.sum(changes, axis=0) / sum(steps), mean) if steps else np.zeros_like(mean)
    gap_factor = _gap_factor(measure, sample, wholes, slope) if n_lags is None else 0.0
    return {"slope": slope.astype(np.float32), "variance": float(np.mean(variances)), "gap_factor": gap_factor}


def _gap_factor(measure: Measure, sample: Sequence[Frames], wholes: list, slope: np.ndarray) -> float:
    """Return what each share of gaps adds to the sampling variance, as far as this bias goes.

    Scattered gaps cost a filtered scan less of its rank, which a logarithm follows, than of its precision.
    """
    left = exposure = 0.0
    for seed, (frames, (whole, variance)) in enumerate(zip(sample, wholes, strict=True)):
        if frames.n_usable >= 4 * _MIN_HALF and np.array_equal((thin := frames.thinned(seed)).live, frames.live):
            features, thin_variance = measure(thin)
            left += float(np.vdot(features - whole - (thin_variance - variance) * slope, slope))
            exposure += (thin_variance * thin.gaps - variance * frames.gaps) * float(np.vdot(slope, slope))
    return float(np.clip(left / exposure, -1, 1)) if exposure > 0 else 0.0


def remove_length_bias(features: np.ndarray, variance: float, bias: dict | None, gaps: float = 0.0) -> np.ndarray:
    """Return features as a whole scan of the typical length is expected to give them."""
    if bias is None:
        return features
    return features - float(variance * (1 + gaps * bias["gap_factor"]) - bias["variance"]) * bias["slope"]


def in_eigenbasis(matrices: np.ndarray, values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Keep the part of symmetric matrices that is a function of a covariance, given its eigenvalues and vectors.

    A sample covariance's noise favours no other axes.
    """
    ties = np.isclose(values[:, np.newaxis], values, rtol=1e-5)
    diagonal = (vectors * (matrices @ vectors)).sum(axis=-2, keepdims=True) @ (ties / ties.sum(axis=0))
    return (vectors * diagonal.astype(vectors.dtype)) @ vectors.T
