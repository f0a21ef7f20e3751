"""The order search, from evidence to each region's parents."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from skconn.svar.evidence import Evidence
from skconn.svar.ordering import N_SLOTS, improve_order, make_neighbourhoods
from skconn.svar.orientation import skew_evidence
from skconn.svar.prices import P, Prices
from skconn.svar.selection import Selection, make_workspace, select_all


class Structure(NamedTuple):
    """An acyclic graph with its lagged edges."""

    parents: np.ndarray  # (n_regions, width) columns, and -1 for none
    converged: bool


def search_structure(evidence: Evidence, penalty: float = 1.0) -> Structure:
    """Return the best-scoring structure that the search finds."""
    covariances, n_regions = evidence.covariances, len(evidence.coskewness)
    n_pools, n_columns = covariances.shape[:2]
    prices = Prices(evidence, penalty)
    odds, slack = prices.odds, prices.screening_slack
    most = max(int(evidence.n_effective / 3), 1)
    wide = make_workspace(n_pools, n_columns, min(P["screen"], most))
    narrow = make_workspace(n_pools, N_SLOTS, min(P["local"], most))

    draft = blankets = select_all(covariances, np.zeros(n_regions, np.int64), odds, slack, wide)
    order, wishes = np.argsort(-blankets.scores, kind="stable"), blankets.tried
    lead = np.zeros((n_regions, n_regions))
    for round_ in range(P["rounds"]):
        if round_:
            draft = select_all(covariances, np.argsort(order), odds, slack, wide)
            wishes = np.hstack([draft.tried, wishes])
        if round_ or P["early"]:
            sources, targets, partials = _edges(_without_echoes(draft, evidence), draft)
            if round_ or P["early"]>1: prices.adapt(sources, targets, partials)
            if P["tried"] and n_pools == 1: sources, targets, _ = _edges(draft.tried, draft)
            lead[:] = 0
            lead[sources, targets] = skew_evidence(evidence.coskewness, prices.correlation, evidence.n_effective * n_pools, sources, targets) / evidence.n_effective
            lead[targets, sources] = -lead[sources, targets]
        order, converged = improve_order(order, make_neighbourhoods(covariances, wishes, order, odds), lead, P["restarts"][round_], narrow)
    wide = make_workspace(n_pools, n_columns, min(P["maxp"], most))
    return Structure(_without_echoes(select_all(covariances, np.argsort(order), odds, slack**P["slack"], wide), evidence), converged)


def _edges(parents: np.ndarray, selection: Selection) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the contemporaneous edges' sources and targets, and their partial correlations in each pool."""
    targets, slots = np.nonzero((parents >= 0) & (parents < len(parents)))
    return parents[targets, slots], targets, selection.partials[targets, slots]


def _without_echoes(selection: Selection, evidence: Evidence) -> np.ndarray:
    """Return the parents, less those that are faint and the same in all pools."""
    n_pools = len(evidence.covariances)
    if n_pools == 1 or not (edges := _edges(selection.parents, selection)[2]).size:
        return selection.parents
    partials = selection.partials
    faint = partials.mean(axis=2) ** 2 < min(np.mean(edges**2) / P["faint"], 0.01)
    steady = partials.var(axis=2) * n_pools * evidence.n_effective < chdtri(n_pools - 1, 0.01)
    return np.where(faint & steady, -1, selection.parents)
