"""A second linear path, for effects that lie on a few edges."""

from collections.abc import Sequence

import numpy as np
from sklearn.utils import gen_batches

from skconn.numerics.linear.paths import LinearPath, Problem

_MAX_FOCUSED, _N_EFFECTS, _MAX_SWEEPS, _TOLERANCE = 128, 8, 10, 0.01
_EFFECT_VARIANCE = 0.25  # of a standardised feature's coefficient, in units of the noise's
_MEDIAN_OF_CHI_SQUARE = 0.455
_MIN_FEATURES_FOR_MEDIAN = 8
_VALUES_A_BATCH = 2**22


def fit_focused(problem: Problem, folds: Sequence[np.ndarray], guide: LinearPath) -> LinearPath:
    """Fit a sparse model on the features that the `guide` found most relevant.

    A fold's model takes its features from the guide's model without that fold, so held-out scores stay so.
    """
    blocks, n_scans, n_tasks = problem.blocks, len(problem.targets), len(problem.tasks)
    weights = problem.weights * problem.known[:, [task.start for task in problem.tasks]].T
    for scans in problem.repeated:
        weights[:, scans] /= len(scans)
    targets = problem.targets.reshape(n_scans, n_tasks, -1).swapaxes(0, 1)
    spreads = [np.sqrt(block.squares() / n_scans, dtype=np.float32) for block in blocks]
    starts, scales = np.cumsum([0, *map(len, spreads)]), np.concatenate(spreads)
    counts, n_candidates = np.concatenate([block.counts for block in blocks]), int(np.count_nonzero(scales))

    coefs = np.zeros((len(folds) + 1, n_tasks, targets.shape[2], len(scales)), np.float32)
    intercepts, held_out = np.zeros(coefs.shape[:3]), np.zeros_like(targets)
    for model, test in enumerate([*folds, np.arange(0)] if n_candidates else []):
        pairs = zip(guide.coefs, spreads, strict=True)
        chi_squares = np.hstack([_chi_squares(coef[model], spread, n_tasks) for coef, spread in pairs])
        n_chosen, trains = min(_MAX_FOCUSED, n_candidates), np.isin(np.arange(n_scans), test, invert=True)
        for tasks in gen_batches(n_tasks, max(_VALUES_A_BATCH // (n_scans * n_chosen), 1)):
            chosen = np.sort(np.argpartition(chi_squares[tasks], -n_chosen)[:, -n_chosen:])
            features = _gather(problem, chosen, starts) / scales[chosen][:, np.newaxis]
            coef, intercept = _sparse_regressions(features, targets[tasks], weights[tasks] * trains, n_candidates)
            intercepts[model, tasks], held_out[tasks, test] = intercept[:, 0], features[:, test] @ coef + intercept
            in_units = coef.mT / (scales * counts)[chosen][:, np.newaxis]
            np.put_along_axis(coefs[model, tasks], chosen[:, np.newaxis], in_units, axis=2)
    by_block = np.split(coefs.reshape(*guide.intercepts.shape, -1), starts[1:-1], axis=2)
    return LinearPath(by_block, intercepts.reshape(guide.intercepts.shape), np.hstack(list(held_out)))


def _chi_squares(coef: np.ndarray, spreads: np.ndarray, n_tasks: int) -> np.ndarray:
    """A ridge coefficient over its feature's spread is a test statistic; a block's bulk gives its null scale."""
    varying = np.flatnonzero(spreads)
    strengths = np.square(coef / np.where(spreads, spreads, 1)).reshape(n_tasks, len(coef) // n_tasks, -1).sum(axis=1)
    sample = np.sort(strengths[:, varying[:: len(varying) // 512 + 1]])
    medians = sample[:, [sample.shape[1] // 2]] if len(varying) >= _MIN_FEATURES_FOR_MEDIAN else np.zeros(1)
    strengths *= _MEDIAN_OF_CHI_SQUARE / np.where(medians > 0, medians, np.inf)
    strengths[:, spreads == 0] = -1
    return strengths


def _gather(problem: Problem, chosen: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return centred features, of shape (n_tasks, n_scans, n_chosen), given their places among all blocks'."""
    features = np.empty((*chosen.shape, len(problem.targets)), np.float32)
    for block, start in zip(problem.blocks, starts, strict=False):
        inside = (chosen >= start) & (chosen < start + len(block.mean))
        columns = chosen[inside] - start
        features[inside] = (block.values.take(columns, axis=1) - block.mean[columns]).T
    return features.mT


def _sparse_regressions(
    features: np.ndarray, targets: np.ndarray, weights: np.ndarray, n_candidates: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each task's posterior mean under a sum of single effects (Wang et al. 2020), and its intercept.

    Each effect lies on one of `n_candidates` standardised features, of which these are the likeliest, or is absent.
    """
    totals = weights.sum(axis=1).clip(1e-12)[:, np.newaxis, np.newaxis]
    averager, roots = (weights[:, np.newaxis] / totals).astype(np.float32), np.sqrt(weights, dtype=np.float32)
    centred, aims = (
        (part - averager @ part) * roots[..., np.newaxis] for part in (features, targets.astype(np.float32))
    )
    scatter, moments, squares = centred.mT @ centred, centred.mT @ aims, _total(aims**2)
    effects, coef = np.zeros((_N_EFFECTS, *moments.shape), np.float32), np.zeros_like(moments)
    n_free, variances = max(targets.shape[2] - 1, 1), scatter.diagonal(0, 1, 2)[..., np.newaxis] + 1 / _EFFECT_VARIANCE
    log_prior = -np.log(n_candidates) - n_free / 2 * np.log(_EFFECT_VARIANCE * variances)
    unsettled = np.ones_like(totals, bool)
    for _ in range(_MAX_SWEEPS):
        before = coef.copy()
        misfits = np.maximum(squares - _total(coef * (2 * moments - scatter @ coef)), 0.01 * squares + 1e-12)
        noise = misfits / totals / n_free
        for effect in effects:
            coef -= effect
            left = moments - scatter @ coef
            log_odds = log_prior + np.vecdot(left, left)[..., np.newaxis] / (2 * noise * variances)
            odds = np.exp(log_odds - (top := log_odds.max(axis=1, keepdims=True, initial=0)))
            np.copyto(effect, left * odds / (_total(odds) + np.exp(-top)) / variances, where=unsettled)
            coef += effect
        unsettled &= np.abs(coef - before).max(axis=(1, 2), keepdims=True) >= _TOLERANCE * noise**0.5
        if not unsettled.any():
            break
    return coef, averager @ (targets - features @ coef)


def _total(stack: np.ndarray) -> np.ndarray:
    return stack.sum(axis=(1, 2), keepdims=True)
