"""scikit-learn runs one check on an estimator that takes no 2-D input, so these subclasses lift rows to scans."""

import numpy as np
import pytest
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted, validate_data

from tests.common.estimators import ESTIMATORS, VECTOR_REGRESSORS, input_for, name_of

N_FRAMES = 24
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": "repeating a scan changes the batches and the inner folds",
}
CROSS_FITTED = dict.fromkeys(
    ["check_transformer_general", "check_transformer_data_not_an_array"], "fit_transform is cross-fitted"
)


def lift(estimator, X, fitting):
    """Make a scan of each row, whose entries say how strongly each region follows a common signal."""
    if not fitting:
        check_is_fitted(estimator)
        validate_data(estimator, X, reset=False)
    rows = check_array(X, dtype=float, ensure_min_features=2, ensure_min_samples=3 if fitting else 1)
    noise = np.random.default_rng(0).standard_normal((N_FRAMES, rows.shape[1] + 1))
    return input_for(estimator, noise[:, 1:] + noise[:, :1] * np.logaddexp(0, rows.clip(-3, 3))[:, np.newaxis])


def lifted_class(base):
    def fitting(name):
        def with_weights(self, X, y=None, sample_weight=None):
            return getattr(base, name)(self, lift(self, X, fitting=True), y, sample_weight)

        def without_weights(self, X, y=None):
            return getattr(base, name)(self, lift(self, X, fitting=True), y)

        return with_weights if hasattr(base, "predict") else without_weights

    def applying(name):
        return lambda self, X: getattr(base, name)(self, lift(self, X, fitting=False))

    def tags(self):
        tags = base.__sklearn_tags__(self)
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False
        if tags.classifier_tags:
            tags.classifier_tags.poor_score = True  # one or two epochs; other tests show that each model learns
        if tags.regressor_tags:
            tags.regressor_tags.poor_score = True
        return tags

    methods = {name: fitting(name) for name in ("fit", "fit_transform") if hasattr(base, name)}
    applied = ("transform", "predict_proba" if hasattr(base, "predict_proba") else "predict")
    methods |= {name: applying(name) for name in applied if hasattr(base, name)}
    return type(f"Lifted{base.__name__}", (base,), {**methods, "__sklearn_tags__": tags, "__module__": __name__})


globals().update({f"Lifted{name_of(estimator)}": lifted_class(type(estimator)) for estimator in ESTIMATORS})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_common_checks(estimator):
    lifted = globals()[f"Lifted{name_of(estimator)}"](**estimator.get_params(deep=False))
    expected = EXPECTED_FAILURES | (CROSS_FITTED if name_of(estimator) == "TaskAwareDagPipeline" else {})
    results = check_estimator(lifted, expected_failed_checks=expected, on_fail=None, on_skip=None)
    assert {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"} == {}
    assert sum(row["status"] == "passed" for row in results) >= (55 if hasattr(estimator, "predict_proba") else 45)


@pytest.mark.parametrize("estimator", VECTOR_REGRESSORS, ids=name_of)
def test_common_checks_of_tables(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"} == {}
