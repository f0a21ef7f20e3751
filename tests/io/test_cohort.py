import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from skconn.io import CohortWarning, load_cohort

pytestmark = pytest.mark.filterwarnings("error::skconn.io.CohortWarning")

TABLE = "participant_id,group,age\n44,ADHD,9.5\n45,Control,11\n46,Control,n/a\n"
FILES = ["sub-044.txt", "sub-045.txt", "sub-046.txt"]


def smooth_signals(seed, shape=(60, 12)):
    return lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(size=shape), axis=0)


def write_scans(folder, names, signals=smooth_signals):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / name, signals(seed))


@pytest.fixture
def load(tmp_path):
    def load(table=TABLE, names=FILES, **options):
        write_scans(tmp_path, names)
        (tmp_path / "people.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
        return load_cohort(tmp_path, tmp_path / "people.csv", "group", **options)

    return load


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + TABLE.replace(",", ";").replace(".", ","),
        "Study 7,,\n,,\n" + TABLE.replace("\n4", "\n\n4") + ",,\n",
        TABLE.replace(",", " , ").replace("\n", ",\t\n"),
        TABLE.replace("participant_id,group,age", "SUB_ID,Group,AGE").replace("n/a", "-9999"),
        TABLE + "45,Control,11\n",
        TABLE.replace("age", "age,note")
        .replace("9.5", '9.5,"tall')
        .replace("11", "11,a, b")
        .replace("n/a", "n/a,\ufffd"),
        TABLE.replace("44", "sub-044").replace("45", "0045").replace("46", "46.0"),
    ],
)
def test_tables_as_people_save_them(load, table):
    cohort = load(table, covariates=["age"])
    assert cohort.labels.tolist() == ["ADHD", "Control", "Control"]
    assert_allclose([scan.covariates["age"] for scan in cohort.scans], [9.5, 11, np.nan])
    assert_allclose(cohort.scans, [smooth_signals(seed) for seed in range(3)])


def test_workbook_with_a_cover_sheet_and_numbers_as_labels(tmp_path):
    write_scans(tmp_path, FILES)
    with pd.ExcelWriter(tmp_path / "people.xlsx") as book:
        pd.DataFrame({"Notes": ["draft"]}).to_excel(book, sheet_name="cover")
        pd.DataFrame({"code": [46, 45, 44], "DX": [2.0, "1", 1]}).to_excel(book, sheet_name="people", startrow=2)
    cohort = load_cohort(tmp_path, tmp_path / "people.xlsx", "dx", id_column="code")
    assert (cohort.labels.tolist(), cohort.labels.dtype.kind) == ([2, 1, 1], "i")


@pytest.mark.parametrize(
    "pattern",
    [
        "Leuven_1_00000{}_rois_cc200.1D",
        "sub-0{0}/ses-2/func/sub-0{0}_ses-2_task-rest_run-1_seg-4S156Parcels_stat-mean_timeseries.tsv",
        "sfnwmrda00000{}_session_1_rest_2_aal_TCs.1D",
        "ROISignals_Sub_0{}.txt",
        "dr_stage1_{}.txt",
        "site1/{}/roi116.txt",
        "s{}",
    ],
)
def test_ids_in_file_names(tmp_path, pattern):
    write_scans(tmp_path, [pattern.format(subject) for subject in (44, 45)])
    table = pd.DataFrame({"id": [1, 2, 116, 200, 45, 44]})
    with pytest.warns(CohortWarning, match=r"^Participants with no scan: 1, 2, 116, 200\.$"):
        assert load_cohort(tmp_path, table).groups.tolist() == ["45", "44"]


def test_scans_follow_the_table_and_then_their_paths(load):
    cohort = load("id,group\n9,a\n10,b\n2,a\n", ["sub-10.txt", "sub-2.txt", "sub-9_run-1.txt", "sub-9_run-2.txt"])
    assert (cohort.groups.tolist(), cohort.labels.tolist()) == (["9", "9", "10", "2"], list("aaba"))
    assert_allclose(cohort.scans, [smooth_signals(seed) for seed in (2, 3, 0, 1)])


def test_bids_ids_match_the_punctuated_ids_they_were_made_from(load):
    ids = ["NDAR_INV0AB1", "002_S_0295", "1-12", "11-2"]
    names = ["sub-NDARINV0AB1.txt", "sub-002S0295.txt", "1_12.txt", "11_2.txt"]
    assert load("id,group\n" + "".join(f"{subject},a\n" for subject in ids), names).groups.tolist() == ids


