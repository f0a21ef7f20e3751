"""Weights for a sum of kernels, by the marginal likelihood of the labels."""

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

# In log units. A few hundred labels say little about these weights, so a free fit would mostly follow noise.
PRIOR_WIDTH = 0.35


def negative_log_evidence(
    log_weights: np.ndarray, kernels: Tensor, targets: Tensor, log_prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the negative log posterior of the weights, and its gradient.

    The columns of `targets` are centred indicators of the classes, so one fewer are independent. Their covariance
    is the weighted sum of `kernels` times a scale, which is set to its best value.
    """
    n_scans, n_free = len(targets), targets.shape[1] - 1
    weights = torch.as_tensor(np.exp(log_weights), device=kernels.device)
    factor = torch.linalg.cholesky(torch.tensordot(weights, kernels, dims=1))
    precision = torch.cholesky_inverse(factor)
    dual = precision @ targets
    misfit = (dual * targets).sum()
    value = n_free * (n_scans / 2 * misfit.log() + factor.diagonal().log().sum())
    sensitivity = n_free / 2 * (precision - n_scans / misfit * dual @ dual.T)
    gradient = weights * torch.tensordot(kernels, sensitivity, dims=2)
    deviation = (log_weights - log_prior) / PRIOR_WIDTH
    return value.item() + deviation @ deviation / 2, gradient.cpu().numpy() + deviation / PRIOR_WIDTH


def kernel_weights(kernels: Tensor, targets: Tensor, prior: np.ndarray) -> np.ndarray:
    """Return the most probable weight of each kernel, starting from the `prior` ones."""
    centred = targets - targets.mean(dim=0)
    if not centred.any():
        return prior
    log_prior = np.log(prior)
    bounds = [(centre - 6, centre + 6) for centre in log_prior]
    arguments = (kernels, centred, log_prior)
    result = minimize(negative_log_evidence, log_prior, arguments, "L-BFGS-B", jac=True, bounds=bounds, tol=1e-5)
    return np.exp(result.x)
