import gzip
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skconn.io import files, read_scan

NAMES = ("Précentral L", "Insula_R", "PCC", "V1", "V2")
SIGNALS = np.random.default_rng(0).normal(size=(20, 5)).round(5)
FRAME = pd.DataFrame(SIGNALS, columns=NAMES)
GAPPY = FRAME.copy()
GAPPY.iloc[[0, 7, 8]] = GAPPY.iloc[:, [0, 2, 4]] = np.nan
CSV = FRAME.to_csv(index=False, float_format="%.5f", lineterminator="\n")
TSV = CSV.replace(",", "\t")
BARE = TSV.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(content, name="scan.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_scan(tmp_path / name, **options)

    return read


def edit_line(text, number, change):
    lines = text.split("\n")
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines)


SAVED_WITH_NAMES = {
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "bom": CSV.encode("utf-8-sig"),
    "Excel on Windows": CSV.encode("cp1252"),
    "utf-16": TSV.encode("utf-16"),
    "no final line end": CSV.rstrip(),
    "decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "decimal commas and tabs": TSV.replace(".", ","),
    "decimal commas in quotes": FRAME.to_csv(index=False, decimal=","),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "title": "Subject 12 at rest,,,,\nTR,2.0,,,\n,,,,\n\n" + CSV,
    "group row": "left,left,left,right,right\n" + CSV,
    "units row": edit_line(CSV, 1, lambda line: line + "\na.u.,a.u.,a.u.,a.u.,a.u."),
    "comments": "# a,b,c,d,e\n" + edit_line(CSV, 5, lambda line: line + "\n# run 2"),
    "commented header": "# " + CSV,
    "empty rows": CSV.replace("\n", "\n\n  \n") + ",,,,\n,,,,\n",
    "trailing separators": CSV.replace("\n", ",,\n"),
    "spaces and tabs around commas": CSV.replace(",", " ,\t").replace("\n", "\t\n"),
    "stray tabs": edit_line(edit_line(TSV, 3, "\t{}".format), 6, lambda line: line.replace("\t", "\t\t", 1)),
    "table in column B": "".join(f",{line}\n" for line in CSV.splitlines()),
    "typographic minus": CSV.replace("-", "−"),
    "pandas index": FRAME.to_csv(),
    "code fence": f"```\n{CSV}```\n",
    "covariates and labels": FRAME.assign(trans_x=SIGNALS[:, 0] / 7, group="patient").to_csv(index=False),
    "pandas index twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "seconds": FRAME.set_axis(np.arange(20) * 0.72).to_csv(index_label="Zeit"),
    "frame names": FRAME.rename(index="t{}".format).to_csv(),
    "R write.csv": FRAME.rename(index=lambda row: str(row + 1)).to_csv(quoting=2),
    "R write.table": FRAME.rename(index=lambda row: str(row + 1)).to_csv(sep=" ", quoting=2, index_label=False),
}
SAVED_BARE = {
    "FSL": BARE.replace("\t", "  ").replace("\n", "  \n"),
    "DPABI": "".join("".join(f"{value:24.16e}\t" for value in row) + "\r\n" for row in SIGNALS),
    "AFNI": "# 3dmaskave -quiet\n" + "".join(" " + line.replace("\t", " ") + "\n" for line in BARE.splitlines()),
    "title": "Rest of subject 12, session 1, with TR 2\n\n" + BARE.replace("\t", " "),
    "leading tabs": "".join(f"\t{line}\n" for line in BARE.splitlines()),
    "index": FRAME.to_csv(header=False),
}


@pytest.mark.parametrize("form", SAVED_WITH_NAMES)
def test_saved_forms_give_the_clean_result(read, form):
    scan = read(SAVED_WITH_NAMES[form])
    assert_allclose(scan.signals, SIGNALS, rtol=1e-14)
    assert scan.region_names == NAMES


@pytest.mark.parametrize("form", SAVED_BARE)
def test_files_without_a_header_keep_their_first_frame(read, form):
    scan = read(SAVED_BARE[form], "scan")
    assert_allclose(scan.signals, SIGNALS, rtol=1e-14)
    assert scan.region_names is None


def test_adhd_200(read):
    header = "File\tSub-brick\t" + "".join(f"Mean_{2001 + column}  \t" for column in range(5))
    rows = [f"0010001/rest.nii.gz\t{frame}[?]\t{line}" for frame, line in enumerate(BARE.splitlines())]
    scan = read("\n".join([header, *rows, ""]), "sfnwmrda0010001_session_1_rest_1_aal_TCs.1D")
    assert_array_equal(scan.signals, SIGNALS)
    assert scan.region_names[0] == "Mean_2001"


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("sep", ",\t")
@pytest.mark.parametrize("missing", ["", "n/a", "NA", " NaN ", "#N/A"])
def test_missing_rows_and_columns_stay_in_place(read, missing, sep, index):
    scan = read(GAPPY.to_csv(sep=sep, na_rep=missing, index=index))
    # Without an index, a first row of bare separators is an empty row.
    assert_array_equal(scan.signals, GAPPY if index or missing else GAPPY[1:])
    assert scan.region_names == NAMES


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("labels", [range(3), range(1, 11), range(2001, 3001, 100), np.arange(10.0)])
def test_a_header_of_numbers_is_no_frame(read, labels, whole, index):
    signals = np.random.default_rng(1).normal(500, 50, size=(30, len(labels))).round(0 if whole else 3)
    scan = read(pd.DataFrame(signals.astype(int) if whole else signals, columns=labels).to_csv(index=index))
    assert_array_equal(scan.signals, signals)
    assert scan.region_names == tuple(map(str, labels))


