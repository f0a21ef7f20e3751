"""A model in words, for the methods of a paper."""

from inspect import signature
from typing import Any

import numpy as np
from sklearn.pipeline import FeatureUnion, Pipeline

_PHRASES = {
    "AffinityConnectivity": "learned affinities between regions",
    "AtlasUnion": "a union of atlases",
    "ConfoundRemover": "removal of confounds",
    "CovariateEncoder": "the covariates",
    "CPMRegressor": "connectome-based predictive modelling (Shen et al., 2017)",
    "FeedbackConnectivity": "directed graphs with loops from a structural vector autoregression",
    "FunctionalConnectivity": "functional connectivity",
    "GeometricTangent": "tangent connectivity (Varoquaux et al., 2010)",
    "GridSearchCV": "a grid search",
    "KernelRidgeRegressor": "kernel ridge regression on the correlation between scans' connectomes",
    "LogisticRegression": "logistic regression",
    "RidgeRegressor": "ridge regression with a cross-validated penalty",
    "SignedGCNClassifier": "a signed graph convolutional classifier",
    "SignedGCNRegressor": "a signed graph convolutional regressor",
    "SVARDagConnectivity": "directed acyclic graphs from a structural vector autoregression",
    "TaskAwareDagPipeline": "task-aware directed graphs and their classifier (Yu et al., 2022)",
    "TaskAwareDagRegressor": "task-aware directed graphs and their regressor (Yu et al., 2022)",
}
_BESIDE_THE_RESULT = {"device", "memory", "n_jobs", "output", "verbose"}
_MAX_LISTED = 12


def describe(value: Any) -> str:
    """Return a model's steps in prose, with each setting that is not its default."""
    if isinstance(value, Pipeline):
        return ", followed by ".join(describe(step) for _, step in value.steps)
    if isinstance(value, FeatureUnion):
        return " beside ".join(describe(step) for _, step in value.transformer_list)
    if hasattr(value, "get_params") and not isinstance(value, type):
        defaults = {name: parameter.default for name, parameter in signature(type(value)).parameters.items()}
        settings = [
            f"{'seed' if name == 'random_state' else name.replace('_', ' ')}: {describe(part)}"
            for name, part in value.get_params(deep=False).items()
            if name not in _BESIDE_THE_RESULT and repr(part) != repr(defaults.get(name))
        ]
        name = type(value).__name__
        return _PHRASES.get(name, name) + (f" ({'; '.join(settings)})" if settings else "")
    if isinstance(value, dict):
        return ", ".join(f"{key} of {describe(part)}" for key, part in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        is_short = len(value) <= _MAX_LISTED and getattr(value, "ndim", 1) == 1
        return ", ".join(map(describe, value)) if is_short else "as supplied"
    if isinstance(value, bool | None):
        return {True: "yes", False: "no", None: "none"}[value]
    return str(value) if np.isscalar(value) else getattr(value, "__name__", type(value).__name__)
