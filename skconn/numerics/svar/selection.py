"""Stepwise selection of one region's parents, from the covariances of one or more pools of scans.

A family's score, to be minimised, is the sum over pools of its log residual variance, plus a price for each parent.
"""

from typing import NamedTuple

import numpy as np

from skconn._utils.jit import compiled, inlined, inner

BARRED = np.float32(1e37)
_ONE = np.float32(1)
_MIN_VARIANCE = np.float32(1e-6)


class Workspace(NamedTuple):
    """Scratch arrays, allocated once for thousands of selections."""

    factor: np.ndarray  # (pool, step, column): rows of the Cholesky factor
    inverse: np.ndarray  # (pool, step, step): the inverse of the factor's chosen columns
    variance: np.ndarray  # (pool, column): what the chosen columns leave of each column's variance
    cross: np.ndarray  # (pool, column): and of its covariance with the target
    residual: np.ndarray  # (pool,): and of the target's variance
    ratio: np.ndarray  # (column,)
    ratio_bits: np.ndarray  # the same memory as integers
    min_ratio: np.float32  # keeps a product over pools within float32; affects what is tried next, never a score
    odds: np.ndarray  # (column,): exp(price), or BARRED. The caller fills it; selection overwrites it.
    chosen: np.ndarray  # (step,)
    chosen_odds: np.ndarray  # (step,)


class Selection(NamedTuple):
    """Every region's parents. Rows of columns are padded with -1."""

    parents: np.ndarray  # (region, step)
    partials: np.ndarray  # (region, step, pool): each parent's partial correlation with the region
    tried: np.ndarray  # (region, step): the parents, then the columns that were added and dropped again
    scores: np.ndarray  # (region,)

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the contemporaneous edges' sources and targets, and their partial correlations in each pool."""
        targets, steps = np.nonzero((self.parents >= 0) & (self.parents < len(self.parents)))
        return self.parents[targets, steps], targets, self.partials[targets, steps]


def make_workspace(n_pools: int, n_columns: int, max_parents: int) -> Workspace:
    """Return scratch arrays for `select_parents`."""
    ratio = np.empty(n_columns, np.float32)
    return Workspace(
        factor=np.empty((n_pools, max_parents, n_columns), np.float32),
        inverse=np.empty((n_pools, max_parents, max_parents)),
        variance=np.empty((n_pools, n_columns), np.float32),
        cross=np.empty((n_pools, n_columns), np.float32),
        residual=np.empty(n_pools),
        ratio=ratio,
        ratio_bits=ratio.view(np.int32),
        min_ratio=np.float32(1e-30 ** (1 / n_pools)),
        odds=np.empty(n_columns, np.float32),
        chosen=np.empty(max_parents, np.int32),
        chosen_odds=np.empty(max_parents),
    )


def select_all(
    covariances: np.ndarray, position: np.ndarray, odds: np.ndarray, slack: float, work: Workspace
) -> Selection:
    """Select each region's parents among all lags, and the regions whose position is not after its own."""
    n_regions, n_pools, width = len(position), len(covariances), len(work.chosen)
    parents, tried = np.full((2, n_regions, width), -1, np.int32)
    selection = Selection(parents, np.zeros((n_regions, width, n_pools)), tried, np.empty(n_regions))
    _select_each(covariances, covariances.diagonal(0, 1, 2).copy(), position, odds, slack, work, selection)
    return selection


@compiled
def _select_each(
    covariances: np.ndarray,
    variances: np.ndarray,
    position: np.ndarray,
    odds: np.ndarray,
    slack: float,
    work: Workspace,
    out: Selection,
) -> None:
    n_regions, n_pools, (parents, partials, tried, scores) = len(position), len(covariances), out
    for region in range(n_regions):
        for column in range(odds.shape[1]):
            work.odds[column] = odds[region, column]
        for other in range(n_regions):
            work.odds[other] = BARRED if position[other] > position[region] else odds[region, other]
        scores[region], n_parents, n_tried = select_parents(covariances, variances, region, slack, work)
        for step in range(n_tried):
            tried[region, step] = work.chosen[step]
        for step in range(n_parents):
            parents[region, step] = work.chosen[step]
            for pool in range(n_pools):
                loading = _own_loading(pool, step, region, n_tried, work)
                partials[region, step, pool] = loading / np.sqrt(loading**2 + work.residual[pool])


