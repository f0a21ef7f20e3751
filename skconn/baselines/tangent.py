"""The field's standard features: Ledoit-Wolf covariances in the tangent space at their geometric mean."""

from typing import Any

import numpy as np

from skconn._utils.parallel import parallel_map
from skconn.connectivity.base import ConnectivityTransformer
from skconn.connectivity.functional import shrunk_covariance
from skconn.data.blocks import Layout
from skconn.data.scans import Scan
from skconn.numerics.geometric_mean import geometric_whitening
from skconn.numerics.tangent import displacement


class GeometricTangent(ConnectivityTransformer):
    """Tangent connectivity (Varoquaux et al. 2010), as nilearn's ``ConnectivityMeasure(kind="tangent")`` gives it.

    Unlike nilearn's, it takes censored frames, all-NaN regions, a single scan and `Graphs` of correlations. As
    there, signals keep their scale, so standardise them first if their units differ between scans. It differs from
    ``FunctionalConnectivity("tangent")`` in keeping the diagonal and the entries of dead regions, as nilearn does.

    Parameters
    ----------
    output : {"vector", "matrix", "graph"}, default="vector"
        The vector is nilearn's: the lower triangle, with the diagonal divided by the square root of two.
    n_jobs : int, optional
    verbose : int, default=0

    Attributes
    ----------
    whitening_ : ndarray of shape (n_regions, n_regions)
        The inverse square root of the cohort's geometric mean.

    Examples
    --------
    >>> scans = np.random.default_rng(0).standard_normal((6, 50, 4))
    >>> GeometricTangent().fit(scans).transform(scans[:1]).shape
    (1, 10)
    """

    _takes_matrices = True

    def __init__(self, *, output: str = "vector", n_jobs: int | None = None, verbose: int = 0) -> None:
        self.output = output
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, scans: list[Scan]) -> None:
        covariances = list(parallel_map(shrunk_covariance, scans, n_jobs=self.n_jobs))
        self.whitening_ = geometric_whitening(covariances, self.n_jobs)

    def _layouts(self) -> dict[str, Layout]:
        lower = np.tri(self.n_features_in_, dtype=bool)
        layout = Layout(lower.shape, np.flatnonzero(lower), symmetric=True)
        return dict.fromkeys(["edges", "nodes"] if self.output == "graph" else ["edges"], layout)

    def _traits(self) -> dict[str, Any]:
        return {"follows_frames": True}

    def _connect(self, scan: Scan) -> dict[str, np.ndarray]:
        matrix = displacement(self.whitening_, shrunk_covariance(scan))
        if self.output == "vector":
            matrix[np.diag_indices_from(matrix)] /= np.sqrt(2)
        return {"edges": matrix, "nodes": matrix}
