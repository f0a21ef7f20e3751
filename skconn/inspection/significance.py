"""A permutation test of a cross-validated score."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import cross_val_score
from sklearn.utils import check_random_state

from skconn._utils.parallel import parallel_map
from skconn._utils.params import POSITIVE_COUNT, HasMethods, shared, validate_params
from skconn.data.folds import CV, outer_folds
from skconn.data.subjects import first_scans
from skconn.inspection.design import carried_records, check_targets, make_design


@validate_params(
    {
        "estimator": [HasMethods(["fit"])],
        "cv": CV,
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
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> tuple[float, np.ndarray, float]:
    """Test whether a cross-validated score beats chance, by shuffling the labels of whole subjects.

    scikit-learn's function of this name shuffles within `groups`, which changes nothing where a subject has one label.
    Here subjects swap labels within their site, as in `compare_groups`, so a score that is all site is not significant.

    Parameters
    ----------
    estimator : classifier
        Cloned and fitted ``cv * (n_permutations + 1)`` times.
    X : scans, graphs or features
    y : array-like of shape (n_scans,)
    groups, sites : array-like of shape (n_scans,), optional
        Each scan's subject and site. By default, those that `X` carries.
    cv : int or splitter
        A number gives stratified folds that keep subjects together, drawn anew for each shuffle.
    scoring : str or callable, optional
        By default AUROC, one against the rest for more than two labels.
    n_permutations : int
    n_jobs, random_state, verbose
        As everywhere. The estimator keeps its own ``random_state``.

    Returns
    -------
    score : float
    permutation_scores : ndarray of shape (n_permutations,)
    p_value : float
        At least ``1 / (n_permutations + 1)``.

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
    records = carried_records(X)
    targets = check_targets(y, records, groups, are_numbers=False)
    design = make_design(targets, records, sites)
    if scoring is None:
        scoring = "roc_auc" if len(targets.classes) == 2 else "roc_auc_ovr"
    rng = check_random_state(random_state)
    seed = rng.randint(2**31 - 1)

    def score(order: np.ndarray) -> float:
        shuffled = targets._replace(values=targets.values[first_scans(design.units)[order][design.units]])
        labels, folds = targets.classes[shuffled.codes], outer_folds(cv, shuffled, seed)
        return np.nanmean(cross_val_score(estimator, X, labels, cv=folds, scoring=scoring, error_score="raise"))

    orders = [np.arange(len(design.blocks)), *design.shuffles(n_permutations, rng)]
    scores = np.array(list(parallel_map(score, orders, n_jobs=n_jobs, verbose=verbose, description="Permutations")))
    # Written so that a score of NaN counts against significance.
    return float(scores[0]), scores[1:], float(np.mean(~(scores < scores[0] - 1e-12)))
