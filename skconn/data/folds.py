"""The folds on which a model is scored, which never divide a subject."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import check_random_state

from skconn._utils.params import HasMethods, Interval
from skconn.data.subjects import Fold
from skconn.data.targets import Targets

#: The constraint on a ``cv`` parameter.
CV = [Interval(Integral, 2, None, closed="left"), HasMethods(["split"]), Iterable]


def outer_folds(cv: Any, targets: Targets, random_state: Any = None) -> list[Fold]:
    """Return `cv` shuffled folds, stratified for classes; or those of a splitter, or of (train, test) indices."""
    splitter = _splitter(int(cv), targets, random_state) if isinstance(cv, Integral) else check_cv(cv)
    scans, subjects = np.arange(len(targets.subjects)), targets.subjects
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # Checked below.
        folds = [Fold(scans[train], scans[test]) for train, test in splitter.split(scans, targets.strata, subjects)]
    for index, (train, test) in enumerate(folds):
        if np.isin(subjects[train], subjects[test]).any():
            raise ValueError(
                f"Fold {index} of cv has the same subject in both training and test sets, which inflates scores. "
                "Pass a number of folds, or a splitter that takes groups."
            )
    return folds


def _splitter(n_folds: int, targets: Targets, random_state: Any) -> Any:
    n_subjects = len(set(targets.subjects))
    counts = {"The cohort": n_subjects} | {
        f"Class '{name}'": len(set(targets.subjects[targets.codes == code]))
        for code, name in enumerate(targets.classes)
    }
    if counts[fewest := min(counts, key=counts.__getitem__)] < n_folds:
        raise ValueError(f"{fewest} has {counts[fewest]} subjects, too few for {n_folds} folds. Use fewer folds.")
    plain, grouped = (KFold, GroupKFold) if targets.are_numbers else (StratifiedKFold, StratifiedGroupKFold)
    splitter = grouped if n_subjects < len(targets.subjects) else plain
    return splitter(n_folds, shuffle=True, random_state=check_random_state(random_state))
