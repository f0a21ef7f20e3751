"""The strongest edges on a glass brain."""

from collections.abc import Sequence
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import FancyArrowPatch
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from skconn._utils.extras import needs_extra
from skconn.data.targets import check_labels
from skconn.inspection.edges import by_region, is_symmetric
from skconn.inspection.regions import carried, check_networks
from skconn.inspection.summaries import contrast_of, value_column
from skconn.plotting.inputs import as_matrix, channel_rows, mean_matrix, scatter_rows, to_graphs
from skconn.plotting.style import ALPHA, COLORS, GREY, axes_or_new, color, dashes, literal, marker, with_contrast

# nilearn's direction, the MNI axes that run right and up, and the letters at the left and right.
_VIEWS = {"axial": ("z", [0, 1], "LR"), "sagittal": ("x", [1, 2], "PA"), "coronal": ("y", [0, 2], "LR")}
_LEGEND_HEIGHT = 0.2
_KEY_WIDTH = 0.2
_MAX_NAMES = 40
# Where a node's number may stand, in millimetres from it.
_OFFSETS = 6 * np.array([(np.cos(angle), np.sin(angle)) for angle in np.arange(8) * np.pi / 4])


class ConnectomeDisplay:
    """The strongest edges on a glass brain, as arrows from source to target.

    Width shows strength, and negative edges are dashed. A symmetric matrix and undecided links get lines without heads.
    Given networks, an edge within one takes its colour and the others are grey.

    Parameters
    ----------
    matrix : array of shape (n_regions, n_regions)
        Entry ``[i, j]`` means that i drives j.
    positions : array of shape (n_regions, 3)
        Region centres in MNI millimetres.
    networks : array-like of shape (n_regions,), optional
    n_edges : int
        How many edges to draw, by magnitude.
    region_names : sequence of str, optional
        Where at most 40 regions have edges, those are numbered, and a key names them.
    decided : array of bool, of shape (n_regions, n_regions), optional
        Whether each arrow's direction is decided. By default all are.
    label : str
        What the widths mean.

    Attributes
    ----------
    edges_ : ndarray of shape (n_drawn, 2)
        Source and target of each edge, the strongest last.
    arrows_ : dict
        For each view, a patch for each of ``edges_``.
    view_axes_ : dict
        For each view, its axis, in MNI millimetres.
    key_ : Text or None
        The regions' numbers and names.
    legend_, ax_, figure_ : matplotlib artists

    See Also
    --------
    MatrixDisplay : All edges at once.

    Examples
    --------
    >>> ConnectomeDisplay([[0, 0.5], [0, 0]], [[-40, -20, 50], [30, 40, 10]]).plot().edges_
    array([[0, 1]])
    """

    def __init__(
        self,
        matrix: ArrayLike,
        positions: ArrayLike,
        *,
        networks: ArrayLike | None = None,
        n_edges: int = 100,
        region_names: Sequence[str] | None = None,
        decided: ArrayLike | None = None,
        label: str = "Weight",
    ) -> None:
        self.matrix = as_matrix(matrix)
        self.positions = np.asarray(positions, dtype=float)
        self.networks = networks
        self.n_edges = n_edges
        self.region_names = region_names
        self.decided = decided
        self.label = label
        if self.positions.shape != (len(self.matrix), 3):
            raise ValueError(f"positions must be of shape ({len(self.matrix)}, 3); got {self.positions.shape}.")

    @classmethod
    def from_groups(
        cls,
        graphs: ArrayLike,
        y: ArrayLike,
        positions: ArrayLike | None = None,
        *,
        channel: int = 0,
        ax: Sequence[Axes] | None = None,
        **params: Any,
    ) -> dict[Any, Self]:
        """Plot each group's mean graph with widths on one scale, and return the displays by label.

        `ax` holds an axis a group, in sorted order, and `params` are the class's. Positions, names, networks and
        verdicts on arrows default to those that the graphs carry.
        """
        graphs = to_graphs(graphs)
        positions = carried(graphs.scans, "positions") if positions is None else positions
        if positions is None:
            raise ValueError("The graphs' scans have no positions. Pass them, or use name_regions on the scans.")
        defaults = {key: carried(graphs.scans, key) for key in ("region_names", "networks")}
        params = defaults | {"decided": None if channel else graphs.decided, "label": "Mean weight"} | params
        labels = check_labels(y, len(graphs))
        classes = labels.classes.tolist()
        axes = plt.subplots(len(classes), figsize=(9, 5 * len(classes)), layout="constrained")[1] if ax is None else ax
        if len(axes) != len(classes):
            raise ValueError(f"Got {len(axes)} axes for {len(classes)} groups. Give one axis a group.")
        displays = [
            cls(mean_matrix(graphs, channel, labels.codes == k), positions, **params) for k in range(len(classes))
        ]
        vmax = max(display._magnitudes().max() for display in displays)
        for display, axis, title in zip(displays, axes, literal(classes), strict=True):
            display.plot(axis, vmax=vmax).ax_.set_title(title)
        return dict(zip(classes, displays, strict=True))

    @classmethod
    def from_edges(
        cls,
        edges: pd.DataFrame,
        positions: ArrayLike,
        *,
        value: str | None = None,
        alpha: float = ALPHA,
        channel: int = 0,
        ax: Axes | None = None,
        **params: Any,
    ) -> Self:
        """Plot the edges of a table whose corrected p-value is at most `alpha`, or else the most important ones.

        By default, `value` is ``importance`` or else ``effect_size``, and `n_edges` is 20. `params` are the class's.
        """
        rows, n_regions = channel_rows(edges, channel), len(np.asarray(positions))
        if (names := by_region(edges)).index.max() >= n_regions:
            raise ValueError(f"Got {n_regions} positions, but the table has more regions. Give one position a region.")
        value = value_column(edges, value)
        defaults = {
            "n_edges": 20,
            "label": with_contrast(value.replace("_", " ").capitalize(), contrast_of(rows)),
            "region_names": names.astype(object).reindex(range(n_regions), fill_value="").tolist(),
        }
        if "undecided" in rows:
            defaults["decided"] = scatter_rows(rows, ~rows["undecided"], n_regions)
        rows = rows[rows["p_corrected"] <= alpha] if "p_corrected" in rows else rows[rows["importance"] > 0]
        display = cls(scatter_rows(rows, rows[value], n_regions), positions, **defaults | params).plot(ax)
        if "p_corrected" in rows and alpha < 1:
            n_found, n_drawn = int(np.count_nonzero(display._magnitudes())), len(display.edges_)
            count = f"The {n_drawn} strongest of {n_found}" if n_drawn < n_found else n_found or "No"
            display.ax_.set_title(f"{count} edge{'s' * (n_found != 1)} with corrected p ≤ {alpha:g}", size="medium")
        return display

    def plot(
        self, ax: Axes | None = None, *, views: Sequence[str] = ("sagittal", "axial"), vmax: float | None = None
    ) -> Self:
        """Draw "sagittal", "axial" or "coronal" views side by side. A weight of `vmax` gets the widest arrow."""
        if not views or not set(views) <= set(_VIEWS):
            raise ValueError(f"views must be a list of some of {list(_VIEWS)}; got {views!r}.")
        magnitudes = self._magnitudes()
        strongest = np.argsort(-magnitudes, axis=None, kind="stable")[: min(self.n_edges, np.count_nonzero(magnitudes))]
        self.edges_ = np.column_stack(np.unravel_index(strongest[::-1], magnitudes.shape))
        n_regions, joined = len(magnitudes), np.unique(self.edges_)
        has_key = self.region_names is not None and 0 < len(joined) <= _MAX_NAMES
        width = (1 - _KEY_WIDTH * has_key) / len(views)
        self.ax_ = ax = axes_or_new(ax, 4.2 / width, 5.4)
        self.figure_ = ax.figure
        ax.set_axis_off()
        networks = check_networks(np.zeros(n_regions) if self.networks is None else self.networks, n_regions)
        vmax = vmax or magnitudes.max()
        has_head = np.broadcast_to(True if self.decided is None else self.decided, magnitudes.shape) & (
            not is_symmetric([self.matrix])
        )
        styles = [self._edge_style(i, j, networks.codes, vmax, has_head[i, j]) for i, j in self.edges_]

        self.view_axes_, self.arrows_ = {}, {}
        for index, view in enumerate(views):
            inset = ax.inset_axes((index * width, _LEGEND_HEIGHT, width, 1 - _LEGEND_HEIGHT))
            points = self.positions[:, _VIEWS[view][1]]
            _draw_outline(inset, view)
            self._draw_nodes(inset, points, networks.codes)
            if has_key:
                _number_nodes(inset, points[joined])
            arrows = [
                FancyArrowPatch(points[i], points[j], **style)
                for (i, j), style in zip(self.edges_, styles, strict=True)
            ]
            self.view_axes_[view], self.arrows_[view] = inset, [inset.add_patch(arrow) for arrow in arrows]
        self.key_ = self._draw_key(joined) if has_key else None
        self._draw_legend(literal(networks.categories), vmax)
        return self

    def _magnitudes(self) -> np.ndarray:
        upper = np.triu(np.abs(self.matrix), 1)
        return upper if is_symmetric([self.matrix]) else upper + np.tril(np.abs(self.matrix), -1)

    def _edge_style(
        self, source: int, target: int, networks: np.ndarray, vmax: float, has_head: bool
    ) -> dict[str, Any]:
        weight = self.matrix[source, target]
        if self.networks is None:
            shade = _sign_color(weight)
        else:
            shade = color(networks[source]) if networks[source] == networks[target] else GREY
        return {
            "arrowstyle": "-|>" if has_head else "-",
            "color": shade,
            "linewidth": _width(abs(weight) / vmax),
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

    def _draw_key(self, regions: np.ndarray) -> Text:
        names = literal(np.array(self.region_names, object)[regions])
        lines = "\n".join(f"{number}  {name}" for number, name in enumerate(names, 1))
        size = "small" if len(names) <= _MAX_NAMES * 0.6 else "x-small"
        return self.ax_.text(
            1.01 - _KEY_WIDTH, 1, lines, transform=self.ax_.transAxes, va="top", size=size, linespacing=1.15
        )

    def _draw_legend(self, networks: list[str], vmax: float) -> None:
        signed = self.networks is None
        handles = [
            Line2D([], [], color=_sign_color(sign) if signed else GREY, linestyle=style, label=name)
            for name, sign, style in [("Positive", 1, dashes(0)), ("Negative", -1, dashes(1))]
        ]
        if vmax:
            weights = [float(f"{vmax * share:.2g}") for share in (0.25, 0.5, 1)]
            handles += [
                Line2D([], [], color="0.3", lw=_width(weight / vmax), label=f"{weight:g}") for weight in weights
            ]
        if not signed:
            handles += [Line2D([], [], color=color(k), marker=marker(k), label=name) for k, name in enumerate(networks)]
        handles += [Line2D([], [], alpha=0, label="")] * (-len(handles) % 5)
        handles = [handle for column in range(5) for handle in handles[column::5]]  # matplotlib fills columns first.
        undecided = self.decided is not None and not np.asarray(self.decided)[tuple(self.edges_.T)].all()
        labels = [str(handle.get_label()) for handle in handles]
        self.legend_ = self.ax_.legend(
            handles,
            labels,
            loc="upper center",
            bbox_to_anchor=(0.5 if self.key_ is None else 0.5 - _KEY_WIDTH / 2, _LEGEND_HEIGHT),
            title=self.label + "; a line without a head is of undecided direction" * bool(undecided),
            title_fontsize="small",
            ncols=5,
            frameon=False,
            fontsize="small",
        )


def _width(share: float) -> float:
    return 0.3 + 2.5 * min(share, 1)


def _number_nodes(ax: Axes, points: np.ndarray) -> None:
    """Put each node's number on the side that is farthest from the other nodes and numbers."""
    taken = points
    for index, point in enumerate(points):
        room = cdist(point + _OFFSETS, np.delete(taken, index, axis=0)).min(axis=1)
        x, y = place = point + _OFFSETS[room.argmax()]
        taken = np.vstack([taken, place])
        halo = [withStroke(linewidth=2, foreground="white")]
        ax.text(x, y, str(index + 1), ha="center", va="center", size="x-small", path_effects=halo, zorder=5)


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
