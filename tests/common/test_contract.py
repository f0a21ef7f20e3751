"""What every estimator promises."""

import pickle
from copy import deepcopy

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_predict

import skconn
from skconn import baselines
from skconn.data.scans import DeadRegionWarning
from skconn.datasets import make_cohort
from tests.common.estimators import (
    CLASSIFIERS,
    ESTIMATORS,
    VECTOR_REGRESSORS,
    input_for,
    name_of,
    output_of,
    takes_graphs,
)

LABELS = np.arange(12) % 2
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)


def uneven_scans(n_regions=5):
    cohort = make_cohort(len(LABELS), n_regions, 60, random_state=0)
    scans = [np.array(scan)[: 40 + index] for index, scan in enumerate(cohort.scans)]
    scans[1][[3, 17]] = np.nan
    return scans


def test_no_public_estimator_is_left_out():
    public = [getattr(package, name) for package in (skconn, baselines) for name in package.__all__]
    tested_alone = {
        baselines.ResidualPipeline,
        skconn.AtlasUnion,
        skconn.ComBat,
        skconn.ConfoundRemover,
        skconn.CovariateEncoder,
        skconn.RandomPatches,
    }
    estimators = {value for value in public if isinstance(value, type) and issubclass(value, BaseEstimator)}
    assert estimators == {type(estimator) for estimator in ESTIMATORS + VECTOR_REGRESSORS} | tested_alone


@every_estimator
def test_results_survive_refitting_and_pickling_and_do_not_depend_on_the_batch(estimator):
    X = input_for(estimator, uneven_scans())
    untouched = deepcopy(X)
    for item in X:
        item.flags.writeable = False
    with pytest.raises(NotFittedError):
        output_of(clone(estimator), X)

    fitted = clone(estimator).fit(X, LABELS)
    expected = output_of(fitted, X)
    assert np.isfinite(expected).all()
    assert fitted.n_features_in_ == 5

    refitted = clone(estimator).fit(input_for(estimator, uneven_scans(7)), np.arange(12) % 3).fit(X, LABELS)
    assert_array_equal(output_of(refitted, X), expected)
    assert_array_equal(output_of(pickle.loads(pickle.dumps(fitted)), X), expected)
    assert_allclose(output_of(fitted, X[1:2]), expected[1:2], atol=1e-5)
    for item, original in zip(X, untouched, strict=True):
        assert_array_equal(item, original)


@pytest.mark.parametrize("estimator", [e for e in ESTIMATORS if not takes_graphs(e)], ids=name_of)
def test_dead_and_duplicate_regions_give_finite_results_and_one_warning(estimator):
    scans = uneven_scans()
    scans[0][:, 2], scans[3][:, 0] = np.nan, 7.0
    scans[4][:, 1] = scans[4][:, 3]
    with pytest.warns(DeadRegionWarning) as caught:
        fitted = clone(estimator).fit(scans, LABELS)
    assert [warning.category for warning in caught] == [DeadRegionWarning]
    with pytest.warns(DeadRegionWarning):
        assert np.isfinite(output_of(fitted, scans)).all()


@every_estimator
def test_a_wrong_parameter_is_named(estimator):
    with pytest.raises(ValueError, match="'verbose' parameter"):
        clone(estimator).set_params(verbose="loud").fit(input_for(estimator, uneven_scans()), LABELS)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=name_of)
def test_one_class_is_refused(estimator):
    with pytest.raises(ValueError, match="only one class, 'control'"):
        clone(estimator).fit(input_for(estimator, uneven_scans()), ["control"] * len(LABELS))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_seed_gives_the_same_result_serially_in_threads_and_in_processes(backend):
    cohort = make_cohort(24, 6, 60, random_state=0)
    plain_network = skconn.SignedGCNClassifier(linear_path=False, max_epochs=4)
    model = skconn.TaskAwareDagPipeline(classifier=plain_network, random_state=0)
    serial = cross_val_predict(model, cohort.scans, cohort.labels, cv=2, method="predict_proba")
    with parallel_config(backend=backend):
        model.set_params(n_jobs=2)
        parallel = cross_val_predict(model, cohort.scans, cohort.labels, cv=2, method="predict_proba", n_jobs=2)
    assert_array_equal(parallel, serial)
