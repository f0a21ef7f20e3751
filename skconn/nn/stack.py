"""A cohort's graphs on a device, with sparse channels kept sparse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor

from skconn.nn.runtime import to_tensor

_ROWS_A_BLOCK, _COLUMNS_A_BLOCK = 256, 2048


@dataclass(frozen=True, eq=False)
class Channel:
    """One channel of all scans' graphs: a row of `values` a scan, and which flat `entries` they are, if not all."""

    values: Tensor
    n_regions: int
    entries: Tensor | None = None

    def expand(self, rows: Tensor) -> Tensor:
        """Return rows laid out like `values` as dense (n_regions, n_regions) matrices."""
        if self.entries is not None:
            rows = rows.new_zeros(*rows.shape[:-1], self.n_regions**2).index_copy_(-1, self.entries, rows)
        return rows.unflatten(-1, (self.n_regions, self.n_regions))

    @cached_property
    def mean(self) -> Tensor:
        return self.values.mean(dim=0)

    @cached_property
    def varies(self) -> Tensor:
        return self.values.amax(dim=0) > self.values.amin(dim=0)

    @cached_property
    def gram(self) -> Tensor:
        """Inner products between the scans' centred values. Only the lower triangle is multiplied out."""
        gram = self.values.new_zeros(len(self.values), len(self.values))
        for columns in self.varies.nonzero().flatten().split(_COLUMNS_A_BLOCK):
            block = self.values.index_select(1, columns).sub_(self.mean[columns])
            for rows in gen_batches(len(block), _ROWS_A_BLOCK):
                gram[rows, : rows.stop].addmm_(block[rows], block[: rows.stop].T)
        return gram.tril_().add_(gram.tril(-1).T)


@dataclass(frozen=True, eq=False)
class GraphStack:
    """Edge channels, then the node features. Indexing by scans gives a dense batch of each channel."""

    channels: Sequence[Channel]

    @classmethod
    def from_array(cls, graphs: np.ndarray, device: torch.device | str) -> "GraphStack":
        """Wrap an array of shape (n_scans, n_channels, n_regions, n_regions); on the CPU, without a copy."""
        return cls([Channel(values, graphs.shape[-1]) for values in to_tensor(graphs, device).flatten(2).unbind(1)])

    def __len__(self) -> int:
        return len(self.channels[0].values)

    def __getitem__(self, scans: np.ndarray) -> tuple[Tensor, ...]:
        index = torch.as_tensor(scans, device=self.channels[0].values.device)
        return tuple(channel.expand(channel.values.index_select(0, index)) for channel in self.channels)

    def mean(self) -> Tensor:
        """Return the cohort's mean graph."""
        return torch.stack([channel.expand(channel.mean) for channel in self.channels])

    def entries(self, flat_indices: Tensor) -> Tensor:
        """Return some entries of every scan's graph, given their indices in the flattened graph."""
        places = [channel.expand(torch.arange(channel.values.shape[1]).to(flat_indices)) for channel in self.channels]
        columns = torch.stack(places).flatten()[flat_indices]
        owners = flat_indices // places[0].numel()
        values = self.channels[0].values.new_empty(len(self), len(flat_indices))
        for index, channel in enumerate(self.channels):
            values[:, owners == index] = channel.values[:, columns[owners == index]]
        return values

    def with_edges_summed(self) -> "GraphStack":
        """Return a stack whose one edge channel is the sum of these, so that a batch need not add them again."""
        *edges, nodes = self.channels
        if len(edges) < 2:
            return self
        used = torch.stack([edge.expand(torch.ones_like(edge.mean)) for edge in edges]).any(dim=0)
        entries = used.flatten().nonzero().flatten()
        values = nodes.values.new_zeros(len(self), len(entries))
        for edge in edges:
            if edge.entries is None:
                values += edge.values
            else:
                values.index_add_(1, torch.searchsorted(entries, edge.entries), edge.values)
        is_dense = len(entries) == nodes.n_regions**2
        return GraphStack([Channel(values, nodes.n_regions, None if is_dense else entries), nodes])

    def subset(self, scans: np.ndarray) -> "GraphStack":
        """Return a copy of some scans' graphs."""
        return GraphStack([Channel(part.values[scans], part.n_regions, part.entries) for part in self.channels])
