"""A cohort's graph with loops: the likelihood of TBDS's Eq. 11, without its acyclicity term or Gaussian residuals.

A lasso fit from zero chooses directions. Reweighted fits then free the strong weights and drop the faint ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import Bounds, minimize

from skconn._utils.jit import compiled, inner
from skconn.numerics.svar import tuning
from skconn.numerics.svar.cohort import CohortGraph, PooledCohort
from skconn.numerics.svar.families import residual_correlations, unit_filters
from skconn.numerics.svar.orientation import SATURATION
from skconn.numerics.svar.prices import link_floors

_N_REFITS, _N_PASSES = 3, 10
_MAX_STEPS, _GRADIENT_TOLERANCE = 100, 1.5e-3
_MAX_WEIGHT = 1.2
_MAX_CANDIDATES = 16
_FIRST_STEP = 0.25  # the optimiser's unit of weight; a first step of 1 would leap to an unstable graph
_UNSTABLE = 1e3  # the objective beyond det(I - A) = 0, where the same mixing has another, explosive, reading


def _gaussian_moments() -> tuple[float, float, float]:
    """Return what makes the means of ``u q`` and ``q``, for ``q = 1 / (1 + SATURATION u²)``, skewness and kurtosis."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    q = weights / weights.sum() / (1 + SATURATION * nodes**2)
    return float(q @ (nodes**4 - 3 * nodes**2) / 6), float(q.sum()), float(q @ (nodes**4 - 6 * nodes**2 + 3) / 24)


_PER_SKEWNESS, _GAUSSIAN_MEAN, _PER_KURTOSIS = _gaussian_moments()


class Optimum(NamedTuple):
    """Weights (n_columns, n_regions), with the skewness of their residuals."""

    weights: np.ndarray
    skewness: np.ndarray
    converged: bool


def learn_feedback(cohort: PooledCohort, penalty: float) -> CohortGraph:
    """Return a cohort's graph, which may have loops."""
    n_regions, error = cohort.n_regions, cohort.n_effective**-0.5
    zero, ridge = np.zeros((cohort.n_columns, n_regions)), tuning.FIRST_RIDGE

    def lasso(skew: np.ndarray) -> Optimum:
        free = _strongest(cohort.partial_correlations, max(2 * error, np.sqrt(tuning.MIN_SHARE)))
        return Likelihood(cohort, skew, ridge).maximize(zero, free, zero + tuning.FIRST_L1)

    fit = lasso(np.full(n_regions, tuning.PRIOR_SKEW))
    shown = _shown_skew(fit.skewness, np.sqrt(6 / cohort.n_skew))
    skew, cohort = tuning.PRIOR_SKEW + tuning.SHOWN_SKEW * shown, cohort.refined(fit.weights)
    if (is_skewed := np.abs(shown).max() > 0.1) or cohort.common.loadings.size:
        fit = lasso(skew)

    for refit in range(_N_REFITS):
        cohort = cohort.refined(fit.weights)
        arrows, links, floors, least = _relative_sizes(fit.weights, error, penalty)
        misfits = residual_correlations(cohort.covariance, unit_filters(cohort.covariance, fit.weights))
        free = (fit.weights != 0) | _strongest(misfits, least / 2)
        free[:n_regions] |= free[:n_regions].T
        if refit and not is_skewed:  # until then, the misfit is the lasso's
            ridge = tuning.RIDGE_PER_MISFIT * np.clip(cohort.excess(misfits) - tuning.MIN_MISFIT, 0, tuning.MAX_MISFIT)
        l1 = tuning.ARROW_L1 * 1.2 / (arrows + 0.2) + tuning.LINK_L1 * floors * np.clip(1.5 - links / 2, 0, 1)
        fit = Likelihood(cohort, skew, ridge).maximize(fit.weights, free, l1)
    arrows, links, *_ = _relative_sizes(fit.weights, error, penalty)
    kept = (arrows > 1) & (links > 1)
    fit = Likelihood(cohort, skew, ridge).maximize(fit.weights * kept, kept, zero)
    return CohortGraph(fit.weights, cohort, fit.converged)


