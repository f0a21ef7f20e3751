"""From signals to solutions, under one choice of settings."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skconn import __version__
from skconn.numerics.svar.evidence import Evidence, scan_evidence
from skconn.numerics.svar.families import Families, complete_parents, ridge_for, solve_families
from skconn.numerics.svar.moments import scan_moments
from skconn.numerics.svar.search import Structure, search_structure

# The lagged covariance has this many rows at most: 0.4 GB.
MAX_COLUMNS = 10_000


class Settings(NamedTuple):
    """All that a solution depends on beside the signals, and so the rest of its key in a cache."""

    n_lags: int
    solver: str
    penalty: float
    shrinkage: float
    device: str
    version: str = __version__


def find_structures(batch: Sequence[Evidence], settings: Settings) -> list[Structure]:
    """Return the structure of each item of a batch, from the chosen solver."""
    if settings.solver == "search":
        return [search_structure(evidence, settings.penalty) for evidence in batch]
    from skconn.numerics.svar.gradient import descend_structures

    return descend_structures(batch, settings.penalty, settings.device)


def solve_separately(batch: Sequence[np.ndarray], settings: Settings) -> list[Families]:
    """Return each scan's weights, on a structure of its own."""
    orders = [_canonical_order(signals) for signals in batch]
    moments = [scan_moments(signals[:, order], settings.n_lags) for signals, order in zip(batch, orders, strict=True)]
    structures = find_structures([scan_evidence(scan) for scan in moments], settings)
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
