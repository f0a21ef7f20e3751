"""What a shared model may be made of.

skops alone trusts every scikit-learn estimator, but some keep their training data, as SVC and k-nearest neighbours do.
"""

from collections.abc import Collection, Iterator
from pickle import whichmodule  # type: ignore[attr-defined]
from typing import Any

import numpy as np
from sklearn import (
    decomposition,
    ensemble,
    feature_selection,
    frozen,
    linear_model,
    metrics,
    model_selection,
    preprocessing,
    svm,
)
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import Bunch

import skconn
from skconn import baselines
from skconn.prediction.predictor import Predictor

_DATA = [bool, dict, float, int, list, set, str, tuple, Bunch]
_ARRAYS = [np.dtype, np.ma.MaskedArray, np.ndarray, np.random.RandomState, *np.sctypeDict.values()]
_ESTIMATORS = [
    FeatureUnion,
    Pipeline,
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
    decomposition.PCA,
    feature_selection.SelectKBest,
    feature_selection.VarianceThreshold,
    feature_selection.f_classif,
    feature_selection.f_regression,
    frozen.FrozenEstimator,
    linear_model.LinearRegression,
    linear_model.LogisticRegression,
    linear_model.LogisticRegressionCV,
    linear_model.Ridge,
    linear_model.RidgeClassifier,
    linear_model.RidgeClassifierCV,
    linear_model.RidgeCV,
    preprocessing.LabelBinarizer,
    preprocessing.LabelEncoder,
    preprocessing.StandardScaler,
    svm.LinearSVC,
    svm.LinearSVR,
]
_SPLITTERS = [part for part in vars(model_selection).values() if hasattr(part, "get_n_splits")]
_METRICS = [part for name, part in vars(metrics).items() if name.endswith(("_score", "_error", "_loss", "_deviance"))]
_SEARCHES = [
    model_selection.GridSearchCV,
    model_selection.RandomizedSearchCV,
    type(metrics.get_scorer("accuracy")),
    type(metrics.check_scoring(linear_model.Ridge())),
    type(metrics.check_scoring(scoring=["accuracy"])),
    metrics.matthews_corrcoef,
    *_SPLITTERS,
    *_METRICS,
]
# skops's other ways to build a value call a constructor or bind a method with arguments from the file.
_LOADERS = {
    f"{kind}Node"
    for kind in "Cached Dict DType Function Json List MaskedArray NdArray Object RandomState Set Tuple Type".split()  # noqa: SIM905
}


def full_name(named: Any) -> str:
    """Return a class's or function's name as skops writes it."""
    return f"{whichmodule(named, named.__name__)}.{named.__name__}"  # not every ufunc has a __module__


_NAMES = {full_name(named) for named in [*_DATA, *_ARRAYS, *_ESTIMATORS, *_SEARCHES]}


def named_types(schema: Any) -> set[tuple[str, str]]:
    """Return each class or function that a skops schema names, with the loader that would build it."""
    return {(f"{node['__module__']}.{node['__class__']}", node["__loader__"]) for node in _nodes(schema)}


def is_allowed(name: str, loader: str, trusted: Collection[str]) -> bool:
    """Tell whether a file may hold this type. Nothing is imported by a name from the file."""
    ours = _our_class(name)
    return name in trusted or (loader in _LOADERS and (name in _NAMES or ours is not None))


def relocate(schema: Any, *, saving: bool) -> None:
    """Name our classes as ``skconn.<class>`` in a file, so that they can move, and by their modules for skops."""
    for node in _nodes(schema):
        if (ours := _our_class(f"{node['__module__']}.{node['__class__']}")) is not None:
            node["__module__"] = "skconn" if saving else ours.__module__


def _our_class(name: str) -> type | None:
    package, short_name = name.partition(".")[0], name.rpartition(".")[2]
    if (package, short_name) == ("skconn", Predictor.__name__):
        return Predictor
    for public in (skconn, baselines) if package == "skconn" else ():
        found = getattr(public, short_name) if short_name in public.__all__ else None
        if isinstance(found, type) and issubclass(found, BaseEstimator):
            return found
    return None


def _nodes(part: Any) -> Iterator[dict]:
    if isinstance(part, dict):
        if isinstance(part.get("__loader__"), str):
            yield part
        part = list(part.values())
    if isinstance(part, list):
        for child in part:
            yield from _nodes(child)
