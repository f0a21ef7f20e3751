"""The entries of graphs that count as edges, and tables with a row for each."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skconn.data.blocks import Block
from skconn.data.contrast import name_contrast, positive_class
from skconn.data.graphs import Graphs

ENDS = ["source_index", "target_index"]


class Contrasts(NamedTuple):
    """What a table's effects refer to."""

    columns: np.ndarray  # of the targets
    groups: np.ndarray  # the classes that are set against the rest, or the numbers' names
    names: list[str]
    are_named: bool = True  # or else the numbers came as a bare array

    @classmethod
    def of_classes(cls, classes: np.ndarray, positive: Any) -> Contrasts:
        """The positive class against the rest, or each class where none is positive."""
        chosen = positive_class(classes, positive)
        columns = np.arange(len(classes)) if chosen is None else np.array([classes.tolist().index(chosen)])
        return cls(columns, classes[columns], [name_contrast(classes, group) for group in classes[columns].tolist()])

    @classmethod
    def of_numbers(cls, y: Any) -> Contrasts:
        """Each column of numbers, by the name that a Series or DataFrame gives it."""
        is_unnamed_column = np.ndim(y) == 1 and getattr(y, "name", None) is None
        names = ["y"] if is_unnamed_column else list(pd.DataFrame(y))
        are_named = hasattr(y, "iloc") and not is_unnamed_column
        return cls(np.arange(len(names)), np.array(names, object), [f"with {name}" for name in names], are_named)

    def tabulate(self, rows: pd.DataFrame, **columns: Any) -> pd.DataFrame:
        """Repeat `rows` for each contrast, and add columns of shape (n_contrasts, n_rows) after ``channel``."""
        table = pd.concat([rows] * len(self.groups), ignore_index=True)
        added = {"group": np.repeat(self.groups, len(rows)), "contrast": np.repeat(self.names, len(rows))}
        added |= {name: np.ravel(values) for name, values in columns.items()}
        split = table.columns.get_loc("channel") + 1
        return pd.concat([table.iloc[:, :split], pd.DataFrame(added), table.iloc[:, split:]], axis=1)


def is_symmetric(matrices: Iterable[np.ndarray]) -> bool:
    """Tell whether all matrices equal their transposes, up to float32 rounding."""
    return all(np.abs(matrix - matrix.T).max() <= 1e-5 * np.abs(matrix).max() for matrix in matrices)


def is_directed(block: Block) -> bool:
    """Tell whether any scan's matrix differs from its transpose."""
    return not (block.layout.symmetric or is_symmetric(map(block.layout.unpack, block.values)))


def check_channels(channels: Sequence[int] | None, graphs: Graphs) -> Sequence[int]:
    """Return the channels asked for, or by default all but the node features."""
    n_channels = len(graphs.channels)
    if channels is None:
        return range(max(n_channels - 1, 1))
    if not len(channels) or not set(channels) <= set(range(n_channels)):
        raise ValueError(f"channels must be among 0 to {n_channels - 1}; got {channels}.")
    return sorted(set(channels))


def list_edges(graphs: Graphs, channels: Iterable[int], all_loops: bool = False) -> pd.DataFrame:
    """Return each edge's position. A symmetric channel lists a pair once, and self-loops only with `all_loops`."""
    tables = []
    for channel in channels:
        block = graphs.blocks[graphs.channels[channel]]
        directed = is_directed(block)
        listed = np.triu(np.ones(block.layout.shape, dtype=bool), 1)
        if directed:
            listed |= listed.T
        if directed or all_loops:
            listed |= np.diag(_varies(block).diagonal())
        sources, targets = listed.nonzero()
        tables.append(
            pd.DataFrame({"channel": channel, "directed": directed, "source_index": sources, "target_index": targets})
        )
    return pd.concat(tables, ignore_index=True)


def read_edges(graphs: Graphs, edges: pd.DataFrame, live: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the edges that vary, and their weights: a row a scan, with NaN where they are missing."""
    varies, parts = np.zeros(len(edges), bool), []
    for channel, rows in edges.groupby("channel").indices.items():
        block = graphs.blocks[graphs.channels[channel]]
        varies[rows] = _varies(block)[tuple(edges[ENDS].to_numpy()[rows].T)]
        sources, targets = edges[ENDS].to_numpy()[rows[varies[rows]]].T
        weights = block.values.take(block.layout.unpack(np.arange(block.values.shape[1]))[sources, targets], axis=1)
        weights[~(live[:, sources] & live[:, targets])] = np.nan
        parts.append(weights)
    return varies, parts[0] if len(parts) == 1 else np.hstack(parts)


def name_edges(edges: pd.DataFrame, regions: pd.DataFrame, decided: np.ndarray | None = None) -> pd.DataFrame:
    """Add the names and networks of the edges' ends, and whether the direction of each in channel 0 is in doubt."""
    sources, targets = (regions.iloc[edges[end]].set_axis(edges.index) for end in ENDS)
    table = pd.DataFrame({"source": sources["name"], "target": targets["name"]}).join(edges)
    if "network" in regions:
        table = table.assign(source_network=sources["network"], target_network=targets["network"])
    if decided is not None:
        table["undecided"] = (edges["channel"] == 0) & ~decided[tuple(edges[ENDS].to_numpy().T)]
    return table


def positions_of(edges: pd.DataFrame) -> tuple[np.ndarray, ...]:
    """Return the channels, sources and targets that index one scan's graph."""
    return tuple(edges[["channel", *ENDS]].to_numpy().T)


def both_ways(table: pd.DataFrame) -> pd.DataFrame:
    """Return one group's edge table with each undirected edge in both directions."""
    for column, kinds in {"group": "groups", "atlas": "atlases"}.items():
        if column in table and table[column].nunique() > 1:
            raise ValueError(f'The table holds several {kinds}. Select one, as in table[table["{column}"] == ...].')
    swap = {
        f"{end}{suffix}": f"{other}{suffix}"
        for end, other in [("source", "target"), ("target", "source")]
        for suffix in ("", "_index", "_network")
    }
    return pd.concat([table, table[~table["directed"]].rename(columns=swap)], ignore_index=True)


def by_region(table: pd.DataFrame, suffix: str = "") -> pd.Series:
    """Return the names of the regions in an edge table, or with ``"_network"`` their networks, by their index."""
    ends = [table[end + suffix].set_axis(table[f"{end}_index"]) for end in ("source", "target")]
    return pd.concat(ends).groupby(level=0).first()


def _varies(block: Block) -> np.ndarray:
    return block.layout.unpack(np.ptp(block.values, axis=0) > 0)
