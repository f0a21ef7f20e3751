import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    RepeatedStratifiedKFold,
    cross_val_score,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skconn import FunctionalConnectivity, Scan, SVARDagConnectivity
from skconn.benchmark import run_benchmark
from skconn.benchmark.folds import make_splits, site_splits, with_shares
from skconn.data.contrast import positive_class
from skconn.data.scans import DeadRegionWarning
from skconn.data.subjects import subjects_of
from skconn.data.targets import check_labels
from tests.benchmark.toys import linear_model, scores_of, toy_cohort


def vector_model(classifier):
    return make_pipeline(FunctionalConnectivity(output="vector"), classifier)


@pytest.mark.parametrize(
    "model",
    [
        linear_model(),
        vector_model(RidgeClassifier()),
        vector_model(KNeighborsClassifier()),
        GridSearchCV(linear_model(), {"logisticregression__alpha": [1]}, cv=2),
    ],
)
def test_scores_equal_scikit_learns_on_repeated_stratified_folds(model):
    scans, y = toy_cohort(43)
    scoring = {
        "auroc": "roc_auc",
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "sensitivity": "recall",
        "specificity": make_scorer(recall_score, pos_label=0),
    }
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0)
    expected = cross_validate(model, scans, y, cv=folds, scoring=scoring)
    results = run_benchmark(scans, y, model, n_repeats=2)
    for metric in scoring:
        np.testing.assert_allclose(results[metric], expected[f"test_{metric}"])
    assert results[["repeat", "fold"]].to_numpy().tolist() == [[r, f] for r in range(2) for f in range(5)]


def test_many_classes_are_scored_one_against_the_rest():
    scans, y = toy_cohort(45, ["adhd", "autism", "control"])
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=1, random_state=0)
    scoring = {"auroc": "roc_auc_ovr", "sensitivity": "recall_macro"}
    scoring["adhd"] = make_scorer(recall_score, labels=["adhd"], average="macro", pos_label=None)
    expected = cross_validate(linear_model(), scans, y, cv=folds, scoring=scoring)
    results = run_benchmark(scans, y, [linear_model(), vector_model(RidgeClassifier())])
    np.testing.assert_allclose(results["auroc"][:5], expected["test_auroc"])
    np.testing.assert_allclose(results["sensitivity"][:5], expected["test_sensitivity"])
    assert results["error"].isna().all()
    adhd = run_benchmark(scans, y, linear_model(), positive="adhd")
    np.testing.assert_allclose(adhd["sensitivity"], expected["test_adhd"])


def test_sensitivity_refers_to_the_patients_however_they_sort():
    scans, y = toy_cohort()
    coded = run_benchmark(scans, y, linear_model())
    named = run_benchmark(scans, np.where(y, "autism", "control"), linear_model())
    assert set(named["positive"]) == {"autism"}
    assert (coded["sensitivity"] != coded["specificity"]).any()
    columns = ["auroc", "sensitivity", "specificity"]
    pd.testing.assert_frame_equal(named[columns], coded[columns])


@pytest.mark.parametrize(
    ("negative", "positive"),
    [("TD", "ASD"), ("CONTROL", "SCHZ"), ("CN", "AD"), ("Healthy control", "ADHD"), ("non-smoker", "heavy"), (0, 1)],
)
def test_default_positive_class(negative, positive):
    assert positive_class(np.unique([negative, positive]), None) == positive


@pytest.mark.parametrize("told_by", ["scans", "groups"])
def test_a_subjects_twin_scans_do_not_leak(told_by):
    scans, y = toy_cohort(60)
    y = np.tile(np.random.default_rng(0).permutation(y), 2)
    subjects = [f"sub-{index}" for index in range(60)] * 2
    scans += [scan[::-1] for scan in scans]
    nearest = vector_model(KNeighborsClassifier(1))
    assert run_benchmark(scans, y, nearest)["accuracy"].mean() > 0.8
    if told_by == "scans":
        results = run_benchmark([Scan(x, subject=s) for x, s in zip(scans, subjects, strict=True)], y, nearest)
    else:
        results = run_benchmark(scans, y, nearest, groups=subjects)
    assert results["accuracy"].mean() < 0.65


