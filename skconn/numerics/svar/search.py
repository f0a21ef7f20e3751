"""From moments to each region's parents in a DAG: screen candidates, search the orders, select."""

from typing import NamedTuple

import numpy as np

from skconn.numerics.svar import tuning
from skconn.numerics.svar.families import edges_of
from skconn.numerics.svar.ordering import N_SLOTS, acyclic_part, escape_local_optimum, gather_candidates, improve_order
from skconn.numerics.svar.orientation import skew_bonus
from skconn.numerics.svar.pools import Pools
from skconn.numerics.svar.prices import Prices
from skconn.numerics.svar.selection import Selection, make_workspace, select_all


class Structure(NamedTuple):
    """A graph with its lagged edges."""

    parents: np.ndarray  # (n_regions, width) columns, and -1 for none
    converged: bool


def search_structure(pools: Pools, penalty: float, with_floor: bool = False, rough: bool = False) -> Structure:
    """Return the best-scoring structure that the search finds.

    A cohort's is `with_floor` on the size of its links. A `rough` one comes from the first descent alone.
    """
    prices = Prices(pools, penalty)

    def priced(draft: Selection) -> tuple[np.ndarray, np.ndarray]:
        # One scan leaves many links in doubt, and any of them may yet become an edge.
        return prices.floored(draft) if with_floor else (prices.odds, edges_of(draft.tried))

    # With every other region allowed, selection finds a region's Markov blanket: parents, children and their parents.
    blankets = select(pools, None, prices.odds, prices.screening_slack, tuning.MAX_SCREENED)
    order = np.argsort(-blankets.scores, kind="stable")  # what the others explain least is likeliest a source
    odds, links = priced(blankets)
    order, converged = _reorder(pools, order, blankets, blankets.tried, odds, links, prices.edge_price, 1 - rough)
    if rough:
        return Structure(select(pools, order, odds).parents, converged)

    # A parent can hide behind a child in the first screening, and shows once the children are barred.
    draft = select(pools, order, prices.odds, prices.screening_slack, tuning.MAX_SCREENED)
    prices.adapt(draft)
    ranked, (odds, links) = np.hstack([draft.tried, blankets.tried]), priced(draft)
    order, converged = _reorder(pools, order, draft, ranked, odds, links, prices.edge_price, n_restarts=2)
    return Structure(select(pools, order, odds).parents, converged)


def select(
    pools: Pools, order: np.ndarray | None, odds: np.ndarray, slack: float = 1.0, most: int = tuning.MAX_PARENTS
) -> Selection:
    """Select each region's parents among the lags and the regions before it, or without an `order`, all regions."""
    position = np.zeros(pools.n_regions, np.int64) if order is None else np.argsort(order)
    n_pools, n_columns, _ = pools.covariances.shape
    work = make_workspace(n_pools, n_columns, min(most, pools.max_parents))
    return select_all(pools.covariances, position, odds, slack, work)


def _reorder(
    pools: Pools,
    order: np.ndarray,
    draft: Selection,
    ranked: np.ndarray,
    odds: np.ndarray,
    links: np.ndarray,
    edge_price: float,
    n_restarts: int,
) -> tuple[np.ndarray, bool]:
    """Search the orders, with each region's `ranked` candidates, and the skew's bonus on the `links`."""
    n_pools = len(pools.covariances)
    bonus = skew_bonus(pools.coskewness, pools.correlation, n_pools * pools.n_effective, links)
    bonus /= pools.n_effective
    if bonus.max() > (decisive := tuning.DECISIVE_PRICES * edge_price):
        order = _follow(order, np.where(bonus > decisive, bonus, 0), edges_of(draft.parents))
    if odds.shape[1] <= N_SLOTS:  # every column has room
        ranked = np.tile(np.arange(odds.shape[1], dtype=np.int32), (pools.n_regions, 1))
    candidates = gather_candidates(pools.covariances, ranked, order, odds)
    work = make_workspace(n_pools, N_SLOTS, min(tuning.MAX_SCREENED, pools.max_parents))
    best = escape_local_optimum(improve_order(order, candidates, bonus, n_restarts, work), candidates, bonus, work)
    return best.order, best.converged


def _follow(order: np.ndarray, bonus: np.ndarray, dag: np.ndarray) -> np.ndarray:
    """Return an order that follows the preferred directions, and else keeps linked regions as they are.

    Single moves cannot turn an edge around where a whole chain would have to follow.
    """
    in_order = np.ix_(order, order)
    weights = bonus[in_order] + np.finfo(float).tiny * np.triu((dag | dag.T)[in_order])
    return order[acyclic_part(weights)[1]]
