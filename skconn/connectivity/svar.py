"""Directed connectivity from a structural vector autoregression."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from numbers import Integral
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from joblib import effective_n_jobs
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from skconn._utils.parallel import parallel_map
from skconn._utils.params import COUNT, NON_NEGATIVE, POSITIVE, Interval, StrOptions, shared, validate_params
from skconn.connectivity.base import ConnectivityTransformer
from skconn.data.checks import check_scans
from skconn.data.scans import Scan, Scans, region_labels
from skconn.data.subjects import subjects_of
from skconn.numerics.covariance import correlation, fit_tangent, tangent
from skconn.numerics.svar.evidence import cohort_evidence, deal
from skconn.numerics.svar.families import Families, complete_parents, dag_of, family_moments, solve_families
from skconn.numerics.svar.moments import Moments, scan_moments
from skconn.numerics.svar.search import Structure
from skconn.numerics.svar.solver import MAX_COLUMNS, Settings, find_structures, solve_separately
from skconn.numerics.svar.stability import MIN_RESAMPLES, random_halves, stability_table

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")

_BATCH_SIZES = {"search": 8, "gradient": 32}
_MAX_BATCH_ENTRIES = 2**22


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
        ones. At 0 the weights are least-squares estimates, which are unbiased but classify worse.
    node_features : {"tangent", "correlation"}, default="tangent"
        What fills the last channel of the graph output. The paper uses Pearson's correlation.
    output : {"graph", "matrix", "vector"}, default="graph"
        - "graph": ``(n_scans, 3, n_regions, n_regions)``: the DAG, the lagged weights summed over lags, node features.
        - "matrix": ``(n_scans, n_regions, n_regions)``: the DAG.
        - "vector": ``(n_scans, n_features)``: each contemporaneous and lagged weight that the structure allows.
    memory : str, path or joblib.Memory, optional
        Where to cache what depends on one scan alone, keyed on its content: its whole solution under
        ``structure="scan"``, or else its lagged covariance, which pays only for very long scans.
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
    reference_ : dict or None
        The reference of the tangent node features, or None where they are not used.
    n_features_in_ : int
        The number of regions.
    feature_names_in_ : ndarray of shape (n_regions,)
        The regions' names, where the scans have them.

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
    }

    _channels = ("edges", "lags", "nodes")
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
        solutions = list(self._solve_each(self._check_scans(X, reset=False), lambda scan, families: families))
        weights = np.stack([families.dense(self.n_lags) for families in solutions])
        return Bunch(
            contemporaneous=weights[:, 0],
            lagged=weights[:, 1:],
            noise_variances=np.array([families.noise_variances for families in solutions]),
            n_frames=np.array([families.n_frames for families in solutions]),
            converged=np.array([families.converged for families in solutions]),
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
        return stability_table(self.dag_, (dag_of(found.parents) for found in structures), region_labels(self))

    def _check_scans(self, X: Scans, *, reset: bool) -> list[Scan]:
        scans = check_scans(X, self, reset=reset, n_lags=self.n_lags)
        if (n_regions := scans[0].shape[1]) * (self.n_lags + 1) > MAX_COLUMNS:
            raise ValueError(
                f"n_lags={self.n_lags} is too many for {n_regions} regions. Lower it to "
                f"{MAX_COLUMNS // n_regions - 1} at most. If the scans are transposed, "
                "pass them as (n_frames, n_regions)."
            )
        return scans

    def _fit(self, scans: list[Scan]) -> None:
        self.dag_ = self.parents_ = self.converged_ = self.reference_ = None
        if self.structure == "cohort":
            parents, self.converged_ = self._find_structure(scans, self.n_jobs, self.verbose)
            self.dag_, self.parents_ = dag_of(parents), complete_parents(parents, self.n_lags, along_edges=True)
        if self.output == "graph" and self.node_features == "tangent":
            self.reference_ = fit_tangent(scan.signals for scan in scans)

    def _find_structure(self, scans: Sequence[Scan], n_jobs: int | None = 1, verbose: int = 0) -> Structure:
        indices, pools = deal([scan.signals for scan in scans], self.n_lags)
        dealt = [scans[index] for index in indices]
        moments = self._map(partial(map, partial(self._moments, with_skew=True)), dealt, n_jobs, verbose)
        return find_structures([cohort_evidence(moments, pools, self.shrinkage)], self._settings())[0]

    def _transform(self, scans: list[Scan]) -> np.ndarray:
        return self._stack(self._solve_each(scans, self._format), scans)

    def _connect(self, scan: Scan) -> np.ndarray:
        return self._format(scan, self._solve(scan))

    def _solve(self, scan: Scan) -> Families:
        """Return one checked scan's sparse solution."""
        return self._solve_batch([scan])[0]

    def _solve_batch(self, scans: Sequence[Scan]) -> list[Families]:
        if self.parents_ is None:
            return self._cached(solve_separately)([_content(scan) for scan in scans], self._settings())
        return [solve_families(self._moments(scan), self.parents_, self.shrinkage, self.converged_) for scan in scans]

    def _solve_each(self, scans: list[Scan], finish: Callable[[Scan, Families], Result]) -> Iterator[Result]:
        """Yield ``finish(scan, solution)`` for each scan."""
        return self._map(lambda batch: map(finish, batch, self._solve_batch(batch)), scans, self.n_jobs, self.verbose)

    def _map(
        self, function: Callable[[list[Scan]], Iterable[Result]], scans: list[Scan], n_jobs: int | None, verbose: int
    ) -> Iterator[Result]:
        """Yield a result for each scan from batches, which save the gradient solver time, and joblib too."""
        fits = _MAX_BATCH_ENTRIES // (self.n_features_in_ * (self.n_lags + 1)) ** 2
        size = min(fits, _BATCH_SIZES[self.solver], len(scans) // effective_n_jobs(n_jobs))
        size = max(size, 1) if self.memory is None else 1  # a cache's entry must be one scan's
        batches = [scans[start : start + size] for start in range(0, len(scans), size)]
        results = parallel_map(
            lambda batch: list(function(batch)), batches, n_jobs=n_jobs, verbose=verbose, description="Batches"
        )
        return chain.from_iterable(results)

    def _moments(self, scan: Scan, with_skew: bool = False) -> Moments:
        # With a cache, one entry serves both fit and transform.
        return self._cached(scan_moments)(_content(scan), self.n_lags, with_skew or self.memory is not None)

    def _family_moments(self, scan: Scan, families: Families) -> np.ndarray:
        """Return the moments under which a scan's solved weights minimise `objective.family_objective`."""
        return family_moments(self._moments(scan), families.parents, self.shrinkage)

    def _node_features(self, scan: Scan) -> np.ndarray:
        return tangent(scan.signals, self.reference_) if self.node_features == "tangent" else correlation(scan.signals)

    def _format(self, scan: Scan, families: Families) -> np.ndarray:
        if self.output == "vector" and self.parents_ is not None:
            return families.weights[self.parents_ >= 0]
        weights = families.dense(self.n_lags)
        if self.output == "vector":
            return np.append(weights[0][~np.eye(self.n_features_in_, dtype=bool)], weights[1:])
        if self.output == "matrix":
            return weights[0]
        return np.stack([weights[0], weights[1:].sum(axis=0), self._node_features(scan)])

    def _feature_names(self, regions: np.ndarray) -> list[str]:
        n_regions = len(regions)
        if self.parents_ is None:
            columns, targets = np.nonzero(~np.eye((self.n_lags + 1) * n_regions, n_regions, dtype=bool))
        else:
            columns, targets = self.parents_[self.parents_ >= 0], np.nonzero(self.parents_ >= 0)[0]
        return [
            f"{regions[source]} -> {regions[target]}" + (f" (lag {lag})" if lag else "")
            for lag, source, target in zip(*np.divmod(columns, n_regions), targets, strict=True)
        ]

    def _settings(self) -> Settings:
        return Settings(int(self.n_lags), self.solver, float(self.penalty), float(self.shrinkage), self.device)

    def _cached(self, function: Callable[..., Result]) -> Callable[..., Result]:
        if self.memory is None:
            return function
        return check_memory(fspath(self.memory) if isinstance(self.memory, PathLike) else self.memory).cache(function)


def _content(scan: Scan) -> np.ndarray:
    """Return the signals as a plain array, since joblib's key would also tell a memory map or a layout apart."""
    return np.ascontiguousarray(scan.signals)
