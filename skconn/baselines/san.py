"""The spectral attention network: a transformer that knows the graph through its Laplacian's eigenvectors."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from skconn._utils.params import POSITIVE_COUNT
from skconn.baselines.base import GraphBaseline, Network
from skconn.baselines.layers import DENSITY, NodeNorm, normalize, perceptron, strongest_edges, transformer
from skconn.nn.random import Stochastic

N_EIGENPAIRS = 10
CODE_WIDTH = 16
WIDTH = 64
N_HEADS = 4
NON_EDGE_WEIGHT = 1e-6


def eigenpairs(edges: np.ndarray) -> np.ndarray:
    """Return (eigenvalue, entry of its eigenvector) for each node and each of a graph's lowest Laplacian modes."""
    linked = torch.from_numpy((edges != 0) | (edges.T != 0)).double()
    values, vectors = np.linalg.eigh(np.eye(len(edges)) - normalize(linked).numpy())
    entries = vectors[:, :N_EIGENPAIRS]
    entries = entries / np.linalg.norm(entries, axis=1, keepdims=True).clip(1e-6)
    return np.stack(np.broadcast_arrays(values[:N_EIGENPAIRS], entries), axis=-1)


class SpectralCode(Stochastic):
    """A node's position, learned from its eigenpairs. Their signs are arbitrary, so training flips them at random."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(2, CODE_WIDTH), *transformer(1, CODE_WIDTH, 2 * CODE_WIDTH, 0.0))

    def forward(self, pairs: Tensor) -> Tensor:
        if self.training:
            values, entries = pairs.unbind(dim=-1)
            flips = torch.randint(2, entries[:, :1].shape, generator=self.generator, device=pairs.device)
            pairs = torch.stack([values, entries * (2 * flips - 1)], dim=-1)
        return self.encoder(pairs.flatten(0, 1)).sum(dim=1).unflatten(0, pairs.shape[:2])


class AttentionBlock(nn.Module):
    """Attention over all other nodes, with one set of queries and keys for edges and another for non-edges."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(WIDTH, 5 * WIDTH, bias=False)
        # An edge's code is slope * weight + intercept, so that no array holds a code for each edge.
        self.slope = nn.Parameter(nn.init.normal_(torch.empty(N_HEADS, 1, WIDTH // N_HEADS)))
        self.intercept = nn.Parameter(torch.ones(N_HEADS, 1, WIDTH // N_HEADS))
        self.output = nn.Linear(WIDTH, WIDTH)
        self.feedforward = perceptron(WIDTH, 2 * WIDTH, WIDTH)
        self.norms = nn.ModuleList([NodeNorm(WIDTH), NodeNorm(WIDTH)])

    def attend(self, edges: Tensor, nodes: Tensor) -> Tensor:
        projected = self.project(nodes).unflatten(-1, (5, N_HEADS, -1)).permute(2, 0, 3, 1, 4).contiguous()
        queries, keys, far_queries, far_keys, values = projected
        scale = queries.shape[-1] ** -0.5
        edges = edges.unsqueeze(1)
        linked = edges.sign().abs()
        scores = (queries * (scale * self.slope)) @ keys.mT * edges
        scores = scores.addcmul((queries * (scale * self.intercept)) @ keys.mT, linked)
        scores = scores.addcmul((far_queries * scale) @ far_keys.mT, 1 - linked)
        prior = math.log(NON_EDGE_WEIGHT) * (1 - linked)
        prior.diagonal(dim1=-2, dim2=-1).fill_(-torch.inf)
        return ((nn.functional.hardtanh(scores, -5, 5) + prior).softmax(dim=-1) @ values).transpose(1, 2).flatten(2)

    def forward(self, edges: Tensor, nodes: Tensor) -> Tensor:
        nodes = self.norms[0](nodes + self.output(self.attend(edges, nodes)))
        return self.norms[1](nodes + self.feedforward(nodes))


class SAN(Network):
    def __init__(self, n_regions: int, n_classes: int, n_layers: int) -> None:
        super().__init__()
        self.embed = nn.Linear(n_regions, WIDTH - CODE_WIDTH)
        self.code = SpectralCode()
        self.blocks = nn.ModuleList(AttentionBlock() for _ in range(n_layers))
        self.head = perceptron(WIDTH, 32, 16, n_classes)

    def forward(self, edges: Tensor, nodes: Tensor, pairs: Tensor) -> Tensor:
        nodes = torch.cat([self.embed(nodes), self.code(pairs)], dim=-1)
        for block in self.blocks:
            nodes = block(edges, nodes)
        return self.head(nodes.mean(dim=1))


@dataclass(kw_only=True, eq=False, repr=False)
class SANClassifier(GraphBaseline):
    """The spectral attention network (Kreuzer et al. 2021), on each graph's strongest edges.

    Parameters
    ----------
    n_layers : int, default=2
    density : float, default=0.1
        The share of each graph's edges that is kept, by magnitude.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {**GraphBaseline._parameter_constraints, "n_layers": POSITIVE_COUNT, "density": DENSITY}
    _auto_steps = 300

    n_layers: int = 2
    density: float = 0.1

    def _inputs(self, edges: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        kept = np.array([strongest_edges(graph, self.density) for graph in edges])
        return kept, nodes, np.array([eigenpairs(graph) for graph in kept])

    def _build(self) -> SAN:
        return SAN(self.n_features_in_, len(self.classes_), self.n_layers)
