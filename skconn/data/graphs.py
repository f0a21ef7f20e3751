"""The `Graphs` container that transformers return."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import DTypeLike

from skconn.data.array_like import ActsAsArray, Origin
from skconn.data.blocks import Block, Layout, concatenate_blocks
from skconn.data.scans import Matrix, Record, Scan, in_atlas
from skconn.data.subjects import subjects_of

# What all edge channels together are expected to explain, beside the node features.
EDGE_SHARE = 0.35
# Blocks that are no channel, but have a row or a value for each node.
NODE_VIEWS = ("covariances", "amplitudes", "neighbours")


class Graphs(ActsAsArray):
    """A cohort's graphs, which remember the scans that they came from.

    They behave as an array of shape (n_scans, n_channels, n_regions, n_regions), or without the channels for
    ``output="matrix"``. Subjects, covariates and dead regions survive arithmetic, copying, pickling, concatenation, a
    mean over channels, and any index that leaves a square matrix a scan. Other results, and ``np.asarray(graphs)``,
    are plain arrays. Blocks that are no channel cannot follow a change to the array's values, so they are then dropped.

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
        self._checksums: np.ndarray | None = None  # of each scan's part of that array, as the other blocks know it

    @classmethod
    def from_array(
        cls,
        array: np.ndarray,
        scans: Sequence[Record] | None = None,
        live: np.ndarray | None = None,
        channels: Sequence[str] | None = None,
        **traits: Any,
    ) -> Graphs:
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
        stack, blocks = self._array if self.ndim == 4 else self._array[:, np.newaxis], self._blocks
        if self._checksums is not None and not np.array_equal(self._checksums, _checksums(self._array)):
            blocks = {name: replace(blocks[name], share=share) for name, share in channel_shares(self.channels).items()}
        return blocks | {
            name: replace(blocks[name], values=stack[:, k].reshape(len(self), stack.shape[-1] ** 2))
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
        channels = (len(self.channels),) if self.ndim == 4 else ()
        return len(self.scans), *channels, *self._blocks[self.channels[0]].layout.shape

    @property
    def dtype(self) -> np.dtype:
        """That of the array."""
        return (self._blocks[self.channels[0]].values if self._array is None else self._array).dtype

    def with_blocks(self, blocks: Mapping[str, Block], **traits: Any) -> Graphs:
        """Return graphs of the same scans, with these blocks added or replaced."""
        return Graphs(self.blocks | dict(blocks), self.scans, self.channels, ndim=self.ndim, **self.traits | traits)

    def select(self, scans: np.ndarray) -> Graphs:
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

    def copy(self, order: Any = None) -> Graphs:
        """Return graphs that share no values with these."""
        return self.select(np.arange(len(self)))

    def astype(self, dtype: DTypeLike, copy: bool = True, **options: Any) -> Graphs:
        """Return the graphs as another type of number."""
        blocks = self.blocks.items()
        return self.with_blocks({name: replace(b, values=b.values.astype(dtype, copy=copy)) for name, b in blocks})

    def __repr__(self) -> str:
        return f"Graphs({np.array2string(np.asarray(self), prefix='Graphs(')}, channels={self.channels})"

    def __copy__(self) -> Graphs:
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
            if len(self._blocks) > len(self.channels):
                self._checksums = _checksums(self._array)
        return np.array(self._array, dtype=dtype, copy=copy)

    def __deepcopy__(self, memo: dict) -> Graphs:
        twin = self.copy()
        twin.scans = deepcopy(self.scans, memo)
        return twin

    def _with_values(self, array: np.ndarray, scans: np.ndarray | None = None) -> Graphs:
        scans = np.arange(len(self)) if scans is None else scans
        blocks = {
            name: replace(block, live=self.live[scans]) if name in self.channels else block.take(scans)
            for name, block in self._blocks.items()
        }
        graphs = Graphs(blocks, [self.scans[scan] for scan in scans], self.channels, ndim=array.ndim, **self.traits)
        graphs._array, graphs._checksums = array, None if self._checksums is None else self._checksums[scans]
        return graphs

    def _with_channels(self, array: np.ndarray, sources: Sequence[Graphs]) -> Graphs:
        live = np.logical_and.reduce([source.live for source in sources])
        return Graphs.from_array(array, self.scans, live, **_joint_traits(sources))

    def _rearranged(self, array: np.ndarray, origin: Origin) -> Graphs:
        scans, channels, regions, is_transposed = origin
        names = tuple(self.channels[channel] for channel in channels)
        if not is_transposed and names == self.channels and np.array_equal(regions, np.arange(self.shape[-1])):
            return self._with_values(array, scans)
        decided = None
        if self.decided is not None and not is_transposed and channels[0] == 0:
            decided = self.decided[np.ix_(regions, regions)]
        return Graphs.from_array(
            array,
            [self.scans[scan].of_regions(regions) for scan in scans],
            self.live[scans][:, regions],
            names if len(set(names)) == len(names) else None,
            **self.traits | {"decided": decided},
        )

    def _followed_by(self, others: Sequence[Graphs]) -> Graphs:
        parts = [self, *others]
        blocks, scans = [part.blocks for part in parts], [record for part in parts for record in part.scans]
        if any(one.keys() != blocks[0].keys() for one in blocks):
            array, live = np.concatenate(list(map(np.asarray, parts))), np.concatenate([part.live for part in parts])
            return Graphs.from_array(array, scans, live, self.channels, **_joint_traits(parts))
        joined = {name: concatenate_blocks([one[name] for one in blocks]) for name in blocks[0]}
        return Graphs(joined, scans, self.channels, ndim=self.ndim, **_joint_traits(parts))


def channel_shares(channels: Sequence[str]) -> dict[str, float]:
    """Return the `Block.share` of edge channels, and last of the node features."""
    return dict.fromkeys(channels[:-1], EDGE_SHARE / max(len(channels) - 1, 1)) | {channels[-1]: 1.0}


def records_of(X: Any) -> list[Record] | None:
    """Return what graphs or `Scan` objects know about each scan, or None for bare arrays."""
    if isinstance(X, Graphs):
        return X.scans
    is_sequence = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    has_scans = is_sequence and any(isinstance(x, Scan | Mapping) for x in X)
    return [scan.record for scan in in_atlas(X)] if has_scans else None


def _joint_traits(parts: Sequence[Graphs]) -> dict[str, Any]:
    return parts[0].traits | {name: any(getattr(part, name) for part in parts) for name in ("follows_frames", "shaped")}


def _checksums(array: np.ndarray) -> np.ndarray:
    return np.array([crc32(np.ascontiguousarray(graph, np.float32).data) for graph in array])
