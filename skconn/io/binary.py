"""Signals in NumPy, MATLAB and CIFTI files."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from skconn._utils.extras import needs_extra
from skconn.data.scans import Scan
from skconn.io.files import check_size

_CONN_NUISANCE = re.compile(
    r"(gr[ae]y matter|white matter|csf|realignment|scrubbing|effect of .*|qc_.*)", re.IGNORECASE
)


def read_npy(path: Path) -> Scan:
    """Read a NumPy array. Mapping it cannot unpickle, nor allocate more than the file holds."""
    with _reading("a .npy file of numbers; pickled objects are never loaded"):
        values = np.array(np.lib.format.open_memmap(path, mode="r"))
    return Scan(values)


def read_mat(path: Path) -> Scan:
    """Read CONN's cells, DPABI's ``ROISignals``, or the one matrix in a MATLAB file."""
    from scipy.io import loadmat, whosmat

    expected = "a MATLAB file of version 7 or lower; in MATLAB, save it with -v7"
    with _reading(expected):
        shapes = {name: shape for name, shape, _ in whosmat(path)}
    check_size(8 * sum(map(math.prod, shapes.values())))
    with _reading(expected):
        variables = loadmat(path)
    if {"data", "names"} <= shapes.keys() and variables["data"].dtype == object:
        with _reading("a CONN file with one cell a region in data, names and xyz"):
            return _conn_scan(variables)
    matrices = [name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1]
    if "ROISignals" not in shapes and len(matrices) != 1:
        raise ValueError(f"cannot tell which of the variables {list(shapes)} holds the signals. Name it ROISignals.")
    return Scan(variables["ROISignals" if "ROISignals" in shapes else matrices[0]])


def read_cifti(path: Path) -> Scan:
    """Read a CIFTI parcellated series."""
    with needs_extra("io"):
        from nibabel import cifti2

    with _reading("a CIFTI file"):
        image = cifti2.Cifti2Image.from_filename(path, mmap=False)
        frames, parcels = image.header.get_axis(0), image.header.get_axis(1)
    if not isinstance(frames, cifti2.SeriesAxis) or not isinstance(parcels, cifti2.ParcelsAxis):
        raise ValueError("it is no series of parcels. Make one with wb_command -cifti-parcellate.")
    check_size(math.prod(image.shape) * image.get_data_dtype().itemsize)
    with _reading("a CIFTI file"):
        signals = image.get_fdata()
    positions = None
    if all(len(voxels) for voxels in parcels.voxels):
        centres = np.array([voxels.mean(axis=0) for voxels in parcels.voxels])
        positions = centres @ parcels.affine[:3, :3].T + parcels.affine[:3, 3]
    tr = float(frames.step) if frames.unit == "SECOND" and frames.step > 0 else None
    return Scan(signals, region_names=parcels.name, positions=positions, tr=tr)


@contextmanager
def _reading(expected: str) -> Iterator[None]:
    """These libraries raise a dozen kinds of error on a damaged file."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"the file is truncated or damaged, or is not {expected} ({error}).") from None


def _conn_scan(variables: dict[str, Any]) -> Scan:
    """Keep the regions but not the tissues and covariates, and censor the frames outside the condition."""
    names = [str(np.ravel(name)[0]).strip() for name in variables["names"].flat]
    series = variables["data"].ravel()
    regions = [i for i, name in enumerate(names) if series[i].shape[1] == 1 and not _CONN_NUISANCE.fullmatch(name)]
    signals = np.hstack(list(series[regions])).astype(float)
    if "conditionweights" in variables:
        signals[variables["conditionweights"].flat[0].ravel() <= 0] = np.nan
    centres = [np.ravel(xyz) for xyz in variables["xyz"].ravel()[regions]] if "xyz" in variables else []
    located = centres and all(xyz.shape == (3,) and np.isfinite(xyz).all() for xyz in centres)
    return Scan(signals, region_names=[names[i] for i in regions], positions=np.array(centres) if located else None)
