"""Colours that colour-blind readers can tell apart, and what all figures share."""

from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's palette, with yellow last because it is faint on white. Markers and dashes repeat the distinction.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#999999"
ALPHA = 0.05
DIVERGING = "RdBu_r"
_MARKERS = "osDPXp*hd"  # No triangles, which look like arrowheads.
_DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def color(index: int) -> str:
    """Return the colour of a series."""
    return COLORS[index % len(COLORS)]


def marker(index: int) -> str:
    """Return the marker of a series. With its colour, it tells 72 series apart."""
    return _MARKERS[index % len(_MARKERS)]


def dashes(index: int) -> Any:
    """Return the line style of a series."""
    return _DASHES[index % len(_DASHES)]


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the caller's axis, or that of a new figure of this size in inches."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def literal(names: Iterable[Any]) -> list[str]:
    """Return users' names as text in which matplotlib finds no formula."""
    return [str(name).replace("$", r"\$") for name in names]


def open_frame(ax: Axes) -> None:
    """Hide the top and right spines."""
    ax.spines[["top", "right"]].set_visible(False)


def with_contrast(label: str, contrast: str | None) -> str:
    """Return what a scale measures, and between whom."""
    return literal([label if contrast is None else f"{label} ({contrast})"])[0]
