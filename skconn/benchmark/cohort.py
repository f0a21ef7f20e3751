"""A study's input, checked once: scans, graphs or several atlases, with targets, subjects and sites."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing, column_or_1d

from skconn.data.checks import check_scans
from skconn.data.copies import find_originals, join_copies
from skconn.data.covariates import as_categories, covariate_table, name_sites
from skconn.data.graph_checks import check_graphs
from skconn.data.graphs import Graphs
from skconn.data.scans import Record, as_arrays, as_scans, in_atlas
from skconn.data.subjects import encode_subjects, subjects_of
from skconn.data.targets import Targets, check_labels, check_numbers, is_measurement


@dataclass(frozen=True)
class Cohort:
    """What all folds and all parts of a report share."""

    X: Any  # as the caller gave it
    y: Any  # a label a scan, or a DataFrame of numbers
    targets: Targets  # its subjects are the scans that stay together: a person's, a family's, and copies
    records: list[Record]
    people: np.ndarray  # each scan's subject, by the caller's name for it
    sites: np.ndarray | None  # as text
    originals: np.ndarray  # each scan's first copy

    @property
    def target_names(self) -> list:
        """Those of the numbers. Classes have none."""
        return self.y.columns.tolist() if self.targets.are_numbers else []

    def title(self, scan: int) -> str:
        """Return what messages call a scan."""
        return self.records[scan].name or f"scan {scan}"

    def take(self, scans: np.ndarray, model: Any, *, training: bool = False) -> Any:
        """Return some scans in the form that a model takes. Ours learn their names, and in training their groups."""

        def describe(scan: Any, index: int) -> Any:
            if isinstance(scan, Mapping):
                return {atlas: describe(part, index) for atlas, part in scan.items()}
            scan = scan if isinstance(scan, Record) else as_scans([scan])[0]
            subject = f"group-{self.targets.subjects[index]}" if training else scan.subject
            return replace(scan, name=scan.name or self.title(index), subject=subject)

        if isinstance(self.X, Graphs):
            graphs = self.X.select(scans)
            graphs.scans = list(map(describe, graphs.scans, scans, strict=True))
            return graphs
        X = _safe_indexing(self.X, scans)
        packages = {package_of(part) for part in [model, *model.get_params().values()]}
        if "skconn" in packages:
            return list(map(describe, X, scans, strict=True))
        return as_arrays(X) if "nilearn" in packages else X


def package_of(estimator: Any) -> str:
    """Return the top-level package that defines an estimator."""
    return type(estimator).__module__.partition(".")[0]


def has_atlases(X: Any) -> bool:
    """Tell whether each person comes as a mapping from atlas to scan."""
    return isinstance(X, Sequence) and len(X) > 0 and isinstance(X[0], Mapping)


def by_atlas(X: Any) -> dict[Any, Any]:
    """Return each atlas's scans, or else the scans or graphs under None."""
    if not has_atlases(X):
        return {None: X}
    for index, person in enumerate(X):
        if not isinstance(person, Mapping) or person.keys() != X[0].keys():
            raise ValueError(f"Scan {index} does not come in the atlases {list(X[0])}, as scan 0 does. Leave it out.")
    return {atlas: in_atlas(X, atlas) for atlas in X[0]}


def infer_task(y: ArrayLike) -> str:
    """Return "regression" for a table of targets or a measurement such as age, and else "classification"."""
    return "regression" if np.shape(y)[1:] > (1,) or is_measurement(y) else "classification"


def check_cohort(
    X: Any, y: Any, task: str, groups: ArrayLike | None = None, sites: Any = None, classes: Any = ()
) -> Cohort:
    """Check a study's input. `classes` are those of a fitted model, of which the cohort may lack some."""
    checked, *_ = (
        check_graphs(part) if isinstance(part, Graphs) else check_scans(part) for part in by_atlas(X).values()
    )
    records = checked.scans if isinstance(checked, Graphs) else [scan.record for scan in checked]
    n_scans, originals = len(records), find_originals(checked)
    named, people = subjects_of(records), pd.Series([record.subject for record in records], dtype=object)
    grouped = named
    if groups is not None:
        grouped = encode_subjects(groups := one_a_scan(groups, n_scans, "group"))
        if pd.Series(grouped).groupby(named).nunique().max() > 1:
            raise ValueError("groups divides the scans of one subject. Omit it; to hold out sites, use leave_out.")
        people = people.fillna(pd.Series(groups))
    subjects = join_copies(grouped, originals)

    if task == "regression":
        targets = check_numbers(y, n_scans, groups=subjects)
        y = pd.DataFrame(targets.values, columns=_target_names(y, targets.values.shape[1]))
    else:
        targets = _check_classes(y, n_scans, classes)._replace(subjects=subjects)
        y = pd.Series(y) if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) else column_or_1d(y)
    if sites is None:
        sites = name_sites(covariate_table(records))
    else:
        sites = as_categories(pd.Series(one_a_scan(sites, n_scans, "site"))).to_numpy(str)
    people = people.fillna(pd.Series([f"scan {index}" for index in range(n_scans)]))
    cohort = Cohort(X, y, targets, records, people.to_numpy()[originals], sites, originals)
    if len(copies := np.flatnonzero(grouped != grouped[originals])):
        warnings.warn(
            f"{len(copies)} of {n_scans} scans are copies of another subject's, as {cohort.title(copies[0])} is of "
            f"{cohort.title(originals[copies[0]])}. Each counts as that subject's, and stays in their fold.",
            stacklevel=4,
        )
    return cohort


def one_a_scan(values: Any, n_scans: int, what: str) -> np.ndarray:
    """Check that there is a value for each scan."""
    column = np.asarray(values, dtype=object)
    if column.shape != (n_scans,):
        raise ValueError(f"Got {n_scans} scans and values of shape {column.shape}. Give one {what} a scan.")
    if (missing := pd.isna(column)).any():
        raise ValueError(f"Scan {missing.argmax()} has no {what}. Give it one, or leave it out.")
    return column


def _target_names(y: Any, n_targets: int) -> list:
    if hasattr(y, "columns"):
        return list(y.columns)
    return [getattr(y, "name", None) or "y"] if n_targets == 1 else list(range(n_targets))


def _check_classes(y: Any, n_scans: int, classes: Sequence) -> Targets:
    if not len(classes):
        return check_labels(y, n_scans)
    codes = pd.Index(classes).get_indexer(labels := one_a_scan(y, n_scans, "label"))
    if (codes < 0).any():
        raise ValueError(
            f"Scan {codes.argmin()} has the label {labels[codes.argmin()]!r}, but the model's classes are "
            f"{np.asarray(classes).tolist()}. Name the labels as in training."
        )
    return Targets(np.eye(len(classes))[codes], np.ones(n_scans), np.arange(n_scans), np.asarray(classes))
