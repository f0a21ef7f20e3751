import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, Scan, SignedGCNClassifier, SignedGCNRegressor


def planted(n_graphs, n_classes=2, effect=1.0, n_regions=6):
    y = np.arange(n_graphs) % n_classes
    graphs = np.random.default_rng(0).normal(0, 0.3, (n_graphs, n_regions, n_regions))
    graphs[np.arange(n_graphs), y, y + 1] += effect
    return graphs, y


def quick(**params):
    return SignedGCNClassifier(**{"max_epochs": 3, "random_state": 0, **params})


@pytest.mark.parametrize("linear_path", [True, False])
def test_the_network_learns_the_xor_of_two_edges_that_no_linear_model_can(linear_path):
    rng = np.random.default_rng(0)
    graphs = rng.normal(0, 0.15, (500, 12, 12))
    signs = rng.choice([-1, 1], (2, 500))
    graphs[:, 0, 1], graphs[:, 2, 3] = signs * rng.uniform(0.4, 0.8, (2, 500))
    y = signs[0] == signs[1]
    model = SignedGCNClassifier(linear_path=linear_path, random_state=0).fit(graphs[:240], y[:240])
    linear = LogisticRegression().fit(graphs[:240].reshape(240, -1), y[:240])
    assert roc_auc_score(y[240:], model.predict_proba(graphs[240:])[:, 1]) > 0.85
    assert roc_auc_score(y[240:], linear.decision_function(graphs[240:].reshape(260, -1))) < 0.6


@pytest.mark.parametrize("params", [{}, {"network": False}, {"linear_path": False, "max_epochs": 25}])
def test_learns_three_named_classes(params):
    graphs, y = planted(150, n_classes=3, effect=1.5)
    names = np.array(["typical", "adhd", "autism"])[y]
    assert quick(**params).fit(graphs[:90], names[:90]).score(graphs[90:], names[90:]) > 0.9


def test_compression_learns_which_channel_matters():
    informative, y = planted(160, effect=1.5)
    graphs = np.random.default_rng(1).normal(0, 0.3, (160, 5, 6, 6))
    graphs[:, 2] = informative
    model = quick(linear_path=False, n_layers=3, max_epochs=40).fit(graphs[:120], y[:120])
    assert model.score(graphs[120:], y[120:]) > 0.9
    assert np.abs(model.predictor_.ensembles[0]["networks"][0]["blend.weight"]).argmax() == 2


@pytest.mark.parametrize("params", [{}, {"compress_channels": True, "n_layers": 3}])
def test_the_network_alone_keeps_up_with_the_linear_path_on_a_thinly_spread_effect(params):
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    graphs = rng.normal(0, 0.1, (300, 30, 30)) + 0.007 * y[:, None, None] * rng.normal(size=(30, 30))
    linear, alone = (
        np.corrcoef(y[100:], model.fit(graphs[:100], y[:100]).predict(graphs[100:]))[0, 1]
        for model in (SignedGCNRegressor(), SignedGCNRegressor(linear_path=False, random_state=0, **params))
    )
    assert alone > linear - 0.03 > 0.5


def test_a_wide_networks_graph_layers_are_trained():
    graphs, y = planted(60)
    # An epoch's loss is taken before each step, and here an epoch is two steps, so the first one shows no progress.
    recipe = {"linear_path": False, "max_epochs": 10, "patience": 10}
    still, trained = (quick(learning_rate=rate, **recipe).fit(graphs, y) for rate in (1e-9, "auto"))
    before, after = (model.predictor_.ensembles[0]["networks"][0] for model in (still, trained))
    assert np.abs(after["layers.0.project.weight"] - before["layers.0.project.weight"]).max() > 1e-3
    assert trained.history_[-1]["train_loss"] < 0.8 * still.history_[-1]["train_loss"]


def test_three_scans_a_class_suffice():
    graphs, y = planted(46, effect=3)
    assert quick().fit(graphs[:6], y[:6]).score(graphs[6:], y[6:]) > 0.9


