"""The one check of graphs that every estimator and test runs."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from skconn.data.checks import check_descriptions
from skconn.data.graphs import Graphs


def check_graphs(X: Any, estimator: Any = None, *, reset: bool = True) -> Graphs:
    """Return graphs, or a plain stack of them, as finite float32 `Graphs`.

    The last channel's rows are the node features, and the channels before it are edges. A 3-D stack has a single
    channel, which serves as both. With `reset`, record the sizes, regions, atlas and TRs on `estimator`; without,
    compare them.
    """
    graphs = X.astype(np.float32, copy=False) if isinstance(X, Graphs) else Graphs.from_array(_as_stack(X))
    for block in graphs.blocks.values():
        for batch in block.batches():
            if not (finite := np.isfinite(block.values[batch]).all(axis=1)).all():
                index = batch.start + finite.argmin()
                name = graphs.scans[index].name or f"scan {index}"
                raise ValueError(f"The graph of {name} holds NaN or infinity. Set undefined edges to zero.")

    n_channels, n_regions = len(graphs.channels), graphs.shape[-1]
    if reset and estimator is not None:
        estimator.n_channels_in_, estimator.n_features_in_ = n_channels, n_regions
    elif not reset and (n_channels, n_regions) != (estimator.n_channels_in_, estimator.n_features_in_):
        raise ValueError(
            f"These graphs have {n_channels} channels and {n_regions} regions, but fit saw {estimator.n_channels_in_} "
            f"and {estimator.n_features_in_}. Use the same transformer and atlas as in fit."
        )
    if estimator is not None:
        check_descriptions(graphs.scans, estimator, reset=reset)
    return graphs


def as_stack(X: Any, estimator: Any = None, *, reset: bool = True) -> np.ndarray:
    """Return checked graphs as a plain float32 array of shape (n_scans, n_channels, n_regions, n_regions)."""
    array = np.asarray(check_graphs(X, estimator, reset=reset))
    return array if array.ndim == 4 else array[:, np.newaxis]


def _as_stack(X: Any) -> np.ndarray:
    expected = "Expected graphs of shape (n_scans, [n_channels,] n_regions, n_regions)"
    mend = 'To predict from scans, put a connectivity transformer with output="graph" first.'
    if isinstance(X, list | tuple) and len({np.shape(graph) for graph in X}) > 1:
        raise ValueError(f"{expected}; got arrays of differing shapes. {mend}")
    stack = check_array(X, dtype=np.float32, ensure_2d=False, allow_nd=True, ensure_all_finite=False)
    if stack.ndim not in (3, 4) or stack.shape[-1] != stack.shape[-2]:
        raise ValueError(f"{expected}; got {stack.shape}. {mend}")
    return stack