@inner
def select_parents(
    covariances: np.ndarray, variances: np.ndarray, target: int, slack: float, work: Workspace
) -> tuple[float, int, int]:
    """Add parents while the best worsens the score by less than ``log(slack)``, then drop those that don't pay.

    The slack lets in parents that help only together. Returns the score, the number of parents and the number of
    columns tried; ``work.chosen`` lists the parents, then the dropped columns.
    """
    for pool in range(len(covariances)):
        work.residual[pool] = covariances[pool, target, target]
        for column in range(covariances.shape[1]):
            work.variance[pool, column] = variances[pool, column]
            work.cross[pool, column] = covariances[pool, target, column]
    work.odds[target] = BARRED

    n_tried = 0
    while n_tried < len(work.chosen):
        best = _best_addition(work)
        if work.ratio[best] >= slack or work.odds[best] == BARRED:
            break
        _add(covariances, best, n_tried, work)
        n_tried += 1
    n_parents = n_tried
    while _drop_worst(target, n_parents, n_tried, work):
        n_parents -= 1

    product = 1.0
    for pool in range(len(covariances)):
        product *= work.residual[pool]
    for step in range(n_parents):
        product *= work.chosen_odds[step]
    return np.log(product), n_parents, n_tried


@inlined
def _best_addition(work: Workspace) -> int:
    """Fill ``work.ratio`` with exp(change of score) on adding each column, and return the lowest's index."""
    ratio, bits, variance, cross = work.ratio, work.ratio_bits, work.variance, work.cross
    for column in range(len(ratio)):
        ratio[column] = work.odds[column]
    for pool in range(len(variance)):
        residual = np.float32(work.residual[pool])
        for column in range(len(ratio)):
            left = _ONE - cross[pool, column] ** 2 / (max(variance[pool, column], _MIN_VARIANCE) * residual)
            ratio[column] *= max(left, work.min_ratio * (_ONE + abs(left)))
    # Positive floats sort as their bits do, and only the integer minimum vectorises.
    lowest = bits[0]
    for column in range(len(bits)):
        lowest = min(lowest, bits[column])
    best = 0
    while bits[best] != lowest:
        best += 1
    return best


@inlined
def _add(covariances: np.ndarray, pivot: int, step: int, work: Workspace) -> None:
    """Extend the Cholesky factor and its inverse by one column."""
    factor, inverse, variance, cross, row = work.factor, work.inverse, work.variance, work.cross, work.ratio
    work.chosen[step], work.chosen_odds[step] = pivot, work.odds[pivot]
    work.odds[pivot] = BARRED
    for pool in range(len(covariances)):
        scale = _ONE / np.sqrt(max(variance[pool, pivot], _MIN_VARIANCE))
        loading = cross[pool, pivot] * scale
        for column in range(len(row)):
            row[column] = covariances[pool, pivot, column]
        for earlier in range(step):
            overlap = factor[pool, earlier, pivot]
            for column in range(len(row)):
                row[column] -= overlap * factor[pool, earlier, column]
            total = 0.0
            for between in range(earlier, step):
                total += factor[pool, between, pivot] * inverse[pool, earlier, between]
            inverse[pool, earlier, step] = -total * scale
            inverse[pool, step, earlier] = 0
        inverse[pool, step, step] = scale
        for column in range(len(row)):
            value = row[column] * scale
            factor[pool, step, column] = value
            variance[pool, column] -= value * value
            cross[pool, column] -= value * loading
        work.residual[pool] = max(work.residual[pool] - loading * loading, _MIN_VARIANCE)


@inlined
def _drop_worst(target: int, n_parents: int, n_steps: int, work: Workspace) -> bool:
    """Drop the parent whose loss lowers the score most, if any does, and move it behind the others."""
    inverse = work.inverse
    worst, lowest = -1, 1.0
    for parent in range(n_parents):
        ratio = 1 / work.chosen_odds[parent]
        for pool in range(len(inverse)):
            ratio *= 1 + _own_loading(pool, parent, target, n_steps, work) ** 2 / work.residual[pool]
        if ratio < lowest:
            worst, lowest = parent, ratio
    if worst < 0:
        return False

    last = n_parents - 1
    work.chosen[worst], work.chosen[last] = work.chosen[last], work.chosen[worst]
    work.chosen_odds[worst] = work.chosen_odds[last]
    for pool in range(len(inverse)):
        work.residual[pool] += _own_loading(pool, worst, target, n_steps, work) ** 2
        norm = 0.0
        for step in range(n_steps):
            inverse[pool, worst, step], inverse[pool, last, step] = (
                inverse[pool, last, step],
                inverse[pool, worst, step],
            )
            norm += inverse[pool, last, step] ** 2
        # The rows' inner products are the parents' precision matrix, so a projection takes one parent out of it.
        for parent in range(last):
            overlap = 0.0
            for step in range(n_steps):
                overlap += inverse[pool, parent, step] * inverse[pool, last, step]
            for step in range(n_steps):
                inverse[pool, parent, step] -= overlap / norm * inverse[pool, last, step]
    return True


@inlined
def _own_loading(pool: int, parent: int, target: int, n_steps: int, work: Workspace) -> float:
    """Return the signed root of the variance that this parent explains, and the other parents do not."""
    weight = precision = 0.0
    for step in range(n_steps):
        weight += work.inverse[pool, parent, step] * work.factor[pool, step, target]
        precision += work.inverse[pool, parent, step] ** 2
    return weight / np.sqrt(precision)
