"""Metrics of a table of predictions, under many weightings of its rows at once, as a bootstrap needs."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skconn.benchmark.predictions import evidence_for


class Metric(NamedTuple):
    """A metric's name for readers, its range, and its value for a model that knows nothing."""

    title: str
    low: float = 0
    high: float = 1
    chance: float | None = None


METRICS = {
    "auroc": Metric("AUROC", chance=0.5),
    "auroc_within_sites": Metric("AUROC within sites", chance=0.5),
    "accuracy": Metric("Accuracy"),
    "balanced_accuracy": Metric("Balanced accuracy"),
    "sensitivity": Metric("Sensitivity"),
    "specificity": Metric("Specificity"),
    "r": Metric("r", -1, chance=0),
    "r_within_sites": Metric("r within sites", -1, chance=0),
    "r2": Metric("R²", -np.inf, chance=0),
    "mae": Metric("MAE", high=np.inf),
}
TIMES = ["fit_time", "predict_time"]
N_RESAMPLES = 1000

_OF_NUMBERS = ["r", "r_within_sites", "r2", "mae"]


def metric_names(are_numbers: bool, has_sites: bool) -> list[str]:
    """Return the metrics of a task, the main one first."""
    names = [name for name in METRICS if (name in _OF_NUMBERS) == are_numbers]
    return names if has_sites else [names[0], *names[2:]]


def metrics_in(table: pd.DataFrame) -> list[str]:
    """Return the metrics that results or their summary hold, the main one first."""
    return [name for name in METRICS if name in table]


def score(predictions: pd.DataFrame, positive: Any, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Return each metric for each row of `weights`, by default one of ones. It is NaN where it is undefined."""
    weights = np.ones((1, len(predictions))) if weights is None else weights
    sites = pd.factorize(predictions["site"])[0] if "site" in predictions else np.zeros(len(predictions), int)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        if "target" in predictions:
            return _score_numbers(predictions, sites, weights)
        return _score_classes(predictions, positive, sites, weights)


def by_subject(predictions: pd.DataFrame) -> pd.DataFrame:
    """Average the predictions of each subject's scans, apart for each of their labels."""
    firsts = {name: "first" for name in ("scan", "site", "target") if name in predictions}
    if "target" in predictions:
        return predictions.groupby("subject", sort=False).agg(firsts | {"truth": "mean", "prediction": "mean"})
    subjects = predictions.groupby(["subject", "truth"], sort=False)
    evidence = [name for name in predictions if name not in ("subject", "truth", "prediction", *firsts)]
    table = subjects.agg(firsts | dict.fromkeys(evidence, "mean") | {"prediction": "first"}).reset_index()
    labels = np.unique(predictions["prediction"])
    likeliest = labels[np.argmax([evidence_for(table, label) for label in labels], axis=0)]
    return table.assign(
        prediction=table["prediction"].where(subjects["prediction"].nunique().to_numpy() == 1, likeliest)
    )


def resampled_weights(subjects: np.ndarray, seed: int) -> np.ndarray:
    """Return how often each row counts in each bootstrap sample of the subjects."""
    people, rows = np.unique(subjects, return_inverse=True)
    chances = np.full(len(people), 1 / len(people))
    # Drawing three fewer gives a mean the variance of Student's t, where the plain bootstrap is too narrow.
    n_drawn = max(len(people) - 3, (len(people) + 1) // 2)
    return np.random.default_rng(seed).multinomial(n_drawn, chances, N_RESAMPLES)[:, rows].astype(float)


def _score_classes(table: pd.DataFrame, positive: Any, sites: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    truth, predicted = table["truth"].to_numpy(object), table["prediction"].to_numpy(object)
    present = pd.unique(truth)

    def share(hits: np.ndarray, among: np.ndarray) -> np.ndarray:
        return weights @ (hits & among) / (weights @ among)

    def auroc(strata: np.ndarray) -> np.ndarray:
        return np.nanmean([_auroc(truth == k, evidence_for(table, k), strata, weights) for k in present], axis=0)

    recalls = np.nanmean([share(predicted == label, truth == label) for label in present], axis=0)
    positives = present if positive is None else [positive]
    return {
        "auroc": auroc(np.zeros_like(sites)),
        "auroc_within_sites": auroc(sites),
        "accuracy": share(predicted == truth, np.ones(len(truth), bool)),
        "balanced_accuracy": recalls if len(present) > 1 else recalls * np.nan,
        "sensitivity": np.nanmean([share(predicted == label, truth == label) for label in positives], axis=0),
        "specificity": np.nanmean([share(predicted != label, truth != label) for label in positives], axis=0),
    }


def _auroc(members: np.ndarray, evidence: np.ndarray, sites: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean of the sites' AUROCs, each weighted by its pairs over its size, as in van Elteren's test."""
    wins = pairs = np.zeros(len(weights))
    order = np.argsort(evidence)
    for site in np.unique(sites):
        rows = order[sites[order] == site]
        ties = np.unique(evidence[rows], return_index=True)[1]
        inside, outside = (np.add.reduceat(weights[:, rows] * mask[rows], ties, axis=1) for mask in (members, ~members))
        size = np.maximum(weights[:, rows].sum(axis=1), 1)
        wins = wins + np.vecdot(inside, outside.cumsum(axis=1) - outside / 2) / size
        pairs = pairs + inside.sum(axis=1) * outside.sum(axis=1) / size
    return wins / pairs


def _score_numbers(table: pd.DataFrame, sites: np.ndarray, weights: np.ndarray) -> dict[str, np.ndarray]:
    truth, predicted = table["truth"].to_numpy(float), table["prediction"].to_numpy(float)

    def covariance(first: np.ndarray, second: np.ndarray, strata: np.ndarray) -> np.ndarray:
        """Return the sum of products about each stratum's means, with exact zeros for what is constant in it."""
        starts, codes = np.unique(strata, return_index=True, return_inverse=True)[1:]
        first, second, members = (
            first - first[starts][codes],
            second - second[starts][codes],
            np.eye(len(starts))[codes],
        )
        sums, other_sums, sizes = (weights @ (members * part[:, None]) for part in (first, second, np.ones(len(first))))
        return weights @ (first * second) - (sums * other_sums / np.maximum(sizes, 1)).sum(axis=1)

    def correlation(strata: np.ndarray) -> np.ndarray:
        spread, other_spread = covariance(truth, truth, strata), covariance(predicted, predicted, strata)
        # A constant prediction knows nothing. Left out as undefined, it would flatter the model's mean.
        r = np.where(other_spread <= 0, 0, covariance(truth, predicted, strata) / np.sqrt(spread * other_spread))
        return np.where(spread > 0, r.clip(-1, 1), np.nan)

    pooled = np.zeros_like(sites)
    spread = covariance(truth, truth, pooled)
    return {
        "r": correlation(pooled),
        "r_within_sites": correlation(sites),
        "r2": np.where(spread > 0, 1 - weights @ (truth - predicted) ** 2 / spread, np.nan),
        "mae": weights @ np.abs(truth - predicted) / weights.sum(axis=1),
    }
