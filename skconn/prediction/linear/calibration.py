"""The blend of several models' held-out scores into calibrated logits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from skconn.data.targets import Targets

_INTERCEPT_PENALTY = 1e-3


class Blend(NamedTuple):
    """Logits are `intercept` plus the models' scores times their `weights`."""

    weights: np.ndarray
    intercept: np.ndarray

    def logits(self, scores: Sequence[np.ndarray]) -> np.ndarray:
        return self.intercept + np.tensordot(self.weights, scores, axes=1)


def fit_blend(scores: Sequence[np.ndarray], labels: Targets, min_gains: Sequence[float] = ()) -> Blend:
    """Weight the first model's held-out scores, and each further one's only where it adds to them.

    `min_gains` holds the log-likelihood, in nats, that each further model must add.
    """
    used = np.arange(len(scores)) == 0
    best, lowest_loss = _fit_weights(scores, labels, used)
    for model, min_gain in enumerate(min_gains, start=1):
        candidate = used | (np.arange(len(scores)) == model)
        blend, loss = _fit_weights(scores, labels, candidate)
        if loss < lowest_loss - min_gain:
            best, lowest_loss, used = blend, loss, candidate
    return best


def _fit_weights(scores: Sequence[np.ndarray], labels: Targets, used: np.ndarray) -> tuple[Blend, float]:
    """Minimise the cross-entropy. A log-normal prior keeps weights positive and finite, however few the scans."""
    scan_weights = labels.subject_weights
    targets = labels.values * scan_weights[:, np.newaxis]
    n_used = used.sum()

    def unpack(parameters: np.ndarray) -> Blend:
        weights = np.zeros(len(used))
        weights[used] = np.exp(parameters[:n_used])
        return Blend(weights, parameters[n_used:])

    def loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        blend = unpack(parameters)
        log_probabilities = log_softmax(blend.logits(scores), axis=1)
        errors = np.exp(log_probabilities) * scan_weights[:, np.newaxis] - targets
        by_weight = (blend.weights * np.tensordot(scores, errors, axes=2))[used]
        shrinkage = np.concatenate([parameters[:n_used], _INTERCEPT_PENALTY * blend.intercept])
        loss = shrinkage @ parameters / 2 - np.sum(targets * log_probabilities)
        return loss, np.concatenate([by_weight, errors.sum(axis=0)]) + shrinkage

    start = np.zeros(n_used + len(labels.classes))
    result = minimize(loss_and_gradient, start, method="L-BFGS-B", jac=True, bounds=[(-20, 20)] * len(start))
    return unpack(result.x), result.fun
