"""BrainNetCNN: cross-shaped filters on a connectivity matrix."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu_

from skconn._utils.params import POSITIVE_COUNT
from skconn.baselines.base import GraphBaseline, Network
from skconn.baselines.layers import perceptron

SLOPE = 0.33


class EdgeToEdge(nn.Module):
    """Give edge (i, j) a filter of row i plus a filter of column j, then a leaky ReLU.

    Edges have the shape (n_scans, n_regions, n_channels, n_regions), in which neither filter needs a copy.
    """

    def __init__(self, n_regions: int, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.row = nn.Linear(n_inputs * n_regions, n_outputs)
        self.column = nn.Linear(n_regions * n_inputs, n_outputs, bias=False)

    def forward(self, edges: Tensor) -> Tensor:
        rows = self.row(edges.flatten(2))
        columns = torch.bmm(self.column.weight.expand(len(edges), -1, -1), edges.flatten(1, 2))
        return leaky_relu_(rows.unsqueeze(3) + columns.unsqueeze(1), SLOPE)


def edges_to_nodes(n_regions: int, first: int, second: int, n_outputs: int) -> nn.Sequential:
    """Return two edge-to-edge layers and an edge-to-node layer, from matrices to `n_outputs` features a node."""
    return nn.Sequential(
        nn.Unflatten(2, (1, n_regions)),
        EdgeToEdge(n_regions, 1, first),
        EdgeToEdge(n_regions, first, second),
        nn.Flatten(2),
        nn.Linear(second * n_regions, n_outputs),
        nn.LeakyReLU(SLOPE),
    )


class BrainNetCNN(Network):
    def __init__(self, n_regions: int, n_classes: int, width: int) -> None:
        super().__init__()
        self.encoder = edges_to_nodes(n_regions, width, 2 * width, 1)
        self.head = perceptron(n_regions, 256, 128, 30, n_classes, slope=SLOPE, dropout=0.5)

    def forward(self, edges: Tensor) -> Tensor:
        return self.head(self.encoder(edges).flatten(1))


@dataclass(kw_only=True, eq=False, repr=False)
class BrainNetCNNClassifier(GraphBaseline):
    """BrainNetCNN (Kawahara et al. 2017): edge-to-edge, edge-to-node and node-to-graph filters on each graph.

    Parameters
    ----------
    width : int, default=4
        Channels of the first edge-to-edge layer; the second has twice as many. The published network has 32.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {**GraphBaseline._parameter_constraints, "width": POSITIVE_COUNT}

    width: int = 4

    def _inputs(self, edges: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        return (edges,)

    def _build(self) -> BrainNetCNN:
        return BrainNetCNN(self.n_features_in_, len(self.classes_), self.width)
