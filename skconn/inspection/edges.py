"""The entries of a stack of graphs that count as edges, and tables with a row for each."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd


def is_symmetric(matrices: Iterable[np.ndarray]) -> bool:
    """Tell whether all matrices equal their transposes, up to float32 rounding."""
    return all(np.abs(matrix - matrix.T).max() <= 1e-5 * np.abs(matrix).max() for matrix in matrices)


def list_edges(stack: np.ndarray, channels: Iterable[int]) -> pd.DataFrame:
    """Return each edge's position. A symmetric channel lists a pair once; another adds the self-loops that vary."""
    tables = []
    for channel in channels:
        directed = not is_symmetric(stack[:, channel])
        listed = np.triu(np.ones(stack.shape[2:], dtype=bool), 1)
        if directed:
            listed |= listed.T | np.diag(np.ptp(stack[:, channel].diagonal(axis1=1, axis2=2), axis=0) > 0)
        sources, targets = listed.nonzero()
        tables.append(
            pd.DataFrame({"channel": channel, "directed": directed, "source_index": sources, "target_index": targets})
        )
    return pd.concat(tables, ignore_index=True)


def positions_of(edges: pd.DataFrame) -> tuple[np.ndarray, ...]:
    """Return the channels, sources and targets that index one scan's graph."""
    return tuple(edges[["channel", "source_index", "target_index"]].to_numpy().T)


def contrasted_classes(n_classes: int) -> np.ndarray:
    """Return the classes to set against the rest: each of them, or just the second of two."""
    return np.arange(n_classes == 2, n_classes)


def edge_table(edges: pd.DataFrame, regions: Sequence | np.ndarray, groups: np.ndarray, **columns: Any) -> pd.DataFrame:
    """Return a row a group and edge, from columns of shape (n_groups, n_edges)."""
    edges = pd.concat([edges] * len(groups), ignore_index=True)
    regions = np.asarray(regions)
    table = {
        "source": regions[edges["source_index"]],
        "target": regions[edges["target_index"]],
        "channel": edges.pop("channel"),
        "group": np.repeat(groups, len(edges) // len(groups)),
        **{name: np.ravel(values) for name, values in columns.items()},
    }
    return pd.DataFrame(table).join(edges)


def both_ways(table: pd.DataFrame) -> pd.DataFrame:
    """Return one group's edge table with each undirected edge in both directions."""
    if table["group"].nunique() > 1:
        raise ValueError('The table holds several groups. Select one, as in table[table["group"] == ...].')
    swap = {"source": "target", "target": "source", "source_index": "target_index", "target_index": "source_index"}
    return pd.concat([table, table[~table["directed"]].rename(columns=swap)], ignore_index=True)


def named_regions(table: pd.DataFrame) -> pd.Series:
    """Return the names of the regions in an edge table, by their index."""
    ends = [table[end].set_axis(table[f"{end}_index"]) for end in ("source", "target")]
    return pd.concat(ends).groupby(level=0).first()
