"""From the folds' outcomes to the tables of scores and of predictions."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skconn.benchmark.cohort import Cohort
from skconn.benchmark.folds import Split
from skconn.benchmark.predictions import with_truth
from skconn.benchmark.prose import describe
from skconn.benchmark.scoring import TIMES, by_subject, metric_names, resampled_weights, score
from skconn.data.contrast import name_contrast


class Scoring(NamedTuple):
    """How predictions become scores."""

    positive: Any
    unit: str
    design: str
    rng: np.random.RandomState


def tabulate(
    cohort: Cohort, models: dict[str, Any], splits: list[Split], outcomes: list[dict[str, Any]], scoring: Scoring
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the results and the predictions, given an outcome for each model and split in turn."""
    are_numbers = cohort.targets.are_numbers
    metrics = metric_names(are_numbers, has_sites=cohort.sites is not None and len(set(cohort.sites)) > 1)
    contrast = {} if are_numbers else {"positive": scoring.positive}
    contrast |= {} if are_numbers else {"contrast": name_contrast(cohort.targets.classes, scoring.positive)}
    # One fold has no spread, so its subjects are resampled, alike for all models.
    seed = scoring.rng.randint(2**31 - 1) if len({(split.repeat, split.fold) for split in splits}) == 1 else None
    methods = {name: describe(model) for name, model in models.items()}

    rows, tables = [], []
    for (model, split), outcome in zip(product(models, splits), outcomes, strict=True):
        fold = {"model": model, "train_share": split.train_share, "repeat": split.repeat, "fold": split.fold}
        common = fold | contrast | outcome | {"unit": scoring.unit, "design": scoring.design, "method": methods[model]}
        table = with_truth(cohort, outcome["predictions"]) if "predictions" in outcome else None
        if table is not None:
            tables.append(table.assign(**fold, **contrast)[[*fold, *table, *contrast]])
        for column, target in enumerate(cohort.target_names or [None]):
            known = ~np.isnan(cohort.targets.values[:, column])
            row = common | {"target": target, "n_train": known[split.train].sum(), "n_test": known[split.test].sum()}
            if table is not None and row["n_test"]:
                own = table[table["target"] == target].dropna(subset="truth") if are_numbers else table
                row |= _scores(own, cohort, scoring, seed)
            rows.append(row)
    columns = ["model", *["target"] * are_numbers, "train_share", "repeat", "fold", "n_train", "n_test", *metrics]
    columns += [*TIMES, *contrast, "error", "unit", "design", "method", *["resamples"] * (seed is not None)]
    results = pd.DataFrame(rows, columns=columns).astype({"error": object})
    return results, pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _scores(table: pd.DataFrame, cohort: Cohort, scoring: Scoring, seed: int | None) -> dict[str, Any]:
    table = by_subject(table) if scoring.unit == "subject" else table
    scores: dict[str, Any] = {name: value.item() for name, value in score(table, scoring.positive).items()}
    if seed is not None:
        weights = resampled_weights(cohort.targets.subjects[table["scan"]], seed)
        scores["resamples"] = score(table, scoring.positive, weights)
    return scores
