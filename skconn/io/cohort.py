"""Loading a cohort: scans from files, matched with a participants table."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skconn._utils.parallel import progress
from skconn.io.consistency import check_frames_are_rows, check_same_regions
from skconn.io.files import name_key
from skconn.io.names import check_one_atlas, find_scan_files, match_ids, repeated_names, subject_names
from skconn.io.participants import Participant, read_participants
from skconn.io.reading import read_scan


class CohortWarning(UserWarning):
    """Some scans or participants were left out of a cohort, or a label or a file looks like a slip."""


def load_cohort(
    source: str | Path | Iterable[str | Path],
    participants: str | Path | pd.DataFrame | None = None,
    label: str | None = None,
    *,
    covariates: Sequence[str] | None = None,
    id_column: str | None = None,
    transpose: bool = False,
    check_orientation: bool = True,
    verbose: int = 0,
) -> Bunch:
    """Read a cohort's scans, and match them with a participants table.

    Parameters
    ----------
    source : str, Path or list of them
        A folder (searched with its subfolders), a glob, or files.
    participants : str, Path or DataFrame, optional
        A ``.tsv``, ``.csv`` or ``.xlsx`` table with a row a subject. Without one, all scans are read.
    label : str, optional
        The column to predict. Scans without a label are left out.
    covariates : sequence of str, optional
        Columns to put in each scan's ``covariates``.
    id_column : str, optional
        By default, a column with a name like ``participant_id``, ``subject`` or ``id``.
    transpose : bool, default=False
        The files have a row a region and a column a frame.
    check_orientation : bool, default=True
        Stop if the signals are much smoother across regions than over time.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    cohort : Bunch
        ``scans``, ``paths``, ``labels`` (None without `label`) and ``groups`` (the subjects' ids) have an entry a
        scan, in the order of the table and then of the paths. What was left out is in ``unmatched_files``,
        ``unmatched_participants`` and ``unlabelled``, and in one `CohortWarning`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> table = pd.DataFrame({"subject": [7, 8], "group": ["patient", "control"]})
    >>> with TemporaryDirectory() as folder:
    ...     for seed, name in enumerate(["sub-007_run-1", "sub-007_run-2", "sub-008_run-1"]):
    ...         np.savetxt(f"{folder}/{name}.txt", np.random.default_rng(seed).normal(size=(100, 10)))
    ...     cohort = load_cohort(folder, table, "group")
    >>> cohort.labels.tolist(), cohort.groups.tolist()
    (['patient', 'patient', 'control'], ['7', '7', '8'])
    """
    covariates = [covariates] if isinstance(covariates, str) else list(covariates or ())
    columns = [label, *covariates] if label else covariates
    if participants is None and columns:
        raise ValueError(f"The columns {columns} need a participants table.")
    if label and name_key(label) in map(name_key, covariates):
        raise ValueError(f"{label!r} is the label, so as a covariate it would give the answer away. Leave it out.")
    paths = find_scan_files(source, Path(participants) if isinstance(participants, str | Path) else None)
    names = dict(zip(paths, subject_names(paths), strict=True))
    cohort = Bunch(unmatched_files=[], unmatched_participants=[], unlabelled=[])
    if participants is None:
        owners = {path: Participant(name, {}) for path, name in names.items()}
    else:
        owners = _match(names, read_participants(participants, columns, id_column), label, cohort)
    check_one_atlas(list(owners))

    scans = {
        path: replace(
            read_scan(path, transpose=transpose),
            subject=owner.id,
            covariates={name: owner.values[name] for name in covariates},
        )
        for path, owner in progress(owners.items(), "Reading", verbose)
    }
    check_same_regions(scans, transpose)
    if check_orientation:
        check_frames_are_rows(scans, transpose)
    cohort.update(
        scans=list(scans.values()),
        paths=list(scans),
        labels=np.array([owner.values[label] for owner in owners.values()]) if label else None,
        groups=np.array([owner.id for owner in owners.values()]),
    )
    _warn(cohort)
    return cohort


def _match(
    names: dict[Path, str], table: dict[tuple[str, ...], Participant], label: str | None, cohort: Bunch
) -> dict[Path, Participant]:
    """Return each file's participant in the table's order, and record in `cohort` what is left out."""
    files = defaultdict(list)
    for path, key in zip(names, match_ids(list(names.values()), table), strict=True):
        files[key].append(path)
    owners = {path: row for key, row in table.items() for path in files[key]}
    if not owners:
        raise ValueError(
            f"No file matches an id of the participants table. Files: {_some(path.name for path in names)}. "
            f"Ids: {_some(row.id for row in table.values())}. Put the ids in the file names, or pass id_column."
        )
    cohort.unmatched_files = files[None]
    cohort.unmatched_participants = [row.id for key, row in table.items() if not files[key]]
    if label is None:
        return owners
    cohort.unlabelled = list(dict.fromkeys(row.id for row in owners.values() if pd.isna(row.values[label])))
    owners = {path: row for path, row in owners.items() if not pd.isna(row.values[label])}
    if not owners:
        raise ValueError(f"Column {label!r} is missing for all subjects that have a scan: {_some(cohort.unlabelled)}.")
    return owners


def _warn(cohort: Bunch) -> None:
    notes = {
        "Files left out, with no row in the participants table": [path.name for path in cohort.unmatched_files],
        "Participants with no scan": cohort.unmatched_participants,
        "Participants left out, with a missing label": cohort.unlabelled,
        "Labels that only one subject has, which may be mistyped": _lone_labels(cohort),
        "Files in several folders, read as separate runs": repeated_names(cohort.paths, cohort.groups),
    }
    if message := " ".join(f"{note}: {_some(items)}." for note, items in notes.items() if items):
        warnings.warn(message, CohortWarning, stacklevel=3)


def _lone_labels(cohort: Bunch) -> list[str]:
    if cohort.labels is None or cohort.labels.dtype.kind != "U":
        return []
    counts = Counter(dict(zip(cohort.groups, cohort.labels, strict=True)).values())
    return [label for label, count in counts.items() if count == 1] if max(counts.values()) > 3 else []


def _some(items: Iterable[str]) -> str:
    names = list(items)
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
