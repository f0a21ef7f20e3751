"""Figures inside the page."""

from base64 import b64encode
from collections.abc import Callable
from io import BytesIO
from typing import Any

from matplotlib.figure import Figure


def embed(draw: Callable[..., Any], width: float, height: float) -> str:
    """Call `draw(ax=...)` on a figure that pyplot never sees, and return it as a data URL."""
    figure = Figure(figsize=(width, height), layout="constrained")
    draw(ax=figure.subplots())
    figure.savefig(buffer := BytesIO(), format="png", dpi=170)
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
