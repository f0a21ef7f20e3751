"""Connectivity matrices that come without their time series."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from skconn.data.graphs import Graphs
from skconn.data.scans import DeadRegionWarning, Scan, Scans, as_scans

# Fisher's z of a correlation of 0.99999. Larger weights are counts or covariances.
_LARGEST_Z = 6


def is_matrix(values: np.ndarray) -> bool:
    """Tell connectivity from a scan that has as many frames as regions."""
    if not len(values) == values.shape[1] > 2 or not np.nan_to_num(values).any():
        return False
    return _has_fixed_diagonal(values.diagonal()) or is_symmetric(values)


def is_symmetric(matrix: np.ndarray) -> bool:
    """Tell whether a matrix is its own transpose, up to the digits that text files keep."""
    finite = np.nan_to_num(matrix, posinf=0, neginf=0)
    return bool((np.abs(finite - finite.T) <= 1e-3 * np.abs(finite) + 1e-6 * np.abs(finite).max()).all())


def as_graphs(matrices: Scans, *, fisher_z: bool | None = None) -> Graphs:
    """Return connectivity matrices as `Graphs`, which predictors, edge tests and `FunctionalConnectivity` take.

    Fisher's z becomes a correlation again, and correlations get a diagonal of ones. A region whose entries are all
    NaN, or all zero in a dense correlation matrix, is dead. Other matrices stay as they are.

    Parameters
    ----------
    matrices : array-like of shape (n_scans, n_regions, n_regions), or list of DataFrames or of Scan
        A `Scan` that holds a matrix passes on its subject, covariates and region names.
    fisher_z : bool, optional
        Whether they hold Fisher's z. By default they do if they are symmetric, and either have an infinite diagonal,
        or have no variances on it and pass one by a little.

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
    stack, regions = np.array([scan.signals for scan in scans], np.float32), np.arange(n_regions)
    diagonals = stack[:, regions, regions]
    stack[:, regions, regions] = np.nan
    live = np.asarray(~(np.isnan(stack).all(axis=1) & np.isnan(stack).all(axis=2)))
    are_undirected = all(map(is_symmetric, stack))
    for matrix in stack if are_undirected else ():  # rounding would otherwise pass for direction
        matrix[:] = (matrix + matrix.T) / 2
    if fisher_z or (fisher_z is None and are_undirected and _are_fisher_z(stack, diagonals[live])):
        np.tanh(stack, out=stack)
        diagonals[:] = 1
    if are_undirected and _has_fixed_diagonal(diagonals) and not (np.abs(stack) > 1.001).any():
        diagonals[:] = 1
        connected = np.asarray((np.abs(stack) > 0).any(axis=1))
        # Under a threshold, a live region too may have no edges.
        if np.mean(stack[connected[:, :, np.newaxis] & connected[:, np.newaxis]] == 0) < 0.05:
            live &= connected
    stack[:, regions, regions] = np.nan_to_num(diagonals, posinf=0)
    for index, (matrix, alive) in enumerate(zip(stack, live, strict=True)):
        matrix[~alive] = matrix[:, ~alive] = 0
        if not alive.any():
            raise ValueError(f"{scans[index].title(index)} has no connections at all. Leave it out.")
        for row, column in np.argwhere(~np.isfinite(matrix)):
            raise ValueError(
                f"{scans[index].title(index)} has no finite value between regions {row} and {column}. "
                "Give all entries, or none of a region's."
            )
    if not live.all():
        _warn_of_dead_regions(scans, live)
    records = [replace(scan.record, n_frames=None, n_usable=None) for scan in scans]
    return Graphs.from_array(stack, records, live)


def _has_fixed_diagonal(diagonal: np.ndarray) -> bool:
    """Tools write a region's connection with itself as 1, 0, NaN or infinity."""
    values = np.nan_to_num(diagonal, posinf=0)
    return bool(((values == 0) | (np.abs(values - 1) < 1e-3)).all())


def _are_fisher_z(edges: np.ndarray, diagonals: np.ndarray) -> bool:
    """Rounding or clipping may leave the z of a correlation of one finite. Counts are positive, and often zero."""
    if np.isposinf(diagonals).any():
        return True
    highest = np.fmax.reduce(edges, axis=None)
    if diagonals.size and diagonals.min() > max(highest, _LARGEST_Z / 2):
        return bool(highest < _LARGEST_Z and (np.ptp(diagonals) < 1e-3 or diagonals.min() > _LARGEST_Z))
    return bool(_has_fixed_diagonal(diagonals) and 1.001 < highest < _LARGEST_Z and ((edges < 0).any() or edges.all()))


def _warn_of_dead_regions(scans: Sequence[Scan], live: np.ndarray) -> None:
    index, region = np.argwhere(~live)[0]
    names = scans[index].region_names
    warnings.warn(
        f"{np.sum(~live.all(axis=1))} of {len(scans)} matrices have dead regions, which count as missing. "
        f"The first is region {repr(names[region]) if names else region} of {scans[index].name or f'scan {index}'}.",
        DeadRegionWarning,
        stacklevel=3,
    )
