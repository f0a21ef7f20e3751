"""The geometric mean of covariances, by nilearn's steps along geodesics (Fletcher and Joshi 2007)."""

from functools import partial

import numpy as np

from skconn._utils.parallel import parallel_map
from skconn.numerics.matrices import inverse_root, map_eigenvalues

_MAX_STEPS = 30
_TOLERANCE = 1e-7
# Within this distance of an anchor, the linear drift errs by less than nilearn's own tolerance leaves.
_REACH = 0.1
# Below this size, an eigendecomposition is as quick as the linear step.
_MIN_LINEAR_SIZE = 40


def geometric_whitening(covariances: list[np.ndarray], n_jobs: int | None) -> np.ndarray:
    """Return what whitens the geometric mean.

    Most steps are short, and reuse the eigenvectors of an earlier one.
    """
    mean = np.mean(covariances, axis=0)
    anchor, step, smallest = None, 1.0, np.inf
    for _ in range(_MAX_STEPS):
        if anchor is None or not anchor.reaches(mean):
            anchor = None  # frees its eigenvectors first
            anchor = _Anchor(mean, covariances, n_jobs)
        root, drift = anchor.drift_at(mean)
        mean = root @ map_eigenvalues(np.exp, step * drift) @ root.T
        if (size := float(np.linalg.norm(drift))) > smallest:
            step /= 2
        smallest = min(smallest, size)
        if smallest < _TOLERANCE * mean.size:
            break
    return inverse_root(mean)


class _Anchor:
    """The cohort's mean displacement from one point, and to first order from those near it."""

    def __init__(self, point: np.ndarray, covariances: list[np.ndarray], n_jobs: int | None) -> None:
        self._point, self._whitening, self._n_jobs = point, inverse_root(point), n_jobs
        self._drift, self._spectra = np.zeros_like(point), []
        for logarithm, spectrum in parallel_map(partial(_decompose, self._whitening), covariances, n_jobs=n_jobs):
            self._drift += logarithm / len(covariances)
            self._spectra.append(spectrum)

    def reaches(self, point: np.ndarray) -> bool:
        """Whether `point` is near, but for a change of scale, in which the drift is exactly linear."""
        if len(point) < _MIN_LINEAR_SIZE:
            return False
        logarithms = np.log(np.linalg.eigvalsh(self._whitening @ point @ self._whitening))
        return bool(np.abs(logarithms - logarithms.mean()).max() < _REACH)

    def drift_at(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a factor R with ``R @ R.T == point``, and the mean logarithm of the covariances that R whitens."""
        root = self._point @ self._whitening
        if point is self._point:
            return root, self._drift
        shift = map_eigenvalues(np.log, self._whitening @ point @ self._whitening)
        changes = parallel_map(partial(_change, shift.astype(np.float32)), self._spectra, n_jobs=self._n_jobs)
        change = sum(changes, np.zeros_like(shift)) / len(self._spectra)
        return root @ map_eigenvalues(np.exp, shift / 2), self._drift - (change + change.T) / 2


def _decompose(whitening: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    values, vectors = np.linalg.eigh(whitening @ covariance @ whitening)
    logarithms = np.log(values)
    return (vectors * logarithms) @ vectors.T, (logarithms.astype(np.float32), vectors.astype(np.float32))


def _change(shift: np.ndarray, spectrum: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """Apply the Hessian of half the squared distance to one covariance, which is x coth x in its eigenbasis."""
    logarithms, vectors = spectrum
    half_gaps = np.abs(logarithms[:, None] - logarithms) / 2 + 1e-6
    return vectors @ (vectors.T @ shift @ vectors * (half_gaps / np.tanh(half_gaps))) @ vectors.T
