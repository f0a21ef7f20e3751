import sys
from copy import copy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_score

from skconn import Scan, TaskAwareDagPipeline
from skconn.benchmark import make_model
from skconn.data.subjects import Fold
from skconn.datasets import make_cohort
from skconn.nn.signed_gcn import contrastive_loss
from skconn.numerics.svar.moments import scan_moments
from skconn.prediction.ensemble import Ensemble, Inputs
from skconn.prediction.wiring import choose_wiring

COHORT = make_cohort(36, 6, 80, effect_size=3, random_state=0)
X, y = COHORT.scans, COHORT.labels


def quick(**params):
    return TaskAwareDagPipeline(random_state=0).set_params(classifier__max_epochs=3, **params)


def unshaped(model, scans):
    return clone(model.connectivity_).set_params(output="matrix").fit_transform(scans)


def held_out_auroc(model, scans, labels, n_train):
    model.fit(scans[:n_train], labels[:n_train])
    return roc_auc_score(labels[n_train:], model.predict_proba(scans[n_train:])[:, 1])


@pytest.fixture(scope="module")
def shuffled():
    cohort = make_cohort(200, 14, 60, random_state=1)
    return cohort.scans, np.random.default_rng(0).permutation(cohort.labels)


def test_shuffled_labels_score_at_chance(shuffled):
    assert cross_val_score(quick(), *shuffled, cv=3, scoring="roc_auc").mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("shaping", "lowest", "highest"), [("held-out", 0.35, 0.65), ("labels", 0.9, 1)])
def test_a_probe_reads_labels_off_the_graphs_only_under_the_papers_shaping(shuffled, shaping, lowest, highest):
    scans, labels = shuffled
    model = quick(shaping=shaping)
    change = (model.fit_transform(scans, labels) - unshaped(model, scans)).reshape(len(scans), -1)
    probe = cross_val_score(LogisticRegression(), change / change.std(), labels, scoring="roc_auc")
    assert lowest <= probe.mean() <= highest


@pytest.mark.parametrize("params", [{"mu": 0}, {"n_rounds": 0}])
def test_without_the_loop_labels_shape_no_graph(params):
    model = quick(**params)
    assert_array_equal(model.fit_transform(X, y), unshaped(model, X))
    assert_array_equal(model.transform(X), unshaped(model, X))


@pytest.mark.parametrize("structure", ["cohort", "scan"])
def test_refinement_moves_weights_but_keeps_the_structure(structure):
    model = quick(connectivity__structure=structure, n_rounds=2, mu=100, classifier__linear_path=False).fit(X, y)
    shaped, solved = model.transform(X), unshaped(model, X)
    assert_array_equal(shaped != 0, solved != 0)
    assert np.abs(shaped - solved).max() > 1e-4
    assert {row["round"] for row in model.history_} == {0, 1, 2}


def test_refinement_makes_the_classifier_surer_of_its_own_prediction():
    model = quick(mu=50, contrastive=False).fit(X, y)
    before = model.classifier_.predict_proba(model.connectivity_.transform(X))
    after = model.predict_proba(X)
    assert (after.max(axis=1) > before.max(axis=1)).all()
    assert_array_equal(after.argmax(axis=1), before.argmax(axis=1))


def test_solved_weights_are_the_optimum_without_a_task_loss():
    model = quick(cross_entropy=False, contrastive=False).fit(X, y)
    assert_allclose(model.transform(X), unshaped(model, X), atol=1e-5)


@pytest.fixture(scope="module")
def network_alone():
    return quick(mu=20, classifier__linear_path=False).fit(X[:24], y[:24])


def refined(model, **params):
    """Return new scans' graphs before and after refinement."""
    model = copy(model).set_params(**params)
    graphs = model.connectivity_.transform(X[24:])
    return graphs, next(model._graphs(X[24:], refine=True))


def test_cross_entropy_alone_makes_the_network_surer(network_alone):
    def surety(graphs):
        return network_alone.classifier_.predict_proba(graphs).max(axis=1)

    before, after = map(surety, refined(network_alone, contrastive=False))
    assert (after > before).all()
    assert_allclose(surety(refined(network_alone, contrastive=False, cross_entropy=False)[1]), before, atol=1e-7)


def test_the_contrastive_loss_alone_draws_embeddings_to_their_prototypes(network_alone):
    predictor = network_alone.classifier_.predictor_
    stored, before, after = predictor.ensembles[0], *refined(network_alone, cross_entropy=False)
    classes = torch.tensor(predictor.scores(before).argmax(axis=1))

    def loss(graphs):
        inputs = [block.double() for block in Inputs(graphs, means, "cpu")[np.arange(len(graphs))]]
        pairs = zip(Ensemble(stored, means, "cpu")._networks, torch.tensor(stored["prototypes"]), strict=True)
        return sum(contrastive_loss(network.embed(*inputs), prototypes, classes) for network, prototypes in pairs)

    means = {name: predictor.means[name] for name in stored["inputs"]}
    assert (loss(after) < loss(before)).all()


