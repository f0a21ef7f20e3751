"""Batches through torch equal single scans through numpy. "cpu:0" takes the path of any device, without a GPU."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy.linalg import logm
from sklearn.base import clone

from skconn import SVARDagConnectivity, TaskAwareDagPipeline
from skconn.datasets import make_cohort
from skconn.numerics.matrices import whitened_log

pytestmark = pytest.mark.filterwarnings("ignore::skconn.DeadRegionWarning")
devices = pytest.mark.parametrize("device", ["cpu:0", *["cuda"] * torch.cuda.is_available()])


@pytest.fixture(scope="module")
def cohort():
    cohort = make_cohort(30, 44, 120, common=0.6, effect_size=3, random_state=0)
    scans = [scan.signals[: 90 + index] * np.linspace(1, 3, 44) for index, scan in enumerate(cohort.scans)]
    scans[1][[0, 7, 8, 50]], scans[2][:, 3] = np.nan, 0
    return scans, cohort.labels


@devices
@pytest.mark.parametrize("n_lags", [0, 1, 3])
def test_graphs_are_those_of_the_cpu_whatever_the_batch(cohort, device, n_lags):
    model = SVARDagConnectivity(n_lags).fit(cohort[0])
    expected, noise = model.transform(cohort[0]), model.decompose(cohort[0]).noise_variances
    graphs, alone = model.set_params(device=device).transform(cohort[0]), model.transform(cohort[0][1:2])
    assert len(model.common_loadings_)
    assert_allclose(model.decompose(cohort[0]).noise_variances, noise, atol=1e-4)
    for name, block in graphs.blocks.items():
        assert_allclose(block.values, expected.blocks[name].values, atol=3e-4)
        assert_allclose(alone.blocks[name].values[0], block.values[1], atol=2e-5)


@devices
def test_a_fit_gives_the_model_of_the_cpu(cohort, device):
    model = TaskAwareDagPipeline(random_state=0).fit(*cohort)
    on_device = clone(model).set_params(device=device).fit(*cohort)
    assert_allclose(on_device.predict_proba(cohort[0]), model.predict_proba(cohort[0]), atol=0.01)


@devices
def test_a_wide_spectrum_in_a_batch_gets_its_exact_logarithm(device):
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(50, 50)))[0]
    matrices = np.array([vectors * np.geomspace(1 / reach, reach, 50) @ vectors.T for reach in (3, 100)])
    found = whitened_log(torch.tensor(matrices, dtype=torch.float32, device=device)).cpu()
    assert_allclose(found, [logm(matrix) for matrix in matrices], atol=2e-3)
