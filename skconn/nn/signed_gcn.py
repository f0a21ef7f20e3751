"""The signed graph convolutional network of TBDS (Eq. 1-2), and its contrastive loss (Eq. 15)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from skconn.nn.random import Dropout

# In root-mean-square units of a batch-normalised embedding, where a typical scan lies 1 from a prototype.
MARGIN = 2.0


class Propagation:
    """Multiplication by D^-1/2 (I + A^T) D^-1/2 for non-negative A, without forming that matrix.

    Entry [i, j] means that i drives j, so j gathers from its column, and its degree is one plus that column's sum.
    """

    def __init__(self, adjacency: Tensor) -> None:
        self.adjacency = adjacency
        self.scale = (1 + adjacency.sum(dim=-2, keepdim=True)).rsqrt()

    def __call__(self, features: Tensor) -> Tensor:
        """Propagate features of shape (n_scans, width, n_regions)."""
        scaled = features * self.scale
        return torch.baddbmm(scaled, scaled, self.adjacency) * self.scale


class SignedConvolution(nn.Module):
    """Eq. 1: one weight matrix for each sign of edge."""

    def __init__(self, n_inputs: int, n_outputs: int, n_signs: int = 2) -> None:
        super().__init__()
        self.project = nn.Linear(n_inputs, n_signs * n_outputs, bias=False)

    def forward(self, nodes: Tensor, propagations: list[Propagation], shift: Tensor | None = None) -> Tensor:
        """Convolve `nodes` plus a `shift` that all scans share, which is cheaper to add after the projection."""
        projected = self.project(nodes) if shift is None else self.project(nodes) + self.project(shift)
        by_sign = projected.mT.chunk(len(propagations), dim=1)
        messages = [propagate(features) for propagate, features in zip(propagations, by_sign, strict=True)]
        return sum(messages[1:], messages[0]).relu().mT


class SignedGCN(nn.Module):
    """Signed convolutions, then all nodes' embeddings through batch normalisation and a perceptron.

    The adjacency is the sum of the edge channels, or a learned blend of `n_blended` of them. The blend's rows are then
    the node features too, as in section 2.4 of the affinity paper.
    """

    mean_graph: Tensor

    def __init__(
        self,
        n_regions: int,
        n_outputs: int,
        widths: Sequence[int],
        head_width: int,
        dropout: float,
        negative_edges: bool = True,
        n_blended: int = 0,
    ) -> None:
        super().__init__()
        self.negative_edges = negative_edges
        self.layers = nn.ModuleList(
            SignedConvolution(n_in, n_out, 1 + negative_edges) for n_in, n_out in pairwise((n_regions, *widths))
        )
        self.normalize = nn.BatchNorm1d(n_regions * widths[-1])
        self.head = nn.Sequential(
            Dropout(dropout),
            nn.Linear(n_regions * widths[-1], head_width),
            nn.ReLU(),
            nn.Linear(head_width, n_outputs),
        )
        self.blend = nn.Linear(n_blended, 1, bias=False) if n_blended else None
        self.register_buffer("mean_graph", torch.eye(n_regions)[None], persistent=False)

    def centre(self, mean_graph: Tensor) -> Self:
        """Let the identity replace this mean in the node features, where it would drown what sets a scan apart."""
        self.mean_graph = mean_graph
        return self

    def embed(self, *channels: Tensor) -> Tensor:
        """Return the concatenated and normalised embeddings of all nodes, a row a scan."""
        edges = channels[:-1] or channels
        if self.blend is None:
            adjacency, nodes, mean = sum(edges[1:], edges[0]), channels[-1], self.mean_graph[-1]
        else:
            adjacency = nodes = _weighted_sum(self.blend.weight[0], edges)
            mean = _weighted_sum(self.blend.weight[0], self.mean_graph[: len(edges)].unbind())
        shift: Tensor | None = torch.eye(len(mean), device=mean.device) - mean
        propagations = [Propagation(adjacency.relu())]
        if self.negative_edges:
            propagations.append(Propagation(propagations[0].adjacency - adjacency))
        for layer in self.layers:
            nodes, shift = layer(nodes, propagations, shift), None
        return self.normalize(nodes.flatten(1))

    def group_lasso(self) -> Tensor:
        """Sum the norms of the weights that read each node feature and each node, a penalty that selects a few."""
        by_feature = self.get_parameter("layers.0.project.weight")
        by_node = self.get_parameter("head.1.weight").unflatten(1, (by_feature.shape[1], -1))
        return by_feature.norm(dim=0).sum() + torch.linalg.vector_norm(by_node, dim=(0, 2)).sum()

    def forward(self, *channels: Tensor) -> Tensor:
        return self.head(self.embed(*channels))


def contrastive_loss(embeddings: Tensor, prototypes: Tensor, targets: Tensor) -> Tensor:
    """Pull each embedding toward its class's prototype, and push it a margin away from the others'."""
    distances = torch.linalg.vector_norm(embeddings[:, None] - prototypes, dim=-1) / embeddings.shape[-1] ** 0.5
    own = torch.nn.functional.one_hot(targets, len(prototypes)).bool()
    return torch.where(own, distances.square(), (MARGIN - distances).relu().square() / (len(prototypes) - 1)).sum(
        dim=-1
    )


def _weighted_sum(weights: Tensor, channels: Sequence[Tensor]) -> Tensor:
    """Add in place, since stacking a batch's channels would take longer than the whole network."""
    total = torch.zeros_like(channels[0])
    for weight, channel in zip(weights, channels, strict=True):
        total.addcmul_(channel, weight)
    return total
