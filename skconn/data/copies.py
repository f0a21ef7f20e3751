"""Finding scans that are one recording under several names."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from skconn.data.graphs import Graphs
from skconn.data.scans import MIN_FRAMES, Scan
from skconn.numerics.signals import standardize

_SKETCH_FRAMES, _SKETCH_REGIONS, _SKETCH_ENTRIES = 24, 64, 1500
# Sketches within this cosine distance are compared in full. Two people's are about 1 apart.
_SKETCH_DISTANCE = 0.4
# The mean gap in standard deviations that rounding may leave between copies. Between people it is about 1.
_ROUNDING = 0.05
# For graphs, the largest gap, in standard deviations between scans.
_GRAPH_ROUNDING, _FEWEST_ENTRIES = 0.01, 6


def find_originals(X: Sequence[Scan] | Graphs) -> np.ndarray:
    """Return for each checked scan the index of its first copy, which is its own where there is none before it.

    A copy may be rescaled, rounded, cut at one end or censored otherwise. Of graphs, only near-equal ones count.
    """
    if isinstance(X, Graphs):
        return _original_graphs(X.blocks[X.channels[-1]].values)
    by_start, by_end = (_aligned_originals([scan.signals[::step] for scan in X]) for step in (1, -1))
    return by_start[by_end]


def join_copies(subjects: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Make one subject of those who share a recording."""
    links = coo_array((np.ones(len(subjects)), (subjects, subjects[originals])), shape=(subjects.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][subjects].astype(int)


def _original_graphs(values: np.ndarray) -> np.ndarray:
    """Graphs that are empty, or differ in only a few entries, can be equal without being copies."""
    varying = np.flatnonzero(values.max(axis=0) > values.min(axis=0))
    if len(varying) < _FEWEST_ENTRIES:
        return np.arange(len(values))
    sample = values[:, np.random.default_rng(0).permutation(varying)[:_SKETCH_ENTRIES]]
    sketches = sample - sample.mean(axis=0)
    tolerance = _GRAPH_ROUNDING * sketches.std()
    return _first_of_each(sketches, lambda i, j: values[i].any() and np.abs(values[i] - values[j]).max() < tolerance)


def _aligned_originals(cohort: list[np.ndarray]) -> np.ndarray:
    return _first_of_each(np.array(list(map(_sketch, cohort))), lambda i, j: _same_signals(cohort[i], cohort[j]))


def _first_of_each(sketches: np.ndarray, are_copies: Callable[[int, int], bool]) -> np.ndarray:
    search = NearestNeighbors(radius=_SKETCH_DISTANCE, metric="cosine").fit(sketches)
    originals = np.arange(len(sketches))
    for scan, near in enumerate(search.radius_neighbors(sketches, sort_results=True)[1]):
        originals[scan] = next((originals[other] for other in near[near < scan][:3] if are_copies(other, scan)), scan)
    return originals


def _sketch(signals: np.ndarray) -> np.ndarray:
    """Whether a signal rises or falls is free of its units and its offset."""
    start = np.isnan(signals).all(axis=1).argmin() // _SKETCH_FRAMES * _SKETCH_FRAMES
    steps = np.diff(signals[start : start + _SKETCH_FRAMES + 1, :: signals.shape[1] // _SKETCH_REGIONS + 1], axis=0)
    sketch = np.zeros((_SKETCH_FRAMES, steps.shape[1]), np.float32)
    sketch[: len(steps)] = np.nan_to_num(np.sign(steps))
    return sketch.ravel()


def _same_signals(first: np.ndarray, second: np.ndarray) -> bool:
    n_frames = min(len(first), len(second))
    shared = np.flatnonzero(~(np.isnan(first[:n_frames]).all(axis=1) | np.isnan(second[:n_frames]).all(axis=1)))
    if len(shared) < MIN_FRAMES:
        return False
    scores, other_scores = standardize(first[shared])[0], standardize(second[shared])[0]
    live = scores.any(axis=0) & other_scores.any(axis=0)
    return bool(live.any() and np.abs(scores - other_scores)[:, live].mean() < _ROUNDING)
