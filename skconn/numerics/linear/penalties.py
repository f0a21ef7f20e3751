"""Each block's penalty, by the marginal likelihood of the targets."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky, lapack
from scipy.optimize import minimize

# A few hundred targets say little about the shares, so their logarithms have a narrow prior. It is Student's t, whose
# tails let a block that clearly matters take over.
PRIOR_WIDTH, PRIOR_FREEDOM = 0.35, 4
_REACH = 8.0
_NOISE_STEPS = 2.0 ** np.arange(-12, 7)


def negative_log_posterior(
    log_shares: np.ndarray, kernels: np.ndarray, noise: np.ndarray, tasks: np.ndarray, log_prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the value and gradient, for the kernels' shares and last that of the diagonal `noise`.

    `tasks` is of shape (n_scans, n_tasks, n_columns). A task's columns are independent, with the weighted sum of the
    kernels as their covariance, times a scale that is set to its best value.
    """
    n_scans, n_tasks, n_columns = tasks.shape
    shares = np.exp(log_shares)
    covariance = np.tensordot(shares[:-1], kernels, 1)
    covariance.flat[:: n_scans + 1] += shares[-1] * noise
    factor = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    log_determinant = 2 * np.log(factor.diagonal()).sum()
    root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    precision = root.T @ root
    duals = np.tensordot(precision, tasks, 1)
    misfits = np.einsum("ntc,ntc->t", duals, tasks)
    value = n_columns / 2 * (n_scans * np.log(misfits).sum() + n_tasks * log_determinant)
    scaled = (duals * np.sqrt(n_scans / n_tasks / misfits)[:, np.newaxis]).reshape(n_scans, -1)
    precision -= scaled @ scaled.T
    traces = np.append(np.tensordot(kernels, precision, 2), precision.diagonal() @ noise)
    penalty, slope = student_prior(log_shares - log_prior)
    return value + penalty.sum(), n_tasks * n_columns / 2 * shares * traces + slope


def fit_gains(kernels: np.ndarray, noise: np.ndarray, tasks: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Return each kernel's most probable weight beside the noise, starting from their prior `shares`."""
    log_prior = log_shares = np.log([*shares, 1])
    if (varies := tasks.any(axis=(0, 2))).any():
        bounds = [(centre - _REACH, centre + _REACH) for centre in log_prior]
        arguments = (kernels, noise, tasks[:, varies], log_prior)
        log_shares = minimize(negative_log_posterior, log_prior, arguments, "L-BFGS-B", True, bounds=bounds, tol=1e-5).x
    return np.exp(log_shares[:-1] - log_shares[-1])


def fit_noise_factors(kernel: np.ndarray, noise: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return for each column by what power of two its noise differs from what the prior expects beside this kernel."""
    values, vectors = np.linalg.eigh(kernel / np.sqrt(np.outer(noise, noise)))
    variances = values.clip(0) + _NOISE_STEPS[:, np.newaxis]
    misfits = (1 / variances) @ (vectors.T @ (columns / np.sqrt(noise)[:, np.newaxis])) ** 2
    costs = np.log(variances).sum(axis=1) / 2 + student_prior(np.log(_NOISE_STEPS))[0]
    return _NOISE_STEPS[(len(values) / 2 * np.log(misfits + 1e-300) + costs[:, np.newaxis]).argmin(axis=0)]


def student_prior(deviations: np.ndarray, width: float = PRIOR_WIDTH) -> tuple[np.ndarray, np.ndarray]:
    """Return the negative log-density, less a constant, and its slope."""
    spread, power = PRIOR_FREEDOM * width**2, PRIOR_FREEDOM + 1
    return power / 2 * np.log1p(deviations**2 / spread), power * deviations / (spread + deviations**2)
