"""The steps inside a fitted model, and the graphs that no label has touched."""

from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from skconn.connectivity.adjuster import ConnectivityAdjuster
from skconn.connectivity.base import ConnectivityTransformer
from skconn.connectivity.confounds import CovariateEncoder
from skconn.connectivity.union import AtlasUnion
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, in_atlas
from skconn.prediction.task_aware import TaskAwareModel

_GRAPH_MAKERS = ConnectivityTransformer | ConnectivityAdjuster | AtlasUnion


def unshaped_graphs(
    model: Any, scans: Any, *, atlas: str | None = None, output: str | None = None, remove_confounds: bool = True
) -> Any:
    """Return a fitted model's graphs as they are before any label or prediction shapes them.

    `TaskAwareDagPipeline.transform` leans each graph toward the predicted label, even on edges that do not differ, so
    a test of those graphs would be circular. These are the ones to test.

    Parameters
    ----------
    model : estimator
        A fitted task-aware model, connectivity transformer, or pipeline or search that holds one.
    scans : list of scans
    atlas : str, optional
        Which of an `AtlasUnion`'s atlases, by default the first.
    output : {"matrix"}, optional
        ``"matrix"`` gives matrices in place of a graph output. A vector output always becomes matrices.
    remove_confounds : bool
        Whether a `ConfoundRemover` or `ComBat` in the model acts. It is then fitted on `scans`.

    Returns
    -------
    graphs : Graphs

    See Also
    --------
    compare_groups, associate_edges : The tests that take these graphs.
    """
    steps = fitted_steps(model)
    index = connectivity_index(steps)
    if index is None:
        raise TypeError(f"{type(model).__name__} has no connectivity transformer of skconn's, so it has no graphs.")
    step, inputs = steps[index], transform_through(steps[:index], scans)
    if isinstance(step, ConnectivityTransformer):
        return copy(step).set_params(output=output or step.output.replace("vector", "matrix")).transform(inputs)
    options: dict[str, Any] = {"output": output, "remove_confounds": remove_confounds}
    if isinstance(step, AtlasUnion):
        if (atlas := next(iter(step.transformers_)) if atlas is None else atlas) not in step.transformers_:
            raise ValueError(f"The model has no atlas {atlas!r}; it has {list(step.transformers_)}.")
        return unshaped_graphs(step.transformers_[atlas], in_atlas(inputs, atlas), **options)
    inner: Any = partial(unshaped_graphs, step.connectivity_, atlas=atlas, **options)
    if not remove_confounds:
        return inner(inputs)
    return clone(step).set_params(connectivity=FunctionTransformer(inner)).fit_transform(inputs)


def connectivity_of(model: Any) -> ConnectivityTransformer | None:
    """Return the transformer that makes a fitted model's graphs, from within any wrappers."""
    steps = fitted_steps(model)
    if (index := connectivity_index(steps)) is None:
        return None
    if isinstance(step := steps[index], AtlasUnion):
        return connectivity_of(next(iter(step.transformers_.values())))
    return step if isinstance(step, ConnectivityTransformer) else connectivity_of(step.connectivity_)


def fitted_steps(model: Any) -> list[Any]:
    """Flatten searches, pipelines and the task-aware loop into the steps that a scan passes, less any shaping."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps if step not in (None, "passthrough") for part in fitted_steps(step)]
    if hasattr(model, "best_estimator_"):
        return fitted_steps(model.best_estimator_)
    check_is_fitted(model)
    if isinstance(model, TaskAwareModel):
        return [model.connectivity_, getattr(model, "regressor_" if is_regressor(model) else "classifier_")]
    return [model]


def split_at_labels(model: Any) -> tuple[list[Any], Any]:
    """Return the leading steps of an unfitted model that no label shapes, and the rest of it."""
    if type(model) is not Pipeline:  # A subclass may do more in its fit than its steps do.
        return [], model
    n_free = next((i for i, (_, step) in enumerate(model.steps[:-1]) if not _ignores_labels(step)), len(model) - 1)
    return [step for _, step in model.steps[:n_free]], model[n_free:] if n_free < len(model) - 1 else model[-1]


def recordings(model: Any, X: Any) -> Graphs | list[Scan] | None:
    """Return `X` if it is graphs, or as scans if the model's first step makes graphs of it."""
    if isinstance(X, Graphs):
        return X
    while isinstance(model, Pipeline) or hasattr(model, "estimator"):
        model = model[0] if isinstance(model, Pipeline) else model.estimator
    return in_atlas(X) if isinstance(model, _GRAPH_MAKERS | TaskAwareModel) else None


def connectivity_index(steps: Sequence[Any]) -> int | None:
    """Return which step turns scans into graphs, if any does."""
    return next((i for i, step in enumerate(steps) if isinstance(step, _GRAPH_MAKERS)), None)


def transform_through(steps: Sequence[Any], X: Any) -> Any:
    """Apply fitted transformers in turn."""
    for step in steps:
        X = step.transform(X)
    return X


def _ignores_labels(step: Any) -> bool:
    if isinstance(step, ConnectivityAdjuster | AtlasUnion):
        return _ignores_labels(step.connectivity)
    return isinstance(step, ConnectivityTransformer | CovariateEncoder)
