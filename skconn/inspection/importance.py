"""Edge importance on held-out scans."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone, is_regressor
from sklearn.utils import _safe_indexing

from skconn._utils.parallel import parallel_map
from skconn._utils.params import HasMethods, shared, validate_params
from skconn.data.folds import CV, outer_folds
from skconn.inspection.attribution import attribute_edges
from skconn.inspection.design import carried_records, check_targets, labels_for
from skconn.inspection.edges import Contrasts
from skconn.inspection.models import fitted_steps, recordings


@validate_params(
    {"model": [HasMethods(["fit"])], "cv": CV, "prefit": ["boolean"], **shared("n_jobs", "random_state", "verbose")},
    prefer_skip_nested_validation=False,
)
def edge_importance(
    model: Any,
    X: Any,
    y: ArrayLike,
    *,
    positive: Any = None,
    cv: Any = 5,
    prefit: bool = False,
    groups: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    verbose: int = 0,
) -> pd.DataFrame:
    """Measure how much each edge helps a model to predict held-out scans.

    An edge's attribution in one scan is the gradient of the log-odds, or of the number, times the edge's distance from
    its training mean. Its importance is the slope of its held-out attributions on the target, given any of the model's
    ``confounds``: for a class, its mean attribution there less that in the other scans. For a linear model the
    importances add up to the gap between the groups' mean log-odds, or to the slope of predicted on true numbers.

    Parameters
    ----------
    model : estimator
        One of skconn's four predictors, a pipeline that ends in one, or a linear model on a vector output. Fitted or
        not, it is cloned and fitted for each fold, so that no scan is both learned and explained.
    X : list of scans
        Or graphs, for a model without a transformer.
    y : array-like of shape (n_scans,), or for a regressor also (n_scans, n_targets)
    positive : label, optional
        As in `compare_groups`.
    cv : int or splitter
        A number gives folds that keep subjects together, stratified for classes.
    prefit : bool
        Explain `model` as it is. `X` must then be scans that it never saw, and the folds only divide those.
    groups : array-like of shape (n_scans,), optional
        Subjects. By default, those that `X` carries.
    n_jobs, random_state, verbose
        As everywhere. The model keeps its own ``random_state``.

    Returns
    -------
    edges : DataFrame
        A row an edge, the most important first, with ``source``, ``target``, ``channel``, ``group`` and ``contrast`` as
        in `compare_groups`, and an `AtlasUnion`'s ``atlas``. A graph's last channel, its node features, is included,
        since the model reads it too.

        - ``importance``, ``importance_std``: mean and spread over folds. Below zero, the edge misleads.
        - ``stability``: the share of folds in which it is above zero.
        - ``slope``: the log-odds of ``group``, or the number, for each standard deviation of the edge.
        - ``undecided``: where the transformer judges its arrows, True unless most folds decide this one.

    See Also
    --------
    compare_groups, associate_edges : Tests of the edges themselves.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from skconn import FunctionalConnectivity
    >>> scans, y = np.random.default_rng(0).normal(size=(40, 100, 6)), np.arange(40) % 2
    >>> scans[y == 1, :, 4] += scans[y == 1, :, 1]
    >>> model = make_pipeline(FunctionalConnectivity(output="vector"), LogisticRegression())
    >>> edge_importance(model, scans, y, random_state=0)[["source", "target", "stability"]].head(1)
       source  target  stability
    0       1       4        1.0
    """
    targets = check_targets(y, carried_records(X), groups, is_regressor(model), recordings(model, X))
    contrasts = Contrasts.of_numbers(y) if targets.are_numbers else Contrasts.of_classes(targets.classes, positive)

    def explain(fold: tuple[np.ndarray, np.ndarray]) -> pd.DataFrame:
        train, test = fold
        fitted = model if prefit else clone(model).fit(_safe_indexing(X, train), labels_for(targets, train))
        return attribute_edges(fitted_steps(fitted), _safe_indexing(X, test), targets.subset(test), contrasts)

    folds = outer_folds(cv, targets, random_state)
    return _over_folds(list(parallel_map(explain, folds, n_jobs=n_jobs, verbose=verbose, description="Folds")))


def _over_folds(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """Average the folds' tables. An edge that one fold's model lacks counts as zero there."""
    keys = tables[0].columns.drop(["importance", "slope", "undecided"], errors="ignore").tolist()
    rows = pd.concat(tables).eval("square = importance ** 2").eval("stability = importance > 0")
    if verdicts := ["undecided"] * ("undecided" in rows):
        rows["decided"] = ~rows.pop("undecided")
    means = rows.groupby(keys, sort=False, observed=True, dropna=False).sum() / len(tables)
    means["importance_std"] = np.sqrt((means["square"] - means["importance"] ** 2).clip(lower=0))
    ranked = means.sort_values("importance", ascending=False, kind="stable").reset_index()
    if verdicts:
        ranked["undecided"] = (ranked["channel"] == 0) & (ranked["decided"] <= 0.5)
    split = keys.index("contrast") + 1
    return ranked[[*keys[:split], "importance", "importance_std", "stability", "slope", *keys[split:], *verdicts]]
