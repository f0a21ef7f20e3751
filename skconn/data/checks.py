"""The one check of scans that every estimator runs."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from skconn.data.matrices import is_matrix, is_symmetric
from skconn.data.scans import (
    MAX_REGIONS,
    MIN_FRAMES,
    AcquisitionWarning,
    DeadRegionWarning,
    Matrix,
    Record,
    Scan,
    Scans,
    as_scans,
)
from skconn.numerics.signals import live_regions, looks_transposed, usable_frames, window_ends

# TRs within this share of each other are one protocol's, as 2.0 and 2.005 are.
TR_TOLERANCE = 0.05
# Fewer columns than this are regions, however alike their neighbours.
_FEWEST_REAL_FRAMES = 60


def check_scans(
    X: Scans, estimator: Any = None, *, reset: bool = True, n_lags: int = 0, takes_matrices: bool = False
) -> list[Scan]:
    """Check a cohort, and return it as `Scan` objects without copying float signals.

    With `reset`, record the regions, atlas and TRs on `estimator`; without, compare the scans with those. Only frames
    with `n_lags` usable frames before them count as usable. With `takes_matrices`, `Graphs` of correlations pass too.
    """
    scans = as_scans(X)
    are_matrices = any(isinstance(scan, Matrix) for scan in scans)
    _check_kind(are_matrices, takes_matrices, are_matrices if reset else estimator.saw_matrices_)
    n_regions = scans[0].shape[1] if reset else estimator.n_features_in_
    atlas, names = _expected(scans, estimator, reset)
    source = f"{scans[0].name or 'scan 0'} has" if reset else "fit saw"
    for index, scan in enumerate(scans):
        _check_atlas(scan.title(index), scan.atlas, atlas, reset)
        _check_width(scan.title(index), scan, n_regions, source)
        _check_names(scan.title(index), scan.region_names, names)
    if are_matrices:
        for index, scan in enumerate(scans):
            _check_correlations(scan.title(index), scan.signals)
    else:
        _check_series(scans, n_lags, reset)
    if reset and estimator is not None:
        estimator.n_features_in_, estimator.saw_matrices_ = n_regions, are_matrices
    _keep_or_compare(scans, estimator, reset)
    return scans


def check_descriptions(records: Sequence[Record], estimator: Any, *, reset: bool) -> None:
    """Record or compare the atlas, region names and TRs that graphs carry, as `check_scans` does."""
    atlas, names = _expected(records, estimator, reset)
    for index, record in enumerate(records):
        _check_atlas(record.title(index), record.atlas, atlas, reset)
        _check_names(record.title(index), record.region_names, names)
    _keep_or_compare(records, estimator, reset)


def _expected(scans: Sequence[Scan | Record], estimator: Any, reset: bool) -> tuple[str | None, Sequence[str] | None]:
    """Return the atlas and the regions' names: the first that the scans give, or those that fit saw."""
    if not reset:
        return estimator.atlas_, tuple(getattr(estimator, "feature_names_in_", ())) or None
    atlas = next((scan.atlas for scan in scans if scan.atlas), None)
    return atlas, next((scan.region_names for scan in scans if scan.region_names), None)


def _keep_or_compare(scans: Sequence[Scan | Record], estimator: Any, reset: bool) -> None:
    trs = np.unique([scan.tr for scan in scans if scan.tr])
    if not reset:
        _warn_of_other_tr(trs, estimator.trs_)
    elif estimator is not None:
        (estimator.atlas_, names), estimator.trs_ = _expected(scans, estimator, reset), trs
        vars(estimator).pop("feature_names_in_", None)
        if names:
            estimator.feature_names_in_ = np.array(names, dtype=object)


def _check_series(scans: list[Scan], n_lags: int, reset: bool) -> None:
    dead = {}
    for index, scan in enumerate(scans):
        _check_not_a_matrix(scan.title(index), scan.signals)
        live = live_regions(scan.signals)
        _check_values(scan.title(index), scan, live, n_lags)
        if not live.all():
            dead[index] = np.flatnonzero(~live)
    if reset:
        _check_orientation(scans)
    if dead:
        _warn_of_dead_regions(scans, dead)


def _region(scan: Scan, column: int) -> str:
    return repr(scan.region_names[column]) if scan.region_names else str(column)


def _check_atlas(title: str, atlas: str | None, expected: str | None, reset: bool) -> None:
    if atlas and expected and atlas.casefold() != expected.casefold():
        source = "others have" if reset else "fit saw"
        raise ValueError(f"{title} has the atlas {atlas!r}, but {source} {expected!r}. Use one atlas for all scans.")


def _check_width(title: str, scan: Scan, n_regions: int, source: str) -> None:
    n_frames, width = scan.shape
    transposed = "If it is transposed, pass it as (n_frames, n_regions)."
    if not 2 <= width <= MAX_REGIONS:
        raise ValueError(f"{title} has {width} regions; skconn takes 2 to {MAX_REGIONS}. {transposed}")
    if width != n_regions:
        mend = transposed if n_frames == n_regions else "Use one atlas, with missing regions as NaN columns."
        raise ValueError(f"{title} has {width} regions, but {source} {n_regions}. {mend}")


