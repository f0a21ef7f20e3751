"""What the baseline networks share: their parameters, mixup, and their two kinds of input."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Protocol, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from skconn._utils.parallel import one_blas_thread
from skconn._utils.params import NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, Interval, StrOptions, TakesStacksMixin, shared
from skconn.data.checks import check_scans
from skconn.data.graph_checks import as_stack
from skconn.data.graphs import records_of
from skconn.data.leaks import remember_subjects, warn_of_seen_subjects
from skconn.data.scans import MIN_FRAMES, Record, Scan
from skconn.data.subjects import subjects_of
from skconn.data.targets import Targets, check_labels
from skconn.nn.random import Dropout, Stochastic
from skconn.nn.runtime import check_device, initialize, make_generator, one_torch_thread, restore, to_tensor, weights_of
from skconn.nn.training import Recipe, train
from skconn.numerics.signals import standardize

MIN_AUTO_EPOCHS = 10


class Batches(Protocol):
    """A cohort as a module's inputs: indexing by scans gives the tensors that `forward` takes, on the device."""

    def __len__(self) -> int: ...

    def __getitem__(self, scans: np.ndarray) -> tuple[Tensor, ...]: ...


class TensorBatches:
    """Arrays with a row a scan, moved to the device once."""

    def __init__(self, *arrays: np.ndarray, device: torch.device) -> None:
        self.tensors = [to_tensor(array, device) for array in arrays]

    def __len__(self) -> int:
        return len(self.tensors[0])

    def __getitem__(self, scans: np.ndarray) -> tuple[Tensor, ...]:
        index = torch.as_tensor(scans, device=self.tensors[0].device)
        return tuple(tensor.index_select(0, index) for tensor in self.tensors)


