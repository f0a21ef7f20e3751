"""A network's losses while it trained."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from skconn.inspection.models import fitted_steps
from skconn.plotting.style import axes_or_new, color, dashes, open_frame

_LOSSES = {"train_loss": "Training", "valid_loss": "Held out"}


class HistoryDisplay:
    """Training and held-out loss by epoch, with a line for each inner fold.

    Parameters
    ----------
    history : list of dict
        An estimator's ``history_``: ``epoch``, ``train_loss``, and maybe ``valid_loss``, ``fold`` and ``round``.

    Attributes
    ----------
    lines_ : dict
        The lines of each loss.
    ax_, figure_ : matplotlib artists

    Examples
    --------
    >>> list(HistoryDisplay([{"epoch": 1, "train_loss": 0.7}, {"epoch": 2, "train_loss": 0.5}]).plot().lines_)
    ['train_loss']
    """

    def __init__(self, history: Sequence[Mapping[str, float]]) -> None:
        if not history:
            raise ValueError("There is no history to plot, since no network was trained.")
        self.history = history

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Axes | None = None) -> Self:
        """Plot the history of a fitted estimator, or of the last step in a pipeline that has one."""
        return cls(last_history(estimator)).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the losses."""
        self.ax_ = ax = axes_or_new(ax, 6.5, 3.5)
        self.figure_ = ax.figure
        table = pd.DataFrame(self.history)
        # Each network, of an inner fold or a round, counts its epochs afresh.
        runs = [run for _, run in table.groupby((table["epoch"].diff() <= 0).cumsum())]
        self.lines_ = {}
        for index, loss in enumerate(name for name in _LOSSES if name in table):
            style = {"color": color(index), "linestyle": dashes(index), "marker": "." if len(table) < 40 else ""}
            self.lines_[loss] = [ax.plot(run["epoch"], run[loss], **style)[0] for run in runs]
        ax.legend([lines[0] for lines in self.lines_.values()], [_LOSSES[loss] for loss in self.lines_], frameon=False)
        ax.set(xlabel="Epoch", ylabel="Loss")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        open_frame(ax)
        return self


def last_history(estimator: Any) -> list[dict[str, float]]:
    """Return the history of a fitted model's last step that trained a network, or an empty list."""
    return next((step.history_ for step in fitted_steps(estimator)[::-1] if getattr(step, "history_", None)), [])
