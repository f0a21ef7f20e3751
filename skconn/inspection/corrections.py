"""Corrections for the number of tests. Each holds the observed z², and is shown the shuffles' batch by batch."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import chi2, false_discovery_control

# With this many chance edges at each region, components stay small; from about one, they join across the brain.
_CHANCE_DEGREE = 0.5
_CROWDED_SHARE = 0.02


class Correction(ABC):
    """Made from observed scores of shape (n_contrasts, n_columns)."""

    def __init__(self, observed: np.ndarray, n_permutations: int) -> None:
        self.observed, self.n_permutations = observed.astype(np.float32), n_permutations

    @abstractmethod
    def add(self, null: np.ndarray, batch: slice) -> None:
        """Take in some columns' scores, of shape (n_permutations, n_contrasts, n_columns in the batch)."""

    @abstractmethod
    def p_values(self) -> np.ndarray:
        """Return the corrected p-values, once all columns are in."""


class Maximum(Correction):
    """Westfall and Young's: each score against the largest of each shuffle."""

    def __init__(self, observed: np.ndarray, n_permutations: int) -> None:
        super().__init__(observed, n_permutations)
        self._maxima = np.zeros(n_permutations, np.float32)

    def add(self, null: np.ndarray, batch: slice) -> None:
        self._maxima = np.maximum(self._maxima, null.max(axis=(1, 2)))

    def p_values(self) -> np.ndarray:
        return (1 + _count_at_least(self._maxima, self.observed)) / (self.n_permutations + 1)


class FalseDiscoveryRate(Correction):
    """Benjamini and Hochberg's. A column's own shuffles are too few for thousands of tests, so all are pooled."""

    def __init__(self, observed: np.ndarray, n_permutations: int) -> None:
        super().__init__(observed, n_permutations)
        self._ascending = np.sort(self.observed, axis=None)
        self._counts = _count_at_least(self._ascending, self._ascending)

    def add(self, null: np.ndarray, batch: slice) -> None:
        self._counts += _count_at_least(null, self._ascending)

    def p_values(self) -> np.ndarray:
        ascending = false_discovery_control(self._counts / ((self.n_permutations + 1) * self.observed.size))
        return ascending[np.searchsorted(self._ascending, self.observed)]


class NetworkBased(Correction):
    """The network-based statistic: each connected set of edges past a threshold, against each shuffle's largest.

    A set's size is the sum of its edges' |z| beyond the threshold, and arrows connect whichever way they point.
    """

    def __init__(self, observed: np.ndarray, n_permutations: int, ends: np.ndarray, threshold: float | None) -> None:
        super().__init__(observed, n_permutations)
        self._ends, self._n_regions, self._n_joined = ends, ends.max() + 1, len(np.unique(ends))
        self._is_automatic = threshold is None
        self._cutoff = np.float32(chi2.isf(threshold or min(_CHANCE_DEGREE * self._n_joined / ends.size, 0.05), 1))
        self._passed = [self._past_threshold(self.observed, 0, 0)]
        #: Once `p_values` has run, each edge's set, numbered from 1 by falling size, or 0.
        self.components = np.zeros(observed.shape, int)

    def add(self, null: np.ndarray, batch: slice) -> None:
        self._passed.append(self._past_threshold(null.reshape(-1, null.shape[-1]), len(self.observed), batch.start))

    def p_values(self) -> np.ndarray:
        n_contrasts = len(self.observed)
        graphs, edges, excess = map(np.concatenate, zip(*self._passed, strict=True))
        if self._is_automatic:
            excess = excess - self._crowding(graphs, excess)
            graphs, edges, excess = (part[excess > 0] for part in (graphs, edges, excess))
        labels, sizes = self._components(graphs, edges, excess)
        maxima, own = np.zeros(self.n_permutations + 1), np.zeros(self.observed.shape)
        np.maximum.at(maxima, graphs // n_contrasts, sizes[labels])
        is_true = graphs < n_contrasts
        places, labels = (graphs[is_true], edges[is_true]), labels[is_true]
        own[places] = sizes[labels]
        found, numbers = np.unique(labels, return_inverse=True)
        self.components[places] = 1 + np.argsort(np.argsort(-sizes[found]))[numbers]
        return _count_at_least(maxima, own) / len(maxima)

    def _crowding(self, graphs: np.ndarray, excess: np.ndarray) -> float:
        """Return how much to raise the threshold, so that few shuffles pass enough edges to join across the brain.

        Where edges rise and fall together, as correlations do, many would. The true labels count as one more shuffle.
        """
        order = np.lexsort((-excess, graphs))
        counts = np.bincount(graphs, minlength=(self.n_permutations + 1) * len(self.observed))
        is_crowded, allowed = counts > self._n_joined // 2, self._n_joined // 2
        first_too_many = np.zeros(len(counts))
        first_too_many[is_crowded] = excess[order[(np.cumsum(counts) - counts)[is_crowded] + allowed]]
        return np.quantile(first_too_many, 1 - _CROWDED_SHARE)

    def _past_threshold(self, scores: np.ndarray, first_graph: int, first_edge: int) -> tuple[np.ndarray, ...]:
        graphs, edges = np.divmod(np.flatnonzero(scores > self._cutoff), scores.shape[1])
        return first_graph + graphs, first_edge + edges, np.sqrt(scores[graphs, edges]) - np.sqrt(self._cutoff)

    def _components(self, graphs: np.ndarray, edges: np.ndarray, excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each edge's component and each component's size, for many graphs laid side by side as one."""
        sources, targets = graphs * self._n_regions + self._ends[edges].T
        n_nodes = (graphs.max(initial=0) + 1) * self._n_regions
        links = sparse.coo_array((np.ones(len(edges), bool), (sources, targets)), shape=(n_nodes, n_nodes))
        labels = connected_components(links, directed=False)[1][sources]
        return labels, np.bincount(labels, excess)


def _count_at_least(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return values.size - np.searchsorted(np.sort(values, axis=None), thresholds)
