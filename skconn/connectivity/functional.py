"""Undirected functional connectivity."""

import numpy as np

from skconn._utils.parallel import parallel_map
from skconn._utils.params import StrOptions
from skconn.connectivity.base import ConnectivityTransformer
from skconn.data.scans import Scan
from skconn.numerics.covariance import (
    correlation,
    displacement,
    fit_tangent,
    inverse_root,
    partial_correlation,
    tangent,
)
from skconn.numerics.geometric_tangent import geometric_mean, ledoit_wolf_covariance
from skconn.numerics.signals import live_regions


class FunctionalConnectivity(ConnectivityTransformer):
    """Undirected connectivity between regions.

    Parameters
    ----------
    kind : {"correlation", "partial correlation", "tangent", "robust tangent", "uniform"}, default="correlation"
        "correlation" is Pearson's. "partial correlation" and "tangent" are nilearn's, from Ledoit-Wolf covariances;
        as there, "tangent" depends on the signals' units. "robust tangent" z-scores regions, weights frames against
        spikes, shrinks more where frames are correlated, and takes the arithmetic mean as its reference.
        "uniform" joins all regions with weight 1.
    output : {"graph", "matrix", "vector"}, default="graph"
        A graph has the matrix as its edges. Its node features are the same matrix, or Pearson's for
        "partial correlation" and "uniform". A vector is the matrix above its diagonal.
    n_jobs : int, optional
        Scans to work on at once.
    verbose : int, default=0
        Show a progress bar.

    Examples
    --------
    >>> scans = np.random.default_rng(0).standard_normal((6, 50, 4))
    >>> FunctionalConnectivity("tangent", output="matrix").fit(scans).transform(scans[:1]).shape
    (1, 4, 4)
    """

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        "kind": [StrOptions({"correlation", "partial correlation", "tangent", "robust tangent", "uniform"})],
    }

    def __init__(
        self, kind: str = "correlation", *, output: str = "graph", n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.kind = kind
        self.output = output
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, scans: list[Scan]) -> None:
        cohort = [scan.signals for scan in scans]
        self.reference_: dict[str, np.ndarray] = {}
        if self.kind == "robust tangent":
            self.reference_ = fit_tangent(cohort)
        elif self.kind == "tangent":
            covariances = list(parallel_map(ledoit_wolf_covariance, cohort, n_jobs=self.n_jobs))
            self.reference_ = {"whitening": inverse_root(geometric_mean(covariances, self.n_jobs))}

    def _connect(self, scan: Scan) -> np.ndarray:
        live = live_regions(scan.signals)
        matrix = self._matrix(scan.signals) * np.outer(live, live)
        if self.output == "matrix":
            return matrix
        if self.output == "vector":
            return matrix[np.triu_indices_from(matrix, 1)]
        node_features = correlation(scan.signals) if self.kind in ("uniform", "partial correlation") else matrix
        return np.stack([matrix, node_features])

    def _matrix(self, signals: np.ndarray) -> np.ndarray:
        match self.kind:
            case "correlation":
                return correlation(signals)
            case "partial correlation":
                return partial_correlation(signals)
            case "tangent":
                return displacement(self.reference_["whitening"], ledoit_wolf_covariance(signals))
            case "robust tangent":
                return tangent(signals, self.reference_)
        return np.ones((self.n_features_in_, self.n_features_in_))

    def _feature_names(self, regions: np.ndarray) -> list[str]:
        return [f"{regions[i]} -- {regions[j]}" for i, j in zip(*np.triu_indices(len(regions), 1), strict=True)]
