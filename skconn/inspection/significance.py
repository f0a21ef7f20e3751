"""A permutation test of a cross-validated score."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import clone, is_regressor
from sklearn.metrics import check_scoring, make_scorer
from sklearn.utils import _safe_indexing, check_random_state

from skconn._utils.parallel import parallel_map, progress
from skconn._utils.params import POSITIVE_COUNT, HasMethods, StrOptions, shared, validate_params
from skconn.data.folds import CV, outer_folds
from skconn.data.graph_checks import check_graphs
from skconn.data.subjects import Fold, first_scans
from skconn.data.targets import Targets
from skconn.inspection.design import Design, carried_records, check_targets, labels_for, make_design
from skconn.inspection.models import recordings, split_at_labels
from skconn.prediction.shuffles import linear_map
from skconn.prediction.signed_gcn import GraphModel
from skconn.prediction.task_aware import TaskAwareModel

# The linear map holds several matrices of this many rows and columns.
_MAX_LINEAR_SCANS = 10_000
_AUROC = (None, "roc_auc", "roc_auc_ovr")


@validate_params(
    {
        "estimator": [HasMethods(["fit"])],
        "cv": CV,
        "method": [StrOptions({"auto", "linear", "refit"})],
        "n_permutations": POSITIVE_COUNT,
        **shared("n_jobs", "random_state", "verbose"),
    },
    prefer_skip_nested_validation=False,
)
def permutation_test_score(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    cv: Any = 5,
    scoring: Any = None,
    method: str = "auto",
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> tuple[float, np.ndarray, float]:
    """Test whether a cross-validated score beats chance, by shuffling the labels or numbers of whole subjects.

    Subjects swap within their site and TR, as in `compare_groups`, so a score that is all site is not significant.
    Graphs that no label shapes are computed once for each fold.

    Parameters
    ----------
    estimator : classifier or regressor
    X : scans, graphs or features
    y : array-like of shape (n_scans,)
        Scans whose number is NaN are left out. Where whole subjects swap, each has the mean of its scans' numbers.
    groups, sites : array-like of shape (n_scans,), optional
        Each scan's subject and site. By default, those that `X` carries.
    cv : int or splitter
        A number gives folds that keep subjects together, stratified for classes. Subjects swap within stratified
        folds, which thus suit every shuffle; folds that overlap are drawn anew for each.
    scoring : str or callable, optional
        By default AUROC, one against the rest for more than two labels, or Pearson's r for numbers.
    method : {"auto", "linear", "refit"}
        ``"refit"`` fits the estimator for every fold and shuffle. ``"linear"`` solves all shuffles at once, for the
        default `scoring` and skconn's four predictors: true and shuffled labels alike are scored by the linear path
        with its prior penalties. ``"auto"`` does that where it can, unless the whole estimator scores higher by more
        than the shuffles' standard deviation.
    n_permutations : int
    n_jobs, random_state, verbose
        As everywhere. The estimator keeps its own ``random_state``.

    Returns
    -------
    score : float
        The mean over folds.
    permutation_scores : ndarray of shape (n_permutations,)
    p_value : float
        At least ``1 / (n_permutations + 1)``.

    See Also
    --------
    sklearn.model_selection.permutation_test_score : Shuffles within `groups`, which leaves a subject's label as it is.

    References
    ----------
    Ojala and Garriga (2010). Permutation tests for studying classifier performance. JMLR 11, 1833-1863.

    Examples
    --------
    >>> from sklearn.linear_model import RidgeClassifier
    >>> subjects = np.arange(60) // 2
    >>> y = subjects % 2
    >>> score, _, p_value = permutation_test_score(
    ...     RidgeClassifier(), y[:, np.newaxis], y, groups=subjects, n_permutations=19, random_state=0
    ... )
    >>> score, p_value
    (1.0, 0.05)
    """
    records, rng = carried_records(X), check_random_state(random_state)
    targets = check_targets(y, records, groups, is_regressor(estimator), recordings(estimator, X))
    if targets.are_numbers and targets.values.shape[1] > 1:
        raise ValueError(f"y has {targets.values.shape[1]} columns. Test one number at a time.")
    design = make_design(targets, records, sites)
    shuffles = _Shuffles(targets, design, cv, n_permutations, rng)
    X = X if len(design.scans) == len(records) else _safe_indexing(X, design.scans)

    has_own_scoring = scoring is None if targets.are_numbers else scoring in _AUROC
    linear = _linear_parts(estimator) if has_own_scoring and shuffles.folds and len(X) <= _MAX_LINEAR_SCANS else None
    if method == "linear" and linear is None:
        raise ValueError(
            'method="linear" needs one of skconn\'s predictors with its linear path, the default scoring, folds that '
            f'do not overlap, and at most {_MAX_LINEAR_SCANS} scans. Use method="refit".'
        )
    if scoring is None:
        auroc = "roc_auc" if len(targets.classes) == 2 else "roc_auc_ovr"
        scoring = make_scorer(_correlations) if targets.are_numbers else auroc
    refit = _Refit(estimator, X, shuffles, scoring, n_jobs)
    if method == "refit" or linear is None:
        scores = refit.scores(n_permutations + 1, verbose)
    else:
        scores = _linear_scores(*linear, X, shuffles, verbose)
        if method == "auto" and (whole := refit.scores(1, 0)[0]) > scores[0] + scores[1:].std():
            warnings.warn(
                f"The estimator scores {whole:.2f} and its plain linear path {scores[0]:.2f}, so it is fitted for "
                f'each of {n_permutations} shuffles. method="linear" tests that path alone, in seconds.',
                stacklevel=3,
            )
            scores = refit.scores(n_permutations + 1, verbose)
    # Written so that a score of NaN counts against significance.
    return float(scores[0]), scores[1:], float(np.mean(~(scores < scores[0] - 1e-12)))


class _Shuffles:
    """The true targets and then their shuffles, with the folds that all share, or None where each needs its own."""

    def __init__(
        self, targets: Targets, design: Design, cv: Any, n_permutations: int, rng: np.random.RandomState
    ) -> None:
        self._by_unit, self._units = design.average(targets.values), design.units
        self._targets, self._seed = targets.subset(design.scans), rng.randint(2**31 - 1)
        self._cv = list(cv) if isinstance(cv, Iterator) else cv
        identity = np.arange(len(design.blocks))
        self._orders = np.vstack([identity, design.shuffles(n_permutations, rng)])
        self.folds: list[Fold] | None = self.own_folds(0)
        tested = np.array([np.isin(range(len(self._units)), fold.test) for fold in self.folds])
        if not all(np.array_equal(a.test, b.test) for a, b in zip(self.folds, self.own_folds(1), strict=True)):
            # These folds follow the labels. Shuffles that they balanced less well would score lower by that alone.
            if (tested.sum(axis=0) == 1).all():
                cells = design.blocks * len(tested) + tested.argmax(axis=0)[first_scans(self._units)]
                self._orders[1:] = replace(design, blocks=pd.factorize(cells)[0]).shuffles(n_permutations, rng)
            else:
                self.folds = None

    def __getitem__(self, index: int) -> Targets:
        return self._targets._replace(values=self._by_unit[self._orders[index][self._units]])

    def own_folds(self, index: int) -> list[Fold]:
        return outer_folds(self._cv, self[index], self._seed)

    def values(self, scans: np.ndarray) -> np.ndarray:
        """Return some scans' targets, of shape (n_scans, n_shuffles, n_columns)."""
        return self._by_unit[self._orders[:, self._units[scans]].T]


