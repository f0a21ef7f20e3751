"""Signals and matrices in NumPy and CIFTI files."""

import math
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from skconn._utils.extras import needs_extra
from skconn.io.files import Content, NoSignalsError, check_size, expecting, name_key

_NUMPY = "a NumPy file of numbers; pickled objects are never loaded"
_ID_ARRAYS = {"id", "ids", "subject", "subjects", "subjectid", "subjectids", "participantid", "participantids"}
# An archive unpacks as a whole, so it may hold this many times the limit of one scan.
_ARCHIVE_LIMIT = 20


def read_arrays(path: Path) -> list[tuple[str | None, np.ndarray]]:
    """Return the 2-D arrays of a ``.npy`` or ``.npz`` file, each with its name or its subject's id if it has one."""
    with expecting(_NUMPY):
        if path.suffix.lower() == ".npy":
            # A map cannot unpickle, nor allocate more than the file holds.
            mapped = np.lib.format.open_memmap(path, mode="r")
            check_size(mapped.nbytes, len(mapped) if mapped.ndim == 3 else 1)
            arrays = {"arr_0": np.array(mapped)}
        else:
            with ZipFile(path) as archive:
                check_size(sum(member.file_size for member in archive.infolist()), _ARCHIVE_LIMIT)
            with np.load(path) as archive:
                arrays = dict(archive)
    stacks = {name: array for name, array in arrays.items() if array.ndim == 3}
    tables = {name: array for name, array in arrays.items() if array.ndim == 2 and array.dtype.kind in "fiu"}
    if len(stacks) > 1 or not (stacks or tables):
        raise NoSignalsError(
            f"it holds arrays of shapes { ({name: array.shape for name, array in arrays.items()}) }. Give one of "
            "(n_frames, n_regions) a scan, or one stack of (n_scans, n_frames, n_regions)."
        )
    found = [(None if name.startswith("arr_") else name, array) for name, array in tables.items()]
    for stack in stacks.values():
        ids = [ids for name, ids in arrays.items() if name_key(name) in _ID_ARRAYS and ids.shape == (len(stack),)]
        found = list(zip(ids[0].astype(str).tolist() if ids else [None] * len(stack), stack, strict=True))
    check_size(max((array.nbytes for _, array in found), default=0))
    return found


def read_cifti(path: Path) -> Content:
    """Read a CIFTI parcellated series or matrix."""
    with needs_extra("io"):
        from nibabel import cifti2

    with expecting("a CIFTI file"):
        image = cifti2.Cifti2Image.from_filename(path, mmap=False)
        rows, parcels = image.header.get_axis(0), image.header.get_axis(1)
    if not isinstance(rows, cifti2.SeriesAxis | cifti2.ParcelsAxis) or not isinstance(parcels, cifti2.ParcelsAxis):
        raise ValueError("it is no series of parcels. Make one with wb_command -cifti-parcellate.")
    check_size(math.prod(image.shape) * image.get_data_dtype().itemsize)
    with expecting("a CIFTI file"):
        values = image.get_fdata()
    positions = None
    if all(len(voxels) for voxels in parcels.voxels):
        centres = np.array([voxels.mean(axis=0) for voxels in parcels.voxels])
        positions = centres @ parcels.affine[:3, :3].T + parcels.affine[:3, 3]
    tr = float(rows.step) if isinstance(rows, cifti2.SeriesAxis) and rows.unit == "SECOND" and rows.step > 0 else None
    return Content(values, parcels.name.tolist(), positions, tr)
