"""Our estimators inside scikit-learn's."""

import pandas as pd
import pytest
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from skconn import FunctionalConnectivity, SignedGCNClassifier, SVARDagConnectivity, TaskAwareDagPipeline
from skconn.datasets import make_cohort

COHORT = make_cohort(72, 6, 100, effect_size=6, scans_per_subject=2, random_state=0)
X, y = COHORT.scans, COHORT.labels


def svar():
    return make_pipeline(SVARDagConnectivity(), SignedGCNClassifier(max_epochs=2, random_state=0))


def tbds():
    return TaskAwareDagPipeline(random_state=0).set_params(classifier__max_epochs=2)


def linear():
    return make_pipeline(FunctionalConnectivity(output="vector"), LogisticRegression())


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(svar(), cv=2),
        CalibratedClassifierCV(tbds(), cv=2),
        VotingClassifier([("svar", svar()), ("tbds", tbds()), ("linear", linear())], voting="soft"),
    ],
)
def test_meta_estimators(model):
    assert model.fit(X[:48], y[:48]).score(X[48:], y[48:]) > 0.8


def test_nested_grouped_cross_validation():
    groups = [scan.subject for scan in X]
    search = GridSearchCV(tbds(), {"connectivity__n_lags": [1, 2]}, cv=GroupKFold(2), scoring="roc_auc")
    scores = cross_validate(search, X, y, groups=groups, cv=GroupKFold(2), params={"groups": groups}, scoring="roc_auc")
    assert scores["test_score"].min() > 0.8


def test_pandas_output_makes_frames_of_vectors_alone():
    with config_context(transform_output="pandas"):
        vectors = FunctionalConnectivity(output="vector").fit_transform(X)
        assert tbds().fit_transform(X, y).shape == (72, 6, 6)
    first, second = X[0].region_names[:2]
    assert isinstance(vectors, pd.DataFrame)
    assert vectors.columns[0] == f"{first} -- {second}"
    assert svar().set_output(transform="pandas").fit(X, y).score(X, y) > 0.8
