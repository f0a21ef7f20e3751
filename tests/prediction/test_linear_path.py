import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import check_grad
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge

from skconn.data.subjects import first_scans, inner_folds, repeated_scans
from skconn.numerics.linear import paths, penalties, solvers
from skconn.numerics.linear.calibration import cross_entropy, fit_blend, squared_error
from skconn.numerics.linear.interactions import interaction_log_odds
from skconn.numerics.linear.solvers import DualRidge, Features, PrimalRidge
from skconn.numerics.linear.sparse import fit_focused


def features(values, **options):
    return Features.of(np.asarray(values, np.float32), **options)


def problem(blocks, targets):
    known, scans = ~np.isnan(targets), np.arange(len(targets))
    tasks = [slice(k, k + 1) for k in range(targets.shape[1])]
    centred = np.nan_to_num(targets - np.nanmean(targets, axis=0))
    return paths.Problem(blocks, centred, known, tasks, np.ones(len(scans)), scans, [])


@pytest.mark.parametrize("missing", [[], [1, 7, 8]])
@pytest.mark.parametrize("form", [lambda *args: DualRidge(*args, None), PrimalRidge], ids=["dual", "primal"])
def test_ridge_and_its_held_out_scores_equal_refitting_by_brute_force(form, missing):
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 1, (2, 18, 5))
    targets, weights = rng.normal(size=(18, 2)), rng.uniform(0.5, 2, 18)
    subjects, missing = np.array([0, 0, 0, 1, 1, *range(2, 15)]), np.array(missing, int)
    blocks = [features(first), features(second, counts=np.float32([2, 2, 2, 1, 1]))]
    solver = form(blocks, np.array([0.25, 4]), weights)
    whole = np.hstack([0.5 * first, 2 * second, 2 * second[:, :3]])
    present = np.isin(np.arange(18), missing, invert=True)

    def refit(train):
        return Ridge().fit(whole[train], targets[train], weights[train]).predict(whole)

    coefs, intercept = solver.coefficients(solver.solve(targets, missing))
    scores = sum((b.values - b.mean) * b.counts @ coef.T for b, coef in zip(blocks, coefs, strict=True)) + intercept
    assert_allclose(scores, refit(present), atol=0.005)
    expected = np.array([refit(present & (subjects != subject))[scan] for scan, subject in enumerate(subjects)])
    assert_allclose(solver.held_out(targets, missing, repeated_scans(subjects))[present], expected[present], atol=0.01)


def test_both_forms_give_one_path(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 12))
    monkeypatch.setattr(paths, "_MAX_TUNING_SCANS", 60)
    monkeypatch.setattr(solvers, "_MIN_BATCH", 8)
    given = problem([features(values)], values[:, :2] + rng.normal(size=(120, 2)))
    primal = paths.fit_ridge(given, [np.arange(30)])
    monkeypatch.setattr(paths, "PrimalRidge", lambda *args: DualRidge(*args, None))
    dual = paths.fit_ridge(given, [np.arange(30)])
    assert_allclose(primal.coefs[0], dual.coefs[0], atol=1e-4)
    assert_allclose(primal.held_out, dual.held_out, atol=1e-4)


def test_the_posterior_is_the_gaussian_likelihood_and_its_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    values, noise, tasks = rng.normal(size=(2, 12, 20)), rng.uniform(1, 2, 12), rng.normal(size=(12, 3, 2))
    kernels = values @ values.mT

    def likelihood(logs):
        covariance = np.tensordot(np.exp(logs[:2]), kernels, 1) + np.diag(np.exp(logs[2]) * noise)
        scales = [np.trace(task.T @ np.linalg.solve(covariance, task)) / task.size for task in tasks.swapaxes(0, 1)]
        pairs = zip(scales, tasks.transpose(1, 2, 0), strict=True)
        return -sum(multivariate_normal(cov=scale * covariance).logpdf(task).sum() for scale, task in pairs)

    first, second = rng.normal(size=(2, 3))
    at = [penalties.negative_log_posterior(logs, kernels, noise, tasks, logs)[0] for logs in (first, second)]
    assert at[0] - at[1] == pytest.approx(likelihood(first) - likelihood(second))
    value, gradient = (
        lambda logs, part=part: penalties.negative_log_posterior(logs, kernels, noise, tasks, second)[part]
        for part in (0, 1)
    )
    assert check_grad(value, gradient, first) < 1e-4


