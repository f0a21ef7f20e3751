"""numpy's protocols for a stack of graphs, and what each operation does to the stack's scans."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike

# numpy's functions and methods that can leave a graph for each scan.
_CHANGE_VALUES = {"around", "clip", "copy", "nan_to_num", "round", "tril", "triu", "where"}
_MOVE_ENTRIES = {
    *("array_split", "compress", "delete", "expand_dims", "flip", "matrix_transpose", "moveaxis", "repeat"),
    *("roll", "split", "squeeze", "swapaxes", "take", "transpose"),
}
_REDUCE = {"amax", "amin", "average", "max", "mean", "median", "min", "std", "sum"}
_JOIN = {"concatenate": 0, "hstack": 1, "stack": 0, "vstack": 0}  # with their default axes


class Origin(NamedTuple):
    """Where the entries of a rearranged stack were."""

    scans: np.ndarray
    channels: np.ndarray
    regions: np.ndarray
    is_transposed: bool


class ActsAsArray(NDArrayOperatorsMixin, ABC):
    """Computes on ``np.asarray(self)``, and hands each result that is still a graph a scan to one of the hooks."""

    ndim: int

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def select(self, scans: np.ndarray) -> Self: ...

    @abstractmethod
    def _with_values(self, array: np.ndarray) -> Self: ...

    @abstractmethod
    def _with_channels(self, array: np.ndarray, sources: Sequence[Self]) -> Any: ...

    @abstractmethod
    def _rearranged(self, array: np.ndarray, origin: Origin) -> Self: ...

    @abstractmethod
    def _followed_by(self, others: Sequence[Self]) -> Self: ...

    @property
    def mT(self) -> Any:
        """Each matrix, transposed."""
        return np.swapaxes(self, -1, -2)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(np.asarray(self))

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __contains__(self, value: Any) -> bool:
        return value in np.asarray(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in _CHANGE_VALUES | _MOVE_ENTRIES | _REDUCE:
            return partial(self._call, name, lambda array, *args, **kw: getattr(array, name)(*args, **kw), self)
        return getattr(np.asarray(self), name)

    def __getitem__(self, key: Any) -> Any:
        key = _plain(key if isinstance(key, tuple) else (key,))
        if key and isinstance(key[0], list | np.ndarray) and np.ndim(key[0]) == 1 and all(k is ... for k in key[1:]):
            return self.select(np.arange(len(self))[key[0]])
        result = np.asarray(self)[key]
        return result if key and isinstance(key[0], Integral) else self._traced(result, lambda grid: grid[key])

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        array = np.asarray(self)
        is_own_view = isinstance(values, np.ndarray) and np.may_share_memory(values, array)
        if is_own_view and isinstance(key, Integral) and not np.may_share_memory(values, array[key]):
            raise ValueError("A graph cannot move to another scan in place. To shuffle, take graphs[order].")
        array[_plain(key)] = values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **_plain(options))
        if "out" in options:
            return options["out"][0] if len(options["out"]) == 1 else options["out"]
        return self._alike(result) if method == "__call__" else result

    def __array_function__(self, function: Callable, types: Any, args: tuple, options: dict) -> Any:
        if function is np.append and len(args) > 1 and (axis := _axis(args[1:], options)) is not None:
            return np.concatenate(args[:2], axis)
        if function.__name__ in _JOIN and all(isinstance(part, ActsAsArray) for part in args[0]):
            return self._join(function, list(args[0]), args, options)
        return self._call(function.__name__, function, *args, **options)

    def _call(self, name: str, function: Callable, *args: Any, **options: Any) -> Any:
        def on(array: np.ndarray) -> Any:
            return function(*(array if one is self else _plain(one) for one in args), **_plain(options))

        result = on(np.asarray(self))
        if name in _CHANGE_VALUES:
            return self._alike(result)
        if name in _MOVE_ENTRIES and isinstance(result, list):
            return [self._traced(part, partial(lambda k, grid: on(grid)[k], k)) for k, part in enumerate(result)]
        if name in _MOVE_ENTRIES:
            return self._traced(result, on)
        if name in _REDUCE and self.ndim == 4 and _axis(args, options) in (1, -3) and isinstance(result, np.ndarray):
            return self._with_channels(result, [self])
        return result

    def _join(self, function: Callable, parts: list[Self], args: tuple, options: dict) -> Any:
        axis, stacks = _axis(args, options, _JOIN[function.__name__]), function is np.stack
        if axis == 0 and not stacks and len({part.shape[1:] for part in parts}) == 1 and "out" not in options:
            whole = parts[0]._followed_by(parts[1:])
            return whole.astype(options["dtype"]) if options.get("dtype") else whole
        result = function(*_plain(args), **_plain(options))
        return self._with_channels(result, parts) if result.ndim == 4 and axis in (1, -3) else result

    def _alike(self, result: Any) -> Any:
        return self._with_values(result) if getattr(result, "shape", None) == self.shape else result

    def _traced(self, result: Any, move: Callable[[np.ndarray], np.ndarray]) -> Any:
        origin = _trace(self.shape, result.shape, move)
        return result if origin is None else self._rearranged(result, origin)


def _trace(before: tuple[int, ...], after: tuple[int, ...], move: Callable[[np.ndarray], np.ndarray]) -> Origin | None:
    """Move each axis's own numbers as the entries were, to see where it went. None unless graphs stay whole."""
    if len(after) not in (3, 4) or after[-1] != after[-2] or 0 in after:
        return None
    grids = np.indices((before[0], before[1] if len(before) == 4 else 1, *before[-2:]), np.int32, sparse=True)
    scans, channels, rows, columns = (
        move(np.broadcast_to(grid if len(before) == 4 else grid[:, 0], before)).reshape(after[0], -1, *after[-2:])
        for grid in grids
    )
    rows, columns = rows[0, 0], columns[0, 0]
    if is_transposed := bool((rows[0] != rows[0, 0]).any()):
        rows, columns = columns, rows
    origin = Origin(scans[:, 0, 0, 0], channels[0, :, 0, 0], rows[:, 0], is_transposed)
    is_whole = (
        (origin.scans == scans[..., 0].T).all()
        and (origin.scans == scans[..., 0, :].T).all()
        and (origin.channels == channels[..., 0, 0]).all()
        and np.array_equal(origin.regions, columns[0])
    )
    return origin if is_whole else None


def _axis(args: tuple, options: dict, default: int | None = None) -> Any:
    return args[1] if len(args) > 1 else options.get("axis", default)


def _plain(value: Any) -> Any:
    """Replace stacks, also inside tuples, lists and dicts, by their arrays."""
    if isinstance(value, ActsAsArray):
        return np.asarray(value)
    if type(value) is dict:
        return {name: _plain(item) for name, item in value.items()}
    return type(value)(map(_plain, value)) if type(value) in (tuple, list) else value
