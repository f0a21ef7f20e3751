"""What the directed transformers share: a cohort's structure with its verdicts, and each scan's weights on it."""

import warnings
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import one_blas_thread, parallel_map
from skconn._utils.params import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions, shared, validate_params
from skconn.connectivity.base import ConnectivityTransformer, Row
from skconn.connectivity.nodes import VIEWS, NodeFeatures, fit_nodes
from skconn.data.blocks import Layout
from skconn.data.checks import check_scans
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, Scans, as_scans, region_labels
from skconn.data.subjects import subjects_of
from skconn.numerics.devices import check_device, on_host
from skconn.numerics.frames import MAX_SAMPLED, Frames, as_frames, sample_frames
from skconn.numerics.length import halving_sample
from skconn.numerics.svar import tuning
from skconn.numerics.svar.cohort import CohortGraph, PooledCohort, prepare_cohort
from skconn.numerics.svar.families import Families, edges_of
from skconn.numerics.svar.moments import Moments, batch_moments, scan_moments
from skconn.numerics.svar.pools import assign_pools, pool_moments
from skconn.numerics.svar.verdicts import MIN_RESAMPLES, decide_arrows, random_halves, stability_table
from skconn.numerics.svar.weights import CohortModel, fit_cohort_model, fit_neighbours, refine_weights

if TYPE_CHECKING:
    import pandas as pd


_MAX_COLUMNS = 10_000  # of the lagged covariance: 0.4 GB
_MAX_BATCH_ENTRIES = 2**22
_DEVICE_BATCH_SCALE = 16
_MAX_KEPT_ENTRIES = 2**27  # of the moments that fit keeps for transform


