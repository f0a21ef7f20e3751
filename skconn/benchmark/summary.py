"""Means, intervals and paired differences: over folds that share scans, or over the subjects of a single fold."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from skconn._utils.params import FRACTION, StrOptions, validate_params
from skconn.benchmark.predictions import RUN
from skconn.benchmark.scoring import METRICS, TIMES, metric_names, metrics_in, score

_ROW = ["model", "target", "train_share"]
_FOLD = ["target", "train_share", "repeat", "fold"]


class _Estimate(NamedTuple):
    mean: float
    low: float = np.nan
    high: float = np.nan
    p_value: float = np.nan  # two-sided, against zero


@validate_params({"results": [pd.DataFrame], "confidence": FRACTION}, prefer_skip_nested_validation=True)
def summarize(results: pd.DataFrame, *, confidence: float = 0.95) -> pd.DataFrame:
    """Return each model's mean scores, with intervals that are corrected for overlapping folds.

    The variance of the mean of J folds is taken as ``(1 / J + n_test / n_train) * s²``, so more repeats cannot shrink
    an interval to nothing. A single fold gets percentile intervals from resampling its subjects.

    Parameters
    ----------
    results : DataFrame
        From `run_benchmark` or `score_models`.
    confidence : float
        The intervals' coverage.

    Returns
    -------
    summary : DataFrame
        A row a ``model``, ``target`` and ``train_share``: ``n_folds`` that ended, ``n_failed``, each metric with its
        interval (``auroc``, ``auroc_low``, ``auroc_high`` and so on), mean ``fit_time`` and ``predict_time`` of a
        fold, the first ``error``, and for classes the ``contrast``.

    See Also
    --------
    compare_models : Paired differences, which are sharper than two intervals.

    References
    ----------
    Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52.
    """
    _check_one_run(results)
    rows = []
    for key, folds in results.groupby(keys := _held(_ROW, results), sort=False):
        errors, overlap = folds["error"].dropna(), _overlap(results, folds)
        row = dict(zip(keys, key, strict=True)) | {"n_folds": len(folds) - len(errors), "n_failed": len(errors)}
        for metric in metrics_in(results):
            mean, low, high, _ = _estimate(folds[metric].dropna(), _draws(folds, metric), overlap, confidence)
            low, high = np.clip([low, high], METRICS[metric].low, METRICS[metric].high)
            row |= {metric: mean, f"{metric}_low": low, f"{metric}_high": high}
        rows.append(row | dict(folds[TIMES].mean()) | {"error": next(iter(errors), None)})
    return _with_contrast(pd.DataFrame(rows), results)


@validate_params(
    {"results": [pd.DataFrame], "metric": [StrOptions(set(METRICS)), None], "confidence": FRACTION},
    prefer_skip_nested_validation=True,
)
def compare_models(
    results: pd.DataFrame, reference: str, *, metric: str | None = None, confidence: float = 0.95
) -> pd.DataFrame:
    """Return each model's difference from a reference on the same scans, with a paired test.

    Parameters
    ----------
    results : DataFrame
        From `run_benchmark` or `score_models`.
    reference : str
        The model to subtract.
    metric : str, optional
        The column to compare. By default ``auroc``, or ``r`` for numbers.
    confidence : float
        The intervals' coverage.

    Returns
    -------
    differences : DataFrame
        A row for each other ``model``, ``target`` and ``train_share``: ``n_folds`` that both scored, ``difference``,
        ``difference_low``, ``difference_high``, the two-sided ``p_value``, and for classes the ``contrast``. They are
        corrected for overlapping folds, or resampled, as in `summarize`; and not corrected for the number of models.

    See Also
    --------
    summarize : Each model's own scores.

    References
    ----------
    Nadeau and Bengio (2003). Inference for the generalization error. Machine Learning 52.
    """
    _check_one_run(results)
    metric = check_metric(results, metric)
    is_reference = results["model"] == reference
    if not is_reference.any():
        raise ValueError(f"The reference {reference!r} is not among the models: {results['model'].unique().tolist()}.")
    pairs = results[~is_reference].merge(results[is_reference], "left", _held(_FOLD, results), suffixes=("", "_other"))
    rows = []
    for key, folds in pairs.groupby(keys := _held(_ROW, results), sort=False):
        gains = (folds[metric] - folds[f"{metric}_other"]).dropna()
        draws = _draws(folds, metric) - _draws(folds, metric, "resamples_other")
        rows.append((*key, len(gains), *_estimate(gains, draws, _overlap(results, folds), confidence)))
    columns = [*keys, "n_folds", "difference", "difference_low", "difference_high", "p_value"]
    return _with_contrast(pd.DataFrame(rows, columns=columns), results)


def score_sites(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return each model's scores at each site, as the mean over repeats.

    AUROC and r compare only scans of one fold. Pooled, they would be too low, since a fold that holds more of a site's
    patients leaves fewer to train on.

    Parameters
    ----------
    predictions : DataFrame
        From `run_benchmark` or `score_models`, with ``return_predictions=True``.

    Returns
    -------
    scores : DataFrame
        A row a ``model``, ``target``, ``train_share`` and ``site``, with ``n_scans`` and the metrics over scans.

    See Also
    --------
    summarize : Has one score within sites for each model, with its interval.
    """
    if "site" not in predictions:
        raise ValueError("The scans had no site. Pass sites to run_benchmark, or give the scans a covariate 'site'.")
    positive = predictions["positive"].iloc[0] if "positive" in predictions else None
    metrics, rows = metric_names("target" in predictions, has_sites=False), []
    for key, scans in predictions.dropna(subset="truth").groupby(keys := [*_held(RUN, predictions), "site"]):
        scores = score(scans.assign(site=scans["fold"]), None if pd.isna(positive) else positive)
        scores[metrics[0]] = scores[f"{metrics[0]}_within_sites"]
        rows.append((*key, len(scans), *(scores[metric].item() for metric in metrics)))
    table = pd.DataFrame(rows, columns=[*keys, "n_scans", *metrics]).drop(columns="repeat")
    table = table.groupby([*_held(_ROW, table), "site"], as_index=False).mean().round({"n_scans": 0})
    return _with_contrast(table.astype({"n_scans": int}), predictions)


