"""Which scans are one person's, and folds that keep them together."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Fold(NamedTuple):
    """Indices of the scans to train on, and of those held out."""

    train: np.ndarray
    test: np.ndarray


def encode_subjects(ids: Iterable[Any]) -> np.ndarray:
    """Number the subjects as they first appear. A scan whose subject is missing is a subject of its own."""
    from pandas import isna

    codes: dict[Any, int] = {}
    return np.array([codes.setdefault(object() if isna(name) is True else name, len(codes)) for name in ids], int)


def subjects_of(scans: Sequence[Any]) -> np.ndarray:
    """Return the number of each scan's subject, from scans or their records."""
    return encode_subjects(scan.subject for scan in scans)


def first_scans(subjects: np.ndarray) -> np.ndarray:
    """Return the index of each subject's first scan."""
    return np.unique(subjects, return_index=True)[1]


def repeated_scans(subjects: np.ndarray) -> list[np.ndarray]:
    """Return the scans of each subject who has several."""
    order = np.argsort(subjects, kind="stable")
    return [scans for scans in np.split(order, np.flatnonzero(np.diff(subjects[order])) + 1) if len(scans) > 1]


def inner_folds(strata: np.ndarray, subjects: np.ndarray, n_folds: int, rng: np.random.RandomState) -> list[Fold]:
    """Sort subjects by class or number, and hand them to the folds in turn.

    scikit-learn's splitters refuse a class with fewer members than folds, which a small cohort may well have.
    """
    firsts = rng.permutation(first_scans(subjects))
    if len(firsts) < 3:
        raise ValueError(f"Got labels of {len(firsts)} subjects; inner folds need at least 3. Add subjects.")
    in_order = subjects[firsts[np.argsort(strata[firsts], kind="stable")]]
    held_out = [np.isin(subjects, in_order[fold::n_folds]) for fold in range(n_folds)]
    return [Fold(np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out]
