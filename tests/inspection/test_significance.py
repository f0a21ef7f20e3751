import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline

from skconn import (
    CovariateEncoder,
    Scan,
    SignedGCNClassifier,
    SignedGCNRegressor,
    SVARDagConnectivity,
    TaskAwareDagPipeline,
)
from skconn.data.graphs import Graphs
from skconn.data.scans import Record
from skconn.datasets import make_cohort
from skconn.inspection import permutation_test_score
from skconn.numerics.linear.paths import noise_share

SUBJECTS = np.arange(72) // 3
LABELS = SUBJECTS % 2
FEATURES = np.random.default_rng(0).normal(size=(72, 2)) + 5 * LABELS[:, np.newaxis]


def test_separable_subjects_are_significant_where_scikit_learn_finds_nothing():
    options = {"groups": SUBJECTS, "cv": GroupKFold(3), "scoring": "accuracy", "n_permutations": 19, "random_state": 0}
    theirs = model_selection.permutation_test_score(RidgeClassifier(), FEATURES, LABELS, **options)
    ours = permutation_test_score(RidgeClassifier(), FEATURES, LABELS, **options)
    assert (theirs[0], theirs[2]) == (1, 1)
    assert (ours[0], ours[2]) == (1, 0.05)


def test_scans_keep_their_subjects_label_and_a_site_effect_is_not_significant():
    sites = LABELS ^ (SUBJECTS < 4)
    scans = [Scan(np.eye(8), subject=s, covariates={"site": site}) for s, site in zip(SUBJECTS, sites, strict=True)]

    def scoring(model, X, y):
        assert len({(scan.subject, label) for scan, label in zip(X, y, strict=True)}) == len(X) / 3
        return model.score(X, y)

    model = make_pipeline(CovariateEncoder(), RidgeClassifier())
    score, _, p_value = permutation_test_score(
        model, scans, LABELS, cv=2, scoring=scoring, n_permutations=19, random_state=0
    )
    assert score > 0.75
    assert p_value > 0.5


def test_threads_do_not_change_the_scores():
    options = {"groups": SUBJECTS, "cv": 2, "n_permutations": 4, "random_state": 0}
    one, two = (permutation_test_score(RidgeClassifier(), FEATURES, LABELS, n_jobs=n, **options)[1] for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(("cv", "message"), [(KFold(5), "same subject in both"), (13, "too few for 13 folds")])
def test_folds_that_divide_a_subject_or_lack_a_label_are_refused(cv, message):
    with pytest.raises(ValueError, match=message):
        permutation_test_score(RidgeClassifier(), FEATURES, LABELS, groups=SUBJECTS, cv=cv)


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(60, 8, 120, effect_size=2, n_sites=2, random_state=0)


def test_all_shuffles_at_once_score_as_a_ridge_fitted_to_each():
    graphs, y, folds = np.random.default_rng(0).normal(size=(45, 4, 4)), np.arange(45) % 3, KFold(3)

    class Reference(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            features, self.classes_ = X.reshape(len(X), -1), np.unique(y)
            self.ridge_ = Ridge(noise_share(are_numbers=False) * features.var(axis=0).sum()).fit(features, np.eye(3)[y])
            return self

        def predict(self, X):
            return self.ridge_.predict(X.reshape(len(X), -1))

    def auroc(model, X, y):
        return roc_auc_score(np.eye(3)[y], model.predict(X))

    options = {"cv": folds, "n_permutations": 10, "random_state": 0}
    ours = permutation_test_score(SignedGCNClassifier(), graphs, y, method="linear", **options)
    theirs = permutation_test_score(Reference(), graphs, y, scoring=auroc, **options)
    assert_allclose(np.hstack(ours), np.hstack(theirs), atol=1e-6)


@pytest.mark.parametrize(("method", "whole"), [("linear", True), ("refit", True), ("refit", False)])
def test_graphs_are_solved_once_a_fold(cohort, monkeypatch, method, whole):
    calls, fit = [], SVARDagConnectivity._fit
    monkeypatch.setattr(SVARDagConnectivity, "_fit", lambda self, scans: calls.append(len(scans)) or fit(self, scans))
    model = TaskAwareDagPipeline() if whole else make_pipeline(SVARDagConnectivity(), SignedGCNClassifier())
    options = {"method": method, "cv": 2, "n_permutations": 4, "random_state": 0}
    assert permutation_test_score(model, cohort.scans, cohort.labels, **options)[2] == 0.2
    assert calls == [30, 30]


def test_a_number_with_gaps_is_scored_by_its_correlation():
    graphs = np.random.default_rng(0).normal(size=(60, 3, 3))
    y = np.where(np.arange(60) < 6, np.nan, graphs.sum(axis=(1, 2)))
    for method in ("auto", "refit"):
        score, shuffled, p_value = permutation_test_score(
            SignedGCNRegressor(), graphs, y, method=method, cv=2, n_permutations=9, random_state=0
        )
        assert (score > 0.8, abs(shuffled.mean()) < 0.2, p_value) == (True, True, 0.1)


def test_confounds_leave_the_linear_map_as_they_leave_the_model():
    rng = np.random.default_rng(0)
    motion = rng.normal(size=120)
    records = [Record(covariates={"motion": value}) for value in motion]
    graphs = Graphs.from_array(rng.normal(size=(120, 4, 4)) + motion[:, None, None], records)
    y, options = motion + rng.normal(size=120), {"method": "linear", "random_state": 0}
    assert permutation_test_score(SignedGCNRegressor(), graphs, y, **options)[2] < 0.01
    assert permutation_test_score(SignedGCNRegressor(confounds="motion"), graphs, y, **options)[2] > 0.05


def test_a_model_that_beats_its_linear_path_is_fitted_for_each_shuffle():
    class Product(SignedGCNClassifier):
        def predict_proba(self, X):
            return expit(np.outer(X[:, 0, 1] * X[:, 1, 0], [-1, 1]))

    graphs = np.random.default_rng(0).normal(size=(80, 2, 2))
    with pytest.warns(UserWarning, match="fitted for each of 9 shuffles"):
        score, _, p_value = permutation_test_score(
            Product(network=False),
            graphs,
            graphs[:, 0, 1] * graphs[:, 1, 0] > 0,
            cv=2,
            n_permutations=9,
            random_state=0,
        )
    assert (score, p_value) == (1, 0.1)


@pytest.mark.parametrize("cv", [4, RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)])
def test_stratified_folds_suit_the_shuffles_as_well_as_the_true_labels(cv):
    y = np.arange(24) < 8
    options = {"cv": cv, "scoring": "neg_log_loss", "n_permutations": 5, "random_state": 0}
    score, shuffled, p_value = permutation_test_score(DummyClassifier(), np.zeros((24, 1)), y, **options)
    assert_allclose(shuffled, score)
    assert p_value == 1


def test_the_linear_path_raises_five_percent_of_false_alarms_where_labels_follow_site():
    alarms, sites = 0, np.arange(60) % 2
    for seed in range(60):
        rng = np.random.default_rng(seed)
        graphs, y = rng.normal(size=(60, 4, 4)) + sites[:, None, None], rng.random(60) < 0.25 + sites / 2
        options = {"sites": sites, "method": "linear", "cv": 3, "n_permutations": 39, "random_state": seed}
        alarms += permutation_test_score(SignedGCNClassifier(), graphs, y, **options)[2] <= 0.05
    assert alarms <= stats.binom.ppf(0.995, 60, 0.05)
