"""From a graph's channels to logits: signed networks beside a linear path."""

from collections.abc import Iterable, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from skconn.nn.signed_gcn import SignedGCN


class ChannelNetwork(nn.Module):
    """A signed GCN on the sum of the edge channels or, with `compress`, on a learned blend of them.

    The blend's rows are then the node features too, as in section 2.4 of the affinity paper.
    """

    mean_graph: Tensor

    def __init__(self, gcn: SignedGCN, n_channels: int, n_regions: int, compress: bool) -> None:
        super().__init__()
        self.gcn = gcn
        self.blend = nn.Linear(max(n_channels - 1, 1), 1, bias=False) if compress else None
        self.register_buffer("mean_graph", torch.zeros(n_channels, n_regions, n_regions))

    def embed(self, *channels: Tensor) -> Tensor:
        """Return the embedding of each graph.

        In the node features the identity replaces the cohort's mean, which would drown what sets a scan apart.
        """
        edges = channels[:-1] or channels
        if self.blend is None:
            adjacency, nodes, mean = sum(edges[1:], edges[0]), channels[-1], self.mean_graph[-1]
        else:
            adjacency = nodes = _weighted_sum(self.blend.weight[0], edges)
            mean = _weighted_sum(self.blend.weight[0], self.mean_graph[: len(edges)].unbind())
        return self.gcn.embed(adjacency, nodes, shift=torch.eye(len(mean), device=mean.device) - mean)

    def forward(self, *channels: Tensor) -> Tensor:
        return self.gcn.head(self.embed(*channels))


class GraphClassifier(nn.Module):
    """A linear map of all channels, plus the weighted mean of any networks."""

    coef: Tensor
    intercept: Tensor
    network_weight: Tensor
    mean_graph: Tensor

    def __init__(self, networks: Iterable[ChannelNetwork], n_classes: int, n_channels: int, n_regions: int) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)
        self.register_buffer("coef", torch.zeros(n_classes, n_channels, n_regions, n_regions))
        self.register_buffer("intercept", torch.zeros(n_classes))
        self.register_buffer("network_weight", torch.zeros(()))
        self.register_buffer("mean_graph", torch.zeros(n_channels, n_regions, n_regions))

    def logits_and_embeddings(self, *channels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the logits, and each network's embeddings."""
        channels = tuple(channel.to(self.coef.dtype) for channel in channels)
        logits = self.intercept
        for channel, coef in zip(channels, self.coef.unbind(1), strict=True):
            logits = torch.addmm(logits, channel.flatten(1), coef.flatten(1).T)
        networks = cast(Iterable[ChannelNetwork], self.networks)
        embeddings = [network.embed(*channels) for network in networks]
        for network, embedding in zip(networks, embeddings, strict=True):
            logits = logits + self.network_weight / len(self.networks) * network.gcn.head(embedding)
        return logits, embeddings

    def forward(self, *channels: Tensor) -> Tensor:
        return self.logits_and_embeddings(*channels)[0]


def _weighted_sum(weights: Tensor, channels: Sequence[Tensor]) -> Tensor:
    """Add in place, since stacking a batch's channels would take longer than the whole network."""
    total = torch.zeros_like(channels[0])
    for weight, channel in zip(weights, channels, strict=True):
        total.addcmul_(channel, weight)
    return total
