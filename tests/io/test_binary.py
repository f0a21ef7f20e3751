from functools import partial

import h5py
import numpy as np
import pytest
from nibabel import cifti2
from numpy.testing import assert_array_equal
from scipy.io import savemat

from skconn.io import files, read_scan

SIGNALS = np.random.default_rng(0).normal(size=(20, 2))


def cell(*items):
    cells = np.empty((1, len(items)), object)
    for index, item in enumerate(items):
        cells[0, index] = item
    return cells


def save_cifti(path, first_axis):
    affine = np.array([[2, 0, 0, -10], [0, 2, 0, 0], [0, 0, 2, 5], [0, 0, 0, 1]])
    parcels = [
        (name, cifti2.BrainModelAxis("thalamus_left", np.array(voxels), affine=affine, volume_shape=(4, 4, 4)))
        for name, voxels in {"front": [[0, 0, 0], [2, 0, 0]], "back": [[3, 3, 3]]}.items()
    ]
    cifti2.Cifti2Image(SIGNALS, (first_axis, cifti2.ParcelsAxis.from_brain_models(parcels))).to_filename(path)


def save_hdf5_mat(path, variables):
    """As MATLAB's -v7.3 does: transposed, with cells as references and text as UTF-16."""

    def write(group, name, value):
        kind = "char" if isinstance(value, str) else "cell" if value.dtype == object else "double"
        if kind == "cell":
            refs = group.file.require_group("#refs#")
            value = np.array([[write(refs, str(len(refs)), item).ref for item in value.flat]], h5py.ref_dtype)
        node = group.create_dataset(name, data=np.array([list(map(ord, value))], "u2").T if kind == "char" else value.T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "scan.npz": lambda path: np.savez_compressed(path, signals=SIGNALS, tr=2),
    "large.mat": lambda path: save_hdf5_mat(path, {"ts": SIGNALS, "note": "rest"}),
    "scan.npy": lambda path: np.save(path, SIGNALS),
    "ROISignals_01.mat": lambda path: savemat(path, {"ROISignals": SIGNALS, "other": np.eye(3)}),
    "scan.mat": lambda path: savemat(path, {"ts": SIGNALS, "tr": 2}, do_compression=True),
    "scan.ptseries.nii": lambda path: save_cifti(path, cifti2.SeriesAxis(0, 0.72, 20)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_whole_files_are_read_and_truncated_ones_named(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    assert_array_equal(read_scan(path).signals, SIGNALS)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=f"{name}: the file is truncated"):
        read_scan(path)


def test_transpose(tmp_path):
    np.save(tmp_path / "scan.npy", SIGNALS.T)
    assert_array_equal(read_scan(tmp_path / "scan.npy", transpose=True).signals, SIGNALS)


def test_cifti_names_positions_and_tr(tmp_path):
    path = tmp_path / "scan.ptseries.nii"
    WRITERS[path.name](path)
    scan = read_scan(path)
    assert (scan.region_names, scan.tr) == (("front", "back"), 0.72)
    assert_array_equal(scan.positions, [[-8, 0, 5], [-4, 6, 11]])


def test_conn_keeps_the_regions_and_the_conditions_frames(tmp_path):
    weights = np.r_[np.ones(8), np.zeros(4), np.ones(8)]
    variables = {
        "names": cell("Grey Matter", "White Matter", "CSF", "atlas.FP r", "atlas.FP l", "Effect of rest"),
        "data": cell(*np.ones((3, 20, 1)), SIGNALS[:, :1], SIGNALS[:, 1:], np.ones((20, 1))),
        "xyz": cell(*np.zeros((3, 3)), [26.0, 52, 8], [-25.0, 53, 8], []),
        "conditionweights": cell(weights[:, None], np.ones((20, 1))),
    }
    savemat(tmp_path / "ROI_Subject001_Condition001.mat", variables)
    scan = read_scan(tmp_path / "ROI_Subject001_Condition001.mat")
    assert scan.region_names == ("atlas.FP r", "atlas.FP l")
    assert_array_equal(scan.signals, np.where(weights[:, None], SIGNALS, np.nan))
    assert_array_equal(scan.positions, [[26, 52, 8], [-25, 53, 8]])


@pytest.mark.parametrize("save", [savemat, save_hdf5_mat])
@pytest.mark.parametrize(
    "breaks",
    [
        {"data_sessions": np.repeat([[1.0], [2.0]], [12, 8], axis=0)},
        {"conditionweights": cell(*np.ones((3, 20, 1)), np.r_[1:13.0, 1:9.0][:, None])},
    ],
)
def test_conn_sessions_and_covariates(tmp_path, save, breaks):
    variables = {
        "names": cell("seed", "target", "breathing"),
        "data": cell(SIGNALS[:, :1], SIGNALS[:, ::-1], np.ones((20, 1))),
        "xyz": cell(np.zeros((1, 3)), np.ones((1, 3)), np.full((1, 3), np.nan)),
    }
    save(tmp_path / "ROI_Subject001_Condition001.mat", variables | breaks)
    scan = read_scan(tmp_path / "ROI_Subject001_Condition001.mat")
    assert_array_equal(scan.signals, np.insert(SIGNALS, 12, np.nan, axis=0))
    assert (scan.region_names, scan.positions[:, 0].tolist()) == (("seed", "target"), [0, 1])


@pytest.mark.parametrize("save", [savemat, partial(savemat, do_compression=True), save_hdf5_mat])
def test_the_limit_applies_to_conns_signals_alone(tmp_path, monkeypatch, save):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    small, large = cell(SIGNALS[:, :1], SIGNALS[:, 1:]), cell(*np.zeros((2, 1000, 1)))
    save(tmp_path / "scan.mat", {"fbdata": large, "data": small, "names": cell("a", "b")})
    assert_array_equal(read_scan(tmp_path / "scan.mat").signals, SIGNALS)
    save(tmp_path / "scan.mat", {"data": large, "names": cell("a", "b")})
    with pytest.raises(ValueError, match="too large"):
        read_scan(tmp_path / "scan.mat")


def test_two_matrices_are_not_guessed_between(tmp_path):
    savemat(tmp_path / "scan.mat", {"raw": SIGNALS, "clean": SIGNALS})
    with pytest.raises(ValueError, match=r"\['raw', 'clean'\]"):
        read_scan(tmp_path / "scan.mat")


def test_compressed_mat_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    savemat(tmp_path / "scan.mat", {"ts": np.zeros((1000, 100))}, do_compression=True)
    with pytest.raises(ValueError, match="too large"):
        read_scan(tmp_path / "scan.mat")


def test_nothing_is_unpickled(tmp_path):
    class MakesFile:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "scan.npy", np.array([MakesFile()]))
    with pytest.raises(ValueError, match="pickled"):
        read_scan(tmp_path / "scan.npy")
    assert not (tmp_path / "unpickled").exists()
