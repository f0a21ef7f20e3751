"""Leaving scans out of a cohort by rule, with a table of who left and why."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, _safe_indexing

from skconn.data.acquisition import acquisition_table
from skconn.data.covariates import as_categories, covariate_table
from skconn.data.graphs import Graphs
from skconn.data.scans import in_atlas

_RULE = re.compile(r"\s*(?P<column>.+?)\s*(?P<sign>[<>]=?|[=!]=)\s*(?P<value>[^<>=\s].*?)\s*")
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_A_SCAN = ("scans", "labels", "groups", "sites", "paths", "entities", "table", "participants")


def exclude_scans(cohort: Bunch, rules: str | Sequence[str]) -> Bunch:
    """Return a cohort without the scans that meet any rule, and with a table of those.

    Parameters
    ----------
    cohort : Bunch
        From `load_cohort`, `make_cohort` or `fetch_abide`.
    rules : str or list of str
        Each is a column, a comparison and a value, such as ``"mean_fd > 0.2"``. ``==`` and ``!=`` take several values,
        so ``"site != NYU, UCLA"`` keeps two sites. Columns are the participants table's, the scans' covariates,
        ``subject``, ``usable_frames`` and ``censored_share``. A missing value meets every rule but ``==``, since
        nothing shows that the scan passes.

    Returns
    -------
    cohort : Bunch
        With ``excluded``: a row for each ``scan`` that left, with its ``subject``, ``label``, the first ``rule`` that
        it met, and its ``value`` there.

    See Also
    --------
    skconn.report.write_report : Shows that table.

    Examples
    --------
    >>> from skconn.datasets import make_cohort
    >>> cohort = exclude_scans(make_cohort(12, 5, n_sites=2, random_state=0), ["site == site_0", "usable_frames < 100"])
    >>> len(cohort.scans), cohort.excluded["rule"].value_counts().to_dict()
    (6, {'site == site_0': 6})
    """
    X = cohort.scans
    records = X.scans if isinstance(X, Graphs) else [scan.record for scan in in_atlas(X)]
    frames = acquisition_table(records)
    columns = {"subject": [record.subject for record in records], "usable_frames": frames["usable"]}
    columns |= {"censored_share": frames["censored"], **covariate_table(records)}
    for table in cohort.get("participants"), cohort.get("table"):
        columns |= {} if table is None else dict(table.reset_index(drop=True))

    scans = pd.DataFrame(
        {"scan": [r.name or f"scan {i}" for i, r in enumerate(records)], "subject": columns["subject"]}
    )
    scans = scans.assign(label=cohort["labels"] if np.ndim(cohort.get("labels")) == 1 else None, rule=None, value=None)
    for rule in [rules] if isinstance(rules, str) else rules:
        values, meets = _apply(rule, columns)
        leaves = meets & scans["rule"].isna()
        scans.loc[leaves, "rule"], scans.loc[leaves, "value"] = rule.strip(), values[leaves]
    kept, excluded = np.flatnonzero(scans["rule"].isna()), scans.dropna(subset="rule")
    if not len(kept):
        raise ValueError(f"The rules exclude every scan: {excluded['rule'].value_counts().to_dict()}. Loosen them.")
    left = {key: _take(cohort[key], kept) for key in _A_SCAN if cohort.get(key) is not None}
    return Bunch(**{**cohort, **left, "excluded": pd.concat([cohort.get("excluded"), excluded], ignore_index=True)})


def _apply(rule: str, columns: dict[Any, Any]) -> tuple[pd.Series, pd.Series]:
    """Return the column that a rule names, and the mask of the scans that meet it."""
    if not (parts := _RULE.fullmatch(rule)):
        raise ValueError(f"Cannot read the rule {rule!r}. Write a column, one of < <= > >= == !=, and a value.")
    name, sign, value = parts.groups()
    if name not in columns:
        raise ValueError(f"The rule {rule!r} names no column. Choose from: {', '.join(map(str, columns))}.")
    values = pd.Series(columns[name], dtype=object)
    if sign in _ORDERS:
        try:
            return values, values.isna() | _ORDERS[sign](pd.to_numeric(values), float(value))
        except ValueError as error:
            raise ValueError(f"The rule {rule!r} compares numbers. {error}.") from None
    texts, wanted = as_categories(values), [part.strip() for part in value.split(",")]
    if absent := [part for part in wanted if part not in set(texts)]:
        known = ", ".join(sorted(set(texts.dropna()))[:30])
        raise ValueError(f"In the rule {rule!r}, no scan has the value {absent[0]!r}. There are: {known}.")
    return values, texts.isin(wanted) == (sign == "==")


def _take(values: Any, scans: np.ndarray) -> Any:
    return values.iloc[scans].reset_index(drop=True) if hasattr(values, "iloc") else _safe_indexing(values, scans)
