"""Covariances in the tangent space at a cohort's reference (Varoquaux et al. 2010): nilearn's, and a robust one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from skconn.numerics.covariance import live_mean, student_weights
from skconn.numerics.devices import like, on_host, padded
from skconn.numerics.frames import Frames
from skconn.numerics.length import fit_length_bias, in_eigenbasis, remove_length_bias
from skconn.numerics.matrices import inverse_root, map_eigenvalues, whitened_log
from skconn.numerics.signals import patchy_regions

MAX_SHRINKAGE = 0.4
DEGREES_OF_FREEDOM = 30
# A matrix does not tell its frames. Six minutes of band-passed signals hold about so many independent ones.
_ASSUMED_FRAMES = 50
_MAX_KEPT_PATTERNS = 16


def displacement(whitening: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Return a covariance in the tangent space at the reference that `whitening` whitens."""
    return map_eigenvalues(np.log, whitening @ covariance @ whitening)


def fit_reference(cohort: Sequence[Frames], sample: list[Frames]) -> dict[str, Any]:
    """Return the reference of a cohort's robust tangent space: a shrinkage, the shrunk mean and its whitening.

    Shrinkage grows with the regions for each independent frame. Ledoit-Wolf counts every frame as independent, and
    so shrinks band-passed scans too little. The `sample` shows the bias of a scan's length.
    """
    n_independent = []

    def covariance(frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        scores = frames.scores
        autocorrelation = np.vdot(scores[1:], scores[:-1]) / np.vdot(scores, scores)
        n_independent.append(frames.n_usable * (1 - autocorrelation**2) / (1 + autocorrelation**2))
        return _robust_covariance(frames.kept, frames.n_usable, frames.live.sum()), frames.live

    mean = live_mean(map(covariance, cohort))
    shrinkage = np.asarray(_shrinkage(len(mean), np.mean(n_independent, dtype=float)))
    values, vectors = np.linalg.eigh(mean)
    values = (1 - shrinkage) * values.clip(0) + shrinkage
    reference, values, vectors = _whitened(values, vectors, np.array([frames.live for frames in cohort]))
    reference["shrinkage"] = shrinkage
    space = TangentSpace(reference)
    bias = fit_length_bias(
        lambda frames: (space.embed(frames), frames.variance),
        sample,
        lambda slope, _: in_eigenbasis(slope, values, vectors),
    )
    return reference | {"length_bias": bias}


def shrink_correlations(matrix: np.ndarray) -> np.ndarray:
    """Return a correlation matrix as a positive definite covariance, shrunk as the robust tangent would its scan."""
    shrinkage, identity = _shrinkage(len(matrix), _ASSUMED_FRAMES), np.eye(len(matrix))
    try:
        np.linalg.cholesky(matrix + shrinkage / 2 * identity)
    except np.linalg.LinAlgError:  # as after a threshold
        matrix = map_eigenvalues(lambda values: values.clip(0), matrix)
    return (1 - shrinkage) * matrix + shrinkage * identity


def matrix_reference(correlations: np.ndarray, lives: np.ndarray) -> dict[str, Any]:
    """Return the reference for matrices from `shrink_correlations`, given their mean and each one's live regions."""
    return _whitened(*np.linalg.eigh(shrink_correlations(correlations)), lives)[0] | {"shrinkage": np.zeros(())}


def _whitened(
    values: np.ndarray, vectors: np.ndarray, lives: np.ndarray
) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
    """Return a mean with its whitening and any patchy regions, and the eigenpairs of the mean without those."""
    reference = {"mean": (vectors * values) @ vectors.T}
    if (patchy := patchy_regions(lives)).any():
        reference["patchy"] = patchy
        values, vectors = np.linalg.eigh(np.where(np.outer(~patchy, ~patchy), reference["mean"], np.eye(len(values))))
    return reference | {"whitening": (vectors * values**-0.5) @ vectors.T}, values, vectors


def _shrinkage(n_regions: int, n_independent: float) -> float:
    return MAX_SHRINKAGE * n_regions / (n_regions + n_independent)


class TangentSpace:
    """The robust tangent space at a reference, with what all scans share worked out once.

    Every entry of a logarithm depends on which regions enter it. The ``patchy`` ones, which many scans lack, therefore
    enter no scan's, and have rows of the first order.
    """

    def __init__(self, reference: dict[str, Any]) -> None:
        self._reference = reference
        self.reliable = ~reference.get("patchy", np.zeros(len(reference["mean"]), bool))
        self._maps: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}

    def embed(self, frames: Frames, gains: np.ndarray | None = None) -> np.ndarray:
        """Return the logarithm of a scan's whitened and shrunk covariance, among its live regions alone.

        With `gains`, each region's z-scores are first multiplied by its gain.
        """
        return self.embed_all([frames], [gains])[0]

    def embed_all(self, batch: Sequence[Frames], gains: Sequence[Any], device: str = "cpu") -> list[np.ndarray]:
        """`embed` some scans, each with its gains or None. On a device, those with the usual regions go together."""
        scores = {one: one.kept if gain is None else one.kept * gain for one, gain in zip(batch, gains, strict=True)}
        cores, found = {one: one.live & self.reliable for one in batch}, {}
        inner = {one: scores[one] if core.all() else scores[one][:, core] for one, core in cores.items()}
        if together := [one for one in batch if device != "cpu" and one.live[self.reliable].all()]:
            stack = padded([inner[one] for one in together], device)
            lengths = like(np.array([one.n_usable for one in together])[:, None, None], stack)
            found = dict(zip(together, on_host(self._logarithm(stack, lengths, self.reliable)), strict=True))
        for one in batch:
            if one not in found:
                found[one] = self._logarithm(inner[one], one.n_usable, cores[one])
        return [self._finish(one, scores[one], found[one]) for one in batch]

    def embed_matrix(self, covariance: np.ndarray, live: np.ndarray) -> np.ndarray:
        """`embed` a scan of which only the shrunk covariance is known."""
        core = live & self.reliable
        whitening = self._map(core)[0]
        logarithm = whitened_log(whitening @ covariance[np.ix_(core, core)].astype(np.float32) @ whitening)
        return self._with_patchy(_among(logarithm, core), live, lambda axes: axes.T @ covariance)

    def _logarithm(self, scores: Any, n_frames: Any, core: np.ndarray) -> Any:
        whitening, floor = self._map(core)
        covariance = _robust_covariance(scores @ like(whitening, scores), n_frames, len(floor) - floor.trace())
        covariance += like(floor, scores)
        return whitened_log(covariance)

    def _finish(self, frames: Frames, scores: np.ndarray, logarithm: np.ndarray) -> np.ndarray:
        core, shrinkage = frames.live & self.reliable, float(self._reference["shrinkage"])

        def covariances(axes: np.ndarray) -> np.ndarray:
            weights = student_weights(scores[:, core], core.sum(), DEGREES_OF_FREEDOM) ** 2 / len(scores)
            return (1 - shrinkage) * (weights * (scores @ axes)).T @ scores + shrinkage * axes.T

        bias = self._reference.get("length_bias")
        features = remove_length_bias(_among(logarithm, core), frames.variance, bias, frames.gaps)
        return self._with_patchy(features, frames.live, covariances)

    def _with_patchy(self, features: np.ndarray, live: np.ndarray, covariances: Callable) -> np.ndarray:
        """Give each live patchy region the covariance, less its mean, of what the others leave of it with all regions.

        `covariances` maps combinations of regions, as columns, to their rows of the scan's shrunk covariance.
        """
        core, mean = live & self.reliable, self._reference["mean"]
        if (patchy := live & ~core).any():
            whitening = self._map(core)[0] / (1 - float(self._reference["shrinkage"])) ** 0.5
            loadings, axes = whitening @ mean[np.ix_(core, patchy)], np.eye(len(mean))[:, patchy]
            axes[core] = -whitening @ loadings
            axes = (axes / np.sqrt(mean.diagonal()[patchy] - (loadings**2).sum(axis=0))).astype(np.float32)
            rows = covariances(axes) - axes.T @ mean
            rows[:, patchy], rows[:, core] = rows @ axes, rows[:, core] @ whitening
            features[patchy], features[:, patchy] = rows, rows.T
        return features if live.all() else features * np.outer(live, live)

    def _map(self, core: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return what whitens the frames' part of the shrunk covariance, and the identity's part once whitened."""
        if (found := self._maps.get(core.tobytes())) is None:
            reference, among, is_usual = self._reference, np.ix_(core, core), np.array_equal(core, self.reliable)
            whitening = reference["whitening"][among] if is_usual else inverse_root(reference["mean"][among])
            whitening, shrinkage = whitening.astype(np.float32), float(reference["shrinkage"])
            found = (1 - shrinkage) ** 0.5 * whitening, shrinkage * (whitening @ whitening.T)
            if is_usual or len(self._maps) < _MAX_KEPT_PATTERNS:
                self._maps[core.tobytes()] = found
        return found


def _among(matrix: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Return a matrix over some regions as one over all, with zeros for the others."""
    if regions.all():
        return matrix
    whole = np.zeros((len(regions), len(regions)), np.float32)
    whole[np.ix_(regions, regions)] = matrix
    return whole


def _robust_covariance(frames: Any, n_frames: Any, typical_square: float) -> Any:
    weighted = frames * (student_weights(frames, typical_square, DEGREES_OF_FREEDOM) / n_frames**0.5)
    return weighted.mT @ weighted
