"""Means, intervals and paired differences over folds that share scans."""

import numpy as np
import pandas as pd
from scipy import stats

from skconn._utils.params import FRACTION, StrOptions, validate_params
from skconn.benchmark.scoring import METRICS, TIMES

_ROW = ["model", "train_share"]
_FOLD = ["train_share", "repeat", "fold"]


@validate_params({"results": [pd.DataFrame], "confidence": FRACTION}, prefer_skip_nested_validation=True)
def summarize(results: pd.DataFrame, *, confidence: float = 0.95) -> pd.DataFrame:
    """Return each model's mean scores, with intervals that are corrected for overlapping folds.

    The variance of the mean of J folds is taken as ``(1 / J + n_test / n_train) * s²`` (Nadeau and Bengio, 2003),
    so more repeats cannot shrink an interval to nothing.

    Parameters
    ----------
    results : DataFrame
        From `run_benchmark`.
    confidence : float
        The intervals' coverage.

    Returns
    -------
    summary : DataFrame
        A row a ``model`` and ``train_share``: ``n_folds`` that ended, ``n_failed``, each metric with its interval
        (``auroc``, ``auroc_low``, ``auroc_high`` and so on), mean ``fit_time`` and ``predict_time`` of a fold,
        and the first ``error``.
    """
    overlap = _overlap(results)
    rows = []
    for (model, share), folds in results.groupby(_ROW, sort=False):
        errors = folds["error"].dropna()
        row = {"model": model, "train_share": share, "n_folds": len(folds) - len(errors), "n_failed": len(errors)}
        for metric in METRICS:
            mean, margin, _ = _corrected_t(folds[metric].dropna(), overlap, confidence)
            low, high = np.clip([mean - margin, mean + margin], 0, 1)
            row |= {metric: mean, f"{metric}_low": low, f"{metric}_high": high}
        rows.append(row | dict(folds[TIMES].mean()) | {"error": next(iter(errors), None)})
    return pd.DataFrame(rows)


@validate_params(
    {"results": [pd.DataFrame], "metric": [StrOptions(set(METRICS))], "confidence": FRACTION},
    prefer_skip_nested_validation=True,
)
def compare_models(
    results: pd.DataFrame, reference: str, *, metric: str = "auroc", confidence: float = 0.95
) -> pd.DataFrame:
    """Return each model's gain over a reference on the same folds, with a corrected paired t-test.

    Parameters
    ----------
    results : DataFrame
        From `run_benchmark`.
    reference : str
        The model to subtract.
    metric : str
        The column to compare.
    confidence : float
        The intervals' coverage.

    Returns
    -------
    differences : DataFrame
        A row for each other ``model`` and ``train_share``: ``n_folds`` that both scored, ``difference``,
        ``difference_low``, ``difference_high`` and the two-sided ``p_value``. They are corrected for overlapping folds
        as in `summarize`, and not for the number of models.
    """
    overlap = _overlap(results)
    is_reference = results["model"] == reference
    if not is_reference.any():
        raise ValueError(f"The reference {reference!r} is not among the models: {results['model'].unique().tolist()}.")
    pairs = results[~is_reference].merge(results[is_reference], "left", on=_FOLD, suffixes=("", "_reference"))
    rows = []
    for (model, share), folds in pairs.groupby(_ROW, sort=False):
        gains = (folds[metric] - folds[f"{metric}_reference"]).dropna()
        mean, margin, p_value = _corrected_t(gains, overlap, confidence)
        rows.append((model, share, len(gains), mean, mean - margin, mean + margin, p_value))
    return pd.DataFrame(rows, columns=[*_ROW, "n_folds", "difference", "difference_low", "difference_high", "p_value"])


def _overlap(results: pd.DataFrame) -> float:
    """Return n_test / n_train of the whole folds, which a learning curve only thins."""
    if results.duplicated(["model", *_FOLD]).any():
        raise ValueError("results holds a model's fold twice. Pass the results of one cohort and task at a time.")
    fullest = results[results["train_share"] == results["train_share"].max()]
    return fullest["n_test"].sum() / (fullest["n_train"] / fullest["train_share"]).sum()


def _corrected_t(values: pd.Series, overlap: float, confidence: float) -> tuple[float, float, float]:
    """Return the mean, its interval's half-width, and the two-sided p-value against zero."""
    mean, n_folds = values.mean(), len(values)
    if n_folds < 2:
        return mean, np.nan, np.nan
    standard_error = np.sqrt(values.var() * (1 / n_folds + overlap))
    with np.errstate(divide="ignore"):
        t = abs(mean) / standard_error if mean else 0.0
    return mean, standard_error * stats.t.isf((1 - confidence) / 2, n_folds - 1), 2 * stats.t.sf(t, n_folds - 1)
