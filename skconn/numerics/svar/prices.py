"""What a parent must bring to the score, as the data set it."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from skconn.numerics.svar import tuning
from skconn.numerics.svar.pools import Pools
from skconn.numerics.svar.selection import Selection

_MAX_PRICE = 50.0

_critical_value = lru_cache(lambda n_pools, chance: float(chdtri(n_pools, chance)))


def link_floors(sizes: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the least size that any link must have, and each pair's, given the symmetric `sizes` of a draft's."""
    squares = sizes * sizes
    least = tuning.FLOOR_SHARE * min(np.vdot(squares, sizes) / max(squares.sum(), 1e-9), tuning.MAX_TYPICAL)
    strong = np.minimum(squares, 0.5) * (sizes > least)
    return float(least), least + tuning.PATH_SHARE * np.sqrt(strong @ strong)


class Prices:
    """Prices of parents, in the units of the score.

    Attributes
    ----------
    odds : ndarray of shape (n_regions, n_columns)
        exp(price) of each column as a parent of each region.
    edge_price : float
        The price of a contemporaneous edge by chance alone, before `adapt` lowers it.
    screening_slack : float
        By what factor a column may miss its odds, and still be a candidate.
    """

    def __init__(self, pools: Pools, penalty: float) -> None:
        self._pools, self._penalty = pools, penalty
        n_regions, n_columns = pools.n_regions, pools.covariances.shape[1]
        self._edge_chance = tuning.FALSE_EDGES / max(n_regions, tuning.MIN_TESTS)
        edge_odds = self._odds(self._edge_chance)
        lag_odds = self._odds(tuning.FALSE_LAGS / max(n_columns - n_regions, tuning.MIN_TESTS))
        self.odds = np.full((n_regions, n_columns), lag_odds, np.float32)
        self.odds[:, :n_regions] = edge_odds
        np.fill_diagonal(self.odds[:, n_regions:], self._odds(tuning.OWN_PAST_CHANCE))
        self.edge_price = math.log(edge_odds)
        self.screening_slack = (edge_odds / self._odds(0.5)) ** tuning.SCREENING_DISCOUNT

    def adapt(self, draft: Selection) -> None:
        """Lower the price of positive or negative edges, where a draft shows them to be common and weak.

        Between no edge and one of the draft's typical z, the likelihood ratio passes the prior odds against an edge at
        ``z / 2 + log(odds) / z``. The draft overstates z, having kept the luckier edges, hence 0.45 for the half.
        """
        pools = self._pools
        sources, targets, partials = draft.edges()
        if not len(sources):
            return
        z = math.sqrt(np.vdot(partials, partials) / len(partials) * pools.n_effective)
        n_positive = np.count_nonzero(pools.correlation[sources, targets] > 0)
        odds = []
        for count in (n_positive, len(sources) - n_positive):
            threshold = 0.45 * z + math.log((math.comb(pools.n_regions, 2) + 1) / (count + 1)) / z
            odds.append(self._odds(max(math.erfc(threshold / math.sqrt(2)), self._edge_chance)))
        self.odds[:, : pools.n_regions] = np.where(pools.correlation > 0, odds[0], odds[1])

    def floored(self, draft: Selection) -> tuple[np.ndarray, np.ndarray]:
        """Return odds that keep out edges which are faint beside a draft's, and a mask of the draft's links that pass.

        An edge that only some scans have is faint on average too, but differs between pools, and has no floor.
        """
        n_pools, n_regions = len(self._pools.covariances), self._pools.n_regions
        sources, targets, partials = draft.edges()
        sizes, varies = np.zeros((n_regions, n_regions), np.float32), np.zeros((n_regions, n_regions), bool)
        sizes[sources, targets] = np.abs(partials.mean(axis=1))
        sizes = np.maximum(sizes, sizes.T)
        if n_pools > 1 and len(sources):
            variances = partials.var(axis=1)
            usual = max(float(np.median(variances)), 1 / self._pools.n_effective)
            varies[sources, targets] = n_pools * variances > usual * _critical_value(n_pools - 1, tuning.VARYING_CHANCE)
        floors = np.minimum(tuning.DAG_FLOOR * link_floors(sizes)[1], tuning.MAX_DAG_FLOOR) * ~(varies | varies.T)
        odds = self.odds.copy()
        np.maximum(odds[:, :n_regions], np.exp(self._price(floors**2)), out=odds[:, :n_regions])
        return odds, sizes > floors

    def _price(self, share: np.ndarray | float) -> np.ndarray:
        """Return the price that a parent meets if it explains this share of variance in all pools."""
        n_pools = len(self._pools.covariances)
        return np.minimum(self._penalty * (n_pools * share + (n_pools - 1) / self._pools.n_effective), _MAX_PRICE)

    def _odds(self, chance: float) -> float:
        """Return exp(price), for the price that a useless column meets with this chance."""
        price = self._penalty * _critical_value(len(self._pools.covariances), chance) / self._pools.n_effective
        return math.exp(min(max(price, float(self._price(tuning.MIN_SHARE))), _MAX_PRICE))
