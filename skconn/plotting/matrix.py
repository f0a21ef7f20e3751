"""A connectivity matrix, ordered by network."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.optimize import isotonic_regression

from skconn.inspection.edges import by_region, is_symmetric
from skconn.inspection.regions import carried, check_networks
from skconn.inspection.summaries import contrast_of, value_column
from skconn.plotting.inputs import as_matrix, channel_rows, mean_matrix, scatter_rows, to_graphs
from skconn.plotting.style import ALPHA, DIVERGING, axes_or_new, literal, with_contrast

_MAX_TICKS = 40
_MAX_NETWORK_TICKS = 30
# Up to this many entries of a large matrix are drawn larger than their cells, or circled.
_FEW_ENTRIES = 100
# Effects get the deepest colour only from this t on, so that noise stays pale.
_STRONG_T = 6


class MatrixDisplay:
    """A matrix with sources in rows and targets in columns, ordered by network.

    Parameters
    ----------
    matrix : array of shape (n_regions, n_regions)
        NaN is drawn grey.
    networks : array-like of shape (n_regions,), optional
        Each region's network. They label the axes, in a categorical's own order or else sorted.
    region_names : sequence of str, optional
        The labels where there are no networks. Of many regions, every few are named.
    label : str
        What the colours mean.
    regions : array-like of int, optional
        Show only these, each by name if they are few.
    marked : array of bool, of shape (n_regions, n_regions), optional
        Entries to circle, as those with a corrected p-value of at most 0.05 are.

    Attributes
    ----------
    order_ : ndarray of shape (n_regions,)
        The region in each row and column of the image.
    image_, colorbar_, ax_, figure_ : matplotlib artists

    See Also
    --------
    ConnectomeDisplay : The strongest edges on a brain.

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
        regions: ArrayLike | None = None,
        marked: ArrayLike | None = None,
    ) -> None:
        self.matrix = as_matrix(matrix)
        self.networks = networks
        self.region_names = region_names
        self.label = label
        self.regions = regions
        self.marked = marked
        self._missing = np.isnan(np.asarray(matrix, dtype=float))

    @classmethod
    def from_graphs(cls, graphs: ArrayLike, *, channel: int = 0, ax: Axes | None = None, **params: Any) -> Self:
        """Plot the mean of a transformer's matrices, or of one channel of its graphs. `params` are the class's."""
        graphs = to_graphs(graphs)
        defaults = {"label": "Mean weight", **{key: carried(graphs.scans, key) for key in ("region_names", "networks")}}
        return cls(mean_matrix(graphs, channel), **defaults | params).plot(ax)

    @classmethod
    def from_edges(
        cls, edges: pd.DataFrame, *, value: str | None = None, channel: int = 0, ax: Axes | None = None, **params: Any
    ) -> Self:
        """Plot a column of a table of edges or of pairs of networks. `params` are the class's.

        Some of a table's rows are shown among their own regions alone, unless `networks` is given. P-values are shown
        as their negative logarithm, with the effect's sign.
        """
        rows = channel_rows(edges, channel)
        if rows.empty:
            raise ValueError("The table has no rows to draw.")
        names = by_region(edges)
        n_regions = max(
            names.index.max() + 1, np.size(params.get("networks", ())), len(params.get("region_names") or ())
        )
        value = value_column(edges, value)
        values, label, vmax = rows[value], value.replace("_", " ").capitalize(), None
        if value in ("p_value", "p_corrected"):
            values = -np.log10(values) * np.sign(rows["statistic"])
            label = f"Signed −log₁₀ of {'corrected ' * (value == 'p_corrected')}p"
            vmax = max(values.abs().fillna(0).max(), -2 * np.log10(ALPHA))
        elif value == "effect_size" and (t := rows["statistic"].abs().max()) > 0:
            vmax = values.abs().max() * max(_STRONG_T / t, 1)
        defaults = {
            "label": with_contrast(label, contrast_of(rows)),
            "region_names": names.reindex(range(n_regions), fill_value="").tolist(),
        }
        if "p_corrected" in rows and not (is_significant := rows["p_corrected"] <= ALPHA).all():
            defaults["marked"] = scatter_rows(rows, is_significant, n_regions)
        if params.get("networks") is None:
            params.pop("networks", None)
            defaults["regions"] = by_region(rows).index.to_numpy()
            if "source_network" in rows:
                defaults["networks"] = by_region(edges, "_network").reindex(range(n_regions))
        return cls(scatter_rows(rows, values.astype(float), n_regions), **defaults | params).plot(ax, vmax=vmax)

    def plot(self, ax: Axes | None = None, *, vmax: float | None = None) -> Self:
        """Draw the matrix. Colours end at `vmax`; by default, a few extreme weights do not wash out the others."""
        self.ax_ = ax = axes_or_new(ax, 7.5, 6.5)
        self.figure_ = ax.figure
        self.order_, ticks, labels = self._arrange()
        if vmax is None:
            magnitudes = np.abs(self.matrix[(self.matrix != 0) & ~np.eye(len(self.matrix), dtype=bool)])
            vmax = min(magnitudes.max(), 2 * np.quantile(magnitudes, 0.9, method="higher")) if magnitudes.size else 1.0

        cells = np.ix_(self.order_, self.order_)
        ordered = np.where(self._missing, np.nan, self.matrix)[cells]
        colors: dict = {"cmap": colormaps[DIVERGING].with_extremes(bad="0.8"), "vmin": -vmax, "vmax": vmax}
        self.image_ = ax.imshow(ordered, interpolation="none", **colors)
        rows, columns = self.matrix[cells].nonzero()
        if len(ordered) > _MAX_TICKS and len(rows) <= _FEW_ENTRIES:
            ax.scatter(columns, rows, c=ordered[rows, columns], s=40, marker="s", ec="0.3", lw=0.4, zorder=3, **colors)
        if self.marked is not None:
            rows, columns = np.asarray(self.marked)[cells].nonzero()
            size = 50 if len(rows) <= _FEW_ENTRIES else min(50, (300 / len(ordered)) ** 2)
            ax.scatter(columns, rows, s=size, fc="none", ec="black", lw=min(size / 20, 0.9), zorder=4, clip_on=False)
            ax.set_title(
                f"{'Circles mark' if len(rows) else 'None has'} corrected p ≤ {ALPHA}", size="small", loc="right"
            )
        extend = "both" if np.abs(self.matrix[cells]).max() > vmax else "neither"
        self.colorbar_ = ax.figure.colorbar(self.image_, ax=ax, label=self.label, shrink=0.7, extend=extend)
        size_of_text = "small" if len(ticks) <= _MAX_NETWORK_TICKS else "x-small"
        ax.set_xticks(ticks, literal(labels), rotation=90, fontsize=size_of_text)
        ax.set_yticks(ticks, literal(labels), fontsize=size_of_text)
        if not is_symmetric([self.matrix]):
            ax.set(xlabel="Target", ylabel="Source")
        return self

    def _arrange(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the regions in the order shown, and the ticks' places and labels."""
        n_regions = len(self.matrix)
        order = np.arange(n_regions) if self.regions is None else np.asarray(self.regions)
        if self.networks is not None:
            networks = check_networks(self.networks, n_regions)[order].remove_unused_categories()
            order, sizes = order[np.argsort(networks.codes, kind="stable")], np.bincount(networks.codes)
            for end in np.cumsum(sizes[:-1]) - 0.5:
                self.ax_.axhline(end, color="0.3", linewidth=0.5)
                self.ax_.axvline(end, color="0.3", linewidth=0.5)
            if self.regions is None or len(order) > _MAX_TICKS:
                return order, self._place_networks(sizes), networks.categories.to_numpy()
        names = np.arange(n_regions) if self.region_names is None else np.array(list(self.region_names))
        if len(names) != n_regions:
            raise ValueError(f"Got {len(names)} region names for {n_regions} regions.")
        ticks = np.arange(0, len(order), -(-len(order) // _MAX_TICKS))
        return order, ticks, names[order[ticks]]

    def _place_networks(self, sizes: np.ndarray) -> np.ndarray:
        centres, last = np.cumsum(sizes) - 0.5 - sizes / 2, sizes.sum() - 1
        # The nearest places that keep small networks' names apart, each joined to its block in place of a tick.
        gaps = np.arange(len(sizes)) * last / max(_MAX_NETWORK_TICKS, len(sizes))
        places = gaps + isotonic_regression(centres - gaps).x.clip(0, last - gaps[-1])
        style: dict = {"color": "black", "linewidth": 0.8, "clip_on": False, "scalex": False, "scaley": False}
        self.ax_.plot([centres, places], [0, -0.02], transform=self.ax_.get_xaxis_transform(), **style)
        self.ax_.plot([0, -0.02], [centres, places], transform=self.ax_.get_yaxis_transform(), **style)
        self.ax_.tick_params(length=0, pad=10)
        return places
