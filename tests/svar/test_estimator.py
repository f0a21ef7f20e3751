"""Outputs, stability, caching and limits of SVARDagConnectivity."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skconn import Scan, SignedGCNClassifier, SVARDagConnectivity, TaskAwareDagPipeline
from skconn.datasets import make_cohort
from skconn.numerics.svar import moments
from tests.svar.processes import random_dag, simulate

structures = pytest.mark.parametrize("structure", ["cohort", "scan"])


@pytest.fixture
def scans(rng):
    dag = random_dag(6, rng)
    return [pd.DataFrame(simulate(dag, 100 + 10 * index, rng), columns=list("abcdef")) for index in range(6)]


@structures
def test_all_outputs_hold_the_same_weights(structure, scans):
    model = SVARDagConnectivity(2, structure=structure, node_features="correlation")
    graphs, parts = model.fit_transform(scans), model.decompose(scans)
    np.testing.assert_allclose(graphs[:, 0], parts.contemporaneous, atol=1e-6)
    np.testing.assert_allclose(graphs[:, 1], parts.lagged.sum(axis=1), atol=1e-6)
    np.testing.assert_allclose(graphs[0, 2], scans[0].corr(), atol=1e-6)
    np.testing.assert_array_equal(model.set_params(output="matrix").fit_transform(scans), parts.contemporaneous)

    vectors, rebuilt = model.set_params(output="vector").fit_transform(scans), np.zeros((6, 3, 6, 6))
    for name, column in zip(model.get_feature_names_out(), vectors.T, strict=True):
        source, target, lag = re.fullmatch(r"(\w) -> (\w)(?: \(lag (\d)\))?", name).groups("0")
        rebuilt[:, int(lag), "abcdef".index(source), "abcdef".index(target)] = column
    np.testing.assert_array_equal(rebuilt[:, 0], parts.contemporaneous)
    np.testing.assert_array_equal(rebuilt[:, 1:], parts.lagged)


def test_stability_marks_the_directions_that_the_data_cannot_decide(rng):
    dag = np.zeros((23, 23))
    dag[[0, 1], 2] = 0.6  # a collider shows its direction
    dag[np.arange(3, 23, 2), np.arange(4, 23, 2)] = 0.6  # a lone pair of white Gaussian signals does not
    scans = [simulate(dag, 150, rng, lagged=0) for _ in range(20)]
    model = SVARDagConnectivity(output="matrix", random_state=0).fit(scans)
    table = model.edge_stability(scans, n_resamples=40)
    collider = table["target"] == 2
    assert len(table) == 12
    assert (table["stability"] == 1).all()
    assert table.loc[collider, "undecided"].tolist() == [False, False]
    assert table.loc[~collider, "undecided"].sum() >= 8
    pd.testing.assert_frame_equal(table, model.set_params(n_jobs=2).edge_stability(scans, n_resamples=40))


def test_an_edge_of_one_subject_is_unstable_however_many_scans_they_have(rng):
    dags = [np.array([[0, 0.9 * (subject == 0)], [0, 0]]) for subject in range(8)]
    scans = [
        Scan(simulate(dag, 150, rng), region_names=["a", "b"], subject=subject)
        for subject, dag in enumerate(dags)
        for _ in range(5)
    ]
    edge = SVARDagConnectivity(output="matrix", random_state=0).fit(scans).edge_stability(scans).iloc[0]
    assert (edge["source"], edge["target"]) == ("a", "b")
    assert edge["stability"] == pytest.approx(0.5, abs=0.2)


def test_stability_needs_a_cohort(scans):
    assert not hasattr(SVARDagConnectivity(structure="scan"), "edge_stability")
    with pytest.raises(ValueError, match="at least 4 subjects; got 3"):
        SVARDagConnectivity().fit(scans).edge_stability(scans[:3])


@pytest.fixture
def computed(monkeypatch):
    """A list that grows whenever a scan's moments are computed."""
    calls, window_ends = [], moments.window_ends
    monkeypatch.setattr(moments, "window_ends", lambda *args: calls.append(1) or window_ends(*args))
    return calls


def test_memory_keeps_each_scans_own_graph_by_its_content_and_the_settings(scans, tmp_path, computed):
    model = SVARDagConnectivity(structure="scan", output="matrix", memory=tmp_path)
    first = model.fit_transform(scans)
    assert len(computed) == 6
    model.set_params(output="vector").fit_transform([np.asfortranarray(scan) for scan in scans[:4]])
    assert len(computed) == 6
    model.fit_transform([scans[0][::-1]])
    model.set_params(n_lags=2).fit_transform(scans[:1])
    assert len(computed) == 8
    np.testing.assert_array_equal(first, SVARDagConnectivity(structure="scan", output="matrix").fit_transform(scans))


@pytest.mark.parametrize("kind", ["loop", "pipeline"])
def test_a_search_with_memory_solves_each_folds_graphs_once(kind, tmp_path, computed):
    cohort = make_cohort(24, 6, 60, random_state=0)

    def search(widths, memory):
        computed.clear()
        steps = [("graphs", SVARDagConnectivity(memory=memory)), ("classifier", SignedGCNClassifier(random_state=0))]
        model = Pipeline(steps) if kind == "pipeline" else TaskAwareDagPipeline(mu=0, memory=memory, random_state=0)
        grid = GridSearchCV(model, {"classifier__width": widths}, cv=2, scoring="neg_log_loss", refit=False)
        return grid.fit(cohort.scans, cohort.labels).best_score_, len(computed)

    assert search([2, 4, 8], tmp_path) == search([2], None)


@pytest.mark.filterwarnings("ignore")
def test_writers_share_a_cache_and_a_torn_entry_is_recomputed(scans, tmp_path):
    def run(memory=tmp_path):
        return SVARDagConnectivity(structure="scan", output="matrix", memory=memory).fit_transform(scans)

    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(run, [tmp_path, tmp_path]))
    entries = list(tmp_path.rglob("output.pkl"))
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    for result in [*results, run()]:
        np.testing.assert_array_equal(result, run(None))


def test_the_search_does_not_load_torch():
    code = (
        "import sys, numpy, skconn;"
        "skconn.SVARDagConnectivity().fit_transform(numpy.random.rand(2, 30, 4));"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_thousand_regions_work(rng):
    scans = rng.standard_normal((2, 100, 1000))
    scans[:, :, 500:] += scans[:, :, :500]
    dag = SVARDagConnectivity(output="matrix").fit(scans).dag_
    assert np.diagonal(dag | dag.T, 500).all()


def test_too_many_lags_are_refused(rng):
    with pytest.raises(ValueError, match=r"n_lags=10 is too many for 1000 regions.* 9 at most.*transposed"):
        SVARDagConnectivity(10).fit(rng.standard_normal((1, 30, 1000)))
