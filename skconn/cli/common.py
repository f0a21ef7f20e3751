"""What the subcommands share: reading the cohort, checking outputs before the work, and settings of estimators."""

from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from sklearn.pipeline import Pipeline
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
    """Give each of our steps those of the settings that it takes, and return the model."""
    for step in model.named_steps.values() if isinstance(model, Pipeline) else [model]:
        if type(step).__module__.startswith("skconn."):
            for name, value in settings.items():
                # A wrapper, such as AtlasUnion, leaves them to the transformer inside it.
                keys = ["connectivity__" * depth + name for depth in range(3)]
                step.set_params(**dict.fromkeys([key for key in keys if key in step.get_params()][:1], value))
    return model


def find_participants(source: str) -> Path:
    """Return the table named participants in a folder."""
    tables = [table for suffix in TABLE_SUFFIXES if (table := Path(source, f"participants{suffix}")).is_file()]
    if len(tables) != 1:
        raise FileNotFoundError(f"Found {len(tables) or 'no'} participants tables in {source}. Pass --participants.")
    return tables[0]
