"""What is predicted: classes or numbers, with each scan's weight and subject."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import check_array, column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from skconn._utils.params import check_sample_weight
from skconn.data.subjects import encode_subjects

# Labels that are numbers, and take more values than this, are a measurement.
MAX_NUMBERED_CLASSES = 10
# So is a run of this many whole numbers that starts above 1, as children's ages are. Codes start at 0 or 1.
_MIN_RUN = 5
MIN_SUBJECTS = 3


class Targets(NamedTuple):
    """A cohort's targets. Classes are one-hot columns under the cross-entropy, and numbers are under squared error."""

    values: np.ndarray  # (n_scans, n_columns); NaN where a number is missing
    weights: np.ndarray  # (n_scans,), of mean one where positive
    subjects: np.ndarray  # (n_scans,), integers
    classes: np.ndarray  # sorted; empty for numbers

    @property
    def are_numbers(self) -> bool:
        return not len(self.classes)

    @property
    def codes(self) -> np.ndarray:
        """Each scan's index in `classes`."""
        return self.values.argmax(axis=1)

    @property
    def strata(self) -> np.ndarray:
        """What folds should balance: the class, or the first number."""
        return self.values[:, 0] if self.are_numbers else self.codes

    @property
    def tasks(self) -> list[slice]:
        """The columns that are judged together: all classes, or each number alone."""
        n_columns = self.values.shape[1]
        return [slice(k, k + 1) for k in range(n_columns)] if self.are_numbers else [slice(0, n_columns)]

    @property
    def subject_weights(self) -> np.ndarray:
        """The weights, shared out among each subject's scans, which are not independent evidence."""
        return self.weights / np.bincount(self.subjects)[self.subjects]

    @property
    def labelled(self) -> np.ndarray:
        """The indices of the scans that have weight, and some known target."""
        return np.flatnonzero((self.weights > 0) & ~np.isnan(self.values).all(axis=1))

    def subset(self, scans: np.ndarray) -> Targets:
        return Targets(self.values[scans], self.weights[scans], self.subjects[scans], self.classes)


def check_labels(
    y: ArrayLike,
    n_scans: int,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: Any = None,
    groups: ArrayLike | None = None,
) -> Targets:
    """Check and encode class labels. The weights are those of scans times those of classes."""
    _check_given(y)
    labels = column_or_1d(y, warn=True)
    _check_count(n_scans, len(labels), "label")
    # Among text, numpy would have turned NaN into the word.
    if (missing := pd.isna(np.asarray(y, dtype=object).ravel())).any():
        raise ValueError(f"Input y contains NaN: the label of scan {missing.argmax()} is missing. Leave that scan out.")
    if is_measurement(y):
        raise ValueError(
            f"Unknown label type: continuous. y holds {len(set(labels))} different numbers, as an age or a score "
            "would. To predict numbers, use TaskAwareDagRegressor or SignedGCNRegressor. If these are classes, "
            "pass them as text."
        )
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class, {classes.tolist()[0]!r}. Give scans of at least two classes.")
    weights = _check_weights(sample_weight, compute_sample_weight(class_weight, labels))
    return Targets(np.eye(len(classes))[codes], weights, _check_subjects(groups, n_scans), classes)


def check_numbers(
    y: ArrayLike, n_scans: int, *, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
) -> Targets:
    """Check one or more columns of numbers, in which NaN or None is missing."""
    targets = Targets(
        as_columns(y, n_scans),
        _check_weights(sample_weight, np.ones(n_scans)),
        _check_subjects(groups, n_scans),
        np.empty(0),
    )
    for name, column in zip(getattr(y, "columns", range(targets.values.shape[1])), targets.values.T, strict=True):
        if (n_known := len(set(targets.subjects[~np.isnan(column) & (targets.weights > 0)]))) < MIN_SUBJECTS:
            raise ValueError(
                f"Target {name!r} is NaN for all but {n_known} subjects, and at least {MIN_SUBJECTS} are needed. "
                "Leave it out, or add subjects."
            )
    return targets


def as_columns(y: ArrayLike, n_scans: int) -> np.ndarray:
    """Return numbers as floats of shape (n_scans, n_columns), with NaN for those that are missing."""
    _check_given(y)
    cells = np.asarray(y)
    if cells.dtype.kind in "OSU":
        try:
            cells = np.where(pd.isna(cells), np.nan, cells.astype(object)).astype(float)
        except ValueError as error:
            raise ValueError(f"y must hold numbers, but {error}. To predict classes, use a classifier.") from None
    values = check_array(cells, dtype=np.float64, ensure_2d=False, ensure_all_finite="allow-nan", input_name="y")
    _check_count(n_scans, len(values), "target")
    return values.reshape(n_scans, -1)


def is_measurement(y: ArrayLike) -> bool:
    """Tell whether labels are numbers such as ages, and not the codes of classes."""
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return False
    labels = pd.Series(np.asarray(y, dtype=object).ravel()).dropna().infer_objects()
    if labels.dtype.kind not in "iuf" or not np.isfinite(labels).all():
        return False
    n_values = labels.nunique()
    is_run = n_values >= _MIN_RUN and labels.min() > 1 and np.ptp(labels) < 2 * n_values
    return bool((labels % 1).any() or n_values > MAX_NUMBERED_CLASSES or is_run or _MIN_RUN < n_values == len(labels))


def _check_given(y: ArrayLike | None) -> None:
    if y is None:
        raise ValueError("A predictor requires y to be passed, but the target y is None.")


def _check_count(n_scans: int, count: int, noun: str) -> None:
    if count != n_scans:
        raise ValueError(f"Got {n_scans} scans and {count} {noun}s. Give one {noun} a scan.")


def _check_subjects(groups: ArrayLike | None, n_scans: int) -> np.ndarray:
    subjects = np.arange(n_scans) if groups is None else encode_subjects(np.asarray(groups, dtype=object).ravel())
    _check_count(n_scans, len(subjects), "group")
    return subjects


def _check_weights(sample_weight: ArrayLike | None, factors: np.ndarray) -> np.ndarray:
    weights = factors * check_sample_weight(sample_weight, factors, dtype=np.float64, ensure_non_negative=True)
    if not weights.any():
        raise ValueError("All sample and class weights are zero. Give some scans a positive weight.")
    return weights / weights[weights > 0].mean()
