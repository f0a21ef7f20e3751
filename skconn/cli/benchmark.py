"""``skconn benchmark``."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Bunch

from skconn._utils.extras import needs_extra
from skconn.benchmark import compare_models, make_model, run_benchmark, summarize
from skconn.cli.common import check_outputs, read_cohort
from skconn.datasets import make_cohort
from skconn.io.writing import TABLE_SUFFIXES, write_table


def run(args: Namespace) -> None:
    """Print the summary, write what was asked for, and fail at the end if a model did."""
    check_outputs(args, TABLE_SUFFIXES)
    if args.report:
        from skconn.report import write_report
    names = [*args.models, "covariates"] if args.covariates else args.models
    models = {name: make_model(name, random_state=args.seed, device=args.device) for name in names}
    cohort = _cohort(args)
    with _on_cluster(args.scheduler), warnings.catch_warnings(action="ignore", category=FitFailedWarning):
        results = run_benchmark(
            cohort.scans,
            cohort.labels,
            models,
            cv=args.folds,
            n_repeats=args.repeats,
            leave_out=args.leave_out,
            train_shares=args.train_shares,
            positive=_as_label(args.positive, cohort.labels),
            store=args.store,
            n_jobs=args.n_jobs,
            random_state=args.seed,
            verbose=args.verbose,
        )
    if args.output:
        write_table(results, args.output, args.overwrite)
    print(_describe(cohort, results, simulated=not args.source), _table(results, names[0]), sep="\n\n")
    if args.report:
        write_report(
            args.report, cohort.scans, cohort.labels, results=results, overwrite=args.overwrite, verbose=args.verbose
        )
    if failures := [f"{row.model} failed. {row.error}" for row in _first_errors(results).itertuples()]:
        raise ValueError(" ".join(failures))


def _cohort(args: Namespace) -> Bunch:
    if args.source and not args.label:
        raise ValueError("Name the column to predict with --label.")
    if args.source:
        return read_cohort(args, args.label, [args.leave_out] if args.leave_out else [])
    if args.label or args.participants or args.covariates or args.leave_out:
        raise ValueError("No scans were named. Put their folder first: skconn benchmark FOLDER --label COLUMN.")
    return make_cohort(random_state=args.seed)


@contextmanager
def _on_cluster(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    with needs_extra("dask"):
        from distributed import Client
    with Client(scheduler) as client, parallel_config("dask", client=client):
        yield


def _as_label(text: str | None, labels: np.ndarray) -> Any:
    return text and next((label for label in labels.tolist() if str(label).casefold() == text.casefold()), text)


def _first_errors(results: pd.DataFrame) -> pd.DataFrame:
    return results.dropna(subset="error").drop_duplicates("model")


def _describe(cohort: Bunch, results: pd.DataFrame, *, simulated: bool) -> str:
    classes = ", ".join(f"{label}: {n}" for label, n in zip(*np.unique(cohort.labels, return_counts=True), strict=True))
    positive = results["positive"].iloc[0]
    return (
        f"{len(cohort.scans)} {'simulated ' * simulated}scans of {cohort.scans[0].shape[1]} regions ({classes}). "
        f"Sensitivity is {'the mean over classes' if positive is None else f'for class {positive}'}.\n"
        f"Percent, over {results.groupby(['repeat', 'fold']).ngroups} folds, with 95% intervals corrected for overlap."
    )


def _table(results: pd.DataFrame, reference: str) -> str:
    gains = compare_models(results, reference).drop(columns="n_folds")
    rows = summarize(results).merge(gains, "left", on=["model", "train_share"])
    table = pd.DataFrame({"Model": rows["model"]})
    if (rows["train_share"] < 1).any():
        table["Labels"] = rows["train_share"].map("{:.0%}".format)
    table["AUROC"] = _with_intervals(rows, "auroc", "{:.1f}")
    if len(gains):
        table[f"vs {reference}"] = _with_intervals(rows, "difference", "{:+.1f}")
        table["p"] = rows["p_value"].map("{:.2g}".format, na_action="ignore")
    for title, metric in [
        ("Acc.", "accuracy"),
        ("Bal. acc.", "balanced_accuracy"),
        ("Sens.", "sensitivity"),
        ("Spec.", "specificity"),
    ]:
        table[title] = 100 * rows[metric]
    table["s/fold"] = rows["fit_time"] + rows["predict_time"]
    if rows["n_failed"].any():
        table["Failed"] = rows["n_failed"]
    return table.to_string(index=False, na_rep="-", float_format="{:.1f}".format)


def _with_intervals(rows: pd.DataFrame, column: str, number: str) -> list[str]:
    percent = 100 * rows[[column, f"{column}_low", f"{column}_high"]].to_numpy(float)
    return ["-" if np.isnan(row[0]) else f"{number} [{number}, {number}]".format(*row) for row in percent]