class _Refit:
    """Scores from fitting the estimator for each fold and shuffle."""

    def __init__(self, estimator: Any, X: Any, shuffles: _Shuffles, scoring: Any, n_jobs: int | None) -> None:
        self._estimator, self._X, self._shuffles, self._scoring, self._n_jobs = estimator, X, shuffles, scoring, n_jobs

    def scores(self, count: int, verbose: int) -> np.ndarray:
        """Return the scores of the true targets and the first shuffles."""
        if self._shuffles.folds:
            folds = progress(self._shuffles.folds, "Folds", verbose)
            return np.nanmean([self._on_fold(fold, range(count)) for fold in folds], axis=0)
        indices = progress(range(count), "Permutations", verbose)
        return np.array([np.nanmean([self._on_fold(f, [i]) for f in self._shuffles.own_folds(i)]) for i in indices])

    def _on_fold(self, fold: Fold, indices: Sequence[int]) -> list[float]:
        # A scorer of the caller's own may look at the scans, or at the whole pipeline.
        is_ours = isinstance(self._scoring, str) or hasattr(self._scoring, "get_metadata_routing")
        steps, rest = split_at_labels(self._estimator) if is_ours else ([], self._estimator)
        train, test = _inputs(steps, self._X, fold, self._shuffles[0])
        scorer = check_scoring(rest, self._scoring)

        def score(index: int) -> float:
            targets = self._shuffles[index]
            return scorer(clone(rest).fit(train, labels_for(targets, fold.train)), test, labels_for(targets, fold.test))

        with TemporaryDirectory() as folder:
            if isinstance(rest, TaskAwareModel) and rest.memory is None and len(indices) > 1:
                rest = clone(rest).set_params(memory=folder)
            return [score(indices[0]), *parallel_map(score, indices[1:], n_jobs=self._n_jobs)]


