"""The steps inside a fitted model, and the graphs that no label has touched."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skconn.connectivity.base import ConnectivityTransformer
from skconn.connectivity.confounds import ConfoundRemover
from skconn.data.scans import Scans


def unshaped_graphs(model: Any, scans: Scans) -> np.ndarray:
    """Return a fitted model's graphs as they are before any label or prediction shapes them.

    `TaskAwareDagPipeline.transform` leans each graph toward the predicted label, even on edges that do not differ, so
    a test of those graphs is circular. These are the ones to pass to `compare_groups`.

    Parameters
    ----------
    model : estimator
        A fitted `TaskAwareDagPipeline`, connectivity transformer, or pipeline or search that holds one.
    scans : list of scans

    Returns
    -------
    graphs : ndarray
        The transformer's graph output, or else its matrices. A `ConfoundRemover` takes its slopes from `scans`.
    """
    steps = fitted_steps(model)
    index = connectivity_index(steps)
    if index is None:
        raise TypeError(f"{type(model).__name__} has no connectivity transformer of skconn's, so it has no graphs.")
    connectivity, inputs = steps[index], transform_through(steps[:index], scans)
    if isinstance(connectivity, ConfoundRemover):
        unshaped = FunctionTransformer(partial(unshaped_graphs, connectivity.connectivity_))
        return clone(connectivity).set_params(connectivity=unshaped).fit_transform(inputs)
    if connectivity.output == "vector":
        connectivity = copy(connectivity).set_params(output="matrix")
    return connectivity.transform(inputs)


def fitted_steps(model: Any) -> list[Any]:
    """Flatten searches, pipelines and the task-aware loop into the steps that a scan passes, less any shaping."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps if step not in (None, "passthrough") for part in fitted_steps(step)]
    if hasattr(model, "best_estimator_"):
        return fitted_steps(model.best_estimator_)
    if hasattr(model, "connectivity_") and hasattr(model, "classifier_"):
        return [*fitted_steps(model.connectivity_), *fitted_steps(model.classifier_)]
    check_is_fitted(model)
    return [model]


def connectivity_index(steps: Sequence[Any]) -> int | None:
    """Return which step turns scans into graphs, if any does."""
    return next(
        (i for i, step in enumerate(steps) if isinstance(step, ConnectivityTransformer | ConfoundRemover)), None
    )


def transform_through(steps: Sequence[Any], X: Any) -> Any:
    """Apply fitted transformers in turn."""
    for step in steps:
        X = step.transform(X)
    return X
