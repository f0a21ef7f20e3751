import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skconn import (
    AtlasUnion,
    ConfoundRemover,
    FunctionalConnectivity,
    SignedGCNClassifier,
    SignedGCNRegressor,
    SVARDagConnectivity,
    TaskAwareDagPipeline,
)
from skconn.data.graphs import Graphs
from skconn.data.scans import Record
from skconn.datasets import make_cohort
from skconn.inspection import compare_groups, edge_importance, to_networkx, unshaped_graphs


@pytest.fixture(scope="module")
def cohort():
    return make_cohort(80, 10, 300, effect_size=3, n_effect_edges=2, n_sites=2, random_state=0)


def linear(*steps):
    return make_pipeline(*steps, LogisticRegression())


def task_aware(**params):
    return TaskAwareDagPipeline(classifier=SignedGCNClassifier(max_epochs=3), n_rounds=1, random_state=0, **params)


def pairs(table):
    return [frozenset(pair) for pair in table[["source_index", "target_index"]].to_numpy().tolist()]


@pytest.mark.parametrize(
    "model",
    [
        task_aware(),
        linear(SVARDagConnectivity(output="vector"), StandardScaler(), SelectKBest(k=12)),
        linear(ConfoundRemover(FunctionalConnectivity("partial correlation", output="vector"), "site")),
    ],
    ids=["task-aware", "selected", "deconfounded"],
)
def test_planted_edges_rank_first(cohort, model):
    table = edge_importance(model, cohort.scans, cohort.labels, cv=3, random_state=0)
    assert set(list(dict.fromkeys(pairs(table)))[:2]) == set(map(frozenset, cohort.effect_edges.tolist()))
    assert table["stability"][0] == 1
    assert table["source"][0] == cohort.region_names[table["source_index"][0]]


def test_no_label_reaches_the_unshaped_graphs(cohort):
    model = task_aware(shaping="labels").fit(cohort.scans, cohort.labels)
    graphs = unshaped_graphs(model, cohort.scans)
    assert_array_equal(graphs, SVARDagConnectivity(random_state=0).fit_transform(cohort.scans))
    assert not np.allclose(graphs[:, 0], model.transform(cohort.scans), atol=1e-5)


@pytest.mark.parametrize("wrap", [clone, ConfoundRemover])
def test_planted_edges_rank_first_in_the_statistics_of_a_models_graphs(cohort, wrap):
    model = linear(wrap(SVARDagConnectivity(output="vector"))).fit(cohort.scans, cohort.labels)
    table = compare_groups(unshaped_graphs(model, cohort.scans), cohort.labels, scans=cohort.scans, random_state=0)
    assert set(pairs(table)[:2]) == set(map(frozenset, cohort.effect_edges.tolist()))
    assert table["p_corrected"][1] < 0.01


@pytest.mark.parametrize("output", ["graph", "vector"])
def test_importances_of_a_linear_model_add_up_to_the_gap_in_log_odds(cohort, output):
    classifier = SignedGCNClassifier(network=False, random_state=0) if output == "graph" else LogisticRegression()
    model = make_pipeline(FunctionalConnectivity(output=output), classifier).fit(cohort.scans[:40], cohort.labels[:40])
    scans, y = cohort.scans[40:], cohort.labels[40:]
    log_odds = np.diff(np.log(model.predict_proba(scans))).ravel()
    gaps = [np.diff([log_odds[test][y[test] == k].mean() for k in (0, 1)]) for _, test in KFold(2).split(y)]
    table = edge_importance(model, scans, y, cv=KFold(2), prefit=True)
    assert_allclose(table["importance"].sum(), np.mean(gaps), rtol=1e-3)


def test_slopes_tell_direction_and_sign_for_each_of_three_groups():
    graphs, y = np.random.default_rng(0).normal(size=(90, 5, 5)), np.array(["a", "b", "c"] * 30)
    graphs[y == "a", 3, 1] -= 3
    graphs[y == "c", 0, 4] += 3
    table = edge_importance(SignedGCNClassifier(network=False, random_state=0), graphs, y, cv=3, random_state=0)
    best = table.groupby("group").first().loc[["a", "c"]]
    assert best[["source", "target"]].to_numpy().tolist() == [[3, 1], [0, 4]]
    assert_array_equal(np.sign(best["slope"]), [-1, 1])


def test_noise_has_no_importance_even_if_the_model_was_fitted_on_it():
    scans, y = np.random.default_rng(0).normal(size=(60, 30, 25)), np.arange(60) % 2
    model = GridSearchCV(linear(FunctionalConnectivity(output="vector")), {"logisticregression__alpha": [0.01]}, cv=2)
    model.fit(scans, y)
    held_out, seen = (edge_importance(model, scans, y, prefit=prefit, random_state=0) for prefit in (False, True))
    assert abs(held_out["importance"].sum()) < 0.2 * seen["importance"].sum()
    assert held_out["stability"].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("steps", "message"),
    [([PCA(2), LogisticRegression()], "'pca0' is not an edge"), ([KNeighborsClassifier()], "KNeighborsClassifier")],
)
def test_models_without_edges_are_refused(cohort, steps, message):
    with pytest.raises(TypeError, match=message):
        edge_importance(make_pipeline(FunctionalConnectivity(output="vector"), *steps), cohort.scans, cohort.labels)


