"""One scan's signals, standardised once for all that is computed from them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from skconn.numerics.signals import live_regions, usable_frames, z_scores

# What a cohort shares, such as its mean covariance, has settled within this many scans.
MAX_SAMPLED = 1024
# Frames up to this far apart may share noise. As many lags again show how alike unrelated frames are.
_NEAR = 10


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

    def halves(self) -> list["Frames"]:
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
    np.subtract(frames, frames.mean(axis=1, keepdims=True) * (n_regions > _NEAR), out=unit[:n_frames])
    unit /= np.sqrt(np.vecdot(unit, unit) + np.float32(1e-12))[:, np.newaxis]
    cosines = np.vecmat(unit[:n_frames], sliding_window_view(unit[1:], 2 * near, axis=0))
    likeness, n_pairs = np.einsum("tl,tl->l", cosines, cosines), n_frames - np.arange(1, 2 * near + 1)
    chance = likeness[near:].sum() / n_pairs[near:].sum()
    shared = (likeness[:near] - chance * n_pairs[:near]).sum() / max(1 - chance, 0.1)
    return float(max(1 + 2 * shared / n_frames, 0.5)) / n_frames
