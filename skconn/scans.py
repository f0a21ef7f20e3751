"""The `Scan` container, and the one check of input that every estimator runs."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skconn.signals import live_regions, usable_frames, window_ends

MAX_REGIONS = 2000
MIN_FRAMES = 8


class DeadRegionWarning(UserWarning):
    """Some regions are constant or all NaN, and become isolated nodes."""


@dataclass(frozen=True, eq=False)
class Scan:
    """One scan's region signals, with what belongs to that scan alone.

    Parameters
    ----------
    signals : array-like or DataFrame of shape (n_frames, n_regions)
        An all-NaN row is a censored frame. A constant or all-NaN column is a dead region.
    region_names : sequence of str, optional
        By default, a DataFrame's column names.
    positions : array-like of shape (n_regions, 3), optional
        Region centres in MNI millimetres.
    tr : float, optional
        Seconds between frames.
    subject : hashable, optional
        Scans of one subject stay together in inner folds.
    covariates : mapping, optional
        Site, motion, age and the like, by name.

    Examples
    --------
    >>> import numpy as np
    >>> scan = Scan(np.zeros((100, 2)), region_names=["left", "right"], tr=2.0)
    >>> np.asarray(scan).shape
    (100, 2)
    """

    signals: np.ndarray = field(repr=False)
    region_names: Sequence[str] | None = field(default=None, repr=False)
    positions: np.ndarray | None = field(default=None, repr=False)
    tr: float | None = None
    subject: Hashable | None = None
    covariates: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        signals = _as_signals(self.signals)
        n_regions = signals.shape[1]
        object.__setattr__(self, "region_names", _as_names(self.region_names, self.signals, n_regions))
        object.__setattr__(self, "signals", signals)
        object.__setattr__(self, "covariates", dict(self.covariates or {}))
        if self.positions is not None:
            positions = np.asarray(self.positions, dtype=float)
            if positions.shape != (n_regions, 3) or not np.isfinite(positions).all():
                raise ValueError(f"positions must be finite and of shape ({n_regions}, 3); got {positions.shape}.")
            object.__setattr__(self, "positions", positions)
        if self.tr is not None and not 0 < self.tr < np.inf:
            raise ValueError(f"tr must be a positive number of seconds; got {self.tr}.")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.signals, dtype=dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        """``(n_frames, n_regions)``."""
        return self.signals.shape


Scans: TypeAlias = Sequence[Scan | ArrayLike] | np.ndarray


def check_scans(X: Scans, estimator: Any = None, *, reset: bool = True, n_lags: int = 0) -> list[Scan]:
    """Check a cohort, and return it as `Scan` objects without copying float signals.

    With `reset`, record ``n_features_in_`` and any region names (``feature_names_in_``) on `estimator`;
    without, compare the scans with those. Only frames with `n_lags` usable frames before them count as usable.
    """
    scans = as_scans(X)
    if reset:
        n_regions = scans[0].shape[1]
        names = next((scan.region_names for scan in scans if scan.region_names), None)
    else:
        n_regions = estimator.n_features_in_
        names = tuple(getattr(estimator, "feature_names_in_", ())) or None

    dead = {}
    for index, scan in enumerate(scans):
        _check_width(index, scan, n_regions, "scan 0 has" if reset else "fit saw")
        _check_names(index, scan.region_names, names)
        live = live_regions(scan.signals)
        _check_values(index, scan, live, n_lags)
        if not live.all():
            dead[index] = np.flatnonzero(~live)
    if dead:
        _warn_of_dead_regions(scans, dead)

    if reset and estimator is not None:
        record_regions(estimator, n_regions, names)
    return scans


def record_regions(estimator: Any, n_regions: int, names: Sequence[str] | None) -> None:
    """Set an estimator's ``n_features_in_``, and its ``feature_names_in_`` where regions have names."""
    estimator.n_features_in_ = n_regions
    vars(estimator).pop("feature_names_in_", None)
    if names:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def as_scans(X: Scans) -> list[Scan]:
    """Return a cohort as `Scan` objects, without looking at the values."""
    if isinstance(X, str | Mapping) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise TypeError(f"X must be a list of scans or a 3-D array; got {type(X).__name__}.")
    if len(shape := getattr(X, "shape", ())) == 2:
        raise ValueError(
            f"X must be a list of scans or a 3-D array; got one 2-D array of shape {shape}. For one scan, pass [X]."
        )
    scans = []
    scan: Any
    for index, scan in enumerate(X if hasattr(X, "__len__") else np.asarray(X)):
        try:
            scans.append(scan if isinstance(scan, Scan) else Scan(scan))
        except (TypeError, ValueError) as error:
            raise type(error)(f"Scan {index}: {error}") from None
    if not scans:
        raise ValueError("X holds no scans; at least one is needed.")
    return scans


