"""Evidence on direction from the positive skew of BOLD signals, after Hyvärinen and Smith (2013).

A driver's peaks show in its target more than the target's peaks show in the driver.
"""

import math

import numpy as np

_PEAK = np.float32(0.5)
_SHARPENING = np.float32(0.15)
_NULL_DEVIATION = 0.2  # of one frame's asymmetry between independent Gaussian signals
# In single scans this evidence is too weak to be told from noise, so it always counts a little: enough to settle
# what the Gaussian score leaves open. It counts more where the data show that it is there.
_BASE_WEIGHT = 6.0
_WEIGHT_OF_STRENGTH = 8.0


def coskewness(scores: np.ndarray) -> np.ndarray:
    """Return sums over frames of region i's peaks times region j's signal; on the diagonal, of the cubed signal."""
    sharp = scores.copy()  # neighbouring frames share noise, so taking some of theirs away makes each say more
    sharp[1:] -= _SHARPENING * scores[:-1]
    sharp[:-1] -= _SHARPENING * scores[1:]
    sums = np.maximum(scores - _PEAK, 0).T @ sharp
    np.fill_diagonal(sums, np.einsum("ti,ti->i", scores * scores, scores))
    return sums


def skew_evidence(
    coskewness: np.ndarray, correlation: np.ndarray, n_effective: float, sources: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Return how much the skew favours source -> target over the reverse, on the scale of twice a log-likelihood.

    Negative skew would turn the statistic around, so regions that clearly have it give no evidence.
    """
    skewness, skewness_error = coskewness.diagonal(), math.sqrt(6 / n_effective)
    overall_skew = skewness.sum() / math.sqrt(len(skewness)) / skewness_error
    usable = (skewness > -0.15 - 3 * skewness_error) & (overall_skew > -3)

    r = correlation[sources, targets]
    asymmetry = np.sign(r) * (coskewness[sources, targets] - coskewness[targets, sources])
    variance = np.maximum(4 * (1 - r) * (1 - r + r * r), 0.01) * _NULL_DEVIATION**2 / n_effective
    z = asymmetry / np.sqrt(variance) * (usable[sources] & usable[targets])
    # Light or heavy tails make z large too, with either sign, so it is believed only as far as there is skew.
    strength = min(math.sqrt(max(z @ z / max(len(z), 1) - 1, 0)), max(overall_skew, 0))
    return (_BASE_WEIGHT + _WEIGHT_OF_STRENGTH * strength) * z
