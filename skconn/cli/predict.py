"""``skconn predict``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Bunch

from skconn.baselines import ResidualPipeline
from skconn.benchmark import brain_age_gap, score_models
from skconn.benchmark.predictions import fitted_target_names, predict
from skconn.cli.benchmark import print_scores
from skconn.cli.common import check_outputs, configure
from skconn.cli.study import as_label, choose_task, read_study, report_on, write_outputs
from skconn.connectivity.combat import ComBat
from skconn.data.covariates import as_names
from skconn.io import load_model
from skconn.io.writing import TABLE_SUFFIXES


def run(args: Namespace) -> None:
    """Print or write each scan's prediction; and given their labels, score the model."""
    check_outputs(args, TABLE_SUFFIXES)
    if not args.label and (args.versus or args.report):
        raise ValueError("--versus and --report score the model, which needs the column to predict. Pass --label.")
    models = {str(path): _load(path, args) for path in [*args.versus, args.model]}
    model = models[str(args.model)]
    columns = [name for each in models.values() for name in _columns_read_by(each)]
    needs_site = args.adapt or any(isinstance(part, ComBat) for each in models.values() for part in _parts(each))
    cohort = read_study(args, args.label, columns, wants_table=needs_site)
    for name in models if args.adapt else ():
        _adapt(models[name], name, cohort.scans)
    if args.label:
        args.task = "regression" if is_regressor(model) else "classification"
        choose_task(args, cohort)
    table = _predictions(model, cohort, args)
    if not args.output:
        print(table.to_string(index=False, float_format="{:.3f}".format), end="\n\n" if args.label else "\n")
    write_outputs(args, cohort, {args.output: table})
    if args.label:
        options = {"positive": as_label(args.positive, cohort.labels), "unit": args.unit, "return_predictions": True}
        results, predictions = score_models(cohort.scans, cohort.labels, models, **options)
        results["method"] += ", shifted to the mean of each new site's scans" * args.adapt
        print_scores(cohort, results)
        report_on(args, cohort, results=results, predictions=predictions, model=model)


def _load(path: Path, args: Namespace) -> Any:
    model = configure(load_model(path, device=args.device), n_jobs=args.n_jobs, verbose=args.verbose)
    if not (is_classifier(model) or is_regressor(model)):
        raise ValueError(f"{path} holds a {type(model).__name__}, which does not classify or regress. Use skconn fit.")
    return model


def _parts(model: Any) -> list[Any]:
    return [part for part in [model, *model.get_params().values()] if hasattr(part, "get_params")]


def _columns_read_by(model: Any) -> list[str]:
    parts = [part for part in _parts(model) if not isinstance(part, ResidualPipeline)]  # It needs them only to fit.
    return [
        name
        for part in parts
        for key in ("confounds", "covariates", "keep")
        for name in as_names(getattr(part, key, None))
    ]


def _adapt(model: Any, name: str, scans: Any) -> None:
    last = model[-1] if isinstance(model, Pipeline) else model
    if not hasattr(last, "adapt"):
        raise ValueError(f"{name} cannot adapt to a site. Leave out --adapt, or fit tbds, svar or affinity.")
    last.adapt(scans if last is model else model[:-1].transform(scans))


def _predictions(model: Any, cohort: Bunch, args: Namespace) -> pd.DataFrame:
    names = fitted_target_names(model) or (args.label if is_regressor(model) else [])
    table = predict(model, cohort.scans, names, args.coverage)
    scans = table.index.to_numpy()
    owners = {"subject": cohort.groups[scans], "file": [str(cohort.paths[scan]) for scan in scans]}
    table = pd.DataFrame(owners).join(table.reset_index(drop=True))
    if not args.label:
        return table.drop(columns="target", errors="ignore") if len(table) == len(cohort.scans) else table
    if is_classifier(model):
        return table.assign(truth=cohort.labels)
    truth = cohort.labels.reindex(columns=names) if len(names) > 1 else cohort.labels.iloc[:, 0]
    return brain_age_gap(table.assign(truth=truth.to_numpy(float).ravel()))
