"""From signals to DAGs, under one choice of settings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skconn import __version__
from skconn.numerics.svar.cohort import CohortGraph, PooledCohort
from skconn.numerics.svar.families import Families, complete_parents, regress, ridge_for, solve_families
from skconn.numerics.svar.moments import scan_moments
from skconn.numerics.svar.pools import Pools, single_pool
from skconn.numerics.svar.search import Structure, search_structure


class SolverSettings(NamedTuple):
    """All that a solution depends on beside the signals, and so the rest of its key in a cache."""

    n_lags: int
    solver: str
    penalty: float
    shrinkage: float
    device: str
    version: str = __version__


def find_structures(batch: Sequence[Pools], settings: SolverSettings, with_floor: bool = False) -> list[Structure]:
    """Return the structure of each item of a batch, from the chosen solver."""
    if settings.solver == "search":
        return [search_structure(pools, settings.penalty, with_floor) for pools in batch]
    from skconn.numerics.svar.gradient import descend_structures

    return descend_structures(batch, settings.penalty, settings.device)


def learn_dag(cohort: PooledCohort, settings: SolverSettings) -> CohortGraph:
    """Return a cohort's DAG."""
    ((parents, converged),) = find_structures([cohort.pools], settings, with_floor=True)
    return CohortGraph(regress(cohort.covariance, parents), cohort, converged)


def solve_separately(batch: Sequence[np.ndarray], settings: SolverSettings) -> list[Families]:
    """Return each scan's weights, on a structure of its own."""
    orders = [_canonical_order(signals) for signals in batch]
    moments = [scan_moments(signals[:, order], settings.n_lags) for signals, order in zip(batch, orders, strict=True)]
    structures = find_structures([single_pool(scan) for scan in moments], settings)
    solutions = []
    for scan, structure, order in zip(moments, structures, orders, strict=True):
        parents = complete_parents(structure.parents, settings.n_lags, along_edges=False)
        families = solve_families(scan, parents, ridge_for(parents, scan.n_effective, settings.shrinkage))
        solutions.append(families._replace(converged=structure.converged).renumbered(order))
    return solutions


def _canonical_order(signals: np.ndarray) -> np.ndarray:
    """Sort the regions by a number that ignores their units.

    BLAS rounds a column by its place, and in one scan's nearly singular covariance that can tip a close decision.
    """
    usable = np.flatnonzero(~np.isnan(np.fmax.reduce(signals, axis=1)))
    first, middle, last = signals[usable[[0, len(usable) // 2, -1]]].astype(np.float64)
    return np.argsort(np.arctan2(first - middle, last - middle), kind="stable")
