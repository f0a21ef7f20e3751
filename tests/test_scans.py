from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore
from sklearn.covariance import EmpiricalCovariance

from skconn import as_arrays
from skconn.data.checks import check_scans
from skconn.data.scans import MAX_REGIONS, DeadRegionWarning, Scan, region_labels
from skconn.data.subjects import subjects_of
from skconn.numerics.signals import live_regions, looks_transposed, standardize, window_ends

SIGNALS = np.random.default_rng(0).normal(size=(20, 3))
SIGNALS.flags.writeable = False
FRAME = pd.DataFrame(SIGNALS, columns=["a", "b", "c"])


def changed(where, value):
    signals = SIGNALS.copy()
    signals[where] = value
    return signals


def test_a_scan_is_a_frozen_array():
    scan = Scan(FRAME, tr=2)
    assert_array_equal(np.asarray(scan), SIGNALS)
    assert scan.region_names == ("a", "b", "c")
    assert Scan(pd.DataFrame(SIGNALS)).region_names is None
    with pytest.raises(AttributeError):
        scan.tr = 3


@pytest.mark.parametrize(
    "fields", [{"region_names": ["a"]}, {"positions": np.zeros((2, 3))}, {"tr": 0}, {"tr": np.nan}], ids=str
)
def test_fields_must_fit(fields):
    with pytest.raises(ValueError, match=next(iter(fields)).replace("_", " ")):
        Scan(SIGNALS, **fields)


def test_other_marks_of_missing_values_become_nan():
    censored = changed(4, np.nan)
    assert_array_equal(Scan(np.ma.array(SIGNALS, mask=np.isnan(censored))), censored)
    assert_array_equal(Scan(pd.DataFrame(censored).convert_dtypes()), censored)


def test_mixed_containers_and_lengths_pass_without_a_copy():
    scans = check_scans([SIGNALS, FRAME[:12], Scan(SIGNALS[:9]), SIGNALS.tolist(), changed(slice(5), np.nan)])
    assert [scan.shape[0] for scan in scans] == [20, 12, 9, 20, 20]
    assert scans[0].signals is SIGNALS


def test_a_stack_with_more_regions_than_frames():
    assert [scan.shape for scan in check_scans(np.random.default_rng(0).normal(size=(2, 8, 50)))] == [(8, 50)] * 2


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (SIGNALS, r"one 2-D array.*pass \[X\]"),
        (FRAME, r"one 2-D array.*pass \[X\]"),
        ([], "no scans"),
        ([SIGNALS, SIGNALS[0]], r"Scan 1: .*\(n_frames, n_regions\)"),
        ([SIGNALS + 1j], "Scan 0: Complex"),
        ([SIGNALS, SIGNALS[:, :2]], "Scan 1 has 2 regions, but scan 0 has 3. Use one atlas"),
        ([SIGNALS, SIGNALS.T], "Scan 1 has 20 regions.*transposed"),
        ([SIGNALS[:, :1]], "Scan 0 has 1 regions"),
        ([np.zeros((10, MAX_REGIONS + 1))], f"2 to {MAX_REGIONS}"),
        ([FRAME, FRAME[["a", "c", "b"]]], "Scan 1 has region 'c' in column 1.*same order"),
        ([FRAME, FRAME.rename(columns={"c": "d"})], "Scan 1 has region 'd'.*one atlas"),
        ([pd.DataFrame(SIGNALS), pd.DataFrame(SIGNALS)[[0, 2, 1]]], "column 1.*same order"),
        ([FRAME, Scan(changed((4, 1), np.nan), FRAME.columns)], "Scan 1 has NaN at frame 4, region 'b'.*censor"),
        ([changed((4, 2), -np.inf)], "Scan 0 has infinity at frame 4, region 2"),
        ([changed(np.s_[:, 0], np.inf)], "Scan 0 has infinity"),
        ([SIGNALS, changed(slice(13), np.nan)], "Scan 1 has 7 usable frames.*Leave it out"),
        ([changed(..., np.nan)], "Scan 0 has no usable frames"),
    ],
)
def test_errors_name_the_scan_and_the_mend(X, message):
    with pytest.raises(ValueError, match=message):
        check_scans(X)


def test_paths_point_to_the_reader():
    with pytest.raises(TypeError, match=r"Scan 0: .*read_scan"):
        check_scans(["sub-01.tsv"])