@pytest.mark.parametrize(
    "signals",
    [
        np.random.default_rng(2).integers(400, 600, size=(30, 4)),
        np.random.default_rng(2).integers(50, size=(30, 12)) + 100 * np.arange(12),
        np.arange(60).reshape(20, 3),
    ],
    ids=["intensities", "rising levels", "ramps"],
)
def test_whole_numbers_are_kept(read, signals):
    assert_array_equal(read(pd.DataFrame(signals).to_csv(index=False, header=False)).signals, signals)


@given(
    seed=st.integers(0, 1000),
    shape=st.tuples(st.integers(10, 30), st.integers(2, 12)),
    exponent=st.integers(-6, 6),
    options=st.fixed_dictionaries({"sep": st.sampled_from(",;\t "), "index": st.booleans(), "header": st.booleans()}),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, seed, shape, exponent, options):
    signals = np.random.default_rng(seed).normal(size=shape) * 10.0**exponent
    path = tmp_path_factory.mktemp("scan") / "scan.CSV.gz"
    pd.DataFrame(signals).to_csv(path, **options)
    assert_allclose(read_scan(path).signals, signals, rtol=1e-9)


KEPT = np.isin(np.arange(20), [3, 4, 11], invert=True)
CENSORED = {
    "index": FRAME[KEPT].to_csv(),
    "index without a header": FRAME[KEPT].to_csv(header=False, sep=" "),
    "rounded times": FRAME.set_axis((np.arange(20) * 0.735 + 3).round(2))[KEPT].to_csv(index_label="Zeit"),
    "milliseconds": FRAME.set_axis(np.arange(20) * 2000)[KEPT].to_csv(),
    "frames last": FRAME.assign(volume=range(1, 21))[KEPT].to_csv(index=False),
    "zeros": FRAME.mul(KEPT, axis=0).to_csv(index=False),
}


@pytest.mark.parametrize("form", CENSORED)
def test_gaps_and_zeros_are_censored_frames(read, form):
    assert_array_equal(read(CENSORED[form]).signals, np.where(KEPT[:, None], SIGNALS, np.nan))


def test_a_column_of_seconds_gives_the_tr(read):
    assert read(FRAME.set_axis(np.arange(20) * 0.8)[KEPT].to_csv(index_label="time (s)")).tr == 0.8


@pytest.mark.parametrize(
    "runs",
    [
        FRAME.set_axis([1] * 12 + [2] * 8).to_csv(index_label="SessionNumber"),
        FRAME.assign(run=["LR"] * 12 + ["RL"] * 8).to_csv(index=False),
        FRAME.set_axis([1] * 12 + [2] * 8).to_csv(header=False),
        FRAME.set_axis([*range(12), *range(8)]).to_csv(),
    ],
)
def test_a_censored_frame_parts_sessions(read, runs):
    assert_array_equal(read(runs).signals, np.insert(SIGNALS, 12, np.nan, axis=0))


def test_one_statistic_a_region_is_read(read):
    table = pd.DataFrame(
        {f"{name}_{k}": SIGNALS[:, k] + (name != "Mean") for k in range(5) for name in ("Sigma", "Mean")}
    )
    assert_array_equal(read(table.to_csv(sep="\t", index=False)).signals, SIGNALS)


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("labels", [None, (2, 3, 7, 11, 12)])
def test_netts_has_a_row_a_region(read, labels, transpose):
    text = pd.DataFrame(SIGNALS.T, labels).to_csv(sep="\t", header=False, index=bool(labels))
    scan = read(text, "s_000.netts", transpose=transpose)
    assert_array_equal(scan.signals, SIGNALS)
    assert scan.region_names == (labels and tuple(map(str, labels)))


def test_regions_as_rows_need_transpose(read):
    with pytest.raises(ValueError, match=r"regions by frames.*transpose=True"):
        read(FRAME.T.to_csv())
    scan = read(FRAME.T.to_csv(), transpose=True)
    assert_array_equal(scan.signals, SIGNALS)
    assert scan.region_names == NAMES


