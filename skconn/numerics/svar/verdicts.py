"""Which of a cohort's arrows the data decide, and how often random halves of its subjects have them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from skconn.numerics.svar import tuning
from skconn.numerics.svar.cohort import CohortGraph, PooledCohort
from skconn.numerics.svar.families import residual_correlations, unit_filters
from skconn.numerics.svar.orientation import SATURATION

if TYPE_CHECKING:
    import pandas as pd

MIN_RESAMPLES = 20
MIN_SUBJECTS = 4


def decide_arrows(graph: CohortGraph) -> np.ndarray:
    """Return a mask of the arrows that beat their rivals: the reverse, a two-way link and a common cause.

    If i drives j, what enters i reaches j in proportion to the weight, and what enters j does not reach i. A region's
    other parents, its past and its residual's skew are such inputs: instruments. Each estimates how much of a link's
    weight belongs in the other direction, and they are pooled by their precision.
    """
    cohort, n_regions = graph.cohort, graph.cohort.n_regions
    filters = unit_filters(cohort.covariance, graph.weights)
    scale = np.append(filters.diagonal(), np.ones(len(filters) - n_regions))
    effects = (np.eye(*filters.shape) - filters / scale[:, np.newaxis]).astype(np.float32)  # in residual deviations
    edges = effects[:n_regions] != 0
    unlinked = np.vstack([~(edges | edges.T | np.eye(n_regions, dtype=bool)), effects[n_regions:] == 0])
    misfits = (residual_correlations(cohort.covariance, filters) * unlinked).astype(np.float32)
    # All that follows is for these edges alone, so each array has a column for an edge.
    sources, targets = np.nonzero(edges)
    forward, backward = effects[sources, targets], effects[targets, sources]
    size, excess = np.abs(forward) + np.abs(backward), cohort.excess(misfits)
    nearby = _nearby_misfit(edges, misfits[:n_regions])
    variance = 1 / cohort.n_effective + tuning.MIN_ERROR**2 + tuning.OVERALL_MISFIT_WEIGHT * excess**2
    variance += tuning.MISFIT_WEIGHT * (nearby[sources] + nearby[targets]) / 2
    skew_shifts, skew_precisions = _skew_instruments(cohort, filters)

    def estimate(inputs: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the inputs of `start` reach `end` beyond the weight, times its precision, and the latter."""
        strength = (np.square(inputs).T @ unlinked)[start, end]
        doubt = variance + strength * (tuning.BIAS_PER_MISFIT * excess * size) ** 2
        shift = (inputs.T @ misfits)[start, end] / doubt + skew_shifts[start, end]
        return shift, strength / doubt + skew_precisions[start, end] + 1e-9

    back_shift, back_precision = estimate(effects, targets, sources)
    decided = np.zeros(effects.shape, bool)
    decided[n_regions:] = True
    while True:  # a parent is an input only if its own arrow is decided, as in Meek's first rule
        shift, precision = estimate(effects * decided, sources, targets)
        error = (precision + back_precision) ** -0.5
        turn = np.sign(forward) * (shift - back_shift) * error**2
        ahead, behind = np.abs(forward) + turn, np.sign(forward) * backward - turn
        beats_reverse = ahead > tuning.REVERSE_ERRORS * error
        beats_two_way = (backward != 0) | (ahead - behind > 2 * tuning.TWO_WAY_ERRORS * error)
        discord = np.abs(shift / precision) - precision**-0.5
        no_common_cause = discord < tuning.MAX_DISCORD * size
        verdicts = beats_reverse & beats_two_way & no_common_cause
        if not (verdicts & ~decided[sources, targets]).any():
            return decided[:n_regions]
        decided[sources, targets] |= verdicts


def _nearby_misfit(edges: np.ndarray, misfits: np.ndarray) -> np.ndarray:
    """Return each region's mean squared residual correlation with the regions that are two links away."""
    links = (edges | edges.T).astype(np.float32)
    nearby = (links @ links > 0) & (misfits != 0)
    return np.sum(nearby * misfits**2, axis=0) / np.maximum(nearby.sum(axis=0), 1)


def _skew_instruments(cohort: PooledCohort, filters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the same two sums as `estimate`, with each residual's square as the input of its region."""
    residuals = cohort.windows @ filters.astype(np.float32)
    residuals /= np.sqrt(np.einsum("ti,ti->i", residuals, residuals) / len(residuals) + np.float32(1e-9))
    squares = residuals * residuals
    squares /= 1 + SATURATION * squares
    squares -= squares.mean(axis=0)
    coskewness, energies = (squares.T @ other / len(residuals) for other in (residuals, squares))
    spread = energies.diagonal().mean() + 1e-9
    skew, error = coskewness.diagonal(), 0.6 * np.sqrt(6 / cohort.n_skew)  # saturation leaves 0.6 of a skewness
    expected = skew.mean() + (skew - skew.mean()) * max(1 - error**2 / (skew.var() + 1e-12), 0)
    # Residuals that swell together are not independent: a weight varies in time, or a third source drives both.
    swelling = (energies / spread - 2 / np.sqrt(cohort.n_skew)).clip(0)
    variances = spread / cohort.n_skew + tuning.MIN_SKEW_ERROR**2 + swelling**2
    # Two noisy copies of one skewed source look like an arrow from the cleaner, but the other has no skew of its own.
    own = np.abs(skew) + 2 * error > tuning.MIN_OWN_SKEW * np.abs(skew)[:, np.newaxis]
    weights = (own & own.T) * expected[:, np.newaxis] / variances
    return weights * coskewness, weights * expected[:, np.newaxis]


def random_halves(subjects: np.ndarray, n_resamples: int, rng: np.random.RandomState) -> list[np.ndarray]:
    """Return the scans of random halves of the subjects. A bootstrap's duplicates would count as fresh evidence."""
    names = np.unique(subjects)
    if len(names) < MIN_SUBJECTS:
        raise ValueError(f"Resampling needs scans of at least {MIN_SUBJECTS} subjects; got {len(names)}.")
    halves = (rng.choice(names, len(names) // 2, replace=False) for _ in range(n_resamples))
    return [np.flatnonzero(np.isin(subjects, half)) for half in halves]


def stability_table(
    edges: np.ndarray, decided: np.ndarray, resampled: Iterable[np.ndarray], regions: np.ndarray
) -> "pd.DataFrame":
    """Return a row for each of the `edges`, with its verdict, and how often the `resampled` graphs have it."""
    import pandas as pd

    sources, targets = np.nonzero(edges)
    votes = np.array([[other[sources, targets], other[targets, sources]] for other in resampled])
    agree, linked = votes[:, 0].sum(axis=0), votes.any(axis=1).sum(axis=0)
    return pd.DataFrame(
        {
            "source": regions[sources],
            "target": regions[targets],
            "stability": linked / len(votes),
            "direction_stability": np.divide(agree, linked, out=np.full(len(linked), np.nan), where=linked > 0),
            "undecided": ~decided[sources, targets],
        }
    )
