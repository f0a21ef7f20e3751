"""The check of a device, against stand-ins for what torch raises on other machines."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest
import torch

from skconn.nn.runtime import _compute_on, check_device


@pytest.fixture(autouse=True)
def first_use():
    _compute_on.cache_clear()


def test_a_device_without_float64_is_refused(monkeypatch):
    def on_mps(*shape, dtype=None, device=None):
        if dtype == torch.float64:
            raise TypeError("Cannot convert a MPS Tensor to float64 dtype")
        return torch.zeros(*shape)

    monkeypatch.setattr(torch, "empty", on_mps)
    with pytest.raises(ValueError, match="device='mps' has no float64"):
        check_device("mps")


def test_a_device_that_allocates_but_cannot_compute_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="device='meta' is not available"):
        check_device("meta")
    monkeypatch.setattr(torch, "eye", Mock(side_effect=RuntimeError("no kernel image is available")))
    with pytest.raises(ValueError, match="no kernel image"):
        check_device("cpu")


def test_of_many_threads_one_makes_the_first_call_of_linear_algebra(monkeypatch):
    slow_inverse = Mock(side_effect=lambda matrix: time.sleep(0.1) or matrix)
    monkeypatch.setattr(torch.linalg, "inv", slow_inverse)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(check_device, ["cpu"] * 4)) == {torch.device("cpu")}
    assert slow_inverse.call_count == 1
