"""Reading one scan, whatever wrote it."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from skconn.data.scans import Scan
from skconn.io.binary import read_cifti, read_mat, read_npy
from skconn.io.files import check_size, naming
from skconn.io.text import read_text_scan

# Where a tool writes a scan in two formats, the cohort loader takes the one that comes first here.
SUFFIXES = (".tsv", ".mat", ".npy", ".ptseries.nii", ".1d", ".csv", ".txt", "")

_SUFFIX = re.compile(r"(\.ptseries\.nii|\.(?:1d|[a-z]\w*))??(?:\.gz)?$", re.IGNORECASE)
_BINARY_READERS = {".npy": read_npy, ".mat": read_mat, ".ptseries.nii": read_cifti}
_OTHER_FORMATS = {".nii", ".gii", ".npz", ".pkl", ".pickle", ".joblib", ".h5", ".xls", ".xlsx", ".json"}


def read_scan(path: str | Path, *, transpose: bool = False) -> Scan:
    """Read one scan's region signals.

    Parameters
    ----------
    path : str or Path
        A text table (``.1D``, ``.tsv``, ``.csv``, ``.txt`` or no suffix, also gzipped), or a ``.mat``, ``.npy`` or
        ``.ptseries.nii`` file, of at most 100 MB.
    transpose : bool, default=False
        The file has a row a region and a column a frame.

    Returns
    -------
    Scan
        With the region names and positions that the file has, and the TR from it or from its JSON sidecar.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "scan.csv").write_text("left;right\\n0,5;1,5\\nn/a;n/a\\n-1,0;2,5\\n")
    ...     scan = read_scan(Path(folder, "scan.csv"))
    >>> scan.shape, scan.region_names
    ((3, 2), ('left', 'right'))
    """
    path = Path(path)
    stem, suffix = split_suffix(path.name)
    with naming(path):
        check_size(path.stat().st_size)
        if suffix in _OTHER_FORMATS:
            raise ValueError(f"skconn reads region signals from {', '.join(SUFFIXES[:-1])} files, not from {suffix}.")
        if suffix not in _BINARY_READERS:
            scan = read_text_scan(path, transpose)
        else:
            scan = _BINARY_READERS[suffix](path)
            # A file that names its regions also says which axis they are on.
            if transpose and scan.region_names is None:
                scan = Scan(scan.signals.T.copy())
        _check_is_series(scan.signals)
    tr = scan.tr or _sidecar_tr(path.parent, stem)
    atlas = re.search(r"(?:_atlas-|_seg-|_rois_)([^_]+)", stem)
    return replace(scan, tr=tr, atlas=atlas[1] if atlas else None, name=str(path))


def split_suffix(name: str) -> tuple[str, str]:
    """Return a file's stem, and its suffix in lower case and without ``.gz``."""
    stem, suffix, *_ = _SUFFIX.split(name, maxsplit=1)
    return stem, (suffix or "").lower()


def _check_is_series(signals: np.ndarray) -> None:
    n_frames, n_regions = signals.shape
    if n_frames == n_regions > 4 and np.allclose(signals, signals.T, atol=0, equal_nan=True):
        raise ValueError("it holds a symmetric matrix, such as of correlations. Give the region time series.")


def _sidecar_tr(folder: Path, stem: str) -> float | None:
    # giga_connectome's atlases share one sidecar.
    for name in dict.fromkeys([stem, re.sub(r"_(seg|atlas)-[^_]+", "", stem)]):
        if (sidecar := folder / f"{name}.json").is_file():
            with naming(sidecar):
                check_size(sidecar.stat().st_size)
                fields = json.loads(sidecar.read_bytes())
            return _tr_from_fields(fields, is_halfpipe="_feature-" in stem) if isinstance(fields, dict) else None
    return None


def _tr_from_fields(fields: dict, is_halfpipe: bool) -> float | None:
    positive = {key: value for key, value in fields.items() if isinstance(value, int | float) and 0 < value < np.inf}
    if "RepetitionTime" in positive:
        return float(positive["RepetitionTime"])
    if "SamplingFrequency" in positive:
        # HALFpipe stores the TR under this name.
        return float(positive["SamplingFrequency"]) ** (1 if is_halfpipe else -1)
    return None