def test_lag_windows_count_against_the_frames():
    alternating = changed(slice(None, None, 2), np.nan)
    check_scans([alternating])
    with pytest.raises(ValueError, match="0 usable frames with 1 usable before them"):
        check_scans([alternating], n_lags=1)


def test_later_scans_are_compared_with_those_of_fit():
    estimator = SimpleNamespace()
    check_scans([SIGNALS, FRAME], estimator)
    assert (estimator.n_features_in_, region_labels(estimator).tolist()) == (3, ["a", "b", "c"])
    check_scans([SIGNALS], estimator, reset=False)
    with pytest.raises(ValueError, match="same order"):
        check_scans([FRAME.iloc[:, ::-1]], estimator, reset=False)
    with pytest.raises(ValueError, match="fit saw 3"):
        check_scans([SIGNALS[:, :2]], estimator, reset=False)
    check_scans([SIGNALS[:, :2]], estimator)
    assert region_labels(estimator).tolist() == [0, 1]


def test_dead_regions_warn_once_and_duplicates_not_at_all():
    with pytest.warns(DeadRegionWarning, match="2 of 3 scans.*region 1 of scan 1") as caught:
        check_scans([SIGNALS[:, [0, 0, 1]], changed(np.s_[:, 1], 7), changed(np.s_[:, 0], np.nan)])
    assert len(caught) == 1


def test_a_missing_subject_is_a_subject_of_its_own():
    assert subjects_of([Scan(SIGNALS, subject=name) for name in ("x", None, "x", None)]).tolist() == [0, 1, 0, 2]
    assert subjects_of([Scan(SIGNALS, subject=name) for name in ("x", None, np.nan, np.nan)]).tolist() == [0, 1, 2, 3]


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(0, 5))
def test_no_window_crosses_a_censored_frame(usable, n_lags):
    expected = [end for end in range(n_lags, len(usable)) if all(usable[end - n_lags : end + 1])]
    assert window_ends(np.array(usable), n_lags).tolist() == expected


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
@pytest.mark.parametrize("dead", [np.nan, 0.1])
def test_standardize_equals_scipy_on_the_usable_frames(dtype, dead):
    signals = (100 * changed([2, 19], np.nan) + 5000).astype(dtype)
    signals[:, 0] = dead
    signals.flags.writeable = False
    scores, usable = standardize(signals)
    assert np.flatnonzero(~usable).tolist() == [2, 19]
    assert_allclose(scores[usable, 1:], zscore(signals[usable, 1:].astype(float)))
    assert not scores[~usable].any()
    assert not scores[:, 0].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_region_that_only_rounding_moves_is_dead(dtype):
    raw = np.random.default_rng(0).normal(1000, 10, size=(60, 5)).astype(dtype)
    raw[:, 2] = 1000.1
    raw[::2, 2] = np.nextafter(raw[0, 2], dtype(0))
    assert live_regions(raw).tolist() == live_regions(raw - raw.mean(axis=0)).tolist() == [1, 1, 0, 1, 1]


def test_regions_in_very_different_units_are_live():
    assert live_regions(SIGNALS * [1e-6, 1, 1e6]).all()
    assert live_regions(1e-30 * SIGNALS).all()
    assert live_regions(1e9 + SIGNALS).all()


def test_raw_scans_show_their_orientation_by_their_levels():
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 5, size=(80, 6))
    raw = noise + rng.uniform(500, 1000, size=6)
    assert looks_transposed([raw.T])
    drifting, spiky = 1000 + noise + np.arange(80)[:, None], 1000 + noise + 200 * (rng.random((80, 1)) < 0.1)
    assert not any(looks_transposed([np.tile(signals, 2)]) for signals in (raw, drifting, spiky))


def test_nilearn_takes_censored_scans_as_arrays():
    connectome = pytest.importorskip("nilearn.connectome")
    signals = np.random.default_rng(0).normal(size=(40, 4))
    signals[:5], signals[:, 3] = np.nan, np.nan
    (found,) = connectome.ConnectivityMeasure(EmpiricalCovariance()).fit_transform(as_arrays([Scan(signals)]))
    np.testing.assert_allclose(found[:3, :3], np.cov(signals[5:, :3].T, bias=True))