class StructuralConnectivity(ConnectivityTransformer):
    """Base of the structural vector autoregressions. A subclass writes `_learn`."""

    _parameter_constraints: dict = {
        **ConnectivityTransformer._parameter_constraints,
        **shared("device", "memory", "random_state"),
        "n_lags": COUNT,
        "penalty": POSITIVE,
        "shrinkage": NON_NEGATIVE,
        "node_features": [StrOptions({"tangent", "correlation"})],
        "amplitudes": ["boolean"],
    }
    _views = VIEWS | {"neighbours": 0.0}
    # Numbers such as age show all over the brain and in its amplitudes, and less in the few directed weights.
    _for_numbers = {"edges": 0.25, "lags": 0.25, "neighbours": 0.25, "covariances": 3.0}
    n_lags: int
    penalty: float
    shrinkage: float
    node_features: str
    amplitudes: bool
    memory: Any
    device: str
    random_state: Any
    parents_: Any
    decided_: Any
    converged_: Any
    reference_: Any
    neighbours_: Any

    @abstractmethod
    def _learn(self, cohort: PooledCohort) -> CohortGraph:
        """Return the cohort's graph."""

    @property
    def _shares_structure(self) -> bool:
        return True

    @property
    def _batch_size(self) -> int:
        return 8

    @property
    def common_loadings_(self) -> np.ndarray:
        """How much of each common signal each region holds, of shape (n_signals, n_regions)."""
        common = self.weight_state_.get("common")
        return np.empty((0, self.n_features_in_)) if common is None else common["loadings"].T

    def decompose(self, X: Scans) -> Bunch:
        """Return each scan's whole model.

        Returns
        -------
        Bunch
            - ``contemporaneous``: ``(n_scans, n_regions, n_regions)``, the graphs.
            - ``lagged``: ``(n_scans, n_lags, n_regions, n_regions)``; ``[s, k, i, j]`` is i, k + 1 frames ago, on j.
            - ``noise_variances``: ``(n_scans, n_regions)``, as shares of each region's variance; 0 for a dead region.
            - ``n_frames``: ``(n_scans,)``, the frames that had `n_lags` usable frames before them.
            - ``converged``: ``(n_scans,)``, whether the solver of the scan's structure reached its stopping rule.
        """
        check_is_fitted(self)
        solutions = list(
            self._solve_each(self._check_scans(X, reset=False), {}, lambda titles, frames, solutions: solutions)
        )
        weights = np.stack([families.dense(self.n_lags) for families in solutions])
        return Bunch(
            contemporaneous=weights[:, 0],
            lagged=weights[:, 1:],
            noise_variances=np.array([families.noise_variances for families in solutions]),
            n_frames=np.array([families.n_frames for families in solutions]),
            converged=np.array([families.converged and self.converged_ is not False for families in solutions]),
        )

    @available_if(lambda self: self._shares_structure)
    @validate_params(
        {"n_resamples": [Interval(Integral, MIN_RESAMPLES, None, closed="left")]}, prefer_skip_nested_validation=True
    )
    def edge_stability(self, X: Scans, n_resamples: int = 50) -> "pd.DataFrame":
        """Say how sure each arrow of the cohort's graph is, and learn the graph again on random halves of the subjects.

        Parameters
        ----------
        X : list of scans, or array of shape (n_scans, n_frames, n_regions)
            The scans that `fit` saw, or others to replicate the graph on.
        n_resamples : int, default=50
            The number of halves, at least 20. Each searches for the graph anew.

        Returns
        -------
        DataFrame
            A row for each arrow:

            - ``source``, ``target``: the regions' names, or else their indices.
            - ``stability``: the share of halves that link the two, in either direction.
            - ``direction_stability``: the share of those that have this arrow.
            - ``undecided``: the opposite of `decided_`.
        """
        check_is_fitted(self)
        scans = self._check_scans(X, reset=False)

        # The halves share the frames and moments of as many scans as may be kept.
        n_kept = min(_MAX_KEPT_ENTRIES // (self.n_features_in_ * (self.n_lags + 1)) ** 2, MAX_SAMPLED)
        kept = [Frames(scan.signals) for scan in scans[:n_kept]]

        def learn(indices: np.ndarray) -> np.ndarray:
            sample = {place: kept[index] for place, index in enumerate(indices) if index < n_kept}
            return self._learn(self._pool([scans[index] for index in indices], sample)).edges

        halves = random_halves(subjects_of(scans), n_resamples, check_random_state(self.random_state))
        with one_blas_thread():
            if (decided := self.decided_) is None:  # saved before verdicts were part of the model
                decided = decide_arrows(self._learn(self._pool(scans, {})))
            resampled = parallel_map(learn, halves, n_jobs=self.n_jobs, verbose=self.verbose, description="Resamples")
            return stability_table(edges_of(self.parents_), decided, resampled, region_labels(self))

    def refine(self, X: Scans, graphs: Graphs, gradient: Callable[[Graphs], np.ndarray]) -> Graphs:
        """Return a few scans' `graphs`, with weights that trade the scans' likelihood against a task loss.

        Weights move inside each scan's structure. `gradient` maps graphs to the loss's gradient in their channels.
        """
        (solved, covariances), n_regions = self._solve_again(as_scans(X), graphs), self.n_features_in_
        targets = np.arange(n_regions)[:, np.newaxis]

        def changed(changes: list[np.ndarray]) -> Graphs:
            dense = np.array(
                [one._replace(weights=w).dense(self.n_lags) for one, w in zip(solved, changes, strict=True)]
            )
            blocks = graphs.blocks
            for name, change in [("edges", dense[:, 0]), ("lags", dense[:, 1:].sum(axis=1))]:
                values = blocks[name].values + blocks[name].layout.pack(change).astype(np.float32)
                blocks = blocks | {name: replace(blocks[name], values=values)}
            return graphs.with_blocks(blocks, shaped=True)

        def in_weights(changes: list[np.ndarray]) -> list[np.ndarray]:
            pairs = zip(solved, gradient(changed(changes)), strict=True)
            return [whole[1 * (one.parents >= n_regions), one.parents % n_regions, targets] for one, whole in pairs]

        return changed(refine_weights(solved, covariances, in_weights))

    def _check_scans(self, X: Scans, *, reset: bool) -> list[Scan]:
        check_device(self.device)
        scans = check_scans(X, self, reset=reset, n_lags=self.n_lags)
        if (n_regions := scans[0].shape[1]) * (self.n_lags + 1) > _MAX_COLUMNS:
            raise ValueError(
                f"n_lags={self.n_lags} is too many for {n_regions} regions. Lower it to "
                f"{_MAX_COLUMNS // n_regions - 1} at most. If the scans are transposed, "
                "pass them as (n_frames, n_regions)."
            )
        return scans

    def _fit(self, scans: list[Scan]) -> dict[int, Frames]:
        self.parents_ = self.decided_ = self.converged_ = self.reference_ = self.neighbours_ = None
        self.weight_state_: dict[str, Any] = {}
        has_reference = self.output == "graph" and self.node_features == "tangent"
        if not self._shares_structure and not has_reference:
            return {}
        sample = sample_frames([scan.signals for scan in scans])
        halved = halving_sample(list(sample.values()))
        if self._shares_structure:
            graph = self._learn(self._pool(scans, sample, self.n_jobs, self.verbose))
            self.decided_, self.converged_ = decide_arrows(graph), graph.converged
            self.parents_, self.weight_state_ = fit_cohort_model(
                graph, list(sample.values()), halved, self.penalty, self.shrinkage
            )
            if has_reference:
                self.neighbours_ = fit_neighbours(self._model(), graph.cohort.measured_mean, halved)
            self._warn_of_trouble(int(not graph.edges.any()), int(not self.converged_), "The cohort's graph is")
        if has_reference:
            titles = [scans[index].title(index) for index in sample]
            self.reference_ = fit_nodes(list(sample.values()), titles, halved, self.amplitudes)
        return sample

    def _pool(
        self, scans: Sequence[Scan], sample: dict[int, Frames], n_jobs: int | None = 1, verbose: int = 0
    ) -> PooledCohort:
        """Return what the structure is learned from. The scans in the `sample` keep their moments."""
        indices, pools = assign_pools([scan.signals for scan in scans], self.n_lags)
        pooled = [sample.get(index) or scans[index].signals for index in indices]

        def measure(batch: list) -> list[Moments]:
            if self.device == "cpu":
                return [
                    one.moments or scan_moments(one, self.n_lags, for_search=False) for one in map(as_frames, batch)
                ]
            covariances, n_frames = batch_moments(list(map(as_frames, batch)), self.n_lags, self.device)
            return [Moments(one, None, n, np.nan) for one, n in zip(on_host(covariances), n_frames, strict=True)]

        def moments() -> Iterator[Moments]:
            for count, (scan, result) in enumerate(
                zip(pooled, self._map(measure, pooled, n_jobs, verbose), strict=True)
            ):
                if isinstance(scan, Frames) and count * result.covariance.size < _MAX_KEPT_ENTRIES:
                    scan.moments = result
                yield result

        return prepare_cohort(*pool_moments(moments(), pools), map(as_frames, pooled), self.n_lags)

    def _warn_of_trouble(self, n_empty: int, n_unconverged: int, subject: str) -> None:
        if n_empty:
            mend = "Lower penalty" if self.penalty > 1 else "The regions look independent; check the signals"
            warnings.warn(f"{subject} empty: no edge is worth its price. {mend}.", ConvergenceWarning, stacklevel=4)
        if n_unconverged:
            mend = 'Use solver="search"' if getattr(self, "solver", None) == "gradient" else "Raise penalty"
            warnings.warn(f"{subject} from a solver that did not converge. {mend}.", ConvergenceWarning, stacklevel=4)

    def _layouts(self) -> dict[str, Layout]:
        n_regions = self.n_features_in_
        shape = (self.n_lags + 1, n_regions, n_regions)
        if self.parents_ is None:
            entries = np.flatnonzero(~np.eye(shape[0] * n_regions, n_regions, dtype=bool))
        else:
            entries = (self.parents_ * n_regions + np.arange(n_regions)[:, np.newaxis])[self.parents_ >= 0]
        if self.output == "vector":
            return {"weights": Layout(shape, entries)}
        allowed = np.zeros(shape, bool)
        allowed.flat[entries] = True
        layouts = {"edges": Layout.where(allowed[0])}
        if self.output == "graph":
            layouts |= {
                "lags": Layout.where(allowed[1:].sum(axis=0) > 0),
                **NodeFeatures(self.reference_).layouts(n_regions),
            }
            if self.neighbours_ is not None:
                layouts["neighbours"] = Layout.where(edges_of(self.neighbours_["parents"]))
        return layouts

    def _shares(self, channels: list[str], layouts: dict[str, Layout]) -> dict[str, float]:
        shares = super()._shares(channels, layouts)
        if "neighbours" not in layouts:
            return shares
        decided = self.decided_.sum() / max(len(layouts["edges"].entries), 1)
        trust, both = float(np.clip(decided, tuning.MIN_TRUST, tuning.MAX_TRUST)), shares["edges"] + shares["lags"]
        return shares | {"edges": trust * both / 2, "lags": trust * both / 2, "neighbours": (1 - trust) * both}

    def _suffix(self, channel: int) -> str:
        return f" (lag {channel})" if channel else ""

    def _traits(self) -> dict[str, Any]:
        # A longer scan affords more parents, and least squares leaves a small bias.
        return {"follows_frames": self.weight_state_.get("length_bias") is None, "decided": self.decided_}

    def _rows(self, scans: list[Scan], layouts: dict[str, Layout], reusable: Any) -> Iterator[Row]:
        nodes = NodeFeatures(self.reference_)

        def rows(titles: list[str], batch: list[Frames], solutions: list[Families]) -> Iterator[Row]:
            views = nodes.compute(batch, titles, self.device) if self.output == "graph" else {}
            if "neighbours" in layouts:
                neighbours = self._model()._replace(**self.neighbours_).solve_all(batch, self.device)
                views["neighbours"] = [families.dense(self.n_lags)[0] for families in neighbours]
            for index, (frames, families) in enumerate(zip(batch, solutions, strict=True)):
                weights, frames.moments = families.dense(self.n_lags), None
                arrays = {"weights": weights, "edges": weights[0], "lags": weights[1:].sum(axis=0)}
                arrays |= {name: view[index] for name, view in views.items()}
                values = {name: layout.pack(arrays[name]) for name, layout in layouts.items()}
                yield values | {"solution": families if self.parents_ is None else None}

        return self._solve_each(scans, reusable or {}, rows)

    def _solve_each[Result](
        self,
        scans: list[Scan],
        sample: dict[int, Frames],
        finish: Callable[[list[str], list[Frames], list[Families]], Iterable[Result]],
    ) -> Iterator[Result]:
        """Yield a result a scan, from ``finish(titles, frames, solutions)`` of each batch."""

        def solve(batch: list[tuple[str, np.ndarray, Frames | None]]) -> Iterable[Result]:
            titles, signals, _ = map(list, zip(*batch, strict=True))
            frames = [kept or Frames(raw) for _, raw, kept in batch]
            return finish(titles, frames, self._solve(signals, frames))

        items = [(scan.title(index), scan.signals, sample.get(index)) for index, scan in enumerate(scans)]
        return self._map(solve, items, self.n_jobs, self.verbose)

    def _solve(self, signals: list[np.ndarray], frames: list[Frames]) -> list[Families]:
        model = self._model()
        for one in frames if self.device == "cpu" else ():
            one.moments = model.completed(one)  # for the neighbours too
        return model.solve_all(frames, self.device)

    def _solve_again(self, scans: list[Scan], graphs: Graphs) -> tuple[list[Families], list[np.ndarray]]:
        """Return the solutions behind some scans' graphs, and the covariances that they were solved from."""
        model, frames = self._model(), [Frames(scan.signals) for scan in scans]
        return list(map(model.solve, frames)), [model.moments(one).covariance for one in frames]

    def _map[Result](
        self, function: Callable[[list], Iterable[Result]], items: list, n_jobs: int | None, verbose: int
    ) -> Iterator[Result]:
        """Yield a result for each scan from batches, which save the gradient solver time, and joblib too."""
        fits = _MAX_BATCH_ENTRIES // (self.n_features_in_ * (self.n_lags + 1)) ** 2
        scale = 1 if self.device == "cpu" else _DEVICE_BATCH_SCALE
        size = min(scale * fits, scale * self._batch_size, len(items) // effective_n_jobs(n_jobs))
        size = max(size, 1) if self.memory is None else 1  # a cache's entry must be one scan's
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        results = parallel_map(
            lambda batch: list(function(batch)), batches, n_jobs=n_jobs, verbose=verbose, description="Batches"
        )
        return chain.from_iterable(results)

    def _model(self) -> CohortModel:
        return CohortModel(self.n_lags, self.parents_, self.shrinkage, **self.weight_state_)
