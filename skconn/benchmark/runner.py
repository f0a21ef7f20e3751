"""Score several models on the same scans: by cross-validation, or fitted ones on another cohort."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from skconn._utils.parallel import parallel_map
from skconn._utils.params import POSITIVE_COUNT, StrOptions, shared, validate_params
from skconn.benchmark.acquisition import warn_of_acquisition
from skconn.benchmark.cohort import Cohort, check_cohort, has_atlases, infer_task, one_a_scan
from skconn.benchmark.folds import Split, make_splits, with_shares
from skconn.benchmark.models import TASKS, check_takes_matrices, make_model
from skconn.benchmark.predictions import failure, fitted_target_names, respond, run_fold
from skconn.benchmark.results import Scoring, tabulate
from skconn.benchmark.store import FoldStore
from skconn.data.contrast import positive_class
from skconn.data.folds import CV
from skconn.data.graphs import Graphs
from skconn.data.scans import DeadRegionWarning

_SCORING = {"unit": [StrOptions({"scan", "subject"})], "return_predictions": ["boolean"], **shared("random_state")}


@validate_params(
    {
        "task": [StrOptions(set(TASKS)), None],
        "cv": CV,
        "n_repeats": POSITIVE_COUNT,
        "train_shares": ["array-like"],
        "store": [str, PathLike, None],
        **_SCORING,
        **shared("n_jobs", "device", "verbose"),
    },
    prefer_skip_nested_validation=False,
)
def run_benchmark(
    scans: Any,
    labels: ArrayLike,
    models: Any = ("tangent", "tbds"),
    *,
    task: str | None = None,
    cv: Any = 5,
    n_repeats: int = 1,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    leave_out: str | ArrayLike | None = None,
    train_shares: Iterable[float] = (1.0,),
    positive: Any = None,
    unit: str = "scan",
    return_predictions: bool = False,
    store: str | PathLike | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
    random_state: Any = 0,
    verbose: int = 1,
) -> Any:
    """Cross-validate models on the same folds, and return a row a model and fold.

    It warns when usable frames, censoring, TR, site or motion alone predict the labels.

    Parameters
    ----------
    scans : list of scans, list of mappings from atlas to scan, or Graphs
    labels : array-like of shape (n_scans,) or (n_scans, n_targets)
        Classes, or numbers in which NaN is missing. A Series or DataFrame names its targets.
    models : list of names and estimators, or a dict of them by the name to report
        Names are those of `make_model`. An estimator is cloned for each fold, and keeps its own seed and device.
    task : {"classification", "regression"}, optional
        By default that of the estimators. With names alone, it is regression for a table of labels, and for numbers
        that are fractional, mostly distinct or of more than ten values.
    cv : int, scikit-learn splitter, or list of (train, test) indices
        A number of shuffled folds, stratified for classes, which keep together a subject's scans and copies of a scan.
    n_repeats : int
        How often that number of folds is drawn.
    groups : array-like of shape (n_scans,), optional
        Subjects or families. By default, the subjects that the scans name.
    sites : array-like of shape (n_scans,), optional
        For the scores within sites. By default, the scans' covariate that is named like ``site`` or ``scanner``.
    leave_out : str or array-like of shape (n_scans,), optional
        Each scan's site, or the name of the covariate that holds it. Each site is then one test fold, in place of `cv`.
    train_shares : sequence of float
        For a learning curve, the shares of each fold's training subjects to fit on. A class keeps at least three.
    positive : label, optional
        The class that sensitivity refers to. Of two classes, the default is the one that sorts last, unless that is
        named like "control", "healthy" or "TD". With more, sensitivity and specificity are means over the classes.
    unit : {"scan", "subject"}
        What a score counts. A subject's prediction is the mean over their scans.
    return_predictions : bool
        Also return the held-out predictions.
    store : path, optional
        A folder that keeps each fold as it ends. A later call reuses those of the same data, model and versions.
    n_jobs : int, optional
        Folds that run at once, in processes or on the joblib backend that is configured, such as Dask.
    device : str
        Where named models train.
    random_state : int, RandomState or None
        Seeds the folds and the named models.
    verbose : int
        Whether to show a progress bar.

    Returns
    -------
    results : DataFrame
        Columns ``model``, ``train_share``, ``repeat``, ``fold``, ``n_train`` and ``n_test``; for classes ``auroc``,
        ``accuracy``, ``balanced_accuracy``, ``sensitivity``, ``specificity``, ``positive`` and ``contrast``; for
        numbers a row a ``target``, with ``r``, ``r2`` and ``mae``; with several sites ``auroc_within_sites`` or
        ``r_within_sites``; ``fit_time`` and ``predict_time`` in seconds; ``error``; and in words the ``unit``,
        ``design`` and ``method``. A fold that fails has its error and no scores, and the others go on. A single fold
        also has the bootstrap ``resamples`` from which `summarize` takes its intervals.
    predictions : DataFrame
        Only with `return_predictions`. For each row of the results, a row a test ``scan`` (its index), with its
        ``subject``, ``site``, ``truth`` and ``prediction``, and for each class ``probability_<class>``, or
        ``decision_<class>`` from a model without probabilities.

    See Also
    --------
    summarize, compare_models : Means and paired differences, with intervals.
    score_models : Score fitted models on another cohort.
    skconn.plotting.PredictionDisplay : Draw the predictions.

    References
    ----------
    Varoquaux et al. (2017). Assessing and tuning brain decoders: cross-validation, caveats, and guidelines.
    NeuroImage 145.

    Examples
    --------
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=30, n_regions=6, random_state=0)
    >>> results = run_benchmark(cohort.scans, cohort.labels, ["tangent"], cv=3, verbose=0)
    >>> results[["model", "fold", "n_train", "n_test"]]
         model  fold  n_train  n_test
    0  tangent     0       20      10
    1  tangent     1       20      10
    2  tangent     2       20      10
    """
    shares = sorted(set(map(float, train_shares)))
    if not shares or not all(0 < share <= 1 for share in shares):
        raise ValueError(f"train_shares must be above 0 and at most 1, such as [0.03, 0.1, 1]; got {shares}.")
    models = _by_name(models)
    task = _task_of(models, task) or infer_task(labels)
    for name in (model for model in models.values() if isinstance(model, str) and isinstance(scans, Graphs)):
        check_takes_matrices(name, task)
    settings = {"random_state": random_state, "device": device, "task": task, "atlases": has_atlases(scans)}
    models = {
        name: make_model(model, **settings) if isinstance(model, str) else model for name, model in models.items()
    }
    cohort = check_cohort(scans, labels, task, groups, sites)
    positive = _positive(cohort, positive)

    rng = check_random_state(random_state)
    folds, design = make_splits(cohort.targets, cv, n_repeats, _left_out(cohort, leave_out), rng)
    splits = [split for fold in folds for split in with_shares(fold, shares, cohort.targets, rng)]
    kept = None if store is None else FoldStore(store, cohort, models)
    warn_of_acquisition(cohort)
    outcomes = _run(cohort, models, splits, kept, n_jobs, verbose)
    results, predictions = tabulate(cohort, models, splits, outcomes, Scoring(positive, unit, design, rng))
    for name, error in results.dropna(subset="error").groupby("model", sort=False)["error"].first().items():
        warnings.warn(f"{name} failed, and has no scores where it did. {error}", FitFailedWarning, stacklevel=3)
    return (results, predictions) if return_predictions else results


@validate_params(_SCORING, prefer_skip_nested_validation=False)
def score_models(
    scans: Any,
    labels: ArrayLike,
    models: Any,
    *,
    groups: ArrayLike | None = None,
    sites: ArrayLike | None = None,
    positive: Any = None,
    unit: str = "scan",
    return_predictions: bool = False,
    random_state: Any = 0,
) -> Any:
    """Score fitted models on a cohort that they have not seen.

    `summarize` and `compare_models` then give intervals and paired differences by resampling its subjects.

    Parameters
    ----------
    scans, labels
        As in `run_benchmark`. The cohort may lack some of the models' classes.
    models : fitted estimator, list of them, or a dict of them by the name to report
    groups, sites, positive, unit, return_predictions
        As in `run_benchmark`.
    random_state : int, RandomState or None
        Seeds the resampling.

    Returns
    -------
    results, predictions : DataFrame
        As from `run_benchmark`, with a single fold. The second comes only with `return_predictions`.

    See Also
    --------
    run_benchmark : Cross-validate models on one cohort.

    Examples
    --------
    >>> from skconn.benchmark import summarize
    >>> from skconn.datasets import make_cohort
    >>> cohort = make_cohort(n_scans=60, n_regions=6, random_state=0)
    >>> model = make_model("tangent").fit(cohort.scans[:30], cohort.labels[:30])
    >>> summary = summarize(score_models(cohort.scans[30:], cohort.labels[30:], model))
    >>> summary.eval("auroc_low < auroc < auroc_high").item()
    True
    """
    models = _by_name(models)
    if (task := _task_of(models, None)) is None or any(isinstance(model, str) for model in models.values()):
        raise ValueError("models must be fitted classifiers or regressors. To fit named ones, use run_benchmark.")
    classes = np.unique(np.concatenate([m.classes_ for m in models.values()])) if task == "classification" else ()
    cohort = check_cohort(scans, labels, task, groups, sites, classes)
    scoring = Scoring(_positive(cohort, positive), unit, "another cohort", check_random_state(random_state))
    warn_of_acquisition(cohort)
    split = Split(0, 0, np.arange(0), np.arange(len(cohort.records)))
    with warnings.catch_warnings(action="ignore", category=DeadRegionWarning):
        outcomes = [respond(cohort, [(m, _fitted_targets(m, cohort))], split.test) for m in models.values()]
    results, predictions = tabulate(cohort, models, [split], outcomes, scoring)
    return (results, predictions) if return_predictions else results


def _by_name(models: Any) -> dict[str, Any]:
    if isinstance(models, str) or hasattr(models, "fit"):
        models = [models]
    if not isinstance(models, Mapping):
        names = [_name(model) for model in models]
        unique = [
            f"{name}-{names[: i + 1].count(name)}" if names.count(name) > 1 else name for i, name in enumerate(names)
        ]
        models = dict(zip(unique, models, strict=True))
    if not models:
        raise ValueError("models is empty. Give at least one name or estimator.")
    return dict(models)


def _name(model: Any) -> str:
    if isinstance(model, Pipeline):
        return "+".join(_name(step) for _, step in model.steps)
    return model if isinstance(model, str) else type(model).__name__


def _task_of(models: dict[str, Any], task: str | None) -> str | None:
    for name, model in models.items():
        if not isinstance(model, str) and (is_classifier(model) or is_regressor(model)):
            own = "regression" if is_regressor(model) else "classification"
            if own != (task := task or own):
                raise ValueError(f"{name} is a model for {own}, but the task is {task}. Score each kind apart.")
    return task


def _positive(cohort: Cohort, positive: Any) -> Any:
    if not cohort.targets.are_numbers:
        return positive_class(cohort.targets.classes, positive)
    if positive is not None:
        raise ValueError("Numbers have no positive class. Leave it out.")
    return None


def _fitted_targets(model: Any, cohort: Cohort) -> list:
    """A model of several named targets predicts them in its own order."""
    names, given = fitted_target_names(model), {str(name): name for name in cohort.target_names}
    if not names or len(names) == 1 or cohort.target_names == list(range(len(names))):
        return cohort.target_names
    if set(map(str, names)) != set(given):
        raise ValueError(f"The model predicts {names}, but the labels are {cohort.target_names}. Give those columns.")
    return [given[str(name)] for name in names]


def _left_out(cohort: Cohort, leave_out: str | ArrayLike | None) -> np.ndarray | None:
    if isinstance(leave_out, str):
        values = [record.covariates.get(leave_out) for record in cohort.records]
        return one_a_scan(values, len(values), f"covariate {leave_out!r}")
    return None if leave_out is None else one_a_scan(leave_out, len(cohort.records), "site")


def _run(
    cohort: Cohort,
    models: dict[str, Any],
    splits: list[Split],
    store: FoldStore | None,
    n_jobs: int | None,
    verbose: int,
) -> list[dict[str, Any]]:
    tasks = [(name, split) for name in models for split in splits]
    outcomes = [(store and store.read(*task)) or {} for task in tasks]
    finished = parallel_map(
        partial(_run_task, cohort),
        [(index, models[name], split) for index, (name, split) in enumerate(tasks) if not outcomes[index]],
        n_jobs=n_jobs,
        verbose=verbose,
        description="Folds",
        on_crash=lambda task, error: (task[0], failure(error)),
        prefer="processes",
        batch_size=1,
    )
    for index, outcome in finished:
        outcomes[index] = outcome
        if store and "error" not in outcome:
            store.write(*tasks[index], outcome)
    return outcomes


def _run_task(cohort: Cohort, task: tuple[int, Any, Split]) -> tuple[int, dict[str, Any]]:
    index, model, split = task
    return index, run_fold(cohort, model, split.train, split.test)
