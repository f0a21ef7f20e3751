"""nilearn's tangent space: Ledoit-Wolf covariances around their geometric mean (Varoquaux et al. 2010)."""

from functools import partial

import numpy as np
from sklearn.covariance import ledoit_wolf

from skconn._utils.parallel import parallel_map
from skconn.numerics.covariance import displacement, inverse_root, map_eigenvalues
from skconn.numerics.signals import live_regions, usable_frames

MAX_STEPS = 30
TOLERANCE = 1e-7


def ledoit_wolf_covariance(signals: np.ndarray) -> np.ndarray:
    """Return the covariance of the usable frames, in the signals' own units."""
    live = live_regions(signals)
    frames = np.where(live, signals[usable_frames(signals, live)], 0).astype(np.float64)
    covariance = ledoit_wolf(frames)[0]
    # Ledoit-Wolf does not shrink where all frames are alike up to sign, and the logarithm needs a positive spectrum.
    return covariance + 1e-12 * covariance.trace() * np.eye(len(covariance))


def geometric_mean(covariances: list[np.ndarray], n_jobs: int | None) -> np.ndarray:
    """Descend along geodesics (Fletcher and Joshi 2007), halving the step whenever the gradient grows."""
    mean = np.mean(covariances, axis=0)
    step, smallest = 1.0, np.inf
    for _ in range(MAX_STEPS):
        displacements = parallel_map(partial(displacement, inverse_root(mean)), covariances, n_jobs=n_jobs)
        drift = np.asarray(sum(displacements)) / len(covariances)
        root = map_eigenvalues(np.sqrt, mean)
        mean = root @ map_eigenvalues(np.exp, step * drift) @ root
        if (size := float(np.linalg.norm(drift))) > smallest:
            step /= 2
        smallest = min(smallest, size)
        if smallest < TOLERANCE * mean.size:
            break
    return mean
