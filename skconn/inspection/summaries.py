"""Edge tables summed up by region and by network.

Effects keep their signs, so that noise cancels, and edges that no graph has do not count.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skconn.inspection.edges import ENDS, both_ways, by_region
from skconn.inspection.regions import check_networks


def summarize_regions(edges: pd.DataFrame, *, value: str | None = None) -> pd.DataFrame:
    """Sum the edges that leave and that reach each region.

    Parameters
    ----------
    edges : DataFrame
        From `compare_groups`, `associate_edges` or `edge_importance`, or some of its rows, for one group.
    value : str, optional
        The column to sum. By default ``importance``, or else ``effect_size``.

    Returns
    -------
    regions : DataFrame
        ``region``, ``outgoing``, ``incoming``, ``total`` and ``contrast``, indexed by column number. The largest total
        comes first; for signed effects, the largest in magnitude. An undirected edge counts half each way.

    See Also
    --------
    compare_groups : With ``level="regions"``, a test of these sums.
    """
    edges = both_ways(edges)
    values = _values(edges, value) * np.where(edges["directed"], 1, 0.5)
    sums = {
        "outgoing": values.groupby(edges["source_index"]).sum(),
        "incoming": values.groupby(edges["target_index"]).sum(),
    }
    table = pd.DataFrame({"region": by_region(edges), **sums}).fillna(0)
    table = table.assign(total=table["outgoing"] + table["incoming"], contrast=contrast_of(edges))
    key = None if value_column(edges, value) == "importance" else abs
    return table.sort_values("total", ascending=False, key=key).rename_axis(None)


def summarize_networks(
    edges: pd.DataFrame, networks: ArrayLike | None = None, *, value: str | None = None
) -> pd.DataFrame:
    """Average the edges from each network to each other, so that large or dense networks have no advantage.

    Parameters
    ----------
    edges : DataFrame
        From `compare_groups`, `associate_edges` or `edge_importance`, or some of its rows, for one group.
    networks : array-like of shape (n_regions,), optional
        Each region's network, in column order. By default, those in the table.
    value : str, optional
        The column to average. By default ``importance``, or else ``effect_size``.

    Returns
    -------
    means : DataFrame
        Source networks in rows and target networks in columns; NaN where no edge joins them. ``attrs["contrast"]``
        names the contrast.

    See Also
    --------
    compare_groups : With ``level="networks"``, a test of each pair.
    """
    edges = both_ways(edges)
    means = _values(edges, value).groupby(_networks_at_ends(edges, networks), observed=False).mean().unstack()
    means.attrs["contrast"] = contrast_of(edges)
    return means


def correlate_with_networks(
    edges: pd.DataFrame, networks: ArrayLike | None = None, *, value: str | None = None
) -> pd.DataFrame:
    """Tell how far each channel's group difference lies within each network.

    Parameters
    ----------
    edges : DataFrame
        From `compare_groups`, `associate_edges` or `edge_importance`, for one group.
    networks : array-like of shape (n_regions,), optional
        Each region's network, in column order. By default, those in the table.
    value : str, optional
        The column to correlate. By default ``importance``, or else ``effect_size``.

    Returns
    -------
    correlations : DataFrame
        A row a channel and a column a network: Pearson's r, over the channel's edges, between the value and having
        both ends in that network. It describes and does not test. It is zero where either does not vary.
        ``attrs["contrast"]`` names the contrast.

    See Also
    --------
    skconn.plotting.ChannelNetworkDisplay : The same as a figure.
    """
    edges = both_ways(edges)
    sources, targets = _networks_at_ends(edges, networks)
    within = pd.get_dummies(sources.where(sources == targets), dtype=float)
    values = _values(edges, value)
    with np.errstate(invalid="ignore", divide="ignore"):
        rows = {channel: part.corrwith(values, min_periods=2) for channel, part in within.groupby(edges["channel"])}
    correlations = pd.DataFrame(rows).T.fillna(0).rename_axis(index="channel", columns="network")
    correlations.attrs["contrast"] = contrast_of(edges)
    return correlations


def contrast_of(edges: pd.DataFrame) -> str | None:
    """Return the contrast of one group's table, if it has rows that name one."""
    return next(iter(edges.get("contrast", ())), None)


def _networks_at_ends(edges: pd.DataFrame, networks: ArrayLike | None) -> list[pd.Series]:
    """Return the networks of the edges' sources, and of their targets."""
    if networks is None:
        if "source_network" not in edges:
            raise ValueError("The table has no networks. Pass one for each region, or use name_regions on the scans.")
        return [edges[f"{end}_network"].astype("category").rename(end) for end in ("source", "target")]
    # Selected rows may omit the last regions, so only too few networks are surely wrong.
    checked = check_networks(networks, max(edges[ENDS].to_numpy().max(initial=0) + 1, np.size(networks)))
    return [pd.Series(checked[edges[f"{end}_index"]], name=end) for end in ("source", "target")]


def value_column(edges: pd.DataFrame, value: str | None) -> str:
    """Return `value`, or else the column that holds a table's effects."""
    return value or ("importance" if "importance" in edges else "effect_size")


def _values(edges: pd.DataFrame, value: str | None) -> pd.Series:
    """Return a column, with NaN for the edges that never vary."""
    measures = edges.filter(["statistic", "importance", "slope"])
    return edges[value_column(edges, value)].mask((measures == 0).all(axis=1) & (measures.shape[1] > 0))
