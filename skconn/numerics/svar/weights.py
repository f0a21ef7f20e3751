"""A scan's weights on a cohort's structure, made comparable between scans, and their refinement by a task loss."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from skconn.numerics.covariance import complete_covariance, live_mean
from skconn.numerics.frames import Frames, sampling_variance
from skconn.numerics.length import fit_length_bias, remove_length_bias
from skconn.numerics.matrices import inverse
from skconn.numerics.signals import window_ends
from skconn.numerics.svar import tuning
from skconn.numerics.svar.cohort import CohortGraph, all_edges
from skconn.numerics.svar.common import CommonSignals
from skconn.numerics.svar.families import (
    Families,
    complete_parents,
    curvature_products,
    parents_of,
    ridge_for,
    solve_batch,
    solve_families,
    solve_loops,
)
from skconn.numerics.svar.moments import Moments, batch_moments, scan_moments

_MAX_AVERAGED_ENTRIES = 2**23
_MIN_AVERAGED_SCANS = 32
# The least variance that completion assumes of any combination of columns, which filtering takes to zero.
_COMPLETION_FLOOR = 0.02
_REFINEMENT_STEPS = 3


class CohortModel(NamedTuple):
    """What a scan's weights depend on beside the scan. Where a part is None, it is left out."""

    n_lags: int
    parents: np.ndarray
    shrinkage: float
    ridge: float | None = None  # by default each scan's own, which makes a short scan's weights smaller
    precision: np.ndarray | None = None  # of the cohort's lagged covariance, to fill in dead regions
    length_bias: dict[str, np.ndarray] | None = None
    common: dict[str, np.ndarray] | None = None  # the fields of `CommonSignals`
    loop_weights: np.ndarray | None = None  # the cohort's weights, where its graph has loops

    def completed(self, frames: Frames) -> Moments:
        """Return a scan's moments, with its dead regions filled in."""
        moments = frames.moments or scan_moments(frames, self.n_lags, for_search=False)
        if self.precision is None or frames.live.all() or moments.covariance.diagonal().all():
            return moments
        dead = np.tile(~frames.live, self.n_lags + 1)
        return moments._replace(covariance=complete_covariance(moments.covariance, dead, self.precision))

    def moments(self, frames: Frames) -> Moments:
        """Return the same without the common signals."""
        moments = self.completed(frames)
        if self.common is None:
            return moments
        return moments._replace(covariance=CommonSignals(**self.common).from_covariance(moments.covariance))

    def solve(self, frames: Frames) -> Families:
        """Return a scan's weights. Those from and to a dead region are zero."""
        moments = self.moments(frames) if self.ridge is not None else scan_moments(frames, self.n_lags)
        ridge = ridge_for(self.parents, moments.n_effective, self.shrinkage) if self.ridge is None else self.ridge
        if self.loop_weights is None:
            families = solve_families(moments, self.parents, ridge)
        else:
            families = solve_loops(moments, self.parents, ridge, self.loop_weights)
        return self._finish(frames, families)

    def solve_all(self, batch: list[Frames], device: str) -> list[Families]:
        """`solve` some scans. On a device, those without dead regions go together, unless the graph has loops."""
        together, solved = [one for one in batch if one.live.all()], {}
        if device != "cpu" and together and self.ridge is not None and self.loop_weights is None:
            covariances, n_frames = batch_moments(together, self.n_lags, device)
            if self.common is not None:
                covariances = CommonSignals(**self.common).from_covariance(covariances)
            solved = dict(zip(together, solve_batch(covariances, n_frames, self.parents, self.ridge), strict=True))
        return [self._finish(one, solved[one]) if one in solved else self.solve(one) for one in batch]

    def _finish(self, frames: Frames, families: Families) -> Families:
        weights = remove_length_bias(families.weights, self._variance(frames), self.length_bias)
        if not frames.live.all():
            weights = weights * frames.live[:, np.newaxis] * frames.live[self.parents % len(frames.live)]
        return families._replace(weights=weights, noise_variances=families.noise_variances * frames.live)

    def _variance(self, frames: Frames) -> float:
        """Return the sampling variance of the windows, of which one censored frame costs several."""
        if frames.n_usable == len(frames.usable):
            return frames.variance
        return sampling_variance(frames.scores[window_ends(frames.usable, self.n_lags)])