def test_confidence_weights_scale_a_scans_change_by_one_less_its_entropy(network_alone):
    changes = [np.subtract(*refined(network_alone, mu=0.1, confidence_weighting=on)) for on in (True, False)]
    weighted, whole = (np.linalg.norm(np.reshape(change, (12, -1)), axis=1) for change in changes)
    probabilities = network_alone.classifier_.predict_proba(network_alone.connectivity_.transform(X[24:]))
    assert_allclose(weighted / whole, 1 - entropy(probabilities, base=2, axis=1), atol=0.03)


def rewiring(**params):
    return quick(rewire=True, n_rounds=0, classifier__linear_path=False, **params)


def test_labels_add_and_remove_edges_and_leave_a_dag(shuffled):
    model = rewiring().fit(*shuffled)
    shaped, solved = (np.any(graphs, axis=0) for graphs in (model.transform(shuffled[0]), unshaped(model, shuffled[0])))
    assert (solved & ~shaped).any()
    assert not np.linalg.matrix_power(shaped, len(shaped)).any()

    graphs = model.connectivity_.transform(shuffled[0])
    candidates = graphs.blocks["neighbours"]
    wirings = [choose_wiring(graphs, target[:, None], np.arange(200)) for target in candidates.values.T]
    added = np.any([wiring.added for wiring in wirings], axis=0)
    assert (added & ~solved).any()
    assert not np.linalg.matrix_power(added | solved, len(solved)).any()


def test_a_scans_own_label_does_not_rewire_its_graph(shuffled, monkeypatch):
    scans, labels = shuffled
    folds = [Fold(*fold) for fold in KFold(3).split(labels)]
    monkeypatch.setattr("skconn.prediction.signed_gcn.inner_folds", lambda *_: folds)
    changed = labels.copy()
    changed[folds[0].test] = np.random.default_rng(1).permutation(labels[folds[0].test])
    first, second = (np.asarray(rewiring().fit_transform(scans, each)) for each in (labels, changed))
    assert_array_equal(first[folds[0].test], second[folds[0].test])
    assert not np.array_equal(first[folds[1].test], second[folds[1].test])


def test_rewiring_refuses_the_linear_path():
    with pytest.raises(ValueError, match="linear_path=False"):
        quick(rewire=True).fit(X, y)


def test_the_default_learns_the_xor_of_two_edges_in_scans():
    rng = np.random.default_rng(0)
    scans, signs = rng.normal(size=(340, 100, 10)), rng.choice([-1, 1], (2, 340))
    scans[:, :, [1, 3]] += 0.6 * signs.T[:, None] * scans[:, :, [0, 2]]
    assert held_out_auroc(TaskAwareDagPipeline(random_state=0), scans, signs[0] == signs[1], 240) > 0.9


def test_each_scans_moments_are_computed_once_and_no_network_trains_that_cannot_help(monkeypatch):
    lengths = []

    def counted(frames, *args, **options):
        lengths.append(frames.n_usable)
        return scan_moments(frames, *args, **options)

    for module in [module for name, module in sys.modules.items() if name.startswith("skconn.")]:
        if vars(module).get("scan_moments") is scan_moments:
            monkeypatch.setattr(module, "scan_moments", counted)
    model = quick(mu=0).fit(X, y)
    assert lengths.count(80) == len(X)
    assert (model.history_, model.classifier_.predictor_.ensembles) == ([], [])


def test_nested_parameters_reach_parts_left_at_none():
    model = TaskAwareDagPipeline()
    assert model.get_params()["connectivity__n_lags"] == 1
    assert model.fit(X[:8], y[:8]).connectivity is None
    assert clone(model.set_params(connectivity__n_lags=2)).fit(X[:8], y[:8]).connectivity_.n_lags == 2


def test_direction_alone_separates_classes_whose_covariances_are_equal():
    cohort = make_cohort(260, 12, 120, effect="direction", random_state=0)
    assert held_out_auroc(quick(), cohort.scans, cohort.labels, 80) > 0.9
    assert held_out_auroc(make_model("tangent"), cohort.scans, cohort.labels, 80) < 0.62


def test_the_loop_gains_where_few_edges_differ():
    cohort = make_cohort(240, 60, 150, n_effect_edges=2, effect_size=3, random_state=0)
    scores = [held_out_auroc(quick(mu=mu), cohort.scans, cohort.labels, 120) for mu in (0, 1)]
    assert scores[1] > scores[0] + 0.02


@pytest.mark.parametrize(("n_scans", "n_regions", "message"), [(50_001, 2, "limit is 50,000"), (20_001, 200, "20,000")])
def test_a_cohort_past_the_limits_is_refused_before_any_graph_is_solved(n_scans, n_regions, message):
    with pytest.raises(ValueError, match=message):
        quick().fit([Scan(np.zeros((9, n_regions)))] * n_scans, np.arange(n_scans) % 2)
