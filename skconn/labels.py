"""Labels, sample weights and inner folds, as every classifier needs them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from skconn._params import check_sample_weight


class Fold(NamedTuple):
    """Indices of the scans to train on, and of those held out."""

    train: np.ndarray
    test: np.ndarray


class Labels(NamedTuple):
    """A cohort's labels: the sorted classes, then a class index, a weight and a subject index for each scan."""

    classes: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    groups: np.ndarray

    def indicators(self) -> np.ndarray:
        """Return one-hot rows."""
        return np.eye(len(self.classes))[self.targets]

    def subset(self, scans: np.ndarray) -> "Labels":
        return Labels(self.classes, self.targets[scans], self.weights[scans], self.groups[scans])

    def scans_of_same_subject(self) -> np.ndarray:
        """Count, for each scan, those of its subject."""
        return np.bincount(self.groups)[self.groups]

    def first_of_each_subject(self) -> np.ndarray:
        return np.unique(self.groups, return_index=True)[1]

    def repeated_subjects(self) -> list[np.ndarray]:
        """Return the scans of each subject who has several."""
        return [np.flatnonzero(self.groups == group) for group in np.flatnonzero(np.bincount(self.groups) > 1)]


def check_labels(
    y: ArrayLike, n_scans: int, *, sample_weight: ArrayLike | None, class_weight: Any, groups: ArrayLike | None
) -> Labels:
    """Check and encode labels. The weights are those of scans times those of classes, scaled to a mean of one."""
    if y is None:
        raise ValueError("A classifier requires y to be passed, but the target y is None.")
    labels = column_or_1d(y, warn=True)
    if len(labels) != n_scans:
        raise ValueError(f"Got {n_scans} scans and {len(labels)} labels. Give one label a scan.")
    subjects = np.arange(n_scans) if groups is None else np.unique(column_or_1d(groups), return_inverse=True)[1]
    if len(subjects) != n_scans:
        raise ValueError(f"Got {n_scans} scans and {len(subjects)} groups. Give one subject a scan.")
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
    return Labels(classes, targets, weights / weights[weights > 0].mean(), subjects)


def inner_folds(labels: Labels, n_folds: int, rng: np.random.RandomState) -> list[Fold]:
    """Deal subjects, class by class, into folds.

    scikit-learn's splitters refuse a class with fewer members than folds, which a small cohort may well have.
    """
    first_scans = rng.permutation(labels.first_of_each_subject())
    if len(first_scans) < 3:
        raise ValueError(f"Got labels of {len(first_scans)} subjects; inner folds need at least 3. Add subjects.")
    by_class = first_scans[np.argsort(labels.targets[first_scans], kind="stable")]
    held_out = [np.isin(labels.groups, labels.groups[by_class[fold::n_folds]]) for fold in range(n_folds)]
    return [Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out]


def _check_none_missing(labels: np.ndarray) -> None:
    from pandas import isna

    if (missing := isna(labels)).any():
        raise ValueError(f"Input y contains NaN: the label of scan {missing.argmax()} is missing. Leave that scan out.")
