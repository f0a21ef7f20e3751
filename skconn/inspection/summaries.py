"""Edge tables summed up by region and by network."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skconn.inspection.edges import both_ways, named_regions
from skconn.inspection.networks import check_networks


def summarize_regions(edges: pd.DataFrame, *, value: str | None = None) -> pd.DataFrame:
    """Sum the edges that leave and that reach each region.

    Parameters
    ----------
    edges : DataFrame
        From `compare_groups` or `edge_importance`, or some of its rows, for one group.
    value : str, optional
        The column to sum. By default ``importance``, or else the magnitude of ``effect_size``.

    Returns
    -------
    regions : DataFrame
        ``region``, ``outgoing``, ``incoming`` and ``total``, the largest total first, indexed by column number.
        An undirected edge counts half each way.
    """
    edges = both_ways(edges)
    values = _strengths(edges, value) * np.where(edges["directed"], 1, 0.5)
    sums = {
        "outgoing": values.groupby(edges["source_index"]).sum(),
        "incoming": values.groupby(edges["target_index"]).sum(),
    }
    table = pd.DataFrame({"region": named_regions(edges), **sums}).fillna(0)
    table["total"] = table["outgoing"] + table["incoming"]
    return table.sort_values("total", ascending=False).rename_axis(None)


def summarize_networks(edges: pd.DataFrame, networks: ArrayLike, *, value: str | None = None) -> pd.DataFrame:
    """Average the edges from each network to each other, so that large networks have no advantage.

    Parameters
    ----------
    edges : DataFrame
        From `compare_groups` or `edge_importance`, or some of its rows, for one group.
    networks : array-like of shape (n_regions,)
        Each region's network, in column order: from `assign_networks`, or any labels.
    value : str, optional
        The column to average. By default ``importance``, or else the magnitude of ``effect_size``.

    Returns
    -------
    means : DataFrame
        Source networks in rows and target networks in columns; NaN where `edges` joins none.
    """
    edges = both_ways(edges)
    return _strengths(edges, value).groupby(list(_networks_at_ends(edges, networks)), observed=False).mean().unstack()


def correlate_with_networks(edges: pd.DataFrame, networks: ArrayLike, *, value: str | None = None) -> pd.DataFrame:
    """Tell how far each channel's group difference lies within each network.

    Parameters
    ----------
    edges : DataFrame
        From `compare_groups` or `edge_importance`, for one group.
    networks : array-like of shape (n_regions,)
        Each region's network, in column order.
    value : str, optional
        The column to correlate. By default ``importance``, or else the magnitude of ``effect_size``.

    Returns
    -------
    correlations : DataFrame
        A row a channel and a column a network: Pearson's r, over the channel's edges, between the value and having
        both ends in that network. It describes and does not test. It is zero where either does not vary.
    """
    edges = both_ways(edges)
    sources, targets = _networks_at_ends(edges, networks)
    within = pd.get_dummies(sources.where(sources == targets), dtype=float)
    values = _strengths(edges, value)
    with np.errstate(invalid="ignore", divide="ignore"):
        rows = {channel: part.corrwith(values) for channel, part in within.groupby(edges["channel"])}
    return pd.DataFrame(rows).T.fillna(0).rename_axis(index="channel", columns="network")


def _strengths(edges: pd.DataFrame, value: str | None) -> pd.Series:
    if value is not None:
        return edges[value]
    return edges["importance"] if "importance" in edges else edges["effect_size"].abs()


def _networks_at_ends(edges: pd.DataFrame, networks: ArrayLike) -> tuple[pd.Series, pd.Series]:
    # Selected rows may omit the last regions, so only too few networks are surely wrong.
    n_regions = max(edges[["source_index", "target_index"]].to_numpy().max(initial=0) + 1, np.size(networks))
    checked = check_networks(networks, n_regions)
    return pd.Series(checked[edges["source_index"]], name="source"), pd.Series(
        checked[edges["target_index"]], name="target"
    )
