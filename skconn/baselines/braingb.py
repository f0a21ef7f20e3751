"""BrainGB: messages that concatenate both nodes and their edge, on the complete graph."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from skconn.baselines.base import GraphBaseline, Network
from skconn.baselines.layers import NodeNorm, flat_head, normalize, with_unit_diagonal

WIDTH = 256
SLOPE = 0.2


class MessageLayer(nn.Module):
    """Sum the messages ``message([z_i, z_j, edge_ij])`` over all j, then apply an affine layer.

    Every step is affine, so the weights are multiplied first, and the sum needs only each node's total edge weight.
    """

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.project = nn.Linear(n_inputs, WIDTH, bias=False)
        self.message = nn.Linear(2 * WIDTH + 1, WIDTH)
        self.output = nn.Linear(WIDTH, n_outputs)

    def forward(self, strengths: Tensor, nodes: Tensor) -> Tensor:
        n_regions = nodes.shape[1]
        to_receiver, to_sender, to_edge = (self.output.weight @ self.message.weight).split(WIDTH, dim=1)
        own = linear(nodes, n_regions * to_receiver @ self.project.weight, self.output(n_regions * self.message.bias))
        shared = linear(self.project(nodes.sum(dim=1, keepdim=True)), to_sender)
        return own + shared + linear(strengths, to_edge)


class BrainGB(Network):
    def __init__(self, n_regions: int, n_classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([MessageLayer(n_regions, WIDTH), MessageLayer(WIDTH, 64)])
        self.between = nn.Sequential(nn.LeakyReLU(SLOPE), NodeNorm(WIDTH))
        self.after = nn.Sequential(nn.LeakyReLU(SLOPE), nn.Linear(64, 8), nn.LeakyReLU(SLOPE), NodeNorm(8))
        self.head = flat_head(8 * n_regions, n_classes, slope=SLOPE)

    def forward(self, strengths: Tensor, nodes: Tensor) -> Tensor:
        nodes = self.between(self.layers[0](strengths, nodes))
        return self.head(self.after(self.layers[1](strengths, nodes)))


@dataclass(kw_only=True, eq=False, repr=False)
class BrainGBClassifier(GraphBaseline):
    """BrainGB (Cui et al. 2022), with edge-node concatenation messages and concatenation pooling.

    Parameters
    ----------
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    learning_rate: float = 1e-4
    mixup: bool = True

    def _inputs(self, edges: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        weights = normalize(with_unit_diagonal(torch.from_numpy(np.abs(edges))))
        return weights.sum(dim=-1, keepdim=True).numpy(), nodes

    def _build(self) -> BrainGB:
        return BrainGB(self.n_features_in_, len(self.classes_))