class Network(Stochastic):
    """A module from a batch to logits, which may add terms of its own to the loss."""

    def loss(self, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        return cross_entropy(self(*inputs), targets)


# A dataclass writes the constructor that scikit-learn wants, so a model states only its own defaults.
@dataclass(kw_only=True, eq=False, repr=False)
class Baseline(TakesStacksMixin, ClassifierMixin, BaseEstimator, ABC):
    """Base of the baseline networks, which train by AdamW with a learning rate that falls along a cosine.

    Only arrays are kept after `fit`: the module is rebuilt from ``weights_`` where it is needed.
    """

    _parameter_constraints = {
        **shared("class_weight", "device", "random_state", "verbose"),
        "batch_size": POSITIVE_COUNT,
        "learning_rate": POSITIVE,
        "weight_decay": NON_NEGATIVE,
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

    @abstractmethod
    def _build(self) -> nn.Module:
        """Return an untrained module that maps a batch to logits, using parameters and fitted sizes alone."""

    @abstractmethod
    def _batches(self, X: Any, *, reset: bool) -> Batches:
        """Check the input, and turn it into the module's."""

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Train on labelled scans.

        Parameters
        ----------
        X : graphs or scans, as the class describes
        y : array-like of shape (n_scans,)
        sample_weight : array-like of shape (n_scans,), optional
        groups : array-like of shape (n_scans,), optional
            Subjects, whose scans stay together in inner folds. By default, those that the scans name.
        """
        self._validate_params()
        with one_blas_thread(), one_torch_thread():
            batches = self._batches(X, reset=True)
            records = records_of(X) or [Record()] * len(batches)
            groups = subjects_of(records) if groups is None else groups
            weights = {"sample_weight": sample_weight, "class_weight": self.class_weight}
            labels = check_labels(y, len(batches), groups=groups, **weights)
            self._seen_subjects = remember_subjects(records)
            self.classes_ = labels.classes
            self._fit(batches, labels, check_random_state(self.random_state))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, of shape (n_scans, n_classes)."""
        check_is_fitted(self, "weights_")
        with one_blas_thread(), one_torch_thread():
            batches = self._batches(X, reset=False)
            warn_of_seen_subjects(records_of(X) or [], getattr(self, "_seen_subjects", {}))
            module = restore(self._build, self.weights_, check_device(self.device))
            # One scan at a time needs no padding, and no neighbour's rounding can then change which nodes are pooled.
            logits = torch.cat([module(*batches[scan]) for scan in np.arange(len(batches))[:, np.newaxis]])
        return softmax(logits.double().cpu().numpy(), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each scan."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _pretrain(self, module: Any, batches: Batches, labels: Targets, generator: torch.Generator) -> None:
        """Run a stage of the model's own before it trains on the labels."""

    def _fit(self, batches: Batches, labels: Targets, rng: np.random.RandomState) -> None:
        training = np.flatnonzero(labels.weights)
        enough = max(MIN_AUTO_EPOCHS, self._auto_steps // -(-len(training) // self.batch_size))
        self.n_epochs_ = enough if self.max_epochs == "auto" else self.max_epochs
        generator = make_generator(rng)
        module = initialize(self._build, generator, self.device)
        self._pretrain(module, batches, labels, generator)
        targets = to_tensor(labels.values * labels.weights[:, np.newaxis], self.device)

        def batch_loss(scans: np.ndarray) -> Tensor:
            return self._loss(module, batches[scans], targets[scans])

        self.history_ = train(module, batch_loss, training, self._recipe(), generator, verbose=self.verbose)
        n_chunks = max(1, len(training) // max(2, self.batch_size))
        _refit_batch_norms(module, batches, np.array_split(rng.permutation(training), n_chunks))
        self.weights_ = weights_of(module)

    def _recipe(self) -> Recipe:
        return Recipe(self.n_epochs_, self.batch_size, self.learning_rate, self.weight_decay, anneal=True)

    def _loss(self, module: Any, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        """Return a batch's loss. A row of `targets` is a scan's one-hot label times its weight."""
        if self.mixup:
            *blended, targets = mix_up((*inputs, targets), module.generator)
            inputs = tuple(blended)
        return module.loss(inputs, targets)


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
        "crop_length": [Interval(Integral, MIN_FRAMES, None, closed="left"), None],
    }

    _frames_a_step = 1

    crop_length: int | None = 64

    def _other_inputs(self, scans: list[Scan]) -> tuple[np.ndarray, ...]:
        """Return the module's inputs after the signals, each with a row a scan."""
        return ()

    def _batches(self, X: Any, *, reset: bool) -> Batches:
        scans = check_scans(X, self, reset=reset)
        return SignalBatches(
            scans,
            self._other_inputs(scans),
            check_device(self.device),
            crop_length=(reset and self.crop_length) or max(len(scan.signals) for scan in scans),
            frames_a_step=self._frames_a_step,
            rng=check_random_state(self.random_state if reset else 0),
        )


class SignalBatches:
    """Z-scored signals less their censored frames, as batches of shape (n_scans, n_regions, n_frames).

    A batch is as long as its longest scan, up to `crop_length`. Longer scans are cut at random. Shorter ones repeat
    before their start, so that they end as they do in prediction, after their last whole step.
    """

    def __init__(
        self,
        scans: list[Scan],
        others: tuple[np.ndarray, ...],
        device: torch.device,
        crop_length: int,
        rng: np.random.RandomState,
        frames_a_step: int = 1,
    ) -> None:
        standardized = (standardize(scan.signals) for scan in scans)
        self.signals = [scores[usable].astype(np.float32) for scores, usable in standardized]
        self.signals = [signals[: len(signals) - len(signals) % frames_a_step] for signals in self.signals]
        self.others = [to_tensor(array, device) for array in others]
        self.device = device
        self.crop_length = crop_length
        self.rng = rng

    def __len__(self) -> int:
        return len(self.signals)

    def __getitem__(self, scans: np.ndarray) -> tuple[Tensor, ...]:
        chosen = [self.signals[scan] for scan in scans]
        length = min(self.crop_length, max(map(len, chosen)))
        spare = np.array([len(signals) - length for signals in chosen])
        starts = np.minimum(self.rng.randint(spare.clip(0) + 1), spare)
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
