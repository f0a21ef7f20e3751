"""Least squares of many columns on one design, each over the scans that have it."""

import numpy as np
from sklearn.utils import gen_batches

_VALUES_A_BATCH = 2**22
_RIDGE = 1e-7  # settles what a column's scans leave open, such as the effect of a site that lacks it


def fit_slopes(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return the slopes of each column of `values`, where NaN is missing, on the centred columns of `design`."""
    slopes, solver = np.empty((design.shape[1], values.shape[1])), np.linalg.pinv(design, rtol=1e-10)
    size = max(_VALUES_A_BATCH // (len(design) + design.shape[1] ** 2), 1)
    for batch in gen_batches(values.shape[1], size) if values.size else ():
        part = values[:, batch].astype(float)
        missing = np.isnan(part)
        # Any offset leaves the slopes alone, and this one gives a constant column slopes of exactly zero.
        part -= np.take_along_axis(part, missing.argmin(axis=0, keepdims=True), axis=0)
        part[missing] = 0
        slopes[:, batch] = solver @ part
        if (gaps := missing.any(axis=0)).any():
            slopes[:, batch][:, gaps] = _without(missing[:, gaps], part[:, gaps], design).T
    return slopes


def _without(missing: np.ndarray, values: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Solve each column's normal equations, from which its missing scans are taken out."""
    lacking, counts = missing.any(axis=1), (~missing).sum(axis=0).clip(1)[:, np.newaxis]
    sums = ~missing.T @ design
    scatter = design.T @ design + _RIDGE * np.eye(design.shape[1]) - np.einsum("ci,cj->cij", sums, sums / counts)
    scatter -= np.tensordot(missing[lacking].T, np.einsum("ni,nj->nij", design[lacking], design[lacking]), 1)
    moments = values.T @ design - sums / counts * values.sum(axis=0)[:, np.newaxis]
    return np.linalg.solve(scatter, moments[..., np.newaxis])[..., 0]
