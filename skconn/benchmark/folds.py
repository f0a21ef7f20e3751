"""Which scans train and which test: folds that never divide a subject, and nested shares of their labels."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import LeaveOneGroupOut, StratifiedGroupKFold, StratifiedKFold, check_cv

from skconn.data.scans import Scan
from skconn.data.subjects import subjects_of

MIN_SUBJECTS_A_CLASS = 3


class Split(NamedTuple):
    """One fold. `fold` is its number, or the site that it leaves out."""

    repeat: int
    fold: Any
    train: np.ndarray
    test: np.ndarray
    train_share: float = 1.0


def find_subjects(scans: Sequence[Scan], groups: ArrayLike | None) -> np.ndarray:
    """Return an integer a scan, equal for scans that must stay together."""
    named = subjects_of(scans)
    if groups is None:
        return named
    codes = pd.factorize(_one_a_scan(groups, len(scans), "group"))[0]
    if pd.Series(codes).groupby(named).nunique().max() > 1:
        raise ValueError("groups divides the scans of one subject. Omit it; to hold out sites, use leave_out.")
    return codes


def stratified_splits(
    y: np.ndarray, subjects: np.ndarray, n_folds: int, n_repeats: int, rng: np.random.RandomState
) -> Iterator[Split]:
    """Yield RepeatedStratifiedKFold's folds, or their grouped kin where a subject has several scans."""
    counts = pd.Series(subjects).groupby(y).nunique()
    if counts.min() < n_folds:
        raise ValueError(
            f"Class '{counts.idxmin()}' has {counts.min()} subjects, too few for {n_folds} folds. "
            "Use fewer folds, or leave that class out."
        )
    grouped = len(set(subjects)) < len(subjects)
    splitter = (StratifiedGroupKFold if grouped else StratifiedKFold)(n_folds, shuffle=True, random_state=rng)
    for repeat in range(n_repeats):
        for fold, (train, test) in enumerate(splitter.split(y, y, subjects if grouped else None)):
            yield Split(repeat, fold, train, test)


def site_splits(scans: Sequence[Scan], subjects: np.ndarray, leave_out: str | ArrayLike) -> Iterator[Split]:
    """Yield a fold a site. A subject who was also scanned elsewhere is kept out of that fold's training scans."""
    if isinstance(leave_out, str):
        sites = _one_a_scan([scan.covariates.get(leave_out) for scan in scans], len(scans), f"covariate {leave_out!r}")
    else:
        sites = _one_a_scan(leave_out, len(scans), "site")
    codes, names = pd.factorize(sites, sort=True)
    if len(names) < 2:
        raise ValueError(f"All scans are from '{names[0]}', so leaving it out leaves none to train on.")
    for name, (train, test) in zip(names, LeaveOneGroupOut().split(codes, groups=codes), strict=True):
        yield Split(0, name, train[~np.isin(subjects[train], subjects[test])], test)


def given_splits(cv: Any, y: np.ndarray, subjects: np.ndarray) -> Iterator[Split]:
    """Yield the folds of a scikit-learn splitter, or of a list of (train, test) indices."""
    splitter = check_cv(cv)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")  # Checked below.
        folds = list(splitter.split(y, y, subjects))
    n_folds = len(folds) // getattr(splitter, "n_repeats", 1)
    scans = np.arange(len(y))
    for index, (train, test) in enumerate(folds):
        if np.isin(subjects[train], subjects[test]).any():
            raise ValueError(
                f"Fold {index} of cv trains and tests on the same subject, which inflates scores. "
                "Pass a number of folds, or a splitter that takes groups."
            )
        yield Split(index // n_folds, index % n_folds, scans[train], scans[test])


def make_splits(
    scans: Sequence[Scan],
    y: np.ndarray,
    subjects: np.ndarray,
    *,
    cv: Any,
    n_repeats: int,
    leave_out: str | ArrayLike | None,
    rng: np.random.RandomState,
) -> list[Split]:
    """Return the folds that `run_benchmark`'s parameters describe."""
    if leave_out is None and isinstance(cv, Integral):
        return list(stratified_splits(y, subjects, int(cv), n_repeats, rng))
    if n_repeats > 1:
        raise ValueError("Only a number of folds can be repeated. Omit n_repeats with leave_out or a splitter.")
    return list(given_splits(cv, y, subjects) if leave_out is None else site_splits(scans, subjects, leave_out))


def with_shares(
    split: Split, shares: Iterable[float], y: np.ndarray, subjects: np.ndarray, rng: np.random.RandomState
) -> Iterator[Split]:
    """Yield the fold with each share of every class's training subjects. A larger share holds the smaller ones."""
    people, first_scans = np.unique(subjects[split.train], return_index=True)
    classes = y[split.train][first_scans]
    queues = [rng.permutation(people[classes == label]) for label in np.unique(classes)]
    for share in shares:
        kept = np.concatenate([queue[: max(MIN_SUBJECTS_A_CLASS, round(share * len(queue)))] for queue in queues])
        yield split._replace(train=split.train[np.isin(subjects[split.train], kept)], train_share=share)


def _one_a_scan(values: Any, n_scans: int, what: str) -> np.ndarray:
    column = np.asarray(values, dtype=object)
    if column.shape != (n_scans,):
        raise ValueError(f"Got {n_scans} scans and values of shape {column.shape}. Give one {what} a scan.")
    if (missing := pd.isna(column)).any():
        raise ValueError(f"Scan {missing.argmax()} has no {what}. Give it one, or leave it out.")
    return column
