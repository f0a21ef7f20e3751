"""LDS: a distribution over graphs, learned by differentiating a held-out loss through training steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import cross_entropy

from skconn._utils.params import NON_NEGATIVE, POSITIVE_COUNT
from skconn.baselines.base import Batches, GraphBaseline, Network
from skconn.baselines.layers import DENSITY, flat_head, normalize, strongest_edges, with_unit_diagonal
from skconn.data.subjects import inner_folds
from skconn.data.targets import Targets
from skconn.nn.random import Dropout
from skconn.nn.runtime import initialize, to_tensor
from skconn.nn.training import train

N_GRAPHS = 16
UNROLLED_RATE = 0.05
Batch = tuple[Tensor, Tensor]


class LDS(Network):
    """A two-layer GCN on a graph whose edges are independent Bernoulli variables, shared by all scans."""

    probabilities: Tensor
    test_graphs: Tensor

    def __init__(self, n_regions: int, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("probabilities", torch.zeros(n_regions, n_regions))
        self.register_buffer("test_graphs", torch.zeros(N_GRAPHS, n_regions, n_regions, dtype=torch.bool))
        self.first = nn.Linear(n_regions, 16)
        self.second = nn.Sequential(nn.ReLU(), Dropout(0.5), nn.Linear(16, 8))
        self.head = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(8 * n_regions), flat_head(8 * n_regions, n_classes))

    def sample(self) -> Tensor:
        """Draw an undirected graph, whose derivative by the probabilities counts as the identity."""
        chances = self.probabilities
        drawn = torch.bernoulli(chances.detach(), generator=self.generator)
        upper = (drawn + (chances - chances.detach())).triu(1)
        return upper + upper.T

    def convolve(self, graphs: Tensor, nodes: Tensor) -> Tensor:
        propagation = normalize(with_unit_diagonal(graphs))
        return self.head(propagation @ self.second(propagation @ self.first(nodes)))

    def forward(self, nodes: Tensor) -> Tensor:
        if self.training:
            return self.convolve(self.sample(), nodes)
        by_graph = [self.convolve(self.test_graphs.to(nodes.dtype), scan).log_softmax(dim=1) for scan in nodes]
        return torch.stack(by_graph).logsumexp(dim=1)


def hypergradient(module: LDS, training: list[Batch], held_out: Batch) -> Tensor:
    """Return the gradient, by the edge probabilities, of the held-out loss after a step on each training batch."""
    probabilities = module.probabilities.clone().requires_grad_()
    weights: dict[str, Tensor] = dict(module.named_parameters())

    def loss(nodes: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(functional_call(module, {**weights, "probabilities": probabilities}, nodes), targets)

    for batch in training:
        gradients = torch.autograd.grad(loss(*batch), list(weights.values()), create_graph=True)
        for name, gradient in zip(weights, gradients, strict=True):
            weights[name] = weights[name].sub(gradient, alpha=UNROLLED_RATE)
    return torch.autograd.grad(loss(*held_out), probabilities)[0]


@dataclass(kw_only=True, eq=False, repr=False)
class LDSClassifier(GraphBaseline):
    """LDS (Franceschi et al. 2019): a GCN on one learned random graph that all scans share.

    A first network trains on four fifths of the scans, while the edge probabilities follow the loss of the other
    fifth. A second then trains on all scans, with those probabilities. Predictions average 16 graphs drawn in `fit`.

    Parameters
    ----------
    density : float, default=0.01
        The share of edges, the strongest in the cohort's mean absolute profiles, whose probability starts there.
    n_unrolled : int, default=5
        Training steps between updates of the probabilities, through which the held-out loss is differentiated.
    graph_rate : float, default=0.001
        The root mean square of an update of the probabilities.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, fisher, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.

    Attributes
    ----------
    edge_probabilities_ : ndarray of shape (n_regions, n_regions)
    """

    _parameter_constraints = {
        **GraphBaseline._parameter_constraints,
        "density": DENSITY,
        "n_unrolled": POSITIVE_COUNT,
        "graph_rate": NON_NEGATIVE,
    }

    density: float = 0.01
    n_unrolled: int = 5
    graph_rate: float = 0.001

    def _build(self) -> LDS:
        return LDS(self.n_features_in_, len(self.classes_))

    def _pretrain(self, module: Any, batches: Batches, labels: Targets, generator: torch.Generator) -> None:
        first = self._learn_graph(batches, labels, generator)
        module.probabilities = first.probabilities.triu(1)
        module.test_graphs = torch.stack([first.sample() for _ in range(N_GRAPHS)]).bool()
        self.edge_probabilities_ = (module.probabilities + module.probabilities.T).cpu().numpy()

    def _learn_graph(self, batches: Batches, labels: Targets, generator: torch.Generator) -> LDS:
        rng = np.random.RandomState(generator.initial_seed())
        weighted = np.flatnonzero(labels.weights)
        training, held_out = (
            weighted[part] for part in inner_folds(labels.strata[weighted], labels.subjects[weighted], 5, rng)[0]
        )
        targets = to_tensor(labels.values * labels.weights[:, np.newaxis], self.device)
        module = initialize(self._build, generator, self.device)
        mean = batches[training][0].abs().mean(dim=0).cpu().numpy()
        module.probabilities = to_tensor(strongest_edges(mean, self.density).clip(0, 1), self.device)
        recent: list[Batch] = []

        def batch_loss(scans: np.ndarray) -> Tensor:
            if len(recent) == self.n_unrolled:
                judges = rng.choice(held_out, 2 * self.batch_size)
                gradient = hypergradient(module, recent, (batches[judges][0], targets[judges]))
                step = self.graph_rate * gradient / (2 * gradient.square().mean()).sqrt().clamp_min(1e-12)
                module.probabilities = (module.probabilities - step).clamp(0, 1)
                recent.clear()
            recent.append((batches[scans][0], targets[scans]))
            return self._loss(module, recent[-1][:1], targets[scans])

        train(module, batch_loss, training, self._recipe(), generator, verbose=self.verbose)
        return module