def _shown_skew(skewness: np.ndarray, error: float) -> np.ndarray:
    """Return from -1 to 1 how clearly each residual is skewed. All follow the mean, unless their own skew is strong."""
    mean, z = skewness.mean(), skewness.sum() / error / np.sqrt(len(skewness))
    shown = -1 if mean < -0.1 and z < -4 else np.clip((mean - 0.02) / 0.05, 0, 1) * np.clip(z / 3, 0, 1)
    return np.where(np.abs(skewness) > 0.5 + 3 * error, np.sign(skewness), shown)


def _strongest(correlations: np.ndarray, least: float) -> np.ndarray:
    """Return a mask of each region's strongest columns above `least`. Contemporaneous ones are mutual."""
    sizes, n_regions = np.abs(correlations) * (1 - np.eye(*correlations.shape)), correlations.shape[1]
    strongest = sizes > np.maximum(least, np.sort(sizes, axis=0)[-_MAX_CANDIDATES - 1 :][0])
    strongest[:n_regions] |= strongest[:n_regions].T
    return strongest


def _relative_sizes(
    weights: np.ndarray, error: float, penalty: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return each weight over the least floor, each link over its pair's floor, and those floors."""
    n_regions, arrows = weights.shape[1], np.abs(weights)
    links = np.vstack([np.maximum(arrows[:n_regions], arrows[:n_regions].T), arrows[n_regions:]])
    least, floors = link_floors(links[:n_regions])
    floors = np.vstack([floors, np.full_like(arrows[n_regions:], least)])
    chance = max(tuning.EDGE_ERRORS * error, np.sqrt(tuning.MIN_SHARE))
    least, floors = np.sqrt(penalty) * max(least, chance), np.sqrt(penalty) * np.maximum(floors, chance)
    opposed = weights[:n_regions] * weights[:n_regions].T < 0
    arrows[:n_regions][opposed & (arrows[:n_regions] < tuning.MIN_INHIBITION * links[:n_regions])] = 0
    return arrows / least, links / floors, floors, least


class Likelihood:
    """A cohort's likelihood a frame, with each residual's variance profiled out, and its shape to fourth order.

    `skew` is the skewness that each residual's density is given, and `ridge` is on the asymmetry of the weights.
    """

    def __init__(self, cohort: PooledCohort, skew: np.ndarray, ridge: float) -> None:
        self._ridge = ridge
        self._covariance, self._columns, self._skew = cohort.covariance, np.ascontiguousarray(cohort.windows.T), skew

    def loss(
        self, values: np.ndarray, sources: np.ndarray, targets: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the negative log-likelihood of some weights, sorted by target, its gradient, and the skewness."""
        n_regions = len(self._skew)
        starts = np.searchsorted(targets, np.arange(n_regions + 1))
        loss, gradient, skewness = _families(self._covariance, self._columns, starts, sources, values, self._skew)
        now = sources < n_regions
        weights = np.zeros((n_regions, n_regions))
        weights[sources[now], targets[now]] = values[now]
        factors, pivots, _ = lapack.dgetrf(np.eye(n_regions) - weights)
        diagonal = factors.diagonal()
        if (np.sum(diagonal <= 0) + np.sum(pivots != np.arange(n_regions))) % 2 or _grows(weights):
            return _UNSTABLE, 0 * gradient, skewness
        asymmetry = weights - weights.T
        gradient[now] += (lapack.dgetri(factors, pivots)[0].T + self._ridge * asymmetry)[sources[now], targets[now]]
        loss += self._ridge / 4 * float(np.vdot(asymmetry, asymmetry)) - np.log(np.abs(diagonal)).sum()
        return loss, gradient, skewness

    def maximize(self, start: np.ndarray, free: np.ndarray, l1: np.ndarray) -> Optimum:
        """Return the best weights where `free`, under an L1 penalty, as a positive part less a negative one."""
        targets, sources = (np.ascontiguousarray(index) for index in np.nonzero(free.T))
        values, l1 = start[sources, targets], np.tile(l1[sources, targets], (2, 1))
        signs, converged = np.array([[1], [-1]]), True
        if self.loss(values, sources, targets)[0] == _UNSTABLE:  # dropping edges can have that effect
            values = 0 * values

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            parts = _FIRST_STEP * flat.reshape(2, -1)
            loss, gradient, _ = self.loss(parts[0] - parts[1], sources, targets)
            return loss + np.vdot(l1, parts), _FIRST_STEP * (l1 + signs * gradient).ravel()

        if len(values):
            result = minimize(
                objective,
                (signs * values).clip(0).ravel() / _FIRST_STEP,
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds(0, _MAX_WEIGHT / _FIRST_STEP),
                options={"maxiter": _MAX_STEPS, "ftol": 1e-6, "gtol": _GRADIENT_TOLERANCE * _FIRST_STEP, "maxcor": 6},
            )
            values, converged = _FIRST_STEP * np.subtract(*result.x.reshape(2, -1)), result.nit < _MAX_STEPS
        weights = np.zeros(free.shape)
        weights[sources, targets] = values
        return Optimum(weights, self.loss(values, sources, targets)[2], converged)


def _grows(weights: np.ndarray) -> bool:
    """Tell whether a signal still grows after many passes through a graph. The determinant misses two such modes."""
    signal, sizes = np.ones(len(weights)), []
    for _ in range(2 * _N_PASSES):
        sizes.append(np.vdot(signal := signal @ weights, signal))
    return bool(sizes[-1] > sizes[_N_PASSES - 1])


@compiled
def _families(
    covariance: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    values: np.ndarray,
    skew: np.ndarray,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the sum over regions of half the log residual variance less the negentropy, its gradient, and skewness.

    The variance comes from the `covariance` of all frames, and the shape from the sampled `columns`.
    """
    loss, gradient, skewness = 0.0, np.zeros(len(values)), np.zeros(len(skew))
    residual, slopes = np.empty_like(columns[0]), np.empty_like(columns[0])
    for region in range(len(skew)):
        edges = range(starts[region], starts[region + 1])
        variance = covariance[region, region]
        for frame in range(len(residual)):
            residual[frame] = columns[region, frame]
        for edge in edges:
            for other in edges:
                gradient[edge] += covariance[sources[edge], sources[other]] * values[other]
            gradient[edge] -= covariance[sources[edge], region]
            variance += values[edge] * (gradient[edge] - covariance[sources[edge], region])
            if values[edge] != 0:
                weight, source = np.float32(values[edge]), columns[sources[edge]]
                for frame in range(len(residual)):
                    residual[frame] -= weight * source[frame]
        negentropy, skewness[region] = _shape(residual, skew[region], slopes)
        loss += np.log(max(variance, 1e-6)) / 2 - negentropy
        for edge in edges:
            gradient[edge] = gradient[edge] / max(variance, 1e-6) + np.dot(slopes, columns[sources[edge]])
    return loss, gradient, skewness


@inner
def _shape(residual: np.ndarray, skew: float, slopes: np.ndarray) -> tuple[float, float]:
    """Return a residual's negentropy and skewness, and write the former's derivative in each frame into `slopes`.

    These are the Gram-Charlier terms, with moments that saturate, so that no few frames decide (Hyvärinen, 1998).
    """
    one, n_frames = np.float32(1), len(residual)
    scale = np.float32(np.sqrt(n_frames / (np.dot(residual, residual) + 1e-6)))
    odd = even = radial = np.float32(0)
    for frame in range(n_frames):
        residual[frame] *= scale
        q = one / (one + SATURATION * residual[frame] * residual[frame])
        odd, even = odd + residual[frame] * q, even + q
    skewness, kurtosis = odd / n_frames / _PER_SKEWNESS, (even / n_frames - _GAUSSIAN_MEAN) / _PER_KURTOSIS
    per_odd = np.float32(scale * skew / 6 / _PER_SKEWNESS / n_frames)
    per_even = np.float32(scale * (tuning.PRIOR_KURTOSIS + kurtosis) / 12 / _PER_KURTOSIS / n_frames) * SATURATION
    for frame in range(n_frames):
        u = residual[frame]
        q = one / (one + SATURATION * u * u)
        slopes[frame] = q * q * (per_odd * (one - SATURATION * u * u) - per_even * u)
        radial += slopes[frame] * u
    radial /= np.float32(n_frames)
    for frame in range(n_frames):  # the shape ignores a change of scale
        slopes[frame] -= radial * residual[frame]
    return float(skew * skewness / 6 + (tuning.PRIOR_KURTOSIS + kurtosis / 2) * kurtosis / 24), float(skewness)
