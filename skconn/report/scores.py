"""The report's section on scores."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skconn.benchmark import make_model, run_benchmark, score_sites, summarize
from skconn.benchmark.cohort import Cohort
from skconn.benchmark.prose import format_numbers, format_scores
from skconn.benchmark.scoring import METRICS, metrics_in
from skconn.data.graphs import Graphs
from skconn.plotting import BenchmarkDisplay, LearningCurveDisplay, PredictionDisplay
from skconn.report.cohort import other_covariates
from skconn.report.edges import MAX_TARGETS
from skconn.report.figures import embed

BASELINE = "tangent"
_N_FOLDS = 5
_MAX_PANELS = 3


def cross_validate(model: Any, cohort: Cohort, task: str, positive: Any, verbose: int) -> tuple[Any, Any]:
    """Score clones of a model beside the baseline and the covariates, unless a label has a single subject."""
    targets = cohort.targets
    strata = np.zeros_like(targets.subjects) if targets.are_numbers else targets.codes
    if (n_folds := min(_N_FOLDS, pd.Series(targets.subjects).groupby(strata).nunique().min())) < 2:
        return None, None
    models = {"this model": model} | ({} if isinstance(cohort.X, Graphs) else {BASELINE: BASELINE})
    covariates = other_covariates(cohort)
    if covariates and BASELINE in models:
        models["covariates"] = make_model("covariates", task=task, covariates=covariates)
    options = {"groups": targets.subjects, "sites": cohort.sites, "positive": positive, "verbose": verbose}
    return run_benchmark(cohort.X, cohort.y, models, task=task, cv=n_folds, return_predictions=True, **options)


def describe_scores(results: pd.DataFrame, predictions: pd.DataFrame | None) -> dict[str, Any]:
    """Return the tables of scores, their figures, and the design behind them."""
    summary, models = summarize(results), results["model"].unique().tolist()
    reference = BASELINE if BASELINE in models else models[0]
    main, *_ = metrics = metrics_in(results)
    drawn = [metric for metric in (main, f"{main}_within_sites") if metric in metrics]
    figures = []
    for target in list(dict.fromkeys(results.get("target", [None])))[:MAX_TARGETS]:
        displays = [BenchmarkDisplay(summary, metric=metric, target=target) for metric in drawn]
        panels = [partial(display.plot, baseline=reference) for display in displays]
        figures.append((embed(panels, 8.5, 1.2 + 0.3 * len(models)), "Each model's score, with its 95% interval."))
        if summary["train_share"].nunique() > 1:
            curves = embed([LearningCurveDisplay(summary, target=target).plot], 8.5, max(4, 0.25 * len(models)))
            figures.append((curves, "Scores against the share of training subjects."))
        if predictions is not None and len(predictions):
            figures += _draw_predictions(predictions, target)
    first = results.iloc[0]
    return {
        "table": format_scores(results, reference).drop(columns="s/fold"),
        "by_site": _by_site(predictions, main)
        if predictions is not None and len(drawn) > 1 and len(predictions)
        else None,
        "main": METRICS[main].title,
        "reference": reference if len(models) > 1 else None,
        "failures": summary[summary["n_failed"] > 0].drop_duplicates("model").to_dict("records"),
        "figures": figures,
        "n_folds": results["fold"].nunique(),
        "n_repeats": results["repeat"].nunique(),
        "methods": dict(zip(results["model"], results.get("method", ()), strict=False)),
        **{column: first.get(column) for column in ("contrast", "design", "unit")},
    }


def _draw_predictions(predictions: pd.DataFrame, target: Any) -> list[tuple[str, str]]:
    def panel(kind: str, model: str | None = None) -> Any:
        return PredictionDisplay(predictions, kind=kind, model=model, target=target).plot

    models = [model for model in predictions["model"].unique() if model != "covariates"][-_MAX_PANELS:] or [None]
    if "target" in predictions:
        scatter = embed([panel("scatter", model) for model in models], 8.5, min(4, 9 / len(models)))
        return [(scatter, "True against predicted values of held-out scans. The line is equality.")]
    kinds = [
        "roc",
        *["calibration"] * any(f"probability_{label}" in predictions for label in predictions["truth"].unique()),
    ]
    caption = (
        "ROC and calibration of held-out scans. All folds are pooled, so the areas differ a little from the means."
    )
    return [
        (embed(list(map(panel, kinds)), 8.5, 4.3), caption),
        (
            embed([panel("confusion", model) for model in models], 8.5, 2.8),
            "Held-out scans by true and predicted class.",
        ),
    ]


def _by_site(predictions: pd.DataFrame, metric: str) -> pd.DataFrame:
    scores = score_sites(predictions.query("train_share == train_share.max()"))
    rows = ["target", "site"] if "target" in scores else ["site"]
    table = scores.pivot(index=rows, columns="model", values=metric)[predictions["model"].unique()]
    return table.apply(format_numbers, form=".3f").rename_axis(list(map(str.title, rows))).reset_index()
