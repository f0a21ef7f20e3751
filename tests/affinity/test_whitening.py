import numpy as np
from numpy.testing import assert_allclose

from skconn.numerics.frames import Frames
from skconn.numerics.whitening import COHORT_SHARE, cohort_correlation, fit_whitener, whiten

TRUTH = np.kron(np.eye(2), np.full((5, 5), 0.6)) + 0.2 + 0.2 * np.eye(10)


def cohort(n_scans):
    return np.random.default_rng(0).multivariate_normal(np.zeros(10), TRUTH, size=(n_scans, 200))


def test_whitener_of_an_atlas_inverts_the_shrunk_correlation():
    whitener = fit_whitener(cohort(60))
    assert_allclose(
        whitener @ (COHORT_SHARE * TRUTH + (1 - COHORT_SHARE) * np.eye(10)) @ whitener, np.eye(10), atol=0.01
    )


def test_only_the_global_signal_remains_where_columns_do_not_correspond():
    rng = np.random.default_rng(0)
    shuffled = [scan[:, rng.permutation(10)] for scan in cohort(6)]
    pairs = np.triu_indices(10, 1)
    plain = np.mean([np.corrcoef(scan.T) for scan in shuffled], axis=0)[pairs]
    shrunk = cohort_correlation(shuffled)[pairs]
    assert shrunk.std() < 0.3 * plain.std()
    assert_allclose(shrunk.mean(), plain.mean(), rtol=1e-5)


def test_one_scan_leaves_no_trace_of_its_graph():
    assert np.ptp(cohort_correlation(cohort(1))[np.triu_indices(10, 1)]) == 0


def test_whitened_signals_are_z_scores_with_dead_regions_and_censored_frames_at_zero():
    scans = cohort(5)
    whitener, scan = fit_whitener(scans), scans[0]
    scan[:, 2], scan[7] = 3, np.nan
    scores, usable = whiten(Frames(scan), whitener), np.arange(200) != 7
    assert not scores[7].any()
    assert_allclose(scores[usable].mean(axis=0), 0, atol=1e-6)
    assert_allclose(scores[usable].std(axis=0), np.arange(10) != 2, atol=1e-6)


def test_a_spike_shared_by_independent_regions_does_not_correlate_them():
    scan = np.random.default_rng(0).standard_normal((200, 10))
    scan[50] = 30
    pairs = np.triu_indices(10, 1)
    assert np.corrcoef(scan.T)[pairs].mean() > 0.7
    assert abs(np.corrcoef(whiten(Frames(scan), np.eye(10)).T)[pairs].mean()) < 0.05
