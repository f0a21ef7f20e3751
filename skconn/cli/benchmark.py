"""``skconn benchmark``."""

import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import Bunch

from skconn._utils.extras import needs_extra
from skconn.benchmark import brain_age_gap, make_model, run_benchmark
from skconn.benchmark.cohort import has_atlases
from skconn.benchmark.models import check_name
from skconn.benchmark.prose import format_scores
from skconn.cli import check_device_here
from skconn.cli.common import check_outputs
from skconn.cli.study import as_label, choose_model, choose_task, read_study, report_on, write_outputs
from skconn.datasets import make_cohort
from skconn.inspection import permutation_test_score
from skconn.io.writing import TABLE_SUFFIXES, check_folder


def run(args: Namespace) -> None:
    """Print the summary, write what was asked for, and fail at the end if a model did."""
    check_outputs(args, TABLE_SUFFIXES)
    if args.store:
        check_folder(args.store, args.store)
    if args.leave_out and (args.folds or args.permutations):
        raise ValueError("--leave-out makes the folds, so it goes with neither --folds nor --permutations.")
    for name in args.models:
        check_name(name)
    cohort = _cohort(args)
    task = choose_task(args, cohort)
    args.models = [choose_model(name, task, cohort) for name in args.models]
    models_on = partial(_models, args, task, has_atlases(cohort.scans))
    with _on_cluster(args.scheduler, args.device), warnings.catch_warnings(action="ignore", category=FitFailedWarning):
        results, predictions = run_benchmark(
            cohort.scans,
            cohort.labels,
            models_on(args.device),
            task=task,
            cv=args.folds or 5,
            n_repeats=args.repeats,
            leave_out=args.leave_out,
            train_shares=args.train_shares,
            positive=as_label(args.positive, cohort.labels),
            unit=args.unit,
            return_predictions=True,
            store=args.store,
            n_jobs=args.n_jobs,
            random_state=args.seed,
            verbose=args.verbose,
        )
    print_scores(cohort, results, simulated=not args.source)
    with_gaps = brain_age_gap(predictions) if args.predictions and "target" in predictions else predictions
    scores = results.drop(columns="resamples", errors="ignore")
    write_outputs(args, cohort, {args.output: scores, args.predictions: with_gaps})
    report_on(args, cohort, results=results, predictions=predictions)
    if len(failed := results.dropna(subset="error").drop_duplicates("model")):
        raise ValueError(" ".join(f"{row.model} failed. {row.error}" for row in failed.itertuples()))
    if args.permutations:
        models = models_on("cpu" if args.scheduler else args.device)  # the test fits on this machine too
        with _on_cluster(args.scheduler):
            _test_against_chance(args, cohort, models, predictions.groupby("scan")["subject"].first())


def print_scores(cohort: Bunch, results: pd.DataFrame, *, simulated: bool = False) -> None:
    """Print what was scored and how, and each model's scores beside the first's."""
    first, n_folds = results.iloc[0], results.groupby(["repeat", "fold"]).ngroups
    scans = f"{len(cohort.scans)} {'simulated ' * simulated}scans"
    intervals = f"over {n_folds} folds, with 95% intervals corrected for overlap"
    intervals = intervals if n_folds > 1 else "with 95% intervals over subjects"
    if "target" in results:
        print(f"{scans}. Regression scores, {intervals}.\n")
    else:
        classes = ", ".join(
            f"{label}: {n}" for label, n in zip(*np.unique(cohort.labels, return_counts=True), strict=True)
        )
        whose = "the mean over classes" if first["positive"] is None else f"for class {first['positive']}"
        print(f"{scans} ({classes}). Contrast: {first['contrast']}. Sensitivity is {whose}.\nPercent, {intervals}.\n")
    table = format_scores(results, first["model"], percent="target" not in results)
    brief = {"Accuracy": "Acc.", "Balanced accuracy": "Bal. acc.", "Sensitivity": "Sens.", "Specificity": "Spec."}
    print(table.rename(columns=brief).to_string(index=False), flush=True)


def _cohort(args: Namespace) -> Bunch:
    if args.source and not args.label:
        raise ValueError("Name the column to predict with --label.")
    if args.source:
        return read_study(args, args.label, [*args.confounds, *filter(None, [args.leave_out])])
    if any(
        [args.label, args.participants, args.covariates, args.confounds, args.leave_out, args.exclude, args.regions]
    ):
        raise ValueError("No scans were named. Put their folder first: skconn benchmark FOLDER --label COLUMN.")
    return make_cohort(random_state=args.seed)


def _models(args: Namespace, task: str, atlases: bool, device: str) -> dict[str, Any]:
    make = partial(make_model, random_state=args.seed, device=device, task=task, atlases=atlases)
    return {
        name: make(name, covariates=args.covariates)
        if name == "covariates"
        else make(name, confounds=args.confounds, combat=args.combat)
        for name in ([*args.models, "covariates"] if args.covariates else args.models)
    }


def _test_against_chance(args: Namespace, cohort: Bunch, models: dict[str, Any], subjects: pd.Series) -> None:
    print(f"\nAgainst chance, by {args.permutations} shuffles of subjects within sites:")
    options = {"cv": args.folds or 5, "n_permutations": args.permutations, "n_jobs": args.n_jobs, "groups": subjects}
    targets = cohort.labels.items() if isinstance(cohort.labels, pd.DataFrame) else [("the label", cohort.labels)]
    for target, y in targets:
        for name, model in models.items():
            *_, p_value = permutation_test_score(
                model, cohort.scans, y, random_state=args.seed, verbose=args.verbose, **options
            )
            print(f"{name} on {target}: p = {p_value:.2g}", flush=True)


@contextmanager
def _on_cluster(scheduler: str | None, device: str = "cpu") -> Iterator[None]:
    if scheduler is None:
        yield
        return
    with needs_extra("dask"):
        from distributed import Client
    with Client(scheduler) as client, parallel_config("dask", client=client):
        if device != "cpu":
            client.submit(check_device_here, device, pure=False).result()
        yield
