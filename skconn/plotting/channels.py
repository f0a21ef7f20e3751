"""Group differences by channel and network."""

from typing import Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skconn.inspection.summaries import correlate_with_networks
from skconn.plotting.style import DIVERGING, axes_or_new, literal, with_contrast

# Edges vary together, so chance alone gives correlations of 0.1 or 0.2. On a scale this wide they stay pale.
_SMALLEST_LIMIT = 0.6


class ChannelNetworkDisplay:
    """A heat map of how far each channel's group difference lies within each network.

    Parameters
    ----------
    correlations : DataFrame
        From `correlate_with_networks`: a row a channel and a column a network.

    Attributes
    ----------
    image_, colorbar_, ax_, figure_ : matplotlib artists

    See Also
    --------
    MatrixDisplay.from_edges : One channel's differences, by edge or by pair of networks.
    """

    def __init__(self, correlations: pd.DataFrame) -> None:
        self.correlations = correlations

    @classmethod
    def from_edges(
        cls, edges: pd.DataFrame, networks: ArrayLike | None = None, *, value: str | None = None, ax: Axes | None = None
    ) -> Self:
        """Plot `correlate_with_networks` of a table from `compare_groups` or `edge_importance`."""
        return cls(correlate_with_networks(edges, networks, value=value)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the heat map, with each correlation in its cell."""
        values = self.correlations.to_numpy(float)
        n_channels, n_networks = values.shape
        self.ax_ = ax = axes_or_new(ax, 2.5 + 0.6 * n_networks, 2.5 + 0.25 * n_channels)
        self.figure_ = ax.figure
        limit = max(np.abs(values).max(), _SMALLEST_LIMIT)
        self.image_ = ax.imshow(values, cmap=DIVERGING, vmin=-limit, vmax=limit, aspect="auto")
        label = with_contrast("Correlation\n", self.correlations.attrs.get("contrast")).strip()
        self.colorbar_ = ax.figure.colorbar(self.image_, ax=ax, label=label)
        for (row, column), value in np.ndenumerate(values):
            shade = "white" if abs(value) > 0.6 * limit else "black"
            ax.text(column, row, f"{value:z.2f}", ha="center", va="center", color=shade, fontsize="small")
        ax.set_xticks(
            range(n_networks), literal(self.correlations.columns), rotation=45, ha="right", rotation_mode="anchor"
        )
        ax.set_yticks(range(n_channels), literal(self.correlations.index))
        ax.set_ylabel("Channel")
        return self
