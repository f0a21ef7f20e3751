"""Reading one recording, whatever wrote it."""

from pathlib import Path

import numpy as np

from skconn.data.matrices import is_matrix
from skconn.data.scans import Scan
from skconn.io.bids import CONFOUNDS, OUTLIERS, Companions
from skconn.io.binary import read_arrays, read_cifti
from skconn.io.columns import to_content
from skconn.io.files import Content, name_key, naming
from skconn.io.layouts import SUFFIXES, File, describe
from skconn.io.matlab import read_mat
from skconn.io.notes import Report
from skconn.io.runs import censor, censor_zeros
from skconn.io.text import read_table

_OTHER_FORMATS = {".nii", ".gii", ".pkl", ".pickle", ".joblib", ".h5", ".xls", ".xlsx", ".json"}


def read_scan(
    path: str | Path, *, transpose: bool = False, max_fd: float | None = None, confounds: str | Path | None = None
) -> Scan:
    """Read one scan's region signals.

    Parameters
    ----------
    path : str or Path
        A text table (``.1D``, ``.tsv``, ``.csv``, ``.txt``, ``.netts`` or no suffix, also gzipped), or a ``.mat``,
        ``.npy``, ``.npz`` or ``.ptseries.nii`` file, with at most 100 MB of signals.
    transpose : bool, default=False
        The file has a row a region and a column a frame. A ``.netts`` file always has.
    max_fd : float, optional
        Censor the frames whose framewise displacement is above so many millimetres.
    confounds : str or Path, optional
        The scan's fMRIPrep confounds file, for `max_fd`. By default, the one beside the scan.

    Returns
    -------
    Scan
        With the regions' names and positions, the atlas, the TR and the censored frames that the file, its name and
        the files beside it give.

    See Also
    --------
    load_cohort : Read many scans, or connectivity matrices, and match them with a table.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     _ = Path(folder, "scan.csv").write_text("left;right\\n0,5;1,5\\nn/a;n/a\\n-1,0;2,5\\n")
    ...     scan = read_scan(Path(folder, "scan.csv"))
    >>> scan.shape, scan.region_names
    ((3, 2), ('left', 'right'))
    """
    file, report = describe(Path(path), Path(path).name), Report()
    content = read_content(file, transpose)
    if is_matrix(content.values):
        raise ValueError(
            f"{path}: it holds a symmetric matrix or another of connectivity, and no time series. "
            "Read matrices with load_cohort."
        )
    content = with_time(content, file, Companions(), report, max_fd, confounds)
    report.warn()
    return Scan(content.values, content.names, content.positions, content.tr, atlas=file.atlas, name=file.name)


def read_content(file: File, transpose: bool) -> Content:
    """Read a file's regions, with frames as rows."""
    with naming(file.name):
        if file.suffix in _OTHER_FORMATS:
            raise ValueError(f"skconn reads region signals from {', '.join(SUFFIXES[:-1])} files, not {file.suffix}.")
        if file.suffix in (".npy", ".npz"):
            arrays = [file.array] if file.array is not None else [array for _, array in read_arrays(file.path)]
            if len(arrays) != 1:
                raise ValueError(f"it holds {len(arrays)} scans. Read it with load_cohort.")
            content = Content(arrays[0])
        elif file.suffix == ".mat":
            content = read_mat(file.path)
        elif file.suffix.endswith(".nii"):
            content = read_cifti(file.path)
        else:
            table = read_table(file.path)
            content = to_content(table.values, table.header, table.labels, transpose or file.layout.regions_as_rows)
            content, transpose = content._replace(n_empty=0 if transpose else table.n_empty), False
        if content.values.dtype.kind not in "fiub":
            raise ValueError(f"it holds {content.values.dtype} values, and signals must be real numbers.")
        # A file that names its regions also says which axis they are on.
        values = content.values.T.copy() if transpose and content.names is None else content.values
    return content._replace(values=values if values.dtype.kind == "f" else values.astype(float))


def with_time(
    content: Content,
    file: File,
    companions: Companions,
    report: Report,
    max_fd: float | None,
    confounds: str | Path | None = None,
) -> Content:
    """Add the TR, and censor the frames that are zero, that an outlier file lists or that moved too much."""
    signals = censor_zeros(content.values)
    if outliers := companions.find(file.path, file.stem, OUTLIERS):
        with naming(outliers):
            signals = censor(signals, np.nansum(read_table(outliers).values, axis=1) > 0, file.name)
    if max_fd is not None:
        if not max_fd > 0:
            raise ValueError(f"max_fd must be a positive number of millimetres; got {max_fd}.")
        if not (confounds := confounds or companions.find(file.path, file.stem, CONFOUNDS)):
            raise FileNotFoundError(f"Found no confounds file for {file.name}, which max_fd needs. Say where it is.")
        with naming(confounds):
            signals = _censor_motion(signals, Path(confounds), max_fd, file.name)
    elif confounds:
        raise ValueError("The confounds serve to censor by motion. Pass max_fd too.")
    fields = companions.sidecar(file.path, file.stem)
    if max_fd is None and fields.get("NumberOfVolumesDiscardedByMotionScrubbing"):
        report.tell("Frames were deleted at places that only the confounds tell, so pass max_fd", file.path.name)
    return content._replace(values=signals, tr=content.tr or fields.get("RepetitionTime"))


def _censor_motion(signals: np.ndarray, confounds: Path, max_fd: float, name: str) -> np.ndarray:
    values, header, *_ = read_table(confounds)
    columns = dict(zip(map(name_key, header or ()), values.T, strict=False))
    if (moved := columns.get("framewisedisplacement")) is None:
        raise ValueError("it has no column framewise_displacement.")
    # Pipelines often drop the first frames, before the signal is steady.
    n_unsteady = sum(column.startswith("nonsteadystateoutlier") for column in columns)
    if len(signals) not in (len(moved), np.sum(~(moved > max_fd))):
        moved = moved[n_unsteady:]
    return censor(signals, moved > max_fd, name)
