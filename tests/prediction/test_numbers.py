import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from skconn import SignedGCNRegressor, TaskAwareDagRegressor
from skconn.datasets import make_cohort


def planted(n_scans, n_targets=1, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    graphs = rng.normal(size=(n_scans, 5, 5))
    y = 50 + 10 * (graphs.reshape(n_scans, -1)[:, :n_targets] + noise * rng.standard_t(6, (n_scans, n_targets)))
    return graphs, y[:, 0] if n_targets == 1 else y


def test_predictions_are_the_exposed_linear_model_in_the_targets_units():
    graphs, y = planted(300, noise=0.3)
    model = SignedGCNRegressor(random_state=0).fit(graphs, y)
    assert model.coef_[0, 0, 0] == pytest.approx(10, abs=0.7)
    assert_allclose(model.predict(graphs), np.tensordot(graphs, model.coef_[0]) + model.intercept_, atol=1e-3)
    assert_allclose(clone(model).fit(graphs, 7 - y / 1000).predict(graphs), 7 - model.predict(graphs) / 1000, atol=1e-5)
    assert_allclose(model.attribute(graphs).sum(axis=(1, 2, 3, 4)), model.predict(graphs) - y.mean(), atol=0.05)


@pytest.mark.parametrize(("n_targets", "tolerance"), [(2, 0.05), (12, 0.15)])
def test_each_of_many_targets_with_gaps_is_predicted_nearly_as_it_would_be_alone(n_targets, tolerance):
    graphs, y = planted(400, n_targets)
    y[np.random.default_rng(1).random(y.shape) < 0.3] = np.nan
    model = SignedGCNRegressor(random_state=0).fit(graphs[:200], pd.DataFrame(y[:200]))
    known = ~np.isnan(y[:200, 1])
    alone = SignedGCNRegressor(random_state=0).fit(graphs[:200][known], y[:200, 1][known])
    expected = alone.predict(graphs[200:])
    assert np.std(model.predict(graphs[200:])[:, 1] - expected) < tolerance * expected.std()
    assert model.score(graphs[200:], y[200:]) > 0.2


@pytest.mark.parametrize("scans_a_subject", [1, 3])
def test_intervals_cover_new_subjects(scans_a_subject):
    covered = []
    for seed in range(30):
        graphs, y = planted(240, seed=seed)
        training = np.arange(40).repeat(scans_a_subject)
        model = SignedGCNRegressor(network=False, random_state=0).fit(graphs[training], y[training], groups=training)
        bounds = [model.predict_interval(graphs[40:], coverage) for coverage in (0.5, 0.9)]
        covered.append([np.mean((lower < y[40:]) & (y[40:] < upper)) for lower, upper in bounds])
    assert np.mean(covered, axis=0) == pytest.approx([0.5, 0.9], abs=0.04)


def test_scans_of_little_weight_do_not_widen_the_intervals():
    graphs, y = planted(300)
    spoiled, weights = y + np.arange(300) % 4 // 3 * 1000, np.where(np.arange(300) % 4 == 3, 1e-8, 1)
    clean = SignedGCNRegressor(network=False, random_state=0).fit(graphs[weights == 1], y[weights == 1])
    weighted = clone(clean).fit(graphs, spoiled, sample_weight=weights)
    assert weighted.error_quantiles_[180] == pytest.approx(clean.error_quantiles_[180], rel=0.1)


def test_the_score_matches_columns_by_name_and_skips_what_is_missing():
    graphs, y = planted(60, 2, noise=0.1)
    table = pd.DataFrame(y, columns=["age", "iq"], dtype="Float64").mask(np.eye(60, 2, dtype=bool))
    model = SignedGCNRegressor(random_state=0).fit(graphs, table)
    assert model.score(graphs, table[["iq", "age"]]) == model.score(graphs, table) > 0.9
    for wrong, message in [(table["age"], "fit saw"), (table[:30], "30 targets")]:
        with pytest.raises(ValueError, match=message):
            model.score(graphs, wrong)


def test_too_few_subjects_vouch_for_no_wide_interval():
    graphs, y = planted(12)
    model = SignedGCNRegressor(random_state=0).fit(graphs, y)
    assert np.isfinite(model.predict_interval(graphs, 0.9)).all()
    assert np.isinf(model.predict_interval(graphs, 0.95)).all()


def test_the_network_learns_a_product_of_two_edges():
    rng = np.random.default_rng(0)
    graphs = rng.normal(0, 0.15, (400, 6, 6))
    graphs[:, 0, 1], graphs[:, 2, 3] = rng.choice([-0.6, 0.6], (2, 400))
    y = 100 * graphs[:, 0, 1] * graphs[:, 2, 3] + rng.normal(size=400)
    assert SignedGCNRegressor(random_state=0).fit(graphs[:200], y[:200]).score(graphs[200:], y[200:]) > 0.6


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (list("ababab"), "must hold numbers.*classifier"),
        ([1, 2, *[None] * 4], "NaN for all but 2"),
        ([np.inf] * 6, "inf"),
    ],
)
def test_bad_targets_name_the_cause(y, message):
    with pytest.raises(ValueError, match=message):
        SignedGCNRegressor().fit(planted(6)[0], y)


def test_scans_without_labels_shape_the_graphs_and_nothing_else():
    cohort = make_cohort(60, 8, 100, effect_size=4, random_state=0)
    X, y = cohort.scans, cohort.labels.astype(float)
    passed = TaskAwareDagRegressor(random_state=0).fit(X[:30], y[:30], unlabelled=X[30:])
    missing = TaskAwareDagRegressor(random_state=0).fit(X, np.where(np.arange(60) < 30, y, np.nan))
    assert_allclose(passed.predict(X), missing.predict(X), atol=1e-6)
    assert_allclose(passed.connectivity_.reference_["mean"], clone(passed.connectivity_).fit(X).reference_["mean"])
    assert passed.score(X[30:], y[30:]) > 0.4
