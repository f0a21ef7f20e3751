import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import KernelCenterer

from skconn import Scan
from skconn.baselines import CPMRegressor, KernelRidgeRegressor, RidgeRegressor
from skconn.benchmark import make_model
from skconn.io import load_model, save_model

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(1, size=(2, 50, 80))
Y = X[:, :3].sum(axis=1) - X[:, 3:6].sum(axis=1) + RNG.normal(size=50)


def test_cpm_follows_the_protocol():
    r, p = stats.pearsonr(X, Y[:, np.newaxis])
    positive, negative = (r > 0) & (p < 0.05), (r < 0) & (p < 0.05)

    def strengths(edges):
        return np.c_[edges[:, positive].sum(axis=1), edges[:, negative].sum(axis=1), np.ones(len(edges))]

    expected = strengths(NEW) @ np.linalg.lstsq(strengths(X), Y)[0]
    np.testing.assert_allclose(CPMRegressor(0.05).fit(X, Y).predict(NEW), expected)
    np.testing.assert_allclose(CPMRegressor(1e-30).fit(X, Y).predict(NEW), Y.mean())


def test_kernel_ridge_equals_its_dual_form():
    kernel = np.corrcoef(np.r_[X, NEW])[:, :50]
    centred = KernelCenterer().fit(kernel[:50]).transform(kernel)
    expected = KernelRidge(0.3, kernel="precomputed").fit(centred[:50], Y - Y.mean()).predict(centred[50:]) + Y.mean()
    np.testing.assert_allclose(KernelRidgeRegressor([0.3]).fit(X, Y).predict(NEW), expected)


def test_ridge_is_scikit_learns():
    expected = RidgeCV(np.logspace(-1, 5, 19)).fit(X, Y).predict(NEW)
    np.testing.assert_allclose(RidgeRegressor().fit(X, Y).predict(NEW), expected)


@pytest.mark.parametrize("model", [CPMRegressor(), KernelRidgeRegressor(), RidgeRegressor()], ids=repr)
def test_each_target_is_fitted_on_the_scans_that_have_it(model):
    targets = np.c_[Y, np.where(np.arange(50) < 40, X[:, 9], np.nan), X[:, 7]]
    together = model.fit(X, targets).predict(NEW)
    for column, n_known in enumerate([50, 40, 50]):
        np.testing.assert_allclose(together[:, column], model.fit(X[:n_known], targets[:n_known, column]).predict(NEW))


@pytest.mark.parametrize("name", ["tangent", "cpm", "kernel-ridge"])
def test_a_confounds_share_of_the_targets_changes_no_prediction(name, tmp_path):
    signals, sites = np.random.default_rng(0).normal(size=(50, 30, 12)), np.arange(50) % 2
    scans = [Scan(scan, covariates={"site": site}) for scan, site in zip(signals, sites, strict=True)]
    y = pd.DataFrame({"age": Y, "iq": np.where(np.arange(50) < 40, X[:, 9], np.nan)})
    model = make_model(name, task="regression", confounds=["site"])
    expected = model.fit(scans, y).predict(scans)
    save_model(model.fit(scans, y.add(100 * (sites - 0.5), axis=0)), tmp_path / "model.skops")
    np.testing.assert_allclose(load_model(tmp_path / "model.skops").predict(scans), expected, atol=1e-6)
