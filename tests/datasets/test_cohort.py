import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from skconn import FunctionalConnectivity
from skconn.datasets import make_cohort


def regress_on_true_parents(cohort, n_lags):
    """Each scan's least-squares weights, of shape (n_scans, 1 + n_lags, n_regions, n_regions)."""
    support = np.concatenate([cohort.dags[:1], cohort.lagged[0]]) != 0
    weights = np.zeros((len(cohort.scans), *support.shape))
    for scan, estimate in zip(cohort.scans, weights, strict=True):
        past = np.stack([np.roll(scan.signals, lag, axis=0)[n_lags:] for lag in range(n_lags + 1)], axis=1)
        for target in range(scan.shape[1]):
            parents = support[..., target]
            estimate[parents, target] = np.linalg.lstsq(past[:, parents], past[:, 0, target])[0]
    return weights


def tangent_auroc(cohort):
    features = FunctionalConnectivity(kind="tangent", output="vector").fit_transform(cohort.scans)
    return cross_val_score(LogisticRegression(), features, cohort.labels, scoring="roc_auc").mean()


def test_regression_recovers_each_class_graph():
    cohort = make_cohort(240, 6, 400, n_lags=2, n_classes=3, effect_size=2, standardize=False, random_state=0)
    weights = regress_on_true_parents(cohort, n_lags=2)
    for label in range(3):
        mean = weights[cohort.labels == label].mean(axis=0)
        np.testing.assert_allclose(mean[0], cohort.dags[label], atol=0.04)
        np.testing.assert_allclose(mean[1:], cohort.lagged[label], atol=0.04)


def test_classes_differ_on_the_effect_edges_alone_by_cohens_d():
    cohort = make_cohort(120, 5, 4000, effect_size=2, n_effect_edges=3, standardize=False, random_state=0)
    assert set(map(tuple, np.argwhere(cohort.dags[0] != cohort.dags[1]))) == set(map(tuple, cohort.effect_edges))
    weights = regress_on_true_parents(cohort, n_lags=1)[:, 0, *cohort.effect_edges.T]
    first, second = weights[cohort.labels == 0], weights[cohort.labels == 1]
    assert np.mean(np.abs(second.mean(0) - first.mean(0)) / first.std(0)) == pytest.approx(2, abs=0.4)


def test_the_default_task_is_learnable_but_not_trivial():
    assert 0.75 < tangent_auroc(make_cohort(random_state=0)) < 0.97
    assert tangent_auroc(make_cohort(300, effect_size=0, random_state=0)) == pytest.approx(0.5, abs=0.1)


def test_direction_keeps_the_covariance_and_transposes_the_lagged_one():
    cohort = make_cohort(400, 5, 300, effect="direction", random_state=0)
    signals = np.array(cohort.scans)
    same = [np.einsum("sti,stj->ij", x, x) / x[..., 0].size for x in (signals[cohort.labels == c] for c in (0, 1))]
    lagged = [
        np.einsum("sti,stj->ij", x[:, :-1], x[:, 1:]) / x[..., 0].size
        for x in (signals[cohort.labels == c] for c in (0, 1))
    ]
    np.testing.assert_allclose(same[0], same[1], atol=0.1)
    np.testing.assert_allclose(lagged[0], lagged[1].T, atol=0.1)
    assert np.abs(lagged[0] - lagged[1]).max() > 0.25


def test_bold_is_band_passed_and_skewed():
    signals = np.array(make_cohort(20, 10, 500, kind="bold", random_state=0).scans)
    hertz, power = signal.periodogram(signals, fs=0.5, window="hann", axis=1)
    assert power[:, (hertz > 0.008) & (hertz < 0.11)].sum() > 0.99 * power.sum()
    assert stats.skew(signals, axis=1).mean() > 0.2


def test_subjects_keep_label_site_and_weights_and_sites_are_balanced():
    cohort = make_cohort(48, 6, 2000, n_sites=3, scans_per_subject=2, effect_size=0, random_state=0)
    assert (pd.crosstab(cohort.sites, cohort.labels) == 8).all(axis=None)
    for values in (cohort.labels, cohort.sites, cohort.groups):
        np.testing.assert_array_equal(values[::2], values[1::2])
    weights = regress_on_true_parents(cohort, n_lags=1)
    assert 2 * np.std(weights[::2] - weights[1::2]) < np.std(weights[2::2] - weights[:-2:2])


def test_sites_differ():
    cohort = make_cohort(n_sites=2, random_state=0)
    cohort.labels = cohort.sites
    assert tangent_auroc(cohort) > 0.9


def test_out_receives_the_same_signals_without_a_copy(tmp_path):
    out = np.lib.format.open_memmap(tmp_path / "scans.npy", "w+", np.float32, (4, 30, 5))
    mapped = make_cohort(4, 5, 30, out=out, random_state=1)
    np.testing.assert_array_equal(out, np.array(make_cohort(4, 5, 30, random_state=1).scans))
    assert all(np.shares_memory(scan.signals, out) for scan in mapped.scans)
    assert not np.allclose(out, np.array(make_cohort(4, 5, 30, random_state=2).scans))


@given(st.integers(2, 120), st.integers(0, 4), st.sampled_from(["svar", "bold"]), st.integers(0, 1000))
def test_every_process_is_acyclic_and_stable(n_regions, n_lags, kind, seed):
    cohort = make_cohort(2, n_regions, 300, n_lags=n_lags, kind=kind, effect_size=5, random_state=seed)
    assert not np.linalg.matrix_power(cohort.dags[1] != 0, n_regions).any()
    assert np.abs(np.array(cohort.scans)).max() < 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_effect_edges": 31}, "the DAG has 30 edges"),
        ({"effect": "direction", "n_classes": 3}, "n_classes=2"),
        ({"out": np.empty((1, 2, 3))}, r"shape \(100, 150, 20\)"),
        ({"kind": "eeg"}, "'kind'"),
    ],
)
def test_impossible_cohorts_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        make_cohort(**arguments)


@pytest.mark.parametrize("n_lags", [0, 2])
def test_with_loops_the_returned_weights_leave_white_residuals(n_lags):
    cohort = make_cohort(12, 8, 1000, n_lags=n_lags, n_classes=1, loops=0.25, standardize=False, random_state=0)
    edges, signals = cohort.dags[0] != 0, np.array([scan.signals for scan in cohort.scans])
    assert (edges & edges.T).sum() == 2 * 3
    weights = np.concatenate([cohort.dags, cohort.lagged[0]])
    residuals = signals - sum(np.roll(signals, lag, axis=1) @ matrix for lag, matrix in enumerate(weights))
    np.testing.assert_allclose(np.corrcoef(residuals[:, 2:].reshape(-1, 8).T), np.eye(8), atol=0.12)


def test_any_share_of_loops_is_stable():
    cohort = make_cohort(10, 6, 500, loops=1, effect_size=5, standardize=False, random_state=0)
    assert max(np.abs(scan.signals).max() for scan in cohort.scans) < 100


@pytest.mark.parametrize("kind", ["svar", "bold"])
def test_a_common_signal_correlates_all_regions(kind):
    def median_correlation(common):
        scans = make_cohort(10, 40, kind=kind, common=common, random_state=0).scans
        return np.median(np.corrcoef(np.vstack([scan.signals for scan in scans]).T))

    assert median_correlation(0) < 0.08
    assert median_correlation(0.6) == pytest.approx(0.27, abs=0.08)
