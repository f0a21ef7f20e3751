"""Held-out predictions, numbers, and fitted models on another cohort."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, KFold, cross_val_predict, cross_validate
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, Scan, TaskAwareDagPipeline
from skconn.benchmark import (
    brain_age_gap,
    compare_models,
    make_model,
    run_benchmark,
    score_models,
    score_sites,
    summarize,
)
from skconn.benchmark.scoring import resampled_weights, score
from tests.benchmark.toys import linear_model, toy_cohort

SCANS, LABELS = toy_cohort(60, ["control", "autism"])
EDGES = FunctionalConnectivity(output="vector").fit_transform(SCANS)
AGE = 20 + 10 * EDGES[:, 0] + np.random.default_rng(0).normal(size=60)


def regression(regressor):
    return make_pipeline(FunctionalConnectivity(output="vector"), regressor)


def test_predictions_are_scikit_learns_and_every_table_names_the_contrast():
    sites = np.arange(60) // 10 % 2
    results, predictions = run_benchmark(
        SCANS, LABELS, {"a": linear_model(), "b": "tangent"}, cv=KFold(3), sites=sites, return_predictions=True
    )
    own = predictions.query("model == 'a'")
    expected = cross_val_predict(linear_model(), SCANS, LABELS, cv=KFold(3), method="predict_proba")
    np.testing.assert_allclose(own[["probability_autism", "probability_control"]], expected)
    assert own["truth"].tolist() == LABELS.tolist()
    by_site = score_sites(predictions)
    folds = own.query("site == '1'").groupby("fold")
    aurocs = [metrics.roc_auc_score(fold["truth"], fold["probability_control"]) for _, fold in folds]
    assert by_site["auroc"][1] == pytest.approx(np.mean(aurocs))
    for table in results, predictions, by_site, summarize(results), compare_models(results, "a"):
        assert set(table["contrast"]) == {"autism - control"}


def test_our_models_predict_once_a_fold_and_others_keep_their_threshold(monkeypatch):
    calls, predict_proba = [], TaskAwareDagPipeline.predict_proba
    monkeypatch.setattr(TaskAwareDagPipeline, "predict_proba", lambda *args: calls.append(1) or predict_proba(*args))
    never = FixedThresholdClassifier(linear_model(), threshold=1.0)
    results = run_benchmark(SCANS[:20], LABELS[:20], ["tbds", never], cv=2)
    assert len(calls) == 2
    assert results["specificity"].tolist()[2:] == [0, 0]


@given(st.integers(0, 99))
def test_weighted_metrics_equal_those_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    truth, guess, sites = np.arange(60) % 2, rng.integers(5, size=60) / 4, np.arange(60) // 22
    weights = resampled_weights(np.arange(60) // 2, seed)[:1]
    rows = np.repeat(np.arange(60), weights[0].astype(int))
    table = pd.DataFrame({"truth": truth, "prediction": guess.round(), "site": sites})
    scores = score(table.assign(probability_1=guess, probability_0=1 - guess), 1, weights)
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(truth[rows], guess[rows]))
    assert scores["sensitivity"] == pytest.approx(metrics.recall_score(truth[rows], guess[rows].round()))
    parts = [rows[sites[rows] == site] for site in set(sites[rows])]
    within = np.average([metrics.roc_auc_score(truth[p], guess[p]) for p in parts], weights=list(map(len, parts)))
    assert scores["auroc_within_sites"] == pytest.approx(within)

    table = table.assign(target="age", truth=AGE + 9 * sites, prediction=AGE + guess + 5 * sites)
    scores, drawn = score(table, None, weights), table.iloc[rows][["truth", "prediction"]]
    assert scores["r2"] == pytest.approx(metrics.r2_score(*drawn.T.to_numpy()))
    centred = drawn - drawn.groupby(sites[rows]).transform("mean")
    assert scores["r_within_sites"] == pytest.approx(centred.corr().iloc[0, 1])


def test_numbers_score_as_in_scikit_learn_and_a_constant_scores_zero():
    def r(model, X, y):
        return np.corrcoef(model.predict(X), y)[0, 1]

    folds, scoring = KFold(5, shuffle=True, random_state=0), {"r": r, "r2": "r2", "mae": "neg_mean_absolute_error"}
    expected = cross_validate(regression(Ridge()), SCANS, AGE, cv=folds, scoring=scoring)
    results = run_benchmark(SCANS, AGE, [regression(Ridge()), regression(DummyRegressor())])
    for metric, sign in {"r": 1, "r2": 1, "mae": -1}.items():
        np.testing.assert_allclose(results[metric][:5], sign * expected[f"test_{metric}"])
    assert results["r"][5:].tolist() == [0] * 5


@pytest.mark.parametrize("model", [regression(Ridge()), "kernel-ridge"])
def test_each_of_many_targets_scores_as_it_does_alone_on_the_scans_that_have_it(model):
    y = pd.DataFrame({"age": AGE, "iq": np.where(np.arange(60) % 4, 100 * EDGES[:, 1], np.nan)})
    together = run_benchmark(SCANS, y, {"model": model, "reference": "tangent"}, cv=KFold(3))
    known = np.flatnonzero(y["iq"].notna())
    alone = run_benchmark([SCANS[i] for i in known], y["iq"][known], model, cv=KFold(3))
    columns = ["n_train", "n_test", "r", "r2", "mae"]
    np.testing.assert_allclose(together.query("model == 'model' and target == 'iq'")[columns], alone[columns])
    assert summarize(together)["target"].tolist() == ["age", "iq"] * 2
    assert compare_models(together, "reference")["target"].tolist() == ["age", "iq"]


def test_scores_can_count_subjects():
    subjects = np.r_[[0, 1] * 10, 2:42]
    scans = [Scan(scan, subject=subject) for scan, subject in zip(SCANS, subjects, strict=True)]
    model = linear_model().fit(*toy_cohort(40, ["control", "autism"], seed=1))
    means = pd.Series(model.predict_proba(SCANS)[:, 0]).groupby(subjects).mean()
    scores = score_models(scans, LABELS, model, unit="subject").iloc[0]
    assert scores["auroc"] == pytest.approx(metrics.roc_auc_score(means.index % 2, means))
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(means.index % 2, means > 0.5))


def test_a_single_split_has_intervals_and_equals_scoring_the_fitted_models():
    models = {"a": linear_model(), "b": linear_model(), "tangent": make_model("tangent")}
    split = run_benchmark(SCANS, LABELS, models, cv=[(range(30), range(30, 60))])
    fitted = {name: model.fit(SCANS[:30], LABELS[:30]) for name, model in models.items()}
    summary = summarize(score_models(SCANS[30:], LABELS[30:], fitted))
    np.testing.assert_allclose(summary["auroc"], split["auroc"])
    assert summarize(split).eval("auroc_low < auroc < auroc_high").all()
    same, other = compare_models(split, "a").to_dict("records")
    assert (same["difference_low"], same["difference_high"], same["p_value"]) == (0, 0, 1)
    assert other["difference_low"] < other["difference"] < other["difference_high"]


def test_intervals_over_subjects_cover_the_truth_where_scans_repeat():
    rng, subjects, covered = np.random.default_rng(0), np.arange(240) // 4, []
    for seed in range(60):
        guess = rng.normal(size=60)[subjects]
        table = pd.DataFrame({"truth": subjects % 2, "prediction": 0, "decision_1": guess, "decision_0": -guess})
        low, high = np.quantile(score(table, 1, resampled_weights(subjects, seed)[:200])["auroc"], [0.025, 0.975])
        covered.append(low < 0.5 < high)
    assert np.mean(covered) >= 0.88


def test_another_cohort_may_lack_a_class_but_not_have_a_new_one():
    model = linear_model().fit(SCANS, LABELS)
    scores = score_models(SCANS[1::2], LABELS[1::2], model).iloc[0]
    assert scores["sensitivity"] == np.mean(model.predict(SCANS[1::2]) == "autism")
    assert np.isnan(scores["auroc"])
    with pytest.raises(ValueError, match="has the label 'ASD', but the model's classes are"):
        score_models(SCANS[:2], ["control", "ASD"], model)


def test_a_fitted_models_targets_are_matched_by_name():
    y = pd.DataFrame({"age": AGE, "iq": EDGES[:, 1]})
    model = make_model("cpm", task="regression").fit(SCANS, y)
    assert (score_models(SCANS, y[["iq", "age"]], model)["r"] > 0.8).all()


def test_the_corrected_gap_is_free_of_age_and_keeps_a_true_shift():
    age, is_patient = np.r_[np.linspace(10, 40, 30), np.linspace(30, 60, 30)], np.arange(60) >= 30
    table = pd.DataFrame(
        {"target": "age", "scan": range(60), "truth": age, "prediction": 15 + age / 2 + 3 * is_patient}
    )
    gaps = brain_age_gap(table[::-1], reference=~is_patient)
    assert gaps["gap"][is_patient[::-1]].mean() < 0
    np.testing.assert_allclose(gaps["corrected_gap"][::-1], 3 * is_patient, atol=1e-9)
