"""Cross-validate several models on the same folds."""

import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Integral
from os import PathLike
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.exceptions import FitFailedWarning
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state, column_or_1d

from skconn import benchmark
from skconn._utils.parallel import parallel_map
from skconn._utils.params import POSITIVE_COUNT, HasMethods, Interval, shared, validate_params
from skconn.benchmark.folds import Split, find_subjects, make_splits, with_shares
from skconn.benchmark.scoring import METRICS, TIMES, Cohort
from skconn.benchmark.store import FoldStore
from skconn.data.checks import check_scans
from skconn.data.contrast import positive_class
from skconn.data.scans import Scans
from skconn.data.targets import check_labels

_COLUMNS = ["model", "train_share", "repeat", "fold", "n_train", "n_test", *METRICS, *TIMES, "positive", "error"]


@validate_params(
    {
        "cv": [Interval(Integral, 2, None, closed="left"), HasMethods(["split", "get_n_splits"]), Iterable],
        "n_repeats": POSITIVE_COUNT,
        "train_shares": ["array-like"],
        "store": [str, PathLike, None],
        **shared("n_jobs", "device", "random_state", "verbose"),
    },
    prefer_skip_nested_validation=False,
)
def run_benchmark(
    scans: Scans,
    labels: ArrayLike,
    models: Any = ("tangent", "tbds"),
    *,
    cv: Any = 5,
    n_repeats: int = 1,
    groups: ArrayLike | None = None,
    leave_out: str | ArrayLike | None = None,
    train_shares: Iterable[float] = (1.0,),
    positive: Any = None,
    store: str | PathLike | None = None,
    n_jobs: int | None = None,
    device: str = "cpu",
    random_state: Any = 0,
    verbose: int = 1,
) -> pd.DataFrame:
    """Cross-validate models on the same folds, and return a row a model and fold.

    Parameters
    ----------
    scans : list of scans, or array of shape (n_scans, n_frames, n_regions)
    labels : array-like of shape (n_scans,)
    models : list of names and estimators, or a dict of them by the name to report
        Names are those of `make_model`. An estimator is cloned for each fold, and keeps its own seed and device.
    cv : int, scikit-learn splitter, or list of (train, test) indices
        A number of shuffled, stratified folds, which keep a subject's scans together.
    n_repeats : int
        How often that number of folds is drawn.
    groups : array-like of shape (n_scans,), optional
        Subjects or families. By default, the subjects that the scans name.
    leave_out : str or array-like of shape (n_scans,), optional
        Each scan's site, or the name of the covariate that holds it. Each site is then one test fold, in place of `cv`.
    train_shares : sequence of float
        For a learning curve, the shares of each fold's training subjects to fit on. A class keeps at least three.
    positive : label, optional
        The class that sensitivity refers to. Of two classes, the default is the one that sorts last, unless that is
        named like "control", "healthy" or "TD". With more, sensitivity and specificity are means over the classes.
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
        Columns ``model``, ``train_share``, ``repeat``, ``fold``, ``n_train``, ``n_test``, ``auroc``, ``accuracy``,
        ``balanced_accuracy``, ``sensitivity``, ``specificity``, ``fit_time`` and ``predict_time`` in seconds,
        ``positive`` and ``error``. A fold that fails has its error and no scores, and the others go on.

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
    estimators = _by_name(models, random_state, device)
    checked = check_scans(scans)
    classes = check_labels(labels, len(checked)).classes
    y, subjects = column_or_1d(labels), find_subjects(checked, groups)
    cohort = Cohort(scans, y, subjects, positive_class(classes, positive))

    rng = check_random_state(random_state)
    folds = make_splits(checked, y, subjects, cv=cv, n_repeats=n_repeats, leave_out=leave_out, rng=rng)
    splits = [split for fold in folds for split in with_shares(fold, shares, y, subjects, rng)]
    results = _run(cohort, estimators, splits, store, n_jobs, verbose)
    for name, error in results.dropna(subset="error").groupby("model", sort=False)["error"].first().items():
        warnings.warn(f"{name} failed, and has no scores where it did. {error}", FitFailedWarning, stacklevel=3)
    return results


def _by_name(models: Any, random_state: Any, device: str) -> dict[str, Any]:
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
    return {
        name: benchmark.make_model(model, random_state=random_state, device=device) if isinstance(model, str) else model
        for name, model in models.items()
    }


def _name(model: Any) -> str:
    if isinstance(model, Pipeline):
        return "+".join(_name(step) for _, step in model.steps)
    return model if isinstance(model, str) else type(model).__name__


def _run(
    cohort: Cohort,
    models: dict[str, Any],
    splits: list[Split],
    folder: str | PathLike | None,
    n_jobs: int | None,
    verbose: int,
) -> pd.DataFrame:
    tasks = [(name, split) for name in models for split in splits]
    store = None if folder is None else FoldStore(folder, cohort, models)
    results = [(store and store.read(*task)) or {} for task in tasks]
    finished = parallel_map(
        partial(_evaluate, cohort),
        [(index, models[name], split) for index, (name, split) in enumerate(tasks) if not results[index]],
        n_jobs=n_jobs,
        verbose=verbose,
        description="Folds",
        prefer="processes",
        return_as="generator_unordered",
        batch_size=1,
    )
    for index, result in finished:
        results[index] = result
        if store and "error" not in result:
            store.write(*tasks[index], result)
    rows = [
        {"model": name, "n_train": len(split.train), "n_test": len(split.test), "positive": cohort.positive}
        | split._asdict()
        | result
        for (name, split), result in zip(tasks, results, strict=True)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS).astype({"error": object})


def _evaluate(cohort: Cohort, task: tuple[int, Any, Split]) -> tuple[int, dict[str, Any]]:
    index, model, split = task
    return index, cohort.evaluate(model, split.train, split.test)
