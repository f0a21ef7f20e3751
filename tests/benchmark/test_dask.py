"""Against a real cluster of two worker processes on loopback."""

import os
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import cross_val_score

from skconn import FunctionalConnectivity, Scan
from skconn._utils.parallel import parallel_map
from skconn.benchmark import run_benchmark
from skconn.cli import main
from tests.benchmark.toys import Killer, Stowaway, Witness, entries, linear_model, scores_of, toy_cohort

distributed = pytest.importorskip("distributed")

SCANS, LABELS = toy_cohort()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1, "memory_limit": 0}
    with distributed.LocalCluster(n_workers=2, **options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def workers(client):
    """The workers' process ids."""
    client.wait_for_workers(2, timeout=120)
    return set(map(str, client.run(os.getpid).values()))


def marked_scans(path):
    """The cohort, with a first scan that logs each process at which it arrives."""
    return [Scan(SCANS[0], covariates={"stowaway": Stowaway(path)}), *SCANS[1:]]


def serial_scores():
    return scores_of(run_benchmark(SCANS, LABELS, {"model": linear_model()}, n_repeats=4))


def test_scores_equal_the_serial_ones_and_the_cohort_is_sent_once_a_worker(client, workers, tmp_path):
    model = {"model": linear_model(Witness(tmp_path / "fits"))}
    with parallel_config("dask"):
        results = run_benchmark(marked_scans(tmp_path / "arrivals"), LABELS, model, n_repeats=4, store=tmp_path / "s")
    pd.testing.assert_frame_equal(scores_of(results), serial_scores())
    assert set(entries(tmp_path / "fits")) == workers
    assert len(list((tmp_path / "s").iterdir())) == 20
    arrivals = Counter(entries(tmp_path / "arrivals"))
    assert [arrivals[worker] for worker in workers] == [1, 1]
    assert not any(client.run(lambda dask_worker: [p for p in dask_worker.plugins if "skconn" in p]).values())


def test_n_jobs_of_a_transformer_uses_the_workers(workers, tmp_path):
    graphs = FunctionalConnectivity("tangent", n_jobs=-1)
    expected = graphs.fit_transform(SCANS)
    graphs.stowaway_ = Stowaway(tmp_path / "arrivals")
    with parallel_config("dask"):
        np.testing.assert_array_equal(graphs.transform(SCANS), expected)
        assert {str(pid) for pid in parallel_map(lambda _: os.getpid(), range(20), n_jobs=-1)} <= workers
    arrivals = Counter(entries(tmp_path / "arrivals"))
    assert [arrivals[worker] for worker in workers] == [1, 1]


def test_scikit_learns_own_loops_can_nest_ours(workers):
    with parallel_config("dask"):
        scores = cross_val_score(linear_model(), SCANS, LABELS, cv=2, n_jobs=-1, error_score="raise")
    np.testing.assert_array_equal(scores, cross_val_score(linear_model(), SCANS, LABELS, cv=2))


def test_the_command_line_joins_a_running_cluster(client, workers):
    line = ["benchmark", "--models", "tangent", "--folds", "2", "--scheduler", client.scheduler.address]
    with distributed.get_task_stream(client) as stream:
        assert main(line) == 0
    assert len(stream.data) == 2


def test_only_the_workers_need_the_device(client, workers, monkeypatch, capsys):
    def empty(*shape, device=None, **options):
        assert device != "cpu:0", "it stands for a GPU that this process lacks"
        return allocate(*shape, device=device, **options)

    allocate = torch.empty
    monkeypatch.setattr(torch, "empty", empty)
    with parallel_config("dask"):
        results = run_benchmark(SCANS, LABELS, ["svar"], cv=2, device="cpu:0")
    assert results["auroc"].count() == 2
    line = ["benchmark", "--models", "svar", "--folds", "2", "--scheduler", client.scheduler.address]
    assert main([*line, "--device", "cpu:0", "--permutations", "3"]) == 0
    assert main([*line, "--device", "cuda:99"]) == 1
    assert "skconn: error: --device cuda:99 is not available" in capsys.readouterr().err


def test_a_killed_worker_changes_no_score(workers, tmp_path):
    model = {"model": linear_model(Witness(tmp_path / "fits", die_at=3))}
    with parallel_config("dask"):
        results = run_benchmark(marked_scans(tmp_path / "arrivals"), LABELS, model, n_repeats=4)
    assert set(entries(tmp_path / "fits.killed")) & workers
    pd.testing.assert_frame_equal(scores_of(results), serial_scores())
    arrivals = Counter(entries(tmp_path / "arrivals"))
    assert {arrivals[worker] for worker in entries(tmp_path / "fits")} == {1}


@pytest.mark.parametrize("backend", ["dask", "loky"])
def test_a_fold_that_kills_every_worker_gets_its_error_and_the_rest_end(client, workers, backend):
    client.cluster.scheduler.allowed_failures = 1
    models = {"killer": linear_model(Killer("scan 0")), "model": linear_model()}
    folds = [(range(20), range(20, 40)), (range(20, 40), range(20))]
    with parallel_config(backend), pytest.warns(FitFailedWarning, match="It killed"):
        results = run_benchmark(SCANS, LABELS, models, cv=folds, n_jobs=2)
    assert results["error"].notna().tolist() == [True, False, False, False]
    assert results["auroc"].count() == 3


def test_local_processes_give_the_serial_scores():
    results = run_benchmark(SCANS, LABELS, {"model": linear_model()}, n_repeats=4, n_jobs=2)
    pd.testing.assert_frame_equal(scores_of(results), serial_scores())