@pytest.mark.parametrize("labels", [["Témoin", "Malade", "Témoin"], ["+", "-", "-"]])
def test_labels_from_excel_on_windows(load, labels):
    table = "id;group\r\n44;{}\r\n45;{}\r\n46;{}\r\n".format(*labels)
    assert load(table.encode("cp1252")).labels.tolist() == labels


def test_an_id_is_not_matched_by_its_digits_alone(load):
    with pytest.warns(CohortWarning, match="sub-pilot44"):
        assert len(load(names=[*FILES, "sub-pilot44.txt"]).scans) == 3


@pytest.mark.parametrize(
    "names",
    [
        ["patients/44.txt", "controls/44.txt"],
        ["pat044.txt", "con044.txt"],
        ["sub-044.txt", "sub-44.txt"],
        ["NYU_sub-044.txt", "UM_sub-044.txt"],
    ],
)
def test_a_number_that_two_groups_or_pipelines_use_is_no_id(load, names):
    with pytest.raises(ValueError, match=r"both match the id 0*44\."):
        load(names=names)


def test_ids_in_full_tell_groups_apart_and_sessions_may_be_folders(load):
    names = ["ses-1/patients/1.txt", "ses-2/patients/1.txt", "ses-1/controls/1.txt"]
    assert load("id,group\npatients/1,a\ncontrols/1,b\n", names).labels.tolist() == list("aab")


@pytest.mark.parametrize(
    ("ids", "names"),
    [(["44", "044"], ["sub-044.txt"]), (["a1", "b2"], ["a1_b2.txt"]), (["01", "02", "03"], ["01_02.txt", "02_03.txt"])],
)
def test_a_name_that_fits_two_rows_is_refused(load, ids, names):
    with pytest.raises(ValueError, match=r"could be of .* or of"):
        load("id,group\n" + "".join(f"{subject},a\n" for subject in ids), names)


def test_ids_that_differ_slightly_are_two_people(load, tmp_path):
    ids = ["sub-01", "sub-001", "sub-2-a", "sub-2-b", "sub-3+x", "sub-3+y"]
    table = "id,group\n" + "".join(f"{subject},a\n" for subject in ids)
    assert load(table, [f"{subject}_timeseries.txt" for subject in ids]).groups.tolist() == ids
    assert len(set(load_cohort(tmp_path).groups)) == 6


def test_labels_and_covariates_for_each_session(load):
    table = "id,session,group,age\n1,ses-01,drug,30\n1,ses-02,placebo,31\n2,,none,40\n"
    names = ["sub-1_ses-1.txt", "sub-1_ses-2.txt", "sub-1_ses-3.txt", "sub-2_ses-1.txt"]
    with pytest.warns(CohortWarning, match=r"no row in the participants table: sub-1_ses-3\.txt\.$"):
        cohort = load(table, names, covariates=["age"])
    assert cohort.labels.tolist() == ["drug", "placebo", "none"]
    assert [scan.covariates["age"] for scan in cohort.scans] == cohort.table["age"].tolist() == [30, 31, 40]


def test_bids_sessions_tables_add_to_the_participants(load, tmp_path):
    (tmp_path / "sub-1").mkdir()
    (tmp_path / "sub-1/sub-1_sessions.tsv").write_text("session_id\tage\tdose\nses-a\t31\t5\nses-b\tn/a\t10\n")
    names = [f"sub-1/ses-{session}/func/sub-1_ses-{session}_timeseries.tsv" for session in "abc"]
    cohort = load("id,group,age\n1,x,30\n", names, covariates=["age", "dose"])
    assert_allclose([list(scan.covariates.values()) for scan in cohort.scans], [[31, 5], [30, 10], [30, np.nan]])


@pytest.mark.parametrize(
    ("cells", "values", "told"),
    [
        (["1", "3", "pending"], [1, 3], "missing in column 'group': 'pending'"),
        (["1.5", "2", "left early"], [1.5, 2], "missing in column 'group': 'left early'"),
        (["1.5", "unknown", "not done"], [1.5], "missing in column 'group': 'unknown', 'not done'"),
        (["987", "1,227", "1,050"], [987, 1227, 1050], "thousands in column 'group': '1,227'"),
        (["987,5", "1.227", "1.050,5"], [987.5, 1227, 1050.5], "thousands in column 'group': '1.227'"),
        (["HC", "hc", "HC"], ["HC"] * 3, "Merged in column 'group': hc into HC"),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"], "Kept apart"),
    ],
)
def test_values_that_can_be_read_two_ways_are_told(load, cells, values, told):
    with pytest.warns(CohortWarning, match=told):
        assert load("id;group\n44;{}\n45;{}\n46;{}\n".format(*cells)).labels.tolist() == values


