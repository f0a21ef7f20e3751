"""Every path that takes a device agrees with the CPU."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.base import clone

from skconn import SignedGCNClassifier, SVARDagConnectivity, TaskAwareDagPipeline
from skconn.datasets import make_cohort
from tests.common.estimators import ESTIMATORS, input_for, name_of, output_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
COHORT = make_cohort(36, 10, 100, effect_size=4, random_state=0)


@pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if "device" in e.get_params()], ids=name_of)
def test_a_model_trained_on_the_gpu_gives_the_same_results_on_the_cpu(estimator):
    X = input_for(estimator, COHORT.scans)
    on_gpu = clone(estimator).set_params(device="cuda").fit(X, COHORT.labels)
    on_cpu = pickle.loads(pickle.dumps(on_gpu)).set_params(device="cpu")
    assert_allclose(output_of(on_gpu, X), output_of(on_cpu, X), atol=2e-3)


@pytest.mark.parametrize("linear_path", [True, False])
def test_the_loop_trains_to_the_same_model(linear_path):
    classifier = SignedGCNClassifier(linear_path=linear_path, dropout=0, max_epochs=5)
    on_cpu, on_gpu = (
        TaskAwareDagPipeline(classifier=classifier, device=device, random_state=0).fit(COHORT.scans, COHORT.labels)
        for device in ("cpu", "cuda")
    )
    assert_allclose(on_gpu.predict_proba(COHORT.scans), on_cpu.predict_proba(COHORT.scans), atol=0.01)
    assert_allclose(on_gpu.transform(COHORT.scans), on_cpu.transform(COHORT.scans), atol=1e-3)


def test_the_gradient_solver_finds_the_same_graphs():
    on_cpu, on_gpu = (
        SVARDagConnectivity(structure="scan", solver="gradient", output="matrix", device=device).fit_transform(
            COHORT.scans[:6]
        )
        for device in ("cpu", "cuda")
    )
    assert np.mean((on_cpu != 0) == (on_gpu != 0)) > 0.98
