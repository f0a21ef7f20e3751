import numpy as np
import pytest
from nilearn.signal import clean
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import zscore

from skconn import Scan
from skconn.data.scans import DeadRegionWarning
from skconn.io import join_runs, restore_censored_frames

RUNS = np.random.default_rng(0).normal(size=(2, 20, 3))


def test_nilearns_scrubbed_frames_return_to_their_places():
    kept = np.setdiff1d(np.arange(20), [0, 5, 6, 19])
    scrubbed = clean(RUNS[0], sample_mask=kept, detrend=False, standardize=None)
    mask = np.isin(np.arange(20), kept)
    expected = np.where(mask[:, None], RUNS[0], np.nan)
    assert_array_equal(restore_censored_frames(scrubbed, kept, n_frames=20), expected)
    assert_array_equal(restore_censored_frames(scrubbed, kept), expected[:19])
    assert_array_equal(restore_censored_frames(scrubbed, mask), expected)
    assert restore_censored_frames(Scan(RUNS[0], tr=2), None).tr == 2


@pytest.mark.parametrize(
    ("mask", "n_frames", "message"),
    [([0, 1], None, "keeps 2 frames"), ([1, 0, 1], None, "rising"), ([0, 1, 5], 4, "covers 6")],
)
def test_a_mask_that_does_not_fit(mask, n_frames, message):
    with pytest.raises(ValueError, match=message):
        restore_censored_frames(RUNS[0, :3], mask, n_frames)


def test_joined_runs_have_a_gap_and_no_step():
    joined = join_runs([RUNS[0], 1000 + 5 * RUNS[1]])
    assert_allclose(joined, np.vstack([zscore(RUNS[0]), np.full(3, np.nan), zscore(RUNS[1])]))


def test_a_region_dead_in_one_run_is_dead():
    with pytest.warns(DeadRegionWarning):
        joined = join_runs([RUNS[0], RUNS[1] * [1, 0, 1]])
    assert np.isnan(joined.signals).sum(axis=0).tolist() == [1, 41, 1]


def test_two_subjects_are_not_joined():
    with pytest.raises(ValueError, match="differ in subject"):
        join_runs([Scan(RUNS[0], subject="a"), Scan(RUNS[1], subject="b")])
