"""The real cohorts, tasks and score that the benchmarks share. The docs' benchmarks page gives the files' layout."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

COHORTS = ["nyu_cc200", "abide_ho", "cni_aal"]
CLASSES = [("nyu_cc200", "diagnosis"), *product(COHORTS[1:], ["diagnosis", "sex"])]
NUMBERS = [("nyu_cc200", "age"), *product(COHORTS[1:], ["age", "iq"])]


def load_cohort(folder: Path, name: str) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """Return a cohort's scans, in their own units, and its other arrays."""
    with np.load(Path(folder) / f"{name}.npz") as file:
        columns = dict(file)
    starts = np.cumsum(columns.pop("lengths"))[:-1]
    scans = np.vsplit(columns.pop("frames").astype(np.float64), starts)
    return [scan * deviations for scan, deviations in zip(scans, columns.pop("scale"), strict=True)], columns


def load_task(folder: Path, name: str, target: str) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Return the scans that have the target, their targets and their sites. Patients and females are True."""
    scans, columns = load_cohort(folder, name)
    y = columns[target].astype(float) if target in ("age", "iq") else ~np.isin(columns[target], ["control", "M"])
    known = np.flatnonzero(~np.isnan(y))
    return [scans[index] for index in known], y[known], columns.get("site", np.zeros(len(y)))[known]


def five_folds(y: np.ndarray, seed: int = 0) -> list[tuple[np.ndarray, np.ndarray]]:
    return list((StratifiedKFold if y.dtype == bool else KFold)(5, shuffle=True, random_state=seed).split(y, y))


def centred_scores(model: object, X: object) -> np.ndarray:
    """Return log-odds or predicted numbers, less their mean, so that folds can be pooled."""
    scores = np.diff(np.log(model.predict_proba(X).clip(1e-12)))[:, 0] if is_classifier(model) else model.predict(X)
    return scores - scores.mean()


def within_sites(scores: np.ndarray, y: np.ndarray, sites: np.ndarray) -> float:
    """Return AUROC or Pearson's r, in percent, among people of one site."""
    by_site = pd.DataFrame({"y": y, "score": scores}).groupby(sites)
    if y.dtype != bool:
        return 100 * (by_site.obj - by_site.transform("mean")).corr().iloc[0, 1]
    mixed = [site for _, site in by_site if site["y"].nunique() == 2]
    weights = [len(site) * site["y"].var(ddof=0) for site in mixed]
    return 100 * np.average([roc_auc_score(site["y"], site["score"]) for site in mixed], weights=weights)
