"""The order search, from evidence to each region's parents."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from skconn.svar._jit import compiled
from skconn.svar.evidence import Evidence
from skconn.svar.ordering import N_SLOTS, improve_order, make_neighbourhoods
from skconn.svar.orientation import skew_evidence
from skconn.svar.selection import BARRED, Workspace, make_workspace, select_parents

P = dict(maxp=24, local=12, screen=12, alpha=0.1, lagalpha=0.1, slack=0.3, sslack=0.5, rounds=2, floor=0.0016, init=0)


class Structure(NamedTuple):
    """An acyclic graph with its lagged edges."""

    parents: np.ndarray  # (n_regions, width) columns, padded with -1
    converged: bool


def search_structure(evidence: Evidence, penalty: float = 1.0) -> Structure:
    """Return the best-scoring structure that the search finds."""
    covariances, n_regions = evidence.covariances, len(evidence.coskewness)
    n_pools, n_columns = covariances.shape[:2]
    prices = penalty * column_prices(evidence)
    odds = np.exp(prices).astype(np.float32)
    margin = prices[0] - min(n_pools / evidence.n_effective, prices[0])
    slack, screening_slack = np.exp(P["slack"] * margin), np.exp(P["sslack"] * margin)
    most = max(int(evidence.n_effective / 3), 1)
    wide = make_workspace(n_pools, n_columns, min(P["screen"], most))
    narrow = make_workspace(n_pools, N_SLOTS, min(P["local"], most))

    wishes, _, scores = _select_all(covariances, np.zeros(n_regions, np.int64), odds, screening_slack, wide)
    order = np.argsort(scores if P["init"] else -scores, kind="stable")
    lead = np.zeros((n_regions, n_regions))
    for round_ in range(P["rounds"]):
        if round_:
            tried, parents, _ = _select_all(covariances, np.argsort(order), odds, screening_slack, wide)
            wishes = np.hstack([tried, wishes])
            lead = _skew_lead(evidence, parents)
        converged = improve_order(order, make_neighbourhoods(covariances, wishes, order, odds), lead, slack, narrow)
    wide = make_workspace(n_pools, n_columns, min(P["maxp"], most))
    return Structure(_select_all(covariances, np.argsort(order), odds, slack, wide)[1], converged)


def column_prices(evidence: Evidence) -> np.ndarray:
    """Return the fall in score that each column must bring to become a parent."""
    n_pools, n_columns = evidence.covariances.shape[:2]
    n_regions = len(evidence.coskewness)
    chances = np.full(n_columns, P["lagalpha"] / max(n_columns - n_regions, 50))
    chances[:n_regions] = P["alpha"] / max(n_regions, 50)
    prices = np.repeat(chdtri(n_pools, chances[[0, -1]]), [n_regions, n_columns - n_regions]) / evidence.n_effective
    return np.maximum(prices, n_pools * (P["floor"] + 1 / evidence.n_effective))


def _skew_lead(evidence: Evidence, parents: np.ndarray) -> np.ndarray:
    n_regions = len(parents)
    targets, slots = np.nonzero((parents >= 0) & (parents < n_regions))
    sources = parents[targets, slots]
    covariance = evidence.covariances[:, :n_regions, :n_regions].mean(axis=0)
    n_effective = evidence.n_effective * len(evidence.covariances)
    lead = np.zeros((n_regions, n_regions))
    lead[sources, targets] = skew_evidence(evidence.coskewness, covariance, n_effective, sources, targets)
    return (lead - lead.T) / evidence.n_effective


@compiled
def _select_all(
    covariances: np.ndarray, position: np.ndarray, odds: np.ndarray, slack: float, work: Workspace
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select each region's parents among all lags, and the regions that don't come after it.

    Returns the columns tried and the parents, both padded with -1, and the scores.
    """
    n_regions = len(position)
    tried = np.full((n_regions, len(work.chosen)), -1, np.int32)
    parents, scores = tried.copy(), np.empty(n_regions)
    for region in range(n_regions):
        for column in range(len(odds)):
            work.odds[column] = odds[column]
        for other in range(n_regions):
            if position[other] > position[region]:
                work.odds[other] = BARRED
        scores[region], n_parents, n_tried = select_parents(covariances, region, slack, work)
        for step in range(n_tried):
            tried[region, step] = work.chosen[step]
            parents[region, step] = work.chosen[step] if step < n_parents else -1
    return tried, parents, scores