FAULTY = {
    "line 21 has 4 values": CSV[:-12],
    "line 21 ends in .* truncated": CSV[:-3],
    "line 21 ends in '' .* truncated": CSV[: CSV.rindex(",") + 1],
    "line 1 has 4 values": BARE.partition("\t")[2],
    "line 15 has 6 values": edit_line(TSV, 15, "{}\t1.5".format),
    "line 1 has 'x0.12573'": "x" + BARE,
    "line 2 has '#DIV/0!'": CSV.replace("0.12573", "#DIV/0!"),
    "line 2 has '0.12573 au'": FRAME.assign(**{NAMES[0]: FRAME[NAMES[0]].map("{} au".format)}).to_csv(index=False),
    "line 1 mixes text and signals": "a\tb\tc\t1.5\t2.5\n" + BARE,
    "line 2 has '--'": GAPPY.to_csv(index=False, na_rep="--").replace("--,--,--,--,--", "--,1.5,2.5,3.5,4.5"),
    "line 2 has '1,227', whose comma may mark thousands": "a\tb\n" + "987\t1,227\n995\t1,050\n" * 5,
    "line 2 has '1,257'": TSV.replace("0.12573", "1,257"),
    "header has 6 names": "extra," + CSV,
    "no name for column 1": CSV.partition(",")[2],
    "line 1 and line 2 could both be the header": "a,b,c,d,e\n" + CSV,
    "could be atlas labels or a frame": "7\t3\t12\t5\t9\n" + BARE,
    "it is not text": CSV.encode("utf-16-le"),
    "no table of numbers": CSV.partition("\n")[0],
    "symmetric matrix": FRAME.corr().to_csv(index=False),
}


@pytest.mark.parametrize("message", FAULTY)
def test_faults_name_the_file_and_the_cause(read, message):
    with pytest.raises(ValueError, match=rf"scan\.txt: .*{message}"):
        read(FAULTY[message])


def test_a_last_value_without_its_trailing_zero_is_whole(read):
    assert read("1.25,2.75\n" * 10 + "3.25,4.5").signals[-1, -1] == 4.5


def test_truncated_gzip(read):
    with pytest.raises(ValueError, match=r"scan\.tsv\.gz: the file is truncated"):
        read(gzip.compress(TSV.encode())[:-20], "scan.tsv.gz")


def test_size_limit_holds_packed_and_unpacked(read, tmp_path, monkeypatch):
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(files.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="limit is 100 MB"):
        read_scan(tmp_path / "huge.txt")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 10_000)
    with pytest.raises(ValueError, match="too large"):
        read(gzip.compress(b"1.5 2.5\n" * 10_000), "bomb.txt.gz")


@pytest.mark.parametrize(
    ("scan", "sidecar", "fields", "tr"),
    [
        ("sub-1_timeseries", "sub-1_timeseries", {"RepetitionTime": 0.8, "SamplingFrequency": 5}, 0.8),
        ("sub-1_seg-aal_timeseries", "sub-1_timeseries", {"SamplingFrequency": 0.5}, 2),
        ("sub-1_feature-a_timeseries", "sub-1_feature-a_timeseries", {"SamplingFrequency": 3}, 3),
        ("sub-1_timeseries", "sub-1_timeseries", {"SamplingFrequency": "TR"}, None),
        ("sub-1_task-a_desc-x_timeseries", "task-a_timeseries", {"RepetitionTime": 0.8}, 0.8),
        ("sub-1_task-a_seg-x_timeseries", "sub-1_task-a_desc-denoised_bold", {"RepetitionTime": 3}, 3),
        ("sub-1_task-a_timeseries", "task-b_bold", {"RepetitionTime": 3}, None),
        ("NYU 1.v2", "NYU 1.v2", {"RepetitionTime": 3}, 3),
        ("sub-1_timeseries", "sub-2_timeseries", {"RepetitionTime": 2}, None),
    ],
)
def test_tr_from_sidecar(read, tmp_path, scan, sidecar, fields, tr):
    (tmp_path / f"{sidecar}.json").write_text(json.dumps(fields))
    assert read(TSV, f"{scan}.tsv").tr == tr


@pytest.mark.parametrize(
    ("pattern", "shape", "first", "name", "tr", "n_dead"),
    [
        ("CMU*.1D", (236, 200), -9.356274, "1", None, 0),
        ("sub-10159*.tsv", (152, 434), 8887.876824, None, 2, 28),
        ("sub-1_seg*.tsv", (180, 100), 0.13859974, "0", 2, 0),
        ("sub-044*.csv", (128, 116), -0.88911, None, None, 0),
        ("*.ptseries.nii", (2, 54), 1.431012, "MEDIAL.WALL", 1, 0),
    ],
)
def test_real_files(shared, pattern, shape, first, name, tr, n_dead):
    scan = read_scan(next((shared / "formats").glob(pattern)), transpose="044" in pattern)
    assert (scan.shape, scan.tr, scan.region_names and scan.region_names[0]) == (shape, tr, name)
    assert scan.signals[0, 0] == pytest.approx(first)
    assert np.isnan(scan.signals).all(axis=0).sum() == n_dead
