"""BrainUSL: a graph generator that is first trained without labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from skconn._utils.params import COUNT
from skconn.baselines.base import Batches, Network, SignalBaseline
from skconn.baselines.brainnetcnn import SLOPE, edges_to_nodes
from skconn.baselines.layers import initialize_he, normalize
from skconn.data.scans import Scan
from skconn.data.targets import Targets
from skconn.nn.random import Dropout
from skconn.nn.training import train
from skconn.numerics.covariance import correlation

TEMPERATURE = 0.4
POSITIVE_SHARE = 0.25


class GraphGenerator(nn.Module):
    """The cosine similarity of filtered signals, under a sparse mask that all scans share."""

    def __init__(self, n_regions: int) -> None:
        super().__init__()
        self.filters = nn.Sequential(_filters(n_regions, 1, 10), _filters(n_regions, 2, 15))
        self.affinities = nn.Parameter(nn.init.uniform_(torch.empty(n_regions, n_regions)))
        self.norm = nn.BatchNorm1d(n_regions, track_running_stats=False)

    def mask(self) -> Tensor:
        mask = self.norm(normalize(self.affinities.abs())).relu()
        return (mask + mask.T) / 2

    def forward(self, signals: Tensor) -> Tensor:
        filtered = functional.normalize(self.filters(signals).reshape(*signals.shape[:2], -1), dim=-1)
        return self.mask() * (filtered @ filtered.mT)


class BrainUSL(Network):
    def __init__(self, n_regions: int, n_classes: int) -> None:
        super().__init__()
        self.generate = GraphGenerator(n_regions)
        self.encode = nn.Sequential(*edges_to_nodes(n_regions, 8, 8, 48), nn.Flatten())
        self.head = nn.Sequential(
            *(nn.Linear(48 * n_regions, 116), nn.LeakyReLU(SLOPE)),
            *(nn.Linear(116, 64), Dropout(0.5), nn.LeakyReLU(SLOPE)),
            *(nn.Linear(64, 32), nn.Linear(32, 10), Dropout(0.5), nn.LeakyReLU(SLOPE)),
            nn.Linear(10, n_classes),
        )
        initialize_he(self.head)

    def forward(self, signals: Tensor, profiles: Tensor) -> Tensor:
        return self.head(self.encode(self.generate(signals)))

    def unsupervised_loss(self, signals: Tensor, profiles: Tensor) -> Tensor:
        """Make the generated and the Pearson graph embed alike, similar scans embed alike, and the mask sparse."""
        generated, pearson = self.encode(self.generate(signals)), self.encode(profiles)
        agreement = functional.cosine_similarity(generated, pearson).mean()
        agreement = agreement + functional.cosine_similarity(generated.norm(dim=1), pearson.norm(dim=1), dim=0)
        similarities = log_graph_kernel(profiles)
        positive = similarities > similarities.quantile(1 - POSITIVE_SHARE)
        contrast = contrastive_loss(generated, positive) + contrastive_loss(pearson, positive)
        return contrast + 2 - agreement + 0.3 * self.generate.mask().sum(dim=1).mean()


def log_graph_kernel(profiles: Tensor) -> Tensor:
    """Return the log similarity of each pair of scans a < b: a Gaussian kernel summed over all pairs of their nodes."""
    closeness = (-_squared_distances(profiles, profiles)).exp()
    centrality = 1 / (1e-3 + (1 - closeness).clamp_min(0).sum(dim=-1))
    log_weights = (centrality / centrality.sum(dim=1, keepdim=True).sqrt()).log()
    rows = []
    for a in range(len(profiles) - 1):
        terms = _squared_distances(profiles[a + 1 :], profiles[a]).mul_(-0.5)
        rows.append(terms.add_(log_weights[a + 1 :].unsqueeze(-1)).add_(log_weights[a]).logsumexp(dim=(1, 2)))
    return torch.cat(rows)


def contrastive_loss(embeddings: Tensor, positive: Tensor) -> Tensor:
    """Draw together the pairs of scans a < b that are `positive`, and push the others apart."""
    cosines = 1 - torch.pdist(functional.normalize(embeddings)).square() / 2
    scores = (cosines / TEMPERATURE).exp()
    near, far = ((scores * pairs).sum() / pairs.sum().clamp_min(1) for pairs in (positive, ~positive))
    return far.log1p() - near.log1p()


def _filters(n_regions: int, n_inputs: int, size: int) -> nn.Conv1d:
    """Return two filters a region that start near the identity, so that the first graphs are near Pearson's."""
    filters = nn.Conv1d(n_inputs * n_regions, 2 * n_regions, size, padding=size // 2, bias=False)
    channels = torch.arange(2 * n_regions)
    with torch.no_grad():
        filters.weight.mul_(0.1)[channels, channels * n_inputs // 2, size // 2] += 1
    return filters


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    return (first @ second.mT).mul_(-2).add_(first.square().sum(-1, True)).add_(second.square().sum(-1, True).mT)


@dataclass(kw_only=True, eq=False, repr=False)
class BrainUSLClassifier(SignalBaseline):
    """BrainUSL (Zhang et al. 2023): graphs generated from the signals, pre-trained without labels, then fine-tuned.

    It takes scans.

    Parameters
    ----------
    pretraining_epochs : int, default=3
        Epochs without labels, at a fifth of the learning rate.
    max_epochs, batch_size, learning_rate, weight_decay, mixup, crop_length, class_weight, device, random_state, verbose
        The parameters that the baselines share; see :doc:`/baselines`.
    """

    _parameter_constraints = {**SignalBaseline._parameter_constraints, "pretraining_epochs": COUNT}
    _auto_steps = 250

    pretraining_epochs: int = 3
    learning_rate: float = 3e-4

    def _other_inputs(self, scans: list[Scan]) -> tuple[np.ndarray, ...]:
        return (np.array([correlation(scan.signals) for scan in scans], dtype=np.float32),)

    def _build(self) -> BrainUSL:
        return BrainUSL(self.n_features_in_, len(self.classes_))

    def _pretrain(self, module: Any, batches: Batches, labels: Targets, generator: torch.Generator) -> None:
        training = np.flatnonzero(labels.weights)
        recipe = replace(self._recipe(), max_epochs=self.pretraining_epochs, learning_rate=self.learning_rate / 5)
        self.pretraining_history_ = train(
            module, lambda scans: module.unsupervised_loss(*batches[scans]), training, recipe, generator
        )
