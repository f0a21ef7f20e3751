"""One scan's signals, standardised once for all that is computed from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from skconn.numerics.signals import live_regions, usable_frames, z_scores

# What a cohort shares, such as its mean covariance, has settled within this many scans.
MAX_SAMPLED = 1024
# Frames up to this far apart may share noise. As many lags again show how alike unrelated frames are.
_NEAR = 10
_SHORT_GAP = 3
_FRAMES_A_PRODUCT = 64


class Frames:
    """A checked scan's z-scores in float32, with zeros in censored frames and dead regions."""

    def __init__(self, signals: np.ndarray) -> None:
        self.live = live_regions(signals)
        self.usable = usable_frames(signals, self.live)
        self.scores, self.deviations = z_scores(signals, self.live, self.usable, np.float32)
        self.kept = self.scores if self.usable.all() else self.scores[self.usable]
        self.n_usable = len(self.kept)
        self.variance = sampling_variance(self.kept)
        self.moments: Any = None  # the lagged moments, where fit keeps them for transform

    @property
    def gaps(self) -> float:
        """The share of usable frames that follow a short gap. A long one is as good as a cut."""
        if self.n_usable == len(self.usable):
            return 0.0
        steps = np.diff(np.flatnonzero(self.usable))
        return np.count_nonzero((steps > 1) & (steps <= 1 + _SHORT_GAP)) / self.n_usable

    def thinned(self, seed: int) -> Frames:
        """Return the scan with a quarter of its frames censored, here and there."""
        kept = np.random.default_rng(seed).permutation(len(self.usable)) % 4 > 0
        return Frames(np.where((self.usable & kept)[:, np.newaxis], self.scores, np.nan))

    def without(self, regions: np.ndarray) -> Frames:
        """Return the scan with a mask's regions dead, unless that would leave fewer than two."""
        if not (self.live & regions).any() or (self.live & ~regions).sum() < 2:
            return self
        return Frames(np.where(np.outer(self.usable, ~regions), self.scores, np.nan))

    def halves(self) -> list[Frames]:
        """Return the two stretches that hold half the usable frames each."""
        signals = np.where(self.usable[:, np.newaxis], self.scores, np.nan)
        return [Frames(half) for half in np.split(signals, [np.flatnonzero(self.usable)[self.n_usable // 2]])]


def as_frames(scan: Frames | np.ndarray) -> Frames:
    return scan if isinstance(scan, Frames) else Frames(scan)


def sample_frames(cohort: Sequence[np.ndarray]) -> dict[int, Frames]:
    """Standardise a cohort's scans, or an even sample of a large one, by their indices."""
    return {index: Frames(cohort[index]) for index in range(0, len(cohort), -(-len(cohort) // MAX_SAMPLED))}


def sampling_variance(frames: np.ndarray) -> float:
    """Return one over the number of independent frames among these, which are in their order in time.

    This is Bartlett's formula, from the frames' own likeness to their neighbours, so it holds for any filter and TR,
    and also where censored frames were deleted.
    """
    n_frames, n_regions = frames.shape
    near = max(min(_NEAR, n_frames // 4), 1)
    unit = np.zeros((n_frames + 2 * near, n_regions), np.float32)
    # Among many regions, the global signal would make unrelated frames look alike.
    np.subtract(
        frames, frames @ np.full((n_regions, 1), (n_regions > _NEAR) / n_regions, np.float32), out=unit[:n_frames]
    )
    unit /= np.sqrt(np.vecdot(unit, unit) + np.float32(1e-12))[:, np.newaxis]
    likeness, n_pairs = np.zeros(2 * near), n_frames - np.arange(1, 2 * near + 1)
    for start in range(0, n_frames, _FRAMES_A_PRODUCT):
        stop = min(start + _FRAMES_A_PRODUCT, n_frames)
        products = unit[start:stop] @ unit[start + 1 : stop + 2 * near].T
        cosines = as_strided(products, (stop - start, 2 * near), (sum(products.strides), products.itemsize))
        likeness += np.einsum("tl,tl->l", cosines, cosines)
    chance = likeness[near:].sum() / n_pairs[near:].sum()
    shared = (likeness[:near] - chance * n_pairs[:near]).sum() / max(1 - chance, 0.1)
    return float(max(1 + 2 * shared / n_frames, 0.5)) / n_frames
