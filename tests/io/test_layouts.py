"""Whole folders, as each tool writes them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from skconn import DeadRegionWarning, Graphs, as_graphs
from skconn.io import CohortWarning, load_cohort, read_scan

pytestmark = pytest.mark.filterwarnings("error::skconn.io.CohortWarning")

NAMES = list("abcde")
STACK = np.random.default_rng(0).normal(size=(12, 30, 5)).round(5)
MATRICES = np.array([np.corrcoef(signals.T) for signals in STACK])
TABLE = pd.DataFrame({"id": ["01", "02"], "group": ["patient", "control"]})


def write(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".mat":
        savemat(path, {"values": values})
    elif path.suffix == ".nii":
        parts = [(name, cifti2.BrainModelAxis.from_surface([k], 9, "cortex_left")) for k, name in enumerate(NAMES)]
        parcels = cifti2.ParcelsAxis.from_brain_models(parts)
        rows = parcels if ".pconn" in path.name else cifti2.SeriesAxis(0, 2, len(values))
        cifti2.Cifti2Image(values, (rows, parcels)).to_filename(path)
    else:
        frame = pd.DataFrame(values, columns=NAMES) if isinstance(values, np.ndarray) else pd.DataFrame(values)
        frame.to_csv(path, sep="\t", index=False, na_rep="n/a")


@pytest.fixture
def load(tmp_path):
    """Write the k-th of STACK under the k-th name, and load the folder."""

    def load(names=(), *args, **options):
        for name, signals in zip(names, STACK, strict=False):
            write(tmp_path / name, signals)
        return load_cohort(tmp_path, *args, **options)

    return load


def numbers(scans):
    return [np.abs(STACK[:, 0, 0] - scan.signals[0, 0]).argmin() for scan in scans]


XCPD = "sub-01/func/sub-01_task-rest_{}_timeseries.{}"
# The files, those that are read, and their subjects.
FOLDERS = {
    "XCP-D": (
        [
            XCPD.format("run-1_space-fsLR_atlas-Gordon_stat-mean", "tsv"),
            XCPD.format("run-2_space-fsLR_atlas-Gordon_stat-mean", "tsv"),
            XCPD.format("run-1_space-fsLR_atlas-Gordon_den-91k_stat-mean", "ptseries.nii"),
            XCPD.format("space-fsLR_atlas-Gordon_stat-mean", "tsv"),
            XCPD.format("space-fsLR_atlas-Gordon_den-91k_stat-mean", "ptseries.nii"),
            "sub-01/func/sub-01_task-rest_atlas-Gordon_stat-pearsoncorrelation_relmat.tsv",
            "sub-01/func/sub-01_task-rest_atlas-Gordon_stat-reho_bold.tsv",
            "sub-02/func/sub-02_task-rest_space-fsLR_atlas-Gordon_stat-mean_timeseries.tsv",
        ],
        [0, 1, 7],
        ["sub-01", "sub-01", "sub-02"],
    ),
    "XCP-D without run 1": (
        [XCPD.format(f"{run}atlas-x_stat-mean", "tsv") for run in ("", "run-2_", "run-3_")],
        [1, 2],
        ["sub-01"] * 2,
    ),
    "run 1 without a number": (["7.txt", "7_run2.txt", "8_scan1.txt", "8_run1.txt"], [0, 1, 3, 2], list("7788")),
    "CONN": (
        [
            "results/preprocessing/ROI_Subject001_Condition000.mat",
            "results/preprocessing/ROI_Subject001_Condition001.mat",
            "results/firstlevel/SBC/resultsROI_Subject001_Condition001.mat",
            "data/ROI_Subject001_Session001.mat",
            "data/COV_Subject001_Session001.mat",
        ],
        [0],
        ["Subject001"],
    ),
    "DPABI": (
        [
            "Results/ROISignals_FunImgARCWF/ROISignals_Sub_01.mat",
            "Results/ROISignals_FunImgARCWF/ROISignals_Sub_01.txt",
            "Results/ROISignals_FunImgARCWF/ROICorrelation_FisherZ_Sub_01.txt",
            "S2_Results/S2_ROISignals_FunImgARCWF/ROISignals_Sub_01.mat",
        ],
        [0, 3],
        ["Sub_01"] * 2,
    ),
    "ADHD-200": (
        [f"0010001/{kind}nwmrda0010001_session_1_rest_{run}_aal_TCs.1D" for kind in ("s", "sf") for run in (1, 2)]
        + ["0010002/sfnwmrda0010002_session_1_rest_1_aal_TCs.1D"],
        [2, 3, 4],
        ["0010001", "0010001", "0010002"],
    ),
    "ABIDE": (["UM_1_0050272_rois_ho.1D", "subject_IDs.txt"], [0], ["UM_1_0050272"]),
    "HCP": (
        [
            f"{subject}/MNINonLinear/Results/rfMRI_REST1_{way}/rfMRI_REST1_{way}_Atlas_hp2000_clean.ptseries.nii"
            for subject in (100307, 100408)
            for way in ("LR", "RL")
        ],
        [0, 1, 2, 3],
        ["100307", "100307", "100408", "100408"],
    ),
    "plain": (
        [
            "7_REST1_LR.txt",
            "7_REST1_RL.txt",
            "post/8.txt",
            "pre/8.txt",
            "subj9_movie.txt",
            "subj9_rest.txt",
            "dwi/7.txt",
        ],
        [0, 1, 2, 3, 4, 5],
        ["7", "7", "8", "8", "subj9", "subj9"],
    ),
}


@pytest.mark.parametrize("tool", FOLDERS)
def test_each_recording_is_read_once_as_its_subjects(load, tmp_path, tool):
    names, read, subjects = FOLDERS[tool]
    cohort = load(names)
    assert (numbers(cohort.scans), cohort.groups.tolist()) == (read, subjects)
    assert {*cohort.paths, *cohort.skipped} == {tmp_path / name for name in names}


@pytest.mark.parametrize(
    ("pattern", "choices"),
    [
        ("sub-01_reg-{}_desc-Mean_timeseries.1D", ["36Parameter", "aCompCor"]),
        ("sub-01_desc-{}_timeseries.tsv", ["denoiseSimple", "denoiseSimple+gsr"]),
        ("cpac/{}/rois_ho/NYU_0050001_rois_ho.1D", ["filt_global", "nofilt_global"]),
        ("Results/ROISignals_{}/ROISignals_01.txt", ["FunImgARCWF", "FunImgARglobalCWF"]),
        ("{}/sub-01/func/sub-01_timeseries.tsv", ["xcp_d", "xcp_d_strict"]),
        ("ROI_Subject001_{}.mat", ["Condition001", "Condition002"]),
        ("s01_{}.txt", ["denoised", "raw"]),
    ],
)
def test_two_pipelines_stop_the_load_until_one_is_chosen(load, pattern, choices):
    with pytest.raises(ValueError, match="pipeline") as caught:
        load([pattern.format(choice) for choice in choices])
    for number, choice in enumerate(choices):
        assert choice in str(caught.value)
        assert numbers(load(pipeline=choice).scans) == [number]
    assert numbers(load(pipeline=choices).scans) == [0, 1]


def test_numbered_folders_of_one_person_are_sessions(load):
    names = ["01/T1/bold.txt", "01/T2/bold.txt", "02/T1/bold.txt", "02/T2/bold.txt"]
    assert load(names, TABLE).groups.tolist() == ["01", "01", "02", "02"]


def test_atlases_are_chosen_or_combined(load):
    names = ["sub-01_atlas-AAL_timeseries.tsv", "sub-01_seg-ho_timeseries.tsv", "sub-02_atlas-AAL_timeseries.tsv"]
    with pytest.raises(ValueError, match=r"2 atlases: AAL, ho\. Choose with atlas="):
        load(names)
    assert [(scan.atlas, scan.name.rpartition("/")[2]) for scan in load(atlas="aal").scans] == [
        ("AAL", n) for n in names[::2]
    ]
    with pytest.warns(CohortWarning, match="sub-02.*lacks the atlas ho"):
        cohort = load((), TABLE, "group", atlas=["aal", "ho"])
    (scans,) = cohort.scans
    assert (list(scans), numbers(scans.values()), cohort.labels.tolist()) == (["aal", "ho"], [0, 1], ["patient"])


def test_any_word_can_name_an_atlas(load):
    cohort = load(["mine/01.txt", "yours/01.txt"], TABLE[:1], atlas=["yours", "mine"])
    assert numbers(cohort.scans[0].values()) == [1, 0]


@pytest.mark.parametrize(
    "names",
    [
        ["dr_stage1_subject00000.txt", "dr_stage1_subject00001.txt"],
        ["ROI_Subject001_Condition000.mat", "ROI_Subject002_Condition000.mat"],
        ["stack.npy"],
        ["arrays.npz"],
    ],
)
def test_a_position_is_no_id(load, tmp_path, tmp_path_factory, names):
    if len(names) == 1:
        np.save(tmp_path / names[0], STACK[:2]) if ".npy" in names[0] else np.savez(tmp_path / names[0], *STACK[:2])
    with pytest.raises(ValueError, match="which is no id"):
        load(names if len(names) > 1 else (), TABLE, "group")
    assert numbers(load((), TABLE, order="table").scans) == [0, 1]
    inputs = tmp_path_factory.mktemp("lists") / "inputs.txt"
    inputs.write_text("/study/02/rest.feat/func.nii.gz\n/study/01/rest.feat/func.nii.gz\n")
    for order in (["02", "sub-01"], inputs):
        cohort = load((), TABLE, "group", order=order)
        assert (numbers(cohort.scans), cohort.labels.tolist()) == ([1, 0], ["patient", "control"])
    assert load((), order=["01", "01"]).groups.tolist() == ["01", "01"]
    with pytest.raises(ValueError, match="numbered for 2 inputs, but the table has 1"):
        load((), TABLE[:1], order="table")


@pytest.mark.parametrize("arrays", [{"sub-02": STACK[0], "sub-01": STACK[1]}, {"X": STACK[:2], "subjects": [2, 1]}])
def test_an_archive_names_its_subjects(load, tmp_path, arrays):
    np.savez(tmp_path / "all.npz", **arrays)
    assert numbers(load((), TABLE).scans) == [1, 0]


def test_a_persons_archive_gives_its_signals_alone(load, tmp_path):
    np.savez(tmp_path / "01.npz", signals=STACK[0], confounds=STACK[1])
    assert numbers(load((), TABLE[:1]).scans) == [0]
    np.savez(tmp_path / "01.npz", raw=STACK[0], clean=STACK[1])
    with pytest.raises(ValueError, match=r"which of the arrays \['raw', 'clean'\]"):
        load()


OUTLIERS = np.isin(np.arange(30), [4, 5, 17])
CENSORED = np.where(OUTLIERS[:, None], np.nan, STACK[0])


@pytest.mark.parametrize("signals", [STACK[0], STACK[0][~OUTLIERS]], ids=["interpolated", "deleted"])
def test_outliers_are_censored(load, tmp_path, signals):
    write(scan := tmp_path / XCPD.format("run-1_atlas-x", "tsv"), signals)
    for run, outliers in [(1, OUTLIERS), (2, ~OUTLIERS)]:
        write(scan.with_name(f"sub-01_task-rest_run-{run}_outliers.tsv"), {"framewise_displacement": 1 * outliers})
    assert_array_equal(load().scans[0], CENSORED)
    assert_array_equal(read_scan(scan), CENSORED)
    write(scan, signals[1:])
    with pytest.raises(ValueError, match=r"outliers\.tsv: it describes 30 frames"):
        load()


@pytest.mark.parametrize("n_unsteady", [0, 2])
@pytest.mark.parametrize("signals", [STACK[0], STACK[0][~OUTLIERS]], ids=["whole", "scrubbed"])
def test_censoring_by_framewise_displacement(load, tmp_path, tmp_path_factory, signals, n_unsteady):
    write(scan := tmp_path / XCPD.format("run-01_desc-x", "tsv"), signals)
    with pytest.raises(FileNotFoundError, match="no confounds file"):
        load(max_fd=0.5)
    moved = np.r_[[np.nan] * n_unsteady, np.where(OUTLIERS, 0.6, 0.5)]
    columns = {f"non_steady_state_outlier0{k}": np.eye(len(moved))[k] for k in range(n_unsteady)}
    fmriprep = tmp_path_factory.mktemp("fmriprep")
    write(
        confounds := fmriprep / XCPD.format("run-1_desc-confounds", "tsv"), columns | {"framewise_displacement": moved}
    )
    assert_array_equal(load(max_fd=0.5, fmriprep=fmriprep).scans[0], CENSORED)
    assert_array_equal(read_scan(scan, max_fd=0.5, confounds=confounds), CENSORED)


def test_sidecars_are_inherited_and_tell_of_deleted_frames(load, tmp_path):
    (tmp_path / "task-rest_timeseries.json").write_text(json.dumps({"RepetitionTime": 0.8}))
    assert load([XCPD.format("desc-a", "tsv")]).scans[0].tr == 0.8
    fields = {"SamplingFrequency": 0.5, "NumberOfVolumesDiscardedByMotionScrubbing": 3}
    (tmp_path / XCPD.format("desc-a", "json")).write_text(json.dumps(fields))
    with pytest.warns(CohortWarning, match="Frames were deleted"):
        assert load().scans[0].tr == 2


def test_links_are_followed_and_copies_read_once(load, tmp_path, tmp_path_factory):
    write((elsewhere := tmp_path_factory.mktemp("disk")) / "sub-02.txt", STACK[1])
    write(tmp_path / "sub-01/sub-01.txt", STACK[0])
    shutil.copytree(tmp_path / "sub-01", tmp_path / "unpacked")
    (tmp_path / "sub-02").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(tmp_path)
    (tmp_path / "sub-03.txt").symlink_to(elsewhere / "absent")
    (tmp_path / "notes.txt").write_text("Scanned on Mondays.\n")
    with pytest.warns(CohortWarning, match=r"sub-03\.txt \(a broken link.*notes\.txt \(found no table"):
        assert load().groups.tolist() == ["sub-01", "sub-02"]


def test_a_copy_under_another_name_is_read_once(load, tmp_path):
    write(tmp_path / "sub-01_bold_copy.mat", STACK[0])
    with pytest.warns(CohortWarning, match="the same values as"):
        assert numbers(load(["sub-01_bold.txt", "sub-01_movie.txt"]).scans) == [0, 1]


def test_a_subject_with_only_raw_sessions_is_named(load):
    with pytest.warns(CohortWarning, match="all skipped: Subject002"):
        assert numbers(load(["ROI_Subject001_Condition000.mat", "ROI_Subject002_Session001.mat"]).scans) == [0]


def test_an_empty_scan_stops_the_load(load, tmp_path):
    (tmp_path / "sub-02.txt").touch()
    with pytest.raises(ValueError, match=r"sub-02\.txt: found no table"):
        load(["sub-01.txt"])


def test_structural_matrices_are_no_scans(load, tmp_path):
    write(tmp_path / "sub-01_streamlines.mat", np.arange(25.0).reshape(5, 5) * (1 - np.eye(5)))
    with pytest.warns(CohortWarning, match=r"streamlines\.mat \(a matrix"):
        assert numbers(load(["sub-01_bold.mat"]).scans) == [0]


def fisher(matrix, diagonal):
    return np.arctanh(matrix * (1 - np.eye(5))) + np.diag([diagonal] * 5)


MATRIX_FILES = {
    "sub-0{}_stat-pearsoncorrelation_relmat.tsv": lambda r: pd.DataFrame(r, NAMES, NAMES).reset_index(names="Node"),
    "sub-0{}_meas-correlation_relmat.tsv": lambda r: pd.DataFrame(r).reset_index(names="source"),
    "sub-0{}_boldmap.pconn.nii": lambda r: r,
    "ROICorrelation_FisherZ_0{}.mat": lambda r: fisher(r, 0),
    "0{}.txt": lambda r: fisher(r, np.inf),
}


@pytest.mark.parametrize("pattern", MATRIX_FILES)
def test_matrices_load_as_graphs_of_correlations(load, tmp_path, pattern):
    for subject in (1, 2):
        write(tmp_path / pattern.format(subject), MATRIX_FILES[pattern](MATRICES[subject]))
    graphs = load((), TABLE, covariates=["group"]).scans
    assert isinstance(graphs, Graphs)
    assert_allclose(graphs, MATRICES[1:3], atol=1e-6)
    assert [(scan.subject, scan.covariates["group"]) for scan in graphs.scans] == [("01", "patient"), ("02", "control")]
    assert numbers(load(["sub-01_timeseries.tsv", "sub-02_timeseries.tsv"]).scans) == [0, 1]
    assert_allclose(load(matrices=True).scans, MATRICES[1:3], atol=1e-6)


def test_other_tables_beside_matrices_are_no_scans(load, tmp_path):
    write(tmp_path / "sub-01_stat-pearsoncorrelation_relmat.tsv", MATRICES[0])
    write(tmp_path / "sub-01_stat-reho_bold.tsv", STACK[0, :1])
    assert_allclose(load().scans, MATRICES[:1], atol=1e-6)


@pytest.mark.parametrize("mark", [np.nan, 0])
def test_a_region_without_correlations_is_dead(mark):
    matrices = MATRICES.copy()
    matrices[3, 1] = matrices[3, :, 1] = mark
    with pytest.warns(DeadRegionWarning, match="region 1 of scan 3"):
        graphs = as_graphs(matrices)
    assert np.argwhere(~graphs.live).tolist() == [[3, 1]]
    assert_allclose(graphs, np.nan_to_num(matrices), atol=1e-6)
    matrices[4, 0, 2] = np.nan
    with pytest.raises(ValueError, match="Scan 4 has no finite value between regions 0 and 2"):
        as_graphs(matrices)
