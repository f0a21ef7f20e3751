"""The errors of predicted numbers, of which some are missing: their score, and the intervals that they give."""

import numpy as np
from numpy.typing import ArrayLike

from skconn.data.targets import as_columns

COVERAGES = np.linspace(0, 1, 201)


def error_quantiles(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's absolute error at the `COVERAGES`, given weights that sum to about one a subject."""
    quantiles = []
    for column in np.abs(errors).T:
        known = np.isfinite(column)
        # A new subject counts too, and may err by more than all of these.
        sizes, masses = np.append(column[known], np.inf), np.append(weights[known], 1)
        order = np.argsort(sizes)
        quantiles.append(sizes[order][np.searchsorted(masses[order].cumsum(), COVERAGES * masses.sum() - 1e-6)])
    return np.array(quantiles).T


def known_r2(y: ArrayLike, predicted: np.ndarray, sample_weight: ArrayLike | None, names: list[str] | None) -> float:
    """Return the mean R² of the targets, each on the scans that have it. A DataFrame's columns go by their `names`."""
    from sklearn.metrics import r2_score

    values, predicted = as_columns(y, len(predicted)), predicted.reshape(len(predicted), -1)
    given = list(map(str, getattr(y, "columns", ())))
    if values.shape != predicted.shape or (names and len(given) > 1 and sorted(given) != sorted(names)):
        raise ValueError(f"y has the targets {given or values.shape[1]}, but fit saw {names or predicted.shape[1]}.")
    if names and len(given) > 1:
        values = values[:, list(map(given.index, names))]
    weights = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight)
    scores = [
        r2_score(truth[known], guess[known], sample_weight=weights[known])
        for truth, guess, known in zip(values.T, predicted.T, ~np.isnan(values.T), strict=True)
        if known.sum() > 1
    ]
    return float(np.mean(scores))
