"""Labels, sample weights and inner folds, as every classifier needs them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.utils import column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from skconn._params import check_sample_weight


class Labels(NamedTuple):
    """A cohort's labels: the sorted classes, then a class index, a weight and a subject for each scan."""

    classes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None


def check_labels(
    y: ArrayLike, n_scans: int, *, sample_weight: ArrayLike | None, class_weight: Any, groups: ArrayLike | None
) -> Labels:
    """Check and encode labels. The weights are those of scans times those of classes, scaled to a mean of one."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_scans:
        raise ValueError(f"Got {n_scans} scans and {len(labels)} labels. Give one label a scan.")
    if groups is not None and len(groups := np.asarray(groups)) != n_scans:
        raise ValueError(f"Got {n_scans} scans and {len(groups)} groups. Give one subject a scan.")
    _check_none_missing(labels)
    check_classification_targets(labels)
    classes, targets = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes.tolist()[0]!r}. Give scans of at least two classes.")

    weights = check_sample_weight(sample_weight, targets, dtype=np.float64, ensure_non_negative=True)
    if class_weight is not None:
        weights = weights * compute_sample_weight(class_weight, labels)
    if not weights.any():
        raise ValueError("All sample and class weights are zero. Give some scans a positive weight.")
    return Labels(classes, targets, weights / weights[weights > 0].mean(), groups)


def inner_folds(labels: Labels, n_folds: int, random_state: Any) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return stratified (train, test) indices that keep a subject's scans together and omit weightless scans.

    A tiny cohort gets fewer folds. Where even two are impossible, the one fold trains and tests on all scans.
    """
    kept = np.flatnonzero(labels.weights)
    targets = labels.targets[kept]
    groups = kept if labels.groups is None else labels.groups[kept]
    n_folds = min(n_folds, np.bincount(targets).max(), len(np.unique(groups)))
    if n_folds < 2 or len(kept) < 4:
        return [(kept, kept)]
    if labels.groups is None:
        folds = StratifiedKFold(n_folds, shuffle=True, random_state=random_state).split(kept, targets)
    else:
        folds = StratifiedGroupKFold(n_folds, shuffle=True, random_state=random_state).split(kept, targets, groups)
    return [(kept[train], kept[test]) for train, test in folds if len(train) > 1 and len(test)] or [(kept, kept)]


def _check_none_missing(labels: np.ndarray) -> None:
    from pandas import isna

    if (missing := isna(labels)).any():
        raise ValueError(f"Input y contains NaN: the label of scan {missing.argmax()} is missing. Leave that scan out.")
