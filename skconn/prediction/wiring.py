"""Edges that the targets add to a cohort's structure, or remove from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path

from skconn.data.blocks import Block, Layout
from skconn.data.graphs import Graphs
from skconn.data.subjects import first_scans

CANDIDATES = "neighbours"
# The z-scores of association that an edge needs in order to stay, and a candidate in order to join.
_TO_STAY, _TO_JOIN = 1.0, 2.0


class Wiring(NamedTuple):
    """Masks of shape (n_regions, n_regions). An added edge takes its weight from the block of `CANDIDATES`."""

    removed: np.ndarray
    added: np.ndarray

    def apply(self, graphs: Graphs) -> Graphs:
        """Return the graphs with their first channel rewired."""
        name, blocks = graphs.channels[0], graphs.blocks
        edges = blocks[name].layout.unpack(blocks[name].values) * ~self.removed
        if self.added.any():
            edges = np.where(self.added, blocks[CANDIDATES].layout.unpack(blocks[CANDIDATES].values), edges)
        layout = Layout.dense(*self.added.shape)
        return graphs.with_blocks({name: replace(blocks[name], values=layout.pack(edges), layout=layout)}, shaped=True)


def choose_wiring(graphs: Graphs, targets: np.ndarray, scans: np.ndarray) -> Wiring:
    """Keep the edges, and add the candidates, whose weights follow the centred `targets` in some scans.

    An added edge leads to a region with more ancestors, so a DAG stays one, also under a vote of several wirings.
    """
    scans = scans[first_scans(graphs.subjects[scans])]
    blocks = graphs.blocks
    edges = blocks[graphs.channels[0]]
    present = edges.layout.unpack(np.asarray(edges.values.any(axis=0)))
    removed = present & (_association(edges, targets, scans) < _TO_STAY)
    if CANDIDATES not in blocks:
        return Wiring(removed, np.zeros_like(removed))
    n_ancestors = np.isfinite(shortest_path(present, unweighted=True)).sum(axis=0)
    allowed = ~present & (n_ancestors[:, np.newaxis] < n_ancestors)
    return Wiring(removed, allowed & (_association(blocks[CANDIDATES], targets, scans) > _TO_JOIN))


def vote(wirings: list[Wiring]) -> Wiring:
    """Return the changes that most of the wirings make."""
    return Wiring(*np.mean(wirings, axis=0) > 0.5)


def _association(block: Block, targets: np.ndarray, scans: np.ndarray) -> np.ndarray:
    """Return each entry's z-score of correlation, as the root mean square over the targets' columns."""
    centred = (part[scans] - part[scans].mean(axis=0) for part in (block.values, targets))
    values, aims = (part / (np.linalg.norm(part, axis=0) + 1e-12) for part in centred)
    return block.layout.unpack(np.sqrt(len(scans) * np.square(aims.T @ values).mean(axis=0)))
