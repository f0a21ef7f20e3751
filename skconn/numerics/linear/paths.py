"""The linear path: a ridge regression from blocks of features to scores, on all scans and without each fold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skconn.numerics.linear.penalties import fit_gains, fit_noise_factors
from skconn.numerics.linear.solvers import DualRidge, Features, PrimalRidge

MAX_SCANS = 50_000
# Of the smaller of the ridge's two forms, which takes about 24 bytes times its square: 9 GiB.
MAX_SYSTEM = 20_000
# The best penalties do not depend on the number of scans, so a sample finds them.
_MAX_TUNING_SCANS = 1000
# More tasks than this share their blocks' proportions, and differ only in their noise.
_MAX_SEPARATE_TASKS = 3


class Problem(NamedTuple):
    """What the linear path is fitted to."""

    blocks: Sequence[Features]
    targets: np.ndarray  # (n_scans, n_columns), centred, with zeros where they are not `known`
    known: np.ndarray  # (n_scans, n_columns)
    tasks: Sequence[slice]  # of columns: one of a number, or the indicators of all classes
    weights: np.ndarray
    first_scans: np.ndarray  # of each subject
    repeated: list[np.ndarray]  # the scans of each subject who has several

    @property
    def are_numbers(self) -> bool:
        return len(self.tasks) == self.targets.shape[1]


class LinearPath(NamedTuple):
    """A model without each fold, and last the one from all scans. Coefficients apply to centred features."""

    coefs: list[np.ndarray]  # of each block, (n_models, n_columns, n_features)
    intercepts: np.ndarray  # (n_models, n_columns)
    held_out: np.ndarray  # (n_scans, n_columns), each from a model that did not see the scan's subject


def noise_share(are_numbers: bool) -> float:
    """Return the noise's prior share of the targets' variance. A class says less than a number does."""
    return 0.6 if are_numbers else 1.2


def check_size(n_scans: int, n_features: int) -> None:
    """Refuse a cohort whose ridge regression would not fit in memory."""
    if n_scans > MAX_SCANS:
        raise ValueError(f"Got {n_scans:,} scans; the limit is {MAX_SCANS:,}. Fit on a sample of them.")
    if min(n_scans, n_features) > MAX_SYSTEM:
        raise ValueError(
            f"Got {n_scans:,} scans of at least {n_features:,} features, and one of the two must be at most "
            f"{MAX_SYSTEM:,}. Fit on a sample of the scans, or use an atlas of fewer regions."
        )


def fit_ridge(problem: Problem, folds: Sequence[np.ndarray] = ()) -> LinearPath:
    """Fit a ridge regression with a penalty for each block. `folds` are the scans that each model leaves out."""
    blocks, targets = problem.blocks, problem.targets
    left_out = [*folds, np.arange(0)]
    coefs = [np.empty((len(left_out), targets.shape[1], len(block.mean)), np.float32) for block in blocks]
    intercepts, held_out = np.empty(coefs[0].shape[:2]), np.empty_like(targets)
    for solver, tasks in _solvers(problem):
        solutions = []
        for task in tasks:
            missing = np.flatnonzero(~problem.known[:, task.start])
            held_out[:, task] = solver.held_out(targets[:, task], missing, problem.repeated)
            solutions.append([solver.solve(targets[:, task], np.union1d(missing, scans)) for scans in left_out])
        columns = np.r_[*tasks]
        parts, offsets = solver.coefficients(np.hstack([np.hstack(model) for model in zip(*solutions, strict=True)]))
        intercepts[:, columns] = offsets.reshape(len(left_out), -1)
        for coef, part in zip(coefs, parts, strict=True):
            coef[:, columns] = part.reshape(len(left_out), len(columns), -1)
    return LinearPath(coefs, intercepts, held_out)


def _solvers(problem: Problem) -> Iterator[tuple[DualRidge | PrimalRidge, list[slice]]]:
    """Yield a solver for each choice of penalties, with the tasks that made it.

    They are tuned on one scan a subject, since repeated scans would reward a block for recognising people.
    """
    blocks, weights, tasks = problem.blocks, problem.weights, problem.tasks
    sample = problem.first_scans[:: -(-len(problem.first_scans) // _MAX_TUNING_SCANS)]
    grams = [block.gram() for block in blocks] if len(weights) <= _MAX_TUNING_SCANS else None
    kernels = np.array([g[np.ix_(sample, sample)] for g in grams] if grams else [b.gram(sample) for b in blocks], float)
    variances = np.array([kernel.diagonal().mean() or 1.0 for kernel in kernels])
    kernels /= variances[:, np.newaxis, np.newaxis]
    noise, targets = 1 / weights[sample], problem.targets[sample]
    shares = [block.share / noise_share(problem.are_numbers) for block in blocks]

    choices = []
    if len(tasks) <= _MAX_SEPARATE_TASKS:
        for task in tasks:
            rows = np.flatnonzero(problem.known[sample, task.start])
            among = kernels if len(rows) == len(sample) else kernels[:, rows[:, np.newaxis], rows]
            choices.append((fit_gains(among, noise[rows], _independent(targets[rows, task]), shares), [task]))
    else:
        gains = fit_gains(kernels, noise, targets[..., np.newaxis], shares)
        gains *= sum(shares) / gains.sum()
        factors = fit_noise_factors(np.tensordot(gains, kernels, 1), noise, targets)
        choices = [
            (gains / one, [tasks[k] for k in np.flatnonzero(factors == one).tolist()]) for one in np.unique(factors)
        ]
    for gains, chosen in choices:
        if len(weights) > max(sum(len(block.mean) for block in blocks), _MAX_TUNING_SCANS):
            yield PrimalRidge(blocks, gains / variances, weights), chosen
        else:
            yield DualRidge(blocks, gains / variances, weights, grams), chosen


def _independent(columns: np.ndarray) -> np.ndarray:
    """Return a task as `fit_gains` takes it. The indicators of k classes span k - 1 dimensions."""
    centred = columns - columns.sum(axis=0) / max(len(columns), 1)
    n_columns = columns.shape[1]
    return (centred if n_columns == 1 else centred @ np.linalg.eigh(np.ones((n_columns,) * 2))[1][:, :-1])[:, None]
