"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS = {"nogil": True, "fastmath": True, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, and cache beside the source or else in the user's cache folder."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # numba refuses to cache where neither folder is writable
        return njit(**_OPTIONS)(function)
