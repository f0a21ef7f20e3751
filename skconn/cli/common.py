"""What the subcommands share: reading the cohort, checking outputs before the work, and settings of estimators."""

from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

from sklearn.utils import Bunch

from skconn.io import load_cohort
from skconn.io.writing import TABLE_SUFFIXES, check_output


def check_outputs(args: Namespace, suffixes: Sequence[str] = ()) -> None:
    """Refuse now an output that would be refused after hours of work."""
    allowed = {"output": suffixes, "predictions": TABLE_SUFFIXES, "report": (".html", ".htm")}
    paths = {name: path for name in allowed if (path := getattr(args, name, None))}
    for name, path in paths.items():
        check_output(path, args.overwrite, allowed[name])
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise ValueError(f"Two of --{', --'.join(paths)} name the same file. Give each its own.")
    if "report" in paths:
        import_module("skconn.report")


def read_cohort(args: Namespace, label: Any = None, covariates: Sequence[str] = ()) -> Bunch:
    """Load the cohort that the options describe, with any further covariates."""
    covariates = list(dict.fromkeys([*args.covariates, *covariates]))
    needs_table = label or covariates or args.table_order
    return load_cohort(
        args.source,
        args.participants or (find_participants(args.source[0]) if needs_table else None),
        label,
        covariates=covariates,
        id_column=args.id_column,
        atlas=args.atlas[0] if args.atlas and len(args.atlas) == 1 else args.atlas,
        pipeline=args.pipeline,
        order="table" if args.table_order else args.order,
        matrices=args.matrices,
        max_fd=args.max_fd,
        fmriprep=args.fmriprep,
        transpose=args.transpose,
        check_orientation=not args.no_orientation_check,
        verbose=args.verbose,
    )


def configure(model: Any, **settings: Any) -> Any:
    """Give each of our estimators in a model those of the settings that it takes, and return the model."""
    parts = {"": model} | {f"{key}__": part for key, part in model.get_params().items() if hasattr(part, "fit")}
    ours = {prefix: part for prefix, part in parts.items() if type(part).__module__.startswith("skconn.")}
    keys = product(ours, settings)
    return model.set_params(**{at + name: settings[name] for at, name in keys if name in ours[at].get_params()})


def find_participants(source: str) -> Path:
    """Return the table named participants in a folder."""
    tables = [table for suffix in TABLE_SUFFIXES if (table := Path(source, f"participants{suffix}")).is_file()]
    if len(tables) != 1:
        raise FileNotFoundError(f"Found {len(tables) or 'no'} participants tables in {source}. Pass --participants.")
    return tables[0]