def _check_names(title: str, names: Sequence[str] | None, expected: Sequence[str] | None) -> None:
    if names == expected:
        return
    # Without names, regions go by their indices: a frame with those as its shuffled columns is out of order.
    indices = tuple(map(str, range(len(names or expected or ()))))
    given, reference = names or indices, expected or indices
    reordered = sorted(given) == sorted(reference)
    if given != reference and (reordered or (names and expected)):
        column = next(i for i, (got, wanted) in enumerate(zip(given, reference, strict=True)) if got != wanted)
        mend = "Put its columns in the same order as the others'." if reordered else "Use one atlas for all scans."
        raise ValueError(
            f"{title} has region {given[column]!r} in column {column}, where {reference[column]!r} is expected. {mend}"
        )


def _check_kind(are_matrices: bool, takes_matrices: bool, saw_matrices: bool) -> None:
    if are_matrices and not takes_matrices:
        raise ValueError(
            "These are connectivity matrices, and this model needs time series. Matrices go to FunctionalConnectivity, "
            "SignedGCNClassifier, SignedGCNRegressor and the edge tests."
        )
    if are_matrices != saw_matrices:
        given, seen = ("matrices", "time series")[:: 1 if are_matrices else -1]
        raise ValueError(f"These are {given}, but fit saw {seen}, whose features differ. Give {seen}, or fit again.")


def _check_correlations(title: str, matrix: np.ndarray) -> None:
    has_ones = np.allclose(matrix.diagonal(), matrix.any(axis=0), atol=1e-3)
    if not (has_ones and is_symmetric(matrix) and np.abs(matrix).max() < 1.001):
        raise ValueError(
            f"{title} is no matrix of correlations: symmetric, between -1 and 1, and with ones on its diagonal. For "
            "Fisher's z, use as_graphs(matrices, fisher_z=True); give other graphs straight to a predictor."
        )


def _check_not_a_matrix(title: str, signals: np.ndarray) -> None:
    if is_matrix(signals):
        raise ValueError(
            f"{title} is square, and symmetric or constant on its diagonal, so it is a connectivity matrix and not a "
            "time series. Pass the signals behind it, or wrap the matrices in skconn.as_graphs."
        )


def _check_orientation(scans: list[Scan]) -> None:
    """Scans that describe their regions are the right way round."""
    bare = [scan.signals for scan in scans if not scan.region_names and scan.positions is None]
    if looks_transposed([signals for signals in bare if signals.shape[1] >= _FEWEST_REAL_FRAMES]):
        raise ValueError(
            "The scans are smoother from column to column than from row to row, so they look transposed. Pass each as "
            "(n_frames, n_regions). If they are so already, name their regions: Scan(signals, region_names=...)."
        )


def _check_values(title: str, scan: Scan, live: np.ndarray, n_lags: int) -> None:
    signals = scan.signals
    if not np.isfinite(signals).all():
        missing = np.isnan(signals) & live
        invalid = np.isinf(signals) | (missing & (missing.sum(axis=1, keepdims=True) < live.sum()))
        if invalid.any():
            frame, column = np.argwhere(invalid)[0]
            raise ValueError(
                f"{title} has {'NaN' if missing[frame, column] else 'infinity'} at frame {frame}, region "
                f"{_region(scan, column)}. Set the whole frame to NaN to censor it, or the whole region to drop it."
            )
    n_usable = len(window_ends(usable_frames(signals, live), n_lags))
    if not live.any():
        raise ValueError(f"{title} has no usable frames: every region is constant or NaN. Leave it out.")
    if n_usable < MIN_FRAMES:
        windows = f" with {n_lags} usable before them" if n_lags else ""
        mend = f"Leave it out{', lower n_lags,' if n_lags > 1 else ''} or censor fewer frames."
        if len(signals) < min(MIN_FRAMES + n_lags, signals.shape[1]):
            mend = f"Its shape is {signals.shape}: if it is transposed, pass it as (n_frames, n_regions)."
        raise ValueError(f"{title} has {n_usable} usable frames{windows}; at least {MIN_FRAMES} are needed. {mend}")


def _warn_of_dead_regions(scans: list[Scan], dead: dict[int, np.ndarray]) -> None:
    index, columns = next(iter(dead.items()))
    warnings.warn(
        f"{len(dead)} of {len(scans)} scans have dead regions (constant or all NaN), which count as missing. "
        f"The first is region {_region(scans[index], columns[0])} of {scans[index].name or f'scan {index}'}.",
        DeadRegionWarning,
        stacklevel=5,
    )


def _warn_of_other_tr(trs: np.ndarray, fitted: np.ndarray) -> None:
    if len(fitted) and (others := [tr for tr in trs if not np.isclose(tr, fitted, rtol=TR_TOLERANCE).any()]):
        warnings.warn(
            f"Some scans have a TR of {others[0]:g} s, but fit saw {', '.join(f'{tr:g}' for tr in fitted[:10])} s. "
            "Connectivity, above all at a lag, changes with the TR, so check the model on labelled scans of this TR.",
            AcquisitionWarning,
            stacklevel=5,
        )
