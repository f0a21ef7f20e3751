"""The field's standard features: Ledoit-Wolf covariances in the tangent space at their geometric mean."""

import numpy as np

from skconn._utils.parallel import parallel_map
from skconn.connectivity.base import ConnectivityTransformer
from skconn.data.scans import Scan
from skconn.numerics.covariance import displacement, inverse_root
from skconn.numerics.geometric_tangent import geometric_mean, ledoit_wolf_covariance


class GeometricTangent(ConnectivityTransformer):
    """Tangent connectivity (Varoquaux et al. 2010), as nilearn's ``ConnectivityMeasure(kind="tangent")`` gives it.

    Unlike nilearn's, it takes censored frames, all-NaN regions and a single scan. As there, signals keep their
    scale, so standardise them first if their units differ between scans. It differs from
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

    def __init__(self, *, output: str = "vector", n_jobs: int | None = None, verbose: int = 0) -> None:
        self.output = output
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, scans: list[Scan]) -> None:
        covariances = list(parallel_map(ledoit_wolf_covariance, [scan.signals for scan in scans], n_jobs=self.n_jobs))
        self.whitening_ = inverse_root(geometric_mean(covariances, self.n_jobs))

    def _connect(self, scan: Scan) -> np.ndarray:
        matrix = displacement(self.whitening_, ledoit_wolf_covariance(scan.signals))
        if self.output == "vector":
            rows, columns = np.tril_indices_from(matrix)
            return matrix[rows, columns] / np.where(rows == columns, np.sqrt(2), 1)
        return matrix if self.output == "matrix" else np.stack([matrix, matrix])

    def _feature_names(self, regions: np.ndarray) -> list[str]:
        return [f"{regions[i]} -- {regions[j]}" for i, j in zip(*np.tril_indices(len(regions)), strict=True)]