def test_faults_in_rows_without_a_scan_harm_nothing(load):
    with pytest.warns(CohortWarning, match=r"^Participants with no scan: 47, 48\.$"):
        assert len(load(TABLE + "47,ADHD,12 years\n47,Control,1\n48\n", covariates=["age"]).scans) == 3


def test_many_targets_keep_those_that_are_known(tmp_path):
    write_scans(tmp_path, FILES)
    table = pd.DataFrame({"id": [44, 45, 46], "age": [9.5, None, None], "iq": [100, 90, None], "sex": list("ffm")})
    with pytest.warns(CohortWarning, match="missing label: 46"):
        assert_allclose(load_cohort(tmp_path, table, ["age", "iq"]).labels, [[9.5, 100], [np.nan, 90]])
    with pytest.raises(ValueError, match="'sex' holds text"):
        load_cohort(tmp_path, table, ["age", "sex"])


def test_atlases_in_folders_are_named(load):
    with pytest.raises(ValueError, match=r"2 atlases.*aal.*ho"):
        load(names=["aal/sub-044.txt", "ho/sub-044.txt"])


def test_the_label_is_no_covariate(load):
    with pytest.raises(ValueError, match="give the answer away"):
        load(covariates=["Group"])


def test_runs_share_a_group_with_or_without_a_table(load, tmp_path):
    cohort = load(names=["a_44_run1.txt", "a_44_run2.txt", "a_45_run1.txt", "b_46.txt"])
    assert cohort.groups.tolist() == [scan.subject for scan in cohort.scans] == ["44", "44", "45", "46"]
    cohort = load_cohort(tmp_path / "*.txt")
    assert (cohort.groups.tolist(), cohort.labels) == (["a_44", "a_44", "a_45", "b_46"], None)


def test_a_derivatives_tree_gives_each_scan_once(tmp_path):
    scan = "sub-01/func/sub-01_seg-Gordon_stat-mean_timeseries.tsv"
    others = ["sub-01_desc-confounds_timeseries.tsv", "sub-01_relmat.tsv", "._sub-01_timeseries.tsv", "README"]
    write_scans(tmp_path, [scan, scan.replace(".tsv", ".ptseries.nii"), *others])
    assert load_cohort(tmp_path).paths == [tmp_path / scan]


def test_what_is_left_out_is_named(load, tmp_path):
    with pytest.warns(CohortWarning, match=r"sub-099\.txt.* no scan: 47.* missing label: 45") as caught:
        cohort = load(TABLE.replace("45,Control", "45,") + "47,ADHD,8\n", [*FILES, "sub-099.txt"])
    assert len(caught) == 1
    assert (cohort.groups.tolist(), cohort.labels.tolist()) == (["44", "46"], ["ADHD", "Control"])
    assert cohort.unmatched_files == [tmp_path / "sub-099.txt"]
    assert (cohort.unmatched_participants, cohort.unlabelled) == (["47"], ["45"])


def test_a_label_cut_short_is_named(load):
    with pytest.warns(CohortWarning, match=r"mistyped: cont\."):
        load("id,group\n1,control\n2,control\n3,control\n4,control\n5,cont", [f"{i}.txt" for i in range(1, 6)])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE + "44,Control,9.5\n", "line 5 gives '44'.*earlier line gives"),
        (TABLE.replace("9.5", '"9,125"'), "line 2 has '9,125'.*thousands or decimals"),
        (TABLE[:-8], r"people\.csv: line 4 has 2 cells"),
        (TABLE.replace("9.5", "9,5"), "line 2 has 4 cells"),
        (TABLE.replace("n/a", "12 years"), "line 4 has '12 years'"),
        (TABLE.replace("group", "dx"), "no columns named 'group'.*'dx'"),
        (TABLE.replace("participant_id", "code"), "pass id_column"),
        (TABLE.replace("\n4", "\n7"), r"No file matches.*sub-044\.txt.*74"),
    ],
)
def test_faulty_tables(load, table, message):
    with pytest.raises(ValueError, match=message):
        load(table, covariates=["age"])


