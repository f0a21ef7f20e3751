"""Tables about a cohort and its data quality."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skconn.data.covariates import as_categories, covariate_table, is_categorical
from skconn.data.scans import Scan
from skconn.data.targets import Targets
from skconn.numerics.signals import live_regions, standardize

_MAX_CATEGORIES = 25


def describe_groups(scans: Sequence[Scan], labels: Targets) -> pd.DataFrame:
    """Return counts, lengths and covariates in rows, with a column for each label."""
    rows = [
        ("Scans", *np.bincount(labels.codes)),
        ("Subjects", *pd.Series(labels.subjects).groupby(labels.codes).nunique()),
        ("Frames", *pd.Series([scan.shape[0] for scan in scans]).groupby(labels.codes).agg(_span)),
    ]
    if (trs := pd.Series([scan.tr for scan in scans], dtype=float)).notna().any():
        rows.append(("TR, seconds", *trs.groupby(labels.codes).agg(_span)))
    for name, values in covariate_table(scans).items():
        rows += _describe_covariate(name, values, labels.codes)
    return pd.DataFrame(rows, columns=["", *labels.classes])


def inspect_scans(scans: Sequence[Scan], y: np.ndarray) -> pd.DataFrame:
    """Return a row a scan: its censored frames, its dead regions, and the earlier scan that it repeats, if any."""
    by_signs: dict[bytes, list[int]] = {}
    rows = []
    for index, scan in enumerate(scans):
        scores, usable = standardize(scan.signals)
        # Signs of z-scores survive rescaling, so a copy in other units is found too.
        alike = by_signs.setdefault(np.packbits(scores > 1e-6).tobytes(), [])
        original = next((other for other in alike if _same_signals(scans[other], scores)), index)
        alike.append(index)
        dead = np.flatnonzero(~live_regions(scan.signals)).tolist()
        rows.append(
            {
                "scan": index,
                "subject": "" if scan.subject is None else scan.subject,
                "label": y[index],
                "n_frames": len(usable),
                "n_censored": np.count_nonzero(~usable),
                "dead": [scan.region_names[i] if scan.region_names else str(i) for i in dead],
                "n_dead": len(dead),
                "original": original,
            }
        )
    return pd.DataFrame(rows).eval("is_copy = scan != original")


def _same_signals(scan: Scan, scores: np.ndarray) -> bool:
    return scan.shape == scores.shape and np.allclose(standardize(scan.signals)[0], scores, atol=1e-2)


def _describe_covariate(name: Any, values: pd.Series, targets: np.ndarray) -> list[tuple]:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if is_categorical(values) or numbers.count() < values.count():
        categories = as_categories(values)
        commonest = sorted(categories.value_counts().index[:_MAX_CATEGORIES])
        masks = {f"{name}: {level}": categories == level for level in commonest}
        masks[f"{name}: others"] = values.notna() & ~categories.isin(commonest)
        rows = []
    else:
        masks = {}
        rows = [
            (f"{name}, mean ± SD", *numbers.groupby(targets).agg(lambda part: f"{part.mean():.3g} ± {part.std():.2g}"))
        ]
    masks[f"{name}: missing"] = values.isna()
    return rows + [(title, *mask.groupby(targets).sum()) for title, mask in masks.items() if mask.any()]


def _span(values: pd.Series) -> str:
    return f"{values.min():g}" if values.nunique() < 2 else f"{values.min():g} to {values.max():g}"
