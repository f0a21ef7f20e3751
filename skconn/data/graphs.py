"""The `Graphs` container that transformers return, and the one check of graphs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike
from sklearn.utils import check_array

from skconn.data.blocks import Block, Layout
from skconn.data.scans import Matrix, Record, Scan, first_atlas
from skconn.data.subjects import subjects_of

# What all edge channels together are expected to explain, beside the node features.
EDGE_SHARE = 0.35
# Blocks that are no channel, but have a row or a value for each node.
NODE_VIEWS = ("covariances", "amplitudes", "neighbours")
# numpy's functions and methods that can leave a graph for each scan, by what they change.
_KEEPS_SCANS = {
    **dict.fromkeys(["copy", "clip", "round", "nan_to_num", "triu", "tril"], "values"),
    **dict.fromkeys(
        ["take", "delete", "compress", "repeat", "roll", "flip", "squeeze", "swapaxes", "transpose"], "places"
    ),
    **dict.fromkeys(["sum", "mean", "median", "max", "min"], "channels"),
}


class Graphs(NDArrayOperatorsMixin):
    """A cohort's graphs, which remember the scans that they came from.

    They behave as an array of shape (n_scans, n_channels, n_regions, n_regions), or without the channels for
    ``output="matrix"``. Subjects, covariates and dead regions survive arithmetic, copying, pickling, concatenation, a
    mean over channels, and any index that leaves a square matrix a scan. Other results, and ``np.asarray(graphs)``,
    are plain arrays.

    Attributes
    ----------
    blocks : dict
        Named features, each with a row a scan. They are stored sparsely until they are used as an array.
    channels : tuple of str
        The blocks that make up the array. Others, such as regional amplitudes, serve prediction alone.
    scans : list of records
        Each scan's ``subject``, ``tr``, ``covariates``, ``n_frames``, ``n_usable`` and so on, without its signals.
    follows_frames : bool
        Whether the values' expectation depends on a scan's usable frames, so that tests must adjust for those.
    decided : ndarray of shape (n_regions, n_regions), or None
        True for each arrow whose direction the cohort decides, where the transformer tells.
    shaped : bool
        Whether labels or predictions have shaped the values, which makes a test of them circular.

    See Also
    --------
    SVARDagConnectivity, AffinityConnectivity, FunctionalConnectivity : The transformers that return graphs.

    Examples
    --------
    >>> from skconn import SVARDagConnectivity
    >>> from skconn.datasets import make_cohort
    >>> graphs = SVARDagConnectivity().fit_transform(make_cohort(8, 5, scans_per_subject=2, random_state=0).scans)
    >>> graphs.shape, graphs.channels
    ((8, 3, 5, 5), ('edges', 'lags', 'nodes'))
    >>> graphs[2:, 0].subjects
    array([0, 0, 1, 1, 2, 2])
    """

    def __init__(
        self,
        blocks: Mapping[str, Block],
        scans: Sequence[Record],
        channels: Sequence[str],
        *,
        ndim: int = 4,
        follows_frames: bool = False,
        decided: np.ndarray | None = None,
        shaped: bool = False,
    ) -> None:
        self.scans, self.channels, self.ndim = list(scans), tuple(channels), ndim
        self.follows_frames, self.decided, self.shaped = follows_frames, decided, shaped
        self._blocks = dict(blocks)
        # Once users hold views of the array, they may write to it, so from then on it holds the channels' values.
        self._array: np.ndarray | None = None

    @classmethod
    def from_array(
        cls,
        array: np.ndarray,
        scans: Sequence[Record] | None = None,
        live: np.ndarray | None = None,
        channels: Sequence[str] | None = None,
        **traits: Any,
    ) -> "Graphs":
        """Wrap a stack without copying it. The last channel holds the node features, and those before it edges."""
        n_channels = array.shape[1] if array.ndim == 4 else 1
        shares = channel_shares(channels or [*(f"channel {k}" for k in range(n_channels - 1)), "nodes"])
        layout = Layout.dense(*array.shape[-2:])
        blocks = {name: Block(np.empty(0), layout, live, share) for name, share in shares.items()}
        records = [Record()] * len(array) if scans is None else scans
        graphs = cls(blocks, records, list(shares), ndim=array.ndim, **traits)
        graphs._array = array
        return graphs

    @property
    def blocks(self) -> dict[str, Block]:
        if self._array is None:
            return self._blocks
        stack = self._array if self.ndim == 4 else self._array[:, np.newaxis]
        return self._blocks | {
            name: replace(self._blocks[name], values=stack[:, k].reshape(len(self), stack.shape[-1] ** 2))
            for k, name in enumerate(self.channels)
        }

    @property
    def traits(self) -> dict[str, Any]:
        """`follows_frames`, `decided` and `shaped`, as keywords for graphs that are made from these."""
        return {name: getattr(self, name) for name in ("follows_frames", "decided", "shaped")}

    @property
    def subjects(self) -> np.ndarray:
        """An integer a scan, equal for scans of one subject."""
        return subjects_of(self.scans)

    @property
    def live(self) -> np.ndarray:
        """Of shape (n_scans, n_regions): False for a dead region, whose entries are missing and stored as zeros."""
        live = self._blocks[self.channels[0]].live
        return np.ones((len(self), self.shape[-1]), bool) if live is None else live

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array."""
        return len(self), *[len(self.channels)] * (self.ndim - 3), *self._blocks[self.channels[0]].layout.shape

    @property
    def dtype(self) -> np.dtype:
        """That of the array."""
        return self.blocks[self.channels[0]].values.dtype

    def with_blocks(self, blocks: Mapping[str, Block], **traits: Any) -> "Graphs":
        """Return graphs of the same scans, with these blocks added or replaced."""
        return Graphs(self.blocks | dict(blocks), self.scans, self.channels, ndim=self.ndim, **self.traits | traits)

    def select(self, scans: np.ndarray) -> "Graphs":
        """Return a copy of some scans' graphs, given their indices."""
        blocks = {name: block.take(scans) for name, block in self.blocks.items()}
        return Graphs(blocks, [self.scans[scan] for scan in scans], self.channels, ndim=self.ndim, **self.traits)

    def as_matrices(self) -> list[Matrix]:
        """Return each graph with its record, for the transformers that can start from correlations."""
        if self.ndim != 3:
            raise ValueError('These graphs have channels. To transform them further, make them with output="matrix".')
        shared = [field.name for field in fields(Scan) if field.name != "signals"]
        return [
            Matrix(
                matrix if live.all() else matrix * np.outer(live, live),
                **{k: getattr(record, k) for k in shared},
                source=record,
            )
            for matrix, live, record in zip(self, self.live, self.scans, strict=True)
        ]

    def copy(self, order: Any = None) -> "Graphs":
        """Return graphs that share no values with these."""
        return self.select(np.arange(len(self)))

    def astype(self, dtype: DTypeLike, copy: bool = True, **options: Any) -> "Graphs":
        """Return the graphs as another type of number."""
        blocks = self.blocks.items()
        return self.with_blocks({name: replace(b, values=b.values.astype(dtype, copy=copy)) for name, b in blocks})

    def __len__(self) -> int:
        return len(self.scans)

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(np.asarray(self))

    def __repr__(self) -> str:
        return f"Graphs({np.array2string(np.asarray(self), prefix='Graphs(')}, channels={self.channels})"

    def __copy__(self) -> "Graphs":
        return self.copy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if self._array is None:
            array = np.empty((len(self), len(self.channels), *self.shape[-2:]), self.dtype)
            for k, name in enumerate(self.channels):
                block = self._blocks[name]
                for batch in block.batches():
                    array[batch, k] = block.layout.unpack(block.values[batch])
            self._array, layout = array.reshape(self.shape), Layout.dense(*self.shape[-2:])
            self._blocks |= {k: replace(self._blocks[k], values=np.empty(0), layout=layout) for k in self.channels}
        return np.array(self._array, dtype=dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        """Lend the array's methods, and keep the scans wherever each graph stays in its place."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'Graphs' object has no attribute {name!r}")
        if name in _KEEPS_SCANS:
            return partial(self._apply, name, lambda array, *args, **options: getattr(array, name)(*args, **options))
        return getattr(np.asarray(self), name)

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        np.asarray(self)[_plain(key)] = values

    def __getitem__(self, key: Any) -> Any:
        key = _plain(key if isinstance(key, tuple) else (key,))
        if key and isinstance(key[0], list | np.ndarray) and np.ndim(key[0]) == 1 and all(k is ... for k in key[1:]):
            return self.select(np.arange(len(self))[key[0]])
        result = np.asarray(self)[key]
        return result if key and isinstance(key[0], Integral) else self._moved(result, lambda numbers: numbers[key])

    def _moved(self, result: Any, move: Callable[[np.ndarray], np.ndarray]) -> Any:
        """Return entries that `move` has picked or rearranged as graphs, if they are still a graph for each scan."""
        if result.ndim not in (3, 4) or result.shape[-1] != result.shape[-2] or not result.size:
            return result
        # Move each axis's own numbers in the same way, to see where that axis went.
        grids = np.indices(self.shape, np.int32, sparse=True)
        scans, *channels, rows, columns = (move(np.broadcast_to(grid, self.shape)) for grid in grids)
        first = (0,) * (result.ndim - 2)
        if is_transposed := (rows[first][0] != rows[first][0, 0]).any():
            rows, columns = columns, rows
        by_scan, regions = scans.reshape(len(result), -1, *result.shape[-2:]), rows[first][:, 0]
        kept = by_scan[:, 0, 0, 0]
        if (kept != by_scan[..., 0].T).any() or (kept != by_scan[..., 0, :].T).any():
            return result
        if not np.array_equal(regions, columns[first][0]) or (
            channels and np.ptp(channels[0][..., 0, 0], axis=0).any()
        ):
            return result
        names = [self.channels[k] for k in channels[0][0, ..., 0, 0].ravel()] if channels else self.channels
        if not is_transposed and tuple(names) == self.channels and np.array_equal(regions, np.arange(self.shape[-1])):
            return self._holding(result, kept)
        records = [self.scans[scan].of_regions(regions) for scan in kept]
        is_named = len(set(names)) == len(names) == (result.shape[1] if result.ndim == 4 else 1)
        has_verdicts = self.decided is not None and not is_transposed and names[0] == self.channels[0]
        traits = self.traits | {"decided": np.asarray(self.decided)[np.ix_(regions, regions)] if has_verdicts else None}
        return Graphs.from_array(result, records, self.live[kept][:, regions], names if is_named else None, **traits)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        result = getattr(ufunc, method)(*_plain(inputs), **{name: _plain(value) for name, value in options.items()})
        if "out" in options:
            return options["out"][0] if len(options["out"]) == 1 else options["out"]
        is_mask = getattr(result, "dtype", bool) == np.dtype(bool)
        return self._alike(result) if method == "__call__" and not is_mask else result

    def __array_function__(self, function: Callable, types: Any, args: tuple, options: dict) -> Any:
        parts, axis = args[0] if args else None, args[1] if len(args) > 1 else options.get("axis", 0)
        if function in (np.concatenate, np.vstack) and all(isinstance(part, Graphs) for part in parts or ()):
            if axis == 0 and len({(part.shape[1:], *part.blocks) for part in parts or ()}) == 1:
                return _concatenate(list(parts or ()))
        elif parts is self and function.__name__ in _KEEPS_SCANS:
            return self._apply(function.__name__, function, *args[1:], **options)
        result = function(*_plain(args), **{name: _plain(value) for name, value in options.items()})
        return self._alike(result) if function is np.where else result

    def __deepcopy__(self, memo: dict) -> "Graphs":
        twin = self.copy()
        twin.scans = deepcopy(self.scans, memo)
        return twin

    def _apply(self, name: str, function: Callable, *args: Any, **options: Any) -> Any:
        """Apply one of numpy's functions, and keep the scans if it leaves a graph for each."""
        args, options = _plain(args), {key: _plain(value) for key, value in options.items()}
        result = function(np.asarray(self), *args, **options)
        if _KEEPS_SCANS[name] == "values":
            return self._alike(result)
        if _KEEPS_SCANS[name] == "places":
            return self._moved(result, lambda numbers: function(numbers, *args, **options))
        if self.ndim == 4 and (args[0] if args else options.get("axis")) in (1, -3):
            return Graphs.from_array(result, self.scans, self.live, **self.traits)
        return result

    def _alike(self, array: Any) -> Any:
        """Return new values of the same entries as graphs."""
        return self._holding(array, np.arange(len(self))) if getattr(array, "shape", None) == self.shape else array

    def _holding(self, array: np.ndarray, scans: np.ndarray) -> "Graphs":
        """Return some scans' graphs, with this array as the values of all their channels."""
        blocks = {
            name: replace(block, live=self.live[scans]) if name in self.channels else block.take(scans)
            for name, block in self._blocks.items()
        }
        graphs = Graphs(blocks, [self.scans[scan] for scan in scans], self.channels, ndim=array.ndim, **self.traits)
        graphs._array = array
        return graphs


def channel_shares(channels: Sequence[str]) -> dict[str, float]:
    """Return the `Block.share` of edge channels, and last of the node features."""
    return dict.fromkeys(channels[:-1], EDGE_SHARE / max(len(channels) - 1, 1)) | {channels[-1]: 1.0}


def records_of(X: Any) -> list[Record] | None:
    """Return what graphs or `Scan` objects know about each scan, or None for bare arrays."""
    if isinstance(X, Graphs):
        return X.scans
    is_sequence = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    has_scans = is_sequence and any(isinstance(x, Scan | Mapping) for x in X)
    return [scan.record for scan in first_atlas(X)] if has_scans else None


def check_graphs(X: Any, estimator: Any = None, *, reset: bool = True) -> Graphs:
    """Return graphs, or a plain stack of them, as finite float32 `Graphs`.

    The last channel's rows are the node features, and the channels before it are edges. A 3-D stack has a single
    channel, which serves as both. With `reset`, record the sizes on `estimator`; without, compare them.
    """
    graphs = X.astype(np.float32, copy=False) if isinstance(X, Graphs) else Graphs.from_array(_as_stack(X))
    for block in graphs.blocks.values():
        for batch in block.batches():
            if not (finite := np.isfinite(block.values[batch]).all(axis=1)).all():
                index = batch.start + finite.argmin()
                name = graphs.scans[index].name or f"scan {index}"
                raise ValueError(f"The graph of {name} holds NaN or infinity. Set undefined edges to zero.")

    n_channels, n_regions = len(graphs.channels), graphs.shape[-1]
    if reset and estimator is not None:
        estimator.n_channels_in_, estimator.n_features_in_ = n_channels, n_regions
    elif not reset and (n_channels, n_regions) != (estimator.n_channels_in_, estimator.n_features_in_):
        raise ValueError(
            f"These graphs have {n_channels} channels and {n_regions} regions, but fit saw {estimator.n_channels_in_} "
            f"and {estimator.n_features_in_}. Use the same transformer and atlas as in fit."
        )
    return graphs


def as_stack(X: Any, estimator: Any = None, *, reset: bool = True) -> np.ndarray:
    """Return checked graphs as a plain float32 array of shape (n_scans, n_channels, n_regions, n_regions)."""
    array = np.asarray(check_graphs(X, estimator, reset=reset))
    return array if array.ndim == 4 else array[:, np.newaxis]


def _as_stack(X: Any) -> np.ndarray:
    expected = "Expected graphs of shape (n_scans, [n_channels,] n_regions, n_regions)"
    mend = 'To predict from scans, put a connectivity transformer with output="graph" first.'
    if isinstance(X, list | tuple) and len({np.shape(graph) for graph in X}) > 1:
        raise ValueError(f"{expected}; got arrays of differing shapes. {mend}")
    stack = check_array(X, dtype=np.float32, ensure_2d=False, allow_nd=True, ensure_all_finite=False)
    if stack.ndim not in (3, 4) or stack.shape[-1] != stack.shape[-2]:
        raise ValueError(f"{expected}; got {stack.shape}. {mend}")
    return stack


def _concatenate(parts: list[Graphs]) -> Graphs:
    first, blocks = parts[0], {}
    for name, block in first.blocks.items():
        pieces = [part.blocks[name] for part in parts]
        values, layout = [piece.values for piece in pieces], block.layout
        if not all(np.array_equal(piece.layout.mirrors, layout.mirrors) for piece in pieces):
            layout = Layout.dense(*layout.shape)
            values = [layout.pack(piece.layout.unpack(piece.values)) for piece in pieces]
        lives = [np.ones((len(p.values), layout.shape[0]), bool) if p.live is None else p.live for p in pieces]
        blocks[name] = Block(np.concatenate(values), layout, np.concatenate(lives), block.share)
    scans = [record for part in parts for record in part.scans]
    traits: dict[str, Any] = {name: any(getattr(part, name) for part in parts) for name in ("follows_frames", "shaped")}
    return Graphs(blocks, scans, first.channels, ndim=first.ndim, **first.traits | traits)


def _plain(value: Any) -> Any:
    """Replace graphs, also inside tuples and lists, by their arrays."""
    if isinstance(value, Graphs):
        return np.asarray(value)
    return type(value)(map(_plain, value)) if type(value) in (tuple, list) else value
