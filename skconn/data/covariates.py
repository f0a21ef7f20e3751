"""The covariates that scans carry, as a table of categories and numbers."""

import re
from collections.abc import Hashable, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from skconn.data.scans import Record, Scan

_SITE = re.compile(r"(site|scanner)[ _-]?(id|name|code)?", re.IGNORECASE)
_MOTION = re.compile(r"motion|framewise|(?<![a-z])(mean|max|median)?(fd|rms|rmsd)(mean)?(?![a-z])", re.IGNORECASE)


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