def check_metric(table: pd.DataFrame, metric: str | None) -> str:
    """Return a metric that results or their summary hold, by default the main one."""
    held = metrics_in(table)
    if metric not in (None, *held):
        raise ValueError(f"metric must be one of {held}; got {metric!r}.")
    return metric or held[0]


def _held(columns: list[str], table: pd.DataFrame) -> list[str]:
    """Classes have no ``target``."""
    return [column for column in columns if column in table]


def _with_contrast(table: pd.DataFrame, source: pd.DataFrame) -> pd.DataFrame:
    return table.assign(contrast="; ".join(source["contrast"].unique())) if "contrast" in source else table


def _check_one_run(results: pd.DataFrame) -> None:
    if results.duplicated(["model", *_held(_FOLD, results)]).any():
        raise ValueError("results holds a model's fold twice. Pass the results of one cohort and task at a time.")


def _overlap(results: pd.DataFrame, folds: pd.DataFrame) -> float:
    """Return n_test / n_train of the whole folds of this target, which a learning curve only thins."""
    results = results[results["target"] == folds["target"].iloc[0]] if "target" in results else results
    fullest = results[results["train_share"] == results["train_share"].max()]
    return fullest["n_test"].sum() / max((fullest["n_train"] / fullest["train_share"]).sum(), 1)


def _draws(folds: pd.DataFrame, metric: str, column: str = "resamples") -> np.ndarray:
    resamples = folds.iloc[0].get(column)
    return resamples[metric] if isinstance(resamples, dict) else np.array([np.nan])


def _estimate(values: pd.Series, draws: np.ndarray, overlap: float, confidence: float) -> _Estimate:
    mean, n_folds, tail = values.mean(), len(values), (1 - confidence) / 2
    if n_folds < 2:
        if not len(draws := draws[~np.isnan(draws)]):
            return _Estimate(mean)
        p_value = min(2 * (1 + min(np.sum(draws <= 0), np.sum(draws >= 0))) / (1 + len(draws)), 1)
        return _Estimate(mean, np.quantile(draws, tail), np.quantile(draws, 1 - tail), p_value)
    standard_error = np.sqrt(values.var() * (1 / n_folds + overlap))
    with np.errstate(divide="ignore"):
        t = abs(mean) / standard_error if mean else 0.0
    margin = standard_error * stats.t.isf(tail, n_folds - 1)
    return _Estimate(mean, mean - margin, mean + margin, 2 * stats.t.sf(t, n_folds - 1))
