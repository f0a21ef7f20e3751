"""Loading a cohort: recordings from files, matched with a participants table."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skconn._utils.parallel import progress
from skconn.data.covariates import as_names
from skconn.data.matrices import as_graphs, is_matrix
from skconn.data.scans import Scan
from skconn.io.bids import Companions
from skconn.io.choosing import choose_files, group, once_each, without_copies
from skconn.io.consistency import Contents, align_regions, check_frames_are_rows
from skconn.io.files import Content, NoSignalsError, name_key
from skconn.io.finding import Source, find_files, list_files, split_stacks
from skconn.io.ids import name_by_order, name_subjects
from skconn.io.layouts import PLAIN, File
from skconn.io.matching import Matching
from skconn.io.notes import Report
from skconn.io.reading import read_content, with_time


def load_cohort(
    source: Source,
    participants: str | Path | pd.DataFrame | None = None,
    label: str | Sequence[str] | None = None,
    *,
    covariates: Sequence[str] | None = None,
    id_column: str | None = None,
    atlas: str | Sequence[str] | None = None,
    pipeline: str | Sequence[str] | None = None,
    order: str | Path | Sequence[str | Path] | None = None,
    matrices: bool = False,
    max_fd: float | None = None,
    fmriprep: str | Path | None = None,
    transpose: bool = False,
    check_orientation: bool = True,
    verbose: int = 0,
) -> Bunch:
    """Read each of a cohort's recordings once, and match them with a participants table.

    Parameters
    ----------
    source : str, Path or list of them
        A folder (searched with its subfolders), a glob, or files.
    participants : str, Path or DataFrame, optional
        A ``.tsv``, ``.csv`` or ``.xlsx`` table with a row a subject or session. Without one, all scans are read.
    label : str or list of str, optional
        The column to predict, or several columns of numbers. Scans without any label are left out.
    covariates : sequence of str, optional
        Columns to put in each scan's ``covariates``.
    id_column : str, optional
        By default, a column with a name like ``participant_id``, ``subject`` or ``id``.
    atlas : str or list of str, optional
        Which atlas to read, as the files name it. With a list, each entry of ``scans`` is a mapping from atlas to
        scan, as `AtlasUnion` takes it.
    pipeline : str or list of str, optional
        Which way of preprocessing to read: a name that an error lists, or words of the files' paths, such as
        ``"36Parameter"``. Several, such as CONN's conditions, are read as separate runs.
    order : "table", path or list, optional
        For files that are numbered and not named (FSL's, CONN's, or a stack): "table" if the table's rows are in
        their order, or else the tool's inputs or their ids, as a list or as a text file with a line each.
    matrices : bool, default=False
        Read the connectivity matrices even if there are time series too.
    max_fd : float, optional
        Censor the frames whose framewise displacement is above so many millimetres.
    fmriprep : str or Path, optional
        The folder with the confounds files for `max_fd`. By default, they lie beside the scans.
    transpose : bool, default=False
        The files have a row a region and a column a frame.
    check_orientation : bool, default=True
        Stop if the rows behave as regions do.
    verbose : int, default=0
        Show a progress bar.

    Returns
    -------
    cohort : Bunch
        ``scans`` (`Graphs` for matrices), ``paths``, ``labels`` (None without `label`), ``groups`` (the subjects' ids),
        ``entities`` (session, run and the like) and ``table`` (all columns) have an entry a recording, in the order of
        the table and then of the paths. What was left out is in ``unmatched_files``, ``unmatched_participants``,
        ``unlabelled`` and ``skipped`` (a reason for each path); what may be a slip is also in one `CohortWarning`.

    See Also
    --------
    read_scan : Read one file.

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
    labels, covariates, atlases = as_names(label), as_names(covariates), as_names(atlas)
    by_row = isinstance(order, str) and order == "table"
    if participants is None and (labels or covariates or by_row):
        raise ValueError(f"The columns {labels + covariates or 'of ids'} need a participants table.")
    for name in (name for name in labels if name_key(name) in map(name_key, covariates)):
        raise ValueError(f"{name!r} is the label, so as a covariate it would give the answer away. Leave it out.")
    if fmriprep and max_fd is None:
        raise ValueError("The confounds of fmriprep serve to censor by motion. Pass max_fd too.")

    report, matching = Report(), None
    table = Path(participants).expanduser() if isinstance(participants, str | Path) else participants
    files = find_files(source, table if isinstance(table, Path) else None, tuple(atlases), matrices, report)
    files = split_stacks(choose_files(files, atlases, as_names(pipeline), matrices, report), tuple(atlases), report)
    if order is not None and not by_row:
        files = name_by_order(files, order)
    if table is None:
        name_subjects(files, report)
    else:
        matching = Matching(table, labels + covariates, id_column, report)
        files = matching.label(matching.match(files, by_row), labels)
    files, contents, are_matrices = _read(once_each(files, report), matrices, transpose, verbose, report)
    if not are_matrices:
        companions = Companions(list_files([fmriprep], report) if fmriprep else ())
        contents = {file.name: with_time(contents[file.name], file, companions, report, max_fd) for file in files}
    elif max_fd is not None or len(atlases) > 1:
        raise ValueError("max_fd and several atlases need time series, and these files hold matrices.")
    for same in group(files, lambda file: str(file.atlas).casefold() if atlases else None).values():
        own = align_regions({file.name: contents[file.name] for file in same}, are_matrices, transpose, report)
        if check_orientation and not are_matrices:
            check_frames_are_rows(own, transpose)
        contents |= own

    scans: Any = [_as_scan(file, contents[file.name], covariates, check_orientation) for file in files]
    if are_matrices:
        scans = as_graphs(scans, fisher_z=any("fisher" in file.stem.casefold() for file in files) or None)
    elif atlases and not isinstance(atlas, str):
        files, scans = _by_atlas(files, scans, atlases, report)
    cohort = Bunch(
        scans=scans,
        paths=[file.path for file in files],
        labels=_as_labels(files, label, report) if label is not None and labels else None,
        groups=np.array([file.subject for file in files]),
        entities=[file.named for file in files],
        table=matching.table(files) if matching else None,
        skipped=report.skipped,
        **(matching.left_out if matching else {"unmatched_files": [], "unmatched_participants": [], "unlabelled": []}),
    )
    report.warn()
    return cohort


def _read(
    files: list[File], matrices: bool, transpose: bool, verbose: int, report: Report
) -> tuple[list[File], Contents, bool]:
    """Return the files that hold time series, or else those that hold matrices, and which of the two they are."""
    contents, problems = {}, []
    for file in progress(files, "Reading", verbose):
        try:
            if min((content := read_content(file, transpose and not file.is_matrix)).values.shape) < 2:
                raise NoSignalsError(f"{file.name}: it has a single row or column. A scan has a column a region.")
            contents[file.name] = content
        except (NoSignalsError, PermissionError) as error:
            problems.append((file, error))
    subjects = {file.subject for file in files if file.name in contents}
    for file, problem in problems:
        is_scan = file.layout is not PLAIN or ((file.rows or file.is_bids) and file.subject not in subjects)
        if not contents or (is_scan and isinstance(problem, NoSignalsError)):
            raise problem
        report.skip(file.path, str(problem).removeprefix(f"{file.name}: ").rstrip("."), aloud=True)
    kinds = group((f for f in files if f.name in contents), lambda f: f.is_matrix or is_matrix(contents[f.name].values))
    are_matrices = matrices or False not in kinds
    if are_matrices and True not in kinds:
        raise ValueError(f"Found no connectivity matrices; {files[0].name} holds time series. Leave out matrices.")
    for file in kinds.get(not are_matrices, ()):
        report.skip(file.path, "time series" if are_matrices else "a matrix, and there are time series", not matrices)
    return without_copies(kinds[are_matrices], contents, report), contents, are_matrices


def _as_scan(file: File, content: Content, covariates: list[str], is_checked: bool) -> Scan:
    values, names, positions, tr, _ = content
    if not (is_checked or names):
        names = list(map(str, range(values.shape[1])))  # Estimators take named regions as the right way round.
    own = {name: file.values[name] for name in covariates}
    return Scan(values, names, positions, tr, file.subject, own, atlas=file.atlas, name=file.name)


def _by_atlas(
    files: list[File], scans: list[Scan], atlases: list[str], report: Report
) -> tuple[list[File], list[dict]]:
    """Return a file and a mapping for each recording that has all the atlases."""
    by_name = {scan.name: scan for scan in scans}
    firsts, mappings = [], []
    for same in group(files, lambda file: file.recording).values():
        own = {str(file.atlas).casefold(): by_name[file.name] for file in same}
        if absent := [atlas for atlas in atlases if atlas.casefold() not in own]:
            for file in same:
                report.skip(file.path, f"its recording lacks the atlas {absent[0]}", aloud=True)
        else:
            firsts.append(same[0])
            mappings.append({atlas: own[atlas.casefold()] for atlas in atlases})
    if not firsts:
        raise ValueError(f"No recording has all of the atlases {atlases}. Name its files alike but for the atlas.")
    return firsts, mappings


def _as_labels(files: list[File], label: str | Sequence[str], report: Report) -> np.ndarray:
    if not isinstance(label, str):
        for name in (name for name in label if any(isinstance(file.values[name], str) for file in files)):
            raise ValueError(f"Column {name!r} holds text, and several labels must be numbers. For classes, give one.")
        return np.array([[file.values[name] for name in label] for file in files], float)
    counts = Counter(value for _, value in dict.fromkeys((file.subject, file.values[label]) for file in files))
    if max(counts.values()) > 3:
        lone = (value for value, count in counts.items() if count == 1 and isinstance(value, str))
        report.tell("Labels that only one subject has, which may be mistyped", *lone)
    return np.array([file.values[label] for file in files])
