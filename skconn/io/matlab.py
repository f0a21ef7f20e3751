"""Signals and matrices in MATLAB files, among them CONN's and DPABI's."""

import struct
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from skconn._utils.extras import needs_extra
from skconn.io import files
from skconn.io.columns import CONN_NUISANCE
from skconn.io.files import Content, NoSignalsError, check_size, expecting, name_key
from skconn.io.runs import space_frames

_CONN_VARIABLES = {"data", "Z", "names", "xyz", "source", "conditionweights", "data_sessions"}
_COMPRESSED = 15  # the type of a packed variable in version 7


def read_mat(path: Path) -> Content:
    """Read CONN's cells, DPABI's ``ROISignals``, or the one matrix in a MATLAB file. Nothing else is unpacked."""
    from scipy.io.matlab import matfile_version

    with expecting("a MATLAB file"):
        version = matfile_version(path)[0]
    if version == 2:
        with needs_extra("io"):
            import h5py  # noqa: F401
    with expecting("a MATLAB file"):
        variables = _read_hdf5(path) if version == 2 else _read_classic(path, is_packed=version == 1)
        if "names" in variables:
            return _conn_content(variables)
    if not variables:
        raise NoSignalsError("it holds no matrix of numbers outside a cell, struct or stack. Save one a file.")
    if len(variables) > 1:
        raise NoSignalsError(
            f"cannot tell which of the matrices {list(variables)} holds the signals. Name it ROISignals."
        )
    return Content(variables.popitem()[1])


def _wanted(shapes: dict[str, tuple[int, ...]], cells: Collection[str]) -> set[str]:
    if "names" in cells and ("data" in cells or "Z" in shapes):
        return _CONN_VARIABLES & set(shapes)
    matrices = {name for name, shape in shapes.items() if len(shape) == 2 and min(shape) > 1 and name not in cells}
    return {"ROISignals"} & matrices or matrices - {"names"}


def _read_classic(path: Path, is_packed: bool) -> dict[str, np.ndarray]:
    from scipy.io import loadmat, whosmat

    listed = whosmat(path)
    numeric = {name: shape for name, shape, kind in listed if kind not in ("char", "struct", "object")}
    wanted = _wanted(numeric, {name for name, _, kind in listed if kind == "cell"})
    check_size(sum(8 * np.prod(numeric[name], dtype=float) for name in wanted))
    if is_packed:
        _check_unpacked_size(path, [name in wanted for name, _, _ in listed])
    variables = loadmat(path, variable_names=list(wanted))
    return {name: variables[name] for name in numeric if name in wanted}


def _check_unpacked_size(path: Path, are_wanted: list[bool]) -> None:
    """A cell array's header does not say how much it holds, and SciPy would unpack it all."""
    total = 0
    with path.open("rb") as file:
        order = "<" if file.read(128).endswith(b"IM") else ">"
        for is_wanted in are_wanted:
            kind, size = struct.unpack(f"{order}II", file.read(8))
            if (end := file.tell() + size) > path.stat().st_size:
                raise EOFError("a variable ends after the file")
            if is_wanted:
                check_size(total + size)
                if kind == _COMPRESSED:
                    size = len(zlib.decompressobj().decompress(file.read(size), files.MAX_FILE_BYTES + 1))
                check_size(total := total + size)
            file.seek(end)


def _read_hdf5(path: Path) -> dict[str, np.ndarray]:
    """Read version 7.3 as SciPy reads the earlier ones."""
    import h5py

    total = 0

    def load(node: Any) -> np.ndarray:
        nonlocal total
        check_size(total := total + 8 * node.size)
        kind = node.attrs.get("MATLAB_class")
        if node.attrs.get("MATLAB_empty"):
            return np.empty((0, 0))
        if kind == b"char":
            return np.array(["".join(map(chr, node[()].ravel()))])
        if node.dtype.kind == "O":
            return np.frompyfunc(lambda reference: load(node.file[reference]), 1, 1)(node[()].T)
        return np.ascontiguousarray(node[()].T)

    with h5py.File(path) as file:
        nodes = {name: node for name, node in file.items() if isinstance(node, h5py.Dataset)}
        numeric = {name: node.shape for name, node in nodes.items() if node.attrs.get("MATLAB_class") != b"char"}
        wanted = _wanted(numeric, {name for name, node in nodes.items() if node.dtype.kind == "O"})
        return {name: load(nodes[name]) for name in sorted(wanted)}


def _conn_content(variables: dict[str, np.ndarray]) -> Content:
    """Keep the regions but not the tissues and covariates, with the condition's frames and the sessions' breaks."""
    names = ["".join(np.ravel(name)).strip() for name in variables["names"].flat]
    centres = np.full((len(names), 3), np.nan)
    for region, xyz in enumerate(variables.get("xyz", np.empty(0)).ravel()[: len(names)]):
        centres[region] = np.ravel(xyz) if xyz.size == 3 else np.nan
    located = np.isfinite(centres).all(axis=1)
    if "data" not in variables:
        return Content(variables["Z"][:, : len(names)], names, centres if located.all() else None)

    # Covariates follow the regions, and have neither a position nor a source.
    n_regions = max(int(np.flatnonzero(located).max(initial=-1)) + 1, np.size(variables.get("source", ()))) or len(
        names
    )
    series = variables["data"].ravel()
    regions = [
        region
        for region, name in enumerate(names[:n_regions])
        if not CONN_NUISANCE.fullmatch(name_key(name)) and (located[region] or series[region].shape[1] == 1)
    ]
    n_frames = max(map(len, series[regions]))
    check_size(8 * n_frames * len(regions))
    # A region's first dimension is its mean, and any others are principal components.
    signals = np.column_stack([s[:, 0] if s.size else np.full(n_frames, np.nan) for s in series[regions]]).astype(float)

    breaks = (
        np.diff(variables["data_sessions"].ravel()) != 0 if "data_sessions" in variables else np.zeros(n_frames - 1)
    )
    if "conditionweights" in variables:
        weights = [cell.ravel().astype(float) for cell in variables["conditionweights"].flat]
        signals[~(weights[0] > 0)] = np.nan
        # The fourth holds each frame's number in its session, or zero outside the condition.
        if len(weights) > 3 and (np.diff(weights[3]) == 1).any():
            breaks = breaks + ((np.diff(weights[3]) != 1) & (weights[3][1:] * weights[3][:-1] > 0))
    signals = space_frames(signals, 1 + (breaks > 0))
    return Content(signals, [names[k] for k in regions], centres[regions] if located[regions].all() else None)
