"""Which scans train and which test: repeated folds, left-out sites, and nested shares of their labels."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skconn.data.folds import outer_folds
from skconn.data.targets import Targets

MIN_SUBJECTS_A_CLASS = 3


class Split(NamedTuple):
    """One fold. `fold` is its number, or the site that it leaves out."""

    repeat: int
    fold: Any
    train: np.ndarray
    test: np.ndarray
    train_share: float = 1.0


def make_splits(
    targets: Targets, cv: Any, n_repeats: int, left_out: np.ndarray | None, rng: np.random.RandomState
) -> tuple[list[Split], str]:
    """Return the folds that `run_benchmark`'s parameters describe, and the name of that design."""
    is_drawn = left_out is None and isinstance(cv, Integral)
    if n_repeats > 1 and not is_drawn:
        raise ValueError("Only a number of folds can be repeated. Omit n_repeats with leave_out or a splitter.")
    if left_out is not None:
        return list(site_splits(left_out, targets.subjects)), "left-out sites"
    folds = [fold for _ in range(n_repeats) for fold in outer_folds(cv, targets, rng)]
    n_folds = len(folds) // getattr(cv, "n_repeats", n_repeats)
    design = "given folds" if not is_drawn else "random folds" if targets.are_numbers else "stratified folds"
    return [Split(index // n_folds, index % n_folds, *fold) for index, fold in enumerate(folds)], design


def site_splits(sites: np.ndarray, subjects: np.ndarray) -> Iterator[Split]:
    """Yield a fold a site. A subject who was also scanned elsewhere is kept out of that fold's training scans."""
    codes, names = pd.factorize(sites, sort=True)
    if len(names) < 2:
        raise ValueError(f"All scans are from '{names[0]}', so leaving it out leaves none to train on.")
    for code, name in enumerate(names):
        test = np.flatnonzero(codes == code)
        yield Split(0, name, np.flatnonzero(~np.isin(subjects, subjects[test])), test)


def with_shares(split: Split, shares: Iterable[float], targets: Targets, rng: np.random.RandomState) -> Iterator[Split]:
    """Yield the fold with each share of every class's training subjects. A larger share holds the smaller ones."""
    training = targets.subset(split.train)
    people, first_scans = np.unique(training.subjects, return_index=True)
    classes = np.zeros(len(people)) if targets.are_numbers else training.codes[first_scans]
    queues = [rng.permutation(people[classes == label]) for label in np.unique(classes)]
    for share in shares:
        kept = [person for queue in queues for person in queue[: max(MIN_SUBJECTS_A_CLASS, round(share * len(queue)))]]
        yield split._replace(train=split.train[np.isin(training.subjects, kept)], train_share=share)
