"""Edges pooled into pairs of networks, or into regions' strengths, for the same tests as single edges."""

import numpy as np
import pandas as pd
from scipy import sparse

from skconn.inspection.edges import ENDS


def pool_edges(
    level: str, edges: pd.DataFrame, residuals: np.ndarray, regions: pd.DataFrame
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each pair of networks or each strength, and its residuals.

    A missing edge adds its expected residual, zero, so a dead region shifts no other region's strength.
    """
    links = edges.reset_index(drop=True).query("source_index != target_index")
    members = _network_pairs(links, regions) if level == "networks" else _strengths(links, regions)
    pools = members.groupby(list(members), observed=True, dropna=False)
    rows, codes = pools.size().rename("n_edges").reset_index(), pools.ngroup().to_numpy()
    shares = 1 / rows["n_edges"].to_numpy()[codes] if level == "networks" else np.ones(len(codes))
    pooling = sparse.csr_array((shares.astype(np.float32), (members.index, codes)), shape=(len(edges), len(rows)))
    known = ~np.isnan(residuals)
    return rows, np.where(known @ pooling > 0, np.where(known, residuals, 0) @ pooling, np.nan)


def _network_pairs(links: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    if "network" not in regions:
        raise ValueError('level="networks" needs each region\'s network. Pass networks, or use name_regions.')
    ends = regions["network"].cat.codes.to_numpy(int)[links[ENDS]]
    sources, targets = np.where(links[["directed"]], ends, np.sort(ends)).T
    names = regions["network"].cat.categories
    pairs = pd.DataFrame({"source": names[sources], "target": names[targets]}, links.index)
    return pairs.join(links.assign(source_index=sources, target_index=targets))


def _strengths(links: pd.DataFrame, regions: pd.DataFrame) -> pd.DataFrame:
    parts = []
    for end, direction in zip(ENDS, ["outgoing", "incoming"], strict=True):
        described = regions.iloc[links[end]].set_axis(links.index)
        part = {"region": described["name"], "direction": np.where(links["directed"], direction, "total")}
        part |= {"channel": links["channel"], "region_index": links[end], **described.filter(["network"])}
        parts.append(pd.DataFrame(part))
    return pd.concat(parts)
