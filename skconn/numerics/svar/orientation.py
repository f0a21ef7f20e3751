"""Direction from the positive skew of BOLD signals, after Hyvärinen and Smith (2013).

A driver's peaks show in its target more than the target's peaks show in the driver.
"""

import math

import numpy as np

from skconn._utils.jit import compiled
from skconn.numerics.svar import tuning

_PEAK = np.float32(0.5)
_SHARPENING = np.float32(0.15)
_NULL_DEVIATION = 0.2  # of one frame's asymmetry between independent Gaussian signals
SATURATION = np.float32(0.15)  # a residual's square is taken as u² / (1 + SATURATION u²), which bounds an outlier


def coskewness(scores: np.ndarray) -> np.ndarray:
    """Return sums over frames of region i's peaks times region j's signal; on the diagonal, of the cubed signal."""
    sharp = scores.copy()  # neighbouring frames share noise, so taking some of theirs away makes each say more
    sharp[1:] -= _SHARPENING * scores[:-1]
    sharp[:-1] -= _SHARPENING * scores[1:]
    sums = np.maximum(scores - _PEAK, 0).T @ sharp
    np.fill_diagonal(sums, np.einsum("ti,ti->i", scores * scores, scores))
    return sums


@compiled
def skew_bonus(coskewness: np.ndarray, correlation: np.ndarray, n_effective: float, links: np.ndarray) -> np.ndarray:
    """Return how much the skew favours i -> j over j -> i, on the scale of twice a log-likelihood.

    Pairs that are not among the `links` get zero. Negative skew would turn the statistic around, so regions that
    clearly have it get zero too.
    """
    n_regions, skewness_error = len(links), math.sqrt(6 / n_effective)
    overall_skew = np.trace(coskewness) / math.sqrt(n_regions) / skewness_error  # as a z-score

    z, sum_of_squares, n_links = np.zeros((n_regions, n_regions)), 0.0, 0
    for i, j in np.ndindex(len(links), len(links)):
        if links[i, j] and min(coskewness[i, i], coskewness[j, j]) > -0.15 - 3 * skewness_error:
            r = correlation[i, j]
            variance = max(4 * (1 - r) * (1 - r + r * r), 0.01) * _NULL_DEVIATION**2 / n_effective
            z[i, j] = np.sign(r) * (coskewness[i, j] - coskewness[j, i]) / math.sqrt(variance)
            z[j, i] = -z[i, j]
            sum_of_squares, n_links = sum_of_squares + float(z[i, j]) ** 2, n_links + 1
    # Light or heavy tails make z large too, with either sign, so it is believed only as far as there is skew.
    strength = min(math.sqrt(max(sum_of_squares / max(n_links, 1) - 1, 0)), max(overall_skew, 0))
    z *= tuning.SKEW_WEIGHT + tuning.SKEW_WEIGHT_PER_ERROR * strength if overall_skew > -3 else 0
    return z
