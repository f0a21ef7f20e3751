"""Models in words and scores as text, for the report and the command line."""

from collections.abc import Iterable
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import FeatureUnion, Pipeline

from skconn.benchmark.scoring import METRICS, metrics_in
from skconn.benchmark.summary import compare_models, summarize

_PHRASES = {
    "AffinityConnectivity": "learned affinities between regions",
    "AtlasUnion": "each atlas in turn",
    "ComBat": "harmonisation of sites by ComBat",
    "ConfoundRemover": "removal of confounds",
    "CovariateEncoder": "what is known of each scan",
    "CPMRegressor": "connectome-based predictive modelling",
    "FeedbackConnectivity": "directed graphs with loops from a structural vector autoregression",
    "FunctionalConnectivity": "functional connectivity",
    "GeometricTangent": "tangent connectivity",
    "GridSearchCV": "a grid search",
    "KernelRidgeRegressor": "kernel ridge regression on the correlation between scans' connectomes",
    "LogisticRegression": "logistic regression",
    "RidgeRegressor": "ridge regression with a cross-validated penalty",
    "SignedGCNClassifier": "a signed graph convolutional classifier",
    "SignedGCNRegressor": "a signed graph convolutional regressor",
    "SVARDagConnectivity": "directed acyclic graphs from a structural vector autoregression",
    "TaskAwareDagPipeline": "task-aware directed graphs and their classifier",
    "TaskAwareDagRegressor": "task-aware directed graphs and their regressor",
}
_SOURCES = {
    "CPMRegressor": "Shen et al., 2017",
    "GeometricTangent": "Varoquaux et al., 2010",
    "TaskAwareDagPipeline": "Yu et al., 2022",
    "TaskAwareDagRegressor": "Yu et al., 2022",
}
_BESIDE_THE_RESULT = {"device", "memory", "n_jobs", "output", "verbose"}
_MAX_LISTED = 12


def describe(value: Any) -> str:
    """Return a model's steps in prose, with each setting that is not its default."""
    if isinstance(value, Pipeline):
        removed = f", on the target adjusted for {describe(value.confounds)}" if hasattr(value, "confounds") else ""
        return ", followed by ".join(describe(step) for _, step in value.steps) + removed
    if isinstance(value, FeatureUnion):
        return " beside ".join(describe(step) for _, step in value.transformer_list)
    if hasattr(value, "get_params") and not isinstance(value, type):
        defaults = {name: parameter.default for name, parameter in signature(type(value)).parameters.items()}
        settings = [
            f"{'seed' if name == 'random_state' else name.replace('_', ' ')}: {describe(part)}"
            for name, part in value.get_params(deep=False).items()
            if name not in _BESIDE_THE_RESULT and repr(part) != repr(defaults.get(name))
        ]
        name = type(value).__name__
        notes = "; ".join([*filter(None, [_SOURCES.get(name)]), *settings])
        return _PHRASES.get(name, name) + (f" ({notes})" if notes else "")
    if isinstance(value, dict):
        return ", ".join(f"{key} of {describe(part)}" for key, part in value.items())
    if isinstance(value, list | tuple | np.ndarray):
        is_short = len(value) <= _MAX_LISTED and getattr(value, "ndim", 1) == 1
        return ", ".join(map(describe, value)) if is_short else "as supplied"
    if isinstance(value, bool | None):
        return {True: "yes", False: "no", None: "none"}[value]
    return str(value) if np.isscalar(value) else getattr(value, "__name__", type(value).__name__)


def format_scores(results: pd.DataFrame, reference: str, *, percent: bool = False) -> pd.DataFrame:
    """Return the summary as text, with intervals for the main metric and for its difference from a reference."""
    rows, gains = summarize(results), compare_models(results, reference)
    rows = rows.merge(gains.drop(columns="n_folds"), "left") if len(gains) else rows
    scale, digits = (100, 1) if percent else (1, 3)

    def cells(column: str, sign: str = "", interval: bool = True) -> list[str]:
        numbers = scale * rows[[column, f"{column}_low", f"{column}_high"]].astype(float)
        text = [format_numbers(row, f"{sign}.{digits}f") for row in numbers.to_numpy()]
        return [f"{mean} [{low}, {high}]" if interval and low != "-" else mean for mean, low, high in text]

    table = {"Model": rows["model"], "Target": rows.get("target")}
    if (rows["train_share"] < 1).any():
        table["Labels"] = rows["train_share"].map("{:.0%}".format)
    main, *others = metrics_in(results)
    table[METRICS[main].title] = cells(main)
    if len(gains):
        table[f"vs {reference}"] = cells("difference", "+")
        table["p"] = format_numbers(rows["p_value"], ".2g")
    table |= {METRICS[metric].title: cells(metric, interval=metric == f"{main}_within_sites") for metric in others}
    table["s/fold"] = rows[["fit_time", "predict_time"]].sum(axis=1).map("{:.1f}".format)
    table["Failed"] = rows["n_failed"] if rows["n_failed"].any() else None
    return pd.DataFrame({title: column for title, column in table.items() if column is not None})


def format_numbers(numbers: Iterable[float], form: str) -> list[str]:
    """Return numbers as text, with a dash for NaN."""
    return ["-" if np.isnan(number) else format(number, form) for number in numbers]