def fit_cohort_model(
    graph: CohortGraph, scans: list[Frames], halved: list[Frames], penalty: float, shrinkage: float
) -> tuple[np.ndarray, dict[str, Any]]:
    """Return the parents and the optional parts of a `CohortModel`. The `halved` scans show the bias of length."""
    cohort, edges = graph.cohort, all_edges(graph, penalty)
    (n_columns, n_regions), n_lags = edges.shape, len(edges) // edges.shape[1] - 1
    parents = complete_parents(parents_of(edges), n_lags, along_edges=True)
    model = CohortModel(n_lags, parents, shrinkage)
    averaged = scans[:: -(-len(scans) // max(_MAX_AVERAGED_ENTRIES // n_columns**2, _MIN_AVERAGED_SCANS))]
    mean = live_mean((model.moments(one).covariance, np.tile(one.live, n_lags + 1)) for one in averaged)
    identity = np.eye(n_columns)
    if lapack.dpotrf(mean + _COMPLETION_FLOOR / 2 * identity)[1]:  # entries from different scans need not fit together
        mean -= np.linalg.eigvalsh(mean)[0] * identity
    precision = inverse(mean + _COMPLETION_FLOOR * identity).astype(np.float32)
    state: dict[str, Any] = {"ridge": ridge_for(parents, cohort.n_scan_effective, shrinkage), "precision": precision}
    if cohort.common.loadings.size:
        state["common"] = cohort.common._asdict()
    if connected_components(graph.edges, connection="strong")[0] < n_regions:
        weights = graph.weights[:n_regions] * cohort.scale[:n_regions] / cohort.scale[:n_regions, np.newaxis]
        now = (parents >= 0) & (parents < n_regions)
        state["loop_weights"] = now * np.take_along_axis(weights.T, now * parents, axis=1)
    if shrinkage:
        state["length_bias"] = _fit_length_bias(model._replace(**state), halved)
    return parents, state


def fit_neighbours(model: CohortModel, covariance: np.ndarray, halved: list[Frames]) -> dict[str, Any]:
    """Return the fields that turn a model into a ridge regression of each region on its closest correlates."""
    n_regions = len(model.parents)
    closeness = covariance[:n_regions, :n_regions] - 3 * np.eye(n_regions)
    close = closeness > np.sort(closeness, axis=0)[-tuning.N_NEIGHBOURS - 1 :][0]
    parents = complete_parents(parents_of(close | close.T), model.n_lags, along_edges=False)
    fields: dict = {"parents": parents, "ridge": tuning.NEIGHBOUR_RIDGE, "common": None, "loop_weights": None}
    return fields | {"length_bias": _fit_length_bias(model._replace(**fields, length_bias=None), halved)}


def _fit_length_bias(model: CohortModel, halved: list[Frames]) -> dict[str, np.ndarray]:
    n_regions = len(model.parents)

    def denoise(slope: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Noise scales the weights and shifts them: a region's own past, other lags and edges each in their way."""
        lags, sources = np.divmod(model.parents, n_regions)
        kinds = np.where(lags < 0, -1, 2 * lags + (sources == np.arange(n_regions)[:, np.newaxis]))
        kept = np.zeros_like(slope)
        for kind in np.unique(kinds[kinds >= 0]):
            basis = np.stack([weights[kinds == kind], np.ones(np.count_nonzero(kinds == kind))], axis=1)
            kept[kinds == kind] = basis @ np.linalg.lstsq(basis, slope[kinds == kind])[0]
        return kept

    return fit_length_bias(
        lambda frames: (model.solve(frames).weights, model._variance(frames)), halved, denoise, model.n_lags
    )


def refine_weights(
    solved: Sequence[Families],
    covariances: Sequence[np.ndarray],
    task_gradients: Callable[[list[np.ndarray]], Sequence[np.ndarray]],
) -> list[np.ndarray]:
    """Return changes of some scans' weights that trade the likelihood of all their frames against a task loss.

    This is Eq. 14-16 of TBDS. `task_gradients` maps the changes so far to the loss's gradient in each scan's weights.
    A diagonal bound on the curvature (Gershgorin's) sets the steps, so that none overshoots on the likelihood. A weight
    of exactly zero is padding or belongs to a dead region, and stays.
    """
    changes = [np.zeros(families.weights.shape) for families in solved]
    for _ in range(_REFINEMENT_STEPS):
        for families, covariance, change, gradient in zip(
            solved, covariances, changes, task_gradients(changes), strict=True
        ):
            products, bounds = curvature_products(covariance, families.parents, families.ridge, change)
            noise = families.noise_variances[:, np.newaxis]
            misfit = products / (noise + np.vecdot(change, products)[:, np.newaxis]).clip(1e-12)
            change -= (families.weights != 0) * noise / bounds * (misfit + gradient / families.n_frames)
    return changes
