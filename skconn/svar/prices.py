"""What a parent must bring to the score, as the data set it."""

import math

import numpy as np
from scipy.special import chdtri

from skconn.svar.evidence import Evidence

P = dict(maxp=24, local=12, screen=12, alpha=0.02, lagalpha=0.1, slack=0.0, sslack=0.6, rounds=2, floor=0.0016, own=0.3, mu=0.45, faint=6, add=0, restarts=(1,2), early=1, tried=1)


class Prices:
    """Prices of parents, in units of the score: log residual variances, summed over pools."""

    def __init__(self, evidence: Evidence, penalty: float) -> None:
        self._evidence, self._penalty = evidence, penalty
        self._n_pools, self._n_columns = evidence.covariances.shape[:2]
        self._n_regions = len(evidence.coskewness)
        self.correlation = evidence.covariances[:, : self._n_regions, : self._n_regions].sum(axis=0) / self._n_pools
        self._chance = P["alpha"] / max(self._n_regions, 50)
        self.odds = np.empty((self._n_regions, self._n_columns), np.float32)
        self.odds[:] = self._odds(P["lagalpha"] / max(self._n_columns - self._n_regions, 50))
        self.odds[:, : self._n_regions] = self._odds(self._chance)
        np.fill_diagonal(self.odds[:, self._n_regions :], self._odds(P["own"]))
        self.screening_slack = (self._odds(self._chance) / self._odds(0.5)) ** P["sslack"]

    def adapt(self, sources: np.ndarray, targets: np.ndarray, partials: np.ndarray) -> None:
        """Lower the price of contemporaneous edges, of either sign, where a first graph has many weak ones."""
        if not len(sources):
            return
        z = math.sqrt(np.vdot(partials, partials) / len(partials) * self._evidence.n_effective)
        n_positive = np.count_nonzero(self.correlation[sources, targets] > 0)
        n_pairs = self._n_regions * (self._n_regions - 1) / 2
        odds = []
        for count in (n_positive, len(sources) - n_positive):
            threshold = P['add'] + z * P["mu"] + math.log((n_pairs + 1) / (count + 1)) / z
            odds.append(self._odds(max(math.erfc(threshold / math.sqrt(2)), self._chance)))
        self.odds[:, : self._n_regions] = np.where(self.correlation > 0, *odds)

    def _odds(self, chance: float) -> float:
        """Return exp(price), for a price that a useless column meets with this chance."""
        n_effective = self._evidence.n_effective
        price = max(chdtri(self._n_pools, chance) / n_effective, self._n_pools * (P["floor"] + (self._n_pools - 1) / self._n_pools / n_effective))
        return math.exp(min(self._penalty * price, 50))
