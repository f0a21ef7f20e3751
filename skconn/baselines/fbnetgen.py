"""FBNetGen: a graph generated from the signals, trained together with its classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from skconn._utils.params import StrOptions
from skconn.baselines.base import Network, SignalBaseline
from skconn.baselines.bigru import RegionEncoder
from skconn.baselines.layers import NodeNorm, class_means, flat_head, perceptron
from skconn.data.scans import Scan
from skconn.numerics.covariance import correlation

SLOPE = 0.2


class FBNetGen(Network):
    def __init__(self, n_regions: int, n_classes: int, propagation: str) -> None:
        super().__init__()
        self.propagation = propagation
        self.memberships = nn.Sequential(RegionEncoder(), nn.Softmax(dim=-1))
        self.stages = nn.ModuleList(
            [
                nn.Sequential(*perceptron(n_regions, n_regions, n_regions, slope=SLOPE), NodeNorm(n_regions)),
                nn.Sequential(nn.Linear(n_regions, n_regions), nn.LeakyReLU(SLOPE), NodeNorm(n_regions)),
                nn.Sequential(
                    *perceptron(n_regions, 64, 8, slope=SLOPE), nn.LeakyReLU(SLOPE), nn.BatchNorm1d(n_regions)
                ),
            ]
        )
        self.head = flat_head(8 * n_regions, n_classes, slope=SLOPE)

    def propagate(self, memberships: Tensor, nodes: Tensor) -> Tensor:
        """Propagate over the graph ``memberships @ memberships.T``, without forming it."""
        if self.propagation == "neighbors":
            return memberships @ (memberships.mT @ nodes)
        return memberships @ memberships.sum(dim=1).unsqueeze(-1) * nodes

    def classify(self, memberships: Tensor, nodes: Tensor) -> Tensor:
        for stage in self.stages:
            nodes = stage(self.propagate(memberships, nodes))
        return self.head(nodes)

    def forward(self, signals: Tensor, profiles: Tensor) -> Tensor:
        return self.classify(self.memberships(signals), profiles)

    def loss(self, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        signals, profiles = inputs
        memberships = self.memberships(signals)
        classification = cross_entropy(self.classify(memberships, profiles), targets)
        return 2 * classification + graph_loss(memberships @ memberships.mT, targets)


def graph_loss(graphs: Tensor, targets: Tensor) -> Tensor:
    """Make non-negative graphs alike within a class, unlike between classes, and sparse."""
    edges = graphs.flatten(1)
    shares, means = class_means(edges, targets[:, targets.any(dim=0)])
    within = (shares * (edges.unsqueeze(1) - means).abs().mean(dim=-1)).sum()
    between = 1 - torch.pdist(means, p=1).mean() / edges.shape[1] if len(means) > 1 else 0
    return within + 2 * between + 1e-4 * edges.sum()


@dataclass(kw_only=True, eq=False, repr=False)
class FBNetGenClassifier(SignalBaseline):
    """FBNetGen (Kan et al. 2022): a GRU generates each scan's graph, over which its Pearson rows are classified.

    It takes scans.

    Parameters
    ----------
    propagation : {"degree", "neighbors"}, default="degree"
        The authors' code scales each node by its degree. Their paper sums over its neighbours.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, crop_length, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {
        **SignalBaseline._parameter_constraints,
        "propagation": [StrOptions({"degree", "neighbors"})],
    }
    _auto_steps = 300

    propagation: str = "degree"
    learning_rate: float = 1e-4

    def _other_inputs(self, scans: list[Scan]) -> tuple[np.ndarray, ...]:
        return (np.array([correlation(scan.signals) for scan in scans], dtype=np.float32),)

    def _build(self) -> FBNetGen:
        return FBNetGen(self.n_features_in_, len(self.classes_), self.propagation)
