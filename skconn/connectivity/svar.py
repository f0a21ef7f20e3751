"""Directed connectivity from a structural vector autoregression."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skconn._utils.parallel import parallel_map
from skconn._utils.params import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions, shared, validate_params
from skconn.connectivity.base import ConnectivityTransformer, Row
from skconn.connectivity.nodes import VIEWS, NodeFeatures, fit_nodes
from skconn.data.blocks import Layout
from skconn.data.checks import check_scans
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan, Scans, as_scans, region_labels
from skconn.data.subjects import subjects_of
from skconn.numerics.frames import Frames, as_frames, sample_frames
from skconn.numerics.length import halving_sample
from skconn.numerics.svar.evidence import cohort_evidence, deal
from skconn.numerics.svar.families import Families, complete_parents, dag_of
from skconn.numerics.svar.moments import Moments, scan_moments
from skconn.numerics.svar.search import Structure
from skconn.numerics.svar.solver import MAX_COLUMNS, Settings, find_structures, solve_separately
from skconn.numerics.svar.stability import MIN_RESAMPLES, random_halves, stability_table
from skconn.numerics.svar.weights import CohortModel, fit_weight_state, refine_weights

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")

_BATCH_SIZES = {"search": 8, "gradient": 32}
_MAX_BATCH_ENTRIES = 2**22
_MAX_KEPT_ENTRIES = 2**27  # of the moments that fit keeps for transform


class SVARDagConnectivity(ConnectivityTransformer):
    """Directed acyclic graphs of regions, with lagged weights, from a structural vector autoregression.

    Each standardised scan is modelled as ``x[t] = x[t] @ A + x[t-1] @ A_1 + ... + x[t-p] @ A_p + noise``, where ``A``
    is exactly acyclic. Entry ``[i, j]`` means that region i drives region j.

    Parameters
    ----------
    n_lags : int, default=1
        The number of past frames, p. ``n_regions * (n_lags + 1)`` may be at most 10,000.
    structure : {"cohort", "scan"}, default="cohort"
        Learn one DAG in `fit` and give each scan its own weights on it, or a DAG for each scan, as the paper does.
        Single scans disagree about direction, so their DAGs make poor features.
    solver : {"search", "gradient"}, default="search"
        A compiled search over the orders of regions, or the paper's gradient descent, which is far slower.
    penalty : float, default=1.0
        Multiplies the price of an edge, which follows from the data. Larger values give sparser graphs.
    shrinkage : float, default=1.0
        Multiplies the ridge, which follows from the data: slight for long, unfiltered scans, and strong for band-passed
        ones. It is the same for all scans. At 0 the weights are plain least squares, which predict worse.
    node_features : {"tangent", "correlation"}, default="tangent"
        What fills the last channel of the graph output. The paper uses Pearson's correlation.
    amplitudes : bool, default=True
        Whether graphs with tangent node features also carry the regions' relative amplitudes, for prediction. Z-scored
        scans have none. Having seen z-scored scans, the model refuses those in their own units, and the reverse.
    output : {"graph", "matrix", "vector"}, default="graph"
        - "graph": ``(n_scans, 3, n_regions, n_regions)``: the DAG, the lagged weights summed over lags, node features.
        - "matrix": ``(n_scans, n_regions, n_regions)``: the DAG.
        - "vector": ``(n_scans, n_features)``: each contemporaneous and lagged weight that the structure allows.
    memory : str, path or joblib.Memory, optional
        Where to cache graphs, keyed on the scans and the parameters; under ``structure="scan"``, also each scan's DAG.
    n_jobs : int, optional
        The number of scans to work on at once.
    device : str, default="cpu"
        The torch device of the gradient solver.
    random_state : int, RandomState or None, default=None
        Seeds `edge_stability`. The graphs themselves involve no chance.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    dag_ : ndarray of shape (n_regions, n_regions), or None
        The edges of the cohort's DAG, as booleans. This and the next two are None under ``structure="scan"``.
    parents_ : ndarray of shape (n_regions, width), or None
        What drives each region, where ``k * n_regions + i`` is region i at lag k, and -1 is padding.
    converged_ : bool or None
        Whether the solver reached its stopping rule on the cohort.
    weight_state_ : dict
        What keeps weights comparable between scans: their one ``ridge``, and the means to fill in dead regions and to
        remove the bias of length.
    reference_ : dict or None
        The reference of the tangent node features and amplitudes, or None where they are not used.
    n_features_in_ : int
        The number of regions.
    feature_names_in_ : ndarray of shape (n_regions,)
        The regions' names, where the scans have them.

    See Also
    --------
    TaskAwareDagPipeline : Predict from these graphs, and let the task shape them.
    skconn.inspection.compare_groups : Test their edges.

    References
    ----------
    Yu et al. (2022). Learning task-aware effective brain connectivity for fMRI analysis with graph neural networks.
    IEEE Big Data.

    Examples
    --------
    >>> from skconn import SVARDagConnectivity
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=20, n_regions=10, random_state=0)
    >>> model = SVARDagConnectivity(output="matrix").fit(cohort.scans)
    >>> model.transform(cohort.scans).shape
    (20, 10, 10)
    >>> model.decompose(cohort.scans).lagged.shape
    (20, 1, 10, 10)
    """

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        **shared("device", "memory", "random_state"),
        "n_lags": COUNT,
        "structure": [StrOptions({"cohort", "scan"})],
        "solver": [StrOptions({"search", "gradient"})],
        "penalty": POSITIVE,
        "shrinkage": NON_NEGATIVE,
        "node_features": [StrOptions({"tangent", "correlation"})],
        "amplitudes": ["boolean"],
    }

    _views = VIEWS
    dag_: Any
    parents_: Any
    converged_: Any
    reference_: Any

    def __init__(
        self,
        n_lags: int = 1,
        *,
        structure: str = "cohort",
        solver: str = "search",
        penalty: float = 1.0,
        shrinkage: float = 1.0,
        node_features: str = "tangent",
        amplitudes: bool = True,
        output: str = "graph",
        memory: Any = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_lags = n_lags
        self.structure = structure
        self.solver = solver
        self.penalty = penalty
        self.shrinkage = shrinkage
        self.node_features = node_features
        self.amplitudes = amplitudes
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def decompose(self, X: Scans) -> Bunch:
        """Return each scan's whole model.

        Returns
        -------
        Bunch
            - ``contemporaneous``: ``(n_scans, n_regions, n_regions)``, the DAGs.
            - ``lagged``: ``(n_scans, n_lags, n_regions, n_regions)``; ``[s, k, i, j]`` is i, k + 1 frames ago, on j.
            - ``noise_variances``: ``(n_scans, n_regions)``, as shares of each region's variance; 0 for a dead region.
            - ``n_frames``: ``(n_scans,)``, the frames that had `n_lags` usable frames before them.
            - ``converged``: ``(n_scans,)``, whether the solver of the scan's structure reached its stopping rule.
        """
        check_is_fitted(self)
        solutions = list(
            self._solve_each(self._check_scans(X, reset=False), {}, lambda scan, frames, families: families)
        )
        weights = np.stack([families.dense(self.n_lags) for families in solutions])
        return Bunch(
            contemporaneous=weights[:, 0],
            lagged=weights[:, 1:],
            noise_variances=np.array([families.noise_variances for families in solutions]),
            n_frames=np.array([families.n_frames for families in solutions]),
            converged=np.array([families.converged and self.converged_ is not False for families in solutions]),
        )

    @available_if(lambda self: self.structure == "cohort")
    @validate_params(
        {"n_resamples": [Interval(Integral, MIN_RESAMPLES, None, closed="left")]}, prefer_skip_nested_validation=True
    )
    def edge_stability(self, X: Scans, n_resamples: int = 50) -> "pd.DataFrame":
        """Say how sure each arrow of the cohort's DAG is, by learning the DAG again on random halves of the subjects.

        Parameters
        ----------
        X : list of scans, or array of shape (n_scans, n_frames, n_regions)
            The scans that `fit` saw, or others to replicate the DAG on.
        n_resamples : int, default=50
            The number of halves, at least 20. Each takes about as long as `fit`.

        Returns
        -------
        DataFrame
            A row for each edge of `dag_`:

            - ``source``, ``target``: the regions' names, or else their indices.
            - ``stability``: the share of halves that link the two, in either direction.
            - ``direction_stability``: the share of those that agree with this direction.
            - ``undecided``: True unless at least half the halves link the two, and 97.5% of those agree.
        """
        check_is_fitted(self)
        scans = self._check_scans(X, reset=False)
        subjects = subjects_of(scans)
        rng = check_random_state(self.random_state)
        halves = random_halves(subjects, n_resamples, rng)
        cohorts = [[scans[index] for index in half] for half in halves]
        structures = parallel_map(
            self._find_structure, cohorts, n_jobs=self.n_jobs, verbose=self.verbose, description="Resamples"
        )
        return stability_table(self.dag_, (dag_of(found.parents) for found, _ in structures), region_labels(self))

    def refine(self, X: Scans, graphs: Graphs, gradient: Callable[[Graphs], np.ndarray]) -> Graphs:
        """Return a few scans' `graphs`, with weights that trade the scans' likelihood against a task loss.

        Weights move inside each scan's structure. `gradient` maps graphs to the loss's gradient in their channels.
        """
        frames, n_regions = [Frames(scan.signals) for scan in as_scans(X)], self.n_features_in_
        if self.parents_ is None:
            solved = [record.solution for record in graphs.scans]
            covariances = [scan_moments(one, self.n_lags, for_search=False).covariance for one in frames]
        else:
            model = self._model()
            solved, covariances = list(map(model.solve, frames)), [model.moments(one).covariance for one in frames]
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
        scans = check_scans(X, self, reset=reset, n_lags=self.n_lags)
        if (n_regions := scans[0].shape[1]) * (self.n_lags + 1) > MAX_COLUMNS:
            raise ValueError(
                f"n_lags={self.n_lags} is too many for {n_regions} regions. Lower it to "
                f"{MAX_COLUMNS // n_regions - 1} at most. If the scans are transposed, "
                "pass them as (n_frames, n_regions)."
            )
        return scans

    def _fit(self, scans: list[Scan]) -> dict[int, Frames]:
        self.dag_ = self.parents_ = self.converged_ = self.reference_ = None
        self.weight_state_: dict[str, Any] = {}
        has_reference = self.output == "graph" and self.node_features == "tangent"
        if self.structure == "scan" and not has_reference:
            return {}
        sample = sample_frames([scan.signals for scan in scans])
        cohort = list(sample.values())
        halved = halving_sample(cohort)
        if self.structure == "cohort":
            (parents, self.converged_), n_effective = self._find_structure(scans, sample, self.n_jobs, self.verbose)
            self.dag_, self.parents_ = dag_of(parents), complete_parents(parents, self.n_lags, along_edges=True)
            self.weight_state_ = fit_weight_state(self._model(), cohort, halved, n_effective)
            self._warn_of_trouble(int(not self.dag_.any()), int(not self.converged_), "The cohort's graph is")
        if has_reference:
            self.reference_ = fit_nodes(cohort, halved, self.amplitudes)
        return sample

    def _find_structure(
        self, scans: Sequence[Scan], sample: dict[int, Frames] | None = None, n_jobs: int | None = 1, verbose: int = 0
    ) -> tuple[Structure, float]:
        """Return a cohort's structure, and the effective frames of its typical scan."""
        indices, pools = deal([scan.signals for scan in scans], self.n_lags)
        dealt = [(sample or {}).get(index) or scans[index].signals for index in indices]
        n_effective: list[float] = []

        def moments() -> Iterator[Moments]:
            results = self._map(lambda batch: [scan_moments(one, self.n_lags) for one in batch], dealt, n_jobs, verbose)
            for scan, result in zip(dealt, results, strict=True):
                n_effective.append(result.n_effective)
                if isinstance(scan, Frames) and len(n_effective) * result.covariance.size < _MAX_KEPT_ENTRIES:
                    scan.moments = result._replace(coskewness=None)
                yield result

        (structure,) = find_structures([cohort_evidence(moments(), pools, self.shrinkage)], self._settings())
        return structure, float(np.mean(n_effective))

    def _warn_of_trouble(self, n_empty: int, n_unconverged: int, subject: str) -> None:
        if n_empty:
            mend = "Lower penalty" if self.penalty > 1 else "The regions look independent; check the signals"
            warnings.warn(f"{subject} empty: no edge is worth its price. {mend}.", ConvergenceWarning, stacklevel=4)
        if n_unconverged:
            mend = 'Use solver="search"' if self.solver == "gradient" else "Raise penalty"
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
        return layouts

    def _suffix(self, channel: int) -> str:
        return f" (lag {channel})" if channel else ""

    def _traits(self) -> dict[str, Any]:
        # A longer scan affords more parents, and least squares leaves a small bias.
        return {"follows_frames": self.weight_state_.get("length_bias") is None}

    def _rows(self, scans: list[Scan], layouts: dict[str, Layout], reusable: Any) -> Iterator[Row]:
        nodes = NodeFeatures(self.reference_)

        def row(title: str, frames: Frames, families: Families) -> dict[str, Any]:
            weights = families.dense(self.n_lags)
            arrays = {"weights": weights, "edges": weights[0]}
            if self.output == "graph":
                arrays |= {"lags": weights[1:].sum(axis=0), **nodes.compute(frames, title)}
            values = {name: layout.pack(arrays[name]) for name, layout in layouts.items()}
            return values | {"solution": families if self.parents_ is None else None}

        n_empty = n_unconverged = 0
        for result in self._solve_each(scans, reusable or {}, row):
            if (own := result["solution"]) is not None:
                n_empty, n_unconverged = n_empty + (not dag_of(own.parents).any()), n_unconverged + (not own.converged)
            yield result
        self._warn_of_trouble(n_empty, 0, f"The graphs of {n_empty} of {len(scans)} scans are")
        self._warn_of_trouble(0, n_unconverged, f"The graphs of {n_unconverged} of {len(scans)} scans are")

    def _solve_each(
        self, scans: list[Scan], sample: dict[int, Frames], finish: Callable[[str, Frames, Families], Result]
    ) -> Iterator[Result]:
        """Yield ``finish(title, frames, solution)`` for each scan."""

        def solve(batch: list[tuple[str, np.ndarray, Frames | None]]) -> Iterable[Result]:
            titles, signals, _ = zip(*batch, strict=True)
            frames = [as_frames(kept or raw) for _, raw, kept in batch]
            if self.parents_ is not None:
                return map(finish, titles, frames, map(self._model().solve, frames))
            # joblib's key would tell a memory map or a layout apart.
            contents = list(map(np.ascontiguousarray, signals))
            return map(finish, titles, frames, self._cached(solve_separately)(contents, self._settings()))

        items = [(scan.title(index), scan.signals, sample.get(index)) for index, scan in enumerate(scans)]
        return self._map(solve, items, self.n_jobs, self.verbose)

    def _map(
        self, function: Callable[[list], Iterable[Result]], items: list, n_jobs: int | None, verbose: int
    ) -> Iterator[Result]:
        """Yield a result for each scan from batches, which save the gradient solver time, and joblib too."""
        fits = _MAX_BATCH_ENTRIES // (self.n_features_in_ * (self.n_lags + 1)) ** 2
        size = min(fits, _BATCH_SIZES[self.solver], len(items) // effective_n_jobs(n_jobs))
        size = max(size, 1) if self.memory is None else 1  # a cache's entry must be one scan's
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        results = parallel_map(
            lambda batch: list(function(batch)), batches, n_jobs=n_jobs, verbose=verbose, description="Batches"
        )
        return chain.from_iterable(results)

    def _model(self) -> CohortModel:
        return CohortModel(self.n_lags, self.parents_, self.shrinkage, **self.weight_state_)

    def _settings(self) -> Settings:
        return Settings(int(self.n_lags), self.solver, float(self.penalty), float(self.shrinkage), self.device)
