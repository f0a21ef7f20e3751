"""Stacks of graphs, as transformers return them and classifiers take them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array


class GroupedGraphs(np.ndarray):
    """A stack that remembers which scans share a subject, so that the next step's inner folds can keep them together.

    A pipeline hands on nothing but the array. Slices and copies forget the groups, which no longer line up.
    """

    groups: np.ndarray | None = None


def with_groups(graphs: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """Attach subject groups to a stack, if there are any."""
    if groups is None:
        return graphs
    grouped = graphs.view(GroupedGraphs)
    grouped.groups = groups
    return grouped


def check_graphs(X: ArrayLike, estimator: Any, *, reset: bool) -> np.ndarray:
    """Return graphs as float32 of shape (n_scans, n_channels, n_regions, n_regions).

    The last channel's rows are the node features, and the channels before it are edges. A 3-D stack gets
    a single channel, which serves as both. With `reset`, record the sizes on `estimator`; without, compare them.
    """
    expected = "Expected graphs of shape (n_scans, [n_channels,] n_regions, n_regions)"
    mend = 'To classify scans, put a connectivity transformer with output="graph" first.'
    if isinstance(X, list | tuple) and len({np.shape(graph) for graph in X}) > 1:
        raise ValueError(f"{expected}; got arrays of differing shapes. {mend}")
    graphs = check_array(X, dtype=np.float32, ensure_2d=False, allow_nd=True, ensure_all_finite=False)
    if graphs.ndim not in (3, 4) or graphs.shape[-1] != graphs.shape[-2]:
        raise ValueError(f"{expected}; got {graphs.shape}. {mend}")
    for index, graph in enumerate(graphs):
        if not np.isfinite(graph).all():
            raise ValueError(f"The graph of scan {index} holds NaN or infinity. Set undefined edges to zero.")
    if graphs.ndim == 3:
        graphs = graphs[:, np.newaxis]

    n_channels, n_regions = graphs.shape[1:3]
    if reset:
        estimator.n_channels_in_, estimator.n_features_in_ = n_channels, n_regions
    elif (n_channels, n_regions) != (estimator.n_channels_in_, estimator.n_features_in_):
        raise ValueError(
            f"These graphs have {n_channels} channels and {n_regions} regions, but fit saw {estimator.n_channels_in_} "
            f"and {estimator.n_features_in_}. Use the same transformer and atlas as in fit."
        )
    return graphs
