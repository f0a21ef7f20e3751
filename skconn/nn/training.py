"""The one training loop, on skorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback, EarlyStopping, LRScheduler
from torch import Tensor, nn

from skconn._utils.parallel import progress
from skconn.nn.random import Stochastic
from skconn.nn.runtime import one_torch_thread


@dataclass(frozen=True)
class Recipe:
    """How to train: AdamW over shuffled batches.

    Training stops after `patience` epochs that lower the validation loss by less than the share `tolerance`.
    With `anneal`, the learning rate falls along a cosine to zero at `max_epochs`.
    """

    max_epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    patience: int | None = None
    tolerance: float = 0.0
    anneal: bool = False


def train(
    module: nn.Module,
    batch_loss: Callable[[np.ndarray], Tensor],
    samples: np.ndarray,
    recipe: Recipe,
    generator: torch.Generator,
    *,
    validation_loss: Callable[[], float] | None = None,
    verbose: int = 0,
) -> list[dict[str, float]]:
    """Train `module` in place, leave it in evaluation mode, and return a row of losses for each epoch.

    `batch_loss` gets a batch of the indices in `samples` and fetches the data itself, so that data can stream
    from disk or stay on a device. With `validation_loss`, the module ends with the weights of its best epoch.
    """
    _give_generator(module, generator)
    patience = recipe.patience or recipe.max_epochs
    stopping = EarlyStopping(patience=patience, threshold=recipe.tolerance, sink=lambda message: None, load_best=True)
    callbacks = [_Losses(module, validation_loss), *[stopping] * (validation_loss is not None)]
    if recipe.anneal:
        callbacks.append(LRScheduler("CosineAnnealingLR", T_max=recipe.max_epochs, event_name=None))
    net = NeuralNet(
        _Objective(module, batch_loss),
        criterion=_Identity,
        optimizer=torch.optim.AdamW,
        optimizer__weight_decay=recipe.weight_decay,
        optimizer__fused=True,
        lr=recipe.learning_rate,
        batch_size=recipe.batch_size,
        iterator_train=_shuffled_batches,
        iterator_train__generator=generator,
        train_split=None,
        callbacks=callbacks,
        callbacks__print_log=None,
        device=None,
    ).initialize()
    with one_torch_thread(), torch.enable_grad():
        net.notify("on_train_begin")
        try:
            for _ in progress(range(recipe.max_epochs), "Epochs", verbose):
                net.fit_loop(samples, samples, epochs=1)
        except KeyboardInterrupt:  # skorch's signal to stop. NeuralNet.fit would swallow a real Ctrl-C too.
            if getattr(stopping, "misses_", 0) < patience:
                raise
        net.notify("on_train_end")
    module.eval()
    return [{name: row[name] for name in ("epoch", "train_loss", "valid_loss") if name in row} for row in net.history]


def _give_generator(module: nn.Module, generator: torch.Generator) -> None:
    seed = int(torch.randint(2**31 - 1, (), generator=generator))
    on_device = torch.Generator(next(module.parameters()).device).manual_seed(seed)
    for part in module.modules():
        if isinstance(part, Stochastic):
            part.generator = on_device


def _shuffled_batches(dataset: Any, batch_size: int, generator: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
    """Split evenly, since a last batch of one sample would break batch normalisation."""
    shuffled = torch.from_numpy(dataset.X)[torch.randperm(len(dataset), generator=generator)]
    n_batches = max(1, min(-(-len(shuffled) // batch_size), len(shuffled) // 2))
    return ((batch, batch) for batch in shuffled.tensor_split(n_batches))


class _Objective(nn.Module):
    def __init__(self, module: nn.Module, batch_loss: Callable[[np.ndarray], Tensor]) -> None:
        super().__init__()
        self.module = module
        self.batch_loss = batch_loss

    def forward(self, batch: Tensor) -> Tensor:
        return self.batch_loss(batch.numpy())


class _Identity(nn.Module):
    def forward(self, loss: Tensor, batch: Tensor) -> Tensor:
        return loss


class _Losses(Callback):
    """Stop a training that diverges, and record the validation loss."""

    def __init__(self, module: nn.Module, validation_loss: Callable[[], float] | None) -> None:
        self.module = module
        self.validation_loss = validation_loss

    def on_epoch_end(self, net: NeuralNet, **kwargs: Any) -> None:
        if not np.isfinite(net.history[-1, "train_loss"]):
            raise ValueError(
                f"Training diverged in epoch {len(net.history)}. Lower learning_rate, or rescale the input."
            )
        if self.validation_loss is not None:
            self.module.eval()
            with torch.no_grad():
                net.history.record("valid_loss", self.validation_loss())
