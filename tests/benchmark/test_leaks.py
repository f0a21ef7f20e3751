"""Copies of scans, and acquisition that goes with the label."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skconn import AcquisitionWarning, FunctionalConnectivity, Graphs, Scan, SVARDagConnectivity
from skconn.benchmark import run_benchmark
from skconn.benchmark.acquisition import score_acquisition
from skconn.benchmark.cohort import check_cohort
from skconn.data.copies import find_originals
from skconn.datasets import make_cohort
from tests.benchmark.toys import linear_model, toy_cohort

flatten = FunctionTransformer(lambda graphs: np.reshape(graphs, (len(graphs), -1)))


def censored(signals, frames):
    return np.where(np.isin(np.arange(len(signals)), frames)[:, np.newaxis], np.nan, signals)


@given(st.integers(0, 99), st.integers(4, 150))
def test_copies_are_found_however_they_were_stored(seed, n_regions):
    rng = np.random.default_rng(seed)
    signals = rng.normal(size=(6, 60, n_regions)).cumsum(axis=1)
    signals[:, 0] += 30  # Scans that begin with the same spike are not copies.
    copies = [
        signals[0] * rng.uniform(1, 9, n_regions) + 1000,
        signals[1].round(2),
        signals[2][:40],
        censored(signals[3], [5, 6, 30]),
        signals[4][5:],
    ]
    assert find_originals([Scan(x) for x in [*signals, *copies]]).tolist() == [*range(6), *range(5)]


@pytest.mark.parametrize("as_graphs", [False, True])
def test_copies_under_other_names_stay_in_one_fold(as_graphs):
    signals, y = toy_cohort(60)
    y = np.tile(np.random.default_rng(0).permutation(y), 2)
    X = [Scan(x, subject=index) for index, x in enumerate([*signals, *(3 * x + 5 for x in signals)])]
    model = make_pipeline(FunctionalConnectivity(), flatten, KNeighborsClassifier(1))
    if as_graphs:
        X, model = model[0].fit_transform(X), model[1:]
    with pytest.warns(UserWarning, match="60 of 120 scans are copies of another subject's, as scan 60 is of scan 0"):
        results, predictions = run_benchmark(X, y, model, return_predictions=True)
    assert predictions.groupby(predictions["scan"] % 60)["fold"].nunique().max() == 1
    assert results["accuracy"].mean() < 0.65


@pytest.mark.filterwarnings("ignore:The cohort's graph is empty")
@pytest.mark.parametrize("transformer", [SVARDagConnectivity(), FunctionalConnectivity("uniform")], ids=repr)
def test_empty_or_uniform_graphs_are_not_copies(transformer):
    graphs = transformer.set_params(output="matrix").fit_transform(np.random.default_rng(0).normal(size=(9, 60, 4)))
    assert find_originals(graphs).tolist() == list(range(9))


def test_graphs_of_few_edges_are_not_copies_by_chance():
    weights = np.zeros((2000, 5, 5))
    weights[:, 0, 1:3] = np.random.default_rng(0).normal([0.6, -0.6], 0.05, (2000, 2))
    assert len(set(find_originals(Graphs.from_array(weights)))) == 2000


def test_graphs_score_as_their_scans_do():
    scans, y = toy_cohort()
    model = make_pipeline(FunctionalConnectivity(), flatten, LogisticRegression())
    of_graphs = run_benchmark(model[0].fit_transform(scans), y, model[1:])
    np.testing.assert_allclose(of_graphs["auroc"], run_benchmark(scans, y, model)["auroc"])


def test_a_label_that_follows_site_is_remarked_on_and_scores_chance_within_sites():
    cohort = make_cohort(300, 10, 150, n_sites=2, effect_size=0, random_state=0)
    y = (cohort.sites == "site_1") ^ (np.random.default_rng(0).random(300) < 0.15)
    with pytest.warns(AcquisitionWarning, match=r"site predicts the label \(AUROC 0\.8"):
        scores = run_benchmark(cohort.scans, y, linear_model())[["auroc", "auroc_within_sites"]].mean()
    assert scores["auroc"] > 0.7
    assert scores["auroc_within_sites"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("change", "variable"),
    [
        (lambda scan: replace(scan, signals=scan.signals[:30]), "usable frames"),
        (lambda scan: replace(scan, signals=censored(scan.signals, [3, 9])), "censoring"),
        (lambda scan: replace(scan, tr=0.8), "TR"),
        (lambda scan: replace(scan, covariates={"mean_FD": 0.3 + scan.covariates["mean_FD"]}), "mean_FD"),
    ],
)
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_each_part_of_the_acquisition_is_remarked_on(change, variable, task):
    signals, y = toy_cohort()
    scans = [Scan(x, tr=2, covariates={"mean_FD": abs(x[0, 0]) / 10}) for x in signals]
    scans = [change(scan) if label else scan for scan, label in zip(scans, y, strict=True)]
    with pytest.warns(AcquisitionWarning, match=f"{variable} predicts"):
        run_benchmark(scans, y, "tangent", task=task, cv=2)


def test_unrelated_acquisition_is_rarely_significant_with_repeated_scans_and_a_rare_class():
    rng = np.random.default_rng(0)
    sites, lengths = rng.integers(8, size=40), rng.integers(20, 40, size=40)
    scans = [
        Scan(rng.normal(size=(lengths[subject], 3)), subject=subject, covariates={"site": sites[subject]})
        for subject in np.arange(120) // 3
    ]
    cohorts = [check_cohort(scans, np.repeat(rng.permutation(40) < 6, 3), "classification") for _ in range(40)]
    assert np.mean([score_acquisition(cohort)["p_value"].min() <= 0.05 for cohort in cohorts]) <= 0.125