def subject_groups(scans: Sequence[Scan]) -> np.ndarray | None:
    """Return one integer a subject, or None where no two scans are known to share one."""
    codes: dict[Hashable, int] = {}
    keys = [object() if scan.subject is None else scan.subject for scan in scans]
    groups = np.array([codes.setdefault(key, len(codes)) for key in keys])
    return groups if len(codes) < len(scans) else None


def region_labels(estimator: Any) -> np.ndarray:
    """Return a fitted estimator's region names, or the regions' indices where they have none."""
    return getattr(estimator, "feature_names_in_", np.arange(estimator.n_features_in_))


def _as_signals(values: Any) -> np.ndarray:
    if isinstance(values, str) or hasattr(values, "__fspath__"):
        raise TypeError(f"expected signals, got the path {values!r}. Read it with skconn.io.read_scan.")
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    signals = np.asarray(values)
    if signals.dtype.kind == "c":
        raise ValueError("Complex data not supported; signals must be real numbers.")
    if signals.dtype.kind != "f":
        signals = values.to_numpy(float, na_value=np.nan) if hasattr(values, "to_numpy") else signals.astype(float)
    if signals.ndim != 2 or not len(signals):
        raise ValueError(f"signals must be of shape (n_frames, n_regions); got {signals.shape}.")
    return signals


def _as_names(names: Sequence[str] | None, signals: Any, n_regions: int) -> tuple[str, ...] | None:
    if names is None:
        names = getattr(signals, "columns", getattr(signals, "region_names", None))
        if names is None or list(names) == list(range(n_regions)):
            return None
    if len(names) != n_regions:
        raise ValueError(f"got {len(names)} region names for {n_regions} regions.")
    return tuple(map(str, names))


def _region(scan: Scan, column: int) -> str:
    return repr(scan.region_names[column]) if scan.region_names else str(column)


def _check_width(index: int, scan: Scan, n_regions: int, source: str) -> None:
    n_frames, width = scan.shape
    transposed = "If it is transposed, pass it as (n_frames, n_regions)."
    if not 2 <= width <= MAX_REGIONS:
        raise ValueError(f"Scan {index} has {width} regions; skconn takes 2 to {MAX_REGIONS}. {transposed}")
    if width != n_regions:
        mend = transposed if n_frames == n_regions else "Use one atlas, with missing regions as NaN columns."
        raise ValueError(f"Scan {index} has {width} regions, but {source} {n_regions}. {mend}")


def _check_names(index: int, names: Sequence[str] | None, expected: Sequence[str] | None) -> None:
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
            f"Scan {index} has region {given[column]!r} in column {column}, "
            f"where {reference[column]!r} is expected. {mend}"
        )


def _check_values(index: int, scan: Scan, live: np.ndarray, n_lags: int) -> None:
    signals = scan.signals
    if not np.isfinite(signals).all():
        missing = np.isnan(signals) & live
        invalid = np.isinf(signals) | (missing & (missing.sum(axis=1, keepdims=True) < live.sum()))
        if invalid.any():
            frame, column = np.argwhere(invalid)[0]
            raise ValueError(
                f"Scan {index} has {'NaN' if missing[frame, column] else 'infinity'} at frame {frame}, region "
                f"{_region(scan, column)}. Set the whole frame to NaN to censor it, or the whole region to drop it."
            )
    n_usable = len(window_ends(usable_frames(signals, live), n_lags))
    if not live.any():
        raise ValueError(f"Scan {index} has no usable frames: every region is constant or NaN. Leave it out.")
    if n_usable < MIN_FRAMES:
        windows = f" with {n_lags} usable before them" if n_lags else ""
        raise ValueError(
            f"Scan {index} has {n_usable} usable frames{windows}; at least {MIN_FRAMES} are needed. "
            f"Leave it out{', lower n_lags,' if n_lags > 1 else ''} or censor fewer frames."
        )


def _warn_of_dead_regions(scans: list[Scan], dead: dict[int, np.ndarray]) -> None:
    index, columns = next(iter(dead.items()))
    warnings.warn(
        f"{len(dead)} of {len(scans)} scans have dead regions (constant or all NaN), which become isolated nodes. "
        f"The first is region {_region(scans[index], columns[0])} of scan {index}.",
        DeadRegionWarning,
        stacklevel=4,
    )
