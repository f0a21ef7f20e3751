"""Ridge regression on blocks of features, in whichever form is smaller, with exact held-out scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, lapack, solve_triangular
from sklearn.utils import gen_batches

from skconn.numerics.devices import on_device, on_host

_INTERCEPT_VARIANCE = 1e3
_VALUES_A_BATCH = 2**22
_MIN_BATCH = 1024
_MIN_COLUMNS = 4096
_ROUNDING = 1e-6


class Features(NamedTuple):
    """A block of features. Each column stands for `counts` equal ones, as a symmetric matrix's triangle does."""

    values: np.ndarray  # (n_scans, n_features), float32
    counts: np.ndarray
    mean: np.ndarray
    share: float
    device: str = "cpu"  # which multiplies out the Gram matrix, a run of columns at a time

    @classmethod
    def of(
        cls, values: np.ndarray, counts: np.ndarray | None = None, share: float = 1.0, device: str = "cpu"
    ) -> Features:
        counts = np.ones(values.shape[1], np.float32) if counts is None else counts
        return cls(values, counts, values.mean(axis=0, dtype=np.float64).astype(np.float32), share, device)

    def centred(self, scans: np.ndarray | slice = slice(None)) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield runs of columns, with their centred values in some scans."""
        n_scans, n_features = self.values.shape
        size = max(_VALUES_A_BATCH // n_scans, _MIN_COLUMNS)
        for columns in (slice(start, start + size) for start in range(0, n_features, size)):
            yield columns, self.values[scans, columns] - self.mean[columns]

    def squares(self, scans: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return each centred feature's sum of squares in some scans."""
        return np.concatenate([[], *(np.einsum("ni,ni->i", part, part) for _, part in self.centred(scans))])

    def gram(self, scans: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the inner products between some scans' centred features."""
        total = on_device(np.zeros((len(self.values[scans, :0]),) * 2, np.float32), self.device)
        for columns, part in self.centred(scans):
            part = on_device(np.multiply(part, np.sqrt(self.counts[columns]), out=part), self.device)
            total += part @ part.T
        gram = on_host(total)
        # Rounding leaves eigenvalues below zero, which a block that explains all would magnify.
        gram.flat[:: len(gram) + 1] += _ROUNDING * gram.trace() / len(gram) ** 0.5
        return gram


class DualRidge:
    """Works on the scans' kernel, whose size does not depend on the far more numerous edges."""

    def __init__(
        self, blocks: Sequence[Features], gains: np.ndarray, weights: np.ndarray, grams: Sequence[np.ndarray] | None
    ) -> None:
        """Take each block's inverse penalty, each scan's weight, and the blocks' Gram matrices if they are known."""
        self._blocks, self._gains = blocks, gains
        covariance = np.diag(1 / weights) + _INTERCEPT_VARIANCE
        for gain, gram in zip(gains, grams or (block.gram() for block in blocks), strict=True):
            covariance += gain * gram
        factor = cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
        self._precision = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        self._precision += np.tril(self._precision, -1).T

    def solve(self, targets: np.ndarray, without: np.ndarray) -> np.ndarray:
        """Return the solution from all scans but some, as columns for `coefficients`."""
        duals = self._precision @ targets
        if len(without):
            rows = self._precision[without]
            duals -= rows.T @ cho_solve(cho_factor(rows[:, without], check_finite=False), duals[without])
            duals[without] = 0
        return duals

    def held_out(self, targets: np.ndarray, without: np.ndarray, repeated: list[np.ndarray]) -> np.ndarray:
        """Return each other scan's scores from the model that has seen neither its subject nor those scans."""
        rows = self._precision[without]
        removed = solve_triangular(cholesky(rows[:, without], lower=True), rows, lower=True).T
        return targets - _errors(self._precision, removed, self.solve(targets, without), without, repeated)

    def coefficients(self, solutions: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each block's coefficients on centred features, a row a solution, and the intercepts."""
        duals = solutions.T.astype(np.float32)
        coefs = [np.empty((len(duals), len(block.mean)), np.float32) for block in self._blocks]
        for coef, gain, block in zip(coefs, self._gains, self._blocks, strict=True):
            for columns, part in block.centred():
                coef[:, columns] = float(gain) * (duals @ part)
        return coefs, _INTERCEPT_VARIANCE * solutions.sum(axis=0)


class PrimalRidge:
    """Works on the features' scatter matrix, so that time and memory are linear in the scans."""

    def __init__(self, blocks: Sequence[Features], gains: np.ndarray, weights: np.ndarray) -> None:
        self._blocks, self._gains, self._roots = blocks, gains, np.sqrt(weights)[:, np.newaxis]
        self._scales = [np.sqrt(float(gain) * block.counts) for gain, block in zip(gains, blocks, strict=True)]
        self._scatter = self._scatter_of(np.arange(len(weights)))
        self._scatter[np.diag_indices_from(self._scatter)] += 1

    def solve(self, targets: np.ndarray, without: np.ndarray) -> np.ndarray:
        """Return the solution from all scans but some, as columns for `coefficients`."""
        return cho_solve((self._factor(without), True), self._moments(targets, without), check_finite=False)

    def held_out(self, targets: np.ndarray, without: np.ndarray, repeated: list[np.ndarray]) -> np.ndarray:
        """Return each other scan's scores from the model that has seen neither its subject nor those scans."""
        inverse = lapack.dtrtri(self._factor(without), lower=True, overwrite_c=True)[0]
        projection, inverse = inverse @ self._moments(targets, without), inverse.astype(np.float32)
        scores, alone = np.zeros_like(targets), np.setdiff1d(np.arange(len(targets)), np.concatenate([[], *repeated]))
        # A subject's scans come in one batch, since only they enter each other's leverage.
        for scans, groups in _batches_of_subjects(alone, repeated):
            roots, spread = self._roots[scans], self._design(scans) @ inverse.T
            residuals = roots * targets[scans] - spread @ projection
            errors = _errors(np.eye(len(scans)), spread, residuals, np.flatnonzero(np.isin(scans, without)), groups)
            scores[scans] = targets[scans] - errors / roots
        return scores

    def coefficients(self, solutions: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Return each block's coefficients on centred features, a row a solution, and the intercepts."""
        *parts, intercepts = np.split(solutions, np.cumsum([len(scale) for scale in self._scales]))
        pairs = zip(parts, self._scales, self._blocks, strict=True)
        coefs = [(part.T * scale / block.counts).astype(np.float32) for part, scale, block in pairs]
        return coefs, _INTERCEPT_VARIANCE**0.5 * intercepts[0]

    def _design(self, scans: np.ndarray) -> np.ndarray:
        """Return weighted rows in units where every coefficient's penalty is one, with the intercept last."""
        parts = [(b.values[scans] - b.mean) * scale for b, scale in zip(self._blocks, self._scales, strict=True)]
        design = np.hstack([*parts, np.full((len(scans), 1), _INTERCEPT_VARIANCE**0.5)], dtype=np.float32)
        design *= self._roots[scans]
        return design

    def _scatter_of(self, scans: np.ndarray) -> np.ndarray:
        scatter = np.zeros((sum(map(len, self._scales)) + 1,) * 2)
        for start in range(0, len(scans), 4 * _MIN_BATCH):
            design = self._design(scans[start : start + 4 * _MIN_BATCH])
            scatter += design.T @ design
        return scatter

    def _factor(self, without: np.ndarray) -> np.ndarray:
        scatter = self._scatter_of(without)
        return cholesky(np.subtract(self._scatter, scatter, out=scatter).T, True, overwrite_a=True, check_finite=False)

    def _moments(self, targets: np.ndarray, without: np.ndarray) -> np.ndarray:
        scans = np.setdiff1d(np.arange(len(targets)), without)
        batches = (scans[batch] for batch in gen_batches(len(scans), _MIN_BATCH))
        return np.sum([self._design(batch).T @ (self._roots[batch] * targets[batch]) for batch in batches], axis=0)


def _batches_of_subjects(alone: np.ndarray, repeated: list[np.ndarray]) -> Iterator[tuple[np.ndarray, list]]:
    """Yield scans, with the places among them of each subject who has several."""
    for start in range(0, len(alone), _MIN_BATCH):
        yield alone[start : start + _MIN_BATCH], []
    for start in range(0, len(repeated), _MIN_BATCH // 4):
        subjects = repeated[start : start + _MIN_BATCH // 4]
        scans = np.concatenate(subjects)
        yield scans, np.split(np.arange(len(scans)), np.cumsum([len(part) for part in subjects])[:-1])


def _errors(
    whole: np.ndarray, removed: np.ndarray, duals: np.ndarray, without: np.ndarray, repeated: list[np.ndarray]
) -> np.ndarray:
    """Return leave-one-subject-out errors under the precision matrix ``whole - removed @ removed.T``."""
    errors = duals / (whole.diagonal() - np.vecdot(removed, removed)).clip(1e-12)[:, np.newaxis]
    present = np.isin(np.arange(len(duals)), without, invert=True)
    for scans in (scans[present[scans]] for scans in repeated):
        errors[scans] = np.linalg.solve(whole[np.ix_(scans, scans)] - removed[scans] @ removed[scans].T, duals[scans])
    return errors * present[:, np.newaxis]
