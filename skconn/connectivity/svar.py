"""Directed acyclic connectivity from a structural vector autoregression."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from skconn._utils.params import StrOptions
from skconn.connectivity.base import Row
from skconn.connectivity.structural import StructuralConnectivity
from skconn.data.blocks import Layout
from skconn.data.graphs import Graphs
from skconn.data.scans import Scan
from skconn.numerics.frames import Frames
from skconn.numerics.svar.cohort import CohortGraph, PooledCohort
from skconn.numerics.svar.families import Families, edges_of
from skconn.numerics.svar.moments import scan_moments
from skconn.numerics.svar.solver import SolverSettings, learn_dag, solve_separately


class SVARDagConnectivity(StructuralConnectivity):
    """Directed acyclic graphs of regions, with lagged weights, from a structural vector autoregression.

    Each standardised scan is modelled as ``x[t] = x[t] @ A + x[t-1] @ A_1 + ... + x[t-p] @ A_p + noise``, where ``A``
    is exactly acyclic. Entry ``[i, j]`` means that region i drives region j. Signals that many regions share, such as
    the global signal, are found and kept out of a cohort's graph and its weights.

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
        The torch device of the gradient solver, and of each scan's moments, weights and node features.
    random_state : int, RandomState or None, default=None
        Seeds `edge_stability`. The graphs themselves involve no chance.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    dag_ : ndarray of shape (n_regions, n_regions), or None
        The edges of the cohort's DAG, as booleans. This and the next three are None under ``structure="scan"``.
    decided_ : ndarray of shape (n_regions, n_regions), or None
        The arrows whose direction beats the reverse, a two-way link and a common cause.
    parents_ : ndarray of shape (n_regions, width), or None
        What drives each region, where ``k * n_regions + i`` is region i at lag k, and -1 is padding.
    converged_ : bool or None
        Whether the solver reached its stopping rule on the cohort.
    common_loadings_ : ndarray of shape (n_signals, n_regions)
        The common signals that were found, up to scale and rotation. Global signal regression counts as one.
    weight_state_ : dict
        What keeps weights comparable between scans: their one ``ridge``, and the means to fill in dead regions and to
        remove common signals and the bias of length.
    reference_ : dict or None
        The reference of the tangent node features and amplitudes, or None where they are not used.
    neighbours_ : dict or None
        With those, each region's closest correlates. Graphs carry its ridge regression on them, for prediction.
    n_features_in_ : int
        The number of regions.
    feature_names_in_ : ndarray of shape (n_regions,)
        The regions' names, where the scans have them.

    See Also
    --------
    FeedbackConnectivity : The same model with loops, whose arrows are more often right.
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
        **StructuralConnectivity._parameter_constraints,
        "structure": [StrOptions({"cohort", "scan"})],
        "solver": [StrOptions({"search", "gradient"})],
    }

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

    @property
    def _shares_structure(self) -> bool:
        return self.structure == "cohort"

    @property
    def _batch_size(self) -> int:
        return 32 if self.solver == "gradient" else super()._batch_size

    def _fit(self, scans: list[Scan]) -> dict[int, Frames]:
        sample = super()._fit(scans)
        self.dag_: Any = None if self.parents_ is None else edges_of(self.parents_)
        return sample

    def _learn(self, cohort: PooledCohort) -> CohortGraph:
        return learn_dag(cohort, self._settings())

    def _rows(self, scans: list[Scan], layouts: dict[str, Layout], reusable: Any) -> Iterator[Row]:
        n_empty = n_unconverged = 0
        for result in super()._rows(scans, layouts, reusable):
            if (own := result["solution"]) is not None:
                n_empty, n_unconverged = (
                    n_empty + (not edges_of(own.parents).any()),
                    n_unconverged + (not own.converged),
                )
            yield result
        self._warn_of_trouble(n_empty, 0, f"The graphs of {n_empty} of {len(scans)} scans are")
        self._warn_of_trouble(0, n_unconverged, f"The graphs of {n_unconverged} of {len(scans)} scans are")

    def _solve(self, signals: list[np.ndarray], frames: list[Frames]) -> list[Families]:
        if self.parents_ is not None:
            return super()._solve(signals, frames)
        # joblib's key would tell a memory map or a layout apart.
        return self._cached(solve_separately)(list(map(np.ascontiguousarray, signals)), self._settings())

    def _solve_again(self, scans: list[Scan], graphs: Graphs) -> tuple[list[Families], list[np.ndarray]]:
        if self.parents_ is not None:
            return super()._solve_again(scans, graphs)
        covariances = [scan_moments(scan.signals, self.n_lags, for_search=False).covariance for scan in scans]
        return [record.solution for record in graphs.scans], covariances

    def _settings(self) -> SolverSettings:
        return SolverSettings(int(self.n_lags), self.solver, float(self.penalty), float(self.shrinkage), self.device)
