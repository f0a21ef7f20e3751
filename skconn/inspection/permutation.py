"""The permutation engine: Welch's t of many columns under many shuffles, as three matrix products.

With the contrast x and a column y both residualised on the nuisance terms and of unit length, the slope is r = x·y. Its
HC2 variance is v = Σ w (y - r x)² with w = x² / (1 - leverage). Without nuisance terms r / √v is Welch's t.

Where a small group is the noisier one, its true t has fewer degrees of freedom than a shuffled t, and looks too rare
among them. So each t is compared as a normal score. The degrees of freedom come from each unit's variance over all
columns, which no label enters, so the test stays exact where the groups do not differ at all.

A column with missing values is regressed among the units that have it. In the shuffles the others' residuals are zero,
so that all columns share the same products.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth
from sklearn.utils import gen_batches

from skconn._utils.parallel import progress
from skconn.inspection.corrections import Correction
from skconn.inspection.design import Design, averager

_COLUMNS_A_BATCH = 512
_ROUNDING = 2 * np.finfo(np.float32).eps
_TINY = 1e-12
_TIE = 1e-5  # A permutation that repeats the labels must count, whatever float32 rounding does to it.


class Nuisance:
    """Block means and covariates, which are projected out of both the labels and the columns."""

    def __init__(self, blocks: np.ndarray, covariates: np.ndarray) -> None:
        self._blocks, self._covariates = np.unique(blocks, return_inverse=True)[1], covariates
        self._block_means = averager(self._blocks)
        spread = covariates.std(axis=0)
        varies = spread > _ROUNDING * np.abs(covariates).max(axis=0)
        centred = self._centre(covariates[:, varies] / spread[varies])
        self._basis = orth(centred[:, centred.std(axis=0) > 1e-6], rcond=1e-8)
        self.n_free = len(blocks) - (self._blocks.max() + 1) - self._basis.shape[1]

    @cached_property
    def leverage(self) -> np.ndarray:
        return 1 / np.bincount(self._blocks)[self._blocks] + (self._basis**2).sum(axis=1)

    def among(self, units: np.ndarray) -> Nuisance:
        """Return the same terms for the units of a mask."""
        return self if units.all() else Nuisance(self._blocks[units], self._covariates[units])

    def remove(self, columns: np.ndarray) -> np.ndarray:
        """Return the columns' residuals, or zeros where only rounding is left."""
        left = self._centre(columns)
        left -= self._basis @ (self._basis.T @ left)
        left[:, np.abs(left).max(axis=0) <= _ROUNDING * np.abs(columns).max(axis=0)] = 0
        return left

    def weights(self, contrasts: np.ndarray) -> np.ndarray:
        """Return w for contrasts in rows. A unit that is fitted exactly would otherwise get an infinite weight."""
        return contrasts**2 / np.maximum(1 - self.leverage - contrasts**2, 0.05)

    def _centre(self, columns: np.ndarray) -> np.ndarray:
        return columns - (self._block_means @ columns)[self._blocks]


class Effects(NamedTuple):
    """What the true labels show, each of shape (n_contrasts, n_columns), with NaN where nothing can be tested."""

    slope: np.ndarray
    cohens_d: np.ndarray
    correlation: np.ndarray
    t: np.ndarray
    squared_score: np.ndarray
    n_subjects: np.ndarray


def remove_nuisance(columns: np.ndarray, nuisance: Nuisance) -> None:
    """Replace columns, which have a row a unit and NaN where missing, by their residuals."""
    for units, batch, terms in _complete_parts(columns, nuisance):
        columns[np.ix_(units, batch)] = terms.remove(columns[np.ix_(units, batch)])


