"""The form that every prior takes."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd


def region_index(region_names: Iterable[Hashable]) -> pd.Index:
    """Return the names as an index, if each stands for one region."""
    if isinstance(region_names, str):
        raise TypeError(f"region_names must be a list of names; got the text {region_names!r}.")
    regions = pd.Index(list(region_names))
    if regions.has_duplicates:
        raise ValueError(f"The region name {regions[regions.duplicated()][0]!r} is repeated. Give each its own.")
    if regions.empty:
        raise ValueError("A prior needs at least one region; got none.")
    return regions


def prior_from_pairs(regions: pd.Index, pairs: Iterable[tuple[Hashable, Hashable]]) -> pd.DataFrame:
    """Affiliate each pair both ways, and each region with itself."""
    affiliated = np.eye(len(regions))
    for first, second in pairs:
        affiliated[regions.get_loc(first), regions.get_loc(second)] = 1
    return pd.DataFrame(np.maximum(affiliated, affiliated.T), regions, regions)