@pytest.mark.parametrize("linear_path", [True, False])
@pytest.mark.parametrize("make", [np.zeros_like, lambda graphs: -np.abs(graphs)], ids=["empty", "all negative"])
def test_empty_and_all_negative_graphs_give_probabilities(make, linear_path):
    graphs, y = planted(12)
    assert_allclose(quick(linear_path=linear_path).fit(make(graphs), y).predict_proba(make(graphs)).sum(axis=1), 1)


def test_probabilities_are_as_good_as_the_true_models_nearly():
    graphs, y = planted(2600, effect=0.3, n_regions=3)
    probabilities = quick(network=False).fit(graphs[:600], y[:600]).predict_proba(graphs[600:])
    true_log_odds = (graphs[600:, 1, 2] - graphs[600:, 0, 1]) / 0.3
    assert log_loss(y[600:], probabilities) < log_loss(y[600:], 1 / (1 + np.exp(-true_log_odds))) + 0.02


def test_class_weight_moves_probabilities_from_the_base_rate():
    graphs, y = planted(100, effect=0)[0], np.arange(100) < 20
    assert quick().fit(graphs, y).predict_proba(graphs)[:, 1].mean() == pytest.approx(0.2, abs=0.05)
    balanced = quick(class_weight="balanced").fit(graphs, y)
    assert balanced.predict_proba(graphs)[:, 1].mean() == pytest.approx(0.5, abs=0.1)


def test_a_scan_without_weight_has_no_influence():
    graphs, y = planted(30)
    weighted = quick().fit(graphs, y, sample_weight=np.arange(30) < 20)
    assert_array_equal(weighted.predict_proba(graphs), quick().fit(graphs[:20], y[:20]).predict_proba(graphs))


def test_a_subjects_repeated_scans_do_not_make_a_pipeline_overconfident():
    signals = np.random.default_rng(0).normal(size=(60, 30, 12))

    def confidence_on_strangers(known):
        scans = [Scan(signals[index % 30], subject=index % 30 if known else None) for index in range(90)]
        model = make_pipeline(FunctionalConnectivity(), quick()).fit(scans, np.arange(90) % 2)
        return model.predict_proba(signals[30:]).max(axis=1).mean()

    assert confidence_on_strangers(known=True) < 0.6 < confidence_on_strangers(known=False)


def test_attributions_add_up_to_the_log_odds_of_the_linear_path():
    graphs, y = planted(40)
    model = quick(network=False).fit(graphs, y)
    log_odds = np.diff(np.log(model.predict_proba(graphs)))[:, 0]
    assert_allclose(model.attribute(graphs)[:, 1].sum(axis=(1, 2, 3)), log_odds - log_odds.mean(), atol=1e-3)


def test_fit_leaves_torchs_global_generator_alone():
    before = torch.get_rng_state()
    quick(network="always").fit(*planted(12))
    assert torch.equal(torch.get_rng_state(), before)


def test_ctrl_c_is_not_swallowed(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("skconn.nn.signed_gcn.NarrowGCN.group_lasso", interrupt)
    with pytest.raises(KeyboardInterrupt):
        quick(network="always").fit(*planted(12))


@pytest.mark.parametrize(
    ("graphs", "params", "message"),
    [
        (np.ones((6, 40, 5)), {}, "put a connectivity transformer"),
        ([np.ones((40 + extra, 5)) for extra in range(6)], {}, "put a connectivity transformer"),
        (np.where(np.arange(6) == 4, np.nan, 0)[:, None, None] * np.ones((3, 3)), {}, "scan 4 holds NaN"),
        (np.ones((6, 3, 3)), {"linear_path": False, "network": False}, "Set one to True"),
        (np.ones((6, 3, 3)), {"device": "cuda:99"}, "device='cuda:99' is not available"),
    ],
)
def test_bad_input_names_the_mend(graphs, params, message):
    with pytest.raises(ValueError, match=message):
        quick(**params).fit(graphs, np.arange(6) % 2)
