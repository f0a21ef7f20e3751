"""A prior from membership of networks."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from skconn.priors.table import region_index


def prior_from_networks(
    networks: Mapping[str, Hashable] | pd.Series | Sequence[Hashable], region_names: Sequence[str] | None = None
) -> pd.DataFrame:
    """Affiliate the regions that belong to the same network.

    Parameters
    ----------
    networks : mapping, Series or sequence
        Each region's network, by region name or in the regions' order. None, NaN and ``""`` mean no network.
    region_names : sequence of str, optional
        The regions' names, in the order of `networks`. By default its keys, or else the regions' indices.

    Returns
    -------
    DataFrame of shape (n_regions, n_regions)

    See Also
    --------
    skconn.inspection.assign_networks : Each region's network, from its position.

    Examples
    --------
    >>> prior_from_networks({"V1": "visual", "V2": "visual", "M1": "motor"})
         V1   V2   M1
    V1  1.0  1.0  0.0
    V2  1.0  1.0  0.0
    M1  0.0  0.0  1.0
    """
    membership = pd.Series(networks, dtype=object)
    regions = region_index(membership.index if region_names is None else region_names)
    if len(regions) != len(membership):
        raise ValueError(f"Got {len(regions)} region names for {len(membership)} networks. Give one network a region.")
    if set(regions) == set(membership.index):
        membership = membership.loc[regions]
    codes, _ = pd.factorize(membership.mask(membership == ""))
    affiliated = (codes[:, np.newaxis] == codes) & (codes >= 0)
    return pd.DataFrame(np.maximum(affiliated, np.eye(len(regions))), regions, regions)
