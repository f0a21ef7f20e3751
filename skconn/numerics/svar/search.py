"""From evidence to each region's parents: screen candidates, search the orders, select."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from skconn.numerics.svar.acyclic import acyclic_part
from skconn.numerics.svar.evidence import Evidence
from skconn.numerics.svar.families import dag_of
from skconn.numerics.svar.ordering import N_SLOTS, escape_local_optimum, improve_order, make_neighbourhoods
from skconn.numerics.svar.orientation import skew_evidence
from skconn.numerics.svar.prices import Prices
from skconn.numerics.svar.selection import Selection, make_workspace, select_all

_MAX_PARENTS = 24
_MAX_SCREENED = 12
# An echo explains less than this share of what a typical edge does, and has a partial correlation below this.
_ECHO_SHARE, _MAX_ECHO = 1 / 6, 0.1
_EXACT_PENALTY = 1.5  # on parents that are found only without the ridge
_DECISIVE_PRICES = 3.0  # skew worth this many edges settles a direction before the search starts


class Structure(NamedTuple):
    """An acyclic graph with its lagged edges."""

    parents: np.ndarray  # (n_regions, width) columns, and -1 for none
    converged: bool


def search_structure(evidence: Evidence, penalty: float) -> Structure:
    """Return the best-scoring structure that the search finds."""
    prices = Prices(evidence, penalty)
    # With every other region allowed, selection finds a region's parents, its children and their parents.
    blankets = _select(evidence, None, prices.odds, prices.screening_slack, _MAX_SCREENED)
    order = np.argsort(-blankets.scores, kind="stable")  # what the others explain least is likeliest a source
    order, _ = _reorder(evidence, order, blankets, blankets.tried, prices, n_restarts=1)

    # A parent can hide behind a child in the first screening, and shows once the children are barred.
    draft = _select(evidence, order, prices.odds, prices.screening_slack, _MAX_SCREENED)
    prices.adapt(draft)
    wishes = np.hstack([draft.tried, blankets.tried])
    order, converged = _reorder(evidence, order, draft, wishes, prices, n_restarts=2)
    parents = select_in_order(evidence, order, prices.odds)
    if evidence.ridge:  # it hides edges between regions that correlate little, such as those that few scans have
        exact = evidence.with_ridge(0.0)
        parents = np.hstack([parents, select_in_order(exact, order, Prices(exact, _EXACT_PENALTY * penalty).odds)])
    return Structure(parents, converged)


def select_in_order(evidence: Evidence, order: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Return each region's parents among the lags and the regions before it."""
    return _select(evidence, order, odds, 1.0, _MAX_PARENTS).parents


def _select(evidence: Evidence, order: np.ndarray | None, odds: np.ndarray, slack: float, most: int) -> Selection:
    position = np.zeros(evidence.n_regions, np.int64) if order is None else np.argsort(order)
    n_pools, n_columns, _ = evidence.covariances.shape
    work = make_workspace(n_pools, n_columns, min(most, evidence.max_parents))
    selection = select_all(evidence.covariances, position, odds, slack, work)
    return selection if n_pools == 1 else _without_echoes(selection, evidence)


def _without_echoes(selection: Selection, evidence: Evidence) -> Selection:
    """Drop the parents that are faint beside the graph's edges, and the same in all pools.

    Measurement noise leaves an echo of each strong edge on its neighbours, which a large cohort makes significant.
    An edge that only some scans have is faint on average too, but differs between pools.
    """
    n_pools, partials = len(evidence.covariances), selection.partials
    edges = selection.edges()[2]
    typical = np.vdot(edges, edges) / max(edges.size, 1)
    faint = partials.mean(axis=2) ** 2 < min(_ECHO_SHARE * typical, _MAX_ECHO**2)
    steady = n_pools * partials.var(axis=2) * evidence.precision < chdtri(n_pools - 1, 0.02)
    return selection._replace(parents=np.where(faint & steady, -1, selection.parents))


def _reorder(
    evidence: Evidence, order: np.ndarray, draft: Selection, wishes: np.ndarray, prices: Prices, n_restarts: int
) -> tuple[np.ndarray, bool]:
    """Search the orders, with candidates from `wishes`, and the skew's evidence on the links of a `draft`."""
    n_pools, odds = len(evidence.covariances), prices.odds
    # One scan leaves many links in doubt, and any of them may yet become an edge.
    links = draft.tried if n_pools == 1 else draft.parents
    lead = skew_evidence(evidence.coskewness, evidence.correlation, n_pools * evidence.n_effective, links)
    lead /= evidence.precision
    if lead.max() > (decisive := _DECISIVE_PRICES * prices.edge_price):
        order = _follow_leads(order, np.where(lead > decisive, lead, 0), dag_of(draft.parents))
    if odds.shape[1] <= N_SLOTS:  # every column has room
        wishes = np.tile(np.arange(odds.shape[1], dtype=np.int32), (evidence.n_regions, 1))
    hoods = make_neighbourhoods(evidence.covariances, wishes, order, odds)
    work = make_workspace(n_pools, N_SLOTS, min(_MAX_SCREENED, evidence.max_parents))
    order, converged = improve_order(order, hoods, lead, n_restarts, work)
    return escape_local_optimum(order, converged, hoods, lead, work)


def _follow_leads(order: np.ndarray, lead: np.ndarray, dag: np.ndarray) -> np.ndarray:
    """Return an order that follows the leads, and else keeps linked regions as they are.

    Single moves cannot turn an edge around where a whole chain would have to follow.
    """
    in_order = np.ix_(order, order)
    weights = lead[in_order] + np.finfo(float).tiny * np.triu((dag | dag.T)[in_order])
    return order[acyclic_part(weights)[1]]