def measure_effects(labels: np.ndarray, residuals: np.ndarray, nuisance: Nuisance, design: Design) -> Effects:
    """Regress each column of residuals on each column of labels."""
    effects = np.full((len(Effects._fields), labels.shape[1], residuals.shape[1]), np.nan)
    effects[-1] = 0
    variances = _unit_variances(residuals)
    for units, batch, terms in _complete_parts(residuals, nuisance):
        effects[-1][:, batch] = len(np.unique(design.subjects[units]))
        if terms.n_free < 2:
            continue
        contrasts, columns = terms.remove(labels[units]), residuals[np.ix_(units, batch)].astype(float)
        x, y = unit_columns(contrasts).T, unit_columns(columns)
        r = x @ y
        lengths = np.linalg.norm(contrasts, axis=0)[:, np.newaxis]
        r[lengths.ravel() == 0] = np.nan
        # The floors keep the results finite for an edge that is constant within each group.
        deviation = np.sqrt(np.maximum(1 - r**2, _TINY) / (terms.n_free - 1))
        t = r / np.sqrt(np.maximum(_Contrasts(x, terms, np.float64).variance(y, r), _TINY))
        scores = _squared_normal_scores(t**2 / (1 + t**2) - _TIE, _degrees_of_freedom(x, variances[units], terms))
        effects[:-1][..., batch] = r / lengths * np.linalg.norm(columns, axis=0), r / lengths / deviation, r, t, scores
    return Effects(*effects)


def permutation_p_values(
    labels: np.ndarray,
    residuals: np.ndarray,
    nuisance: Nuisance,
    orders: np.ndarray,
    correction: Correction,
    verbose: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uncorrected and corrected p-values of the scores that `correction` holds."""
    shuffled = unit_columns(nuisance.remove(nuisance.remove(labels)[orders.T].reshape(len(labels), -1))).T
    freedom = _degrees_of_freedom(shuffled, _unit_variances(residuals), nuisance)
    contrasts = _Contrasts(shuffled, nuisance, np.float32)
    n_as_large = np.ones(correction.observed.shape)
    for batch in progress(list(gen_batches(residuals.shape[1], _COLUMNS_A_BATCH)), "Edges", verbose):
        null = _squared_normal_scores(contrasts.extremity(unit_columns(np.nan_to_num(residuals[:, batch]))), freedom)
        if (n_missing := np.isnan(residuals[:, batch]).sum(axis=0)).any():
            # Those zeros thin the tails, as if there were n units and not m: put back the z⁴ term of -m log(1 - r²).
            null *= 1 + null * ((1 / (len(labels) - n_missing) - 1 / len(labels)) / 2).astype(np.float32)
        null = null.reshape(len(orders), labels.shape[1], -1)
        n_as_large[:, batch] += np.count_nonzero(null >= correction.observed[:, batch], axis=0)
        correction.add(null, batch)
    return n_as_large / (len(orders) + 1), correction.p_values()


def unit_columns(columns: np.ndarray) -> np.ndarray:
    """Scale columns to unit length. Zero columns stay zero."""
    lengths = np.sqrt(np.einsum("ij,ij->j", columns, columns, dtype=float)).astype(columns.dtype)
    return columns / np.where(lengths > 0, lengths, 1)


def _complete_parts(columns: np.ndarray, nuisance: Nuisance) -> Iterator[tuple[np.ndarray, np.ndarray, Nuisance]]:
    """Yield batches of columns that the same units have: those units' mask, the columns' indices, and the terms."""
    known = ~np.isnan(columns)
    batches: dict[bytes, list[int]] = {}
    for index, pattern in enumerate(np.packbits(known, axis=0).T):
        batches.setdefault(pattern.tobytes(), []).append(index)
    for indices in batches.values():
        if (units := known[:, indices[0]]).any():
            terms = nuisance.among(units)
            for batch in gen_batches(len(indices), _COLUMNS_A_BATCH):
                yield units, np.array(indices[batch]), terms


def _unit_variances(residuals: np.ndarray) -> np.ndarray:
    """Return each unit's mean square over the columns that vary and that it has, with each column at unit length."""
    sums, counts = np.zeros((2, len(residuals)))
    for start in range(0, residuals.shape[1], _COLUMNS_A_BATCH):
        columns = residuals[:, start : start + _COLUMNS_A_BATCH]
        scaled = unit_columns(np.nan_to_num(columns))
        sums += np.einsum("ij,ij->i", scaled, scaled, dtype=float)
        counts += np.count_nonzero(~np.isnan(columns) & scaled.any(axis=0), axis=1)
    return len(residuals) * sums / np.maximum(counts, 1)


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
