"""Graphs for other libraries."""

import networkx as nx
import numpy as np
from numpy.typing import ArrayLike

from skconn.data.graph_checks import check_graphs
from skconn.inspection.edges import check_channels, is_directed
from skconn.inspection.regions import AXES, describe_regions


def to_networkx(graphs: ArrayLike, *, channel: int = 0) -> list[nx.Graph]:
    """Return each scan's graph for NetworkX: a ``DiGraph``, or a ``Graph`` if the channel is symmetric.

    Nodes are the live regions, by name, with their ``x``, ``y``, ``z`` and ``network`` where the scans have them. Edges
    are the entries that are not zero, less a symmetric diagonal, with their ``weight``. They have ``undecided`` where
    the transformer judges its arrows.

    Parameters
    ----------
    graphs : Graphs, or array of shape (n_scans, [n_channels,] n_regions, n_regions)
    channel : int

    Returns
    -------
    graphs : list of networkx.Graph

    See Also
    --------
    networkx.from_pandas_edgelist : A graph of the rows of an edge table.

    Examples
    --------
    >>> to_networkx([[[0, 0.5], [0, 0]]])[0].edges(data=True)
    OutEdgeDataView([(0, 1, {'weight': 0.5})])
    """
    checked = check_graphs(graphs)
    check_channels([channel], checked)
    block = checked.blocks[checked.channels[channel]]
    directed, decided = is_directed(block), checked.decided
    regions = describe_regions(checked.scans, checked.shape[-1])
    if regions["name"].duplicated().any():
        raise ValueError("Several regions have the same name, and would become one node. Give each its own.")
    names, exported = regions["name"].tolist(), []
    networks = regions["network"].tolist() if "network" in regions else None
    for values, record, live in zip(block.values, checked.scans, checked.live, strict=True):
        graph = nx.DiGraph() if directed else nx.Graph()
        for index in np.flatnonzero(live):
            position = (
                {} if record.positions is None else dict(zip(AXES, record.positions[index].tolist(), strict=True))
            )
            graph.add_node(names[index], **position, **({"network": networks[index]} if networks else {}))
        matrix = block.layout.unpack(values) * np.outer(live, live)
        sources, targets = np.nonzero(matrix if directed else np.triu(matrix, 1))
        attributes = [{"weight": weight} for weight in matrix[sources, targets].tolist()]
        if decided is not None and channel == 0:
            for edge, is_decided in zip(attributes, decided[sources, targets].tolist(), strict=True):
                edge["undecided"] = not is_decided
        graph.add_edges_from(
            (names[i], names[j], edge) for i, j, edge in zip(sources, targets, attributes, strict=True)
        )
        exported.append(graph)
    return exported
