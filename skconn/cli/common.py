"""What the subcommands share: reading the cohort, checking outputs before the work, and settings of estimators."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from skconn.benchmark.scoring import rename_scans
from skconn.io import load_cohort

TABLE = (".csv", ".tsv")
PAGE = (".html", ".htm")


def check_output(path: Path | None, overwrite: bool, suffixes: Sequence[str] = ()) -> None:
    """Refuse now an output that would be refused after hours of work."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder. Give a file's name.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or pass --overwrite.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise PermissionError(f"{path} cannot be written: {folder} is not a writable folder.")


def read_cohort(args: Namespace, label: str | None = None, covariates: Sequence[str] = ()) -> Bunch:
    """Load the cohort that the options describe, with any further covariates."""
    covariates = list(dict.fromkeys([*args.covariates, *covariates]))
    return load_cohort(
        args.source,
        args.participants or (_find_participants(args.source[0]) if label or covariates else None),
        label,
        covariates=covariates,
        id_column=args.id_column,
        transpose=args.transpose,
        check_orientation=not args.no_orientation_check,
        verbose=args.verbose,
    )


@contextmanager
def naming_files(paths: Sequence[Path]) -> Iterator[None]:
    """Where an error counts scans, put their files instead."""
    try:
        yield
    except ValueError as error:
        raise ValueError(rename_scans(str(error), paths)) from error


def configure(model: Any, **settings: Any) -> Any:
    """Give each of our steps those of the settings that it takes, and return the model."""
    for step in model.named_steps.values() if isinstance(model, Pipeline) else [model]:
        if type(step).__module__.startswith("skconn."):
            step.set_params(**{key: settings[key] for key in step.get_params(deep=False) if key in settings})
    return model


def _find_participants(source: str) -> Path:
    tables = [table for suffix in (*TABLE, ".xlsx") if (table := Path(source, f"participants{suffix}")).is_file()]
    if len(tables) != 1:
        raise FileNotFoundError(f"Found {len(tables) or 'no'} participants tables in {source}. Pass --participants.")
    return tables[0]
