"""How edge weights, and their correlations with motion, are distributed."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skconn.data.graphs import Graphs
from skconn.plotting.inputs import to_graphs
from skconn.plotting.style import GREY, axes_or_new, color, dashes, literal, open_frame


class WeightDistributionDisplay:
    """Histograms of the edge weights of several methods or groups.

    Parameters
    ----------
    weights : dict
        A 1-D array of weights for each name.

    Attributes
    ----------
    steps_ : list of StepPatch
    ax_, figure_ : matplotlib artists

    See Also
    --------
    MatrixDisplay : Where the weights lie.

    Examples
    --------
    >>> dense = np.random.default_rng(0).normal(size=(10, 8, 8))
    >>> display = WeightDistributionDisplay.from_graphs({"dense": dense, "sparse": dense * (abs(dense) > 1.5)})
    >>> display.weights["dense"].shape
    (560,)
    """

    def __init__(self, weights: Mapping[Any, np.ndarray]) -> None:
        self.weights = weights

    @classmethod
    def from_graphs(
        cls, graphs: Mapping[Any, ArrayLike] | ArrayLike, *, channel: int = 0, ax: Axes | None = None
    ) -> Self:
        """Plot the off-diagonal weights of a stack of graphs, or of each in a dict by name."""
        named = graphs if isinstance(graphs, Mapping) else {"Edges": graphs}
        return cls({name: _weights(to_graphs(stack), channel) for name, stack in named.items()}).plot(ax)

    def plot(self, ax: Axes | None = None, *, n_bins: int = 81, log: bool = True) -> Self:
        """Draw the histograms. A logarithmic axis keeps a sparse graph's edges visible beside its zeros."""
        self.ax_ = ax = axes_or_new(ax, 6.5, 4)
        self.figure_ = ax.figure
        limit = max(np.nanmax(np.abs(values)) for values in self.weights.values()) or 1.0
        self.steps_, labels = [], []
        for index, (name, values) in enumerate(self.weights.items()):
            density, bins = np.histogram(values, n_bins, range=(-limit, limit), density=True)
            self.steps_.append(ax.stairs(density, bins, color=color(index), linestyle=dashes(index), linewidth=1.5))
            labels.append(f"{name} ({np.mean(values == 0):.1%} zeros)")
        ax.set(xlabel="Edge weight", ylabel="Density", yscale="log" if log else "linear")
        ax.legend(self.steps_, literal(labels), frameon=False, fontsize="small")
        open_frame(ax)
        return self


class MotionDisplay:
    """Histograms of the edges' correlations with head motion, such as before and after confounds are removed.

    Parameters
    ----------
    results : dict
        A result of `skconn.inspection.qc_fc` for each name.

    Attributes
    ----------
    steps_ : list of StepPatch
    ax_, figure_ : matplotlib artists

    See Also
    --------
    skconn.inspection.qc_fc : The correlations.
    """

    def __init__(self, results: Mapping[Any, Any]) -> None:
        self.results = results

    def plot(self, ax: Axes | None = None, *, n_bins: int = 41) -> Self:
        """Draw the histograms, with each one's summary in the legend."""
        correlations = {name: result.correlations for name, result in self.results.items()}
        display = WeightDistributionDisplay(correlations).plot(ax, n_bins=n_bins, log=False)
        self.steps_, self.ax_, self.figure_ = display.steps_, display.ax_, display.figure_
        labels = [
            f"{name}: median |r| {result.median:.2f}, {result.share_significant:.0%} of edges at p < 0.05"
            for name, result in self.results.items()
        ]
        self.ax_.legend(
            self.steps_, literal(labels), frameon=False, fontsize="small", loc="lower left", bbox_to_anchor=(0, 1)
        )
        self.ax_.axvline(0, color=GREY, linewidth=0.8)
        self.ax_.set_xlabel("Correlation of an edge with head motion")
        return self


def _weights(graphs: Graphs, channel: int) -> np.ndarray:
    """Return all entries off the diagonal, but those of dead regions."""
    block, live = graphs.blocks[graphs.channels[channel]], graphs.live
    counts = live[:, :, np.newaxis] & live[:, np.newaxis] & ~np.eye(live.shape[1], dtype=bool)
    return block.layout.unpack(block.values)[counts]
