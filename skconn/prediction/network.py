"""The adapter that makes a scikit-learn classifier of a torch module."""

from abc import ABC, abstractmethod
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
from skconn._utils.params import NON_NEGATIVE, POSITIVE, POSITIVE_COUNT, TakesStacksMixin, shared
from skconn.data.graphs import as_stack, records_of
from skconn.data.subjects import subjects_of
from skconn.data.targets import Targets, check_labels
from skconn.nn.runtime import check_device, initialize, make_generator, one_torch_thread, restore, to_tensor, weights_of
from skconn.nn.training import Recipe, train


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


class NetworkClassifier(TakesStacksMixin, ClassifierMixin, BaseEstimator, ABC):
    """Base of the classifiers that train a torch module.

    A subclass writes `_build`, and may replace `_batches` (graphs by default), `_loss`, `_recipe` or `_train`.
    Only arrays are kept after `fit`: the module is rebuilt from ``weights_`` where it is needed.
    """

    _parameter_constraints: dict = {
        "max_epochs": POSITIVE_COUNT,
        "batch_size": POSITIVE_COUNT,
        "learning_rate": POSITIVE,
        "weight_decay": NON_NEGATIVE,
        **shared("class_weight", "device", "random_state", "verbose"),
    }
    max_epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    class_weight: Any
    device: str
    random_state: Any
    verbose: int

    @abstractmethod
    def _build(self) -> nn.Module:
        """Return an untrained module that maps a batch to logits, using parameters and fitted sizes alone."""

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
            labels = check_labels(
                y,
                len(batches),
                sample_weight=sample_weight,
                class_weight=self.class_weight,
                groups=self._groups(X) if groups is None else groups,
            )
            self.classes_ = labels.classes
            self._fit(batches, labels, check_random_state(self.random_state))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class, of shape (n_scans, n_classes)."""
        check_is_fitted(self, "weights_")
        with one_blas_thread(), one_torch_thread():
            batches = self._batches(X, reset=False)
            return softmax(self._logits(self._module(), batches, np.arange(len(batches))), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each scan."""
        most_probable = self.predict_proba(X).argmax(axis=1)
        return self.classes_[most_probable]

    def _batches(self, X: Any, *, reset: bool) -> Batches:
        """Check the input, and turn it into the module's."""
        return TensorBatches(as_stack(X, self, reset=reset), device=check_device(self.device))

    def _groups(self, X: Any) -> np.ndarray | None:
        return subjects_of(records) if (records := records_of(X)) else None

    def _recipe(self) -> Recipe:
        return Recipe(self.max_epochs, self.batch_size, self.learning_rate, self.weight_decay, anneal=True)

    def _loss(self, module: nn.Module, inputs: tuple[Tensor, ...], targets: Tensor) -> Tensor:
        """Return a batch's loss. A row of `targets` is a scan's one-hot label times its weight."""
        return cross_entropy(module(*inputs), targets)

    def _fit(self, batches: Batches, labels: Targets, rng: np.random.RandomState) -> None:
        generator = make_generator(rng)
        module = initialize(self._build, generator, self.device)
        self.history_ = self._train(module, batches, labels, generator, np.flatnonzero(labels.weights))
        self.weights_ = weights_of(module)

    def _train(
        self,
        module: nn.Module,
        batches: Batches,
        labels: Targets,
        generator: torch.Generator,
        training: np.ndarray,
        validation: np.ndarray | None = None,
    ) -> list[dict[str, float]]:
        """Train on some scans, keeping the epoch that does best on others if any are given."""
        targets = labels.values * labels.weights[:, np.newaxis]
        on_device = to_tensor(targets, self.device)

        def batch_loss(scans: np.ndarray) -> Tensor:
            return self._loss(module, batches[scans], on_device[scans])

        def validation_loss() -> float:
            logits = self._logits(module, batches, np.asarray(validation))
            return float(cross_entropy(torch.from_numpy(logits), torch.from_numpy(targets[validation])))

        return train(
            module,
            batch_loss,
            training,
            self._recipe(),
            generator,
            validation_loss=None if validation is None else validation_loss,
            verbose=self.verbose,
        )

    def _module(self) -> nn.Module:
        return restore(self._build, self.weights_, check_device(self.device))

    def _logits(self, module: nn.Module, batches: Batches, scans: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            chunks = np.array_split(scans, -(-len(scans) // self.batch_size))
            return torch.cat([module(*batches[chunk]) for chunk in chunks]).double().cpu().numpy()
