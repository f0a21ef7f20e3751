"""One scan's weights on a known structure: a ridge regression for each region, corrected for any loops."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from skconn._utils.jit import compiled, inlined, inner
from skconn.numerics.devices import like, namespace, on_host
from skconn.numerics.svar.moments import Moments

_MIN_VARIANCE = 1e-4
_MAX_LOOP_STEPS, _LOOP_DAMPING, _LOOP_TOLERANCE = 300, 0.6, 0.02


class Families(NamedTuple):
    """One scan's sparse solution. Row j describes what drives region j."""

    parents: np.ndarray  # (n_regions, width) int32 columns, then -1
    weights: np.ndarray  # (n_regions, width), zero where padded
    noise_variances: np.ndarray  # (n_regions,), zero for a dead region
    n_frames: int
    ridge: float
    converged: bool = True

    def dense(self, n_lags: int) -> np.ndarray:
        """Return weights of shape (1 + n_lags, n_regions, n_regions), where ``[k, i, j]`` is i, k frames ago, on j."""
        n_regions = len(self.parents)
        weights = np.zeros(((n_lags + 1) * n_regions + 1, n_regions))  # the last row takes the padding
        weights[self.parents, np.arange(n_regions)[:, np.newaxis]] = self.weights
        return weights[:-1].reshape(-1, n_regions, n_regions)

    def renumbered(self, regions: np.ndarray) -> Families:
        """Return the same solution, with region i numbered ``regions[i]``."""
        lags, sources = np.divmod(self.parents, len(regions))
        parents = np.where(lags < 0, -1, lags * len(regions) + regions[sources]).astype(np.int32)
        rows = np.argsort(regions)
        return self._replace(
            parents=parents[rows], weights=self.weights[rows], noise_variances=self.noise_variances[rows]
        )


def edges_of(parents: np.ndarray) -> np.ndarray:
    """Return the contemporaneous edges as a mask, where ``[i, j]`` means that i drives j."""
    targets, slots = np.nonzero((parents >= 0) & (parents < len(parents)))
    dag = np.zeros((len(parents), len(parents)), bool)
    dag[parents[targets, slots], targets] = True
    return dag


def parents_of(edges: np.ndarray) -> np.ndarray:
    """Return each region's sorted parents, then padding, from a mask of shape (n_columns, n_regions)."""
    targets, columns = np.nonzero(edges.T)
    slots = np.arange(len(targets)) - np.searchsorted(targets, targets)
    parents = np.full((edges.shape[1], slots.max(initial=0) + 1), -1, np.int32)
    parents[targets, slots] = columns
    return parents


def complete_parents(parents: np.ndarray, n_lags: int, along_edges: bool) -> np.ndarray:
    """Add each region's own past to its parents, sort them, and move the padding to the end.

    With `along_edges`, add the previous frame of both its contemporaneous parents and children, so that a scan can show
    which of two linked regions leads, even where the cohort as a whole does not.
    """
    n_regions, n_columns = len(parents), len(parents) * (n_lags + 1)
    regions = np.arange(n_regions)[:, np.newaxis]
    drives = np.zeros((n_regions, n_columns + 1), bool)  # the last column takes the padding
    drives[regions, parents] = drives[regions, regions + np.arange(n_regions, n_columns, n_regions)] = True
    if along_edges and n_lags:
        drives[:, n_regions : 2 * n_regions] |= drives[:, :n_regions] | drives[:, :n_regions].T
    return parents_of(drives[:, :-1].T)


def solve_families(moments: Moments, parents: np.ndarray, ridge: float) -> Families:
    """Return the weights that minimise each region's residual variance, with `ridge` added to its parents'."""
    weights, noise_variances = _solve(moments.covariance, parents, ridge, np.zeros(parents.shape))
    return Families(parents, weights.astype(np.float32), noise_variances, moments.n_frames, ridge)


def solve_batch(covariances: Any, n_frames: list[int], parents: np.ndarray, ridge: float) -> list[Families]:
    """`solve_families` for a tensor of covariances on a device, where padding gets unit variance and so no weight."""
    torch = namespace(covariances)
    columns = np.c_[parents, np.arange(len(parents))]
    used, index = like(columns >= 0, covariances), torch.as_tensor(columns.clip(0), device=covariances.device)
    families = (covariances[:, index[:, :, None], index[:, None]] * used[:, :, None] * used[:, None]).double()
    families.diagonal(0, -2, -1)[..., :-1] += 1 + (ridge - 1) * used[:, :-1].double()
    cross = families[..., :-1, -1:]
    weights = torch.cholesky_solve(cross, torch.linalg.cholesky(families[..., :-1, :-1]))
    noise = (families[..., -1, -1] - (weights * cross).sum((-2, -1))).clamp(min=1e-12)
    scans = zip(on_host(weights[..., 0].float()), on_host(noise), n_frames, strict=True)
    return [Families(parents, *scan, ridge) for scan in scans]


