"""How edge weights are distributed."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from skconn.plotting.style import as_matrices, axes_or_new, color, dashes, literal, open_frame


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
        stacks = {name: as_matrices(stack, channel) for name, stack in named.items()}
        weights = {name: stack[:, ~np.eye(stack.shape[1], dtype=bool)].ravel() for name, stack in stacks.items()}
        return cls(weights).plot(ax)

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
