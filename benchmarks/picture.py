"""Draw the README's picture from the tables of the benchmarks page.

Usage: python benchmarks/picture.py
"""

import re
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from skconn.plotting.style import COLORS, GREY, open_frame

DOCS = Path(__file__).parents[1] / "docs"


def tables(page):
    """Yield a page's Markdown tables."""
    for text in re.findall(r"(?:^\|.*\n)+", (DOCS / "figures" / page).read_text(encoding="utf-8"), re.MULTILINE):
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
        yield pd.DataFrame(rows, columns=header).set_index(header[0])


def draw(ax, table, names, title):
    """Set a peer's column against one of ours."""
    table = table[list(names)].astype(float).drop("Seconds", errors="ignore")[::-1]
    ax.hlines(table.index, *table.to_numpy().T, color=GREY, linewidth=1)
    for (column, name), color, marker in zip(names.items(), (GREY, COLORS[0]), "so", strict=True):
        ax.plot(table[column], table.index, marker, color=color, label=name)
    ax.set_xlabel(title)
    ax.margins(0.1)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    open_frame(ax)


if __name__ == "__main__":
    (classes, numbers, *_), (_, fask, *_) = tables("prediction.md"), tables("direction.md")
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    axes, predictors = figure.subplots(1, 3), {"nilearn": "nilearn's tangent", "tbds": "skconn"}
    draw(axes[0], classes, predictors, "Classes in real cohorts: AUROC, %")
    draw(axes[1], numbers, predictors, "Numbers in real cohorts: r, %")
    draw(axes[2], fask, {"FASK: F1": "FASK", "Feedback: F1": "skconn"}, "Known graphs: directed F1")
    figure.savefig(DOCS / "_static" / "results.png", dpi=110)
