"""Scans with their solved SVAR weights and node features, from which each round builds its graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from skconn.connectivity.svar import SVARDagConnectivity
from skconn.data.scans import Scan
from skconn.nn.runtime import to_tensor
from skconn.nn.stack import Channel, GraphStack
from skconn.numerics.covariance import correlation
from skconn.numerics.svar.families import Families


def edge_channels(weights: Tensor, parents: Tensor) -> Tensor:
    """Spread sparse weights (..., n_regions, width) into the DAG and the sum over lags: (..., 2, n_regions ** 2)."""
    n_regions = parents.shape[-2]
    targets = torch.arange(n_regions, device=parents.device)[:, None]
    places = (parents >= n_regions) * n_regions**2 + parents % n_regions * n_regions + targets
    flat = weights.new_zeros(*weights.shape[:-2], 2 * n_regions**2)
    return flat.scatter_add(-1, places.flatten(-2), (weights * (parents >= 0)).flatten(-2)).unflatten(-1, (2, -1))


def pad_stack(arrays: Sequence[np.ndarray], fill: int) -> np.ndarray:
    """Stack arrays whose sizes differ, as those of scans with their own structures do."""
    stack = np.full((len(arrays), *np.max([array.shape for array in arrays], axis=0)), fill, arrays[0].dtype)
    for padded, array in zip(stack, arrays, strict=True):
        padded[tuple(map(slice, array.shape))] = array
    return stack


@dataclass(frozen=True, eq=False)
class SolvedScans:
    """The work that labels do not touch, done once. Only the node features are dense."""

    connectivity: SVARDagConnectivity
    scans: Sequence[Scan]
    families: list[Families]
    nodes: Channel

    @classmethod
    def solve(cls, connectivity: SVARDagConnectivity, scans: list[Scan], device: torch.device) -> "SolvedScans":
        n_regions = connectivity.n_features_in_
        nodes = torch.empty(len(scans), n_regions**2, device=device)
        families = []
        results = connectivity._solve_each(scans, lambda scan, solution: (solution, connectivity._node_features(scan)))
        for index, (solution, features) in enumerate(results):
            families.append(solution)
            nodes[index] = to_tensor(features.ravel(), device)
        return cls(connectivity, scans, families, Channel(nodes, n_regions))

    def graphs(self, families: Sequence[Families]) -> GraphStack:
        """Return the graphs of these scans under the solved or refined `families`, without the unused entries."""
        structures = {id(family.parents): torch.from_numpy(family.parents).long() for family in families}
        n_regions, device = self.nodes.n_regions, self.nodes.values.device
        used = sum((edge_channels(torch.ones(parents.shape), parents) for parents in structures.values()), start=0)
        entries = [mask.nonzero().flatten() for mask in torch.as_tensor(used)]
        values = [torch.empty(len(families), len(places)) for places in entries]
        for scan, family in enumerate(families):
            dense = edge_channels(to_tensor(family.weights, "cpu"), structures[id(family.parents)])
            for channel, places in enumerate(entries):
                values[channel][scan] = dense[channel, places]
        edges = (Channel(v.to(device), n_regions, e.to(device)) for v, e in zip(values, entries, strict=True))
        return GraphStack([*edges, self.nodes])

    def pearson_graphs(self, scans: Iterable[int]) -> GraphStack:
        """Return some scans' graphs with Pearson's correlation in place of the DAG, and no lagged edges."""
        index = list(scans)
        nodes = self.nodes.values[index]
        pearson = torch.empty_like(nodes)
        for row, scan in zip(pearson, index, strict=True):
            row.copy_(torch.from_numpy(correlation(self.scans[scan].signals).ravel()))
        n_regions = self.nodes.n_regions
        no_edges = Channel(nodes[:, :0], n_regions, torch.arange(0, device=nodes.device))
        return GraphStack([Channel(pearson, n_regions), no_edges, Channel(nodes, n_regions)])