def test_groups_reach_our_estimators_inner_folds():
    scans, y = toy_cohort()
    seen = []
    model = linear_model(FunctionTransformer(lambda X: seen.append(subjects_of(X)) or X))
    run_benchmark(scans, y, model, groups=np.arange(40) // 2, cv=GroupKFold(2))
    assert [set(np.bincount(groups)) for groups in seen[::2]] == [{2}] * 2


def test_nilearn_pipelines_take_scans_too():
    connectome = pytest.importorskip("nilearn.connectome")
    scans, y = toy_cohort()
    model = make_pipeline(connectome.ConnectivityMeasure(kind="correlation", vectorize=True), LogisticRegression())
    expected = cross_val_score(model, scans, y, cv=KFold(2), scoring="roc_auc")
    np.testing.assert_allclose(run_benchmark(list(map(Scan, scans)), y, model, cv=KFold(2))["auroc"], expected)


def test_each_site_is_left_out_once():
    signals, y = toy_cohort()
    sites = np.repeat(["nyu", "kki", "ucla", "yale"], [16, 13, 10, 1])
    scans = [Scan(x, covariates={"site": site}) for x, site in zip(signals, sites, strict=True)]
    results = run_benchmark(scans, y, linear_model(), leave_out="site")
    assert results["fold"].tolist() == ["kki", "nyu", "ucla", "yale"]
    expected = cross_val_score(linear_model(), scans, y, groups=sites, cv=LeaveOneGroupOut())
    np.testing.assert_allclose(results["accuracy"], expected)
    assert results["auroc"].isna().tolist() == [False, False, False, True]
    assert results["error"].isna().all()


def test_a_subject_scanned_at_two_sites_never_trains_their_own_fold():
    splits = site_splits(np.array(["a", "a", "b", "b"]), np.array([0, 1, 1, 2]))
    assert [(split.train.tolist(), split.test.tolist()) for split in splits] == [([3], [0, 1]), ([0], [2, 3])]


@given(st.lists(st.integers(1, 3), min_size=20, max_size=60), st.integers(0, 99))
def test_shares_are_nested_and_hold_whole_subjects_of_every_class(scans_a_subject, seed):
    subjects = np.repeat(np.arange(len(scans_a_subject)), scans_a_subject)
    targets, rng = check_labels(subjects % 2, len(subjects), groups=subjects), np.random.RandomState(seed)
    for fold in make_splits(targets, 3, 1, None, rng)[0]:
        few, half, full = with_shares(fold, [0.03, 0.5, 1], targets, rng)
        assert set(few.train) <= set(half.train) <= set(full.train) == set(fold.train)
        assert not set(subjects[fold.train]) & set(subjects[few.test])
        assert np.isin(subjects, subjects[half.train]).sum() == len(half.train)
        assert np.bincount(np.unique(subjects[few.train]) % 2).tolist() == [3, 3]


def test_learning_curve_ends_at_the_plain_benchmark():
    scans, y = toy_cohort(400)
    curve = run_benchmark(scans, y, linear_model(), cv=2, train_shares=[0.03, 0.5, 1])
    assert curve["n_train"].tolist() == [6, 100, 200] * 2
    full = curve[curve["train_share"] == 1].reset_index(drop=True)
    pd.testing.assert_frame_equal(scores_of(full), scores_of(run_benchmark(scans, y, linear_model(), cv=2)))


def test_a_failing_model_is_reported_while_the_rest_go_on():
    with pytest.warns(FitFailedWarning, match="broken failed"):
        results = run_benchmark(*toy_cohort(), {"broken": linear_model(alpha=-1), "fine": "tangent"}).set_index("model")
    assert results.loc["broken", "error"].str.contains("'alpha' parameter").all()
    assert results.loc["broken", "auroc"].isna().all()
    assert results.loc["fine", "auroc"].notna().all()


def test_a_folds_error_counts_scans_as_the_cohort_does():
    scans, y = toy_cohort()
    scans[37] = scans[37][:8]
    with pytest.warns(FitFailedWarning):
        results = run_benchmark(
            scans, y, make_pipeline(SVARDagConnectivity(output="vector"), LogisticRegression()), cv=2
        )
    assert results["error"].str.contains("scan 37 has 7 usable frames").tolist() == [True, True]


def test_dead_regions_warn_once_and_progress_goes_to_stderr(capsys):
    scans, y = toy_cohort()
    scans[7][:, 2] = 0
    with pytest.warns(DeadRegionWarning, match="scan 7") as caught:
        results = run_benchmark(scans, y, [linear_model(), linear_model()])
    assert len(caught) == 1
    assert results["model"].nunique() == 2
    assert "Folds" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"models": ["tangnet"]}, "no model named 'tangnet'"),
        ({"models": []}, "at least one"),
        ({"labels": [0, 1]}, "40 scans and 2 labels"),
        ({"labels": [0] * 38 + [1] * 2}, "Class '1' has 2 subjects"),
        ({"positive": "case"}, "not among the labels"),
        ({"labels": np.arange(40) + 70}, "To predict numbers, use TaskAwareDagRegressor"),
        ({"labels": np.arange(40) + 70, "models": "bnt"}, "To regress a number, choose from: tangent"),
        ({"task": "regression"}, "is a model for classification"),
        ({"scans": FunctionalConnectivity().fit_transform(toy_cohort()[0]), "models": "svar"}, "takes scans"),
        ({"scans": [{"a": x} for x in toy_cohort()[0][1:]] + [{}]}, "Scan 39 does not come in the atlases"),
        ({"scans": [{"a": x} for x in toy_cohort()[0]], "models": "bnt"}, "bnt takes one atlas"),
        ({"train_shares": [10]}, "at most 1"),
        ({"leave_out": "site"}, "Scan 0 has no covariate 'site'"),
        ({"leave_out": ["a"] * 40}, "leaves none"),
        ({"leave_out": list("ab" * 20), "n_repeats": 2}, "Omit n_repeats"),
        ({"groups": np.arange(40) % 20, "cv": KFold(2)}, "same subject"),
        ({"groups": [None] * 40}, "Scan 0 has no group"),
        ({"groups": range(40), "scans": [Scan(x, subject="a") for x in toy_cohort()[0]]}, "divides the scans"),
    ],
)
def test_bad_requests_are_refused(params, message):
    scans, y = toy_cohort()
    with pytest.raises(ValueError, match=message):
        run_benchmark(**{"scans": scans, "labels": y, "models": linear_model(), **params})
