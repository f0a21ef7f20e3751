"""Undirected functional connectivity."""

import numpy as np

from skconn._params import StrOptions
from skconn.connectivity.base import ConnectivityTransformer
from skconn.covariance import correlation, fit_tangent, partial_correlation, tangent
from skconn.scans import Scan
from skconn.signals import live_regions


class FunctionalConnectivity(ConnectivityTransformer):
    """Undirected connectivity between regions."""

    _parameter_constraints = {
        **ConnectivityTransformer._parameter_constraints,
        "kind": [StrOptions({"correlation", "partial correlation", "tangent", "uniform"})],
    }

    def __init__(
        self, kind: str = "correlation", *, output: str = "graph", n_jobs: int | None = None, verbose: int = 0
    ) -> None:
        self.kind = kind
        self.output = output
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, scans: list[Scan]) -> None:
        self.reference_ = fit_tangent(scan.signals for scan in scans) if self.kind == "tangent" else None

    def _connect(self, scan: Scan) -> np.ndarray:
        matrix = self._matrix(scan.signals)
        if self.output == "matrix":
            return matrix
        if self.output == "vector":
            return matrix[np.triu_indices_from(matrix, 1)]
        node_features = correlation(scan.signals) if self.kind in ("uniform", "partial correlation") else matrix
        return np.stack([matrix, node_features])

    def _matrix(self, signals: np.ndarray) -> np.ndarray:
        if self.reference_ is not None:
            return tangent(signals, self.reference_)
        if self.kind == "uniform":
            live = live_regions(signals)
            return np.outer(live, live).astype(float)
        return correlation(signals) if self.kind == "correlation" else partial_correlation(signals)

    def _feature_names(self, regions: np.ndarray) -> list[str]:
        return [f"{regions[i]} -- {regions[j]}" for i, j in zip(*np.triu_indices(len(regions), 1), strict=True)]
