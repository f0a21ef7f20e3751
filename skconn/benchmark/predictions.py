"""Fitting a model on a fold, and its predictions as a table."""

import warnings
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from skconn.benchmark.cohort import Cohort, package_of
from skconn.data.scans import DeadRegionWarning
from skconn.inspection.models import fitted_steps

#: The columns that tell one pass over the cohort from another.
RUN = ["model", "target", "train_share", "repeat"]


def run_fold(cohort: Cohort, model: Any, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
    """Return a fresh copy's predictions and times on one fold, or its error, in built-in types."""
    try:
        with warnings.catch_warnings(action="ignore", category=DeadRegionWarning):
            start = perf_counter()
            fits = list(_fit(cohort, model, train))
            return {"fit_time": perf_counter() - start} | respond(cohort, fits, test)
    except Exception as error:
        return failure(error)


def failure(error: Exception) -> dict[str, Any]:
    """Return the outcome of a fold that failed."""
    return {"error": f"{type(error).__name__}: {error}"}


def respond(cohort: Cohort, fits: Sequence[tuple[Any, list]], test: np.ndarray) -> dict[str, Any]:
    """Return the predictions of fitted models, each of which comes with its targets' names, and their time."""
    start = perf_counter()
    table = pd.concat(
        predict(model, cohort.take(test, model), names or cohort.targets.classes) for model, names in fits
    )
    if not np.isfinite(table.select_dtypes("number")).all(axis=None):
        raise ValueError("The model predicted NaN or infinity.")
    return {"predict_time": perf_counter() - start, "predictions": table.assign(scan=test[table.index]).to_dict("list")}


def predict(model: Any, X: Any, names: Sequence | np.ndarray, coverage: float | None = None) -> pd.DataFrame:
    """Return a row a scan and target, indexed by the scan. `names` are the targets', or the classes' as spelled.

    With `coverage`, a regressor that has prediction intervals adds them.
    """
    n_scans = len(X)
    while hasattr(model, "best_estimator_") or isinstance(model, Pipeline):
        if isinstance(model, Pipeline):
            X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
        else:
            model = model.best_estimator_
    if is_regressor(model):
        predicted = np.reshape(model.predict(X), (n_scans, -1))
        if len(names := list(names) or list(range(predicted.shape[1]))) != predicted.shape[1]:
            raise ValueError(f"The model predicts {predicted.shape[1]} numbers a scan, and {len(names)} are given.")
        columns: dict[str, Any] = {"target": names * n_scans, "prediction": predicted.ravel()}
        if coverage and hasattr(model, "predict_interval"):
            columns["lower"], columns["upper"] = map(np.ravel, model.predict_interval(X, coverage=coverage))
        return pd.DataFrame(columns, index=np.repeat(np.arange(n_scans), len(names)))

    kind = "probability" if hasattr(model, "predict_proba") else "decision"
    evidence = np.asarray(model.predict_proba(X) if kind == "probability" else model.decision_function(X))
    evidence = np.column_stack([-evidence, evidence]) if evidence.ndim == 1 else evidence
    # Ours predict the likeliest class. Others may have a threshold of their own.
    predicted = model.classes_[evidence.argmax(axis=1)] if package_of(model) == "skconn" else model.predict(X)
    spelled = {name: name for name in names}  # 1.0 finds 1
    columns = {
        f"{kind}_{spelled.get(label, label)}": part for label, part in zip(model.classes_, evidence.T, strict=True)
    }
    return pd.DataFrame({"prediction": np.asarray(predicted), **columns})


def fitted_target_names(model: Any) -> list | None:
    """Return the names of a fitted regressor's targets, if it knows them."""
    names = getattr(fitted_steps(model)[-1], "target_names_", getattr(model, "target_names_", None))
    return None if names is None else list(names)


def with_truth(cohort: Cohort, predictions: dict[str, list]) -> pd.DataFrame:
    """Return a fold's predictions beside each scan's subject, site and true value."""
    table = pd.DataFrame(predictions)
    scans, targets = table.pop("scan").to_numpy(), cohort.targets
    if targets.are_numbers:
        truth = targets.values[scans, cohort.y.columns.get_indexer(table["target"])]
    else:
        truth = targets.classes[targets.codes[scans]]
    sites = {} if cohort.sites is None else {"site": cohort.sites[scans]}
    return pd.DataFrame({"scan": scans, "subject": cohort.people[scans], **sites, "truth": truth}).join(table)


def evidence_for(predictions: pd.DataFrame, label: Any) -> np.ndarray:
    """Return what ranks the scans of one model by a class. A model that never saw the class gives it none."""
    columns = predictions.reindex(columns=[f"probability_{label}", f"decision_{label}"]).to_numpy(float)
    return np.nansum(columns, axis=1)


def brain_age_gap(predictions: pd.DataFrame, *, reference: ArrayLike | None = None) -> pd.DataFrame:
    """Add to held-out predictions of age their gap from the true age, and that gap corrected for age.

    Any model predicts the young too old and the old too young, so the plain gap follows age, and with it all that
    differs by age. The corrected gap is what a straight line in age leaves of it.

    Parameters
    ----------
    predictions : DataFrame
        From `run_benchmark` or `score_models`, with ``return_predictions=True``.
    reference : array-like of bool of shape (n_scans,), optional
        The scans on which the line is fitted, such as the controls'. By default, all.

    Returns
    -------
    predictions : DataFrame
        A copy with ``gap`` and ``corrected_gap``. The correction uses the true age, so never score it as a prediction.

    See Also
    --------
    run_benchmark : Predicts each scan's age from the other folds.

    References
    ----------
    de Lange and Cole (2020). Commentary: Correction procedures in brain-age prediction. NeuroImage: Clinical 26.

    Examples
    --------
    >>> table = pd.DataFrame({"target": "age", "scan": range(3), "truth": [10, 20, 30], "prediction": [15, 23, 25]})
    >>> brain_age_gap(table)["corrected_gap"].round(1).tolist()
    [-1.0, 2.0, -1.0]
    """
    if "target" not in predictions:
        raise ValueError("These are predictions of classes; a gap needs predictions of a number such as age.")
    table = predictions.reset_index(drop=True).eval("gap = prediction - truth").assign(corrected_gap=np.nan)
    is_used = table["gap"].notna() & (True if reference is None else np.asarray(reference, bool)[table["scan"]])
    for _, run in table.groupby([key for key in RUN if key in table], sort=False):
        used = run[is_used[run.index]]
        if used["truth"].nunique() > 1:
            line = np.polynomial.Polynomial.fit(used["truth"], used["gap"], 1)
            table.loc[run.index, "corrected_gap"] = run["gap"] - line(run["truth"].to_numpy())
    return table.set_axis(predictions.index)


def _fit(cohort: Cohort, model: Any, train: np.ndarray) -> Iterator[tuple[Any, list]]:
    """Our regressors take all targets at once, with their gaps. Any other is fitted on each target's known values."""
    last = model[-1] if isinstance(model, Pipeline) else model
    names, y = cohort.target_names, _safe_indexing(cohort.y, train)
    if not names or package_of(last) == "skconn":
        yield clone(model).fit(cohort.take(train, model, training=True), y.iloc[:, 0] if len(names) == 1 else y), names
        return
    for name in names:
        known = y[name].notna().to_numpy()
        yield clone(model).fit(cohort.take(train[known], model, training=True), y[name].to_numpy()[known]), [name]
