"""A study's cohort as the options describe it, and its outputs with the record of how they were made."""

import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skconn.benchmark.cohort import has_atlases, infer_task
from skconn.benchmark.models import check_takes_matrices
from skconn.cli.common import find_participants, read_cohort
from skconn.cli.options_file import format_options
from skconn.data.covariates import is_motion, is_site
from skconn.data.graphs import Graphs
from skconn.inspection import name_regions
from skconn.io import atomic_write, exclude_scans, write_table


def read_study(
    args: Namespace, labels: Sequence[str] = (), covariates: Sequence[str] = (), *, wants_table: bool = False
) -> Bunch:
    """Read the cohort, exclude scans, name regions, and let the scans carry the table's site and motion."""
    if (args.exclude or wants_table) and not args.participants:
        with suppress(FileNotFoundError):  # These can do without a table.
            args.participants = find_participants(args.source[0])
    cohort = read_cohort(args, list(labels) if len(labels) > 1 else next(iter(labels), None), covariates)
    if args.exclude:
        n_read, cohort = len(cohort.scans), exclude_scans(cohort, args.exclude)
        counts = "".join(f"; {n} with {rule}" for rule, n in cohort.excluded["rule"].value_counts(sort=False).items())
        print(f"Excluded {len(cohort.excluded)} of {n_read} scans{counts}.", file=sys.stderr)
    if cohort.get("table") is not None:
        known = _acquisition(cohort.table, labels, [*args.covariates, *covariates]).to_dict("index")
        cohort.scans = _change(cohort.scans, lambda scans, _: list(map(_carrying, scans, known.values(), strict=True)))
    if args.regions:
        n_atlases = len(cohort.scans[0]) if has_atlases(cohort.scans) else 1
        if len(args.regions) != n_atlases:
            raise ValueError(f"--regions names {len(args.regions)} files for {n_atlases} atlases. Give one for each.")
        cohort.scans = _change(cohort.scans, lambda scans, atlas: name_regions(scans, args.regions[atlas]))
    return cohort


def choose_task(args: Namespace, cohort: Bunch) -> str:
    """Return the task, and give the cohort's numbers the names of their columns."""
    task = args.task or infer_task(cohort.labels)
    if task == "regression":
        cohort.labels = pd.DataFrame(cohort.labels, columns=args.label or None)
    elif len(args.label) > 1:
        raise ValueError("Several columns can be predicted only as numbers. Give one --label, or omit --task.")
    return task


def choose_model(name: str, task: str, cohort: Bunch) -> str:
    """Return a model's name, or for matrices that of the default's part that needs no time series."""
    if not isinstance(cohort.scans, Graphs):
        return name
    if name == "tbds":
        print("Directed graphs need time series, so robust-tangent stands in for tbds.", file=sys.stderr)
        return "robust-tangent"
    check_takes_matrices(name, task)
    return name


def as_label(text: str | None, labels: Any) -> Any:
    """Return the class that an option spells."""
    return text and next(
        (label for label in np.ravel(labels).tolist() if str(label).casefold() == text.casefold()), text
    )


def write_outputs(args: Namespace, cohort: Bunch, tables: Mapping[Path | None, pd.DataFrame]) -> None:
    """Write the tables that were asked for, and the record. One that cannot be written is printed in its place."""
    failures = []
    for path, table in tables.items():
        try:
            if path:
                write_table(table, path, args.overwrite)
        except Exception as error:
            print(table.to_csv(sep="\t", index=False, na_rep="n/a"))
            failures.append(f"{path} could not be written, so it was printed. {error}")
    if failures:
        raise OSError(" ".join(failures))
    outputs = [getattr(args, name, None) for name in ("output", "predictions", "report")]
    if first := next(filter(None, outputs), None):
        write_record(args, cohort, first)


def write_record(args: Namespace, cohort: Bunch, output: Path) -> None:
    """Save the options and the exclusions beside an output. They are named after it, and replaced with it."""
    with atomic_write(f"{output}.toml", overwrite=True) as draft:
        draft.write_text(format_options(args, output.parent), encoding="utf-8")
    if "excluded" in cohort or Path(f"{output}.excluded.tsv").exists():
        write_table(cohort.get("excluded", pd.DataFrame()), f"{output}.excluded.tsv", overwrite=True)


def report_on(args: Namespace, cohort: Bunch, **contents: Any) -> None:
    """Write the report, if one was asked for."""
    if args.report:
        from skconn.report import write_report

        options = {"excluded": cohort.get("excluded"), "overwrite": args.overwrite, "verbose": args.verbose}
        write_report(args.report, cohort.scans, cohort.labels, **options, **contents)


def _acquisition(table: pd.DataFrame, labels: Sequence[str], named: Sequence[str]) -> pd.DataFrame:
    """Return the site and the first measure of motion, unless the options name those."""
    taken = [*labels, *named]
    sites = [] if any(map(is_site, taken)) else list(filter(is_site, table))
    motion = [] if any(map(is_motion, taken)) else list(filter(is_motion, table.select_dtypes("number")))
    return table[sites[:1] + motion[:1]]


def _carrying(scan: Any, covariates: dict) -> Any:
    return replace(scan, covariates=covariates | scan.covariates)


def _change(X: Any, change: Callable[[list, int], list]) -> Any:
    """Apply a function to each atlas's scans and its number, or to the records of graphs."""
    if isinstance(X, Graphs):
        X.scans = change(X.scans, 0)
        return X
    if not has_atlases(X):
        return change(X, 0)
    changed = [change([person[atlas] for person in X], index) for index, atlas in enumerate(X[0])]
    return [dict(zip(X[0], scans, strict=True)) for scans in zip(*changed, strict=True)]
