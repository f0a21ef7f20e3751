"""The Brain Network Transformer: attention between connection profiles, and a clustering readout."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from skconn._utils.params import POSITIVE_COUNT
from skconn.baselines.base import GraphBaseline, Network
from skconn.baselines.layers import flat_head, perceptron, transformer

SLOPE = 0.01


class ClusterReadout(nn.Module):
    """Pool nodes softly into clusters, around frozen orthonormal centres."""

    centers: Tensor

    def __init__(self, n_clusters: int, width: int) -> None:
        super().__init__()
        self.register_buffer("centers", nn.init.orthogonal_(torch.empty(n_clusters, width)))

    def forward(self, nodes: Tensor) -> Tensor:
        return (nodes @ self.centers.T).square().softmax(dim=-1).mT @ nodes


class BNT(Network):
    def __init__(self, n_regions: int, n_classes: int, n_clusters: int, feedforward_width: int) -> None:
        super().__init__()
        width = n_regions + -n_regions % 4  # The four heads must divide it.
        n_clusters = min(n_clusters, n_regions)
        self.encoder = nn.Sequential(
            nn.ZeroPad1d((0, width - n_regions)), *transformer(2, width, feedforward_width, 0.1)
        )
        self.bottleneck = perceptron(n_regions * width, 32, 32, n_regions * width, slope=SLOPE)
        self.readout = ClusterReadout(n_clusters, width)
        self.head = nn.Sequential(nn.Linear(width, 8), nn.LeakyReLU(SLOPE), flat_head(8 * n_clusters, n_classes, SLOPE))

    def forward(self, nodes: Tensor) -> Tensor:
        tokens = self.encoder(nodes)
        return self.head(self.readout(self.bottleneck(tokens.flatten(1)).view_as(tokens)))


@dataclass(kw_only=True, eq=False, repr=False)
class BNTClassifier(GraphBaseline):
    """The Brain Network Transformer (Kan et al. 2022), whose tokens are each graph's node features.

    Parameters
    ----------
    n_clusters : int, default=100
        Clusters of the readout. There are never more than regions, since their centres are orthogonal.
    feedforward_width : int, default=256
        The published network has 1024.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {
        **GraphBaseline._parameter_constraints,
        "n_clusters": POSITIVE_COUNT,
        "feedforward_width": POSITIVE_COUNT,
    }
    _auto_steps = 300

    n_clusters: int = 100
    feedforward_width: int = 256
    learning_rate: float = 1e-4

    def _build(self) -> BNT:
        return BNT(self.n_features_in_, len(self.classes_), self.n_clusters, self.feedforward_width)
