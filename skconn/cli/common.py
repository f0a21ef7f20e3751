"""What the subcommands share: reading the cohort, checking outputs before the work, and settings of estimators."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from skconn.io import load_cohort
from skconn.io.writing import TABLE_SUFFIXES, check_output


def check_outputs(args: Namespace, suffixes: Sequence[str] = ()) -> None:
    """Refuse now an ``--output`` or a ``--report`` that would be refused after hours of work."""
    if args.output:
        check_output(args.output, args.overwrite, suffixes)
    if getattr(args, "report", None):
        check_output(args.report, args.overwrite, (".html", ".htm"))
        if args.output and args.report.resolve() == args.output.resolve():
            raise ValueError("--output and --report name the same file. Give each its own.")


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


def configure(model: Any, **settings: Any) -> Any:
    """Give each of our steps those of the settings that it takes, and return the model."""
    for step in model.named_steps.values() if isinstance(model, Pipeline) else [model]:
        if type(step).__module__.startswith("skconn."):
            step.set_params(**{key: settings[key] for key in step.get_params(deep=False) if key in settings})
    return model


def _find_participants(source: str) -> Path:
    tables = [table for suffix in TABLE_SUFFIXES if (table := Path(source, f"participants{suffix}")).is_file()]
    if len(tables) != 1:
        raise FileNotFoundError(f"Found {len(tables) or 'no'} participants tables in {source}. Pass --participants.")
    return tables[0]
