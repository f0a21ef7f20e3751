"""The signed graph convolutional network of TBDS (Eq. 1-2), narrow or wide, and its contrastive loss (Eq. 15)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from skconn.nn.random import Dropout

# In root-mean-square units of an embedding, where a typical scan lies 1 from a prototype.
MARGIN = 2.0
HEAD_WIDTH = 32
# Of a wide layer's first messages, beside the features that they are added to.
_MESSAGE_SIZE = 0.15
# Adam's steps have one size, so a wide network's blend is stored small in order to learn fast.
_BLEND_SIZE = 0.1
_ROUNDING = 1e-7


def propagation(adjacency: Tensor) -> Tensor:
    """Return D^-1/2 (I + A^T) D^-1/2 for non-negative A.

    Entry [i, j] means that i drives j, so j gathers from its column, and its degree is one plus that column's sum.
    """
    scale = (1 + adjacency.sum(dim=-2, keepdim=True)).rsqrt()
    scaled = (adjacency * scale).mul_(scale.mT)
    scaled.diagonal(dim1=-2, dim2=-1).add_(scale[..., 0, :].square())
    return scaled.mT


class SignedConvolution(nn.Module):
    """Eq. 1 before its ReLU: one weight matrix for each sign of edge."""

    def __init__(self, n_inputs: int, n_outputs: int, n_signs: int = 2) -> None:
        super().__init__()
        self.project = nn.Linear(n_inputs, n_signs * n_outputs, bias=False)

    def forward(
        self, nodes: Tensor, propagations: list[Tensor], codes: Tensor | None = None, base: Tensor | None = None
    ) -> Tensor:
        """Return `base` plus the messages. A node adds its row of `codes`, which all scans share, to what it sends."""
        sent = self.project(nodes) if codes is None else self.project(nodes).add_(codes)
        total = nodes.new_zeros(()) if base is None else base
        for matrix, features in zip(propagations, sent.chunk(len(propagations), dim=-1), strict=True):
            total = torch.baddbmm(total, matrix, features)
        return total


class SignedNetwork(nn.Module):
    """Signed convolutions, and a head on all nodes' embeddings. It takes a tensor for each channel, then each view.

    The adjacency is the sum of the edge channels, or a learned blend of `n_blended` of them. The blend's rows are then
    the node features too, as in section 2.4 of the affinity paper.
    """

    head: nn.Module

    def __init__(self, widths: Sequence[int], negative_edges: bool, n_blended: int) -> None:
        super().__init__()
        self.n_signs = 1 + negative_edges
        self.layers = nn.ModuleList(SignedConvolution(n_in, n_out, self.n_signs) for n_in, n_out in pairwise(widths))
        self.blend = nn.Linear(n_blended, 1, bias=False) if n_blended else None
        self.means: Sequence[Tensor] = ()

    def centre(self, means: Sequence[Tensor]) -> Self:
        """Take each input's cohort mean, which would drown what sets a scan apart."""
        self.means = means
        return self

    def embed(self, *inputs: Tensor) -> Tensor:
        """Return the concatenated embeddings of all nodes, of about unit variance, a row a scan."""
        raise NotImplementedError

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.head(self.embed(*inputs))

    def _graph(self, channels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the adjacency and the node features."""
        edges = channels[:-1] or channels
        if self.blend is None:
            return sum(edges[1:], edges[0]), channels[-1]
        # Add in place, since stacking a batch's channels would take longer than the whole network.
        blended = torch.zeros_like(edges[0])
        for weight, channel in zip(self.blend.weight[0], edges, strict=True):
            blended.addcmul_(channel, weight)
        return blended, blended

    def _propagations(self, adjacency: Tensor) -> list[Tensor]:
        positive = adjacency.relu()
        return [propagation(positive), *([propagation(positive - adjacency)] if self.n_signs == 2 else [])]


class NarrowGCN(SignedNetwork):
    """Eq. 1-2, with batch normalisation and a perceptron. Under a group lasso, it finds interactions of a few edges."""

    def __init__(
        self,
        n_regions: int,
        n_outputs: int,
        widths: Sequence[int],
        dropout: float,
        negative_edges: bool = True,
        n_blended: int = 0,
    ) -> None:
        super().__init__((n_regions, *widths), negative_edges, n_blended)
        self.normalize = nn.BatchNorm1d(n_regions * widths[-1])
        self.head = nn.Sequential(
            Dropout(dropout),
            nn.Linear(n_regions * widths[-1], HEAD_WIDTH),
            nn.ReLU(),
            nn.Linear(HEAD_WIDTH, n_outputs),
        )

    def embed(self, *inputs: Tensor) -> Tensor:
        (adjacency, nodes), mean = self._graph(inputs), self._graph(self.means)[1]
        propagations = self._propagations(adjacency)
        # The identity takes the place of the mean.
        codes = self.get_submodule("layers.0.project")(torch.eye(len(mean), device=mean.device) - mean)
        for layer in self.layers:
            nodes, codes = layer(nodes, propagations, codes).relu(), None
        return self.normalize(nodes.flatten(1))

    def group_lasso(self) -> Tensor:
        """Sum the norms of the weights that read each node feature and each node, a penalty that selects a few."""
        by_feature = self.get_parameter("layers.0.project.weight")
        by_node = self.get_parameter("head.1.weight").unflatten(1, (by_feature.shape[1], -1))
        return by_feature.norm(dim=0).sum() + torch.linalg.vector_norm(by_node, dim=(0, 2)).sum()


class WideGCN(SignedNetwork):
    """Residual layers of Eq. 1 under a linear head, for effects that are spread thinly over many edges.

    A few hundred labels cannot tell which few features of a node to keep, so this network starts by keeping nearly all:
    an orthogonal projection, weak messages, and a ReLU that bends one standard deviation below the mean. Each node also
    sends a code of its own, by which its neighbours read the weights of their edges. `prepare` must precede training.
    """

    head: LinearHead
    projection: Tensor
    mean_propagations: Tensor
    code_gain: Tensor
    wiring: (
        Tensor  # masks of the edges that are removed, and of those that are added with their weight in the last view
    )

    def __init__(
        self,
        n_regions: int,
        n_outputs: int,
        widths: Sequence[int],
        dropout: float,
        negative_edges: bool = True,
        n_blended: int = 0,
        view_widths: Sequence[int] = (),
        rewired: bool = False,
    ) -> None:
        width = widths[0]
        super().__init__((width, *widths), negative_edges, n_blended)
        self.n_views = len(view_widths)
        for weight in self.layers.parameters():
            nn.init.normal_(weight, std=_MESSAGE_SIZE / width**0.5)
        self.codes = nn.Parameter(nn.init.normal_(torch.empty(n_regions, self.n_signs * width), std=width**-0.5))
        self.head = LinearHead(n_regions * width, n_outputs, dropout)
        self.register_buffer("projection", torch.zeros(n_regions + sum(view_widths), width))
        self.register_buffer("mean_propagations", torch.zeros(self.n_signs, n_regions, n_regions))
        self.register_buffer("wiring", torch.zeros(2 * rewired, n_regions, n_regions, dtype=torch.bool))
        self.register_buffer("code_gain", torch.zeros(()))

    @torch.no_grad()
    def prepare(self, inputs: Sequence[Tensor], shares: Sequence[float], generator: torch.Generator) -> None:
        """Scale the network to a sample of inputs, without labels.

        `shares` are the variances to give the edges, the node features and each view.
        """
        if self.blend is not None:  # Channels that mirror each other must not cancel.
            *edges, nodes = (channel - mean for channel, mean in zip(inputs, self.means, strict=True))
            signs = torch.stack([1 - 2.0 * ((edge * nodes).sum() < 0) for edge in edges or [nodes]])
            self.blend.weight.copy_(signs * _BLEND_SIZE / len(signs))
        adjacency, blocks = self._read(inputs)
        gains = [
            _gain(block, share / block.shape[-1]).expand(block.shape[-1])
            for block, share in zip(blocks, shares[1:], strict=True)
        ]
        rows = torch.cat(blocks, dim=-1).flatten(0, 1) * torch.cat(gains)
        width = self.projection.shape[1]
        axes = torch.linalg.eigh((rows.T @ rows).cpu().double())[1][:, -width:].float()
        rotation = nn.init.orthogonal_(torch.empty(axes.shape[1], width), generator=generator)
        projection = (axes @ rotation).to(rows.device)
        self.projection = torch.cat(gains)[:, None] * projection * _gain(rows @ projection, 1)
        if self.blend is None:  # A blend's edges are among the features already, and need no codes.
            propagations = torch.stack(self._propagations(adjacency))
            self.mean_propagations = propagations.mean(dim=1)
            self.code_gain = _gain(self._gather_codes(propagations - self.mean_propagations[:, None]), shares[0])

    def embed(self, *inputs: Tensor) -> Tensor:
        adjacency, blocks = self._read(inputs)
        propagations, nodes = self._propagations(adjacency), torch.cat(blocks, dim=-1) @ self.projection
        codes, base = self.code_gain * self.codes, nodes - self.code_gain * self._gather_codes(self.mean_propagations)
        for layer in self.layers:
            nodes = base = layer(nodes, propagations, codes if layer is self.layers[0] else None, base).clamp(min=-1)
        return nodes.flatten(1)

    def _read(self, inputs: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the adjacency, and the centred blocks of node features."""
        n_channels = len(self.means) - self.n_views
        adjacency, nodes = self._graph(inputs[: len(inputs) - self.n_views])
        views = zip(inputs[len(inputs) - self.n_views :], self.means[n_channels:], strict=True)
        centred = [(view - mean).view(*nodes.shape[:2], -1) for view, mean in views]
        if self.blend is not None:
            adjacency = adjacency / _BLEND_SIZE
        if len(self.wiring):
            removed, added = self.wiring
            adjacency = adjacency * ~removed + (inputs[-1] * added if added.any() else 0)
        return adjacency, [nodes - self._graph(self.means[:n_channels])[1], *centred]

    def _gather_codes(self, propagations: Tensor) -> Tensor:
        """Return the sum of the codes that reach each node, through a matrix or a stack of them for each sign."""
        return torch.einsum("s...ij,jsw->...iw", propagations, self.codes.unflatten(1, (self.n_signs, -1)))


class LinearHead(nn.Module):
    """An affine map whose weights are of unit norm for outputs of unit size, however wide the embedding."""

    def __init__(self, n_inputs: int, n_outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout, self.gain = Dropout(dropout), n_inputs**-0.5
        self.weight, self.bias = nn.Parameter(torch.zeros(n_outputs, n_inputs)), nn.Parameter(torch.zeros(n_outputs))

    @torch.no_grad()
    def assign(self, coef: Tensor, intercept: Tensor) -> None:
        self.weight.copy_(coef / self.gain)
        self.bias.copy_(intercept)

    def forward(self, embeddings: Tensor) -> Tensor:
        return torch.addmm(self.bias, self.dropout(embeddings), self.weight.T, alpha=self.gain)


def contrastive_loss(embeddings: Tensor, prototypes: Tensor, targets: Tensor) -> Tensor:
    """Pull each embedding toward its class's prototype, and push it a margin away from the others'."""
    distances = torch.linalg.vector_norm(embeddings[:, None] - prototypes, dim=-1) / embeddings.shape[-1] ** 0.5
    own = torch.nn.functional.one_hot(targets, len(prototypes)).bool()
    return torch.where(own, distances.square(), (MARGIN - distances).relu().square() / (len(prototypes) - 1)).sum(
        dim=-1
    )


def _gain(values: Tensor, variance: float) -> Tensor:
    """Return the factor that gives centred values this variance, or zero if they hold nothing but rounding."""
    spread = values.square().mean().sqrt()
    return torch.where(spread > _ROUNDING, variance**0.5 / spread, 0)
