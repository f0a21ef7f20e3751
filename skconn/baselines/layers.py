"""Layers and graph operations that several baselines use."""

from itertools import pairwise
from numbers import Real

import numpy as np
import torch
from torch import Tensor, nn

from skconn._utils.params import Interval
from skconn.nn.random import Dropout

DENSITY = [Interval(Real, 0, 1, closed="right")]


class NodeNorm(nn.BatchNorm1d):
    """Batch normalisation of the last axis, over all scans and nodes."""

    def forward(self, nodes: Tensor) -> Tensor:
        return super().forward(nodes.flatten(0, -2)).view_as(nodes)


def perceptron(*widths: int, slope: float = 0.0, dropout: float = 0.0) -> nn.Sequential:
    """Return affine layers through `widths`, with a leaky ReLU and dropout between them."""
    layers: list[nn.Module] = []
    for n_inputs, n_outputs in pairwise(widths):
        layers += [nn.Linear(n_inputs, n_outputs), nn.LeakyReLU(slope), Dropout(dropout)]
    return nn.Sequential(*layers[:-2])


def flat_head(n_inputs: int, n_classes: int, slope: float = 0.0, dropout: float = 0.0) -> nn.Sequential:
    """Return the perceptron that most of the papers put on the concatenated embeddings of all nodes."""
    return nn.Sequential(nn.Flatten(), *perceptron(n_inputs, 256, 32, n_classes, slope=slope, dropout=dropout))


def initialize_he(module: nn.Module) -> None:
    """Draw weights that keep a signal's variance. In a deep stack without normalisation, torch's let it fade."""
    for name, parameter in module.named_parameters():
        if "bias" in name:
            nn.init.zeros_(parameter)
        else:
            nn.init.kaiming_uniform_(parameter)


def transformer(n_layers: int, width: int, feedforward_width: int, dropout: float) -> nn.Sequential:
    """Return post-norm encoder layers of four heads, with private dropout everywhere but on the attention weights."""
    layers = [nn.TransformerEncoderLayer(width, 4, feedforward_width, 0.0, batch_first=True) for _ in range(n_layers)]
    for layer in layers:
        for name in ("dropout", "dropout1", "dropout2"):
            setattr(layer, name, Dropout(dropout))
    return nn.Sequential(*layers)


def normalize(adjacency: Tensor) -> Tensor:
    """Return D^-1/2 A D^-1/2 for non-negative A, with zeros for isolated nodes."""
    scale = adjacency.sum(dim=-1).clamp_min(1e-12).rsqrt()
    return scale.unsqueeze(-1) * adjacency * scale.unsqueeze(-2)


def with_unit_diagonal(adjacency: Tensor) -> Tensor:
    """Return the adjacency with self-loops of weight one."""
    return adjacency.masked_fill(torch.eye(adjacency.shape[-1], dtype=torch.bool, device=adjacency.device), 1)


def strongest_edges(adjacency: np.ndarray, density: float) -> np.ndarray:
    """Return one graph with zeros on its diagonal and outside the share `density` of edges of largest magnitude."""
    between = ~np.eye(len(adjacency), dtype=bool)
    magnitudes = np.abs(adjacency)
    return adjacency * (between & (magnitudes >= np.quantile(magnitudes[between], 1 - density, method="lower")))


def class_means(values: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Return each scan's share of each class in a batch, and each class's mean row. Absent classes get zeros."""
    shares = targets / targets.sum(dim=0).clamp_min(1e-12)
    return shares, shares.T @ values
