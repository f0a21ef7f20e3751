"""The strongest edges on a glass brain."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from numpy.typing import ArrayLike

from skconn._utils.extras import needs_extra
from skconn.data.targets import check_labels
from skconn.inspection.edges import is_symmetric
from skconn.inspection.networks import check_networks
from skconn.plotting.style import COLORS, GREY, as_matrices, as_matrix, axes_or_new, color, dashes, literal, marker

# nilearn's direction, the MNI axes that run right and up, and the letters at the left and right.
_VIEWS = {"axial": ("z", [0, 1], "LR"), "sagittal": ("x", [1, 2], "PA"), "coronal": ("y", [0, 2], "LR")}
_LEGEND_HEIGHT = 0.14


class ConnectomeDisplay:
    """The strongest edges on a glass brain, as arrows from source to target.

    Width shows strength, and negative edges are dashed. A symmetric matrix gets lines without heads. Given networks,
    an edge within one takes its colour and the others are grey.

    Parameters
    ----------
    matrix : array of shape (n_regions, n_regions)
        Entry ``[i, j]`` means that i drives j.
    positions : array of shape (n_regions, 3)
        Region centres in MNI millimetres.
    networks : array-like of shape (n_regions,), optional
    n_edges : int
        How many edges to draw, by magnitude.

    Attributes
    ----------
    edges_ : ndarray of shape (n_drawn, 2)
        Source and target of each edge, the strongest last.
    arrows_ : dict
        For each view, a patch for each of ``edges_``.
    view_axes_ : dict
        For each view, its axis, in MNI millimetres.
    legend_, ax_, figure_ : matplotlib artists

    Examples
    --------
    >>> ConnectomeDisplay([[0, 0.5], [0, 0]], [[-40, -20, 50], [30, 40, 10]]).plot().edges_
    array([[0, 1]])
    """

    def __init__(
        self, matrix: ArrayLike, positions: ArrayLike, *, networks: ArrayLike | None = None, n_edges: int = 100
    ) -> None:
        self.matrix = as_matrix(matrix)
        self.positions = np.asarray(positions, dtype=float)
        self.networks = networks
        self.n_edges = n_edges
        if self.positions.shape != (len(self.matrix), 3):
            raise ValueError(f"positions must be of shape ({len(self.matrix)}, 3); got {self.positions.shape}.")

    @classmethod
    def from_groups(
        cls,
        graphs: ArrayLike,
        y: ArrayLike,
        positions: ArrayLike,
        *,
        channel: int = 0,
        ax: Sequence[Axes] | None = None,
        **params: Any,
    ) -> dict[Any, Self]:
        """Plot each group's mean graph with widths on one scale, and return the displays by label.

        `ax` holds an axis a group, in sorted order, and `params` are the class's.
        """
        matrices = as_matrices(graphs, channel)
        labels = check_labels(y, len(matrices))
        classes = labels.classes.tolist()
        axes = plt.subplots(len(classes), figsize=(9, 5 * len(classes)), layout="constrained")[1] if ax is None else ax
        if len(axes) != len(classes):
            raise ValueError(f"Got {len(axes)} axes for {len(classes)} groups. Give one axis a group.")
        displays = [cls(matrices[labels.codes == k].mean(axis=0), positions, **params) for k in range(len(classes))]
        vmax = max(display._magnitudes().max() for display in displays)
        for display, axis, title in zip(displays, axes, literal(classes), strict=True):
            display.plot(axis, vmax=vmax).ax_.set_title(title)
        return dict(zip(classes, displays, strict=True))

    def plot(
        self, ax: Axes | None = None, *, views: Sequence[str] = ("sagittal", "axial"), vmax: float | None = None
    ) -> Self:
        """Draw "sagittal", "axial" or "coronal" views side by side. A weight of `vmax` gets the widest arrow."""
        if not views or not set(views) <= set(_VIEWS):
            raise ValueError(f"views must be a list of some of {list(_VIEWS)}; got {views!r}.")
        self.ax_ = ax = axes_or_new(ax, 4.5 * len(views), 5)
        self.figure_ = ax.figure
        ax.set_axis_off()
        magnitudes = self._magnitudes()
        strongest = np.argsort(-magnitudes, axis=None, kind="stable")[: min(self.n_edges, np.count_nonzero(magnitudes))]
        self.edges_ = np.column_stack(np.unravel_index(strongest[::-1], magnitudes.shape))
        n_regions = len(magnitudes)
        networks = check_networks(np.zeros(n_regions) if self.networks is None else self.networks, n_regions)
        styles = [self._edge_style(i, j, networks.codes, vmax or magnitudes.max()) for i, j in self.edges_]
        arrowstyle = "-" if is_symmetric([self.matrix]) else "-|>"

        self.view_axes_, self.arrows_ = {}, {}
        for index, view in enumerate(views):
            inset = ax.inset_axes((index / len(views), _LEGEND_HEIGHT, 1 / len(views), 1 - _LEGEND_HEIGHT))
            points = self.positions[:, _VIEWS[view][1]]
            _draw_outline(inset, view)
            self._draw_nodes(inset, points, networks.codes)
            arrows = [
                FancyArrowPatch(points[i], points[j], arrowstyle=arrowstyle, **style)
                for (i, j), style in zip(self.edges_, styles, strict=True)
            ]
            self.view_axes_[view], self.arrows_[view] = inset, [inset.add_patch(arrow) for arrow in arrows]
        self._draw_legend(literal(networks.categories))
        return self

    def _magnitudes(self) -> np.ndarray:
        upper = np.triu(np.abs(self.matrix), 1)
        return upper if is_symmetric([self.matrix]) else upper + np.tril(np.abs(self.matrix), -1)

    def _edge_style(self, source: int, target: int, networks: np.ndarray, vmax: float) -> dict[str, Any]:
        weight = self.matrix[source, target]
        if self.networks is None:
            shade = _sign_color(weight)
        else:
            shade = color(networks[source]) if networks[source] == networks[target] else GREY
        return {
            "color": shade,
            "linewidth": 0.3 + 1.9 * min(abs(weight) / vmax, 1),
            "linestyle": "-" if weight > 0 else (0, (3, 1.5)),
            "mutation_scale": 11,
            "shrinkA": 1,
            "shrinkB": 1,
            "connectionstyle": "arc3,rad=0.12",  # Keeps the two directions of a pair apart.
            "zorder": 4,
        }

    def _draw_nodes(self, ax: Axes, points: np.ndarray, networks: np.ndarray) -> None:
        sizes = np.where(np.isin(range(len(points)), self.edges_), 18, 4)
        for k in range(networks.max() + 1):
            shade, members = "0.3" if self.networks is None else color(k), networks == k
            x, y = points[members].T
            ax.scatter(x, y, s=sizes[members], c=shade, marker=marker(k), ec="0.3", lw=0.3, zorder=3)

    def _draw_legend(self, networks: list[str]) -> None:
        signed = self.networks is None
        handles = [
            Line2D([], [], color=_sign_color(sign) if signed else GREY, linestyle=style, label=name)
            for name, sign, style in [("Positive", 1, dashes(0)), ("Negative", -1, dashes(1))]
        ]
        if not signed:
            handles += [Line2D([], [], color=color(k), marker=marker(k), label=name) for k, name in enumerate(networks)]
        labels = [str(handle.get_label()) for handle in handles]
        self.legend_ = self.ax_.legend(
            handles,
            labels,
            loc="upper center",
            bbox_to_anchor=(0.5, _LEGEND_HEIGHT),
            ncols=5,
            frameon=False,
            fontsize="small",
        )


def _sign_color(weight: float) -> str:
    return COLORS[1] if weight > 0 else COLORS[0]


def _draw_outline(ax: Axes, view: str) -> None:
    with needs_extra("plot"):
        from nilearn.plotting.glass_brain import plot_brain_schematics
    direction, _, sides = _VIEWS[view]
    left, right, bottom, top = plot_brain_schematics(ax, direction, alpha=0.3)
    ax.set(xlim=(left - 10, right + 10), ylim=(bottom - 2, top + 2), aspect="equal")
    ax.set_axis_off()
    for x, side in zip((0.04, 0.96), sides, strict=True):
        ax.text(x, 0.9, side, transform=ax.transAxes, ha="center", color="0.3")