def test_task_aware_graphs_are_refused_by_the_tests(cohort):
    model = task_aware().fit(cohort.scans, cohort.labels)
    with pytest.raises(ValueError, match="unshaped_graphs"):
        compare_groups(model.transform(cohort.scans)[:60], cohort.labels[:60])


@pytest.mark.parametrize("output", ["graph", "vector"])
def test_importances_of_all_atlases_add_up_to_the_slope_of_predicted_on_true(cohort, output):
    X = [{"whole": scan, "part": scan.signals[:, 2:7]} for scan in cohort.scans]
    y = pd.DataFrame({"score": cohort.labels + np.linspace(0, 1, 80), "noise": np.arange(80) % 7})
    regressor = SignedGCNRegressor(network=False) if output == "graph" else Ridge()
    model = make_pipeline(AtlasUnion(SVARDagConnectivity(output=output)), regressor).fit(X[:40], y[:40])
    predicted, y = model.predict(X[40:]), y[40:].mask(np.eye(40, 2, dtype=bool))
    table = edge_importance(model, X[40:], y, cv=[(np.arange(0), np.arange(40))], prefit=True)
    for column, name in enumerate(y):
        known = y[name].notna()
        expected = np.polyfit(y[name][known], predicted[known, column], 1)[0]
        assert table.query("group == @name")["importance"].sum() == pytest.approx(expected, rel=1e-3)
    assert table.groupby("atlas")["target_index"].max().to_dict() == {"whole": 9, "part": 4}
    assert unshaped_graphs(model, X, atlas="part", output="matrix").shape == (80, 5, 5)


def test_an_edge_gains_no_importance_from_a_models_confound():
    rng = np.random.default_rng(0)
    motion, stack = rng.normal(size=200), rng.normal(size=(200, 3, 3))
    y = 3 * motion + stack[:, 0, 1] + stack[:, 2, 0]
    stack[:, 2, 0] += 3 * motion
    graphs = Graphs.from_array(stack, [Record(covariates={"motion": value}) for value in motion])
    table = edge_importance(SignedGCNRegressor(confounds="motion", network=False), graphs, y, cv=2, random_state=0)
    importance = table.set_index(["source", "target"])["importance"]
    assert 0 < importance[2, 0] < 1.5 * importance[0, 1]


def test_the_positive_class_turns_slopes_and_dataframes_pass_through_selectors(cohort):
    model = linear(FunctionalConnectivity(output="vector"), StandardScaler(), SelectKBest(k=12))
    options = {"cv": 2, "random_state": 0}
    second = edge_importance(model, cohort.scans, cohort.labels, **options)
    first = edge_importance(model.set_output(transform="pandas"), cohort.scans, cohort.labels, positive=0, **options)
    assert (first["contrast"][0], pairs(first)) == ("0 - 1", pairs(second))
    assert_allclose(first[["importance", "slope"]], second[["importance", "slope"]] * [1, -1], atol=1e-8)


def test_verdicts_on_arrows_reach_tests_importances_and_exports_but_not_the_lags():
    decided, y = np.eye(3, k=1, dtype=bool), np.arange(20) % 2
    graphs = Graphs.from_array(np.random.default_rng(0).normal(size=(20, 3, 3, 3)), decided=decided)
    for table in (compare_groups(graphs, y), edge_importance(SignedGCNClassifier(network=False), graphs, y, cv=2)):
        assert_array_equal(table["undecided"], (table["channel"] == 0) & (table["target"] != table["source"] + 1))
    assert "undecided" not in compare_groups(graphs[:, 1], y)
    assert [edge[:2] for edge in to_networkx(graphs)[0].edges(data="undecided") if not edge[2]] == [(0, 1), (1, 2)]


def test_a_fitted_regressors_targets_are_found_by_name():
    graphs = np.random.default_rng(0).normal(size=(80, 4, 4))
    y = pd.DataFrame({"age": graphs[:, 0, 1], "iq": graphs[:, 2, 3]})
    model = SignedGCNRegressor(network=False).fit(graphs[:60], y[:60])
    best = edge_importance(model, graphs[60:], y[["iq"]][60:], prefit=True).nlargest(1, "importance")
    assert best[["source", "target", "group"]].to_numpy().tolist() == [[2, 3, "iq"]]
    with pytest.raises(ValueError, match="not fitted on the target 'height'"):
        edge_importance(model, graphs[60:], y["iq"][60:].rename("height"), prefit=True)
