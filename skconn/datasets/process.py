"""Random sparse SVAR processes, and their simulation."""

import math
from dataclasses import dataclass

import numba
import numpy as np

EDGES_PER_REGION = 1.5
LAGGED_EDGES_PER_REGION = 0.5
POSITIVE_SHARE = 0.75
MAX_MEAN_GAIN, MAX_OWN_GAIN = 0.9, 0.98  # of the cohort's weights, and of a subject's


@dataclass(frozen=True)
class Edges:
    """The edges of a process, sorted so that each region's inputs come before its outputs, but for `feedback` ones."""

    n_regions: int
    sources: np.ndarray
    targets: np.ndarray
    lags: np.ndarray
    feedback: np.ndarray  # True for an edge that runs back along one of the DAG's

    @property
    def between_regions(self) -> np.ndarray:
        """False for a region's edge to itself."""
        return self.sources != self.targets

    def to_dense(self, weights: np.ndarray, n_lags: int) -> np.ndarray:
        """Scatter `weights` into an array of shape (1 + n_lags, n_regions, n_regions)."""
        dense = np.zeros((1 + n_lags, self.n_regions, self.n_regions))
        dense[self.lags, self.sources, self.targets] = weights
        return dense

    def run(self, weights: np.ndarray, innovations: np.ndarray) -> np.ndarray:
        """Drive the process with `innovations` of shape (n_frames, n_regions), which become the signals."""
        if not self.feedback.any():
            return _propagate(innovations, self.sources, self.targets, self.lags, weights)
        dense = self.to_dense(self.stabilize(weights, MAX_OWN_GAIN), self.lags.max())
        mixing = np.linalg.inv(np.eye(self.n_regions) - dense[0])
        for frame in range(len(innovations)):
            past = innovations[:frame][::-1][: len(dense) - 1]
            innovations[frame] = (innovations[frame] + np.tensordot(past, dense[1 : len(past) + 1])) @ mixing
        return innovations

    def stabilize(self, weights: np.ndarray, max_gain: float) -> np.ndarray:
        """Weaken the feedback edges until no loop, over any lags, can return more than `max_gain` of a signal."""
        while np.abs(np.linalg.eigvals(self.to_dense(np.abs(weights), self.lags.max()).sum(axis=0))).max() > max_gain:
            weights = np.where(self.feedback, 0.9 * weights, weights)
        return weights


def draw_process(n_regions: int, n_lags: int, rng: np.random.Generator) -> tuple[Edges, np.ndarray]:
    """Draw edges and their weights.

    Lagged edges follow the DAG's hidden order too. With no loop between regions, the process is stable whatever
    weights a class, site or subject gives them.
    """
    n_dag_edges = round(EDGES_PER_REGION * n_regions)
    n_lagged_edges = round(LAGGED_EDGES_PER_REGION * n_regions) if n_lags else 0
    dag = _draw_pairs(n_regions, n_dag_edges, rng)
    lagged = _draw_pairs(n_regions, n_lagged_edges, rng)
    own_past = np.tile(np.arange(n_regions if n_lags else 0), (2, 1))

    sizes = [dag.shape[1], lagged.shape[1], own_past.shape[1]]
    sources, targets = np.hstack([dag, lagged, own_past])
    lags = np.repeat([0, 1, 1], sizes)
    lags[sizes[0] : sizes[0] + sizes[1]] = rng.integers(1, max(n_lags, 1) + 1, sizes[1])
    weights = rng.uniform(np.repeat([0.3, 0.2, 0.2], sizes), np.repeat([0.6, 0.4, 0.4], sizes))
    weights[(sources != targets) & (rng.random(len(weights)) > POSITIVE_SHARE)] *= -1

    by_target = np.argsort(targets, kind="stable")
    region_at = rng.permutation(n_regions)
    edges = Edges(
        n_regions,
        region_at[sources[by_target]],
        region_at[targets[by_target]],
        lags[by_target],
        np.zeros(len(lags), bool),
    )
    return edges, weights[by_target]


def add_loops(edges: Edges, weights: np.ndarray, share: float, rng: np.random.Generator) -> tuple[Edges, np.ndarray]:
    """Make a share of the DAG's edges two-way, with a weight of the same sign."""
    in_dag = np.flatnonzero(edges.lags == 0)
    back = rng.permutation(in_dag)[: math.ceil(share * len(in_dag))]
    looped = Edges(
        edges.n_regions,
        np.append(edges.sources, edges.targets[back]),
        np.append(edges.targets, edges.sources[back]),
        np.append(edges.lags, edges.lags[back]),
        np.append(edges.feedback, np.ones(len(back), bool)),
    )
    weights = np.append(weights, np.sign(weights[back]) * rng.uniform(0.25, 0.4, len(back)))
    return looped, looped.stabilize(weights, MAX_MEAN_GAIN)


def _draw_pairs(n_regions: int, n_pairs: int, rng: np.random.Generator) -> np.ndarray:
    pairs = np.array(np.triu_indices(n_regions, 1))
    return rng.choice(pairs, min(n_pairs, pairs.shape[1]), replace=False, axis=1)


@numba.njit(cache=True, nogil=True)
def _propagate(
    signals: np.ndarray, sources: np.ndarray, targets: np.ndarray, lags: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    for frame in range(len(signals)):
        for edge in range(len(weights)):
            if lags[edge] <= frame:
                signals[frame, targets[edge]] += weights[edge] * signals[frame - lags[edge], sources[edge]]
    return signals
