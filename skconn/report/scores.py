"""The report's section on scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skconn.benchmark import compare_models, run_benchmark, summarize
from skconn.data.covariates import covariate_table
from skconn.data.scans import Scan
from skconn.data.targets import Targets
from skconn.plotting import BenchmarkDisplay, LearningCurveDisplay
from skconn.report.figures import embed

BASELINE = "tangent"
_N_FOLDS = 5


def cross_validate(model: Any, scans: Sequence[Scan], labels: Targets, verbose: int) -> pd.DataFrame | None:
    """Score clones of a model beside the baseline and the covariates, unless a label has a single subject."""
    n_folds = min(_N_FOLDS, pd.Series(labels.subjects).groupby(labels.codes).nunique().min())
    if n_folds < 2:
        return None
    models = {"this model": model, BASELINE: BASELINE}
    if not covariate_table(scans).columns.empty:
        models["covariates"] = "covariates"
    y = labels.classes[labels.codes]
    return run_benchmark(scans, y, models, cv=n_folds, groups=labels.subjects, verbose=verbose)


def describe_scores(results: pd.DataFrame) -> dict[str, Any]:
    """Return the table of scores with the gains over the baseline, and its figures."""
    summary = summarize(results)
    n_models, has_curves = summary["model"].nunique(), summary["train_share"].nunique() > 1
    has_baseline = (summary["model"] == BASELINE).any()
    table = summary.assign(difference=np.nan)
    if has_baseline and n_models > 1:
        gains = compare_models(results, BASELINE).drop(columns="n_folds")
        table = summary.merge(gains, "left", on=["model", "train_share"])
    return {
        "rows": table.sort_values(["train_share", "auroc"], ascending=False).to_dict("records"),
        "has_baseline": has_baseline,
        "n_folds": results["fold"].nunique(),
        "n_repeats": results["repeat"].nunique(),
        "positive": next(iter(results.get("positive", pd.Series()).dropna()), None),
        "figure": embed(BenchmarkDisplay(summary).plot, 7.5, 1.2 + 0.3 * n_models),
        "curves": has_curves and embed(LearningCurveDisplay(summary).plot, 7.5, max(4, 0.25 * n_models)),
    }
