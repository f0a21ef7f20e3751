"""How the kernels are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any], **options: bool) -> Callable[..., Any]:
    """Compile on first call, without the GIL, and cache beside the source or else in the user's cache folder."""
    jit = partial(njit, nogil=True, fastmath=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return jit(cache=True)(function)
    except RuntimeError:  # numba refuses to cache where neither folder is writable
        return jit()(function)


# For inner kernels, which allocate nothing. Counting references to their many arrays, or even passing them in a call,
# would cost more than their work.
inner = partial(compiled, _nrt=False)
inlined = partial(inner, forceinline=True)
