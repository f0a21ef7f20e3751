import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.optimize import check_grad
from scipy.special import softmax
from sklearn.linear_model import Ridge

from skconn.data.subjects import inner_folds
from skconn.data.targets import check_labels
from skconn.nn.stack import GraphStack
from skconn.prediction.linear import ridge
from skconn.prediction.linear.calibration import fit_blend
from skconn.prediction.linear.evidence import negative_log_evidence
from skconn.prediction.linear.focus import fit_focused


def labelled(y, sample_weight=None, groups=None):
    labels = check_labels(y, len(y), sample_weight=sample_weight, class_weight=None, groups=groups)
    return labels, inner_folds(labels.strata, labels.subjects, 3, np.random.RandomState(0))


def test_ridge_and_its_held_out_scores_equal_refitting_by_brute_force(monkeypatch):
    rng = np.random.default_rng(0)
    graphs = rng.normal(1, 1, (18, 2, 3, 3))
    groups = np.array([0, 0, 0, 1, 1, *range(2, 15)])
    labels, folds = labelled(groups % 3, rng.uniform(0.5, 2, 18), groups)
    monkeypatch.setattr(ridge, "_channel_gains", lambda *_: [0.25, 4.0])
    path = ridge.fit_ridge(GraphStack.from_array(graphs, "cpu"), labels, folds)

    scaled = (graphs * np.array([0.5, 2])[:, None, None]).reshape(18, -1)

    def refit(train):
        return Ridge().fit(scaled[train], 2 * labels.values[train], labels.weights[train]).predict(scaled)

    for coef, intercept, train in zip(*path[:2], [*(fold.train for fold in folds), slice(None)], strict=True):
        assert_allclose(np.tensordot(graphs, coef, ([1, 2, 3], [1, 2, 3])) + intercept.numpy(), refit(train), atol=0.01)
    assert_allclose(path.held_out, [refit(groups != group)[scan] for scan, group in enumerate(groups)], atol=0.01)


def test_evidence_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    features = torch.tensor(rng.normal(size=(3, 12, 20)))
    arguments = features @ features.mT, torch.eye(3).double()[torch.arange(12) % 3] - 1 / 3, np.zeros(3)
    value, gradient = (lambda x, part=part: negative_log_evidence(x, *arguments)[part] for part in (0, 1))
    assert check_grad(value, gradient, rng.normal(size=3)) < 1e-4


def test_blend_recovers_the_true_weight_and_drops_noise():
    rng = np.random.default_rng(0)
    useful, noise = rng.normal(size=(2, 4000, 3))
    y = rng.multinomial(1, softmax(1.7 * useful + [1, 0, 0], axis=1)).argmax(axis=1)
    blend = fit_blend([useful, noise], labelled(y)[0], [1.0])
    assert blend.weights == pytest.approx([1.7, 0], abs=0.1)
    assert blend.intercept[0] - blend.intercept[1] == pytest.approx(1, abs=0.15)


def test_focus_finds_a_planted_edge_and_its_held_out_scores_know_no_own_label():
    rng = np.random.default_rng(0)
    graphs, y = rng.normal(size=(90, 1, 20, 20)), np.arange(90) % 2
    graphs[:, 0, 3, 7] += 2 * y
    stack, (labels, folds) = GraphStack.from_array(graphs, "cpu"), labelled(y)
    guide = ridge.fit_ridge(stack, labels, folds)
    path = fit_focused(stack, labels, folds, guide)
    assert path.coefs[-1, 1].argmax() == 3 * 20 + 7

    test = folds[0].test
    flipped = labels._replace(values=np.eye(2)[np.where(np.isin(np.arange(90), test), 1 - y, y)])
    assert_allclose(fit_focused(stack, flipped, folds, guide).held_out[test], path.held_out[test])


def test_inner_folds_keep_subjects_together_and_classes_even():
    groups = np.repeat(np.arange(12), 2)
    _, folds = labelled(groups % 2, groups=groups)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(24))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert np.bincount(groups[test] % 2).tolist() == [4, 4]


def test_a_gram_matrix_of_several_blocks_equals_the_plain_product():
    graphs = np.random.default_rng(0).normal(1, 1, (300, 1, 50, 50))
    centred = (graphs - graphs.mean(axis=0)).reshape(300, -1)
    assert_allclose(GraphStack.from_array(graphs, "cpu").channels[0].gram, centred @ centred.T, atol=0.01)