def solve_loops(moments: Moments, parents: np.ndarray, ridge: float, start: np.ndarray) -> Families:
    """Return the weights that maximise a scan's Gaussian likelihood on a graph with loops.

    A region's noise comes back to it through its parents, which biases regression. The likelihood's equations take that
    covariance out, and are iterated from the cohort's weights. What a covariance cannot tell stays as it is at `start`.
    """
    targets, slots = np.nonzero((parents >= 0) & (parents < len(parents)))
    sources, families = parents[targets, slots], solve_families(moments, parents, ridge)
    weights, noise, returned = start.astype(float), families.noise_variances, np.zeros(parents.shape)
    filters, variances = np.eye(len(parents), dtype=np.float32), moments.covariance.diagonal().clip(0)
    for _ in range(_MAX_LOOP_STEPS):
        filters[sources, targets] = -weights[targets, slots]
        mixing = lapack.sgetri(*lapack.sgetrf(filters)[:2])[0][targets, sources]
        # Duplicate regions make a loop of gain 1, where only the Cauchy-Schwarz bound keeps the steps finite.
        bound = np.sqrt(np.minimum(noise, variances[: len(noise)])[targets] * variances[sources])
        returned[targets, slots] = np.clip(noise[targets] * np.nan_to_num(mixing), -bound, bound)
        solved, noise = _solve(moments.covariance, parents, ridge, returned)
        step = (solved - weights)[targets, slots]
        weights += _LOOP_DAMPING * (solved - weights)
        if np.vdot(step, step) * moments.n_frames <= _LOOP_TOLERANCE**2 * len(step):  # in standard errors
            break
    return families._replace(weights=solved.astype(np.float32), noise_variances=noise)


def regress(covariance: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return a cohort's weights (n_columns, n_regions) on acyclic `parents`."""
    families = solve_families(Moments(covariance.astype(np.float32), None, 0, np.nan), parents, _MIN_VARIANCE)
    return families.dense(len(covariance) // len(parents) - 1).reshape(-1, len(parents))


def unit_filters(covariance: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the matrix that turns windows into residuals of unit variance."""
    filters = np.eye(*weights.shape) - weights
    return filters / np.sqrt(np.sum(filters * (covariance @ filters), axis=0).clip(_MIN_VARIANCE))


def residual_correlations(covariance: np.ndarray, filters: np.ndarray) -> np.ndarray:
    """Return what a graph leaves unexplained: each residual's correlation with the others and with the lags."""
    n_regions = filters.shape[1]
    correlations = covariance @ filters
    correlations[:n_regions] = filters.T @ correlations - np.eye(n_regions)
    return correlations


def ridge_for(parents: np.ndarray, n_effective: float, shrinkage: float) -> float:
    """Return what to add to the parents' variances: little while frames far outnumber parents, then steeply more."""
    load = np.count_nonzero(parents >= 0) / len(parents) / n_effective
    return float(shrinkage * load * (1 + 6 * load) + _MIN_VARIANCE)


@compiled
def curvature_products(
    covariance: np.ndarray, parents: np.ndarray, ridge: float, change: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the shrunk covariance of each region's parents times a change of weights, and its absolute row sums."""
    products, bounds = ridge * change, np.full(change.shape, ridge)
    for region, slot in np.ndindex(parents.shape):
        for other in range(parents.shape[1]):
            if parents[region, slot] >= 0 and parents[region, other] >= 0:
                entry = covariance[parents[region, slot], parents[region, other]]
                products[region, slot] += entry * change[region, other]
                bounds[region, slot] += abs(entry)
    return products, bounds


@inner
def _gather(covariance: np.ndarray, region: int, parents: np.ndarray, ridge: float, out: np.ndarray) -> int:
    """Write one family's shrunk covariance into the corner of `out`, and return its number of parents."""
    count = 0
    while count < len(parents) and parents[count] >= 0:
        count += 1
    out[0, 0] = max(covariance[region, region], _MIN_VARIANCE)
    for row in range(count):
        out[0, row + 1] = out[row + 1, 0] = covariance[region, parents[row]]
        for column in range(row):
            out[row + 1, column + 1] = out[column + 1, row + 1] = covariance[parents[row], parents[column]]
        out[row + 1, row + 1] = covariance[parents[row], parents[row]] + ridge
    return count


@compiled
def _solve(
    covariance: np.ndarray, parents: np.ndarray, ridge: float, returned: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return weights and noise variances. `returned` is each parent's covariance with the region's own noise."""
    n_regions, width = parents.shape
    weights, noise_variances = np.zeros((n_regions, width)), np.zeros(n_regions)
    family = np.empty((width + 1, width + 1))
    for region in range(n_regions):
        if covariance[region, region] == 0:
            continue
        count = _gather(covariance, region, parents[region], ridge, family)
        for slot in range(count):
            family[0, slot + 1] -= returned[region, slot]
        _factorize(family, count)
        noise_variances[region] = family[0, 0] ** 2
        for slot in range(count):
            weights[region, slot] = family[0, slot + 1] / family[slot + 1, slot + 1]
            for later in range(np.uint64(slot + 2), np.uint64(count + 1)):
                family[0, later] -= weights[region, slot] * family[slot + 1, later]
            noise_variances[region] -= 2 * weights[region, slot] * returned[region, slot]
        noise_variances[region] = max(noise_variances[region], 1e-12)
    return weights, noise_variances


@inlined
def _factorize(family: np.ndarray, count: int) -> None:
    """Cholesky in place, from the last parent up to the region itself, whose pivot is then its residual deviation.

    Unsigned indices let the inner loop vectorise.
    """
    for column in range(count, -1, -1):
        for row in range(column + 1):
            total = family[row, column]
            for done in range(np.uint64(column + 1), np.uint64(count + 1)):
                total -= family[row, done] * family[column, done]
            family[row, column] = total
        family[column, column] = np.sqrt(max(family[column, column], 1e-12))
        scale = 1 / family[column, column]
        for row in range(column):
            family[row, column] *= scale
