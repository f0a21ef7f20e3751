"""Colours that colour-blind readers can tell apart, and what all figures share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skconn.data.graphs import Graphs
from skconn.inspection.edges import both_ways

# Okabe and Ito's palette, with yellow last because it is faint on white. Markers and dashes repeat the distinction.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#999999"
ALPHA = 0.05
DIVERGING = "RdBu_r"
_MARKERS = "osDPXp*hd"  # No triangles, which look like arrowheads.
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def color(index: int) -> str:
    """Return the colour of a series."""
    return COLORS[index % len(COLORS)]


def marker(index: int) -> str:
    """Return the marker of a series. With its colour, it tells 72 series apart."""
    return _MARKERS[index % len(_MARKERS)]


def dashes(index: int) -> Any:
    """Return the line style of a series."""
    return _DASHES[index % len(_DASHES)]


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the caller's axis, or that of a new figure of this size in inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def literal(names: Iterable[Any]) -> list[str]:
    """Return users' names as text in which matplotlib finds no formula."""
    return [str(name).replace("$", r"\$") for name in names]


def open_frame(ax: Axes) -> None:
    """Hide the top and right spines."""
    ax.spines[["top", "right"]].set_visible(False)


def as_graphs(graphs: ArrayLike) -> Graphs:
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
    counts = live.T @ live
    return block.layout.unpack(block.values[scans].sum(axis=0, dtype=float)) / np.where(counts, counts, np.nan)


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


def with_contrast(label: str, contrast: str | None) -> str:
    """Return what a scale measures, and between whom."""
    return literal([label if contrast is None else f"{label} ({contrast})"])[0]


def as_matrix(matrix: ArrayLike) -> np.ndarray:
    """Return one square matrix as floats, with zero for NaN."""
    values = np.nan_to_num(np.asarray(matrix, dtype=float))
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise ValueError(f"Expected one square matrix; got shape {values.shape}. Average a stack first.")
    return values
