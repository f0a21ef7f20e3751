"""How well the way in which scans were acquired predicts the target, without any signal."""

import warnings

import numpy as np
import pandas as pd
from scipy.linalg import orth

from skconn.benchmark.cohort import Cohort
from skconn.benchmark.scoring import METRICS, score
from skconn.data.acquisition import acquisition_table, protocols
from skconn.data.covariates import covariate_table, is_motion
from skconn.data.scans import AcquisitionWarning
from skconn.data.subjects import inner_folds

#: The share of cohorts without any such link that get a remark.
ALPHA = 0.01
_N_SHUFFLES, _N_FOLDS = 1999, 5
# A variable with up to this many values, as TR has, tells protocols apart and need not act in one direction.
_MAX_LEVELS = 10


def score_acquisition(cohort: Cohort) -> pd.DataFrame:
    """Return a row for each of frames, censoring, TR, site and motion that varies.

    It has the ``target`` that it predicts best, that ``metric`` and its cross-validated ``score``, and a ``p_value``
    from shuffling subjects, corrected for the variables and targets.
    """
    targets = cohort.targets
    # A subject counts once, or once for each of their labels.
    units = pd.factorize(targets.subjects * targets.values.shape[1] + (0 if targets.are_numbers else targets.codes))[0]
    values = pd.DataFrame(targets.values).groupby(units).mean()
    designs = {name: design.groupby(units).mean().to_numpy() for name, design in _designs(cohort).items()}
    bases = {name: basis for name, design in designs.items() if (basis := orth(design - design.mean(axis=0))).size}
    rows = []
    if bases and len(values) >= 2 * _N_FOLDS:
        centred = ((values - values.mean()) / (values.std() * np.sqrt(values.count() - 1))).fillna(0).to_numpy()
        rng = np.random.RandomState(0)
        orders = [np.arange(len(values)), *(rng.permutation(len(values)) for _ in range(_N_SHUFFLES))]
        joined, starts = np.hstack(list(bases.values())), np.cumsum([0, *(b.shape[1] for b in bases.values())])[:-1]
        explained = np.array([np.add.reduceat((joined.T @ centred[order]) ** 2, starts) for order in orders])
        for (name, basis), shares in zip(bases.items(), explained.swapaxes(0, 1), strict=True):
            best = shares[0].argmax()
            p_value = min(len(bases) * np.mean(shares.max(axis=1) >= shares[0, best] - 1e-12), 1)
            target = cohort.target_names[best] if targets.are_numbers else "the label"
            rows.append((name, target, *_held_out_score(basis, values[best].to_numpy(), targets.are_numbers), p_value))
    return pd.DataFrame(rows, columns=["variable", "target", "metric", "score", "p_value"])


def warn_of_acquisition(cohort: Cohort) -> None:
    """Warn if some part of the acquisition alone predicts the target."""
    found = score_acquisition(cohort).query("p_value <= @ALPHA")
    if len(found):
        links = (f"{row.variable} predicts {row.target} ({row.metric} {row.score:.2f})" for row in found.itertuples())
        warnings.warn(
            f"Without any signal, {'; '.join(links)}. A model may be reading that: match the groups, remove it as a "
            "confound, or for site read the scores within sites.",
            AcquisitionWarning,
            stacklevel=4,
        )


def _designs(cohort: Cohort) -> dict[str, pd.DataFrame]:
    scans, covariates = acquisition_table(cohort.records), covariate_table(cohort.records)
    variables = {
        "the number of usable frames": scans["usable"],
        "censoring": scans["censored"],
        "TR": scans["tr"].groupby(protocols(cohort.records)).transform("min"),
        **{name: pd.to_numeric(values, errors="coerce") for name, values in covariates.items() if is_motion(name)},
        "site": pd.Series(cohort.sites),
    }
    return {
        name: pd.get_dummies(values, dtype=float)
        if name == "site" or values.nunique() <= _MAX_LEVELS
        else values.rank(pct=True).fillna(0.5).to_frame()
        for name, values in variables.items()
        if values.nunique() > 1
    }


def _held_out_score(design: np.ndarray, values: np.ndarray, are_numbers: bool) -> tuple[str, float]:
    design, values = design[~np.isnan(values)], values[~np.isnan(values)]
    predicted = np.empty(len(values))
    for train, test in inner_folds(values, np.arange(len(values)), _N_FOLDS, np.random.RandomState(0)):
        centred = design - design[train].mean(axis=0)
        predicted[test] = centred[test] @ np.linalg.lstsq(centred[train], values[train], rcond=1e-8)[0]
    columns = {"target": 0} if are_numbers else {"decision_1.0": predicted, "decision_0.0": -predicted}
    metric = "r" if are_numbers else "auroc"
    table = pd.DataFrame({"truth": values, "prediction": predicted, **columns})
    return METRICS[metric].title, score(table, None)[metric].item()