def _inputs(steps: list[Any], X: Any, fold: Fold, targets: Targets) -> tuple[Any, Any]:
    """Return a fold's training and test inputs after label-free steps, which may still check the labels."""
    train, test = _safe_indexing(X, fold.train), _safe_indexing(X, fold.test)
    for step in map(clone, steps):
        train = step.fit_transform(train, labels_for(targets, fold.train))
        test = step.transform(test)
    return train, test


def _linear_parts(estimator: Any) -> tuple[list[Any], GraphModel] | None:
    """Return the label-free steps and the graph model, if the estimator is no more than those and has a linear path."""
    steps, head = split_at_labels(estimator)
    if isinstance(head, TaskAwareModel):
        connectivity, head = head.make_parts()
        steps = [*steps, connectivity]
    return (steps, head) if isinstance(head, GraphModel) and head.linear_path else None


def _linear_scores(steps: list[Any], head: GraphModel, X: Any, shuffles: _Shuffles, verbose: int) -> np.ndarray:
    targets, by_fold = shuffles[0], []
    columns = slice(int(len(targets.classes) == 2), None)
    for fold in progress(shuffles.folds or [], "Folds", verbose):
        train, test = map(check_graphs, _inputs(steps, X, fold, targets))
        to_scores = linear_map(train, test, targets.subjects[fold.train], head, targets.are_numbers)
        predicted = np.tensordot(to_scores, shuffles.values(fold.train)[..., columns], 1)
        true = shuffles.values(fold.test)[..., columns]
        by_fold.append((_correlations if targets.are_numbers else _aurocs)(true, predicted).mean(axis=-1))
    return np.nanmean(by_fold, axis=0)


def _aurocs(members: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the AUROC along the first axis, by its rank sum, or NaN where one side is empty."""
    n_members = members.sum(axis=0)
    wins = (rankdata(scores, axis=0) * members).sum(axis=0) - n_members * (n_members + 1) / 2
    return wins / np.where(n_members % len(members), n_members * (len(members) - n_members), np.nan)


def _correlations(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return Pearson's r along the first axis, or zero where either does not vary."""
    true, predicted = true - true.mean(axis=0), predicted - predicted.mean(axis=0)
    lengths = np.linalg.norm(true, axis=0) * np.linalg.norm(predicted, axis=0)
    return (true * predicted).sum(axis=0) / np.where(lengths > 0, lengths, np.inf)