@pytest.mark.parametrize("atlases", [("seg-Glasser", "seg-Gordon"), ("rois_aal", "rois_cc200")])
def test_two_atlases_are_named_and_a_glob_chooses(tmp_path, atlases):
    write_scans(tmp_path, [f"sub-1_{atlas}.txt" for atlas in atlases])
    with pytest.raises(ValueError, match="2 atlases.*{}.*{}".format(*(atlas[-3:] for atlas in atlases))):
        load_cohort(tmp_path)
    assert len(load_cohort(tmp_path / f"*{atlases[0]}*").scans) == 1


def test_reordered_regions_are_named(tmp_path):
    for name in ("abc", "acb"):
        pd.DataFrame(smooth_signals(0, (60, 3)), columns=list(name)).to_csv(tmp_path / f"{name}.csv")
    with pytest.raises(ValueError, match=r"acb\.csv has region 'c' where .*abc\.csv has 'b'"):
        load_cohort(tmp_path)


@pytest.mark.parametrize("growth", [0, 5])
def test_regions_by_frames_stops(tmp_path, growth):
    write_scans(tmp_path, FILES, lambda seed: smooth_signals(seed, (60 + growth * seed, 30)).T)
    with pytest.raises(ValueError, match="regions by frames: pass transpose=True"):
        load_cohort(tmp_path)
    assert load_cohort(tmp_path, transpose=True).scans[0].shape == (60, 30)


def test_raw_regions_by_frames_show_in_their_levels(tmp_path):
    levels = np.random.default_rng(9).uniform(500, 900, size=(6, 1))
    write_scans(tmp_path, FILES, lambda seed: levels + np.random.default_rng(seed).normal(size=(6, 60)))
    with pytest.raises(ValueError, match="pass transpose=True"):
        load_cohort(tmp_path)


def test_another_width_is_not_blamed_on_transposing(tmp_path):
    write_scans(tmp_path, FILES, lambda seed: smooth_signals(seed, (20, 30 + seed)))
    with pytest.raises(ValueError, match="mix atlases") as caught:
        load_cohort(tmp_path)
    assert "transpose" not in str(caught.value)


@pytest.mark.parametrize("names", [list("abcde"), ["#1", "#2", "#3", "#4", "#5"]])
def test_a_region_that_a_file_lacks_is_dead(tmp_path, names):
    frame = pd.DataFrame(smooth_signals(0, (60, 5)), columns=names)
    frame.drop(columns=names[2]).to_csv(tmp_path / "1.csv", index=False)
    frame.to_csv(tmp_path / "2.csv", index=False)
    with pytest.warns(CohortWarning, match=f"1.csv lacks {names[2][-1]}"):
        scan = load_cohort(tmp_path).scans[0]
    assert_allclose(scan, frame.assign(**{names[2]: np.nan}))


def test_columns_that_are_only_counted_are_not_lined_up(tmp_path):
    for width in (10, 11):
        pd.DataFrame(smooth_signals(0, (60, width))).to_csv(tmp_path / f"{width}.csv", index=False)
    with pytest.raises(ValueError, match="differ in their number of regions"):
        load_cohort(tmp_path)


def test_an_empty_last_column_is_a_region_if_other_files_fill_it(tmp_path):
    frame = pd.DataFrame(smooth_signals(0))
    frame.to_csv(tmp_path / "1.csv", header=False, index=False)
    frame[11] = np.nan
    frame.to_csv(tmp_path / "2.csv", header=False, index=False)
    assert_allclose(load_cohort(tmp_path).scans[1], frame)


def test_a_needless_transpose_stops_unless_unchecked(load):
    with pytest.raises(ValueError, match="leave out transpose"):
        load(transpose=True)
    assert load(transpose=True, check_orientation=False).scans[0].shape == (12, 60)


def test_no_scans(tmp_path):
    with pytest.raises(FileNotFoundError, match="Found no scans"):
        load_cohort(tmp_path / "*.1D")


def test_real_files(shared):
    folder = shared / "formats"
    with pytest.warns(CohortWarning, match="and 261 more"):
        cohort = load_cohort(folder / "sub-10159*", folder / "ds000030_participants.tsv", "diagnosis")
    assert (cohort.labels.tolist(), cohort.groups.tolist()) == (["CONTROL"], ["sub-10159"])
    with pytest.raises(ValueError, match="regions by frames"):
        load_cohort(folder / "sub-044*")
