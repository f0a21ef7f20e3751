"""A connectivity matrix, ordered by network."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from skconn.inspection.edges import both_ways, is_symmetric, named_regions
from skconn.inspection.networks import check_networks
from skconn.plotting.style import DIVERGING, as_matrices, as_matrix, axes_or_new, literal

_MAX_TICKS = 30


class MatrixDisplay:
    """A matrix with sources in rows and targets in columns, ordered by network.

    Parameters
    ----------
    matrix : array of shape (n_regions, n_regions)
    networks : array-like of shape (n_regions,), optional
        Each region's network. They label the axes, in a categorical's own order or else sorted.
    region_names : sequence of str, optional
        The labels where there are no networks. Of many regions, every few are named.
    label : str
        What the colours mean.

    Attributes
    ----------
    order_ : ndarray of shape (n_regions,)
        The region in each row and column of the image.
    image_, colorbar_, ax_, figure_ : matplotlib artists

    Examples
    --------
    >>> MatrixDisplay(np.eye(4, k=1), networks=["Visual", "Default", "Visual", "Default"]).plot().order_
    array([1, 3, 0, 2])
    """

    def __init__(
        self,
        matrix: ArrayLike,
        *,
        networks: ArrayLike | None = None,
        region_names: Sequence[str] | None = None,
        label: str = "Weight",
    ) -> None:
        self.matrix = as_matrix(matrix)
        self.networks = networks
        self.region_names = region_names
        self.label = label

    @classmethod
    def from_graphs(cls, graphs: ArrayLike, *, channel: int = 0, ax: Axes | None = None, **params: Any) -> Self:
        """Plot the mean of a transformer's matrices, or of one channel of its graphs. `params` are the class's."""
        return cls(as_matrices(graphs, channel).mean(axis=0), **{"label": "Mean weight", **params}).plot(ax)

    @classmethod
    def from_edges(
        cls, edges: pd.DataFrame, *, value: str = "effect_size", channel: int = 0, ax: Axes | None = None, **params: Any
    ) -> Self:
        """Plot a column of the table from `compare_groups` or `edge_importance`. `params` are the class's."""
        edges = both_ways(edges)
        shown = edges[edges["channel"] == channel]
        if shown.empty:
            raise ValueError(f"The table has no edges of channel {channel}; it has {np.unique(edges['channel'])}.")
        names = named_regions(edges)
        n_regions = max(names.index.max() + 1, np.size(params.get("networks", ())))
        matrix = np.zeros((n_regions, n_regions))
        matrix[shown["source_index"], shown["target_index"]] = shown[value]
        defaults = {
            "label": value.replace("_", " ").capitalize(),
            "region_names": names.reindex(range(n_regions), fill_value="").tolist(),
        }
        return cls(matrix, **defaults | params).plot(ax)

    def plot(self, ax: Axes | None = None, *, vmax: float | None = None) -> Self:
        """Draw the matrix. Colours end at `vmax`; by default, a few extreme weights do not wash out the others."""
        self.ax_ = ax = axes_or_new(ax, 7.5, 6.5)
        self.figure_ = ax.figure
        if self.networks is None:
            self.order_, ticks, labels = self._by_region()
        else:
            self.order_, ticks, labels = self._by_network(check_networks(self.networks, len(self.matrix)))
        if vmax is None:
            magnitudes = np.abs(self.matrix[(self.matrix != 0) & ~np.eye(len(self.matrix), dtype=bool)])
            vmax = min(magnitudes.max(), 2 * np.quantile(magnitudes, 0.9, method="higher")) if magnitudes.size else 1.0

        ordered = self.matrix[np.ix_(self.order_, self.order_)]
        self.image_ = ax.imshow(ordered, cmap=DIVERGING, vmin=-vmax, vmax=vmax, interpolation="none")
        extend = "both" if np.abs(ordered).max() > vmax else "neither"
        self.colorbar_ = ax.figure.colorbar(self.image_, ax=ax, label=self.label, shrink=0.7, extend=extend)
        ax.set_xticks(ticks, literal(labels), rotation=90, fontsize="small")
        ax.set_yticks(ticks, literal(labels), fontsize="small")
        if not is_symmetric([self.matrix]):
            ax.set(xlabel="Target", ylabel="Source")
        return self

    def _by_region(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        order = np.arange(len(self.matrix))
        names = order if self.region_names is None else np.array(list(self.region_names))
        if len(names) != len(order):
            raise ValueError(f"Got {len(names)} region names for {len(order)} regions.")
        ticks = order[:: -(-len(order) // _MAX_TICKS)]
        return order, ticks, names[ticks]

    def _by_network(self, networks: pd.Categorical) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sizes = np.bincount(networks.codes)
        ends = np.cumsum(sizes) - 0.5
        for end in ends[:-1]:
            self.ax_.axhline(end, color="0.3", linewidth=0.5)
            self.ax_.axvline(end, color="0.3", linewidth=0.5)
        centres, last = ends - sizes / 2, len(networks) - 1
        # The nearest places that keep small networks' names apart, each joined to its block in place of a tick.
        gaps = np.arange(len(sizes)) * last / max(_MAX_TICKS, len(sizes))
        places = gaps + isotonic_regression(centres - gaps).x.clip(0, last - gaps[-1])
        style: dict = {"color": "black", "linewidth": 0.8, "clip_on": False, "scalex": False, "scaley": False}
        self.ax_.plot([centres, places], [0, -0.02], transform=self.ax_.get_xaxis_transform(), **style)
        self.ax_.plot([0, -0.02], [centres, places], transform=self.ax_.get_yaxis_transform(), **style)
        self.ax_.tick_params(length=0, pad=10)
        return np.argsort(networks.codes, kind="stable"), places, networks.categories.to_numpy()
