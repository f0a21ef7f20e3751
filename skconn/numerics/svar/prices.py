"""What a parent must bring to the score, as the data set it."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import chdtri

from skconn.numerics.svar.evidence import Evidence
from skconn.numerics.svar.selection import Selection

# False parents that a region may expect by chance, as if it had at least `_MIN_TESTS` to choose from.
_FALSE_EDGES = 0.02
_FALSE_LAGS = 0.1
_MIN_TESTS = 50
_OWN_PAST_CHANCE = 0.3
# However many frames a cohort has, a parent must explain this share of variance: a partial correlation of 0.04.
_MIN_SHARE = 0.0016
_SCREENING_DISCOUNT = 0.6
_MAX_PRICE = 50.0

_critical_value = lru_cache(lambda n_pools, chance: float(chdtri(n_pools, chance)))


class Prices:
    """Prices of parents, in the units of the score.

    Attributes
    ----------
    odds : ndarray of shape (n_regions, n_columns)
        exp(price) of each column as a parent of each region.
    edge_price : float
        The price of a contemporaneous edge, before `adapt` lowers it.
    screening_slack : float
        By what factor a column may miss its odds, and still be a candidate.
    """

    def __init__(self, evidence: Evidence, penalty: float) -> None:
        self._evidence, self._penalty = evidence, penalty
        n_regions, n_columns = evidence.n_regions, evidence.covariances.shape[1]
        self._edge_chance = _FALSE_EDGES / max(n_regions, _MIN_TESTS)
        edge_odds = self._odds(self._edge_chance)
        lag_odds = self._odds(_FALSE_LAGS / max(n_columns - n_regions, _MIN_TESTS))
        self.odds = np.full((n_regions, n_columns), lag_odds, np.float32)
        self.odds[:, :n_regions] = edge_odds
        np.fill_diagonal(self.odds[:, n_regions:], self._odds(_OWN_PAST_CHANCE))
        self.edge_price = math.log(edge_odds)
        self.screening_slack = (edge_odds / self._odds(0.5)) ** _SCREENING_DISCOUNT

    def adapt(self, draft: Selection) -> None:
        """Lower the price of positive or negative edges, where a draft shows them to be common and weak.

        Between no edge and one of the draft's typical z, the likelihood ratio passes the prior odds against an edge at
        ``z / 2 + log(odds) / z``. The draft overstates z, having kept the luckier edges, hence 0.45 for the half.
        """
        evidence = self._evidence
        sources, targets, partials = draft.edges()
        if not len(sources):
            return
        z = math.sqrt(np.vdot(partials, partials) / len(partials) * evidence.precision)
        n_positive = np.count_nonzero(evidence.correlation[sources, targets] > 0)
        odds = []
        for count in (n_positive, len(sources) - n_positive):
            threshold = 0.45 * z + math.log((math.comb(evidence.n_regions, 2) + 1) / (count + 1)) / z
            odds.append(self._odds(max(math.erfc(threshold / math.sqrt(2)), self._edge_chance)))
        self.odds[:, : evidence.n_regions] = np.where(evidence.correlation > 0, odds[0], odds[1])

    def _odds(self, chance: float) -> float:
        """Return exp(price), for the price that a useless column meets with this chance."""
        n_pools, precision = len(self._evidence.covariances), self._evidence.precision
        price = max(_critical_value(n_pools, chance) / precision, n_pools * _MIN_SHARE + (n_pools - 1) / precision)
        return math.exp(min(self._penalty * price, _MAX_PRICE))
