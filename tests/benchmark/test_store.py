import errno
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import skconn
from skconn import AffinityConnectivity, Scan
from skconn.benchmark import run_benchmark
from skconn.benchmark.store import fingerprint
from tests.benchmark.toys import Witness, entries, linear_model, scores_of, toy_cohort

SCANS, LABELS = toy_cohort()


@pytest.fixture
def count_fits(tmp_path):
    """Run a stored benchmark of two folds, and return how many were fitted anew."""
    path = tmp_path / "fits"

    def run(scans=SCANS, labels=LABELS, model=None, **params):
        before = len(entries(path))
        model = make_pipeline(Witness(path), model or linear_model())
        run_benchmark(scans, labels, model, **{"cv": 2, "store": tmp_path / "store", **params})
        return len(entries(path)) - before

    return run


def test_an_interrupted_run_loses_only_the_fold_in_flight(tmp_path):
    model = {"model": linear_model(Witness(tmp_path / "fits", interrupt_at=3))}
    with pytest.raises(KeyboardInterrupt):
        run_benchmark(SCANS, LABELS, model, store=tmp_path / "store")
    resumed = run_benchmark(SCANS, LABELS, model, store=tmp_path / "store")
    assert len(entries(tmp_path / "fits")) == 6
    unbroken = run_benchmark(SCANS, LABELS, {"model": linear_model()})
    pd.testing.assert_frame_equal(scores_of(resumed), scores_of(unbroken))


def test_equal_content_is_reused(count_fits):
    assert count_fits() == 2
    assert count_fits(*toy_cohort(), linear_model().fit(SCANS, LABELS)) == 0
    assert count_fits(positive=0, unit="subject") == 0
    assert count_fits(n_repeats=2) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"scans": [*SCANS[:-1], SCANS[-1] + 1e-9 * np.eye(40, 4, -20)]},
        {"scans": [Scan(scan, covariates={"age": 9}) for scan in SCANS]},
        {"labels": 1 - LABELS},
        {"model": linear_model(alpha=2)},
        {"random_state": 1},
        {"train_shares": [0.5]},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_change_never_reuses_a_result(count_fits, change):
    count_fits()
    assert count_fits(**change) == 2


def test_a_new_version_reuses_nothing(count_fits, monkeypatch):
    count_fits()
    monkeypatch.setattr(skconn, "__version__", "99")
    assert count_fits() == 2


def test_a_pretrained_models_weights_are_part_of_the_key(count_fits):
    def pretrained_on(seed):
        network = AffinityConnectivity(max_epochs=1, random_state=0).fit(toy_cohort(8, seed=seed)[0])
        graphs = AffinityConnectivity(pretrained=network, output="vector", random_state=0)
        return make_pipeline(graphs, LogisticRegression())

    assert [count_fits(model=pretrained_on(seed)) for seed in (1, 2, 1)] == [2, 2, 0]


def test_unnamed_code_is_told_apart_by_its_content():
    def cropper(n_frames):
        return lambda scans: [scan[:n_frames] for scan in scans]

    def make_class(power):
        class Power:
            def apply(self, x):
                return super().__str__(), x**power

        return Power()

    assert fingerprint(cropper(10)) == fingerprint(cropper(10)) != fingerprint(cropper(20))
    assert fingerprint(lambda x: np.abs(x)) != fingerprint(lambda x: np.sign(x))
    assert fingerprint(make_class(2)) == fingerprint(make_class(2)) != fingerprint(make_class(3))


def test_a_cut_file_and_a_failed_fold_run_again(count_fits, tmp_path):
    count_fits()
    next((tmp_path / "store").iterdir()).write_text('{"auroc": 0.')
    assert count_fits() == 1
    with pytest.warns(FitFailedWarning):
        assert [count_fits(model=linear_model(alpha=-1)) for _ in range(2)] == [2, 2]


def test_a_store_is_checked_before_the_work(count_fits, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PermissionError, match="file is not a writable folder"):
        count_fits(store=tmp_path / "file" / "store")
    assert not entries(tmp_path / "fits")


def test_a_full_disk_loses_no_scores_and_is_told_with_its_file(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.warns(UserWarning, match=r"No space left on device: .*store.[0-9a-f]+\.json"):
        results = run_benchmark(SCANS, LABELS, linear_model(), cv=2, store=tmp_path / "store")
    assert results["auroc"].count() == 2


def test_an_edit_of_an_imported_model_reuses_nothing(count_fits, tmp_path, monkeypatch):
    (source := tmp_path / "my_steps.py").write_text("def crop(scans):\n    return scans\n")
    monkeypatch.syspath_prepend(tmp_path)
    model = linear_model(FunctionTransformer(import_module("my_steps").crop))
    assert [count_fits(model=model) for _ in range(2)] == [2, 0]
    source.write_text("def crop(scans):\n    return [scan[:20] for scan in scans]\n")
    assert count_fits(model=model) == 2
