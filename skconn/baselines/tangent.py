"""The field's standard features: Ledoit-Wolf covariances in the tangent space at their geometric mean."""

from functools import partial

import numpy as np
from sklearn.covariance import ledoit_wolf

from skconn._parallel import parallel_map
from skconn.connectivity.base import ConnectivityTransformer
from skconn.covariance import map_eigenvalues
from skconn.scans import Scan
from skconn.signals import live_regions, usable_frames

MAX_STEPS = 30
TOLERANCE = 1e-7


class GeometricTangent(ConnectivityTransformer):
    """Tangent connectivity (Varoquaux et al. 2010), as nilearn's ``ConnectivityMeasure(kind="tangent")`` gives it.

    Unlike nilearn's, it takes censored frames, all-NaN regions and a single scan. As there, signals keep their
    scale, so standardise them first if their units differ between scans.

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
        covariances = list(parallel_map(_shrunk_covariance, scans, n_jobs=self.n_jobs))
        self.whitening_ = _inverse_root(_geometric_mean(covariances, self.n_jobs))

    def _connect(self, scan: Scan) -> np.ndarray:
        matrix = _displacement(self.whitening_, _shrunk_covariance(scan))
        if self.output == "vector":
            rows, columns = np.tril_indices_from(matrix)
            return matrix[rows, columns] / np.where(rows == columns, np.sqrt(2), 1)
        return matrix if self.output == "matrix" else np.stack([matrix, matrix])

    def _feature_names(self, regions: np.ndarray) -> list[str]:
        return [f"{regions[i]} -- {regions[j]}" for i, j in zip(*np.tril_indices(len(regions)), strict=True)]


def _shrunk_covariance(scan: Scan) -> np.ndarray:
    live = live_regions(scan.signals)
    frames = np.where(live, scan.signals[usable_frames(scan.signals, live)], 0).astype(np.float64)
    covariance = ledoit_wolf(frames)[0]
    # Ledoit-Wolf does not shrink where all frames are alike up to sign, and the logarithm needs a positive spectrum.
    return covariance + 1e-12 * covariance.trace() * np.eye(len(covariance))


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    return map_eigenvalues(lambda values: values**-0.5, matrix)


def _displacement(whitening: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return map_eigenvalues(np.log, whitening @ covariance @ whitening)


def _geometric_mean(covariances: list[np.ndarray], n_jobs: int | None) -> np.ndarray:
    """Descend along geodesics (Fletcher and Joshi 2007), halving the step whenever the gradient grows."""
    mean = np.mean(covariances, axis=0)
    step, smallest = 1.0, np.inf
    for _ in range(MAX_STEPS):
        displacements = parallel_map(partial(_displacement, _inverse_root(mean)), covariances, n_jobs=n_jobs)
        drift = np.asarray(sum(displacements)) / len(covariances)
        root = map_eigenvalues(np.sqrt, mean)
        mean = root @ map_eigenvalues(np.exp, step * drift) @ root
        if (size := float(np.linalg.norm(drift))) > smallest:
            step /= 2
        smallest = min(smallest, size)
        if smallest < TOLERANCE * mean.size:
            break
    return mean
