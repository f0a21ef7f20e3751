"""The paper's objective, and its solver."""

import numpy as np
import pytest
import torch
from scipy.linalg import expm
from scipy.signal import butter, sosfiltfilt

from skconn import SVARDagConnectivity
from skconn.numerics.svar import gradient
from skconn.numerics.svar.gradient import dense_objective
from skconn.numerics.svar.ordering import acyclic_part
from tests.svar.processes import f1, is_acyclic, random_dag, simulate


def test_objective_equals_the_papers_equations_on_raw_frames(rng):
    windows, weights = rng.standard_normal((50, 8)), 0.3 * rng.standard_normal((8, 4))
    dag = weights[:4]
    expected = (
        0.5 * np.log(np.mean((windows[:, :4] - windows @ weights) ** 2, axis=0)).sum()
        - np.log(abs(np.linalg.det(np.eye(4) - dag)))
        + 0.1 * np.abs(weights).sum()
        + 10 * (np.trace(expm(dag * dag)) - 4)
    )
    value = dense_objective(torch.tensor(weights), torch.tensor(windows.T @ windows / 50), torch.tensor(0.1), 10)
    assert value.item() == pytest.approx(expected)


def test_gradient_equals_finite_differences(rng):
    windows = torch.tensor(rng.standard_normal((2, 50, 8)))
    weights = torch.tensor(0.3 * rng.standard_normal((2, 8, 4)), requires_grad=True)
    covariances, l1 = windows.mT @ windows / 50, torch.tensor([0.1, 0.2])
    assert torch.autograd.gradcheck(lambda w: dense_objective(w, covariances, l1, 10), weights)


def test_gradient_solver_recovers_each_graph_whatever_its_batch(rng):
    dags = [random_dag(12, rng) for _ in range(3)]
    scans = [simulate(dag, n_frames, rng) for dag, n_frames in zip(dags, [300, 400, 500], strict=True)]
    model = SVARDagConnectivity(structure="scan", solver="gradient", output="matrix").fit(scans)
    parts = model.decompose(scans)
    assert parts.converged.all()
    assert np.mean(list(map(f1, parts.contemporaneous, dags, strict=True))) > 0.9
    np.testing.assert_array_equal(model.transform(scans[1:2])[0], parts.contemporaneous[1])


def test_gradient_solver_learns_a_cohorts_graph(rng):
    dag = random_dag(12, rng)
    model = SVARDagConnectivity(solver="gradient", output="matrix").fit([simulate(dag, 150, rng) for _ in range(10)])
    assert model.converged_
    assert f1(model.dag_, dag) > 0.9


def test_gradient_solver_settles_on_a_band_passed_scan(rng, monkeypatch):
    monkeypatch.setattr(gradient, "_MAX_STEPS", 300)
    scans = [sosfiltfilt(butter(5, 0.3, output="sos"), simulate(random_dag(30, rng), 100, rng), axis=0)]
    model = SVARDagConnectivity(3, structure="scan", solver="gradient", output="matrix").fit(scans)
    assert model.decompose(scans).converged[0]


def test_an_unfinished_descent_says_so_and_still_ends_in_a_dag(rng, monkeypatch):
    monkeypatch.setattr(gradient, "_RAMP_STEPS", 10)
    monkeypatch.setattr(gradient, "_MAX_STEPS", 10)
    scans = [simulate(random_dag(10, rng), 200, rng)]
    parts = SVARDagConnectivity(structure="scan", solver="gradient", output="matrix").fit(scans).decompose(scans)
    assert not parts.converged[0]
    assert parts.contemporaneous.any()
    assert is_acyclic(parts.contemporaneous[0])


def test_a_cycle_loses_its_weakest_edge():
    kept, order = acyclic_part(np.array([[0, 0.2, 0], [0, 0, -0.9], [0.5, 0, 0]]))
    assert np.argwhere(kept).tolist() == [[1, 2], [2, 0]]
    assert order.tolist() == [1, 2, 0]


def test_a_missing_device_is_named(rng):
    with pytest.raises(ValueError, match="device='cuda:99'"):
        SVARDagConnectivity(solver="gradient", device="cuda:99").fit(rng.standard_normal((2, 30, 3)))
