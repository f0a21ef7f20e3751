"""The signed graph networks of a predictor: one for each inner fold, trained to add to the linear path."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.utils import gen_batches
from torch import Tensor
from torch.nn.functional import cross_entropy

from skconn._utils.parallel import thread_map
from skconn.data.graphs import Graphs
from skconn.data.subjects import Fold
from skconn.data.targets import Targets
from skconn.nn.runtime import check_device, initialize, make_generator, one_torch_thread, restore, to_tensor
from skconn.nn.signed_gcn import SignedGCN, contrastive_loss
from skconn.nn.training import Recipe, train
from skconn.prediction.settings import Settings

_BATCH_SIZE = 32
_MAX_DENSE_ENTRIES = 2**28
# Graph entries that a network may read, in all, while its held-out loss does not improve.
_PATIENCE_IN_ENTRIES = 2.5e7
_OVERHEAD_IN_ENTRIES = 400


class Channels:
    """Graphs as a network reads them: indexing by scans gives a dense tensor of each channel."""

    def __init__(self, graphs: Graphs, device: str, *, sum_edges: bool = False, keep: bool = False) -> None:
        self._blocks = [graphs.blocks[name] for name in graphs.channels]
        self._device, self._sum_edges = check_device(device), sum_edges and len(self._blocks) > 2
        self._kept: list[Tensor] = []
        if keep and np.prod(graphs.shape) < _MAX_DENSE_ENTRIES:
            self._kept = self[np.arange(len(graphs))]

    def __getitem__(self, scans: np.ndarray) -> list[Tensor]:
        if self._kept:
            return [channel.index_select(0, torch.as_tensor(scans, device=self._device)) for channel in self._kept]
        *edges, nodes = (block.layout.unpack(block.values[scans]) for block in self._blocks)
        return [to_tensor(channel, self._device) for channel in [*([sum(edges)] if self._sum_edges else edges), nodes]]


class Ensemble(NamedTuple):
    """Frozen networks, whose outputs are averaged."""

    networks: Sequence[SignedGCN]
    device: str

    @classmethod
    def restore(cls, weights: Sequence[dict], architecture: dict, means: Sequence[np.ndarray], device: str) -> Self:
        # In single precision, rounding would depend on a scan's place in its batch.
        networks = [restore(lambda: SignedGCN(**architecture), state, check_device(device)) for state in weights]
        return cls([network.centre(to_tensor(np.array(means), device)).double() for network in networks], device)

    def outputs(self, graphs: Graphs) -> np.ndarray:
        channels, outputs = Channels(graphs, self.device), []
        with one_torch_thread():
            for batch in gen_batches(len(graphs), _BATCH_SIZE):
                inputs = [channel.double() for channel in channels[np.arange(len(graphs))[batch]]]
                outputs.append(torch.stack([network(*inputs) for network in self.networks]).mean(dim=0))
        return torch.cat(outputs).cpu().numpy()

    def gradient(self, graphs: Graphs, slopes: np.ndarray, prototypes: Any, pull: Any) -> np.ndarray:
        """Return what the networks add to `Predictor.gradient`."""
        inputs = torch.stack(Channels(graphs, self.device)[np.arange(len(graphs))], dim=1).double().requires_grad_()
        with one_torch_thread(), torch.enable_grad():
            loss = inputs.new_zeros(())
            for index, network in enumerate(self.networks):
                embeddings = network.embed(*inputs.unbind(1))
                loss = loss + (network.head(embeddings) * to_tensor(slopes, self.device)).sum()
                if pull is not None:
                    classes, weights = (torch.as_tensor(part, device=inputs.device) for part in pull)
                    loss = loss + weights @ contrastive_loss(
                        embeddings, to_tensor(prototypes[index], self.device), classes
                    )
            return torch.autograd.grad(loss / len(self.networks), inputs)[0].cpu().numpy()


class Trained(NamedTuple):
    """A network without each fold."""

    networks: list[SignedGCN]
    architecture: dict[str, Any]
    held_out: np.ndarray
    prototypes: np.ndarray
    history: list[dict[str, float]]


def train_networks(
    graphs: Graphs,
    targets: Targets,
    offsets: np.ndarray,
    folds: Sequence[Fold],
    settings: Settings,
    rng: np.random.RandomState,
    start: Trained | None = None,
) -> Trained:
    """Train a network without each fold, and stop it on that fold, to add to the `offsets`. Numbers are z-scores."""
    device, n_regions, n_channels = settings.device, graphs.shape[-1], len(graphs.channels)
    architecture = settings.architecture(n_regions, n_channels, offsets.shape[1])
    channels = Channels(graphs, device, sum_edges=not architecture["n_blended"], keep=True)
    blocks = [graphs.blocks[name] for name in graphs.channels]
    mean = to_tensor(np.array([block.layout.unpack(block.values.mean(axis=0)) for block in blocks]), device)
    weights = to_tensor(targets.weights[:, np.newaxis] * ~np.isnan(targets.values), device)
    values, base = to_tensor(np.nan_to_num(targets.values), device), to_tensor(offsets, device)
    recipe, sparsity = _recipe(settings, len(graphs), n_regions), settings.auto("sparsity") * len(graphs) ** -0.5
    generators = [make_generator(rng) for _ in folds]

    def loss(outputs: Tensor, scans: np.ndarray) -> Tensor:
        if targets.are_numbers:
            return (weights[scans] * (base[scans] + outputs - values[scans]).square()).mean() / 2
        return cross_entropy(base[scans] + outputs, weights[scans] * values[scans])

    def train_fold(index: int) -> tuple[SignedGCN, np.ndarray, np.ndarray, list[dict[str, float]]]:
        (training, test), generator = folds[index], generators[index]

        def embed(scans: np.ndarray) -> Tensor:
            return torch.cat([network.embed(*channels[scans[batch]]) for batch in gen_batches(len(scans), _BATCH_SIZE)])

        with one_torch_thread():
            fresh = initialize(lambda: SignedGCN(**architecture), generator, device)
            network = (deepcopy(start.networks[index]) if start else fresh).centre(mean)
            history = train(
                network,
                lambda scans: loss(network(*channels[scans]), scans) + sparsity * network.group_lasso(),
                training,
                recipe,
                generator,
                validation_loss=lambda: float(loss(network.head(embed(test)), test)),
                verbose=settings.verbose,
            )
            with torch.no_grad():
                members = values[training, : len(targets.classes)].T
                prototypes = members @ embed(training) / members.sum(dim=1, keepdim=True).clamp(min=1)
                scores = network.head(embed(test)).cpu().numpy()
        return network, scores, prototypes.cpu().numpy(), [{"fold": index, **row} for row in history]

    results = thread_map(train_fold, range(len(folds)), n_jobs=settings.n_jobs)
    networks, scores, prototypes, histories = zip(*results, strict=True)
    held_out = np.zeros_like(offsets)
    held_out[np.concatenate([fold.test for fold in folds])] = np.concatenate(scores)
    return Trained(list(networks), architecture, held_out, np.array(prototypes), [row for h in histories for row in h])


def _recipe(settings: Settings, n_scans: int, n_regions: int) -> Recipe:
    patience = settings.patience
    if isinstance(patience, str):
        affordable = _PATIENCE_IN_ENTRIES / (n_scans * (n_regions**2 + _OVERHEAD_IN_ENTRIES))
        patience = max(3, int(min(affordable, n_scans / 4))) * (1 if settings.linear_path else 3)
    learning_rate = settings.auto("learning_rate")
    return Recipe(settings.max_epochs, settings.batch_size, learning_rate, settings.weight_decay, patience)
