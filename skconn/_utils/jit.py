"""How the kernels are compiled, and for how long the result is kept."""

import os
from collections.abc import Callable
from functools import cache, partial, wraps
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit, types
from numba.core import compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, type_callable
from tqdm.auto import tqdm

_PACKAGE = Path(__file__).parents[1]
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, without the GIL, and cache beside the source or else in the user's cache folder."""
    # numba names the cache after the function and watches its file alone, though kernels and constants from other files
    # are compiled in. The numerics import nothing from the layers above them, so an edit there spares their kernels.
    sources = _PACKAGE / "numerics" if function.__module__.startswith("skconn.numerics") else _PACKAGE
    function.__qualname__ += f"_{_fingerprint(sources)}"
    try:
        return njit(function, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # numba refuses to cache where neither folder is writable
        return njit(function, nogil=True, **_OPTIONS)


def inner(function: Callable[..., Any], forceinline: bool = False) -> Callable[..., Any]:
    """Let kernels call a function that allocates nothing, and so need not count references to its many arrays.

    With `njit`, numba would optimise it and write machine code for it, and again for each level of callers above it,
    which doubles the first compilation. This uses numba's internals, hence the upper bound on its release.
    """

    @cache
    def translate(*arguments: types.Type) -> Any:
        flags: Any = compiler.Flags()
        context = cpu_target.target_context
        options = {"nopython": True, "no_cpython_wrapper": True, "_nrt": False, "forceinline": forceinline}
        cpu_target.options.parse_as_flags(flags, _OPTIONS | options)
        flags.no_compile, flags.enable_pyobject = True, False
        library = _Fragment(context.codegen(), function.__name__)
        return compiler.compile_extra(context.typing_context, context, function, arguments, None, flags, {}, library)

    @type_callable(function)
    def _(_: Any) -> Callable[..., Any]:
        return wraps(function)(lambda *arguments: translate(*arguments).signature)

    @lower_builtin(function, types.VarArg(types.Any))
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        translated = translate(*signature.args)
        context.add_linking_libs([translated.library])
        return context.call_internal(builder, translated.fndesc, signature, arguments)

    return function


inlined = partial(inner, forceinline=True)


class _Fragment(JITCodeLibrary):
    """LLVM code that is only ever linked into a kernel, which is then optimised whole."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _fingerprint(folder: Path) -> str:
    files = [Path(__file__), *sorted(folder.rglob("*.py"))]
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class _Progress(event.Listener):
    """Says on stderr which kernel is being compiled. numba compiles in one thread at a time."""

    def __init__(self) -> None:
        self._lines: dict[Any, tqdm] = {}

    def on_start(self, started: event.Event) -> None:
        kernel = started.data["dispatcher"]
        if kernel.__module__.startswith("skconn.") and not os.environ.get("SKCONN_QUIET"):
            text = f"skconn: compiling {kernel.__module__.rpartition('.')[2]}, on first use only"
            self._lines[kernel] = tqdm(desc=text, bar_format="{desc}", leave=False)

    def on_end(self, ended: event.Event) -> None:
        if ended.data["dispatcher"] in self._lines:
            self._lines.pop(ended.data["dispatcher"]).close()


event.register("numba:compile", _Progress())
