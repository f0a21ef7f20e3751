"""Graphs and tables of edges, as the matrices that figures draw."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skconn.data.graphs import Graphs
from skconn.inspection.edges import both_ways


def to_graphs(graphs: ArrayLike) -> Graphs:
    """Return one matrix, a stack of them or a transformer's output as `Graphs`."""
    if isinstance(graphs, Graphs):
        return graphs
    stack = np.asarray(graphs)
    if stack.ndim not in (2, 3, 4) or stack.shape[-1] != stack.shape[-2]:
        raise ValueError(f"Expected a square matrix, or a transformer's matrix or graph output; got {stack.shape}.")
    return Graphs.from_array(stack[np.newaxis] if stack.ndim == 2 else stack)


def mean_matrix(graphs: Graphs, channel: int, scans: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Return each entry's mean over the scans in which both its regions live, or NaN where there are none."""
    block, live = graphs.blocks[graphs.channels[channel]], graphs.live[scans].astype(float)
    means = block.take(scans).filled().values.mean(axis=0, dtype=float)
    return np.where(live.T @ live, block.layout.unpack(means), np.nan)


def channel_rows(edges: pd.DataFrame, channel: int) -> pd.DataFrame:
    """Return one channel of one group's edge table, with each undirected edge in both directions."""
    if "source" not in edges:
        raise ValueError('The table has no edges to draw. Test with level="edges" or "networks".')
    if len(edges) and channel not in edges["channel"].to_numpy():
        raise ValueError(f"The table has no edges of channel {channel}; it has {np.unique(edges['channel'])}.")
    return both_ways(edges).query("channel == @channel")


def scatter_rows(edges: pd.DataFrame, values: ArrayLike, n_regions: int) -> np.ndarray:
    """Return the matrix with a value for each row of an edge table, and zeros elsewhere."""
    matrix = np.zeros((n_regions, n_regions), np.asarray(values).dtype)
    matrix[edges["source_index"], edges["target_index"]] = values
    return matrix


def as_matrix(matrix: ArrayLike) -> np.ndarray:
    """Return one square matrix as floats, with zero for NaN."""
    values = np.nan_to_num(np.asarray(matrix, dtype=float))
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(f"Expected one square matrix; got shape {values.shape}. Average a stack first.")
    return values
