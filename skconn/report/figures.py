"""Figures inside the page."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure


def embed(panels: Sequence[Callable[..., Any]], width: float, height: float) -> str:
    """Call each `panel(ax=...)` side by side, on a figure that pyplot never sees, and return it as a data URL."""
    figure = Figure(figsize=(width, height), layout="constrained")
    for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
        draw(ax=ax)
    figure.savefig(buffer := BytesIO(), format="png", dpi=170)
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
