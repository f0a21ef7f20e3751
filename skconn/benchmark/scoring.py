"""Fit one model on one fold, and score it."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import accuracy_score, recall_score, roc_auc_score
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from skconn.data.scans import DeadRegionWarning, as_scans

METRICS = ["auroc", "accuracy", "balanced_accuracy", "sensitivity", "specificity"]
TIMES = ["fit_time", "predict_time"]


def rename_scans(message: str, names: Sequence[Any]) -> str:
    """Where an estimator's message counts the scans that it was given, put what the user knows them by."""
    by_index = {str(index): str(name) for index, name in enumerate(names)}
    return re.sub(r"\b[Ss]can (\d+)", lambda scan: by_index.get(scan[1], scan[0]), message)


@dataclass(frozen=True)
class Cohort:
    """What all folds share. `X` is as the caller gave it."""

    X: Any
    y: np.ndarray
    subjects: np.ndarray
    positive: Any

    def evaluate(self, model: Any, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
        """Return a fresh copy's scores and times on one fold, or its error."""
        in_use = train
        try:
            with warnings.catch_warnings(action="ignore", category=DeadRegionWarning):
                training, testing = self._take(train, model), self._take(test, model)
                model = clone(model)
                start = perf_counter()
                model.fit(training, self.y[train])
                fitted, in_use = perf_counter(), test
                predicted, evidence = _respond(model, testing)
                times = {"fit_time": fitted - start, "predict_time": perf_counter() - fitted}
            return score(self.y[test], predicted, evidence, self.positive) | times
        except Exception as error:
            return {"error": f"{type(error).__name__}: " + rename_scans(str(error), [f"scan {i}" for i in in_use])}

    def _take(self, indices: np.ndarray, model: Any) -> Any:
        """Our estimators learn the subjects from the scans, for their inner folds. nilearn's take bare arrays."""
        X = _safe_indexing(self.X, indices)
        packages = {type(part).__module__.partition(".")[0] for part in [model, *model.get_params().values()]}
        if "nilearn" in packages:
            return [np.asarray(scan) for scan in X]
        if "skconn" in packages:
            return [replace(scan, subject=code) for scan, code in zip(as_scans(X), self.subjects[indices], strict=True)]
        return X


def score(truth: np.ndarray, predicted: np.ndarray, evidence: dict[Any, np.ndarray], positive: Any) -> dict[str, float]:
    """Return every metric, given each class's evidence. One that the test scans leave undefined is NaN."""

    def recall(label: Any, of_members: bool) -> float:
        return recall_score(truth == label, predicted == label, pos_label=of_members, zero_division=np.nan)

    present = np.unique(truth)
    auroc = balanced_accuracy = np.nan
    if len(present) > 1:
        unseen = np.zeros(len(truth))
        auroc = fmean(roc_auc_score(truth == label, evidence.get(label, unseen)) for label in present)
        balanced_accuracy = fmean(recall(label, True) for label in present)
    positives = present if positive is None else [positive]
    return {
        "auroc": auroc,
        "accuracy": float(accuracy_score(truth, predicted)),
        "balanced_accuracy": balanced_accuracy,
        "sensitivity": fmean(recall(label, True) for label in positives),
        "specificity": fmean(recall(label, False) for label in positives),
    }


def _respond(model: Any, X: Any) -> tuple[np.ndarray, dict[Any, np.ndarray]]:
    """Return predictions and each class's evidence, from the method that scikit-learn's AUROC scorers would call."""
    if isinstance(model, Pipeline) and len(model) > 1:
        X, model = model[:-1].transform(X), model[-1]  # Both calls below would compute the graphs.
    binary = len(model.classes_) == 2
    if hasattr(model, "decision_function") and (binary or not hasattr(model, "predict_proba")):
        evidence = np.asarray(model.decision_function(X))
    else:
        evidence = np.asarray(model.predict_proba(X))
    if binary:
        second = evidence.reshape(len(evidence), -1)[:, -1]
        evidence = np.column_stack([-second, second])
    return np.asarray(model.predict(X)), dict(zip(model.classes_, evidence.T, strict=True))
