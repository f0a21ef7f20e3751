"""Directed connectivity from a structural vector autoregression."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from skconn._parallel import parallel_map
from skconn._params import COUNT, POSITIVE, StrOptions, shared
from skconn.connectivity.base import ConnectivityTransformer
from skconn.covariance import correlation, fit_tangent, tangent
from skconn.scans import Scan, Scans, check_scans
from skconn.svar.evidence import alone, deal, pool
from skconn.svar.families import Families, complete_parents, family_moments, solve_families
from skconn.svar.moments import scan_moments
from skconn.svar.search import search_structure


class SVARDagConnectivity(ConnectivityTransformer):
    """Directed acyclic graphs of regions, with lagged weights, from a structural vector autoregression."""

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        **shared("device", "memory", "random_state"),
        "n_lags": COUNT,
        "structure": [StrOptions({"cohort", "scan"})],
        "solver": [StrOptions({"search"})],
        "penalty": POSITIVE,
        "node_features": [StrOptions({"tangent", "correlation"})],
    }

    def __init__(
        self,
        n_lags: int = 1,
        *,
        structure: str = "cohort",
        solver: str = "search",
        penalty: float = 1.0,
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
        self.node_features = node_features
        self.output = output
        self.memory = memory
        self.n_jobs = n_jobs
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def decompose(self, X: Scans) -> Bunch:
        """Return each scan's whole model."""
        check_is_fitted(self)
        scans = self._check_scans(X, reset=False)
        solutions = list(parallel_map(self._solve, scans, n_jobs=self.n_jobs, verbose=self.verbose))
        weights = np.stack([families.dense(self.n_lags) for families in solutions])
        return Bunch(
            contemporaneous=weights[:, 0],
            lagged=weights[:, 1:],
            noise_variances=np.array([families.noise_variances for families in solutions]),
            n_frames=np.array([families.n_frames for families in solutions]),
            converged=np.array([families.converged for families in solutions]),
        )

    def _check_scans(self, X: Scans, *, reset: bool) -> list[Scan]:
        return check_scans(X, self, reset=reset, n_lags=self.n_lags)

    def _fit(self, scans: list[Scan]) -> None:
        self.parents_ = self.converged_ = self.reference_ = None
        if self.structure == "cohort":
            indices, pools = zip(*deal([scan.signals for scan in scans], self.n_lags), strict=True)
            cohort = [scans[index].signals for index in indices]
            moments = parallel_map(
                partial(scan_moments, n_lags=self.n_lags), cohort, n_jobs=self.n_jobs, verbose=self.verbose
            )
            parents, self.converged_ = search_structure(pool(moments, pools), self.penalty)
            self.parents_ = complete_parents(parents, self.n_lags, along_edges=True)
        if self.output == "graph" and self.node_features == "tangent":
            self.reference_ = fit_tangent(scan.signals for scan in scans)

    def _solve(self, scan: Scan) -> Families:
        """Return one checked scan's sparse solution."""
        moments = scan_moments(scan.signals, self.n_lags, with_skew=self.parents_ is None)
        if self.parents_ is not None:
            return solve_families(moments, self.parents_, self.converged_)
        parents, converged = search_structure(
            alone(moments._replace(covariance=moments.covariance.copy())), self.penalty
        )
        return solve_families(moments, complete_parents(parents, self.n_lags, along_edges=False), converged)

    def _family_moments(self, scan: Scan, families: Families) -> np.ndarray:
        """Return the moments under which a scan's solved weights minimise `objective.family_objective`."""
        return family_moments(scan_moments(scan.signals, self.n_lags, with_skew=False), families.parents)

    def _node_features(self, scan: Scan) -> np.ndarray:
        if self.node_features == "tangent":
            return tangent(scan.signals, self.reference_)
        return correlation(scan.signals)

    def _connect(self, scan: Scan) -> np.ndarray:
        weights = self._solve(scan).dense(self.n_lags)
        if self.output == "matrix":
            return weights[0]
        if self.output == "vector":
            return weights[self._vector_mask()]
        return np.stack([weights[0], weights[1:].sum(axis=0), self._node_features(scan)])

    def _vector_mask(self) -> np.ndarray:
        """Mark the dense weights that can be other than zero."""
        if self.parents_ is not None:
            return Families(self.parents_, self.parents_ >= 0, np.empty(0), 0, True).dense(self.n_lags) > 0
        mask = np.ones((self.n_lags + 1, self.n_features_in_, self.n_features_in_), bool)
        np.fill_diagonal(mask[0], False)
        return mask

    def _feature_names(self, regions: np.ndarray) -> list[str]:
        return [
            f"{regions[source]} -> {regions[target]}" + (f" (lag {lag})" if lag else "")
            for lag, source, target in np.argwhere(self._vector_mask())
        ]
