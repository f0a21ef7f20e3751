"""The signed graph convolutional network of TBDS (Eq. 1-2)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from skconn.nn.random import Dropout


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
    """Signed convolutions, then all nodes' embeddings through batch normalisation and a perceptron."""

    def __init__(
        self,
        n_regions: int,
        n_classes: int,
        widths: tuple[int, ...],
        head_width: int,
        dropout: float,
        negative_edges: bool = True,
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
            nn.Linear(head_width, n_classes),
        )

    def embed(self, adjacency: Tensor, nodes: Tensor, shift: Tensor | None = None) -> Tensor:
        """Return the concatenated and normalised embeddings of all nodes, a row a scan."""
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

    def forward(self, adjacency: Tensor, nodes: Tensor) -> Tensor:
        return self.head(self.embed(adjacency, nodes))
