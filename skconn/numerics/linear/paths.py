"""Linear models from blocks of features to scores, each fitted on all scans and without each fold."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skconn.numerics.linear.penalties import fit_gains, fit_noise_factors
from skconn.numerics.linear.solvers import DualRidge, Features, PrimalRidge

MAX_SCANS = 50_000
# Of the smaller of the ridge's two forms, which takes about 24 bytes times its square: 9 GiB.
MAX_SYSTEM = 20_000
# The noise's prior share of the targets' variance, beside the node features'. A class says less than a number does.
NOISE_OF_CLASSES, NOISE_OF_NUMBERS = 1.2, 0.6
# The best penalties do not depend on the number of scans, so a sample finds them.
_MAX_TUNING_SCANS = 1000
# More tasks than this share their blocks' proportions, and differ only in their noise.
_MAX_SEPARATE_TASKS = 3
_MAX_FOCUSED, _N_EFFECTS, _MAX_SWEEPS, _TOLERANCE = 128, 8, 10, 0.01
_EFFECT_VARIANCE = 0.25  # of a standardised feature's coefficient, in units of the noise's
_MEDIAN_OF_CHI_SQUARE = 0.455
_MIN_FEATURES_FOR_MEDIAN = 8


class Problem(NamedTuple):
    """What the linear path is fitted to."""

    blocks: Sequence[Features]
    targets: np.ndarray  # (n_scans, n_columns), centred, with zeros where they are not `known`
    known: np.ndarray  # (n_scans, n_columns)
    tasks: Sequence[slice]  # of columns: one of a number, or the indicators of all classes
    weights: np.ndarray
    first_scans: np.ndarray  # of each subject
    repeated: list[np.ndarray]  # the scans of each subject who has several


class LinearPath(NamedTuple):
    """A model without each fold, and last the one from all scans. Coefficients apply to centred features."""

    coefs: list[np.ndarray]  # of each block, (n_models, n_columns, n_features)
    intercepts: np.ndarray  # (n_models, n_columns)
    held_out: np.ndarray  # (n_scans, n_columns), each from a model that did not see the scan's subject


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
    noise_share = NOISE_OF_NUMBERS if tasks[0].stop == 1 else NOISE_OF_CLASSES
    noise, targets = 1 / weights[sample], problem.targets[sample]
    shares = [block.share / noise_share for block in blocks]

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
        if sum(len(block.mean) for block in blocks) < len(weights) > _MAX_TUNING_SCANS:
            yield PrimalRidge(blocks, gains / variances, weights), chosen
        else:
            yield DualRidge(blocks, gains / variances, weights, grams), chosen


def _independent(columns: np.ndarray) -> np.ndarray:
    """Return a task as `fit_gains` takes it. The indicators of k classes span k - 1 dimensions."""
    centred = columns - columns.sum(axis=0) / max(len(columns), 1)
    n_columns = columns.shape[1]
    return (centred if n_columns == 1 else centred @ np.linalg.eigh(np.ones((n_columns,) * 2))[1][:, :-1])[:, None]


def fit_focused(problem: Problem, folds: Sequence[np.ndarray], guide: LinearPath) -> LinearPath:
    """Fit a sparse model on the features that the `guide` found most relevant, for effects that lie on a few edges.

    A fold's model takes its features from the guide's model without that fold, so held-out scores stay so.
    """
    blocks, targets, weights = problem.blocks, problem.targets, problem.weights.copy()
    for scans in problem.repeated:
        weights[scans] /= len(scans)
    squares = [np.concatenate([[], *(np.einsum("ni,ni->i", x, x) for _, x in block.centred())]) for block in blocks]
    spreads = np.sqrt(np.concatenate(squares) / len(targets)).astype(np.float32)
    starts = np.cumsum([0, *map(len, squares)])
    counts = np.concatenate([block.counts for block in blocks])
    varying = [np.flatnonzero(square) for square in squares]
    places = np.concatenate([start + some for start, some in zip(starts, varying, strict=False)])

    coefs = np.zeros((*guide.intercepts.shape, len(spreads)), np.float32)
    intercepts, held_out = np.zeros_like(guide.intercepts), np.zeros_like(targets)
    for model, test in enumerate([*folds, np.arange(0)]):
        strengths = np.hstack([coef[model].take(some, 1) for coef, some in zip(guide.coefs, varying, strict=True)])
        strengths = np.square(strengths / spreads[places])
        for task in problem.tasks:
            chi_squares = _chi_squares(strengths[task].mean(axis=0), [len(some) for some in varying])
            top = (
                np.sort(np.argpartition(chi_squares, -min(_MAX_FOCUSED, len(places)))[-_MAX_FOCUSED:])
                if len(places)
                else places
            )
            chosen = places[top]
            train = weights * problem.known[:, task.start] * np.isin(np.arange(len(targets)), test, invert=True)
            columns = np.split(chosen, np.searchsorted(chosen, starts[1:-1]))
            parts = zip(blocks, columns, starts, strict=False)
            features = (
                np.hstack([b.values[:, some - at] - b.mean[some - at] for b, some, at in parts]) / spreads[chosen]
            )
            coef, intercepts[model, task] = _sparse_regression(features, targets[:, task], train, len(places))
            held_out[test, task] = features[test] @ coef + intercepts[model, task]
            coefs[model, task][:, chosen] = coef.T / spreads[chosen] / counts[chosen]
    return LinearPath(np.split(coefs, starts[1:-1], axis=2), intercepts, held_out)


def _chi_squares(strengths: np.ndarray, sizes: list[int]) -> np.ndarray:
    """A ridge coefficient over its feature's spread is a test statistic; a block's bulk gives its null scale."""
    for block in np.split(strengths, np.cumsum(sizes)[:-1]):
        sample = np.sort(block[:: len(block) // 2048 + 1])
        median = sample[len(sample) // 2] if len(block) >= _MIN_FEATURES_FOR_MEDIAN else 0
        block *= _MEDIAN_OF_CHI_SQUARE / median if median else 0
    return strengths


def _sparse_regression(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean under a sum of single effects (Wang et al. 2020), and the intercept.

    Each effect lies on one of `n_candidates` standardised features, of which these are the likeliest, or is absent.
    """
    total, roots = weights.sum() or 1.0, np.sqrt(weights)[:, np.newaxis]
    centred, aims = ((part - weights @ part / total) * roots for part in (features, targets))
    scatter, moments, square = centred.T @ centred, centred.T @ aims, np.vdot(aims, aims)
    effects, coef = np.zeros((_N_EFFECTS, *moments.shape)), np.zeros_like(moments)
    n_free, variances = max(targets.shape[1] - 1, 1), scatter.diagonal() + 1 / _EFFECT_VARIANCE
    log_prior = -np.log(max(n_candidates, 1)) - n_free / 2 * np.log(_EFFECT_VARIANCE * variances)
    for _ in range(_MAX_SWEEPS):
        before = coef.copy()
        noise = max(square - np.vdot(coef, 2 * moments - scatter @ coef), 0.01 * square, 1e-12) / total / n_free
        for effect in effects:
            coef -= effect
            left = moments - scatter @ coef
            log_odds = log_prior + np.vecdot(left, left) / (2 * noise * variances)
            odds = np.exp(log_odds - (top := log_odds.max(initial=0)))
            effect[:] = left * (odds / (odds.sum() + np.exp(-top)) / variances)[:, np.newaxis]
            coef += effect
        if np.abs(coef - before).max(initial=0) < _TOLERANCE * noise**0.5:
            break
    return coef, weights @ (targets - features @ coef) / total
