"""BrainGNN: a kernel for each region, and pooling that selects regions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid

from skconn._utils.params import NON_NEGATIVE
from skconn.baselines.base import GraphBaseline, Network
from skconn.baselines.layers import DENSITY, class_means, strongest_edges, with_unit_diagonal
from skconn.nn.random import Dropout

N_BASES = 8
WIDTH = 32


class RegionConvolution(nn.Module):
    """A convolution in which each region sends through its own non-negative blend of shared kernels."""

    def __init__(self, n_regions: int, n_inputs: int) -> None:
        super().__init__()
        self.memberships = nn.Parameter(nn.init.uniform_(torch.empty(n_regions, N_BASES), -0.1, 0.1))
        self.kernels = nn.Linear(n_inputs, (1 + N_BASES) * WIDTH, bias=False)
        self.bias = nn.Parameter(torch.zeros(WIDTH))

    def forward(self, edges: Tensor, nodes: Tensor, regions: Tensor) -> Tensor:
        blend = nn.functional.pad(self.memberships.relu(), (1, 0), value=1)[regions]
        messages = (blend.unsqueeze(-1) * self.kernels(nodes).unflatten(-1, (-1, WIDTH))).sum(dim=-2)
        edges = with_unit_diagonal(edges)
        return edges.masked_fill(edges == 0, -torch.inf).softmax(dim=-1) @ messages + self.bias


class BrainGNN(Network):
    def __init__(self, n_regions: int, n_classes: int, penalty: float) -> None:
        super().__init__()
        self.penalty = penalty
        self.convolutions = nn.ModuleList(RegionConvolution(n_regions, n_inputs) for n_inputs in (n_regions, WIDTH))
        self.directions = nn.Parameter(nn.init.normal_(torch.empty(2, WIDTH)))
        self.head = nn.Sequential(*_hidden(4 * WIDTH, 32), *_hidden(32, 512), nn.Linear(512, n_classes))

    def pool(self, edges: Tensor, nodes: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return both blocks' readouts, and each block's scores of nodes before the sigmoid."""
        regions = torch.arange(nodes.shape[1], device=nodes.device).expand(len(nodes), -1)
        scans = torch.arange(len(nodes), device=nodes.device).unsqueeze(1)
        readouts, all_scores = [], []
        for convolution, direction in zip(self.convolutions, self.directions, strict=True):
            nodes = convolution(edges, nodes, regions)
            scores = nodes @ (direction / direction.norm())
            kept = scores.argsort(dim=1, descending=True, stable=True)[:, : (scores.shape[1] + 1) // 2]
            nodes, regions = (nodes * scores.sigmoid().unsqueeze(-1))[scans, kept], regions[scans, kept]
            edges = with_unit_diagonal(edges[scans, kept].take_along_dim(kept.unsqueeze(1), dim=2))
            edges = edges @ edges
            readouts += [nodes.amax(dim=1), nodes.mean(dim=1)]
            all_scores.append(scores)
        return torch.cat(readouts, dim=1), all_scores

    def forward(self, edges: Tensor, nodes: Tensor) -> Tensor:
        return self.head(self.pool(edges, nodes)[0])

    def loss(self, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        readout, (first, second) = self.pool(*inputs)
        pooling = selection_loss(first) + selection_loss(second) + consistency_loss(first.sigmoid(), targets)
        return cross_entropy(self.head(readout), targets) + self.penalty * pooling


def selection_loss(scores: Tensor) -> Tensor:
    """Push the kept half of the nodes' scores toward one after the sigmoid, and the other half toward zero."""
    ranked = scores.sort(dim=1, descending=True).values
    half = (ranked.shape[1] + 1) // 2
    return -logsigmoid(ranked[:, :half]).mean() - logsigmoid(-ranked[:, -half:]).mean()


def consistency_loss(scores: Tensor, targets: Tensor) -> Tensor:
    """Sum, over classes, the mean squared distance of scans' scores from their class's mean."""
    shares, means = class_means(scores, targets)
    return (shares * (scores.unsqueeze(1) - means).square().sum(dim=-1)).sum()


def _hidden(n_inputs: int, n_outputs: int) -> list[nn.Module]:
    return [nn.Linear(n_inputs, n_outputs), nn.ReLU(), nn.BatchNorm1d(n_outputs), Dropout(0.5)]


@dataclass(kw_only=True, eq=False, repr=False)
class BrainGNNClassifier(GraphBaseline):
    """BrainGNN (Li et al. 2021): region-aware convolutions, each followed by keeping the best half of the regions.

    It is meant for the graphs of ``FunctionalConnectivity("partial correlation")``.

    Parameters
    ----------
    density : float, default=0.1
        The share of each graph's edges that is kept, by magnitude.
    pooling_penalty : float, default=0.1
        The weight of the losses that make the choice of regions sharp, and alike within a class.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {
        **GraphBaseline._parameter_constraints,
        "density": DENSITY,
        "pooling_penalty": NON_NEGATIVE,
    }

    density: float = 0.1
    pooling_penalty: float = 0.1
    fisher: bool = True

    def _inputs(self, edges: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        return np.abs([strongest_edges(graph, self.density) for graph in edges]), nodes

    def _build(self) -> BrainGNN:
        return BrainGNN(self.n_features_in_, len(self.classes_), self.pooling_penalty)
