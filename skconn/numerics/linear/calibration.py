"""The blend of several models' held-out scores into calibrated logits or numbers."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skconn.numerics.linear.penalties import student_prior

_INTERCEPT_PENALTY = 1e-3
_WEIGHT_WIDTH = 0.8

#: From scores, targets and weights to a negative log-likelihood and its gradient in the scores.
Loss = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[float, np.ndarray]]


def cross_entropy(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    log_probabilities = log_softmax(scores, axis=1)
    return -np.vdot(weights * targets, log_probabilities), weights * (np.exp(log_probabilities) - targets)


def squared_error(scores: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
    """The Gaussian likelihood, at its best variance."""
    errors = scores - targets
    variance = np.vdot(weights * errors, errors) / weights.sum() + 1e-12
    return weights.sum() / 2 * np.log(variance), weights * errors / variance


class Blend(NamedTuple):
    """Scores are `intercept` plus the models' scores times their `weights`."""

    weights: np.ndarray
    intercept: np.ndarray


def fit_blend(
    scores: np.ndarray, targets: np.ndarray, weights: np.ndarray, loss: Loss, min_gains: Sequence[float] = ()
) -> Blend:
    """Weight the first model's held-out scores, and each further one's only where it adds to them.

    `min_gains` holds the log-likelihood, in nats, that each further model must add. A prior on their logarithms keeps
    weights positive and finite, however few the scans.
    """

    def fit(used: list[int]) -> tuple[Blend, float]:
        chosen = scores[used].reshape(len(used), -1)

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            logs, intercept = parameters[: len(used)], parameters[len(used) :]
            value, errors = loss((np.exp(logs) @ chosen).reshape(targets.shape) + intercept, targets, weights[:, None])
            penalty, slope = student_prior(logs, _WEIGHT_WIDTH)
            by_weight = np.exp(logs) * (chosen @ errors.ravel()) + slope
            gradient = np.concatenate([by_weight, errors.sum(axis=0) + _INTERCEPT_PENALTY * intercept])
            return value + penalty.sum() + _INTERCEPT_PENALTY * intercept @ intercept / 2, gradient

        start = np.zeros(len(used) + targets.shape[1])
        result = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=[(-20, 20)] * len(start))
        return Blend(np.bincount(used, np.exp(result.x[: len(used)]), len(scores)), result.x[len(used) :]), result.fun

    used, (best, lowest) = [0], fit([0])
    for model, min_gain in enumerate(min_gains, start=1):
        blend, value = fit([*used, model])
        if value < lowest - min_gain:
            used, best, lowest = [*used, model], blend, value
    return best
