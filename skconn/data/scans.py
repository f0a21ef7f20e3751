"""The `Scan` container, and the record of a scan that its graph keeps."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from skconn.numerics.signals import live_regions, usable_frames

MAX_REGIONS = 2000
MIN_FRAMES = 8


class DeadRegionWarning(UserWarning):
    """Some regions are constant or all NaN, and count as missing."""


class AcquisitionWarning(UserWarning):
    """How the scans were acquired may explain a result."""


class _Named:
    name: str | None

    def title(self, index: int) -> str:
        """Return what a message calls this scan, given its place in the cohort."""
        return self.name or f"Scan {index}"


@dataclass(frozen=True, eq=False)
class Record(_Named):
    """All of a `Scan` but its signals."""

    region_names: Sequence[str] | None = field(default=None, repr=False)
    positions: np.ndarray | None = field(default=None, repr=False)
    tr: float | None = None
    subject: Hashable | None = None
    covariates: Mapping[str, Any] = field(default_factory=dict)
    atlas: str | None = None
    name: str | None = None
    networks: Sequence[str | None] | None = field(default=None, repr=False)
    n_frames: int | None = None
    n_usable: int | None = None
    checksum: int | None = field(default=None, repr=False)  # tells a subject's scans apart
    solution: Any = field(default=None, repr=False)  # the scan's own structure, which is costly to find again

    def with_solution(self, solution: Any) -> Record:
        return self if solution is None else replace(self, solution=solution)

    def of_regions(self, regions: np.ndarray) -> Record:
        """Return the record of a graph of some regions, given their indices."""
        names = self.region_names and tuple(np.array(self.region_names, object)[regions])
        networks = self.networks and tuple(np.array(self.networks, object)[regions])
        positions = None if self.positions is None else self.positions[regions]
        return replace(self, region_names=names, positions=positions, networks=networks)


@dataclass(frozen=True, eq=False)
class Scan(_Named):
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
    atlas : str, optional
        The atlas's name. A fitted estimator refuses scans that name another.
    name : str, optional
        What messages call the scan, such as its file.
    networks : sequence of str, optional
        Each region's network, for tables and figures.

    See Also
    --------
    skconn.inspection.name_regions : Take names, positions and networks from a table or an atlas.
    skconn.io.load_cohort : Read scans, with their subjects and covariates, from files.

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
    atlas: str | None = None
    name: str | None = None
    networks: Sequence[str | None] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        signals = _as_signals(self.signals)
        n_regions = signals.shape[1]
        object.__setattr__(self, "region_names", _interned(_as_names(self.region_names, self.signals, n_regions)))
        object.__setattr__(self, "signals", signals)
        object.__setattr__(self, "covariates", dict(self.covariates or {}))
        if self.positions is not None:
            positions = np.asarray(self.positions, dtype=float)
            if positions.shape != (n_regions, 3) or not np.isfinite(positions).all():
                raise ValueError(f"positions must be finite and of shape ({n_regions}, 3); got {positions.shape}.")
            object.__setattr__(self, "positions", positions)
        if self.networks is not None:
            if len(self.networks) != n_regions:
                raise ValueError(f"got {len(self.networks)} networks for {n_regions} regions.")
            object.__setattr__(self, "networks", _interned(tuple(self.networks)))
        if self.tr is not None and not 0 < self.tr < np.inf:
            raise ValueError(f"tr must be a positive number of seconds; got {self.tr}.")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.signals, dtype=dtype, copy=copy)

    @property
    def shape(self) -> tuple[int, ...]:
        """``(n_frames, n_regions)``."""
        return self.signals.shape

    @property
    def live(self) -> np.ndarray:
        """False for each dead region."""
        return live_regions(self.signals)

    @property
    def record(self) -> Record:
        """What the scan's graph keeps of it."""
        usable = np.flatnonzero(usable_frames(self.signals, live_regions(self.signals)))
        described = {name: value for name, value in vars(self).items() if name != "signals"}
        sample = self.signals[usable[:: len(usable) // 4 + 1]].astype(np.float32)
        checksum = int.from_bytes(blake2b(sample.tobytes(), digest_size=7).digest())
        return Record(**described, n_frames=len(self.signals), n_usable=len(usable), checksum=checksum)


@dataclass(frozen=True, eq=False)
class Matrix(Scan):
    """One of `Graphs` where a scan is expected. Its `signals` are its connectivity, with zeros for dead regions."""

    source: Record = field(default_factory=Record, repr=False)

    @property
    def live(self) -> np.ndarray:
        return np.asarray(self.signals.any(axis=0))

    @property
    def record(self) -> Record:
        return replace(
            self.source, **{name: value for name, value in vars(self).items() if name not in ("signals", "source")}
        )


type Scans = Sequence[Scan | ArrayLike] | np.ndarray


def as_scans(X: Scans) -> list[Scan]:
    """Return a cohort as `Scan` objects, without looking at the values."""
    if isinstance(X, str | Mapping) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise TypeError(f"X must be a list of scans or a 3-D array; got {type(X).__name__}.")
    if hasattr(X, "as_matrices"):
        return X.as_matrices()
    if len(shape := getattr(X, "shape", ())) == 2:
        raise ValueError(
            f"X must be a list of scans or a 3-D array; got one 2-D array of shape {shape}. For one scan, pass [X]."
        )
    scans = [_as_scan(*item) for item in enumerate(X if hasattr(X, "__len__") else np.asarray(X))]
    if not scans:
        raise ValueError("X holds no scans; at least one is needed.")
    return scans


def as_cohort(X: Any) -> list[Any]:
    """Return a `Scan` for each recording, or where `X` holds several atlases, a dict of them by atlas."""
    if not (isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)):
        return as_scans(X)
    if not any(isinstance(item, Mapping) for item in X):
        return as_scans(X)
    for index, item in enumerate(X):
        if not (isinstance(item, Mapping) and item):
            raise ValueError(f"Scan {index} is no mapping from atlas to scan, as others are. Give each every atlas.")
    return [{atlas: _as_scan(index, scan) for atlas, scan in item.items()} for index, item in enumerate(X)]


def in_atlas(X: Any, atlas: str | None = None) -> list[Scan]:
    """Return one atlas's scan of each recording, by default the first's. Plain scans are returned as they are."""
    cohort = as_cohort(X)
    if not isinstance(cohort[0], Mapping):
        return cohort
    return [_described(scans, next(iter(cohort[0])) if atlas is None else atlas) for scans in cohort]


def _described(scans: Mapping[str, Scan], atlas: str) -> Scan:
    """Return one atlas's scan with the subject and covariates that any of the recording's scans carries."""
    subject = next((scan.subject for scan in scans.values() if scan.subject is not None), None)
    covariates = {name: value for scan in [*scans.values(), scans[atlas]] for name, value in scan.covariates.items()}
    return replace(scans[atlas], subject=subject, covariates=covariates)


def numbered(cohort: Sequence[Any], indices: Iterable[int]) -> list[Any]:
    """Return some recordings of `as_cohort`, which messages will still count as the whole cohort does."""

    def named(item: Any, index: int) -> Any:
        if isinstance(item, Mapping):
            return {atlas: named(scan, index) for atlas, scan in item.items()}
        return replace(item, name=item.title(index))

    return [named(cohort[index], index) for index in indices]


def as_arrays(scans: Scans) -> list[np.ndarray]:
    """Return scans as the plain arrays that nilearn takes: without censored frames, and with zeros for NaN regions.

    Parameters
    ----------
    scans : list of scans

    Returns
    -------
    arrays : list of ndarray of shape (n_usable_frames, n_regions)

    See Also
    --------
    nilearn.connectome.ConnectivityMeasure : Takes these arrays.

    Examples
    --------
    >>> as_arrays([[[1, np.nan], [np.nan, np.nan], [2, np.nan]]])[0].tolist()
    [[1.0, 0.0], [2.0, 0.0]]
    """
    cohort = [scan.signals for scan in as_scans(scans)]
    return [np.nan_to_num(signals[usable_frames(signals, live_regions(signals))], copy=False) for signals in cohort]


def region_labels(estimator: Any) -> np.ndarray:
    """Return a fitted estimator's region names, or the regions' indices where they have none."""
    return getattr(estimator, "feature_names_in_", np.arange(estimator.n_features_in_))


def region_code(name: str) -> int | None:
    """Return the atlas's code in a header that is no more than that, such as ``#2001`` or AFNI's ``Mean_2001``."""
    match = re.fullmatch(r"(?:#|(?:NZ)?Mean_)?(\d+)", name.strip())
    return int(match[1]) if match else None


def _as_scan(index: int, scan: Any) -> Scan:
    if isinstance(scan, Mapping):
        raise ValueError(f"Scan {index} holds several atlases. Choose one, or put AtlasUnion around all else.")
    try:
        return scan if isinstance(scan, Scan) else Scan(scan)
    except (TypeError, ValueError) as error:
        raise type(error)(f"Scan {index}: {error}") from None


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


@lru_cache(maxsize=16)
def _interned(names: tuple | None) -> tuple | None:
    """Return one object for equal names, which a cohort's pickle or cache then holds once."""
    return names


def _as_names(names: Sequence[str] | None, signals: Any, n_regions: int) -> tuple[str, ...] | None:
    if names is None:
        names = getattr(signals, "columns", getattr(signals, "region_names", None))
        if names is None or list(names) == list(range(n_regions)):
            return None
    if len(names) != n_regions:
        raise ValueError(f"got {len(names)} region names for {n_regions} regions.")
    return tuple(map(str, names))
