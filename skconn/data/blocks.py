"""One kind of feature for all scans, stored without the entries that are zero or mirror others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod

import numpy as np

_VALUES_A_BATCH = 2**22


@dataclass(frozen=True, eq=False)
class Layout:
    """Where stored values lie in one scan's matrix over regions, or in its vector."""

    shape: tuple[int, ...]
    entries: np.ndarray  # flat indices; the others are zero
    symmetric: bool = False  # each entry stands for its mirror image too

    @classmethod
    def dense(cls, *shape: int) -> Layout:
        return cls(shape, np.arange(prod(shape)))

    @classmethod
    def where(cls, mask: np.ndarray, symmetric: bool = False) -> Layout:
        return cls(mask.shape, np.flatnonzero(np.triu(mask) if symmetric else mask), symmetric)

    @classmethod
    def triangle(cls, n_regions: int, diagonal: bool = True) -> Layout:
        return _triangle(n_regions, diagonal)

    @cached_property
    def regions(self) -> tuple[np.ndarray, ...]:
        """The entries' rows, and for a matrix their columns."""
        return np.unravel_index(self.entries, self.shape)

    @cached_property
    def mirrors(self) -> np.ndarray:
        """The flat index of each entry's mirror image, or its own where it has none."""
        if not self.symmetric:
            return self.entries
        *others, rows, columns = self.regions
        return np.ravel_multi_index((*others, columns, rows), self.shape)

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each value stands in the matrix."""
        return np.float32(1) + (self.mirrors != self.entries)

    def among(self, regions: np.ndarray) -> np.ndarray:
        """Return the mask of the entries that lie wholly among some regions, given their mask."""
        return np.logical_and.reduce([regions.take(ends) for ends in self.regions])

    def pack(self, arrays: np.ndarray) -> np.ndarray:
        """Return the stored entries of arrays of shape (..., *shape)."""
        return arrays.reshape(*arrays.shape[: -len(self.shape)], -1).take(self.entries, axis=-1)

    def fold(self, coefficients: np.ndarray) -> np.ndarray:
        """Return rows that give the stored values the products that `coefficients` give the whole arrays."""
        flat = coefficients.reshape(len(coefficients), -1)
        own = flat.take(self.entries, axis=1)
        return (own + flat.take(self.mirrors, axis=1)) * (self.counts / 2) if self.symmetric else own

    def unpack(self, values: np.ndarray) -> np.ndarray:
        """Return arrays of shape (..., *shape)."""
        padded = np.concatenate([values, np.zeros_like(values, shape=(*values.shape[:-1], 1))], axis=-1)
        return padded.take(self._sources, axis=-1).reshape(*values.shape[:-1], *self.shape)

    @cached_property
    def _sources(self) -> np.ndarray:
        sources = np.full(prod(self.shape), len(self.entries))
        sources[self.entries] = sources[self.mirrors] = np.arange(len(self.entries))
        return sources

    def __getstate__(self) -> dict:
        """Leave out what is cached, on which a cache's key must not depend."""
        return {name: getattr(self, name) for name in ("shape", "entries", "symmetric")}


@lru_cache(maxsize=4)
def _triangle(n_regions: int, diagonal: bool) -> Layout:
    """Its indices take longer to list than one scan takes to predict from."""
    return Layout.where(~np.eye(n_regions, dtype=bool) | diagonal, symmetric=True)


@dataclass(frozen=True, eq=False)
class Block:
    """One kind of feature, such as the DAG's weights, with a row a scan."""

    values: np.ndarray  # (n_scans, n_entries)
    layout: Layout
    live: np.ndarray | None = None  # (n_scans, n_regions); the entries of a dead region are missing
    share: float = 1.0  # of the targets' variance that it is expected to explain, beside the node features
    for_numbers: float = 1.0  # a factor on that share, where the targets are numbers

    def prior_share(self, are_numbers: bool) -> float:
        return self.share * (self.for_numbers if are_numbers else 1)

    def take(self, scans: np.ndarray | slice) -> Block:
        return replace(self, values=self.values[scans], live=None if self.live is None else self.live[scans])

    def batches(self) -> Iterator[slice]:
        """Yield runs of scans whose whole arrays take little memory."""
        size = max(1, _VALUES_A_BATCH // prod(self.layout.shape))
        return (slice(start, start + size) for start in range(0, len(self.values), size))

    def missing(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each scan that has dead regions, with the mask of its missing entries."""
        if self.live is not None:
            for scan in np.flatnonzero(~self.live.all(axis=1)).tolist():
                yield scan, ~self.layout.among(self.live[scan])

    def with_gaps(self) -> np.ndarray:
        """Return the values, with NaN for those that are missing."""
        values = self.values if self.live is None or self.live.all() else self.values.copy()
        for scan, missing in self.missing():
            values[scan, missing] = np.nan
        return values

    def filled(self, means: np.ndarray | None = None) -> Block:
        """Return the block with each missing entry at its mean: in the whole array `means`, or over the other scans."""
        if self.live is None or self.live.all():
            return self
        values, counts = self.values.copy(), np.full(self.values.shape[1], len(self.values))
        for scan, missing in self.missing():
            values[scan, missing] = 0
            counts -= missing
        fill = values.sum(axis=0, dtype=float) / counts.clip(1) if means is None else self.layout.pack(means)
        for scan, missing in self.missing():
            values[scan, missing] = fill[missing]
        return replace(self, values=values, live=None)

    def compact(self) -> Block:
        """Return a dense matrix block without the entries that are zero in all scans, or that mirror others."""
        if len(self.layout.shape) != 2 or len(self.layout.entries) < prod(self.layout.shape):
            return self
        matrices = self.values.reshape(-1, *self.layout.shape)
        layout = Layout.where(
            np.asarray(matrices.any(axis=0)), all(np.array_equal(matrix, matrix.T) for matrix in matrices)
        )
        if len(layout.entries) == len(self.layout.entries):
            return self
        return replace(self, values=self.values.take(layout.entries, axis=1), layout=layout)


def concatenate_blocks(parts: Sequence[Block]) -> Block:
    """Return one block of all the parts' scans."""
    values, layout = [part.values for part in parts], parts[0].layout
    if not all(np.array_equal(part.layout.mirrors, layout.mirrors) for part in parts):
        layout = Layout.dense(*layout.shape)
        values = [layout.pack(part.layout.unpack(part.values)) for part in parts]
    lives = [np.ones((len(part.values), layout.shape[0]), bool) if part.live is None else part.live for part in parts]
    return replace(parts[0], values=np.concatenate(values), layout=layout, live=np.concatenate(lives))
