"""What the baseline networks share: their parameters, mixup, and their two kinds of input."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from skconn._utils.params import POSITIVE_COUNT, Interval, StrOptions
from skconn.data.checks import check_scans
from skconn.data.graphs import as_stack
from skconn.data.scans import MIN_FRAMES, Scan
from skconn.data.targets import Targets
from skconn.nn.random import Dropout, Stochastic
from skconn.nn.runtime import check_device, initialize, make_generator, to_tensor, weights_of
from skconn.nn.training import Recipe
from skconn.numerics.signals import standardize
from skconn.prediction.network import Batches, NetworkClassifier, TensorBatches

MIN_AUTO_EPOCHS = 10


class Network(Stochastic):
    """A module from a batch to logits, which may add terms of its own to the loss."""

    def loss(self, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        return cross_entropy(self(*inputs), targets)


# A dataclass writes the constructor that scikit-learn wants, so a model states only its own defaults.
@dataclass(kw_only=True, eq=False, repr=False)
class Baseline(NetworkClassifier):
    """Base of the baseline networks, which train by AdamW with a learning rate that falls along a cosine."""

    _parameter_constraints = {
        **NetworkClassifier._parameter_constraints,
        "max_epochs": [*POSITIVE_COUNT, StrOptions({"auto"})],
        "mixup": ["boolean"],
    }
    # "auto" counts steps, since a fixed number of epochs would leave a small cohort untrained.
    _auto_steps = 450

    max_epochs: Any = "auto"
    batch_size: int = 16
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    mixup: bool = False
    class_weight: Any = None
    device: str = "cpu"
    random_state: Any = None
    verbose: int = 0

    def _pretrain(self, module: Any, batches: Batches, labels: Targets, generator: torch.Generator) -> None:
        """Run a stage of the model's own before it trains on the labels."""

    def _fit(self, batches: Batches, labels: Targets, rng: np.random.RandomState) -> None:
        training = np.flatnonzero(labels.weights)
        enough = max(MIN_AUTO_EPOCHS, self._auto_steps // -(-len(training) // self.batch_size))
        self.n_epochs_ = enough if self.max_epochs == "auto" else self.max_epochs
        generator = make_generator(rng)
        module = initialize(self._build, generator, self.device)
        self._pretrain(module, batches, labels, generator)
        self.history_ = self._train(module, batches, labels, generator, training)
        n_chunks = max(1, len(training) // max(2, self.batch_size))
        _refit_batch_norms(module, batches, np.array_split(rng.permutation(training), n_chunks))
        self.weights_ = weights_of(module)

    def _recipe(self) -> Recipe:
        return replace(super()._recipe(), max_epochs=self.n_epochs_)

    def _loss(self, module: Any, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        if self.mixup:
            *blended, targets = mix_up((*inputs, targets), module.generator)
            inputs = tuple(blended)
        return module.loss(inputs, targets)

    def _logits(self, module: nn.Module, batches: Batches, scans: np.ndarray) -> np.ndarray:
        # One scan at a time needs no padding, and no neighbour's rounding can then change which nodes are pooled.
        with torch.no_grad():
            return torch.cat([module(*batches[scan]) for scan in scans[:, np.newaxis]]).double().cpu().numpy()


@dataclass(kw_only=True, eq=False, repr=False)
class GraphBaseline(Baseline):
    """Base of the baselines that take graphs: the first channel holds the edges, and the last the node features."""

    _parameter_constraints = {**Baseline._parameter_constraints, "fisher": ["boolean"]}

    fisher: bool = False

    def _inputs(self, edges: np.ndarray, nodes: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the module's inputs, each with a row a scan."""
        return (nodes,)

    def _batches(self, X: Any, *, reset: bool) -> Batches:
        graphs = as_stack(X, self, reset=reset)
        if self.fisher:
            graphs = fisher_transform(graphs)
        return TensorBatches(*self._inputs(graphs[:, 0], graphs[:, -1]), device=check_device(self.device))


@dataclass(kw_only=True, eq=False, repr=False)
class SignalBaseline(Baseline):
    """Base of the baselines that take scans. They train on random crops, and predict from whole scans."""

    _parameter_constraints = {
        **Baseline._parameter_constraints,
        "crop_length": [Interval(Integral, MIN_FRAMES, None, closed="left")],
    }

    crop_length: int = 64

    def _other_inputs(self, scans: list[Scan]) -> tuple[np.ndarray, ...]:
        """Return the module's inputs after the signals, each with a row a scan."""
        return ()

    def _batches(self, X: Any, *, reset: bool) -> Batches:
        scans = check_scans(X, self, reset=reset)
        return SignalBatches(
            scans,
            self._other_inputs(scans),
            check_device(self.device),
            crop_length=self.crop_length if reset else max(len(scan.signals) for scan in scans),
            rng=check_random_state(self.random_state if reset else 0),
        )


class SignalBatches:
    """Z-scored signals less their censored frames, as batches of shape (n_scans, n_regions, n_frames).

    A batch is as long as its longest scan, up to `crop_length`. Longer scans are cut at random; shorter ones repeat.
    """

    def __init__(
        self,
        scans: list[Scan],
        others: tuple[np.ndarray, ...],
        device: torch.device,
        crop_length: int,
        rng: np.random.RandomState,
    ) -> None:
        standardized = (standardize(scan.signals) for scan in scans)
        self.signals = [scores[usable].astype(np.float32) for scores, usable in standardized]
        self.others = [to_tensor(array, device) for array in others]
        self.device = device
        self.crop_length = crop_length
        self.rng = rng

    def __len__(self) -> int:
        return len(self.signals)

    def __getitem__(self, scans: np.ndarray) -> tuple[Tensor, ...]:
        chosen = [self.signals[scan] for scan in scans]
        length = min(self.crop_length, max(map(len, chosen)))
        starts = self.rng.randint([max(1, len(signals) - length + 1) for signals in chosen])
        crops = [
            signals.take(start + np.arange(length), axis=0, mode="wrap").T
            for signals, start in zip(chosen, starts, strict=True)
        ]
        return to_tensor(np.stack(crops), self.device), *(tensor[scans] for tensor in self.others)


def mix_up(batch: tuple[Tensor, ...], generator: torch.Generator | None) -> list[Tensor]:
    """Blend each scan of a shuffled batch with its neighbour, in one uniformly drawn proportion."""
    share = torch.rand((), generator=generator, device=batch[0].device)
    return [tensor.lerp(tensor.roll(1, dims=0), share) for tensor in batch]


def fisher_transform(correlations: np.ndarray) -> np.ndarray:
    """Return artanh of correlation matrices, with a zero diagonal and a finite value for duplicate regions."""
    return np.arctanh(correlations.clip(-0.999, 0.999)) * ~np.eye(correlations.shape[-1], dtype=bool)


def _refit_batch_norms(module: nn.Module, batches: Batches, chunks: list[np.ndarray]) -> None:
    """Replace running statistics, which mixup and dropout bias and a small cohort's few steps leave unconverged."""
    norms = [part for part in module.modules() if isinstance(part, nn.BatchNorm1d)]
    if not norms:
        return
    for part in module.modules():
        part.training = not isinstance(part, Dropout)
    for norm in norms:
        norm.reset_running_stats()
        norm.momentum = None
    with torch.no_grad():
        for chunk in chunks:
            module(*batches[chunk])
