"""What a test asks of a cohort: who may swap labels with whom, and what is adjusted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from skconn.data.acquisition import protocols
from skconn.data.copies import find_originals, join_copies
from skconn.data.covariates import (
    as_categories,
    covariate_table,
    name_sites,
)
from skconn.data.graphs import Graphs, records_of
from skconn.data.scans import Record
from skconn.data.subjects import subjects_of
from skconn.data.targets import Targets, check_labels, check_numbers


@dataclass(frozen=True)
class Design:
    """A cohort as units that swap labels within blocks.

    Where labels differ between subjects, the units are subjects, and a block is one site at one TR. Where they differ
    within subjects, the units are scans, and a block is one subject's at one site and TR.
    """

    scans: np.ndarray  # the indices of those that take part
    units: np.ndarray  # of each of those scans
    blocks: np.ndarray  # of each unit
    subjects: np.ndarray  # of each unit

    @classmethod
    def of_subjects(cls, targets: Targets) -> Design:
        """Return the subjects whose target is known, all in one block."""
        scans = np.flatnonzero(~np.isnan(targets.strata))
        units, subjects = pd.factorize(targets.subjects[scans])
        return cls(scans, units, np.zeros_like(subjects), subjects)

    def average(self, values: np.ndarray) -> np.ndarray:
        """Return each unit's mean of the values that are not NaN, given a row for every scan."""
        members = sparse.csr_array(
            (np.ones(len(self.scans), values.dtype), (self.units, self.scans)), shape=(len(self.blocks), len(values))
        )
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return members @ np.where(known, values, 0) / (members @ known)

    def shuffles(self, n_permutations: int, rng: np.random.RandomState) -> np.ndarray:
        """Return orders of the units that keep each in its block, as rows."""
        orders = np.empty((n_permutations, len(self.blocks)), int)
        keys = self.blocks + rng.random_sample(orders.shape)
        orders[:, np.argsort(self.blocks, kind="stable")] = np.argsort(keys, axis=1)
        return orders


def carried_records(X: Any) -> list[Record]:
    """Return what scans or graphs know about each scan, or blank records for bare arrays."""
    return records_of(X) or [Record()] * len(X)


def check_targets(
    y: ArrayLike, records: Sequence[Record], groups: ArrayLike | None, are_numbers: bool, X: Any = None
) -> Targets:
    """Check labels or numbers. The subjects are those of the records, unless `groups` gives them.

    Copies of one recording are one subject's, where `X` is a list of scans or a transformer's graphs.
    """
    check = check_numbers if are_numbers else check_labels
    targets = check(y, len(records), groups=subjects_of(records) if groups is None else groups)
    if X is None or (isinstance(X, Graphs) and X.scans[0].checksum is None):
        return targets
    return targets._replace(subjects=join_copies(targets.subjects, find_originals(X)))


def labels_for(targets: Targets, scans: np.ndarray) -> np.ndarray:
    """Return some scans' labels or numbers as an estimator takes them."""
    if not targets.are_numbers:
        return targets.classes[targets.codes[scans]]
    return targets.values[scans, 0] if targets.values.shape[1] == 1 else targets.values[scans]


def make_design(
    targets: Targets, records: Sequence[Record], sites: ArrayLike | None, covariates: pd.DataFrame | None = None
) -> Design:
    """Decide what is shuffled within what, and refuse a cohort in which nothing can be."""
    if sites is None:
        sites = name_sites(pd.concat([covariate_table(records), covariates], axis=1))
    elif np.size(sites) != len(records):
        raise ValueError(f"Got {len(records)} scans and {np.size(sites)} sites. Give one site a scan.")
    scans = pd.DataFrame({"target": targets.strata, "subject": targets.subjects, "site": 0, "TR": protocols(records)})
    if sites is not None:
        scans["site"] = pd.factorize(as_categories(pd.Series(np.ravel(sites))))[0]
    scans = scans[~np.isnan(targets.values).all(axis=1)]

    is_paired = _varies_within_subjects(scans, targets)
    units = np.arange(len(scans)) if is_paired else pd.factorize(scans["subject"])[0]
    by_unit = scans.groupby(units)
    means = by_unit["target"].mean()
    if means.nunique() < 2:
        raise ValueError("y is the same for all subjects, so there is nothing to test.")
    for strata in (["site"], ["site", "TR"]):
        codes = scans.groupby(["subject"] * is_paired + strata).ngroup()
        blocks = _number_sets(units, codes.to_numpy())
        if means.groupby(blocks).nunique().max() < 2:
            where = "site" if strata == ["site"] else "TR within a site" if scans["site"].any() else "TR"
            raise ValueError(
                f"No {where} has two {'values of y' if targets.are_numbers else 'labels'}"
                f"{' of one subject' * is_paired}, so their effect cannot be told from that of the {strata[-1]}, and "
                f"nothing is left to test. Add scans of one {strata[-1]} that differ in y."
            )
    return Design(scans.index.to_numpy(), units, blocks, by_unit["subject"].first().to_numpy())


def averager(codes: np.ndarray) -> sparse.csr_array:
    """Return the matrix whose product with an array averages the rows that share a code."""
    return sparse.csr_array((1 / np.bincount(codes)[codes], (codes, np.arange(len(codes)))))


def _number_sets(units: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return a number a unit, which is equal for units whose scans have the same set of codes."""
    sets: list[set[int]] = [set() for _ in range(units.max() + 1)]
    for unit, code in zip(units, codes, strict=True):
        sets[unit].add(code)
    return pd.factorize(pd.Series(map(frozenset, sets)))[0]


def _varies_within_subjects(scans: pd.DataFrame, targets: Targets) -> bool:
    by_subject = scans.groupby("subject")["target"]
    if targets.are_numbers:
        means = by_subject.transform("mean")
        return bool((scans["target"] - means).var() > means.var())
    changes_label = by_subject.nunique() > 1
    if 0 < changes_label.mean() < 0.5:
        indices = scans.index[scans["subject"] == changes_label.idxmax()].tolist()
        raise ValueError(
            f"Scans {indices} are one subject's, or copies, and differ in label, while most subjects have one label. "
            "Keep one label a subject, or only the subjects who have several."
        )
    counts = scans.groupby("target")["subject"].agg("nunique" if len(changes_label) > 1 else "size")
    if counts.min() < 2:
        raise ValueError(
            f"Only one subject has the label {targets.classes.tolist()[counts.idxmin()]!r}; two are needed."
        )
    return bool(changes_label.any())
