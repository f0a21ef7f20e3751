"""The covariates that scans carry, as a table of categories and numbers."""

import re
import warnings
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from skconn.data.scans import Record, Scan
from skconn.data.subjects import subjects_of

_SITE = re.compile(r"(site|scanner)[ _-]?(id|name|code)?", re.IGNORECASE)
_MOTION = re.compile(
    r"(?<![a-z])(head|mean|max|median)?(motion|framewise|(fd|rms|rmsd)(mean)?(?![a-z]))", re.IGNORECASE
)


def covariate_table(scans: Sequence[Scan | Record], names: str | Sequence[str] | None = None) -> pd.DataFrame:
    """Return a row a scan, and a column for each of `names`, or for every covariate that any scan carries."""
    if names is None:
        # A tuple, such as the atlas regions of patches, describes the columns and not the scan.
        rows = [
            {key: value for key, value in scan.covariates.items() if not isinstance(value, tuple)} for scan in scans
        ]
        return pd.DataFrame(rows, index=range(len(scans)), dtype=object)
    columns = as_names(names)
    for index, scan in enumerate(scans):
        if absent := [name for name in columns if name not in scan.covariates]:
            raise ValueError(
                f"{scan.name or f'Scan {index}'} has no covariate {absent[0]!r}; it has {list(scan.covariates)}. "
                f"Pass it as Scan(signals, covariates={{{absent[0]!r}: ...}}), with None if the value is unknown."
            )
    return covariate_table(scans)[columns]


def as_names(names: str | Sequence[str] | None) -> list[str]:
    """Return one name, several or none as a list without repeats."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def is_site(name: Hashable) -> bool:
    """Tell whether a covariate's name says that it is the site or scanner."""
    return bool(_SITE.fullmatch(str(name)))


def is_motion(name: Hashable) -> bool:
    """Tell whether a covariate's name says that it measures head motion, as ``mean_fd`` does."""
    return bool(_MOTION.search(str(name)))


def name_sites(covariates: pd.DataFrame) -> np.ndarray | None:
    """Return each scan's site as text, from the covariates that are named as a site or scanner, if any."""
    columns = [as_categories(values).fillna("n/a") for name, values in covariates.items() if is_site(name)]
    return np.array([", ".join(parts) for parts in zip(*columns, strict=True)]) if columns else None


def is_categorical(values: pd.Series) -> bool:
    """Tell whether a covariate is the site, is declared a category, or holds text and no numbers."""
    if is_site(values.name) or isinstance(values.dtype, pd.CategoricalDtype):
        return True
    return bool(values.notna().any() and pd.to_numeric(values, errors="coerce").isna().all())


def as_categories(values: pd.Series) -> pd.Series:
    """Return values as text, in which the codes 1, 1.0 and "1" agree. Missing values stay missing."""
    return values.astype(object).map(
        lambda value: str(value).removesuffix(".0") if isinstance(value, Real) else str(value), na_action="ignore"
    )


def as_numbers(values: pd.Series) -> pd.Series:
    """Return values as floats. Missing values become NaN."""
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if (invalid := values.notna() & ~np.isfinite(numbers)).any():
        index = invalid.argmax()
        raise ValueError(
            f"Scan {index} has {values.iloc[index]!r} for {values.name!r}, where a finite number is expected. "
            "Use None for a missing value, or declare the covariate categorical."
        )
    return numbers


class CovariateWarning(UserWarning):
    """Some covariates are missing or of an unknown category, and count as the training average."""


class Encoding(NamedTuple):
    """Covariates as columns in which zero is the training average: z-scores of numbers, and centred indicators."""

    names: list[str]
    categories: dict[str, list[str]]  # of each categorical covariate: those that at least two subjects had
    means: dict[str, np.ndarray]
    scales: dict[str, float]

    @classmethod
    def fit(
        cls, scans: Sequence[Scan | Record], names: Sequence[str] | None, categorical: Sequence[str] = ()
    ) -> Encoding:
        """Learn the encoding of `names`, or of all that the scans carry."""
        table, subjects = covariate_table(scans, names), subjects_of(scans)
        if table.columns.empty:
            raise ValueError('The scans carry no covariates. Pass each as Scan(signals, covariates={"site": ...}).')
        encoding = cls(list(table), {}, {}, {})
        for name, values in table.items():
            if name in categorical or is_categorical(values):
                n_subjects = pd.Series(subjects).groupby(as_categories(values)).nunique()
                encoding.categories[name] = n_subjects.index[n_subjects > 1].tolist()
            columns = covariate_columns(values, encoding.categories.get(name))
            encoding.means[name] = columns.mean().fillna(0).to_numpy(float)
            encoding.scales[name] = 1.0 if name in encoding.categories else _scale(columns[name], subjects)
        return encoding

    def encode(self, scans: Sequence[Scan | Record], warn: bool = True) -> np.ndarray:
        """Return a row a scan. A value that is missing, or of an unknown category, is zero."""
        blocks = []
        for name, values in covariate_table(scans, self.names).items():
            columns = covariate_columns(values, self.categories.get(name))
            if warn and (unknown := columns.isna().all(axis=1)).any():
                _warn_of_unknown(values[unknown])
            blocks.append(((columns - self.means[name]) / self.scales[name]).fillna(0).to_numpy(float))
        return np.hstack(blocks)


def covariate_columns(values: pd.Series, categories: Sequence[str] | None) -> pd.DataFrame:
    """Return a covariate as numbers, or as indicators of its `categories`, with NaN in the rows that are unknown."""
    if categories is None:
        return as_numbers(values).to_frame()
    indicators = pd.get_dummies(as_categories(values), dtype=float).reindex(columns=categories, fill_value=0.0)
    return indicators.where(indicators.any(axis=1), axis=0)


def _scale(numbers: pd.Series, subjects: np.ndarray) -> float:
    """A number that singles out one subject, such as a rare 0/1 code, would have that person's graph as its slope."""
    n_subjects = pd.Series(subjects).groupby(numbers).nunique()
    if len(n_subjects) == 2 and n_subjects.min() == 1 < n_subjects.max():
        return np.inf
    return float(numbers.std(ddof=0)) if len(n_subjects) > 1 else 1.0


def _warn_of_unknown(values: pd.Series) -> None:
    """Name the values and not the scans, whose numbers within a fold mean nothing to the caller."""
    warnings.warn(
        f"{values.name!r} counts as the training average where it is missing, or of a category that fewer than two "
        f"training subjects had: {', '.join(sorted(set(as_categories(values).map(str)))[:10])}.",
        CovariateWarning,
        stacklevel=5,
    )
