"""Who may swap labels with whom: subjects, sites and the folds that respect them."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.model_selection import StratifiedGroupKFold

from skconn._utils.params import HasMethods, Interval
from skconn.data.covariates import as_categories, covariate_table, is_site
from skconn.data.graphs import records_of
from skconn.data.subjects import subjects_of
from skconn.data.targets import check_labels

CV = [Interval(Integral, 2, None, closed="left"), HasMethods(["split"])]


@dataclass(frozen=True)
class Design:
    """A cohort as units that swap labels within blocks.

    Where each subject has one label, the units are subjects and the blocks are sites. Where subjects are scanned
    under several labels, the units are scans and the blocks are subjects.
    """

    classes: np.ndarray
    subjects: np.ndarray  #: of each scan
    units: np.ndarray  #: of each scan
    targets: np.ndarray  #: of each unit
    blocks: np.ndarray  #: of each unit

    def shuffles(self, n_permutations: int, rng: np.random.RandomState) -> np.ndarray:
        """Return orders of the units that keep each in its block, as rows. The first row is the identity."""
        orders = np.tile(np.arange(len(self.blocks)), (n_permutations + 1, 1))
        keys = self.blocks + rng.random_sample(orders[1:].shape)
        orders[1:, np.argsort(self.blocks, kind="stable")] = np.argsort(keys, axis=1)
        return orders


def make_design(y: ArrayLike, n_scans: int, groups: ArrayLike | None, sites: ArrayLike | None) -> Design:
    """Check labels, subjects and sites, and decide what is shuffled within what."""
    labels = check_labels(y, n_scans, groups=groups)
    if sites is not None and np.size(sites) != n_scans:
        raise ValueError(f"Got {n_scans} scans and {np.size(sites)} sites. Give one site a scan.")
    scans = pd.DataFrame({"target": labels.codes, "subject": labels.subjects, "site": 0})
    if sites is not None:
        scans["site"] = pd.factorize(as_categories(pd.Series(sites)))[0]

    subjects = scans.groupby("subject")
    changes_label = subjects["target"].nunique() > 1
    if changes_label.mean() >= 0.5:
        units, targets, blocks = scans.index, scans["target"], scans.groupby(["subject", "site"]).ngroup()
    elif changes_label.any():
        indices = scans.index[scans["subject"] == changes_label.idxmax()].tolist()
        raise ValueError(
            f"Scans {indices} are one subject's and differ in label, while most subjects have one label. "
            "Keep one label a subject, or only the subjects who have several."
        )
    else:
        units, targets = scans["subject"], subjects["target"].first()
        blocks = pd.factorize(subjects["site"].agg(frozenset))[0]
    design = Design(labels.classes, *map(np.asarray, (scans["subject"], units, targets, blocks)))
    _check_comparable(design, scans.groupby("target")["subject"].nunique())
    return design


def _check_comparable(design: Design, n_subjects: pd.Series) -> None:
    if n_subjects.min() < 2 and (design.subjects.any() or np.bincount(design.targets).min() < 2):
        raise ValueError(
            f"Only one subject has the label {design.classes.tolist()[n_subjects.idxmin()]!r}; two are needed."
        )
    if pd.Series(design.targets).groupby(design.blocks).nunique().max() < 2:
        raise ValueError("No site has two labels, so the groups cannot be told from the sites. Add a site with both.")


def carried_groups(X: Any) -> np.ndarray | None:
    """Return the subjects that scans or graphs carry, if any."""
    return subjects_of(records) if (records := records_of(X)) else None


def sites_among(covariates: pd.DataFrame) -> np.ndarray | None:
    """Return a code for each combination of the covariates that are named as a site or scanner, if any."""
    names = list(filter(is_site, covariates))
    if not names:
        return None
    return covariates[names].apply(as_categories).groupby(names, dropna=False).ngroup().to_numpy()


def carried_sites(X: Any) -> np.ndarray | None:
    """Return the sites that scans carry, if any."""
    return sites_among(covariate_table(scans)) if (scans := records_of(X)) else None


def subject_folds(cv: Any, X: Any, y: np.ndarray, subjects: np.ndarray, seed: int) -> list:
    """Return the folds of a splitter, or `cv` stratified folds that keep each subject's scans together."""
    if not hasattr(cv, "split"):
        n_subjects = pd.Series(subjects).groupby(y).nunique()
        if n_subjects.min() < cv:
            raise ValueError(
                f"cv={cv} needs {cv} subjects of each label; {n_subjects.idxmin()} has {n_subjects.min()}."
            )
        cv = StratifiedGroupKFold(cv, shuffle=True, random_state=seed)
    folds = list(cv.split(X, y, subjects if "groups" in cv.get_metadata_routing().split.requests else None))
    if any(np.isin(subjects[test], subjects[train]).any() for train, test in folds):
        raise ValueError(
            "cv puts one subject's scans in both training and test sets. Pass a number, or a group splitter."
        )
    return folds


def averager(codes: np.ndarray) -> sparse.csr_array:
    """Return the matrix whose product with an array averages the rows that share a code."""
    return sparse.csr_array((1 / np.bincount(codes)[codes], (codes, np.arange(len(codes)))))
