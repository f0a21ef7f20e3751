"""The covariates that a test adjusts for."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skconn.data.acquisition import acquisition_table
from skconn.data.covariates import (
    as_categories,
    as_numbers,
    covariate_columns,
    covariate_table,
    is_categorical,
    is_motion,
    is_site,
)
from skconn.data.scans import Record
from skconn.data.targets import Targets

# However far fewer scans than this are shifted, they give a t of about 2 at most.
_MIN_DEAD_SCANS = 5


def choose_covariates(covariates: Any, records: Sequence[Record], targets: Targets, take_all: bool) -> pd.DataFrame:
    """Return the table that `covariates` gives or names. By default it holds motion, or all that the scans carry."""
    if covariates is None:
        table = other_than(targets, covariate_table(records))
        return _filled(table if take_all else table[list(filter(is_motion, table))])
    is_list = isinstance(covariates, list | tuple)
    are_names = is_list and (
        len(covariates) != len(records) or all(name in records[0].covariates for name in covariates)
    )
    if isinstance(covariates, str) or are_names:
        return covariate_table(records, covariates)
    table = pd.DataFrame(covariates).reset_index(drop=True)
    if len(table) != len(records):
        raise ValueError(f"Got {len(records)} graphs and {len(table)} rows of covariates. Give a row a scan, or names.")
    return table


def acquisition_terms(records: Sequence[Record], live: np.ndarray, names: pd.Series) -> pd.DataFrame:
    """Return covariates for graphs whose entries all shift with a scan's usable frames, gaps and dead regions."""
    usable, censored = (table := acquisition_table(records))["usable"], table["censored"]
    terms = {"usable frames": np.log(usable), "1 / usable frames": 1 / usable, "censored share": censored}
    for region in np.flatnonzero((~live).sum(axis=0) >= _MIN_DEAD_SCANS):
        terms[f"dead region {names[region]}"] = 1.0 - live[:, region]
    return pd.DataFrame(terms).loc[:, lambda table: table.nunique() > 1]


def encode(table: pd.DataFrame, scans: np.ndarray) -> np.ndarray:
    """Return covariates as columns of numbers. Those of `scans` may not be missing."""
    columns = [np.empty((len(table), 0))]
    for name, values in table.items():
        if (missing := values.iloc[scans].isna()).any() and not is_site(name):
            raise ValueError(
                f"Scan {missing.idxmax()} has no value for {name!r}. Leave that scan out, or that covariate."
            )
        categories = as_categories(values).dropna().unique() if is_categorical(values) else None
        columns.append(covariate_columns(values, categories).fillna(0))
    return np.column_stack(columns).astype(float)


def other_than(targets: Targets, table: pd.DataFrame) -> pd.DataFrame:
    """Drop the covariates that are a number under test. One that equals the labels may be a confound, and stays."""
    if not targets.are_numbers:
        return table
    numbers = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)[:, :, np.newaxis]
    values = targets.values[:, np.newaxis]
    return table.loc[:, ~(np.isclose(numbers, values) | np.isnan(values)).all(axis=0).any(axis=1)]


def _filled(table: pd.DataFrame) -> pd.DataFrame:
    """Give unknown values the mean, and a term of their own, since the caller did not ask for these covariates."""
    filled = table.dropna(axis=1, how="all")
    for name, values in filled.items():
        if values.isna().any() and not is_site(name):
            warnings.warn(f"{values.isna().sum()} scans have no {name!r}, and are not adjusted for it.", stacklevel=5)
            filled[f"unknown {name}"] = values.isna().astype(float)
            filled[name] = values.fillna("n/a" if is_categorical(values) else as_numbers(values).mean())
    return filled