def test_a_small_block_that_alone_matters_takes_over():
    rng = np.random.default_rng(0)
    small, large = rng.normal(size=(200, 20)), rng.normal(size=(200, 3000))
    targets = small[:, :10].sum(axis=1, keepdims=True) + 2 * rng.normal(size=(200, 1))
    blocks = [features(small, share=0.04), features(large)]
    alone, both = (paths.fit_ridge(problem(some, targets)).held_out for some in (blocks[:1], blocks))
    assert np.corrcoef(both.T, targets.T)[0, 1] > np.corrcoef(alone.T, targets.T)[0, 1] - 0.02


def test_among_many_targets_each_gets_its_own_noise():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 30))
    targets = values @ rng.normal(size=(30, 8)) / 30**0.5 + rng.normal(size=(300, 8)) * np.repeat([0.1, 5], 4)
    path = paths.fit_ridge(problem([features(values)], targets / targets.std(axis=0)))
    least_squares = np.linalg.lstsq(values - values.mean(axis=0), targets / targets.std(axis=0))[0]
    kept = np.linalg.norm(path.coefs[0][-1], axis=1) / np.linalg.norm(least_squares, axis=0)
    assert kept[:4].min() > 0.98
    assert kept[4:].max() < 0.8


def test_blend_recovers_the_true_weight_and_drops_noise():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(2, 4000, 3))
    classes = rng.multinomial(1, softmax(1.7 * scores[0] + [1, 0, 0], axis=1))
    blend = fit_blend(scores, classes, np.ones(4000), cross_entropy, [2.0])
    assert blend.weights == pytest.approx([1.7, 0], abs=0.1)
    assert blend.intercept[0] - blend.intercept[1] == pytest.approx(1, abs=0.15)
    numbers = 0.6 * scores[0, :, :1] + 2 + rng.normal(size=(4000, 1))
    blend = fit_blend(scores[..., :1], numbers, np.ones(4000), squared_error, [2.0])
    assert [*blend.weights, *blend.intercept] == pytest.approx([0.6, 0, 2], abs=0.05)


def test_focus_finds_a_planted_edge_and_its_held_out_scores_know_no_own_label():
    rng = np.random.default_rng(0)
    values, y = rng.normal(size=(90, 400)), np.arange(90) % 2
    values[:, 67] += 2 * y
    given, folds = problem([features(values)], 2.0 * y[:, None]), np.arange(90).reshape(3, 30)
    path = fit_focused(given, folds, paths.fit_ridge(given, folds))
    assert path.coefs[0][-1].argmax() == 67

    flipped = given._replace(targets=given.targets * np.where(np.arange(90) < 30, -1, 1)[:, None])
    assert_allclose(fit_focused(flipped, folds, paths.fit_ridge(given, folds)).held_out[:30], path.held_out[:30])


def test_the_search_for_interactions_finds_a_product_and_rarely_anything_in_heavy_tailed_noise():
    rng = np.random.default_rng(0)
    values, errors = rng.standard_t(5, (200, 150)), rng.standard_t(5, (200, 100))
    errors[:, 0] = np.sign(values[:, 3] * values[:, 90])
    blocks = [(features(values), np.ones(150))]
    log_odds = np.ravel([interaction_log_odds(blocks, some, np.arange(200)) for some in np.hsplit(errors, 25)])
    assert log_odds[0] > 10
    assert np.mean(log_odds[1:] > 2) <= 0.02


def test_inner_folds_keep_subjects_together_and_classes_even():
    subjects = np.repeat(np.arange(12), 2)
    folds = inner_folds(subjects % 2, subjects, 3, np.random.RandomState(0))
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(24))
    assert first_scans(subjects).tolist() == list(range(0, 24, 2))
    for train, test in folds:
        assert not set(subjects[train]) & set(subjects[test])
        assert np.bincount(subjects[test] % 2).tolist() == [4, 4]


def test_a_gram_matrix_of_several_batches_equals_the_plain_product(monkeypatch):
    monkeypatch.setattr(solvers, "_VALUES_A_BATCH", 1)
    monkeypatch.setattr(solvers, "_MIN_COLUMNS", 1000)
    values = np.random.default_rng(0).normal(1, 1, (30, 2500))
    centred = values - values.mean(axis=0)
    assert_allclose(features(values).gram(), centred @ centred.T, atol=0.03)
