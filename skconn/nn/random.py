"""Randomness from private generators: torch's global one is shared by threads, so it cannot repeat a result."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class InitializeFrom(TorchFunctionMode):
    """Within this thread and block, make the functions of `torch.nn.init` draw from the given generator."""

    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        self.generator = generator

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if "generator" in kwargs or func in (Tensor.uniform_, Tensor.normal_):
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **kwargs)


class Stochastic(nn.Module):
    """A module that draws random numbers while it trains, from the `generator` that the trainer gives it."""

    generator: torch.Generator | None = None


class Dropout(Stochastic):
    """Dropout from a private generator."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.probability:
            return values
        draws = torch.rand(values.shape, generator=self.generator, device=values.device)
        return values * (draws.ge_(self.probability) / (1 - self.probability))
