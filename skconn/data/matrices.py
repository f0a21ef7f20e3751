"""Connectivity matrices that come without their time series."""

import warnings
from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from skconn.data.graphs import Graphs
from skconn.data.scans import DeadRegionWarning, Record, Scans, as_scans

# Fisher's z of a correlation of 0.99999. Larger weights are counts or covariances.
_LARGEST_Z = 6


def is_matrix(values: np.ndarray) -> bool:
    """Tell connectivity from a scan that has as many frames as regions."""
    if not len(values) == values.shape[1] > 2 or not np.nan_to_num(values).any():
        return False
    diagonal = np.nan_to_num(values.diagonal(), posinf=0)
    return bool(np.isin(diagonal, (0, 1)).all()) or _is_symmetric(values)


def as_graphs(matrices: Scans, *, fisher_z: bool | None = None) -> Graphs:
    """Return connectivity matrices as `Graphs`, which predictors, edge tests and `FunctionalConnectivity` take.

    Fisher's z becomes a correlation again, and correlations get a diagonal of ones. A region whose entries are all
    NaN, or all zero in a dense correlation matrix, is dead. Other matrices stay as they are.

    Parameters
    ----------
    matrices : array-like of shape (n_scans, n_regions, n_regions), or list of DataFrames or of Scan
        A `Scan` that holds a matrix passes on its subject, covariates and region names.
    fisher_z : bool, optional
        Whether they hold Fisher's z. By default they do if a diagonal is infinite, or if they are symmetric with an
        empty diagonal and have both negative values and values a little above one.

    Returns
    -------
    Graphs of shape (n_scans, n_regions, n_regions)

    See Also
    --------
    skconn.io.load_cohort : Read matrices from files.

    Examples
    --------
    >>> np.asarray(as_graphs([[[np.inf, 0.5493], [0.5493, np.inf]]])).round(2)
    array([[[1. , 0.5],
            [0.5, 1. ]]], dtype=float32)
    """
    scans = as_scans(matrices)
    n_regions = scans[0].shape[1]
    for index, scan in enumerate(scans):
        if scan.shape != (n_regions, n_regions):
            raise ValueError(f"{scan.title(index)} is of shape {scan.shape}, and no matrix of {n_regions} regions.")
        if scan.region_names != scans[0].region_names and scan.region_names and scans[0].region_names:
            raise ValueError(f"{scan.title(index)} names other regions than the first matrix. Use one atlas and order.")
    stack = np.array([scan.signals for scan in scans], np.float32)
    regions, off_diagonal = np.arange(n_regions), ~np.eye(n_regions, dtype=bool)
    diagonals = stack[:, regions, regions]
    stack[:, regions, regions] = np.nan
    live = np.asarray(~(np.isnan(stack).all(axis=1) & np.isnan(stack).all(axis=2)))
    is_symmetric = all(map(_is_symmetric, stack))
    lowest, highest = np.fmin.reduce(stack, axis=None), np.fmax.reduce(stack, axis=None)
    if fisher_z is None:
        is_empty = not np.nan_to_num(diagonals).any()
        fisher_z = bool(np.isposinf(diagonals).any()) or (
            is_symmetric and is_empty and lowest < 0 and 1 < highest < _LARGEST_Z
        )
    if fisher_z:
        np.tanh(stack, out=stack)
    if fisher_z or (
        is_symmetric and max(-lowest, highest) <= 1.001 and np.isin(np.nan_to_num(diagonals).round(3), (0, 1)).all()
    ):
        diagonals[:] = 1
        if np.count_nonzero(stack) > stack.size / 2:
            live &= (np.abs(stack) > 0).any(axis=1)
    for index, (matrix, alive) in enumerate(zip(stack, live, strict=True)):
        matrix[regions, regions] = np.nan_to_num(diagonals[index], posinf=0)
        matrix[~alive] = matrix[:, ~alive] = 0
        if not np.isfinite(matrix).all() or not alive.any():
            row, column = np.argwhere(~np.isfinite(matrix) & off_diagonal if alive.any() else off_diagonal)[0]
            raise ValueError(
                f"{scans[index].title(index)} has no finite value between regions {row} and {column}. "
                "Give all entries, or none of a region's."
            )
    if not live.all():
        _warn_of_dead_regions(scans, live)
    kept = [field.name for field in fields(Record) if hasattr(scans[0], field.name)]
    return Graphs.from_array(stack, [Record(**{name: getattr(scan, name) for name in kept}) for scan in scans], live)


def _is_symmetric(matrix: np.ndarray) -> bool:
    return np.allclose(
        matrix, matrix.T, rtol=1e-3, atol=1e-6 * np.abs(np.nan_to_num(matrix, posinf=0)).max(), equal_nan=True
    )


def _warn_of_dead_regions(scans: Sequence, live: np.ndarray) -> None:
    index, region = np.argwhere(~live)[0]
    names = scans[index].region_names
    warnings.warn(
        f"{np.sum(~live.all(axis=1))} of {len(scans)} matrices have dead regions, which count as missing. "
        f"The first is region {repr(names[region]) if names else region} of {scans[index].name or f'scan {index}'}.",
        DeadRegionWarning,
        stacklevel=3,
    )
