"""Devices, threads, seeds, and the storage of modules as plain arrays."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from torch import Tensor, nn

from skconn.nn.random import InitializeFrom

type Weights = dict[str, np.ndarray]

# torch loads a GPU's linear algebra on the first call, and fails if two threads make that call at once.
_FIRST_CALL = threading.Lock()


def check_device(device: str) -> torch.device:
    """Return the torch device, or say why this machine cannot compute on it."""
    try:
        place = torch.empty(0, dtype=torch.float64, device=device).device
        with _FIRST_CALL:
            _compute_on(place)
    except TypeError:  # how Apple's mps refuses the dtype
        raise ValueError(f"device={device!r} has no float64, which skconn computes in. Set device='cpu'.") from None
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ValueError(f"device={device!r} is not available: {error}. Set device='cpu'.") from None
    return place


@cache
def _compute_on(device: torch.device) -> None:
    """A build of torch that has no kernels for a GPU can still allocate on it. Reading the result waits for errors."""
    torch.linalg.inv(2 * torch.eye(2, dtype=torch.float64, device=device)).cpu()


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Hold torch at one thread, so that rounding, which training amplifies, never depends on the cores."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)


def make_generator(random_state: Any) -> torch.Generator:
    """Return a private CPU generator seeded from scikit-learn's kind of `random_state`."""
    return torch.Generator().manual_seed(int(check_random_state(random_state).randint(2**31 - 1)))


def to_tensor(array: np.ndarray, device: torch.device | str) -> Tensor:
    """Return a float32 tensor that may share the array's memory, and so must only be read."""
    array = np.ascontiguousarray(array, dtype=np.float32)
    return torch.from_numpy(array if array.flags.writeable else array.copy()).to(device)


def initialize[Module: nn.Module](
    build: Callable[[], Module], generator: torch.Generator, device: torch.device | str
) -> Module:
    """Build a module with initial weights from `generator`, the same on every device."""
    with InitializeFrom(generator):
        return build().to(device)


def weights_of(module: nn.Module) -> Weights:
    """Return a module's state as arrays, which pickle and skops store without torch or a GPU."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def restore[Module: nn.Module](build: Callable[[], Module], weights: Weights, device: torch.device | str) -> Module:
    """Build a frozen module, in evaluation mode, from stored weights."""
    module = initialize(build, torch.Generator(), "cpu")
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, assign=True)
    return module.to(device).eval().requires_grad_(False)
