"""Welch's t of many edges under many permutations, as three matrix products.

With the contrast x and an edge y both residualised on the nuisance terms and of unit length, the slope is r = x·y. Its
HC2 variance is v = Σ w (y - r x)² with w = x² / (1 - leverage). Without nuisance terms r / √v is Welch's t.

Where a small group is the noisier one, its true t has fewer degrees of freedom than a shuffled t, and looks too rare
among them. So each t is compared as a normal score. The degrees of freedom come from each unit's variance over all
edges, which no label enters, so the test stays exact where the groups do not differ at all.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.stats import false_discovery_control
from sklearn.utils import gen_batches

from skconn._utils.parallel import progress
from skconn.inspection.design import averager

EDGES_A_BATCH = 512
_TINY = 1e-12
_TIE = 1e-5  # A permutation that repeats the labels must count, whatever float32 rounding does to it.


class Nuisance:
    """Block means and covariates, which are projected out of both the labels and the edges."""

    def __init__(self, blocks: np.ndarray, covariates: np.ndarray) -> None:
        self._blocks, self._block_means = blocks, averager(blocks)
        spread = covariates.std(axis=0)
        centred = self._centre(covariates[:, spread > 0] / spread[spread > 0])
        self._basis = orth(centred[:, centred.std(axis=0) > 1e-6], rcond=1e-8)
        self.leverage = 1 / np.bincount(blocks)[blocks] + (self._basis**2).sum(axis=1)
        self.n_free = len(blocks) - (blocks.max() + 1) - self._basis.shape[1]

    def remove(self, columns: np.ndarray) -> np.ndarray:
        """Return the columns' residuals."""
        centred = self._centre(columns)
        return centred - self._basis @ (self._basis.T @ centred)

    def weights(self, contrasts: np.ndarray) -> np.ndarray:
        """Return w for contrasts in rows. A unit that is fitted exactly would otherwise get an infinite weight."""
        return contrasts**2 / np.maximum(1 - self.leverage - contrasts**2, 0.05)

    def _centre(self, columns: np.ndarray) -> np.ndarray:
        return columns - (self._block_means @ columns)[self._blocks]


class Effects(NamedTuple):
    """What the true labels show, each of shape (n_contrasts, n_edges)."""

    difference: np.ndarray
    effect_size: np.ndarray
    statistic: np.ndarray


def unit_columns(columns: np.ndarray) -> np.ndarray:
    """Scale columns to unit length. Zero columns stay zero."""
    lengths = np.linalg.norm(columns, axis=0)
    return columns / np.where(lengths > 0, lengths, 1)


def measure_effects(labels: np.ndarray, edges: np.ndarray, nuisance: Nuisance) -> Effects:
    """Regress residualised edges on each column of residualised labels."""
    x, y = unit_columns(labels).T, unit_columns(edges)
    r = x @ y
    label_lengths = np.linalg.norm(labels, axis=0)[:, np.newaxis]
    # The floors keep the results finite for an edge that is constant within each group.
    deviation = np.sqrt(np.maximum(1 - r**2, _TINY) / (nuisance.n_free - 1))
    variance = np.maximum(_Contrasts(x, nuisance, np.float64).variance(y, r), _TINY)
    return Effects(
        r / label_lengths * np.linalg.norm(edges, axis=0), r / label_lengths / deviation, r / np.sqrt(variance)
    )


def permutation_p_values(
    labels: np.ndarray, edges: np.ndarray, nuisance: Nuisance, orders: np.ndarray, correction: str, verbose: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return uncorrected and corrected p-values, each of shape (n_contrasts, n_edges).

    `labels` and `edges` are residualised columns, the edges of unit length. The first of `orders` is the identity.
    """
    n_orders, (n_units, n_contrasts) = len(orders), labels.shape
    shuffled = unit_columns(nuisance.remove(labels[orders.T].reshape(n_units, -1))).T
    freedom = _degrees_of_freedom(shuffled, np.einsum("ij,ij->i", edges, edges, dtype=float), nuisance)
    extremity = _Contrasts(shuffled[:n_contrasts], nuisance, np.float32).extremity(edges)
    observed = _squared_normal_scores(extremity - _TIE, freedom[:n_contrasts])
    contrasts = _Contrasts(shuffled[n_contrasts:], nuisance, np.float32)
    ranking = np.argsort(observed, axis=None)
    ascending = observed.ravel()[ranking]

    n_own = np.ones(observed.shape)
    n_pooled = _count_at_least(ascending, ascending)
    maxima = np.zeros(n_orders - 1, dtype=np.float32)
    for batch in progress(list(gen_batches(edges.shape[1], EDGES_A_BATCH)), "Edges", verbose):
        null = _squared_normal_scores(contrasts.extremity(edges[:, batch]), freedom[n_contrasts:])
        null = null.reshape(n_orders - 1, n_contrasts, -1)
        n_own[:, batch] += np.count_nonzero(null >= observed[:, batch], axis=0)
        if correction == "max":
            maxima = np.maximum(maxima, null.max(axis=(1, 2)))
        else:
            n_pooled += _count_at_least(null, ascending)

    corrected = np.empty(observed.size)
    if correction == "max":
        corrected[ranking] = (1 + _count_at_least(maxima, ascending)) / n_orders
    else:
        # An edge's own p-value stops at 1 / n_orders, too coarse for thousands of edges; all edges' nulls do not.
        corrected[ranking] = false_discovery_control(n_pooled / (n_orders * observed.size))
    return n_own / n_orders, corrected.reshape(observed.shape)


def _degrees_of_freedom(x: np.ndarray, variances: np.ndarray, nuisance: Nuisance) -> np.ndarray:
    """Return Satterthwaite's for each contrast in rows, as a column.

    Units of unequal variance within a group make v grow with r², which thins the tails: that is the second term.
    """
    slope_variance = (x**2 @ variances)[:, np.newaxis]
    covariances = nuisance.remove((x * variances).T).T - x * slope_variance  # Of the slope with each residual.
    spread = (nuisance.weights(x) * ((x * variances) ** 2 - 2 * covariances**2)).sum(axis=1, keepdims=True)
    return 1 / np.clip(spread / np.maximum(slope_variance**2, _TINY), 1e-3, 1).astype(np.float32)


def _squared_normal_scores(extremity: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Turn t² / (1 + t²) into the z² of about the same tail probability, in place."""
    extremity /= np.maximum(1 - extremity, _TIE / 2) * freedom
    np.log1p(extremity, out=extremity)
    extremity *= freedom - 0.5
    return extremity


def _count_at_least(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return values.size - np.searchsorted(np.sort(values, axis=None), thresholds)


class _Contrasts:
    """Unit contrasts in rows, with the products that the variance needs."""

    def __init__(self, x: np.ndarray, nuisance: Nuisance, dtype: type) -> None:
        w = nuisance.weights(x)
        self.x: np.ndarray = x.astype(dtype, order="C")
        self.w: np.ndarray = w.astype(dtype, order="C")
        self.twice_wx = 2 * self.w * self.x
        self.wxx = (w * x**2).sum(axis=1, keepdims=True).astype(dtype)

    def variance(self, y: np.ndarray, r: np.ndarray) -> np.ndarray:
        variance = r * self.wxx
        variance -= self.twice_wx @ y
        variance *= r
        variance += self.w @ y**2
        return variance

    def extremity(self, y: np.ndarray) -> np.ndarray:
        """Return t² / (1 + t²), which orders edges as |t| does and stays accurate as the variance vanishes."""
        r = self.x @ y
        total = self.variance(y, r)
        r *= r
        total += r
        r /= np.maximum(total, _TINY, out=total)
        return r
