"""What lets one function take a scan's numpy array, or a batch of scans as a torch tensor on any device.

With ``device="cpu"``, scans go one by one through numpy, which keeps each in the cache and never loads torch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np


def namespace(array: Any) -> Any:
    """Return numpy or torch."""
    if isinstance(array, np.ndarray):
        return np
    import torch

    return torch


def like(values: np.ndarray, array: Any) -> Any:
    """Return values in the library, precision and device of an array."""
    return namespace(array).asarray(np.ascontiguousarray(values), dtype=array.dtype, device=array.device)


def on_device(values: np.ndarray, device: str) -> Any:
    """Return the array itself for the CPU, or else a float32 tensor."""
    if device == "cpu":
        return values
    from skconn.nn.runtime import to_tensor

    return to_tensor(values, device)


def on_host(array: Any) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def padded(arrays: Sequence[np.ndarray], device: str) -> Any:
    """Stack arrays of differing lengths on a device, with zeros at their ends."""
    stack = np.zeros((len(arrays), max(map(len, arrays)), *arrays[0].shape[1:]), np.float32)
    for row, array in zip(stack, arrays, strict=True):
        row[: len(array)] = array
    return on_device(stack, device)


def diagonal(matrices: Any) -> Any:
    """Return a view of the diagonals of contiguous matrices, which may be written to."""
    return matrices.reshape(*matrices.shape[:-2], -1)[..., :: matrices.shape[-1] + 1]


def check_device(device: str) -> None:
    """Refuse a device that this machine lacks."""
    if device != "cpu":
        from skconn.nn import runtime

        runtime.check_device(device)
